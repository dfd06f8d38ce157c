"""A write that takes the backend hours lives for as long as the pool's nodes show progress."""

import asyncio

import pytest

from tests.engine.watching import followed, still_open
from tests.support.timing import HOUR, MINUTE
from tools.simulator.kubernetes.manifests import ref

pytestmark = pytest.mark.virtual_time


async def start_endless_upgrade(shop):
    await shop.world.start(poll_seconds=6)
    shop.cluster.hold()
    reply = await shop.pools.post("web", "upgradeNodeImageVersion")
    await followed(reply)
    return reply


async def node_comes_back(shop, pool, status="True"):
    now = shop.world.clock().strftime("%Y-%m-%dT%H:%M:%SZ")
    ready = {"type": "Ready", "status": status, "lastTransitionTime": now}
    node = ref("Node", (await shop.node_names(pool))[0])
    await shop.kube.patch(node, {"status": {"conditions": [ready]}})


async def test_an_upgrade_of_three_hours_succeeds_while_its_nodes_come_back(small_shop, logs):
    world, reply = small_shop.world, await start_endless_upgrade(small_shop)

    for _ in range(7):
        await asyncio.sleep(26 * MINUTE)
        await node_comes_back(small_shop, "web")
        assert await still_open(world, reply)
    small_shop.cluster.release()

    await reply.succeeds()
    assert "stuck" not in [record["event"] for record in logs.records()]


async def test_other_pools_nodes_and_nodes_that_fail_are_no_progress(small_shop):
    reply = await start_endless_upgrade(small_shop)
    await asyncio.sleep(HOUR)
    await node_comes_back(small_shop, "system")
    await node_comes_back(small_shop, "web", status="False")

    await asyncio.sleep(HOUR + MINUTE)

    assert (await reply.fails())["code"] == "DeadlineExceeded"


async def test_without_kubernetes_the_deadline_still_holds(small_shop):
    reply = await start_endless_upgrade(small_shop)
    small_shop.kube.nodes.down = True

    await asyncio.sleep(2 * HOUR)

    assert (await reply.fails())["code"] == "DeadlineExceeded"
