"""`Poolwright-Plan`: a request does what its plan showed, or nothing."""

import asyncio

import pytest

from tests.support.shop import BIGGER, QUICK, running_shop
from tests.support.shown import Asked
from tools.simulator.kubernetes.manifests import ref

pytestmark = pytest.mark.virtual_time

LARGER = {"properties": {"vmSize": BIGGER}, "rollout": QUICK}
TAGGED = {"properties": {"tags": {"team": "shop"}}}
IMAGE = "kubernetes.azure.com/node-image-version"


@pytest.fixture
async def shop(small_kube, world):
    return await running_shop(world, small_kube, "aks", size=5)


def shrink(shop, count, **rollout):
    return Asked(shop.pools, "shrink", {"count": count, "rollout": QUICK | rollout})


def assert_outdated(reply, naming=""):
    assert (reply.status, reply.error["code"]) == (409, "PlanOutdated")
    assert naming in reply.error["message"]


@pytest.mark.parametrize(
    ("verb", "body", "action", "machines", "revisions", "reversible", "asks"),
    [
        ("PATCH", TAGGED, "Update", 0, [], True, False),
        ("PUT", {"properties": {"count": 6}}, "Update", 0, [], True, False),
        ("PATCH", LARGER, "Replace", 0, [1], True, True),
        ("PATCH", LARGER | {"rollout": QUICK | {"keepName": True}}, "Replace", 0, [1], False, True),
        ("shrink", {"count": 3, "rollout": QUICK}, "Shrink", 2, [], False, True),
        ("rollingUpdate", {"force": True, "rollout": QUICK}, "RollingUpdate", 5, [], False, True),
        ("upgradeNodeImageVersion", None, "Upgrade", 0, [], False, True),
        ("upgradeNodeImageVersion", {"rollout": QUICK}, "Replace", 0, [1], True, True),
        ("PATCH", {"properties": {"count": 4}}, "Shrink", 1, [], False, True),
        ("PATCH", {"properties": {"powerState": {"code": "Stopped"}}}, "Stop", 0, [], True, True),
        ("retire", {"rollout": QUICK}, "Retire", 0, [1], True, True),
        ("release", None, "Release", 0, [], False, True),
        ("DELETE", None, "Delete", 0, [1], False, True),
    ],
)
async def test_any_request_has_a_plan_and_runs_under_its_digest(
    shop, verb, body, action, machines, revisions, reversible, asks
):
    await shop.add_pool("spare")
    shop.cluster.publish_node_image()
    asked = Asked(shop.pools, verb, body)
    plan = await asked.plan()

    assert (plan["action"], plan["reversible"]) == (action, reversible)
    assert plan["removes"]["machines"] == machines
    assert [each["number"] for each in plan["removes"]["revisions"]] == revisions
    assert plan["removes"]["pool"] == (action in ("Retire", "Delete"))
    assert bool(plan["question"]) == asks
    await (await asked.send(plan)).succeeds(3600)


async def test_a_change_since_the_plan_is_refused_saying_how_it_differs(shop):
    asked = shrink(shop, 4)
    plan = await asked.plan()
    await (await shop.pools.scale("web", 8)).succeeds()

    assert_outdated(await asked.send(plan), "4 machines")
    assert len(shop.machines()) == 8


async def test_a_shrink_behind_a_shrink_leaves_its_count_and_names_no_machines(shop):
    first = await shop.post("shrink", {"pauseAfterCanary": True}, count=4)
    await first.reaches("Draining")
    asked = shrink(shop, 2)
    plan = await asked.plan()

    assert [(c["from"], c["to"]) for c in plan["changes"]] == [(4, 2)]
    assert (plan["instances"], plan["removes"]["machines"]) == (None, 2)
    second = await asked.send(plan)
    await first.order("resume")
    await second.succeeds()
    assert len(shop.machines()) == 2


