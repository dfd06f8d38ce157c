"""Under `secondApprover`, what policies hold waits until someone else has agreed to it."""

import asyncio
from functools import partial

import pytest

from shared.domain.callers import Caller, Grant
from shared.engine.approval import WAITS_FOR_APPROVAL
from tests.gates.endpoints import metric, placement
from tests.gates.test_in_place import NEW, OLD
from tests.gates.test_policies import MOVES as ROLLOUTS
from tests.support.client import UNDRAINED
from tests.support.fleets import Estate
from tests.support.shown import Asked
from tests.support.timing import HOUR
from tools.local.host import OpenDoor

pytestmark = pytest.mark.virtual_time
TWO = [{"secondApprover": True}]
NEW_YEAR = {"cron": "0 0 1 1 *", "minutes": 60}
MOVES = ROLLOUTS | {
    "lower count": lambda shop: shop.pools.scale("web", 1),
    "lower count, undrained": lambda shop: shop.pools.scale("web", 1, headers=UNDRAINED),
    "machines": lambda shop: shop.pools.post(
        "web", "deleteMachines", {"machineNames": shop.machines()[:1]}
    ),
    "stop": lambda shop: shop.pools.patch("web", powerState={"code": "Stopped"}),
    "taint": lambda shop: shop.pools.patch("web", nodeTaints=["a=b:NoSchedule"]),
    "delete": lambda shop: shop.pools.delete("web"),
    "delete, undrained": lambda shop: shop.pools.delete("web", headers=UNDRAINED),
}


@pytest.fixture
async def shop(small_shop):
    await small_shop.add_pool("old", orchestratorVersion=OLD)
    return small_shop


@pytest.fixture
def approve(world, monkeypatch):
    """All callers have one name, so that only an id can tell them apart."""

    def named(id):
        return Caller(id, "local", "User", (Grant("Reader" if id == "reader" else "Operator", ""),))

    async def identify(self, authorization):
        return named(authorization or "local")

    async def approve(url, by="other"):
        return await world.client.send("POST", f"{url}/approve", headers={"Authorization": by})

    monkeypatch.setattr(OpenDoor, "identify", identify)
    monkeypatch.setattr(OpenDoor, "with_current_grants", lambda self, caller: named(caller.id))
    return approve


@pytest.mark.parametrize("move", MOVES)
async def test_nothing_is_touched_until_another_operator_approves(world, shop, approve, move):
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


@pytest.mark.parametrize("move", ["replace", "upgrade", "taint", "delete"])
async def test_an_increase_overtakes_it_and_a_cancel_ends_it(world, shop, approve, move):
    await world.start(policies=TWO)
    pool = "old" if move == "upgrade" else "web"
    operation = await MOVES[move](shop)

    await (await shop.pools.scale(pool, 4)).succeeds()
    await operation.waits_for("Approval")
    await (await shop.pools.scale(pool, 5)).succeeds()
    await operation.waits_for("Approval")
    canceling = await operation.order("cancel")

    assert canceling.body["standing"] in ("Canceling", "Canceled")
    assert (await operation.ending(), shop.pools.backend_size(pool)) == ("Canceled", 5)


async def test_a_plan_says_whether_it_will_wait(world, small_shop):
    await world.start(policies=TWO)

    async def waits(query, count=None):
        body = count and {"properties": {"count": count}}
        plan = await small_shop.pools.post("web", f"plan?method={query}", body)
        return WAITS_FOR_APPROVAL in plan.body["notes"]

    assert [await waits("PATCH", 1), await waits("DELETE"), await waits("PATCH", 3)] == [1, 1, 0]


@pytest.mark.parametrize("is_ready", [True, False])
@pytest.mark.parametrize("verb", ["PATCH", "shrink", "deleteMachines"])
async def test_a_plan_of_a_removal_waits_just_as_its_run_does(world, small_shop, verb, is_ready):
    await world.start(policies=TWO)
    machine = small_shop.cluster.add_machine("web")
    small_shop.cluster.edit_machine("web", machine, ready=is_ready)
    await asyncio.sleep(60)
    bodies = {
        "PATCH": {"properties": {"count": 2}},
        "shrink": {"instances": [machine]},
        "deleteMachines": {"machineNames": [machine]},
    }
    asked = Asked(small_shop.pools, verb, bodies[verb])

    plan = await asked.plan()
    operation = await asked.send(plan)

    assert (plan["instances"], WAITS_FOR_APPROVAL in plan["notes"]) == ([machine], is_ready)
    await (operation.waits_for("Approval") if is_ready else operation.succeeds(HOUR))


async def test_it_is_asked_for_once_and_before_the_window(world, shop, endpoints, approve):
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


async def test_a_readers_fleet_plan_runs_no_query_of_its_own(world, endpoints, approve):
    estate = Estate(world, "aks")
    await estate.add(1, with_pods=True)
    body, asked = estate.replacing({"gates": [metric()]}, planOnly=True), []

    for name in ("reader", "other"):
        await world.client.send(
            "PUT", f"/fleetRollouts/{name}", body, headers={"Authorization": name}
        )
        await asyncio.sleep(60)
        asked.append(len(endpoints.asked["metrics"]))

    assert asked == [0, 1]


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
