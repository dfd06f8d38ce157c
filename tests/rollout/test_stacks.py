"""Requests that are stacked on one pool: it ends as they imply, or one fails and says why."""

import asyncio

import pytest

from tests.providers.findings import warned
from tests.support.client import UNDRAINED, eventually
from tests.support.shop import BIGGER, TIER, running_shop
from tests.support.timing import MINUTE
from tools.simulator import Fault

pytestmark = pytest.mark.virtual_time

CANARY = {"pauseAfterCanary": True}
SOAK = {"batchSoakSeconds": 120}
KEEP = {"retainSeconds": None}


@pytest.fixture
async def aks(world, small_kube):
    return await running_shop(world, small_kube, "aks", size=4)


@pytest.fixture(params=["aks", "aro"])
async def either(request, world, small_kube):
    return await running_shop(world, small_kube, request.param, size=4)


# What stands at the head of the queue. Each gives the call that lets it go on.


async def a_write(shop):
    shop.cluster.hold()
    await (await shop.label()).waits_for("BackendWorking")

    async def let_go():
        shop.cluster.release()

    return let_go


async def a_running_replacement(shop):
    await (await shop.replace(batchSize="100%", **SOAK, **KEEP)).waits_for("Soak")
    return lambda: asyncio.sleep(0)


async def a_paused_replacement(shop):
    rollout = await shop.pause_at_canary(**KEEP)
    return lambda: rollout.order("resume")


async def a_paused_rolling_update(shop):
    update = await shop.post("rollingUpdate", CANARY, force=True)
    await update.waits_for("Canary")
    return lambda: update.order("resume")


REPLACEMENTS = [a_running_replacement, a_paused_replacement]


async def serving(shop):
    """The backend pool that serves, which must be open."""
    (pool,) = [name for name, state in (await shop.states()).items() if state == "Active"]
    assert await shop.marks(pool) == set()
    return pool


async def assert_serves_with(shop, count, bounds=None):
    pool = await serving(shop)
    assert (len(shop.machines(pool)), shop.bounds(pool)) == (count, bounds)
    if not bounds:
        assert (await shop.pools.properties("web"))[shop.pools.size_field] == count


async def status(operation):
    return (await operation.operation())["status"]


# An increase, and the shrinks before it.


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


# An increase after a larger one, which the backend took and then failed.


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


# An autoscaler that no etag guards against.


@pytest.mark.parametrize("procedure", ["replacement", "retirement"])
@pytest.mark.parametrize("write", [1, 2])
async def test_a_node_that_is_added_under_our_write_costs_no_machine_with_a_pod(
    world, small_kube, procedure, write
):
    shop = await running_shop(world, small_kube, "aro", size=4)
    shop.autoscale(1, 8)
    await shop.add_pool("spare", 2)
    old, writes = shop.machines(), []

    def autoscaler_adds_a_node():
        pods = [p for p in small_kube.nodes.objects("Pod") if p["spec"].get("nodeName") in old]
        if len(writes) + 1 == write:
            shop.cluster.add_machine("web")
        writes.append((bool(pods), len(shop.machines()), shop.sent("PATCH")[-1].body))

    world.simulator.inject(Fault("PATCH", "/web$", before=autoscaler_adds_a_node, times=None))
    moving = shop.replace(**KEEP) if procedure == "replacement" else shop.post("retire", KEEP)
    await (await moving).succeeds()

    assert len(writes) >= write
    for has_pods, machines, body in writes:
        most = body.get("replicas") or body.get("autoscaling", {}).get("max_replica", machines)
        assert most >= machines or not has_pods
    assert shop.bounds("web") is None
    await (await shop.pools.post("web", "rollback")).succeeds()
    assert shop.bounds("web") == (1, 8)


# A rollout that is dropped.


@pytest.mark.parametrize("ahead", REPLACEMENTS)
async def test_an_increase_outlives_a_replacement_that_a_refused_delete_drops(either, ahead):
    await ahead(either)
    await (await either.pools.scale("web", 7)).succeeds()
    either.refuse_deletes()

    await (await either.pools.delete("web", headers=UNDRAINED)).fails()
    await either.all_ended()

    await assert_serves_with(either, 7)