async def test_at_its_turn_it_fails_untouched_if_the_operation_ahead_did_not_happen(shop):
    first = await shop.post("shrink", {"pauseAfterCanary": True}, count=3)
    await first.pauses()
    asked = shrink(shop, 2)
    second = await asked.send(await asked.plan())
    await first.order("cancel")

    assert (await second.fails())["code"] == "PlanOutdated"
    assert (len(shop.machines()), await shop.marked_nodes()) == (5, [])


@pytest.mark.parametrize(("keeps_name", "going"), [(False, [1, 2]), (True, [1, 2, 3])])
async def test_a_retirement_behind_a_replacement_names_all_that_goes(shop, keeps_name, going):
    await shop.add_pool("spare")
    asked = Asked(shop.pools, "retire", {"rollout": QUICK})
    before = await asked.plan()
    await shop.replace(keepName=keeps_name)
    plan = await asked.plan()

    assert [each["number"] for each in plan["removes"]["revisions"]] == going
    assert_outdated(await asked.send(before), "revision 2")
    await (await asked.send(plan)).succeeds(3600)


async def test_it_is_checked_when_its_window_opens(shop, world):
    hour = (world.clock().hour + 3) % 24
    window = {"cron": f"0 {hour} * * *", "minutes": 30}
    asked = Asked(shop.pools, "PATCH", TAGGED | {"rollout": {"window": window}})
    waiting = await asked.send(await asked.plan())
    await waiting.waits_for("Window")
    shop.cluster.edit_pool("web", tags={"owner": "theirs"})
    await world.outage(3 * 3600 - 60 * world.clock().minute)

    assert (await waiting.fails())["code"] == "PlanOutdated"
    assert shop.sent("PUT") == []


async def test_an_autoscalers_own_change_of_count_is_no_difference(shop):
    shop.autoscale(1, 9)
    asked = shrink(shop, 3)
    plan = await asked.plan()
    shop.cluster.edit_pool("web", count=6)
    await asyncio.sleep(120)

    assert (await asked.plan())["digest"] == plan["digest"]
    assert_outdated(await shrink(shop, 2).send(plan))
    await (await asked.send(plan)).succeeds()


async def test_a_blocker_that_has_gone_is_no_difference_and_a_new_one_is(shop):
    asked = Asked(shop.pools, "retire", {"rollout": QUICK})
    blocked = await asked.plan()
    await shop.add_pool("spare")
    free = await asked.plan()
    assert (bool(blocked["blockers"]), free["blockers"]) == (True, [])
    assert (await asked.send_to_plan(blocked)).status == 200

    await shop.run_app("pinned", 8, max_unavailable="0%")
    assert_outdated(await asked.send(free), "pinned")


async def test_a_rollback_planned_while_going_back_never_undoes_the_change_before(shop):
    await (await shop.replace()).succeeds()
    second = await shop.pools.patch("web", maxPods=50, rollout=QUICK | {"pauseAfterCanary": True})
    await second.pauses()
    asked = Asked(shop.pools, "rollback")
    plan = await asked.plan()
    await second.order("cancel")
    await second.ended()

    assert (plan["action"], plan["revision"]) == ("Rollback", 2)
    assert_outdated(await asked.send(plan))
    assert (await shop.pools.properties("web"))["vmSize"] == BIGGER


async def test_a_rollback_and_a_prune_are_held_to_their_revision(shop):
    await (await shop.replace()).succeeds()
    prune, back = Asked(shop.pools, "prune"), Asked(shop.pools, "rollback")
    plan = await prune.plan()
    await (await back.send(await back.plan())).succeeds()

    assert plan["removes"]["revisions"] == [{"number": 1, "name": "web"}]
    assert_outdated(await prune.send(plan), "revision 2")
    await (await prune.send(await prune.plan())).succeeds()


async def test_a_request_that_is_sent_again_gets_its_first_operation(shop):
    asked, once = shrink(shop, 4), {"x-ms-client-request-id": "one"}
    plan = await asked.plan()
    first = await asked.send(plan, once)
    await first.succeeds()

    assert (await asked.send(plan, once)).url == first.url


