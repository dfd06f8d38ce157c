"""A replacement with `maxSurge`: there and back, and when a part of it fails."""

import asyncio

import pytest

from tests.providers.findings import blockers, plan, warnings
from tests.support.shop import TIER, Shop
from tests.support.tight_shop import (
    BOUNDS,
    NEW,
    OLD,
    SIZE,
    ZONES,
    Machines,
    allow,
    assert_serves,
    replace,
    tight_shop,
)
from tests.support.timing import HOUR
from tools.simulator import Fault
from tools.simulator.kubernetes.manifests import deployment, stateful_set, zonal_volume

virtual = pytest.mark.virtual_time


@pytest.mark.slow
async def test_ten_are_replaced_on_the_real_control_plane_with_quota_for_eleven(real_kube, world):
    shop = await Shop.open(world, real_kube)
    await shop.add_pool(size=10, availabilityZones=ZONES)
    await shop.run_app("web", 10, ready_after=0)
    await shop.run_app("single", 1, max_unavailable=None, ready_after=0)
    allow(shop, 11)
    machines = Machines(shop)

    async with shop.kube.watch() as seen:
        there = await (await replace(shop)).succeeds(150)
        await assert_serves(shop, "webr2", NEW, 10)
        back = await (await shop.pools.post("web", "rollback")).succeeds(150)

    await assert_serves(shop, "web", OLD, 10)
    assert (seen.fewest_ready("web"), seen.fewest_ready("single")) == (10, 1)
    assert there["disruption"] == back["disruption"] == seen.lost_with_node == []
    assert (machines.range, machines.zones_apart) == ((10, 11), 1)


@virtual
@pytest.mark.parametrize(("size", "surge", "extra"), [(7, 1, 1), (7, "25%", 2), (2, 5, 2)])
async def test_it_goes_there_and_back_within_the_surge(world, small_kube, size, surge, extra):
    shop = await tight_shop(world, small_kube, size, extra, availabilityZones=ZONES)
    fields = dict(shop.cluster.pools["web"].fields)

    async with shop.kube.watch() as seen:
        there = await (await replace(shop, surge)).succeeds(HOUR)
        await assert_serves(shop, "webr2", NEW, size)
        moves = len(seen.removed("web"))
        planned = (await shop.pools.post("web", "plan?action=rollback")).body
        await (await shop.pools.post("web", "rollback")).succeeds(HOUR)
        await (await shop.pools.post("web", "rollback")).succeeds()

    await assert_serves(shop, "web", OLD, size)
    assert _stated(shop.cluster.pools["web"].fields) == _stated(fields)
    assert (moves, seen.fewest_ready("web"), seen.lost_with_node) == (size, size, [])
    assert (shop.watch.range, shop.watch.zones_apart) == ((size, size + extra), int(size > extra))
    assert there["progress"] == {"nodesDone": size, "nodesTotal": size, "podsMoved": size}
    assert (planned["action"], planned["extraNodes"], blockers(planned)) == ("Rollback", extra, [])
    assert planned["removes"]["revisions"] == [{"number": 2, "name": "webr2"}]
    assert [(each["from"], each["to"]) for each in planned["changes"]] == [(NEW, OLD)]


def _stated(fields):
    return {name: value for name, value in fields.items() if value}


@virtual
async def test_fewer_and_larger_machines_need_quota_for_one_of_them(world, small_kube):
    shop = await tight_shop(world, small_kube, 8, surge=2)

    await (await replace(shop, vmSize="Standard_D8s_v5", count=4)).succeeds(HOUR)
    await assert_serves(shop, "webr2", "Standard_D8s_v5", 4)
    await (await shop.pools.post("web", "rollback")).succeeds(HOUR)

    await assert_serves(shop, "web", OLD, 8)


@virtual
async def test_their_rollback_surges_by_as_much_quota_after_the_pool_has_grown(world, small_kube):
    shop = await tight_shop(world, small_kube, 4, surge=2)
    await (await replace(shop, vmSize="Standard_D8s_v5", count=2)).succeeds(HOUR)
    allow(shop, 2 * 4 + 2)
    await (await shop.pools.scale("web", 4)).succeeds()
    shop.watch.counts.clear()

    await (await shop.pools.post("web", "rollback")).succeeds(HOUR)

    assert shop.watch.range == (4, 6)
    await assert_serves(shop, "web", OLD, 4)


