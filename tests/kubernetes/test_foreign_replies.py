"""A gateway's answer is not the API server's: no Node or pod has gone by its word."""

from contextlib import aclosing

import httpx2
import pytest

from shared.kubernetes.client import Kubernetes
from shared.kubernetes.errors import KubernetesUnavailable
from tools.simulator import Simulator
from tools.simulator import kubernetes as simulated
from tools.simulator.foreign import ForeignReply
from tools.simulator.kubernetes import errors, manifests
from tools.simulator.wire import Response

NO_ROUTE = errors.refusal(404, "NotFound", "the server could not find the requested resource")
REPLIES = {foreign.value: foreign.response() for foreign in ForeignReply} | {
    "no_route": NO_ROUTE.response,
    "empty_200": Response(200),
}


class Gateway(httpx2.AsyncBaseTransport):
    def __init__(self, behind, reply):
        self.behind, self.reply = behind, reply
        self.answers = lambda request: False

    async def handle_async_request(self, request):
        if not self.answers(request):
            return await self.behind.handle_async_request(request)
        reply = self.reply
        return httpx2.Response(reply.status, headers=reply.headers, content=reply.body)


@pytest.fixture(params=REPLIES)
async def behind_gateway(request):
    cluster = simulated.Kubernetes()
    shop = Simulator(seconds=0).aks.add_cluster("shop", nodes=cluster)
    cluster.place(manifests.deployment("shop", 1), list(shop.pools["system"].machines))
    gateway = Gateway(cluster.transport(), REPLIES[request.param])
    async with aclosing(
        Kubernetes.connect(cluster.kubeconfig(), timeout=5, transport=gateway)
    ) as client:
        yield client, gateway


async def test_no_call_believes_it_or_blames_our_rights(behind_gateway):
    client, gateway = behind_gateway
    snapshot = await client.snapshot()
    node, pod = snapshot.nodes[0], snapshot.pods[0]
    gateway.answers = lambda request: True

    for call in (
        client.nodes,
        client.missing_rights,
        lambda: client.patch_node(node, {"spec": {"unschedulable": True}}),
        lambda: client.evict(pod),
    ):
        with pytest.raises(KubernetesUnavailable) as raised:
            await call()
        assert not raised.value.refused


async def test_a_watch_does_not_take_it_for_no_change(behind_gateway):
    client, gateway = behind_gateway
    gateway.answers = lambda request: "watch" in request.url.params

    async with client.watch() as (_, feed):
        await feed.wait(5)
        with pytest.raises(KubernetesUnavailable):
            feed.take()
