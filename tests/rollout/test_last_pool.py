"""A move that is about to remove one of its two pools, when someone has deleted the other."""

import asyncio

import pytest

from tests.support.timing import MINUTE
from tools.simulator import Fault

pytestmark = pytest.mark.virtual_time


async def stall_before_removal(shop):
    await shop.world.stall_after_saving(lambda operation: operation["phase"] == "Removing", 20)


async def lose_before_removal(shop, pool):
    await stall_before_removal(shop)
    shop.cluster.remove_pool(shop.cluster.pools[pool])


async def assert_stays_for_a_rollback(shop, pool, revision):
    await asyncio.sleep(10 * MINUTE)
    assert shop.backend_pools() == [pool]
    await (await shop.pools.post("web", "rollback", {"revision": revision})).succeeds()
    await shop.all_ended()
    assert await shop.pools_running() == {pool}


@pytest.mark.parametrize("settings", [{"keepName": True}, {"maxSurge": "100%"}])
async def test_a_move_that_retains_nothing_keeps_the_old_pool_if_the_new_has_gone(
    small_shop, settings
):
    shop = small_shop
    rollout = await shop.replace(**settings)
    await lose_before_removal(shop, "webr2")

    assert "so web stays" in (await rollout.fails())["message"]
    await assert_stays_for_a_rollback(shop, "web", 1)


async def test_going_back_keeps_the_new_pool_if_the_old_has_gone(either_small_shop):
    shop = either_small_shop
    rollout = await shop.pause_at_canary()
    await rollout.order("cancel")
    await lose_before_removal(shop, "web")

    assert "so webr2 stays" in (await rollout.ended())["error"]["message"]
    await assert_stays_for_a_rollback(shop, "webr2", 2)


async def test_if_both_have_gone_it_says_so(small_shop):
    shop = small_shop
    rollout = await shop.replace(maxSurge="100%")
    await lose_before_removal(shop, "webr2")
    shop.cluster.remove_pool(shop.cluster.pools["web"])

    assert "webr2 and web have been deleted" in (await rollout.fails())["message"]


async def test_a_batch_stays_if_the_new_pool_has_gone_though_its_nodes_have_not(small_shop):
    shop = small_shop
    await shop.replace(maxSurge=1)
    await stall_before_removal(shop)
    gone = {"status": 404, "body": {"error": {"code": "NotFound", "message": "It has gone."}}}

    shop.world.simulator.inject(Fault("GET", "/agentpools/webr2$", times=None, **gone))

    await asyncio.sleep(15 * MINUTE)
    assert shop.pools.backend_size("web") == 2


async def test_while_the_new_pool_is_being_deleted_the_batch_waits_and_says_so(small_shop):
    shop = small_shop
    rollout = await shop.replace(maxSurge=1)
    await stall_before_removal(shop)

    shop.cluster.occupy("webr2", "Deleting")

    await asyncio.sleep(10 * MINUTE)
    operation = await rollout.operation()
    assert "webr2 is busy in the backend (Deleting)" in operation["waitingFor"]
    assert "Started." in [event["message"] for event in operation["events"]]
    shop.cluster.remove_pool(shop.cluster.pools["webr2"])
    await asyncio.sleep(10 * MINUTE)
    assert (await rollout.operation())["paused"]
    assert shop.pools.backend_size("web") == 2
