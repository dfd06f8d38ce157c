"""A replacement with `maxSurge`, under each interruption at each moment."""

import asyncio

import pytest

from tests.support.client import eventually
from tests.support.tight_shop import (
    BOUNDS,
    NEW,
    OLD,
    SIZE,
    allow,
    assert_serves,
    replace,
    tight_shop,
)
from tests.support.timing import HOUR, MINUTE
from tools.simulator import Fault

virtual = pytest.mark.virtual_time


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
@pytest.mark.parametrize(
    ("goes_back", "serving", "size"), [(False, "webr2", NEW), (True, "web", OLD)]
)
async def test_an_increase_while_the_other_pool_is_deleted_leaves_the_autoscaler_on(
    world, small_kube, goes_back, serving, size
):
    shop = await tight_shop(world, small_kube, surge=4)
    shop.autoscale(*BOUNDS)
    going = "webr2" if goes_back else "web"
    world.simulator.inject(Fault("DELETE", before=lambda: shop.cluster.hold(going)))
    move = await replace(shop, rollout={"pauseAfterCanary": True})
    await move.waits_for("Canary")
    await move.order("cancel" if goes_back else "resume")
    await eventually(lambda: shop.sent("DELETE"), HOUR)

    await (await shop.pools.patch("web", **shop.autoscaling(2, 7))).succeeds()
    shop.cluster.release(going)

    await move.ended()
    await assert_serves(shop, serving, size, bounds=(2, 7))


@virtual
async def test_going_back_keeps_its_capacity_after_the_autoscaler_added_a_machine(
    world, small_kube
):
    shop = await tight_shop(world, small_kube, 3, surge=2)
    shop.autoscale(*BOUNDS)
    world.simulator.inject(Fault("PUT", "webr2$", before=lambda: shop.cluster.add_machine("web")))
    move = await replace(shop, rollout={"batchSoakSeconds": 60})
    await eventually(lambda: len(shop.sent("POST")) == 3, HOUR)

    await move.order("cancel")

    assert await move.ending(HOUR) == "Canceled"
    assert shop.watch.range[0] == 3
    await assert_serves(shop, "web", OLD, 3, BOUNDS)


@virtual
async def test_a_count_of_the_old_machines_that_fails_does_not_take_them_for_gone(
    world, small_kube
):
    shop = await tight_shop(world, small_kube, 4, surge=20)

    def lost_a_batch(operation):
        surge = operation["phase"] == "AwaitingNodes" and operation["rollout"]["move"]["surge"]
        return surge and surge["hasRemoved"]

    move = await replace(shop)
    await world.stall_after_saving(lost_a_batch, 1)
    world.simulator.inject(Fault("GET", "/web/machines$", status=429, headers={"Retry-After": "5"}))
    await move.waits_for("BackendThrottled")

    await (await shop.pools.scale("web", 5)).succeeds()

    await move.succeeds(HOUR)
    assert shop.watch.range[1] == 6