@pytest.mark.parametrize("digest", ["", "abc", "Update." + "g" * 33])
async def test_a_header_that_is_no_digest_is_refused(shop, digest):
    reply = await Asked(shop.pools, "PATCH", TAGGED).send({"digest": digest})

    assert (reply.status, reply.error["target"]) == (400, "Poolwright-Plan")


async def test_a_pool_that_is_being_deleted_has_no_plan_for_a_write(world):
    pools = world.add_aro("bank")
    world.simulator.seconds = 600
    await pools.create("web")
    await pools.delete("web")

    reply = await Asked(pools, "PUT", {"properties": {}}).send_to_plan()

    assert (reply.status, reply.error["code"]) == (409, "Conflict")


@pytest.mark.slow
@pytest.mark.parametrize("ahead", [None, "label", "growth", "replacement", "surge"])
@pytest.mark.parametrize("asks", ["fewer", "more", "replacement", "retirement"])
async def test_nothing_but_the_operation_ahead_makes_no_plan_outdated(
    either_small_shop, ahead, asks
):
    shop, pools = either_small_shop, either_small_shop.pools
    await shop.add_pool("spare", 2)
    shop.world.simulator.seconds = 10
    surge = {"maxSurge": 1} if ahead == "surge" and pools.provider == "aks" else {}
    first = (
        ahead
        and await {
            "label": shop.label,
            "growth": lambda: pools.scale("web", 3),
        }.get(ahead, lambda: shop.replace(**surge))()
    )
    await asyncio.sleep(25 if surge else 1)
    asked = {
        "fewer": Asked(pools, "PATCH", {"properties": {pools.size_field: 1}}),
        "more": Asked(pools, "PATCH", {"properties": {pools.size_field: 4}}),
        "replacement": Asked(pools, "PATCH", {"rollout": QUICK | {"force": True}}),
        "retirement": Asked(pools, "retire", {"rollout": QUICK}),
    }[asks]

    second = await asked.send(await asked.plan())

    if first:
        await first.succeeds(3600)
    await second.succeeds(3600)


async def test_a_create_is_held_to_there_being_no_pool(either_small_shop):
    pools = either_small_shop.pools
    body = {"properties": pools.required | {pools.size_field: 1}}
    asked, late = Asked(pools, "PUT", body, "jobs"), Asked(pools, "PUT", body, "more")
    plans = await asked.plan(), await late.plan()
    pools.add_existing("more", 3)

    await (await asked.send(plans[0])).succeeds()
    assert_outdated(await late.send(plans[1]), "not Create")


async def test_named_machines_are_held_by_name(shop):
    first, second, *_ = shop.machines()
    asked, other = (
        Asked(shop.pools, "deleteMachines", {"machineNames": [m]}) for m in (first, second)
    )
    plan = await asked.plan()

    assert_outdated(await other.send(plan))
    await (await asked.send(plan)).succeeds()
    assert (plan["instances"], first in shop.machines()) == ([first], False)


async def test_a_lower_maximum_holds_when_the_autoscaler_has_got_there_first(shop):
    shop.autoscale(1, 9)
    asked = Asked(shop.pools, "PATCH", {"properties": {"maxCount": 4}})
    plan = await asked.plan()
    shop.cluster.edit_pool("web", count=4)
    await asyncio.sleep(120)
    harmless = await asked.plan()
    assert (plan["action"], harmless["action"]) == ("Shrink", "Update")
    assert (await asked.send_to_plan(plan)).status == 200

    shop.cluster.edit_pool("web", count=6)
    await asyncio.sleep(120)
    assert_outdated(await asked.send(harmless), "Shrink")


async def test_a_delete_holds_beside_a_move_that_has_stopped_the_autoscaler(shop):
    await shop.add_pool("spare")
    shop.autoscale(1, 9)
    await shop.pause_at_canary()
    asked = Asked(shop.pools, "DELETE")

    await (await asked.send(await asked.plan())).succeeds(3600)


