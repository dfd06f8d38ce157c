"""AKS's routes. Each spends a token first, so a request that is refused costs one too."""

import base64
import re
from http import HTTPStatus

import yaml

from tools.simulator.aks import catalogue, properties, throttle
from tools.simulator.aks.changes import Changes
from tools.simulator.aks.cluster import AksCluster, AksPool
from tools.simulator.aks.envelope import body_of, check_preconditions, page, started
from tools.simulator.aks.errors import arm_error, refusal
from tools.simulator.aks.throttle import Throttle
from tools.simulator.fleet import GROUP, SUBSCRIPTION
from tools.simulator.nodes import Nodes
from tools.simulator.routing import Handler, Router
from tools.simulator.sizes import LOCATION
from tools.simulator.timeline import Timeline
from tools.simulator.wire import Request, Response

_SERVICE = "providers/Microsoft.ContainerService"
_CLUSTERS = f"/subscriptions/*/resourceGroups/*/{_SERVICE}/managedClusters"
_CLUSTER = f"{_CLUSTERS}/*"
_POOL = f"{_CLUSTER}/agentPools/*"
_REGION = f"/subscriptions/*/{_SERVICE}/locations/*"
_COMPUTE = "/subscriptions/*/providers/Microsoft.Compute"
_VNET = "/subscriptions/*/resourceGroups/*/providers/Microsoft.Network/virtualNetworks/*"


