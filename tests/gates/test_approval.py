"""Under `secondApprover`, what policies hold waits until someone else has agreed to it."""

import asyncio
from functools import partial

import pytest

from shared.domain.callers import Caller, Grant
from tests.gates.endpoints import placement
from tests.gates.test_in_place import NEW
from tests.gates.test_policies import MOVES, shop  # noqa: F401
from tests.support.fleets import Estate
from tests.support.timing import HOUR
from tools.local.host import OpenDoor

pytestmark = pytest.mark.virtual_time
TWO = [{"secondApprover": True}]
NEW_YEAR = {"cron": "0 0 1 1 *", "minutes": 60}


@pytest.fixture
def approve(world, monkeypatch):
    """All callers have one name, so that only an id can tell them apart."""

    async def identify(self, authorization):
        role = "Reader" if authorization == "reader" else "Operator"
        return Caller(authorization or "local", "local", "User", (Grant(role, ""),))

    async def approve(url, by="other"):
        return await world.client.send("POST", f"{url}/approve", headers={"Authorization": by})

    monkeypatch.setattr(OpenDoor, "identify", identify)
    return approve


@pytest.mark.parametrize("move", MOVES)
async def test_nothing_is_touched_until_another_operator_approves(world, shop, approve, move):  # noqa: F811
    await world.start(policies=TWO)
    before = await placement(shop)

    operation = await MOVES[move](shop)
    await operation.waits_for("Approval")
    own, readers = await approve(operation.url, "local"), await approve(operation.url, "reader")
    resumed = await operation.order("resume")
    await asyncio.sleep(3 * HOUR)  # Past the deadline.

    assert (own.status, own.error["code"]) == (403, "SecondApproverRequired")
    assert (readers.status, resumed.status) == (403, 409)
    assert (await operation.operation())["standing"] == "AwaitingApproval"
    assert (await placement(shop), world.simulator.writes(shop.cluster)) == (before, [])
    approved = await approve(operation.url)
    assert (approved.body["approvedBy"], approved.body["waitingCode"]) == ("local", "Worker")
    await operation.succeeds(HOUR)


@pytest.mark.parametrize("move", ["replace", "upgrade"])
async def test_an_increase_overtakes_it_and_a_cancel_ends_it(world, shop, approve, move):  # noqa: F811
    await world.start(policies=TWO)
    pool = "web" if move == "replace" else "old"
    operation = await MOVES[move](shop)

    await (await shop.pools.scale(pool, 4)).succeeds()
    await operation.waits_for("Approval")
    await (await shop.pools.scale(pool, 5)).succeeds()
    await operation.waits_for("Approval")
    canceling = await operation.order("cancel")

    assert canceling.body["standing"] in ("Canceling", "Canceled")
    assert (await operation.ending(), shop.pools.backend_size(pool)) == ("Canceled", 5)


async def test_it_is_asked_for_once_and_before_the_window(world, shop, endpoints, approve):  # noqa: F811
    await world.start(policies=TWO, notify=[{"endpoint": "chat", "format": "slack"}])
    in_place = {"window": NEW_YEAR, "strategy": "inPlace"}

    for start in (
        partial(shop.replace, window=NEW_YEAR),
        partial(shop.pools.patch, "old", orchestratorVersion=NEW, rollout=in_place),
    ):
        operation = await start()
        name = (await operation.waits_for("Approval"))["name"]
        await asyncio.sleep(HOUR)
        await approve(operation.url)

        await operation.waits_for("Window")
        assert f"operations approve {name}" in endpoints.asked["chat"].pop().json["text"]
        assert (endpoints.asked["chat"], (await approve(operation.url)).status) == ([], 409)


async def test_one_that_is_queued_can_be_approved_and_going_back_need_not(
    world, small_shop, approve
):
    await world.start(policies=TWO)
    first = await small_shop.replace(pauseAfterCanary=True)
    second = await small_shop.post("shrink", count=1)

    await approve(second.url)
    await approve(first.url)
    await first.pauses()
    await first.order("resume")
    await second.succeeds()

    await (await small_shop.pools.post("web", "rollback")).succeeds()
    await (await small_shop.pools.post("web", "rollback", {"revision": 2})).waits_for("Approval")


async def test_a_fleet_rollout_is_approved_once_before_its_first_wave(world, approve):
    estate = Estate(world, "aks")
    await estate.add(2, with_pods=True)
    await world.start(policies=TWO)
    fleet = await estate.start(estate.replacing(waves=[{"name": "a", "size": 1}, {"name": "b"}]))

    await fleet.waits_for("Approval")
    assert (await approve(fleet.path, "local")).error["code"] == "SecondApproverRequired"
    assert world.deployment.operations() == []
    await approve(fleet.path)

    await fleet.ends("Succeeded")
    await fleet.order("rollback")
    await fleet.ends("Canceled")


async def test_a_target_that_comes_under_the_policy_later_waits_by_itself(world, approve):
    estate = Estate(world, "aks")
    await estate.add(1, with_pods=True)
    soon = {"cron": "10 0 * * *", "minutes": 60}
    fleet = await estate.start(estate.replacing(waves=[{"name": "all", "window": soon}]))
    await fleet.waits_for("Window")
    await world.start(policies=TWO)
    await asyncio.sleep(HOUR / 4)

    await fleet.waits_for("TargetPaused")
    url = (await fleet.targets())["c0"]["operation"]
    assert (await approve(url, "local")).status == 403
    await approve(url)

    await fleet.ends("Succeeded")
