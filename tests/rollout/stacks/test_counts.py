"""Increases and shrinks in any order: the pool ends as they imply, or one fails and says why."""

import asyncio

import pytest

from tests.rollout.stacks.heads import (
    CANARY,
    KEEP,
    REPLACEMENTS,
    SOAK,
    a_paused_replacement,
    a_paused_rolling_update,
    a_write,
    assert_serves_with,
    status,
)
from tests.support.client import UNDRAINED, eventually
from tests.support.shop import TIER, running_shop
from tests.support.timing import MINUTE
from tools.simulator import Fault

pytestmark = pytest.mark.virtual_time


@pytest.mark.parametrize("ahead", [a_write, *REPLACEMENTS, a_paused_rolling_update])
async def test_an_increase_cancels_a_queued_shrink_by_count(aks, ahead):
    let_go = await ahead(aks)
    shrink = await aks.post("shrink", count=2)
    increase = await aks.pools.scale("web", 6)

    await let_go()
    await aks.all_ended()

    await assert_serves_with(aks, 6)
    assert [await status(shrink), await status(increase)] == ["Canceled", "Succeeded"]


async def test_an_increase_cancels_every_shrink_before_it_and_none_after_it(aks):
    let_go = await a_write(aks)
    before = [await aks.post("shrink", count=count) for count in (3, 2)]
    await aks.pools.scale("web", 6)
    after = await aks.post("shrink", count=5)

    await let_go()
    await aks.all_ended()

    assert [await status(each) for each in (*before, after)] == [*["Canceled"] * 2, "Succeeded"]
    await assert_serves_with(aks, 5)


@pytest.mark.parametrize("pause", ["Canary", "Paused", "VolumeAttached"])
async def test_an_increase_cancels_a_paused_shrink_by_count(aks, pause):
    if pause == "VolumeAttached":
        await aks.attach_volume()
    settings = {"Canary": CANARY, "Paused": SOAK, "VolumeAttached": {"drainTimeoutSeconds": 30}}
    shrink = await aks.post("shrink", settings[pause], count=1)
    if pause == "Paused":
        await shrink.waits_for("Soak")
        await shrink.order("pause")
    await shrink.until(lambda op: op["paused"] and op["waitingCode"] == pause)

    await (await aks.pools.scale("web", 6)).succeeds()

    assert (await shrink.ended())["status"] == "Canceled"
    await assert_serves_with(aks, 6)
    assert aks.sent("POST") == []


@pytest.mark.parametrize("fate", ["Succeeded", "Canceled", "Failed"])
@pytest.mark.parametrize("when", ["queued", "paused"])
async def test_an_increase_beside_a_shrink_of_named_machines_ends_at_its_count(aks, when, fate):
    named = aks.machines()[:2]
    let_go = await a_write(aks) if when == "queued" else None
    shrink = await aks.post("shrink", CANARY, instances=named)
    if when == "paused":
        await shrink.waits_for("Canary")
    if fate == "Failed":
        aks.world.simulator.inject(Fault("POST", "deleteMachines", status=403, times=None))

    increase = await aks.pools.scale("web", 6)
    if let_go:
        await let_go()
    await shrink.waits_for("Canary")
    await asyncio.sleep(MINUTE)
    await shrink.order("cancel" if fate == "Canceled" else "resume")
    await aks.all_ended()

    assert [await status(shrink), await status(increase)] == [fate, "Succeeded"]
    await assert_serves_with(aks, 6)
    assert set(named).isdisjoint(aks.machines()) == (fate == "Succeeded")


@pytest.mark.parametrize("headers", [{}, UNDRAINED])
async def test_an_increase_that_goes_ahead_of_delete_machines_ends_at_its_count(aks, headers):
    shrink = await aks.post("shrink", CANARY, count=3)
    await shrink.waits_for("Canary")
    named = aks.machines()[-1]
    await aks.pools.post("web", "deleteMachines", {"machineNames": [named]}, headers=headers)
    await (await aks.pools.scale("web", 6)).succeeds()

    await aks.all_ended()

    await assert_serves_with(aks, 6)
    assert named not in aks.machines()


@pytest.mark.parametrize(("headers", "spared"), [({}, -1), (UNDRAINED, 0)])
async def test_a_count_that_goes_ahead_and_proves_a_decrease_still_stands(aks, headers, spared):
    let_go, named = await a_write(aks), aks.machines()[spared]
    await aks.pools.scale("web", 1)
    passed = await aks.replace()
    removal = await aks.pools.post("web", "deleteMachines", {"machineNames": [named]})
    await aks.pools.scale("web", 3, headers=headers)
    await passed.order("cancel")

    await let_go()
    await aks.all_ended()

    await assert_serves_with(aks, 3)
    assert (await status(removal), named in aks.machines()) == ("Succeeded", False)


