"""A cancel that comes as a pool is being undone: by a rollback, a write, or one after the other."""

import asyncio

import pytest

from tests.support.client import eventually
from tests.support.fleets import NEW, OLD, TIER
from tests.support.timing import MINUTE
from tools.simulator import Fault

pytestmark = pytest.mark.virtual_time


async def half_undone(estate, their_tags):
    (pools,) = await estate.add(1, with_pods=True)
    fleet = await estate.start(estate.replacing({"pauseAfterCanary": False}))
    await fleet.ends()
    await (await pools.patch("web", tags=their_tags)).succeeds()
    await roll_the_pods_back(estate, fleet)
    return pools, fleet


async def roll_the_pods_back(estate, fleet):
    def has_gone_back(operation):
        return (operation["kind"], operation["status"]) == ("Rollback", "Succeeded")

    await estate.world.start(workers=2)
    stalled = estate.world.stall_after_saving(has_gone_back, 0)
    await fleet.order("rollback")
    await stalled
    estate.world.freeze_workers(10)


@pytest.mark.parametrize("tags", [{}, {"their": "x"}])
async def test_the_pool_ends_rolled_back_with_what_others_had_set(estate, tags):
    pools, fleet = await half_undone(estate, tags)

    await fleet.order("cancel")

    await fleet.ends("Canceled")
    assert (await fleet.states(), estate.sizes_in_use()) == (["RolledBack"], [OLD])
    assert ((await pools.properties("web")).get("tags") or {}) == tags


async def test_it_does_not_wait_for_someone_elses_operation_and_can_be_finished_later(estate):
    pools, fleet = await half_undone(estate, {"their": "x"})
    theirs = await pools.patch("web", rollout={"force": True, "pauseAfterCanary": True})

    await fleet.order("cancel")

    await fleet.ends("Canceled", 10 * MINUTE)
    assert await fleet.states() == ["Failed"]
    await theirs.order("cancel")
    await theirs.ended()
    await fleet.order("rollback")
    await fleet.ends("Canceled")
    assert await fleet.states() == ["RolledBack"]
    assert (await pools.properties("web"))["tags"] == {"their": "x"}


async def test_nor_for_a_backend_that_is_down(estate):
    _, fleet = await half_undone(estate, {"their": "x"})
    estate.world.simulator.inject(Fault(path="/c0", status=503, times=None))

    await fleet.order("cancel")

    await fleet.ends("Canceled", 10 * MINUTE)
    assert "pods have gone back" in (await fleet.targets())["c0"]["error"]["message"]


@pytest.mark.parametrize("change", [{"count": 4}, {"nodeLabels": TIER | {"new": "yes"}}])
async def test_a_write_that_follows_no_rollback_is_canceled(estate, change):
    (pools,) = await estate.add(1, with_pods=True)
    pruning = {"force": True, "pauseAfterCanary": False, "retainSeconds": 0}
    fleet = await estate.start(estate.replacing(pruning, change={"properties": change}))
    await fleet.ends()
    await asyncio.sleep(20 * MINUTE)
    pools.cluster.occupy("webr2")
    await fleet.order("rollback")
    await asyncio.sleep(20)

    await fleet.order("cancel")

    await asyncio.sleep(10)
    pools.cluster.vacate("webr2")
    await fleet.ends("Canceled")
    assert {name: pools.cluster.pools["webr2"].fields[name] for name in change} == change


async def test_and_so_is_one_that_would_take_machines_away(estate):
    (pools,) = await estate.add(1, with_pods=True)
    change = {"properties": pools.vm_size(NEW) | {"count": 4}}
    fleet = await estate.start(estate.replacing({"pauseAfterCanary": False}, change=change))
    await fleet.ends()
    await roll_the_pods_back(estate, fleet)
    for _ in range(2):  # As the fleet rollout had set it, so that is still to undo.
        pools.cluster.add_machine("web")
    pools.cluster.occupy("web")
    await eventually(lambda: len(estate.operations()) == 3)

    await fleet.order("cancel")

    await asyncio.sleep(10)
    pools.cluster.vacate("web")
    await fleet.ends("Canceled")
    assert pools.backend_size("web") == 4


async def test_the_last_write_is_finished_also_at_a_later_try(estate):
    pools, fleet = await half_undone(estate, {"their": "x"})
    estate.world.simulator.inject(Fault(path="/c0", status=503, times=None))
    await fleet.order("cancel")
    await fleet.ends("Canceled")
    estate.world.simulator.clear_faults()
    pools.cluster.occupy("web")
    await fleet.order("rollback")
    await asyncio.sleep(5 * MINUTE)

    await fleet.order("cancel")

    await asyncio.sleep(10)
    pools.cluster.vacate("web")
    await fleet.ends("Canceled")
    assert (await pools.properties("web"))["tags"] == {"their": "x"}
