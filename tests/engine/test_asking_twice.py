"""A write that only restates an open operation shares its fate."""

import asyncio

import pytest

from tests.support.shop import BIGGER, QUICK
from tests.support.timing import MINUTE

pytestmark = pytest.mark.virtual_time


async def name_of(reply):
    return (await reply.operation())["name"]


@pytest.mark.parametrize("rollout", [None, {}, QUICK], ids=["bare", "empty", "quick"])
@pytest.mark.parametrize("undo", ["cancel", "rollback"])
async def test_undoing_the_first_undoes_the_second(either_small_shop, rollout, undo):
    shop = either_small_shop
    first = await shop.pause_at_canary()
    second = await shop.pools.patch("web", rollout=rollout, **shop.pools.vm_size(BIGGER))
    assert (await second.waits_for("Joined"))["joined"] == [await name_of(first)]

    await (first.order("cancel") if undo == "cancel" else shop.pools.post("web", "rollback"))

    assert [(await each.ended())["status"] for each in (first, second)] == ["Canceled"] * 2
    await asyncio.sleep(MINUTE)
    await shop.assert_only("web")
    assert shop.cluster.created == ["webr2"]


async def test_it_fails_with_the_first_ones_error(small_shop):
    small_shop.break_new_nodes()
    first, second = [await small_shop.replace(healthTimeoutSeconds=30) for _ in range(2)]

    assert await second.fails() == await first.fails()
    assert small_shop.cluster.created == ["webr2"]


async def test_it_succeeds_only_with_the_last_that_it_restates_and_sends_nothing(world, aks):
    aks.add_existing("web", 2)
    aks.cluster.hold("web")
    scale, label = await aks.scale("web", 3), await aks.patch("web", nodeLabels={"a": "b"})
    await aks.patch("web", nodeTaints=["a=b:NoSchedule"])
    both = await aks.patch("web", count=3, nodeLabels={"a": "b"})
    assert (await both.operation())["joined"] == [await name_of(scale), await name_of(label)]

    aks.cluster.release()

    assert (await both.succeeds())["endTime"] == (await label.succeeds())["endTime"]
    await asyncio.sleep(MINUTE)
    assert len(world.simulator.writes()) == 3


async def test_a_repeated_upgrade_is_canceled_with_it(aks):
    aks.add_existing("web", orchestratorVersion="1.33.7")
    aks.cluster.occupy("web")
    first, again = [await aks.patch("web", orchestratorVersion="1.34.3") for _ in range(2)]

    await first.order("cancel")

    assert (await again.ended())["status"] == "Canceled"


async def test_canceling_the_second_leaves_the_first(small_shop):
    first = await small_shop.pause_at_canary()
    second = await small_shop.replace()

    assert (await second.order("cancel")).body["status"] == "Canceled"

    await first.order("resume")
    await first.succeeds()


async def test_asking_again_after_a_cancel_is_a_new_request(small_shop):
    first = await small_shop.pause_at_canary()
    await small_shop.world.start()  # So that no step has seen the cancel yet.
    await first.order("cancel")

    second = await small_shop.replace()

    assert "joined" not in await second.succeeds()
    assert (await small_shop.pools.properties("web"))["vmSize"] == BIGGER


async def test_force_never_joins(small_shop):
    await small_shop.pause_at_canary()

    second = await (await small_shop.replace(force=True)).waits_for("Queued")

    assert (second["kind"], second.get("joined")) == ("Replace", None)


async def test_an_increase_overtakes_the_rollout_whose_size_it_restates(small_shop):
    rollout = QUICK | {"window": {"cron": "0 2 1 1 *", "minutes": 1}}
    first = await small_shop.pools.patch("web", count=4, vmSize=BIGGER, rollout=rollout)
    await first.waits_for("Window")

    await (await small_shop.pools.scale("web", 4)).succeeds()

    assert small_shop.pools.backend_size("web") == 4


async def test_plan_names_what_is_pending_and_a_rollout_that_differs(small_shop):
    first = await small_shop.pause_at_canary()
    body = {"properties": {"vmSize": BIGGER}, "rollout": QUICK}

    plan = (await small_shop.pools.post("web", "plan", body)).body
    second = await (await small_shop.replace()).operation()

    (pending,) = plan["pending"]
    assert (pending["name"], pending["joins"]) == (await name_of(first), True)
    (warning,) = plan["warnings"]
    assert warning["code"] == "RolloutDiffers"
    assert "rollout.pauseAfterCanary." in warning["message"]
    assert any(warning["message"] in event["message"] for event in second["events"])
    await first.order("resume")
    await first.succeeds()
    assert (await small_shop.pools.post("web", "plan", body)).body["pending"] == []