@virtual
async def test_an_increase_that_overtakes_their_rollback_is_kept(world, small_kube):
    shop = await tight_shop(world, small_kube, 4, surge=20)
    await (await replace(shop, vmSize="Standard_D8s_v5", count=2)).succeeds(HOUR)
    shop.kube.nodes.down = True
    rollback = await shop.pools.post("web", "rollback")
    await (await shop.pools.scale("web", 6)).succeeds()

    shop.kube.nodes.down = False

    await rollback.succeeds(HOUR)
    await assert_serves(shop, "web", OLD, 6)


@virtual
async def test_a_pod_with_a_zonal_disk_goes_when_its_zone_has_a_new_node(world, small_kube):
    shop = await tight_shop(world, small_kube, 3, availabilityZones=ZONES)
    for zone in ZONES:
        disk, app = zonal_volume(f"db{zone}", f"eastus-{zone}"), f"db{zone}"
        await shop.kube.apply(*disk, stateful_set(app, node_selector=TIER, claim=app))
        await shop.kube.until_ready(app)

    await (await replace(shop, rollout={"accept": ["Downtime"]})).succeeds(HOUR)

    assert [await shop.pools_running(f"db{zone}") for zone in ZONES] == [{"webr2"}] * 3


@virtual
async def test_a_system_pool_and_keep_name_lose_their_last_machine_with_the_pool(world, small_kube):
    shop = await tight_shop(world, small_kube, 3, mode="System")

    await (await replace(shop, rollout={"keepName": True})).succeeds(HOUR)

    await assert_serves(shop, "web", NEW, 3)
    assert shop.watch.range == (3, 4)
    assert (await shop.pools.post("web", "rollback")).status == 409


@virtual
async def test_no_machine_goes_before_the_canary_and_only_its_node_is_cordoned(world, small_kube):
    shop = await tight_shop(world, small_kube)
    shop.cluster.add_machine("web")  # An empty one, which would be the cheapest to take.
    allow(shop, SIZE + 2)
    original = shop.machines()

    async with shop.kube.watch() as seen:
        rollout = await replace(shop, rollout={"pauseAfterCanary": True})
        await rollout.waits_for("Canary")

    assert (shop.machines(), len(seen.cordoned)) == (original, 1)
    await rollout.order("resume")
    await rollout.succeeds(HOUR)


@virtual
async def test_a_worker_that_dies_at_its_first_taint_leaves_none_after_a_cancel(world, small_kube):
    await world.start(workers=2)
    shop = await tight_shop(world, small_kube)
    draining = world.stall_after_saving(lambda operation: operation["phase"] == "Draining", 1)
    rollout = await replace(shop)
    await asyncio.wait_for(draining, HOUR)

    world.simulator.inject(Fault("GET", "agentPools/web$", status=503, times=None))
    tainted = world.stall(
        lambda: "poolwright/outdated" in str(small_kube.nodes.objects("Node")), HOUR
    )
    worker = await asyncio.wait_for(tainted, HOUR)
    await rollout.order("cancel")
    world.deployment.crash(worker)
    world.simulator.clear_faults()

    assert await rollout.ending(HOUR) == "Canceled"
    await assert_serves(shop, "web", OLD)


@virtual
async def test_a_machine_with_a_volume_stays_and_a_cancel_reopens_it(world, small_kube):
    shop = await tight_shop(world, small_kube, 3)
    original = shop.machines()
    await shop.attach_volume()
    rollout = await replace(shop)

    await rollout.waits_for("VolumeAttached", seconds=HOUR)
    await rollout.order("cancel")

    assert await rollout.ending(HOUR) == "Canceled"
    await assert_serves(shop, "web", OLD, 3)
    assert original[0] in shop.machines()


@virtual
async def test_a_drained_machine_stays_while_its_successor_is_not_ready(world, small_kube):
    shop = await tight_shop(world, small_kube, 3)
    original, volume = shop.machines(), await shop.attach_volume()
    rollout = await replace(shop, rollout={"onFailure": "pause"})
    await rollout.waits_for("VolumeAttached", seconds=HOUR)

    shop.cluster.edit_machine("webr2", shop.machines("webr2")[0], ready=False)
    await shop.kube.delete(volume)

    await rollout.waits_for("NodesNotReady")
    assert original[0] in shop.machines()