class Aks(Changes):
    def __init__(self, timeline: Timeline, *, throttle: bool, throttle_speed: float) -> None:
        super().__init__(timeline)
        self.throttle = Throttle(timeline.clock, enabled=throttle, speed=throttle_speed)
        self.page_size = 30
        self.kubernetes: list[Nodes] = []
        routes: list[tuple[str, str, Handler]] = [
            ("GET", _POOL, self._get_pool),
            ("PUT", _POOL, self._put_pool),
            ("DELETE", _POOL, self._delete_pool),
            ("GET", f"{_REGION}/operations/*", self._get_operation),
            ("GET", f"{_REGION}/operationresults/*", self._get_result),
            ("GET", _CLUSTER, self._get_cluster),
            ("PATCH", _CLUSTER, self._patch_cluster),
            ("GET", _CLUSTERS, self._list_clusters),
            ("GET", f"/subscriptions/*/{_SERVICE}/managedClusters", self._list_clusters),
            ("GET", f"{_CLUSTER}/agentPools", self._list_pools),
            ("GET", f"{_CLUSTER}/availableAgentPoolVersions", self._list_versions),
            ("POST", f"{_CLUSTER}/listClusterUserCredential", self._list_credentials),
            ("POST", f"{_POOL}/upgradeNodeImageVersion", self._post_upgrade_image),
            ("POST", f"{_POOL}/abort", self._post_abort),
            ("POST", f"{_POOL}/deleteMachines", self._post_delete_machines),
            ("GET", f"{_POOL}/upgradeProfiles/default", self._get_upgrade_profile),
            ("GET", f"{_POOL}/machines", self._list_machines),
            ("GET", f"{_POOL}/machines/*", self._get_machine),
            ("GET", f"{_COMPUTE}/skus", self._list_skus),
            ("GET", f"{_COMPUTE}/locations/*/usages", self._list_quotas),
            ("GET", f"{_VNET}/usages", self._list_subnets),
            ("GET", "/subscriptions", self._list_subscriptions),
        ]
        self._router = Router(
            routes,
            unmatched=lambda status, request: self.error(status, f"No route for {request.path}."),
            flags=re.IGNORECASE,
        )

    def add_cluster(
        self,
        name: str,
        *,
        subscription: str = SUBSCRIPTION,
        group: str = GROUP,
        version: str = "1.34.3",
        nodes: Nodes | None = None,
        location: str = LOCATION,
    ) -> AksCluster:
        """A running cluster with one System pool, `system`, of one machine."""
        cluster = AksCluster(self.timeline, name, subscription, group, version, nodes, location)
        if self.clusters.setdefault(cluster.id.lower(), cluster) is not cluster:
            raise ValueError(f"{cluster.id} already exists")
        if nodes is not None:
            self.kubernetes.append(nodes)
        cluster.add_pool("system", mode="System", count=1)
        return cluster

    def remove_cluster(self, cluster: AksCluster) -> None:
        cluster.stop_work()
        del self.clusters[cluster.id.lower()]

    def answer(self, request: Request) -> Response:
        if not request.query.get("api-version"):
            message = "The api-version query parameter is required."
            raise arm_error(400, "MissingApiVersionParameter", message)
        return self._router.answer(request)

    def error(self, status: int, message: str) -> Response:
        phrases = {known.value: known.phrase.replace(" ", "") for known in HTTPStatus}
        codes = phrases | {401: "InvalidAuthenticationToken", 429: "Throttled"}
        return arm_error(status, codes.get(status, "Error"), message).response

    def _find(self, subscription: str, group: str, name: str) -> AksCluster:
        key = f"/subscriptions/{subscription}/resourceGroups/{group}/{_SERVICE}/managedClusters"
        if cluster := self.clusters.get(f"{key}/{name}".lower()):
            return cluster
        message = f"Managed cluster '{name}' was not found in resource group '{group}'."
        raise arm_error(404, "ResourceNotFound", message)

    def _cluster(self, *where: str) -> AksCluster:
        self.throttle.spend(throttle.OTHER, where[0])
        return self._find(*where)

    def _pool(self, *where: str) -> tuple[AksCluster, AksPool]:
        cluster = self._cluster(*where[:3])
        if pool := cluster.pools.get(where[3].lower()):
            return cluster, pool
        raise refusal(404, "NotFound", f"Could not find the agent pool '{where[3]}'.")

    def _get_cluster(self, request: Request, *where: str) -> Response:
        self.throttle.spend(throttle.GET_CLUSTER, *where)
        return Response.of(200, self._find(*where).body())

    def _list_clusters(self, request: Request, subscription: str, group: str = "") -> Response:
        limit = throttle.LIST_GROUP if group else throttle.LIST_SUBSCRIPTION
        self.throttle.spend(limit, subscription, group)
        clusters = (
            cluster
            for cluster in self.clusters.values()
            if cluster.subscription.lower() == subscription.lower()
            and group.lower() in ("", cluster.group.lower())
        )
        return page(request, clusters, AksCluster.body, self.page_size)

    def _patch_cluster(self, request: Request, *where: str) -> Response:
        cluster = self._cluster(*where)
        tags = body_of(request).get("tags")
        tags = cluster.tags if tags is None else tags
        if not isinstance(tags, dict) or not all(isinstance(v, str) for v in tags.values()):
            raise refusal(400, "InvalidParameter", "Tags must be an object of strings.", "tags")
        check_preconditions(request, cluster.etag)
        return started(request, self.set_tags(cluster, tags), 200, cluster.body())

    def _list_credentials(self, request: Request, *where: str) -> Response:
        cluster = self._cluster(*where)
        if cluster.nodes is None:
            return Response.of(200, {"kubeconfigs": []})
        value = base64.b64encode(yaml.safe_dump(cluster.nodes.kubeconfig()).encode()).decode()
        return Response.of(200, {"kubeconfigs": [{"name": "clusterUser", "value": value}]})

    def _list_versions(self, request: Request, *where: str) -> Response:
        return Response.of(200, catalogue.available_versions(self._cluster(*where)))

    def _list_pools(self, request: Request, *where: str) -> Response:
        cluster = self._cluster(*where)
        return page(request, cluster.pools.values(), cluster.render, self.page_size)

    def _get_pool(self, request: Request, *where: str) -> Response:
        cluster, pool = self._pool(*where)
        return Response.of(200, cluster.render(pool))

    def _put_pool(self, request: Request, *where: str) -> Response:
        self.throttle.spend(throttle.PUT_POOL, *where)
        cluster, name = self._find(*where[:3]), where[3].lower()
        sent = body_of(request).get("properties")
        if not isinstance(sent, dict):
            raise refusal(400, "InvalidParameter", "properties is required.", "properties")
        sent = {key: value for key, value in sent.items() if key not in cluster.ignored}
        asked, pool = properties.stated(sent), cluster.pools.get(name)
        check_preconditions(request, pool.etag if pool else None)
        if pool:
            operation = self.update(cluster, pool, asked)
        else:
            operation = self.create(cluster, where[3], asked)
        body = cluster.render(cluster.pools[name])
        return started(request, operation, 200 if pool else 201, body)

    def _delete_pool(self, request: Request, *where: str) -> Response:
        cluster = self._cluster(*where[:3])
        pool = cluster.pools.get(where[3].lower())
        if pool is None:
            return Response(204)
        check_preconditions(request, pool.etag)
        return started(request, self.delete(cluster, pool), 202, None)

    def _post_upgrade_image(self, request: Request, *where: str) -> Response:
        cluster, pool = self._pool(*where)
        return started(request, self.upgrade_image(cluster, pool), 202, cluster.render(pool))

    def _post_abort(self, request: Request, *where: str) -> Response:
        return started(request, self.abort(*self._pool(*where)), 202, None)

    def _post_delete_machines(self, request: Request, *where: str) -> Response:
        cluster, pool = self._pool(*where)
        names = body_of(request).get("machineNames")
        if not (names and isinstance(names, list) and all(isinstance(n, str) for n in names)):
            raise refusal(400, "InvalidParameter", "machineNames is required.", "machineNames")
        return started(request, self.delete_machines(cluster, pool, names), 202, None)

    def _get_upgrade_profile(self, request: Request, *where: str) -> Response:
        return Response.of(200, catalogue.upgrade_profile(*self._pool(*where)))

    def _list_machines(self, request: Request, *where: str) -> Response:
        cluster, pool = self._pool(*where)
        machines = pool.machines.values()
        return page(request, machines, lambda m: cluster.render_machine(pool, m), self.page_size)

    def _get_machine(self, request: Request, *where: str) -> Response:
        cluster, pool = self._pool(*where[:4])
        if machine := pool.machines.get(where[4].lower()):
            return Response.of(200, cluster.render_machine(pool, machine))
        raise refusal(404, "NotFound", f"Could not find the machine '{where[4]}'.")

    def _get_operation(self, request: Request, subscription: str, _: str, name: str) -> Response:
        self.throttle.spend(throttle.GET_OPERATION, subscription)
        return Response.of(200, self.operations.find(request, name).body())

    def _get_result(self, request: Request, subscription: str, _: str, name: str) -> Response:
        self.throttle.spend(throttle.GET_OPERATION, subscription)
        operation = self.operations.find(request, name)
        if operation.failure:
            raise refusal(400, operation.failure.code, operation.failure.message)
        return Response(204) if operation.ended else Response(202, {"Location": request.url})

    def _list_skus(self, request: Request, subscription: str) -> Response:
        stated = re.fullmatch(r"location eq '(\w+)'", request.query.get("$filter", ""))
        skus = catalogue.skus(self, stated[1] if stated else LOCATION)
        return page(request, skus, dict, self.page_size)

    def _list_quotas(self, request: Request, subscription: str, location: str) -> Response:
        return page(request, catalogue.quotas(self, subscription, location), dict, self.page_size)

    def _list_subnets(self, request: Request, subscription: str, group: str, name: str) -> Response:
        if subnets := catalogue.subnets(self, request.path.rpartition("/")[0]):
            return page(request, subnets, dict, self.page_size)
        message = f"Virtual network '{name}' was not found in resource group '{group}'."
        raise arm_error(404, "ResourceNotFound", message)

    def _list_subscriptions(self, request: Request) -> Response:
        ids = sorted({cluster.subscription.lower() for cluster in self.clusters.values()})
        entries = ({"id": f"/subscriptions/{id}", "subscriptionId": id} for id in ids)
        return page(request, entries, dict, self.page_size)
