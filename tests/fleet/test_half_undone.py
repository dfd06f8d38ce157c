"""A cancel that comes between a pool's rollback and the write that follows it."""

import asyncio

import pytest

from tests.support.fleets import NEW, OLD
from tests.support.shop import BIGGEST, QUICK
from tests.support.timing import MINUTE

pytestmark = pytest.mark.virtual_time


async def changed(estate):
    (pools,) = await estate.add(1, with_pods=True)
    fleet = await estate.start(estate.replacing({"pauseAfterCanary": False}))
    await fleet.ends()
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
    pools, fleet = await changed(estate)
    await (await pools.patch("web", tags=tags)).succeeds()
    await roll_the_pods_back(estate, fleet)

    await fleet.order("cancel")

    await fleet.ends("Canceled")
    assert (await fleet.states(), estate.sizes_in_use()) == (["RolledBack"], [OLD])
    assert ((await pools.properties("web")).get("tags") or {}) == tags


async def test_it_does_not_wait_for_someone_elses_operation_and_can_be_finished_later(estate):
    pools, fleet = await changed(estate)
    await (await pools.patch("web", tags={"their": "x"})).succeeds()
    await roll_the_pods_back(estate, fleet)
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


async def test_that_write_is_finished_also_where_the_pods_cannot_go_back(estate):
    (pools,) = await estate.add(1, with_pods=True)
    change = {"properties": pools.vm_size(NEW) | estate.labels(new="yes")}
    fleet = await estate.start(estate.replacing({"pauseAfterCanary": False}, change=change))
    await fleet.ends()
    await (await pools.patch("web", rollout=QUICK, **pools.vm_size(BIGGEST))).succeeds()
    pools.cluster.hold()
    await fleet.order("rollback")
    await asyncio.sleep(MINUTE)

    await fleet.order("cancel")

    await asyncio.sleep(MINUTE)
    pools.cluster.release()
    await fleet.ends("Canceled")
    assert (await fleet.states(), estate.sizes_in_use()) == (["RolledBack"], [BIGGEST])
    assert "new" not in (await pools.properties("web"))["nodeLabels"]
