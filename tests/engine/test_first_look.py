"""A create that starts at once trusts its request's look at the backend."""

import asyncio

import pytest

from tests.simulation.stage import Stage, in_virtual_time, on_both


def calls_since(stage, before):
    return [(call.method, call.status) for call in stage.deployment.simulator.calls[before:]]


@on_both
@pytest.mark.parametrize(("delay", "looks_again"), [(0.1, False), (2, True)])
@in_virtual_time
async def test_a_create_looks_again_only_if_it_has_had_to_wait(kind, delay, looks_again):
    stage = Stage(kind)
    stage.weather.deliveries = lambda: [delay]
    create = await stage.create("jobs")
    before = len(stage.deployment.simulator.calls)

    assert await stage.ending(create) == "Succeeded"
    assert (calls_since(stage, before)[0][0] == "GET") is looks_again


@on_both
@in_virtual_time
async def test_a_pool_that_someone_makes_in_that_moment_is_changed_and_not_made_again(kind):
    stage = Stage(kind)
    stage.weather.deliveries = lambda: [0.2]
    create = await stage.create("jobs")
    await asyncio.sleep(0.1)
    stage.site.add_pool("jobs", 2)
    theirs, before = stage.site.cluster.pools["jobs"], len(stage.deployment.simulator.calls)

    assert await stage.ending(create) == "Succeeded"
    method, status = calls_since(stage, before)[0]
    assert method != "GET"
    assert status in (400, 409, 412)
    assert stage.site.cluster.pools["jobs"] is theirs
    assert len(theirs.machines) == 1
