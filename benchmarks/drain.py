"""From the first cordon to the last pod moved, against `kubectl drain`, on a real control plane."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

import httpx

from benchmarks import hosts
from benchmarks.figures import Bar, Figure, ratio, require
from benchmarks.stopwatch import moment_when
from shared.domain.model import Json
from tests.support.client import AksPools
from tests.support.control_plane import ControlPlane, connection, control_plane
from tests.support.kubelet import FakeKubelet
from tests.support.kubernetes import Kube
from tests.support.shop import Shop
from tools.simulator.kubernetes import facts

PATIENCE_SECONDS = 400


@dataclass(frozen=True)
class Case:
    nodes: int
    pods: int
    ready_after: float
    our_runs: int


@dataclass(frozen=True)
class Size:
    """kubectl runs once in each case, as it takes minutes. So would 50 slow pods, on both sides."""

    quick: Case = Case(nodes=5, pods=50, ready_after=0.2, our_runs=2)
    slow: Case = Case(nodes=2, pods=6, ready_after=5, our_runs=1)


Drainer = Callable[[Shop, Case], Awaitable[None]]


async def measure(size: Size) -> list[Figure]:
    figures = []
    with control_plane() as plane:
        for case, bar in ((size.quick, Bar("at least", 4)), (size.slow, None)):
            theirs = [await _on_fresh_cluster(plane, case, partial(with_kubectl, plane))]
            ours = [
                await _on_fresh_cluster(plane, case, with_poolwright) for _ in range(case.our_runs)
            ]
            what = f"{case.pods} pods that start in {case.ready_after:g} s"
            figures += [
                Figure(f"{what}: Poolwright", ours, "s"),
                Figure(f"{what}: kubectl", theirs, "s"),
                ratio(f"{what}: faster by", theirs * len(ours), ours, bar),
            ]
        # The budget lets one pod go at a time, and each waits for its successor to start.
        limit = [size.slow.pods * size.slow.ready_after] * len(ours)
        figures += [
            Figure(f"{what}: the budget's limit", limit, "s"),
            ratio(f"{what}: against that limit", ours, limit, Bar("at most", 1.1)),
        ]
    return figures


async def with_poolwright(shop: Shop, case: Case) -> None:
    await (await shop.replace(batchSize="100%")).succeeds(PATIENCE_SECONDS)


async def with_kubectl(plane: ControlPlane, shop: Shop, case: Case) -> None:
    await shop.add_pool("next", case.nodes)
    kubectl = await asyncio.create_subprocess_exec(
        *(plane.kubectl, "--kubeconfig", plane.admin_file),
        *("--cache-dir", plane.admin_file.with_name("cache")),
        *("drain", "--selector", "kubernetes.azure.com/agentpool=web"),
        f"--timeout={PATIENCE_SECONDS}s",
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    _, complaints = await kubectl.communicate()
    require(kubectl.returncode == 0, f"kubectl failed: {complaints[-500:].decode()}")


async def seconds_to_move(kube: Kube, case: Case, drainer: Drainer) -> float:
    """A pod has moved when its successor is Ready on a new node."""
    async with _shop(kube) as shop:
        await shop.add_pool("web", case.nodes)
        await shop.run_app(replicas=case.pods, max_unavailable=1, ready_after=case.ready_after)
        old = {node["metadata"]["name"] for node in await shop.nodes_of("web")}
        moved = set()

        def all_have_moved(pod: Json) -> bool:
            if facts.is_ready(pod) and facts.node_of(pod) not in old:
                moved.add(pod["metadata"]["uid"])
            return len(moved) == case.pods

        async with (
            kube.watch() as seen,
            moment_when(kube.api, "Node", lambda n: "unschedulable" in n["spec"]) as first_cordon,
            moment_when(kube.api, "Pod", all_have_moved) as last_move,
            asyncio.timeout(PATIENCE_SECONDS),
        ):
            await drainer(shop, case)
            seconds = await last_move - await first_cordon
        require("web" not in await shop.pools_running(), "a pod is still on the old pool")
        require(len(seen.created("web")) == case.pods, "a pod moved twice")
        require(seen.fewest_ready("web") >= case.pods - 1, "the budget was broken")
    return seconds


async def _on_fresh_cluster(plane: ControlPlane, case: Case, drainer: Drainer) -> float:
    await asyncio.to_thread(plane.reset)
    with FakeKubelet(plane) as kubelet:
        async with httpx.AsyncClient(**connection(plane.admin)) as api:
            return await seconds_to_move(Kube(kubelet, api), case, drainer)


@asynccontextmanager
async def _shop(kube: Kube) -> AsyncIterator[Shop]:
    simulator = hosts.instant_backend()
    cluster = simulator.aks.add_cluster("shop", nodes=kube.nodes)
    async with simulator.serve() as backend, hosts.poolwright(backend) as served:
        yield Shop(None, kube, AksPools(served.client, cluster))