async def test_a_count_that_only_restates_a_superseded_one_does_not_succeed(aks):
    let_go = await a_paused_replacement(aks)
    both = await aks.pools.patch("web", count=2, tags={"a": "b"})
    count, tags = await aks.pools.scale("web", 2), await aks.pools.patch("web", tags={"a": "b"})

    await (await aks.pools.scale("web", 6)).succeeds()
    await let_go()
    await aks.all_ended()

    assert [await status(each) for each in (both, count, tags)] == [
        "Succeeded",
        "Canceled",
        "Succeeded",
    ]


async def test_a_count_does_not_join_one_that_delete_machines_will_take_back(aks):
    let_go = await a_write(aks)
    await aks.pools.scale("web", 3)
    await aks.pools.post("web", "deleteMachines", {"machineNames": aks.machines()[-1:]})

    await aks.pools.scale("web", 3)
    await let_go()
    await aks.all_ended()

    await assert_serves_with(aks, 3)


async def test_a_count_does_not_join_a_shrink_that_an_earlier_one_makes_needless(aks):
    let_go = await a_write(aks)
    for count in (1, 3):
        await aks.post("shrink", count=count)
    write = await aks.pools.scale("web", 3)

    await let_go()
    await write.succeeds(60 * MINUTE)

    await assert_serves_with(aks, 3)


async def a_failed_increase(shop, **size):
    rollout = await shop.pause_at_canary(**KEEP)
    await asyncio.sleep(MINUTE)
    shop.cluster.fail_next("webr2", "InternalOperationError", "A machine is stuck.")
    await (await shop.pools.patch("web", **size)).fails()
    await asyncio.sleep(5 * MINUTE)  # ARO HCP then recovers, at the size that it took.
    return rollout


async def test_a_smaller_increase_takes_the_place_of_bounds_that_failed(aks):
    aks.autoscale(1, 5)
    rollout = await a_failed_increase(aks, **aks.autoscaling(1, 9))

    await (await aks.pools.patch("web", **aks.autoscaling(1, 7))).succeeds()
    await rollout.order("resume")
    await rollout.succeeds()

    await assert_serves_with(aks, 4, (1, 7))


@pytest.mark.parametrize("autoscales", [False, True])
async def test_an_increase_to_less_than_the_pool_has_fails_and_then_waits_its_turn(
    world, small_kube, autoscales
):
    shop = await running_shop(world, small_kube, "aro", size=4)
    if autoscales:
        shop.autoscale(1, 5)
    larger, smaller = (shop.autoscaling(1, n) if autoscales else {"replicas": n} for n in (9, 7))
    rollout = await a_failed_increase(shop, **larger)

    error = await (await shop.pools.patch("web", **smaller)).fails()
    again = await shop.pools.patch("web", **smaller)
    assert (error["code"], (await again.operation())["phase"]) == ("ChangeNotApplied", "Queued")
    await rollout.order("resume")
    await again.succeeds(60 * MINUTE)

    await assert_serves_with(shop, *((4, (1, 7)) if autoscales else (7,)))


@pytest.mark.parametrize("ahead", [*REPLACEMENTS, a_paused_rolling_update])
async def test_a_shrink_by_count_acts_on_the_pool_that_serves_at_its_turn(aks, ahead):
    let_go = await ahead(aks)
    shrink = await aks.post("shrink", count=3)

    await let_go()
    await shrink.succeeds(60 * MINUTE)

    await assert_serves_with(aks, 3)


async def test_get_shows_an_increase_while_a_pool_that_never_served_is_removed(either):
    either.cluster.hold("webr2")
    rollout = await either.replace()
    await eventually(lambda: "webr2" in either.cluster.pools)
    await (await either.pools.scale("web", 7)).succeeds()

    await rollout.order("cancel")
    await rollout.until(lambda operation: operation["phase"] == "Removing")

    assert (await either.pools.properties("web"))[either.pools.size_field] == 7


async def test_a_lower_count_does_not_give_way_to_a_request_for_the_same(aks):
    let_go = await a_write(aks)
    first = await aks.pools.patch("web", count=1, tags=TIER)
    await aks.post("shrink", count=1)
    await aks.pools.scale("web", 1)

    await let_go()

    assert (await first.succeeds(60 * MINUTE))["kind"] == "Shrink"


