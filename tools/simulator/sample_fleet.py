"""The clusters of `poolwright serve --fleet N`, each with a running app on an old VM size."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from tools.simulator.core import Simulator
from tools.simulator.fleet import Cluster
from tools.simulator.kubernetes import Kubernetes, manifests, serving
from tools.simulator.kubernetes.reading import Stream
from tools.simulator.samples import APP
from tools.simulator.sizes import LOCATIONS
from tools.simulator.wire import Json, Request, Response

OLD_SIZE, NEW_SIZE = "Standard_D4s_v3", "Standard_D4s_v5"
TIER = {"tier": "web"}
CURRENT: Json = {"osSKU": "AzureLinux"}
# By a cluster's place among each six, so that every kind of advice has a pool to show it.
NEGLECTED: dict[int, Json] = {
    1: {"osSKU": "Ubuntu"},
    2: {"orchestratorVersion": "1.33.5"},
    3: {"nodeImageVersion": "AKSAzureLinux-V3gen2-202605.14.0"},
}
TEAMS = ("checkout", "search", "media")
FEWEST_SUBSCRIPTIONS, CLUSTERS_PER_SUBSCRIPTION = 3, 20


@dataclass(frozen=True)
class SampleFleet:
    clusters: list[Cluster[Any]]
    kubeconfigs: dict[str, Any]

    @property
    def cluster_ids(self) -> list[str]:
        return [cluster.id for cluster in self.clusters]


class _Behind(Kubernetes):
    """Served below a path, since a port and a timer for each would not do for a thousand."""

    def serve_at(self, url: str) -> None:
        self._url = url

    def handle(self, request: Request) -> Response | Stream:
        return self._api.handle(request)


class _ByPath(list[_Behind]):
    def handle(self, request: Request) -> Response | Stream:
        url = urlsplit(request.url)
        number, slash, path = url.path[1:].partition("/")
        if not (number.isdecimal() and int(number) < len(self)):
            return Response(404)
        inner = url._replace(path=slash + path).geturl()
        return self[int(number)].handle(replace(request, url=inner))


@asynccontextmanager
async def with_fleet(simulator: Simulator, size: int) -> AsyncIterator[SampleFleet]:
    apis, fleet = _ByPath(), SampleFleet([], {})
    async with serving.serve(apis, lambda: None, 0) as url:
        for number in range(size):
            apis.append(kubernetes := _Behind(identity=number + 1))
            kubernetes.serve_at(f"{url}/{number}")
            fleet.clusters.append(cluster := _add(simulator, number, size, kubernetes))
            if cluster.id.lower() not in simulator.aks.clusters:
                fleet.kubeconfigs[cluster.id] = kubernetes.kubeconfig()
        # Each one's controllers run whenever it is asked anything.
        simulator.aks.kubernetes.clear()
        simulator.aro.kubernetes.clear()
        yield fleet


def _add(simulator: Simulator, number: int, size: int, kubernetes: Kubernetes) -> Cluster[Any]:
    """One in four is for staging, one in six has the new size, and one in ten is ARO HCP."""
    env = "staging" if number % 4 == 0 else "prod"
    subscriptions = max(FEWEST_SUBSCRIPTIONS, size // CLUSTERS_PER_SUBSCRIPTION)
    name = f"{env}-{number + 1:0{max(2, len(str(size)))}}"
    place: Json = {
        "subscription": f"00000000-0000-0000-0000-{number % subscriptions + 1:012}",
        "group": env,
        "nodes": kubernetes,
        "location": LOCATIONS[number // 2 % len(LOCATIONS)],
    }
    vm_size = NEW_SIZE if number % 6 == 5 else OLD_SIZE
    cluster: Cluster[Any]
    if number % 10 == 9:
        cluster = hosted = simulator.aro.add_cluster(name, **place)
        hosted.add_pool("web", replicas=2, azure_node_pool={"vm_size": vm_size}, labels=TIER)
    else:
        cluster = managed = simulator.aks.add_cluster(name, **place)
        managed.tags = {"env": env, "team": TEAMS[number % len(TEAMS)]}
        managed.edit_pool("system", nodeImageVersion=managed.latest_image(CURRENT), **CURRENT)
        fields = CURRENT | NEGLECTED.get(number % 6, {})
        managed.add_pool("web", count=2, vmSize=vm_size, nodeLabels=TIER, **fields)
    app = manifests.deployment(APP, 2, node_selector=TIER)
    kubernetes.place(app, list(cluster.pools["web"].machines))
    kubernetes.apply(manifests.budget(APP, max_unavailable=1))
    if vm_size == NEW_SIZE:  # Here it is in the way of no change of size.
        for name in ("ledger", "sessions"):
            alone = manifests.deployment(name, 1, node_selector=TIER)
            kubernetes.place(alone, list(cluster.pools["web"].machines))
        kubernetes.apply(manifests.budget("ledger", min_available=1))
    return cluster