async def test_higher_bounds_outlive_a_replacement_that_a_refused_delete_drops(either):
    either.autoscale(1, 5)
    await a_paused_replacement(either)
    await (await either.pools.patch("web", **either.autoscaling(7, 9))).succeeds()
    either.refuse_deletes()

    await (await either.pools.delete("web", headers=UNDRAINED)).fails()
    await either.all_ended()

    await assert_serves_with(either, 7, (7, 9))


@pytest.mark.parametrize("ahead", REPLACEMENTS)
async def test_an_increase_outlives_a_replacement_that_a_release_drops(either, ahead):
    await ahead(either)
    await (await either.pools.scale("web", 7)).succeeds()

    await (await either.pools.post("web", "release")).succeeds()

    await assert_serves_with(either, 7)
    assert await either.marks("webr2") == set()


@pytest.mark.parametrize("drop", ["a refused DELETE", "release"])
@pytest.mark.parametrize("procedure", ["replacement", "retirement"])
async def test_a_stop_of_the_autoscaler_that_is_slow_to_show_is_undone(either, procedure, drop):
    shop = either
    shop.autoscale(1, 5)
    await shop.add_pool("spare", 2)
    shop.cluster.hold("web")
    await (shop.replace(**CANARY) if procedure == "replacement" else shop.post("retire", CANARY))
    await eventually(lambda: shop.cluster.pools["web"].working)
    await asyncio.sleep(MINUTE)
    shop.refuse_deletes()

    last = await (
        shop.pools.post("web", drop)
        if drop == "release"
        else shop.pools.delete("web", headers=UNDRAINED)
    )
    await asyncio.sleep(10 * MINUTE)
    shop.cluster.release()
    await shop.all_ended()
    await asyncio.sleep(MINUTE)

    assert await status(last) == ("Succeeded" if drop == "release" else "Failed")
    await assert_serves_with(shop, 4, (1, 5))
    assert "poolwright" not in str(shop.cluster.pool_body("web"))
    assert len(shop.sent("DELETE")) == (0 if drop == "release" else 1)


async def test_a_slow_stop_is_undone_though_the_refused_delete_first_met_an_error(either):
    shop = either
    shop.autoscale(1, 5)
    await shop.add_pool("spare", 2)
    shop.cluster.hold("web")
    await shop.post("retire", CANARY)
    await eventually(lambda: shop.cluster.pools["web"].working)
    await asyncio.sleep(MINUTE)
    shop.world.simulator.inject(Fault("DELETE", status=500))
    shop.refuse_deletes()

    delete = await shop.pools.delete("web", headers=UNDRAINED)
    await asyncio.sleep(10 * MINUTE)
    shop.cluster.release()
    await shop.all_ended()
    await asyncio.sleep(MINUTE)

    assert await status(delete) == "Failed"
    await assert_serves_with(shop, 4, (1, 5))


@pytest.mark.parametrize("ahead", REPLACEMENTS)
async def test_a_refused_delete_is_sent_once_and_leaves_the_pool_as_it_was(either, ahead):
    either.autoscale(1, 5)
    await ahead(either)
    either.refuse_deletes()
    either.cluster.seconds = 30  # So that putting the pool back takes several steps.

    await (await either.pools.delete("web", headers=UNDRAINED)).fails()
    await either.all_ended()

    await assert_serves_with(either, 4, (1, 5))
    assert "poolwright" not in str(either.cluster.pool_body("web"))
    assert len(either.sent("DELETE")) == 1


# A rollback, and a retirement before it.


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


# Machines that are replaced before a shrink or a rolling update has its turn.


@pytest.mark.parametrize("action", ["shrink", "rollingUpdate"])
@pytest.mark.parametrize("ahead", [*REPLACEMENTS, a_paused_rolling_update])
async def test_a_named_machine_that_has_been_replaced_by_its_turn_blocks_it(aks, ahead, action):
    old = aks.machines()
    let_go = await ahead(aks)
    named = await aks.post(action, instances=old[-1:])

    await let_go()
    error = await named.fails(60 * MINUTE)

    assert error["code"] == "RolloutBlocked"
    assert [detail["code"] for detail in error["details"]] == ["UnknownInstance"]
    assert old[-1] in error["details"][0]["message"]
    await assert_serves_with(aks, 4)


@pytest.mark.parametrize("ahead", [*REPLACEMENTS, a_paused_rolling_update])
async def test_a_shrink_by_count_acts_on_the_pool_that_serves_at_its_turn(aks, ahead):
    let_go = await ahead(aks)
    shrink = await aks.post("shrink", count=3)

    await let_go()
    await shrink.succeeds(60 * MINUTE)

    await assert_serves_with(aks, 3)