@virtual
@pytest.mark.parametrize("order", ["resume", "cancel"])
@pytest.mark.parametrize("fails_late", [False, True])
async def test_a_failed_growth_pauses_at_the_wanted_capacity(world, small_kube, order, fails_late):
    shop = await tight_shop(world, small_kube)
    world.simulator.aks.quota_fails_late = fails_late
    world.simulator.inject(Fault("POST", "deleteMachines", before=lambda: allow(shop, SIZE)))
    rollout = await replace(shop)

    await rollout.pauses(HOUR)
    nodes = await shop.nodes_of("web") + await shop.nodes_of("webr2")
    assert [node["spec"].get("unschedulable") for node in nodes] == [None] * SIZE
    allow(shop, SIZE + 1)
    await rollout.order(order)

    assert await rollout.ending(HOUR) == {"resume": "Succeeded", "cancel": "Canceled"}[order]
    await assert_serves(shop, *(("webr2", NEW) if order == "resume" else ("web", OLD)))
    assert shop.watch.range == (SIZE, SIZE + 1)


@virtual
async def test_pods_that_fail_in_a_later_batch_bring_the_old_machines_back(world, small_kube):
    shop = await tight_shop(world, small_kube)

    def spoil():
        shop.kube.never_ready_on = lambda labels: NEW in labels.values()

    world.simulator.inject(Fault("POST", "deleteMachines", before=spoil))
    async with shop.kube.watch() as seen:
        error = await (await replace(shop, rollout={"healthTimeoutSeconds": 60})).fails(HOUR)

    assert error["code"] == "WorkloadUnhealthy"
    await assert_serves(shop, "web", OLD)
    assert (shop.watch.range, seen.lost_with_node) == ((SIZE, SIZE + 1), [])


@virtual
async def test_an_old_pool_that_cannot_grow_back_leaves_the_new_one_open(world, small_kube):
    shop = await tight_shop(world, small_kube)
    world.simulator.inject(Fault("POST", "deleteMachines", before=lambda: allow(shop, SIZE)))
    await (await replace(shop)).pauses(HOUR)
    shop.refuse_deletes()

    path = f"{shop.pools.path('web')}?ignore-pod-disruption-budget=true"
    await (await world.client.send("DELETE", path)).fails(HOUR)

    nodes = await shop.nodes_of("web") + await shop.nodes_of("webr2")
    assert [node["spec"].get("unschedulable") for node in nodes] == [None] * SIZE


@virtual
async def test_a_delete_that_fails_gives_an_autoscaled_pool_its_machines_back(world, small_kube):
    shop = await tight_shop(world, small_kube)
    shop.autoscale(*BOUNDS)
    world.simulator.inject(Fault("POST", "deleteMachines", before=lambda: allow(shop, SIZE)))
    await (await replace(shop)).pauses(HOUR)
    allow(shop, SIZE + 1)
    shop.refuse_deletes()

    path = f"{shop.pools.path('web')}?ignore-pod-disruption-budget=true"
    await (await world.client.send("DELETE", path)).fails(HOUR)
    await shop.all_ended()

    assert (len(shop.machines()), shop.bounds("web")) == (SIZE, BOUNDS)


@virtual
@pytest.mark.parametrize("course", ["forward", "turned back", "rollback"])
async def test_a_delete_that_fails_goes_back_within_the_surge(world, small_kube, course):
    shop, ends = await tight_shop(world, small_kube, 5), [("web", OLD), ("webr2", NEW)]
    allow(shop, 20)
    if course == "rollback":
        await (await replace(shop)).succeeds(HOUR)
        ends.reverse()
    world.simulator.seconds = 10
    move = await (shop.pools.post("web", "rollback") if course == "rollback" else replace(shop))
    await move.until(lambda op: op["progress"] and op["progress"]["nodesDone"] >= 3, HOUR)
    if course == "turned back":
        await move.order("cancel")
        await move.until(lambda op: op["rollingBack"])
    await move.order("pause")
    world.simulator.inject(Fault("DELETE", status=403))

    path = f"{shop.pools.path('web')}?ignore-pod-disruption-budget=true"
    await (await world.client.send("DELETE", path)).fails(HOUR)
    await shop.all_ended()

    await assert_serves(shop, *ends[0], 5)
    assert shop.watch.range == (5, 6)


