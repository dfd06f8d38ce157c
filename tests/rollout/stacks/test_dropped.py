"""A refused DELETE or a release drops a rollout, and the pool ends as the rest imply."""

import asyncio

import pytest

from tests.rollout.stacks.heads import (
    CANARY,
    REPLACEMENTS,
    a_paused_replacement,
    assert_serves_with,
    status,
)
from tests.support.client import UNDRAINED, eventually
from tests.support.timing import MINUTE
from tools.simulator import Fault

pytestmark = pytest.mark.virtual_time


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


async def test_bounds_that_are_queued_ahead_of_a_release_meet_a_restored_autoscaler(either):
    either.autoscale(2, 5)
    await a_paused_replacement(either)
    await asyncio.sleep(MINUTE)
    decrease = await either.pools.patch("web", **either.autoscaling(1, 4))

    await (await either.pools.post("web", "release")).succeeds()

    await decrease.succeeds()
    assert either.bounds("web") == (1, 4)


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


async def test_a_release_cannot_be_canceled_while_a_dropped_revision_is_incoming(aks):
    aks.cluster.hold("webr2")
    await aks.replace()
    await eventually(lambda: "webr2" in aks.cluster.pools)
    await aks.label()
    release = await aks.pools.post("web", "release")
    await asyncio.sleep(MINUTE)

    assert (await release.order("cancel")).status == 409


async def test_a_write_ahead_of_a_release_waits_for_the_pool_that_is_being_made(aks):
    aks.cluster.hold("webr2")
    await aks.replace()
    await eventually(lambda: "webr2" in aks.cluster.pools)
    write, release = await aks.label(), await aks.pools.post("web", "release")

    await asyncio.sleep(5 * MINUTE)
    assert await status(write) == "InProgress"
    aks.cluster.release()

    await write.succeeds()
    await release.succeeds()


async def test_bounds_whose_reply_was_lost_stay_after_a_delete_that_is_refused(aks):
    aks.autoscale(1, 4)
    aks.refuse_deletes()
    aks.world.simulator.inject(Fault("PUT", drop="reply"))
    aks.cluster.hold()
    increase = await aks.pools.patch("web", **aks.autoscaling(1, 6))
    await eventually(lambda: aks.sent("PUT"))
    delete = await aks.pools.delete("web", headers=UNDRAINED)

    aks.cluster.release()

    await delete.fails()
    assert await status(increase) == "Canceled"
    await assert_serves_with(aks, 4, (1, 6))
