"""A replacement with `maxSurge`: there and back, and under each interruption.

Every shop has quota for its pool and the surge, and no more. Its watch knows the most and the
fewest machines that the pools had together, and how far apart a removal left the zones.
"""

import asyncio
from collections import Counter

import pytest

from tests.providers.findings import blockers, plan, warnings
from tests.support.client import eventually
from tests.support.shop import QUICK, TIER, Shop
from tests.support.timing import HOUR, MINUTE
from tools.simulator import Fault
from tools.simulator.kubernetes.manifests import deployment, stateful_set, zonal_volume

OLD, NEW = "Standard_D4s_v5", "Standard_D4ds_v5"
SIZE, BOUNDS, ZONES = 4, (2, 6), ["1", "2", "3"]
virtual = pytest.mark.virtual_time


class Machines:
    def __init__(self, shop):
        self._cluster, self.counts, self.zones_apart = shop.cluster, [], 0
        for name in ("resize", "remove_machines"):
            setattr(shop.cluster, name, self._watched(getattr(shop.cluster, name)))

    def _watched(self, change):
        def watched(*arguments):
            change(*arguments)
            pools = {id(p): p for p in (*self._cluster.pools.values(), arguments[0])}.values()
            pools = [pool for pool in pools if pool.name != "system"]
            zones = Counter(p.zone_of(machine) for p in pools for machine in p.machines.values())
            before = self.counts[-1] if self.counts else 0
            self.counts.append(zones.total())
            if zones.total() < before:
                self.zones_apart = max(self.zones_apart, max(zones.values()) - min(zones.values()))

        return watched

    @property
    def range(self):
        return min(self.counts), max(self.counts)


async def tight_shop(world, kube, size=SIZE, surge=1, **fields):
    shop = await Shop.open(world, kube)
    await shop.add_pool(size=size, **fields)
    kube.nodes.place(deployment("web", size, node_selector=TIER, ready_after=1), shop.machines())
    await kube.until_ready("web")
    allow(shop, size + surge)
    shop.watch = Machines(shop)
    return shop


def allow(shop, machines):
    shop.world.simulator.aks.vcpu_quota = shop.cluster.pools["system"].vcpus + 4 * machines


async def replace(shop, surge=1, rollout=None, **properties):
    rollout = QUICK | {"maxSurge": surge} | (rollout or {})
    return await shop.pools.patch("web", rollout=rollout, **{"vmSize": NEW} | properties)


async def assert_serves(shop, pool, vm_size, count=SIZE, bounds=None):
    await shop.assert_only(pool)
    shown, live = await shop.pools.properties("web"), shop.cluster.pools[pool]
    assert (shown["vmSize"], shown["count"]) == (vm_size, count)
    assert (live.size.name, len(live.machines), shop.bounds(pool)) == (vm_size, count, bounds)
    assert await shop.marks(pool) == set()
    assert await shop.operations("Prune") == []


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


# The interruptions. Each acts, and says whether the move is still to reach its end.


async def cancel(shop, operation):
    assert (await operation.order("cancel")).status == 200
    return False


async def crash(shop, operation):
    for worker in list(shop.world.deployment.instances):
        shop.world.deployment.crash(worker)
    return True


async def increase(shop, operation):
    shop.wanted = SIZE + 2
    allow(shop, shop.wanted + 1)
    stated = shop.autoscaling(shop.wanted, 8) if shop.scaling else {"count": shop.wanted}
    await (await shop.pools.patch("web", **stated)).succeeds(HOUR)
    shop.scaling = shop.scaling and (shop.wanted, 8)
    assert shop.watch.counts[-1] >= shop.wanted
    return True


async def increase_and_cancel(shop, operation):
    await operation.order("pause")
    return await increase(shop, operation) and await cancel(shop, operation)


async def release(shop, operation):
    shop.is_released = True
    assert (await shop.pools.post("web", "release")).status == 202
    return False