async def test_a_rolling_update_of_no_machines_replaces_none_under_an_autoscaler(shop):
    shop.autoscale(1, 9)
    asked = Asked(shop.pools, "rollingUpdate", {"rollout": QUICK})
    plan = await asked.plan()
    machine = shop.machines()[0]
    await shop.kube.patch(ref("Node", machine), {"metadata": {"labels": {IMAGE: "older"}}})

    assert (plan["question"], (await asked.plan())["removes"]["machines"]) == (None, 1)
    assert_outdated(await asked.send(plan), "1 machine")


async def test_a_replacement_that_went_back_leaves_its_plan_standing_for_a_retry(shop):
    asked = Asked(shop.pools, "PATCH", LARGER | {"rollout": QUICK | {"pauseAfterCanary": True}})
    plan = await asked.plan()
    first = await asked.send(plan)
    await first.pauses()
    await first.order("cancel")
    await shop.all_ended()
    await asyncio.sleep(120)

    await (await asked.send(plan)).pauses()


async def test_the_digest_of_a_replacement_is_the_consent_to_it(shop):
    asked = Asked(shop.pools, "PATCH", {"properties": {"vmSize": BIGGER}})
    plan = await asked.plan()

    assert (await asked.send(None)).status == 400
    await (await asked.send(plan)).succeeds(3600)
    assert await shop.pools_running() == {"webr2"}


@pytest.mark.parametrize(
    ("body", "theirs", "holds"),
    [
        (LARGER, {"count": 6}, True),
        (LARGER, {"vmSize": "Standard_D16s_v5", "rollout": QUICK}, False),
        (LARGER, {"rollout": QUICK | {"force": True}}, False),
        (TAGGED, {"rollout": QUICK | {"force": True}}, True),
        (TAGGED, {"tags": {"owner": "theirs"}}, False),
        ({"properties": {"count": 4}}, {"tags": {"owner": "theirs"}}, True),
        ({"properties": {"count": 6}}, {"count": 7}, False),
    ],
)
async def test_a_plan_can_be_held_to_a_reading_of_the_pool(shop, body, theirs, holds):
    read = {"pool": (await shop.pools.get("web")).body, "revision": 1}
    asked = Asked(shop.pools, "PATCH", body | {"asRead": read})
    first = await asked.plan()
    await (await shop.pools.patch("web", **theirs)).succeeds(3600)

    second = await asked.send_to_plan()

    if holds:
        assert second.body["digest"] == first["digest"]
    else:
        assert_outdated(second)
        await asyncio.sleep(600)  # For ARM's budget.
        fresh = await Asked(shop.pools, "PATCH", body).plan()
        assert_outdated(await asked.send_to_plan(fresh))


@pytest.mark.parametrize(
    "properties",
    [
        None,
        {},
        {"count": "many"},
        {"status": {"activeVersions": [1]}, "version": {"id": "4.20.1"}},
        {"count": None, "vmSize": None, "powerState": None},
        {"enableAutoScaling": True, "maxCount": None},
        {"currentOrchestratorVersion": 1, "orchestratorVersion": "x"},
        {"platform": None, "version": None, "autoScaling": {}},
        {"platform": {"vmSize": None}, "version": {"id": None}, "labels": [{}]},
    ],
)
async def test_a_reading_that_is_no_pool_is_no_fault_of_ours(either_small_shop, properties):
    pools, read = either_small_shop.pools, {"pool": {"properties": properties}}
    body = {"properties": pools.vm_size(BIGGER) | {pools.size_field: 1}, "asRead": read}

    assert (await Asked(pools, "PATCH", body).send_to_plan()).status in (400, 409)


async def test_a_write_refuses_a_reading_that_it_would_not_be_held_to(either_small_shop):
    pools = either_small_shop.pools
    body = {"properties": {}, "asRead": {"pool": (await pools.get("web")).body}}

    assert (await Asked(pools, "PATCH", body).send(None)).status == 400