async def test_a_shrink_by_count_behind_a_rollback_acts_on_the_pool_that_is_back(aks):
    await (await aks.replace(**KEEP)).succeeds()
    await aks.pools.post("web", "rollback")

    await (await aks.post("shrink", count=3)).succeeds()

    await assert_serves_with(aks, 3)
    assert len(aks.machines("webr2")) == 4


# Pods that come back.


@pytest.mark.parametrize("procedure", ["replacement", "retirement"])
async def test_pods_that_tolerate_the_cordon_and_stay_are_reported(either, procedure):
    shop, old = either, either.machines()
    old_nodes = {"key": "kubernetes.io/hostname", "operator": "In", "values": old}
    preferred = [{"weight": 100, "preference": {"matchExpressions": [old_nodes]}}]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    tolerant = {"tolerations": [{"operator": "Exists"}], "spec": {"affinity": affinity}}
    await shop.run_app("clingy", 2, ready_after=0, **tolerant)
    if procedure == "retirement":
        await shop.add_pool("spare", 1)

    moving = shop.replace(**KEEP) if procedure == "replacement" else shop.post("retire", KEEP)
    done = await (await moving).succeeds(60 * MINUTE)

    assert "web" in await shop.pools_running("clingy")
    said = [event["message"] for event in done["events"]]
    assert "PodsLeftBehind" in warned(done)
    assert any("PodsLeftBehind" in each and "default/clingy" in each for each in said)
    assert not any("have left" in each for each in said)


async def test_pods_that_have_all_left_are_not_reported(either):
    assert "PodsLeftBehind" not in warned(await (await either.replace()).succeeds())


# A scale-down that has failed.


@pytest.mark.parametrize("later", ["a label", "a tag", "a queued label"])
async def test_a_later_write_does_not_finish_a_failed_scale_down_undrained(aks, later):
    old = aks.machines()
    aks.cluster.hold("web")
    aks.cluster.fail_next("web", "InternalOperationError", "A machine is stuck.")
    decrease = await aks.pools.scale("web", 2)
    write = await aks.label() if "queued" in later else None
    aks.cluster.release()
    await decrease.fails()
    assert aks.machines() == old

    write = write or await (aks.label() if "label" in later else aks.pools.patch("web", tags=TIER))
    await write.succeeds()

    assert aks.machines() == old


# Writes that repeat what is under way, or that it makes pointless.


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


async def test_bounds_that_are_queued_ahead_of_a_release_meet_a_restored_autoscaler(either):
    either.autoscale(2, 5)
    await a_paused_replacement(either)
    await asyncio.sleep(MINUTE)
    decrease = await either.pools.patch("web", **either.autoscaling(1, 4))

    await (await either.pools.post("web", "release")).succeeds()

    await decrease.succeeds()
    assert either.bounds("web") == (1, 4)


@pytest.mark.parametrize("order", ["resume", "cancel"])
async def test_a_shrink_keeps_the_bounds_and_machines_that_someone_has_added(aks, order):
    aks.autoscale(1, 5)
    shrink = await aks.post("shrink", CANARY, instances=aks.machines()[:1])
    await shrink.waits_for("Canary")
    aks.autoscale(1, 10)
    for _ in range(4):
        aks.cluster.add_machine("web")

    await shrink.order(order)
    await shrink.ended()

    assert (aks.bounds("web"), len(aks.machines())) == ((1, 10), 7 if order == "resume" else 8)


@pytest.mark.parametrize("seconds", [52, 54, 55])
async def test_a_lost_removal_that_lapses_under_a_step_is_not_sent_again_unproved(aks, seconds):
    aks.world.simulator.inject(Fault("POST", "deleteMachines", drop="request"))
    shrink = await aks.post("shrink", count=3)
    await shrink.waits_for("LostReply")
    await asyncio.sleep(seconds)
    aks.world.simulator.inject(Fault("GET", "agentPools/web$", delay=5, times=None))

    await shrink.order("cancel")

    assert ((await shrink.ended())["status"], len(aks.machines())) == ("Canceled", 4)