INTERRUPTIONS = [cancel, crash, increase, increase_and_cancel, release]
# A phase, and the machines that the source and the target have while it is caught there.
MOMENTS = {
    "create": ("Provisioning", SIZE, 0),
    "canary": ("Draining", SIZE, 1),
    "delete": ("Removing", SIZE - 1, 2),
    "growth": ("AwaitingNodes", SIZE - 2, 2),
    "last batch": ("Draining", 1, SIZE),
}
# The quick ones have each moment and each interruption once in either direction.
CELLS = [
    pytest.param(
        moment,
        interruption,
        is_rollback,
        BOUNDS if (down + across) % 2 else None,
        marks=[] if (down + 2 * is_rollback - across) % 5 == 0 else [pytest.mark.slow],
    )
    for down, moment in enumerate(MOMENTS)
    for across, interruption in enumerate(INTERRUPTIONS)
    for is_rollback in (False, True)
]


@virtual
@pytest.mark.parametrize(("moment", "interruption", "is_rollback", "bounds"), CELLS)
async def test_an_interruption_leaves_the_wanted_capacity_serving(
    world, small_kube, moment, interruption, is_rollback, bounds
):
    await world.start(workers=2)
    shop = await tight_shop(world, small_kube)
    shop.wanted, shop.scaling, shop.is_released = SIZE, bounds, False
    if bounds:
        shop.autoscale(*bounds)
    ends = [("web", OLD), ("webr2", NEW)]
    if is_rollback:
        await (await replace(shop)).succeeds(HOUR)
        ends.reverse()
    world.simulator.seconds, (phase, *counts) = 10, MOMENTS[moment]

    def is_time():
        pools = [shop.cluster.pools.get(name) for name, _ in ends]
        if None in pools or [len(pool.machines) for pool in pools] != counts:
            return False
        is_writing = phase == "Draining" or any(pool.working for pool in pools)
        return is_writing and any(
            (each["phase"], each["status"]) == (phase, "InProgress")
            for each in world.deployment.operations()
        )

    async with shop.kube.watch() as seen:
        stalled = world.stall(is_time, 1)
        operation = await (shop.pools.post("web", "rollback") if is_rollback else replace(shop))
        await asyncio.wait_for(stalled, HOUR)
        goes_on = await interruption(shop, operation)
        await shop.all_ended()
        await asyncio.sleep(MINUTE)  # For whatever is still on its way.

    operations = await shop.all_ended()
    assert {each["status"] for each in operations} <= {"Succeeded", "Canceled"}
    assert await operation.ending() == ("Succeeded" if goes_on else "Canceled")
    pool, vm_size = ends[goes_on]
    if shop.is_released:
        assert (shop.backend_pools(), await shop.marks(pool)) == ([pool], set())
        assert (len(shop.machines(pool)), shop.bounds(pool)) == (SIZE, bounds)
    else:
        await assert_serves(shop, pool, vm_size, shop.wanted, shop.scaling)
    fewest, most = shop.watch.range
    assert SIZE <= fewest <= most <= shop.wanted + 1
    assert (seen.fewest_ready("web"), seen.lost_with_node) == (SIZE, [])


@virtual
@pytest.mark.parametrize("fails", [False, True])
async def test_an_increase_under_way_at_a_cancel_is_not_made_twice(world, small_kube, fails):
    shop = await tight_shop(world, small_kube, 3)
    allow(shop, 20)
    rollout = await replace(shop, rollout={"pauseAfterCanary": True})
    await rollout.waits_for("Canary")
    world.simulator.seconds, on_order = 30, []
    if fails:
        shop.cluster.fail_next("webr2", "AllocationFailed", "The zone is full.")

    def note_order():
        on_order.append(shop.cluster.pools["webr2"].wanted - len(shop.machines("webr2")))

    for removal in (("POST", "webr2/deleteMachines"), ("DELETE", "webr2")):
        world.simulator.inject(Fault(*removal, before=note_order, times=None))
    more = await shop.pools.scale("web", 6)
    await eventually(lambda: shop.cluster.pools["webr2"].working)

    await rollout.order("cancel")

    await more.succeeds(HOUR)
    assert shop.watch.counts[-1] >= 6
    assert await rollout.ending(HOUR) == "Canceled"
    await assert_serves(shop, "web", OLD, 6)
    assert (shop.watch.range[1], set(on_order)) == (7, {0})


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
