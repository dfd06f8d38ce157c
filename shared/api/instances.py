"""The routes that list machines, and replace some of them.

What reaches Kubernetes is imported where it is used, so that a plain PUT starts without it.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from starlette.responses import Response

from shared.api import answers
from shared.api.call import Call
from shared.api.routes import PAGING, PageOf, Route, cluster_path, pool_path
from shared.domain.pool.instances import Instance, PodView
from shared.domain.pool.nodes import Finding
from shared.domain.problems import parse
from shared.domain.rollout.machines import RollingUpdate
from shared.engine.views import View
from shared.providers.errors import Throttled
from shared.providers.protocol import Cluster, Provider
from shared.rollout import requests

if TYPE_CHECKING:
    from shared.workloads.objects import Node


def routes(provider: Provider) -> Iterator[Route]:
    pool, cluster = pool_path(provider), cluster_path(provider)
    get = partial(Route, "GET", answers={200: PageOf(Instance)}, provider=provider, query=PAGING)
    yield get(f"{pool}/instances", "List a pool's instances", _of_pool, query=("pods", *PAGING))
    yield get(f"{cluster}/instances", "List a cluster's instances", _of_cluster)
    yield Route(
        "POST",
        f"{pool}/rollingUpdate",
        "Replace instances inside a pool",
        _update,
        {202: None},
        provider,
        body=RollingUpdate,
        body_is_optional=True,
    )


def _key(instance: Instance) -> str:
    return f"{instance.pool.lower()} {instance.id}"


async def _nodes(call: Call, cluster: Cluster) -> list["Node"]:
    from shared.rollout.inventory import reaching_kubernetes

    with reaching_kubernetes():
        return await (await call.context.kubernetes.of(cluster)).nodes()


async def _add_pods(call: Call, cluster: Cluster, found: Sequence[Instance]) -> None:
    from shared.rollout.inventory import reaching_kubernetes

    by_node = {each.node_name: list[PodView]() for each in found if each.node_name}
    with reaching_kubernetes():
        pods = await (await call.context.kubernetes.of(cluster)).workload_pods(by_node)
    for pod in sorted(pods, key=lambda pod: pod.key):
        state = "Terminating" if pod.ends_at else "Ready" if pod.ready else "NotReady"
        view = PodView(namespace=pod.namespace, name=pod.name, workload=pod.workload, state=state)
        by_node[pod.node or ""].append(view)
    for each in found:
        each.pods = by_node.get(each.node_name or "", [])


async def _view(call: Call) -> View:
    name = call.pool
    return await call.context.catalog.pool(await call.cluster(), name)


async def _of_pool(call: Call) -> Response:
    from shared.rollout.inventory import instances

    view, with_pods = await _view(call), call.flag("pods")
    asks_backend = not call.context.catalog.takes_any_age
    found = await instances(view, await _nodes(call, view.cluster), asks_backend=asks_backend)
    if with_pods:
        await _add_pods(call, view.cluster, found)
    return answers.page_of(call, found, _key, Instance.to_json)


async def _of_cluster(call: Call) -> Response:
    """Reads only the pools that this page needs, since each costs calls to the backend."""
    from shared.rollout.inventory import instances

    catalog, (size, after) = call.context.catalog, answers.page_request(call)
    warnings = list[Finding]()
    views = await catalog.pools(await catalog.cluster(call.cluster_id), warnings)
    more = answers.warned(warnings)
    nodes = await _nodes(call, await call.cluster())
    found: list[Instance] = []
    for view in sorted(views, key=lambda view: view.record.id):
        if len(found) > size:
            break
        if after and view.record.name.lower() < after.partition(" ")[0]:
            continue
        try:
            found += [i for i in await instances(view, nodes) if not after or _key(i) > after]
        except Throttled:
            if not found:
                raise
            found.sort(key=_key)
            return answers.page(call, [i.to_json() for i in found], _key(found[-1]), **more)
    return answers.page_of(call, found, _key, Instance.to_json, **more)


async def _update(call: Call) -> Response:
    request = parse(RollingUpdate, call.body(optional=True))
    await requests.require_rollable(call.context.kubernetes, await _view(call), request)
    accepted = await call.accept(partial(requests.rolling_update, request=request))
    return answers.started(call, accepted.operation)
