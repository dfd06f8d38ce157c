import asyncio

import pytest

from tests.engine.watching import followed, write_of
from tests.support.client import TERMINAL, eventually
from tests.support.timing import HOUR
from tools.simulator import Fault

pytestmark = pytest.mark.virtual_time


async def test_a_pool_is_created_scaled_and_deleted_with_one_write_each(world, pools):
    created = await pools.create("web", 2)
    assert created.status == 201
    await created.succeeds()
    await (await pools.scale("web", 4)).succeeds()
    assert pools.backend_size("web") == 4
    assert (await pools.properties("web"))["provisioningState"] == "Succeeded"
    assert "web" in await pools.names()

    await (await pools.delete("web")).succeeds()

    assert (await pools.get("web")).status == 404
    assert "web" not in pools.cluster.pools
    assert len(world.simulator.writes()) == 3


async def test_a_pool_that_existed_before_is_listed_and_changed_in_place(world, pools):
    pools.add_existing("old", 2)
    machines = set(pools.cluster.pools["old"].machines)

    assert "old" in await pools.names()
    assert world.simulator.writes() == []
    reply = await pools.put("old", **{pools.size_field: 3})
    await reply.succeeds()

    assert reply.status == 200
    assert pools.cluster.created == []
    assert machines < set(pools.cluster.pools["old"].machines)


async def test_get_shows_the_request_and_no_terminal_state_from_acceptance_on(world, pools):
    async def shown_until_the_end(reply):
        pool = await pools.properties("web")
        assert pool["provisioningState"] not in TERMINAL
        await followed(reply)
        assert (await pools.properties("web"))["provisioningState"] not in TERMINAL
        assert (await reply.operation())["waitingFor"]
        pools.cluster.release()
        await reply.succeeds()
        pools.cluster.hold()
        return pool

    pools.cluster.hold()
    assert (await shown_until_the_end(await pools.create("web", 2)))[pools.size_field] == 2
    assert (await shown_until_the_end(await pools.scale("web", 5)))[pools.size_field] == 5
    deleting = await shown_until_the_end(await pools.delete("web"))
    assert deleting["provisioningState"] == "Deleting"


async def test_an_unchanged_put_succeeds_without_a_backend_write(world, pools):
    pools.add_existing("web")
    shown = (await pools.get("web")).body

    await (await world.client.send("PUT", pools.path("web"), shown)).succeeds()

    assert world.simulator.writes() == []


async def test_an_unchanged_put_repairs_a_failed_pool(world, aks):
    pools = aks  # The Cluster Service takes no write to a pool in error.
    pools.add_existing("web", 2)
    pools.cluster.fail_next("web", "AllocationFailed", "No capacity.")
    assert "No capacity." in (await (await pools.scale("web", 3)).fails())["message"]
    assert (await pools.properties("web"))["provisioningState"] == "Failed"

    await (await pools.put("web", **{pools.size_field: 3})).succeeds()

    assert len(pools.cluster.pools["web"].machines) == 3
    assert len(world.simulator.writes()) == 2


async def test_a_failed_create_that_left_a_pool_behind_is_listed_as_failed(world, pools):
    pools.cluster.fail_next("web", "AllocationFailed", "No capacity.")
    await (await pools.create("web")).fails()

    listed = {pool["name"]: pool for pool in (await world.client.get(pools.path())).body["value"]}

    assert listed["web"]["properties"]["provisioningState"] == "Failed"


async def test_a_list_shows_the_end_of_someone_elses_work(world, pools):
    async def state():
        listed = (await world.client.get(pools.path())).body["value"]
        return next(p for p in listed if p["name"] == "web")["properties"]["provisioningState"]

    pools.add_existing("web")
    pools.cluster.occupy("web")
    assert await state() not in TERMINAL

    pools.cluster.vacate("web")
    await asyncio.sleep(5)  # One poll, well before a settled record would be read again.

    assert await state() == "Succeeded"


async def test_with_no_operation_open_no_backend_is_called_and_nothing_is_reverted(world, pools):
    await (await pools.create("web", 2)).succeeds()
    pools.cluster.edit_pool("web", **{pools.size_field: 7})
    calls = len(world.simulator.calls)

    for _ in range(5):
        await asyncio.sleep(HOUR)
        await world.host.app.worker.on_tick()
    await eventually(lambda: _nothing_is_due(world))

    assert len(world.simulator.calls) == calls
    assert (await pools.properties("web"))[pools.size_field] == 7


async def _nothing_is_due(world):
    return not await world.host.app.services.store.due(world.clock(), 1)


async def test_a_fresh_record_answers_reads_without_the_backend(world, pools):
    pools.add_existing("web")
    await pools.names()
    calls = len(world.simulator.calls)

    assert (await pools.get("web")).status == 200
    assert "web" in await pools.names()
    assert len(world.simulator.calls) == calls


async def test_a_pool_that_was_deleted_outside_is_gone_once_its_record_is_old(world, pools):
    pools.add_existing("web")
    assert "web" in await pools.names()

    pools.cluster.remove_pool(pools.cluster.pools["web"])
    await asyncio.sleep(31)

    assert "web" not in await pools.names()
    assert (await pools.get("web")).status == 404


async def test_get_shows_what_a_failure_left_while_the_next_write_runs(world, pools):
    pools.cluster.hold()
    pools.cluster.fail_next("web", "AllocationFailed", "No capacity.")
    creation = await pools.create("web")
    await followed(creation)
    world.simulator.inject(Fault(write_of(pools, "update"), status=503, times=None))
    await pools.scale("web", 3)

    pools.cluster.release()
    await creation.fails()

    assert (await pools.properties("web")).keys() >= pools.required.keys()
