"""A rollback or a cancel among other requests."""

import asyncio

import pytest

from tests.rollout.stacks.heads import (
    KEEP,
    REPLACEMENTS,
    a_paused_rolling_update,
    a_write,
    assert_serves_with,
    serving,
    status,
)
from tests.support.client import UNDRAINED
from tests.support.shop import BIGGER, QUICK
from tests.support.timing import MINUTE
from tools.simulator import Fault

pytestmark = pytest.mark.virtual_time


async def a_write_after_a_replacement(shop):
    await (await shop.replace(**KEEP)).succeeds()
    return await a_write(shop)


@pytest.mark.parametrize("ahead", [a_write_after_a_replacement, *REPLACEMENTS])
async def test_a_rollback_cancels_a_queued_retirement(either, ahead):
    await either.add_pool("spare", 2)
    let_go = await ahead(either)
    retirement = await either.post("retire")
    assert (await retirement.operation())["phase"] == "Queued"

    rollback = await either.pools.post("web", "rollback")
    await let_go()
    await either.all_ended()

    assert [await status(retirement), await status(rollback)] == ["Canceled", "Succeeded"]
    await assert_serves_with(either, 4)


async def test_a_shrink_by_count_behind_a_rollback_acts_on_the_pool_that_is_back(aks):
    await (await aks.replace(**KEEP)).succeeds()
    await aks.pools.post("web", "rollback")

    await (await aks.post("shrink", count=3)).succeeds()

    await assert_serves_with(aks, 3)
    assert len(aks.machines("webr2")) == 4


async def test_a_replacement_asked_for_twice_is_canceled_with_the_first(either_racing_shop):
    shop = either_racing_shop
    first, second = await shop.replace(), await shop.replace(retainSeconds=0)

    await first.order("cancel")

    assert await second.ending() == "Canceled"
    assert BIGGER not in [pool.size.name for pool in shop.cluster.pools.values()]


async def test_a_write_that_a_rollback_overtakes_does_not_bring_back_what_it_only_repeated(
    either_racing_shop,
):
    shop = either_racing_shop
    await (await shop.replace()).succeeds()
    await shop.pools.scale("web", 3)
    repeat = await shop.replace()

    await (await shop.pools.post("web", "rollback")).succeeds()

    assert any("vmSize" in event["message"] for event in (await repeat.succeeds())["events"])
    assert await shop.pools_running() == {"web"}


async def test_going_back_restarts_the_autoscaler_as_soon_as_the_old_pool_is_idle(aks):
    aks.autoscale(1, 8)
    aks.cluster.hold("web")
    rollout = await aks.pause_at_canary()
    aks.kube.never_ready_on = lambda labels: True  # So that the way back lasts.
    await rollout.order("cancel")
    await rollout.until(lambda operation: operation["phase"] == "Draining")
    await asyncio.sleep(10)

    aks.cluster.release()
    await asyncio.sleep(2 * MINUTE)

    assert ((await rollout.operation())["phase"], aks.bounds("web")) == ("Draining", (1, 8))


async def test_a_rollback_that_is_asked_for_again_cancels_a_retirement_queued_since(aks):
    await aks.add_pool("spare", 4)
    await (await aks.replace(**KEEP)).succeeds()
    aks.cluster.hold("web")
    first = await aks.pools.post("web", "rollback")
    retirement = await aks.post("retire")

    second = await aks.pools.post("web", "rollback")
    aks.cluster.release()

    assert (second.url, (await retirement.ended())["status"]) == (first.url, "Canceled")
    await first.succeeds()
    assert await serving(aks) == "web"


async def test_a_rollback_of_a_rolling_update_whose_pool_was_deleted_does_not_succeed(aks):
    await a_paused_rolling_update(aks)
    aks.cluster.remove_pool(aks.cluster.pools["web"])

    rollback = await aks.pools.post("web", "rollback")

    assert (await rollback.fails())["code"] == "RevisionGone"


async def test_a_rollback_does_not_cancel_the_shrink_that_takes_a_surge_back(aks):
    aks.kube.never_ready_on = lambda labels: True
    await (await aks.post("rollingUpdate", force=True)).reaches("Draining")
    aks.refuse_deletes()
    aks.kube.never_ready_on = None
    delete = await aks.pools.delete("web", headers=UNDRAINED)
    aks.world.simulator.inject(Fault("GET", "/machines", delay=10, times=3))
    await delete.fails()
    assert len(aks.machines()) == 5

    await (await aks.pools.post("web", "rollback")).succeeds()

    await assert_serves_with(aks, 4)


async def test_a_cancel_keeps_the_new_pool_if_someone_has_deleted_the_old_one(either):
    either.cluster.nodes_become_ready = False
    rollout = await either.replace()
    await rollout.waits_for("NodesNotReady")
    either.cluster.remove_pool(either.cluster.pools["web"])

    await rollout.order("cancel")

    assert (await rollout.waits_for("Failure"))["paused"]
    assert either.backend_pools() == ["webr2"]


async def test_asking_again_with_a_higher_count_just_after_a_cancel_is_a_replacement(aks):
    stalled = aks.world.stall_after_saving(lambda op: op["phase"] == "Draining", 20)
    first = await aks.replace()
    await stalled
    await first.order("cancel")

    properties = {"count": 5, **aks.pools.vm_size(BIGGER)}
    planned = await aks.pools.post("web", "plan", {"properties": properties, "rollout": QUICK})
    again = await aks.pools.patch("web", rollout=QUICK, **properties)

    assert planned.body["action"] == "Replace"
    assert (await again.succeeds(60 * MINUTE))["kind"] == "Replace"
    assert (await aks.pools.properties("web"))["vmSize"] == BIGGER
    await assert_serves_with(aks, 5)