@virtual
@pytest.mark.parametrize("has_room", [True, False])
async def test_beside_a_half_deleted_pool_the_old_one_regrows_at_once(world, small_kube, has_room):
    shop = await tight_shop(world, small_kube)
    shop.autoscale(*BOUNDS)
    world.simulator.inject(Fault("POST", "deleteMachines", before=lambda: allow(shop, SIZE)))
    await (await replace(shop)).pauses(HOUR)
    allow(shop, SIZE + has_room)
    world.simulator.seconds = 10
    shop.cluster.fail_next("webr2", "InternalOperationError", "It went wrong.")

    path = f"{shop.pools.path('web')}?ignore-pod-disruption-budget=true"
    await (await world.client.send("DELETE", path)).fails(HOUR)

    nodes = await shop.nodes_of("web") + await shop.nodes_of("webr2")
    assert sum(not node["spec"].get("unschedulable") for node in nodes) == SIZE
    assert len(shop.machines()) == (SIZE if has_room else SIZE - 1)
    assert await shop.operations("Rollback") == []


@virtual
@pytest.mark.parametrize("surge", [1, None])
async def test_a_delete_that_is_blocked_leaves_the_move_as_it_was(world, small_kube, surge):
    shop = await tight_shop(world, small_kube, 3, surge=3)
    rollout = await replace(shop, surge, {"pauseAfterCanary": True})
    await rollout.pauses()
    before = await shop.states(), await shop.marks("web"), await shop.marks("webr2")

    assert (await (await shop.pools.delete("web")).fails())["code"] == "RolloutBlocked"

    assert (await shop.states(), await shop.marks("web"), await shop.marks("webr2")) == before
    await rollout.order("resume")
    await rollout.succeeds(HOUR)
    assert len(shop.machines("webr2")) == 3


@virtual
async def test_a_second_release_drops_a_way_back_that_has_paused(world, small_kube):
    shop = await tight_shop(world, small_kube)
    world.simulator.inject(Fault("POST", "deleteMachines", before=lambda: allow(shop, SIZE)))
    rollout = await replace(shop)
    await rollout.pauses(HOUR)
    release = await shop.pools.post("web", "release")
    await rollout.until(lambda op: op["paused"] and "Going back" in str(op["events"]))

    await shop.pools.post("web", "release")

    await release.succeeds()
    assert [len(shop.machines(pool)) for pool in shop.backend_pools()] == [SIZE - 1, 1]
    assert await shop.marked_nodes() == []


@virtual
async def test_a_rollback_that_cannot_make_the_pool_changes_nothing(world, small_kube):
    shop = await tight_shop(world, small_kube, 2)
    await (await replace(shop)).succeeds(HOUR)
    allow(shop, 2)

    error = await (await shop.pools.post("web", "rollback")).fails(HOUR)

    assert error["code"] == "ErrCode_InsufficientVCPUQuota"
    await assert_serves(shop, "webr2", NEW, 2)
    allow(shop, 3)
    await (await shop.pools.post("web", "rollback")).succeeds(HOUR)
    await assert_serves(shop, "web", OLD, 2)


@virtual
async def test_a_plan_warns_when_the_surge_cannot_hold_a_batch(world, small_kube):
    shop = await tight_shop(world, small_kube, 2, surge=9, vmSize="Standard_D8s_v5")
    await shop.kube.apply(deployment("heavy", 4, node_selector=TIER, cpu="3"))
    await shop.kube.until_ready("heavy")
    halves = {"vmSize": OLD, "count": 4}

    one, two = [await plan(shop.pools, halves, rollout={"maxSurge": n}) for n in (1, 2)]

    assert (blockers(one), warnings(one), warnings(two)) == ([], ["TightSurge"], [])
    assert (one["nodesNeeded"], one["extraNodes"]) == (4, 3)


@virtual
async def test_deallocated_machines_block_it(world, small_kube):
    shop = await tight_shop(world, small_kube, 3, surge=9, scaleDownMode="Deallocate")
    shop.cluster.add_machine("web")
    shop.cluster.edit_pool("web", count=3)

    planned = await plan(shop.pools, {"vmSize": NEW}, rollout={"maxSurge": 1})

    assert blockers(planned) == ["DeallocatedMachines"]


@virtual
async def test_aro_hcp_refuses_it_and_touches_nothing(world, small_kube):
    shop = await Shop.open(world, small_kube, "aro")
    await shop.add_pool()

    error = await (await shop.replace(maxSurge=1)).fails()

    assert [each["code"] for each in error["details"]] == ["CannotDeleteMachines"]
    assert world.simulator.writes() == []