async def test_an_increase_that_is_on_its_way_when_a_release_comes_holds(aks):
    aks.autoscale(1, 5)
    await a_paused_replacement(aks)
    await asyncio.sleep(MINUTE)
    aks.cluster.hold("webr2")
    increase = await aks.pools.patch("web", **aks.autoscaling(2, 9))
    await eventually(lambda: aks.cluster.pools["webr2"].working)
    await asyncio.sleep(5)

    release = await aks.pools.post("web", "release")
    aks.cluster.release()

    await increase.succeeds()
    await release.succeeds()
    assert aks.bounds("web") == (2, 9)


async def test_a_replacement_gets_the_bounds_that_could_not_be_put_back(aks):
    aks.autoscale(1, 5)
    await a_paused_replacement(aks)
    await asyncio.sleep(MINUTE)
    aks.refuse_deletes()
    aks.world.simulator.inject(Fault("PUT", "agentPools/web$", status=403, times=None))
    await (await aks.pools.delete("web", headers=UNDRAINED)).fails()
    assert aks.bounds("web") is None
    aks.world.simulator.clear_faults()

    await (await aks.replace()).succeeds(60 * MINUTE)

    assert aks.bounds("webr3") == (1, 5)


async def test_a_pool_that_could_not_be_put_back_takes_writes_and_a_release_restores_it(aks):
    aks.autoscale(1, 5)
    await aks.add_pool("spare", 2)
    await (await aks.post("retire", CANARY)).waits_for("Canary")
    aks.refuse_deletes()
    aks.world.simulator.inject(Fault("PUT", status=403))
    await (await aks.pools.delete("web", headers=UNDRAINED)).fails()
    assert (aks.bounds("web"), await aks.marks("web")) == (None, set())

    await (await aks.label()).succeeds()
    await (await aks.pools.post("web", "release")).succeeds()

    assert aks.bounds("web") == (1, 5)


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


async def test_get_shows_an_increase_while_a_pool_that_never_served_is_removed(either):
    either.cluster.hold("webr2")
    rollout = await either.replace()
    await eventually(lambda: "webr2" in either.cluster.pools)
    await (await either.pools.scale("web", 7)).succeeds()

    await rollout.order("cancel")
    await rollout.until(lambda operation: operation["phase"] == "Removing")

    assert (await either.pools.properties("web"))[either.pools.size_field] == 7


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


async def test_a_surge_is_taken_back_though_the_backend_fails_to_put_the_pool_back(aks):
    aks.autoscale(1, 5)
    aks.kube.never_ready_on = lambda labels: True
    await (await aks.post("rollingUpdate", force=True)).reaches("Draining")
    aks.refuse_deletes()
    aks.kube.never_ready_on = None
    aks.cluster.fail_next("web", "InternalOperationError", "A machine is stuck.")

    await (await aks.pools.delete("web", headers=UNDRAINED)).fails()
    await aks.all_ended()

    await assert_serves_with(aks, 4, (1, 5))


async def test_a_lower_count_does_not_give_way_to_a_request_for_the_same(aks):
    let_go = await a_write(aks)
    first = await aks.pools.patch("web", count=1, tags=TIER)
    await aks.post("shrink", count=1)
    await aks.pools.scale("web", 1)

    await let_go()

    assert (await first.succeeds(60 * MINUTE))["kind"] == "Shrink"


async def test_a_cancel_keeps_the_new_pool_if_someone_has_deleted_the_old_one(either):
    either.cluster.nodes_become_ready = False
    rollout = await either.replace()
    await rollout.waits_for("NodesNotReady")
    either.cluster.remove_pool(either.cluster.pools["web"])

    await rollout.order("cancel")

    assert (await rollout.waits_for("Failure"))["paused"]
    assert either.backend_pools() == ["webr2"]


async def test_an_increase_that_fails_does_not_make_a_queued_shrink_replace_its_machine(aks):
    let_go = await a_write(aks)
    shrink = await aks.post("shrink", instances=aks.machines()[:1])
    aks.world.simulator.aks.vcpu_quota = 100
    increase = await aks.pools.scale("web", 90)

    await let_go()

    await increase.fails()
    await shrink.succeeds()
    assert len(aks.machines()) == 3


async def test_a_release_cannot_be_canceled_while_a_dropped_revision_is_incoming(aks):
    aks.cluster.hold("webr2")
    await aks.replace()
    await eventually(lambda: "webr2" in aks.cluster.pools)
    await aks.label()
    release = await aks.pools.post("web", "release")
    await asyncio.sleep(MINUTE)

    assert (await release.order("cancel")).status == 409