async def test_an_increase_that_fails_does_not_make_a_queued_shrink_replace_its_machine(aks):
    let_go = await a_write(aks)
    shrink = await aks.post("shrink", instances=aks.machines()[:1])
    aks.world.simulator.aks.vcpu_quota = 100
    increase = await aks.pools.scale("web", 90)

    await let_go()

    await increase.fails()
    await shrink.succeeds()
    assert len(aks.machines()) == 3


async def test_a_plain_removal_whose_last_write_fails_ends_instead_of_pausing(aks):
    await aks.run_app("slow", 4, ready_after=50)
    removal = await aks.pools.post("web", "deleteMachines", {"machineNames": aks.machines()[:1]})
    await removal.until(lambda operation: operation["phase"] == "Draining")
    await (await aks.pools.scale("web", 6)).succeeds()
    aks.world.simulator.inject(Fault("PUT", status=403))

    await removal.fails()

    await assert_serves_with(aks, 6)


async def test_in_mid_surge_a_count_below_the_pools_size_cancels_no_shrink(aks):
    rollout = await aks.replace(maxSurge=1, batchSoakSeconds=120)
    await eventually(lambda: len(aks.machines()) == 2, 30 * MINUTE)
    await rollout.order("pause")
    shrink = await aks.post("shrink", count=2)
    lower = await aks.pools.scale("web", 3)

    await rollout.order("resume")
    await aks.all_ended()

    assert [await status(shrink), await status(lower)] == ["Succeeded"] * 2
    await assert_serves_with(aks, 3)


async def test_the_old_maximum_stands_if_it_is_asked_for_while_a_lower_one_removes(aks):
    aks.autoscale(1, 4)
    aks.cluster.hold()
    lower = await aks.pools.patch("web", **aks.autoscaling(1, 3))
    await eventually(lambda: aks.sent("POST"))
    again = await aks.pools.patch("web", **aks.autoscaling(1, 4))

    aks.cluster.release()
    await aks.all_ended()

    assert [await status(lower), await status(again)] == ["Succeeded"] * 2
    await assert_serves_with(aks, 3, (1, 4))


async def test_an_increase_that_outlasts_its_rollout_is_judged_on_the_live_pool(aks):
    rollout = await aks.replace(window={"cron": "0 12 * * *", "minutes": 1})
    await rollout.waits_for("Window")
    await aks.world.start(workers=2)
    aks.world.freeze_workers(20)
    await rollout.order("cancel")
    increase = await aks.pools.scale("web", 5)
    assert (await increase.operation())["waitingFor"].endswith("is about to apply this size.")
    aks.cluster.edit_pool("web", count=7)

    assert (await increase.succeeds())["kind"] == "Shrink"
    await assert_serves_with(aks, 5)


async def test_a_count_that_waits_its_turn_takes_nothing_from_one_that_asks_the_same(aks):
    let_go = await a_paused_replacement(aks)
    first = await aks.pools.patch("web", count=2, tags={"a": "b"})
    await aks.post("shrink", count=2)
    await aks.pools.scale("web", 2)

    await let_go()

    assert (await first.succeeds(60 * MINUTE))["kind"] == "Shrink"
    await aks.all_ended()
    await assert_serves_with(aks, 2)


async def test_a_put_that_must_make_its_pool_has_its_own_size_though_that_was_superseded(either):
    pools, window = either.pools, {"window": {"cron": "30 * * * *", "minutes": 30}}
    await (await pools.create("jobs", 1)).succeeds()
    more = {"nodeDrainTimeoutMinutes": 5} if pools.provider == "aro" else {"tags": {"a": "b"}}
    put = await pools.create("jobs", 4, rollout=window, **more)
    await put.waits_for("Window")
    await (await pools.scale("jobs", 5)).succeeds()

    either.cluster.remove_pool(either.cluster.pools["jobs"])

    await put.succeeds(60 * MINUTE)
    assert pools.backend_size("jobs") == 4


async def test_a_count_does_not_join_one_that_a_rollback_will_take_back(either):
    await (await either.replace()).succeeds()
    either.cluster.hold()
    await either.pools.scale("web", 1)
    rollback = await either.post("rollback")
    again = await either.pools.scale("web", 1)

    either.cluster.release()

    await rollback.succeeds(60 * MINUTE)
    await again.succeeds(60 * MINUTE)
    assert either.pools.backend_size("web") == 1
