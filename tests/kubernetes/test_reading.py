"""A drain reads the pods that its batch needs, and no others."""

import asyncio
from contextlib import aclosing

import httpx2
import pytest

from shared.kubernetes.client import Kubernetes
from shared.workloads.drain.spec import Drained
from shared.workloads.scopes import PodScope
from tests.kubernetes.draining import Drainer, add_nodes, pools_of
from tests.simulation import virtual_time
from tools.simulator.kubernetes.manifests import deployment, pod

pytestmark = pytest.mark.virtual_time


class Counting(httpx2.AsyncBaseTransport):
    def __init__(self, kube):
        self._inner, self.apps = kube.nodes.transport(), []

    async def handle_async_request(self, request):
        response = await self._inner.handle_async_request(request)
        if request.url.path.endswith("/pods") and "watch" not in request.url.params:
            await response.aread()
            self.apps += [each["metadata"]["labels"]["app"] for each in response.json()["items"]]
        return response


def connected(kube, transport):
    return aclosing(Kubernetes.connect(kube.kubeconfig, timeout=20, transport=transport))


async def test_a_step_reads_a_few_nodes_and_a_soak_only_what_moved(small_kube):
    for pool, nodes in (("old", 40), ("new", 40), ("other", 2)):
        await add_nodes(small_kube, pool, nodes)
    for n in range(40):
        small_kube.nodes.place(deployment(f"app{n}", 2), [f"old-{n}"])
    small_kube.nodes.place(deployment("bystander", 50), ["other-0", "other-1"])
    listed = Counting(small_kube)

    async with connected(small_kube, listed) as client:
        drainer = Drainer(client, batch_soak_seconds=60, batch_size="50%")
        drainer.clock = virtual_time.clock
        await drainer.step(seconds=5)
        assert (drainer.state.waiting_code, len(set(listed.apps))) == ("Soak", 16)
        listed.apps.clear()

        await drainer.step()
        assert listed.apps == ["app0", "app0"]

        for _ in range(4):
            await asyncio.sleep(60)
            outcome = await drainer.step(seconds=20)
        assert outcome == Drained()

    assert "bystander" not in listed.apps
    assert (drainer.state.batch, drainer.state.nodes_done, drainer.state.pods_moved) == (3, 40, 80)
    assert "old" not in await pools_of(small_kube, None)


async def test_an_event_that_a_later_list_has_overtaken_brings_no_pod_back(small_kube):
    await add_nodes(small_kube, "old", 2)
    async with (
        connected(small_kube, Counting(small_kube)) as client,
        client.watch() as (_, feed),
    ):
        await feed.read([PodScope(node="old-0")])
        await small_kube.apply(gone := pod("gone", node="old-1"))
        await small_kube.delete(gone)
        await asyncio.sleep(1)

        assert await feed.read([PodScope(node="old-1")]) == []
        await small_kube.apply(pod("new", node="old-1"))
        await asyncio.sleep(1)

        assert {getattr(change.subject, "name", "") for change in feed.take()} == {"new"}
