"""The Cluster Service's routes."""

from collections.abc import Callable, Iterable
from typing import Any

from tools.simulator.aro import fields, search, versions
from tools.simulator.aro.changes import Changes
from tools.simulator.aro.cluster import AroCluster, AroPool
from tools.simulator.aro.errors import API, refusal
from tools.simulator.fleet import GROUP, SUBSCRIPTION
from tools.simulator.nodes import Nodes
from tools.simulator.routing import Handler, Router
from tools.simulator.sizes import LOCATION
from tools.simulator.timeline import Timeline
from tools.simulator.wire import Json, Request, Response

_CLUSTER = f"{API}/clusters/*"
_POOL = f"{_CLUSTER}/node_pools/*"
_CLUSTER_FIELDS = (
    *("id", "name", "state", "creation_timestamp", "azure.tenant_id", "azure.subscription_id"),
    *("azure.resource_group_name", "azure.resource_name", "azure.managed_resource_group_name"),
)


class Aro(Changes):
    def __init__(self, timeline: Timeline) -> None:
        super().__init__(timeline)
        self.page_size = 100
        """The most that one page holds, whatever `size` asks for."""
        self.kubernetes: list[Nodes] = []
        routes: list[tuple[str, str, Handler]] = [
            ("GET", _POOL, self._get_pool),
            ("PATCH", _POOL, self._patch_pool),
            ("DELETE", _POOL, self._delete_pool),
            ("POST", f"{_CLUSTER}/node_pools", self._post_pool),
            ("GET", f"{_CLUSTER}/node_pools", self._list_pools),
            ("GET", f"{_POOL}/status", self._get_pool_status),
            ("POST", f"{_POOL}/upgrade_policies", self._post_policy),
            ("GET", f"{_POOL}/upgrade_policies", self._list_policies),
            ("GET", f"{_POOL}/upgrade_policies/*", self._get_policy),
            ("GET", f"{API}/clusters", self._list_clusters),
            ("GET", _CLUSTER, self._get_cluster),
            ("GET", f"{_CLUSTER}/status", self._get_cluster_status),
            ("GET", f"{API}/versions", self._list_versions),
            ("GET", f"{API}/versions/*", self._get_version),
        ]
        self._router = Router(
            routes,
            unmatched=lambda status, request: self.error(status, f"No route for {request.path}"),
        )

    def add_cluster(
        self,
        name: str,
        *,
        subscription: str = SUBSCRIPTION,
        group: str = GROUP,
        version: str = "4.21.5",
        nodes: Nodes | None = None,
        location: str = LOCATION,
    ) -> AroCluster:
        """A ready cluster with no pools."""
        cluster = AroCluster(self.timeline, name, subscription, group, version, nodes, location)
        if any(other.id.lower() == cluster.id.lower() for other in self.clusters.values()):
            raise ValueError(f"{cluster.id} already exists")
        self.clusters[cluster.service_id] = cluster
        if nodes is not None:
            self.kubernetes.append(nodes)
        return cluster

    def remove_cluster(self, cluster: AroCluster) -> None:
        cluster.stop_work()
        del self.clusters[cluster.service_id]

    def answer(self, request: Request) -> Response:
        return self._router.answer(request)

    def error(self, status: int, message: str) -> Response:
        return refusal(message, status).response

    def _cluster(self, service_id: str) -> AroCluster:
        if cluster := self.clusters.get(service_id):
            return cluster
        raise refusal(f"Cluster '{service_id}' not found", 404)

    def _pool(self, service_id: str, name: str) -> tuple[AroCluster, AroPool]:
        cluster = self._cluster(service_id)
        if pool := cluster.pools.get(name):
            return cluster, pool
        raise refusal(f"Node pool with id '{name}' not found for cluster '{service_id}'", 404)

    def _page(
        self,
        request: Request,
        items: Iterable[Json],
        searchable: tuple[str, ...],
        expand: Callable[[Json], Json] = dict,
        *,
        is_sortable: bool = True,
    ) -> Response:
        if text := request.query.get("search", "").strip():
            items = filter(search.parse(text, searchable), items)
        found = _ordered(list(items), request.query.get("order", ""), searchable)
        number = max(_number(request, "page", 1), 1)
        if not request.query.get("order") and is_sortable and number % 2 == 0:
            found.reverse()  # With no order, one page's need not be the next one's.
        size = min(_number(request, "size", 100), self.page_size)
        shown = [expand(item) for item in found[(number - 1) * size : number * size]]
        body = {"page": number, "size": len(shown), "total": len(found), "items": shown}
        return Response.of(200, body)

    def _list_clusters(self, request: Request) -> Response:
        return self._page(
            request,
            (cluster.identity() for cluster in self.clusters.values()),
            _CLUSTER_FIELDS,
            lambda found: self.clusters[found["id"]].body(self.versions),
        )

    def _get_cluster(self, request: Request, service_id: str) -> Response:
        return Response.of(200, self._cluster(service_id).body(self.versions))

    def _get_cluster_status(self, request: Request, service_id: str) -> Response:
        return Response.of(200, self._cluster(service_id).status())

    def _list_pools(self, request: Request, service_id: str) -> Response:
        cluster = self._cluster(service_id)
        return self._page(request, map(cluster.render, cluster.pools.values()), ("id",))

    def _post_pool(self, request: Request, service_id: str) -> Response:
        cluster = self._cluster(service_id)
        pool = self.create(cluster, fields.stated(_body_of(request)))
        return Response.of(202, cluster.render(pool))

    def _get_pool(self, request: Request, *where: str) -> Response:
        cluster, pool = self._pool(*where)
        return Response.of(200, cluster.render(pool))

    def _get_pool_status(self, request: Request, *where: str) -> Response:
        cluster, pool = self._pool(*where)
        return Response.of(200, cluster.render_status(pool))

    def _patch_pool(self, request: Request, *where: str) -> Response:
        cluster, pool = self._pool(*where)
        coming = self.update(cluster, pool, fields.stated(_body_of(request)))
        rest = {k: v for k, v in cluster.render(pool).items() if k not in pool.fields}
        return Response.of(202, rest | coming)

    def _delete_pool(self, request: Request, *where: str) -> Response:
        self.delete(*self._pool(*where))
        return Response(202)

    def _post_policy(self, request: Request, *where: str) -> Response:
        cluster, pool = self._pool(*where)
        body = _body_of(request)
        version = body.get("version") if isinstance(body, dict) else None
        if not isinstance(version, str):
            raise refusal("Attribute 'version' is required")
        return Response.of(201, self.upgrade(cluster, pool, version))

    def _list_policies(self, request: Request, *where: str) -> Response:
        searchable = ("id", "version", "creation_timestamp")
        return self._page(request, self._pool(*where)[1].policies, searchable, is_sortable=False)

    def _get_policy(self, request: Request, service_id: str, name: str, policy_id: str) -> Response:
        for policy in self._pool(service_id, name)[1].policies:
            if policy["id"] == policy_id:
                return Response.of(200, policy)
        raise refusal(f"Upgrade policy '{policy_id}' not found", 404)

    def _list_versions(self, request: Request) -> Response:
        items = (
            versions.body(version, group, self.versions)
            for group in versions.CHANNEL_GROUPS
            for version in self.versions
            if group != "stable" or version not in self.only_fast
        )
        return self._page(request, items, ("id", "raw_id", "channel_group", "enabled"))

    def _get_version(self, request: Request, version_id: str) -> Response:
        # A retired version can still be read, since pools link to it.
        if not versions.is_offered(version_id, [*self.versions, *versions.VERSIONS]):
            raise refusal(f"Version '{version_id}' not found", 404)
        return Response.of(200, versions.body(*versions.split_id(version_id), self.versions))


def _body_of(request: Request) -> Any:
    try:
        return request.json()
    except ValueError as error:
        raise refusal(f"The request body is not JSON: {error}") from error


def _number(request: Request, name: str, default: int) -> int:
    text = request.query.get(name, str(default))
    if not text.isdecimal():
        raise refusal(f"Value '{text}' is not valid for parameter '{name}'")
    return int(text)


def _ordered(items: list[Json], order: str, allowed: tuple[str, ...]) -> list[Json]:
    if not order.strip():
        return items
    path, *direction = order.lower().split()
    if path not in allowed or direction not in ([], ["asc"], ["desc"]):
        raise refusal(f"Value '{order}' is not valid for parameter 'order'")
    items.sort(key=lambda item: search.value_at(item, path))
    # Reversed afterwards, so that of two made at one instant the later comes first.
    return items[::-1] if direction == ["desc"] else items
