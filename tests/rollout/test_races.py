"""Something else happens between two calls of one operation."""

import asyncio

import pytest

from tests.simulation.audit import marks_on
from tests.simulation.sites import AksSite, is_paused
from tests.simulation.stage import Stage, in_virtual_time, on_both
from tests.simulation.virtual_time import epoch
from tests.simulation.weather import Fate, Service
from tools.simulator.kubernetes import Kubernetes


def has_handle(stage, reply, slot):
    return stage.operation(reply)["attempts"].get(slot, {}).get("handle")


@on_both
@in_virtual_time
async def test_a_release_that_is_cut_short_has_not_adopted_someone_elses_pool(kind):
    stage = Stage(kind)
    cluster, writes = stage.site.cluster, stage.deployment.simulator.writes
    assert await stage.ending(await stage.replace()) == "Succeeded"
    await asyncio.sleep(30)
    cluster.remove_pool(cluster.pools["web"])
    stage.site.add_pool("web", 1)
    theirs, before = cluster.pools["web"], len(writes())
    stage.weather.fate = lambda _, service, is_write: (
        Fate.DOWN if service is Service.BACKEND and len(writes()) > before else Fate.FINE
    )
    await stage.deployment.send("POST", stage.site.path("web") + "/release")
    await stage.until(lambda: len(writes()) > before)

    delete = await stage.delete("web")
    del stage.weather.fate

    assert await stage.ending(delete) == "Succeeded"
    assert cluster.pools["web"] is theirs


@pytest.mark.parametrize("fate", [Fate.DOWN, Fate.REQUEST_LOST])
@in_virtual_time
async def test_an_action_that_ends_while_its_abort_is_in_doubt_has_succeeded(fate):
    stage = Stage(AksSite)
    pool, path = stage.site.cluster.pools["web"], stage.site.path("web") + "/deleteMachines"
    action = await stage.deployment.send("POST", path, {"machineNames": [min(pool.machines)]})
    await stage.until(lambda: has_handle(stage, action, "web"))
    stage.weather.fate = lambda _, service, is_write: (
        fate if is_write and service is Service.BACKEND else Fate.FINE
    )

    await stage.order(action, "cancel")

    assert await stage.ending(action) == "Succeeded"
    assert len(pool.machines) == 1


@on_both
@in_virtual_time
async def test_an_increase_that_has_been_sent_cannot_be_canceled(kind):
    stage = Stage(kind)
    rollout = await stage.replace()
    await stage.until(lambda: stage.operation(rollout)["phase"] == "Provisioning")
    increase = await stage.patch("web", stage.site.count(5))
    await stage.until(lambda: has_handle(stage, rollout, "/increase"))

    path = f"{stage.site.cluster.id}/operations/{increase.operation}/cancel"
    assert (await stage.deployment.send("POST", path)).status == 409

    assert await stage.ending(rollout) == "Succeeded"
    assert len(stage.site.cluster.pools["webr2"].machines) == 5


@in_virtual_time
async def test_new_bounds_that_are_canceled_under_a_rolling_updates_step_are_not_kept():
    stage = Stage(AksSite)
    stage.site.cluster.edit_pool("web", **stage.site.autoscaler(2, 4))
    body = {"force": True, "rollout": {"batchSoakSeconds": 0, "pauseAfterCanary": True}}
    update = await stage.deployment.send("POST", stage.site.path("web") + "/rollingUpdate", body)
    await stage.until(lambda: is_paused(stage.operation(update)))
    await asyncio.sleep(60)
    backend, increase = stage.deployment.backend, None

    async def cancel_at_its_first_look(request):
        stage.deployment.backend = backend
        await stage.order(increase, "cancel")
        return await backend(request)

    increase = await stage.patch("web", stage.site.bounds(2, 9))
    stage.deployment.backend = cancel_at_its_first_look
    assert await stage.ending(increase) == "Canceled"
    await stage.order(update, "resume")

    assert await stage.ending(update) == "Succeeded"
    assert stage.site.bounds_of("web") == (2, 4)


@on_both
@in_virtual_time
async def test_nodes_are_not_taken_for_unmarked_because_another_cluster_answers(kind):
    stage = Stage(kind)
    listeners = stage.deployment.database.listeners

    def swap(bodies):
        if any(body.get("phase") == "Finishing" for body in bodies):
            stage.kubernetes.stand_in = Kubernetes(clock=epoch, identity=1)

    listeners.append(swap)
    rollout = await stage.replace()
    await stage.until(lambda: stage.kubernetes.stand_in)
    await asyncio.sleep(30)
    listeners.remove(swap)
    stage.kubernetes.stand_in = None

    assert await stage.ending(rollout) == "Succeeded"
    assert [marks_on(node) for node in stage.site.nodes_of("webr2")] == [[], []]


@on_both
@in_virtual_time
async def test_a_release_that_restores_an_autoscaler_supersedes_the_sizes_ahead_of_it(kind):
    stage = Stage(kind)
    stage.site.cluster.edit_pool("web", **stage.site.autoscaler(2, 4))
    rollout = await stage.replace(pauseAfterCanary=True)
    await stage.until(lambda: is_paused(stage.operation(rollout)))
    await asyncio.sleep(60)
    decrease = await stage.patch("web", stage.site.bounds(1, 3))

    release = await stage.deployment.send("POST", stage.site.path("web") + "/release")

    assert [await stage.ending(each) for each in (decrease, release)] == ["Canceled", "Succeeded"]
    assert "superseded its size" in stage.operation(decrease)["error"]["message"]
    assert stage.site.bounds_of("web") == (2, 4)
