"""Something else happens between two calls of one operation."""

import asyncio

import pytest

from tests.simulation.weather import Fate, Service
from tests.support.client import UNDRAINED, eventually
from tests.support.timing import MINUTE
from tools.simulator.kubernetes.manifests import budget

pytestmark = pytest.mark.virtual_time


async def delete_after_the_first_write_of_a_release(shop):
    weather, writes = shop.world.weather, shop.world.simulator.writes
    before = len(writes())
    weather.fate = lambda _, service, is_write: (
        Fate.DOWN if service is Service.BACKEND and len(writes()) > before else Fate.FINE
    )
    await shop.pools.post("web", "release")
    await eventually(lambda: len(writes()) > before)

    delete = await shop.pools.delete("web", headers=UNDRAINED)
    del weather.fate
    await delete.succeeds()


async def test_a_delete_that_cuts_a_release_short_removes_the_revision_that_it_had_unmarked(
    either_racing_shop,
):
    shop = either_racing_shop
    await (await shop.replace()).succeeds()
    await asyncio.sleep(30)

    await delete_after_the_first_write_of_a_release(shop)

    assert shop.backend_pools() == []


async def test_a_release_that_is_cut_short_has_not_adopted_someone_elses_pool(either_racing_shop):
    shop, cluster = either_racing_shop, either_racing_shop.cluster
    await (await shop.replace()).succeeds()
    await asyncio.sleep(30)
    cluster.remove_pool(cluster.pools["web"])
    await shop.add_pool(size=1)
    theirs = cluster.pools["web"]

    await delete_after_the_first_write_of_a_release(shop)

    assert cluster.pools["web"] is theirs


@pytest.mark.parametrize("fate", [Fate.DOWN, Fate.REQUEST_LOST])
async def test_an_action_that_ends_while_its_abort_is_in_doubt_has_succeeded(racing_shop, fate):
    shop = racing_shop
    action = await shop.pools.post("web", "deleteMachines", {"machineNames": shop.machines()[:1]})
    await action.waits_for("BackendWorking")
    shop.world.weather.fate = lambda _, service, is_write: (
        fate if is_write and service is Service.BACKEND else Fate.FINE
    )

    assert (await action.order("cancel")).status == 200

    await action.succeeds()
    assert len(shop.machines()) == 1


async def test_an_increase_that_has_been_sent_cannot_be_canceled(either_racing_shop):
    shop = either_racing_shop
    rollout = await shop.replace()
    await rollout.reaches("Provisioning")
    increase = await shop.pools.scale("web", 5)
    await eventually(lambda: shop.cluster.pools["web"].working)

    assert (await increase.order("cancel")).status == 409

    await rollout.succeeds()
    assert len(shop.machines("webr2")) == 5


async def cancel_at_its_first_look(shop, increase):
    deployment, backend = shop.world.deployment, shop.world.deployment.backend

    async def cancel(request):
        deployment.backend = backend
        await increase.order("cancel")
        return await backend(request)

    deployment.backend = cancel
    assert await increase.ending() == "Canceled"


async def test_an_increase_that_is_canceled_under_a_running_step_is_never_sent(either_racing_shop):
    shop = either_racing_shop
    rollout = await shop.pause_at_canary()
    await asyncio.sleep(MINUTE)

    await cancel_at_its_first_look(shop, await shop.pools.scale("web", 5))
    await rollout.order("resume")

    await rollout.succeeds()
    await asyncio.sleep(MINUTE)
    assert len(shop.machines("webr2")) == 2


async def test_new_bounds_that_are_canceled_under_a_rolling_updates_step_are_not_kept(racing_shop):
    shop = racing_shop
    shop.autoscale(2, 4)
    update = await shop.post("rollingUpdate", {"pauseAfterCanary": True}, force=True)
    await update.pauses()
    await asyncio.sleep(MINUTE)

    await cancel_at_its_first_look(shop, await shop.pools.patch("web", **shop.autoscaling(2, 9)))
    await update.order("resume")

    await update.succeeds()
    assert shop.bounds("web") == (2, 4)


async def test_an_increase_during_a_removal_whose_reply_was_lost_orders_no_extra_machine(
    racing_shop,
):
    shop, deployment = racing_shop, racing_shop.world.deployment
    backend, crashed = deployment.backend, []

    async def crash_on_the_last_removal(request):
        if request.path.endswith("deleteMachines") and shop.cluster.pools["web"].machines_made == 4:
            crashed.extend(deployment.instances)
            for worker in crashed:
                deployment.crash(worker)
            deployment.backend = backend
        return await backend(request)

    deployment.backend = crash_on_the_last_removal
    update = await shop.post("rollingUpdate", force=True)
    await eventually(lambda: crashed)

    await shop.pools.scale("web", 3)

    await update.succeeds()
    assert len(shop.machines()) == 3


async def test_a_rollout_whose_failed_preflight_passes_later_is_still_undone_on_a_failure(
    either_racing_shop,
):
    """It cannot end while the increase is in doubt, and by then the blocker has gone."""
    shop, weather = either_racing_shop, either_racing_shop.world.weather
    shop.break_new_nodes()
    await shop.kube.apply(budget("web", max_unavailable=0))
    losses = iter([Fate.CUT_OFF])
    weather.flight = lambda: 20
    weather.fate = lambda _, service, is_write: (
        next(losses, Fate.FINE) if is_write and service is Service.BACKEND else Fate.FINE
    )
    weather.deliveries = list  # No worker starts before the increase is there.
    rollout = await shop.replace(healthTimeoutSeconds=40)
    del weather.deliveries
    await shop.pools.scale("web", 3)
    await asyncio.sleep(10)
    assert (await rollout.operation())["phase"] == "Preflight"
    await shop.kube.apply(budget("web", max_unavailable=1))

    assert (await rollout.fails())["code"] == "WorkloadUnhealthy"
    await shop.assert_only("web")
    assert await shop.marks("web") == set()
