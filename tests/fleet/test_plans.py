"""`fromPlan` holds each target to its own plan, and a fleet's orders have plans too."""

import pytest

from tests.support.fleets import NEW, OLD, WEB, Rollout

pytestmark = pytest.mark.virtual_time

APPROVED = [{"name": "first", "size": 1}, {"name": "rest", "approval": True}]


async def planned(estate, body):
    """The body that starts it from its plan."""
    await (await estate.start(body | {"planOnly": True}, "plan")).ends()
    return body | {"fromPlan": "plan"}


async def plan_of(fleet, order, status=200):
    return await fleet.order(f"plan?action={order}", status=status)


def fates(plan):
    return [each["fate"] for each in plan["targets"]]


async def test_a_plan_of_no_pools_cannot_replace_two(estate, world):
    for pools in await estate.add(2, with_pods=True):
        pools.cluster.edit_pool("web", vmSize=NEW)
    body = await planned(estate, estate.replacing())
    assert (await Rollout(world.client, "plan").get())["plan"]["question"] is None
    for pools in estate.clusters:
        pools.cluster.edit_pool("web", vmSize=OLD)

    refused = await Rollout(world.client, "change").put(body)

    assert (refused.status, refused.error["code"]) == (409, "PlanOutdated")
    assert (len(refused.error["details"]), estate.touched()) == (2, [False, False])


async def test_a_pool_that_changes_before_its_wave_is_left_alone_also_on_a_retry(either_estate):
    estate = either_estate
    await estate.add(2)
    fleet = await estate.start(await planned(estate, estate.labelling(waves=APPROVED)))
    await fleet.waits_for("Approval")
    field = "nodeLabels" if estate.is_aks else "labels"
    estate.clusters[1].cluster.edit_pool("web", **{field: {"tier": "web", "new": "theirs"}})

    for order in ("approve", "retry"):
        await fleet.order(order)
        await fleet.waits_for("Failure")
        assert await fleet.errors() == [None, "PlanOutdated"]
    assert (estate.labelled(), estate.touched()) == (["yes", "theirs"], [True, False])
    assert fates(await plan_of(fleet, "rollback")) == ["Undone"]


async def test_someone_elses_tag_is_no_difference_since_it_stays(estate):
    await estate.add(2)
    change = {"properties": {"tags": {"ours": "1"}}}
    fleet = await estate.start(
        await planned(estate, estate.labelling(change=change, waves=APPROVED))
    )
    await fleet.waits_for("Approval")
    estate.clusters[1].cluster.edit_pool("web", tags={"theirs": "1"})
    await fleet.order("approve")

    await fleet.ends()
    assert estate.clusters[1].cluster.pools["web"].fields["tags"] == {"ours": "1", "theirs": "1"}


async def test_a_pool_that_the_plan_skipped_is_changed_only_by_a_retry(estate):
    await estate.add(2)
    estate.clusters[1].cluster.stopped = True
    waves = [{"name": "all", "approval": True}]
    fleet = await estate.start(await planned(estate, estate.labelling(waves=waves)))
    await fleet.waits_for("Approval")
    estate.clusters[1].cluster.stopped = False
    await fleet.order("approve")
    await fleet.waits_for("Failure")
    assert (await fleet.errors(), estate.labelled()) == ([None, "PlanOutdated"], ["yes", None])

    await fleet.order("retry")
    await fleet.ends()
    assert estate.labelled() == ["yes", "yes"]


async def test_a_rollback_counts_only_the_pools_that_changed(estate):
    await estate.add(4)
    estate.clusters[3].cluster.edit_pool("web", **estate.labels(new="yes"))
    waves = [{"name": "first", "select": {"clusters": ["c0", "c3"]}}, APPROVED[1]]
    fleet = await estate.start(estate.labelling(waves=waves))
    await fleet.waits_for("Approval")

    back, stop = await plan_of(fleet, "rollback"), await plan_of(fleet, "cancel")

    assert fates(back) == ["Undone", "NotStarted", "NotStarted"]
    assert fates(stop) == ["StaysChanged", "NotStarted", "NotStarted"]
    assert ("1 pool" in back["question"], "3 pools" in back["question"]) == (True, False)
    assert (await fleet.get())["waitingCode"] == "Approval"


async def test_a_rollback_does_not_promise_to_undo_the_irreversible(estate):
    (pools,) = await estate.add(1, with_pods=True)
    pools.cluster.publish_node_image()
    await estate.add(1, with_pods=True)
    estate.clusters[1].cluster.publish_node_image()
    body = {"select": WEB, "action": "upgradeNodeImageVersion", "waves": APPROVED}
    fleet = await estate.start(body)
    await fleet.waits_for("Approval")

    assert fates(await plan_of(fleet, "rollback")) == ["StaysChanged", "NotStarted"]
    await fleet.order("approve")
    await fleet.ends()
    await plan_of(fleet, "rollback", status=409)


async def test_a_cancel_that_was_planned_for_the_change_does_not_stop_its_rollback(estate, world):
    await estate.add(2)
    fleet = await estate.start(estate.labelling(waves=APPROVED))
    await fleet.waits_for("Approval")
    before = await plan_of(fleet, "cancel")
    world.simulator.seconds = 600
    await fleet.order("rollback")
    await fleet.until(lambda shown: shown["counts"]["Running"])

    now = await plan_of(fleet, "cancel")
    late, timely = [
        await world.client.send(
            "POST", f"{fleet.path}/cancel", headers={"Poolwright-Plan": plan["digest"]}
        )
        for plan in (before, now)
    ]

    assert ["rollback" in plan["question"] for plan in (before, now)] == [False, True]
    assert (late.error["code"], timely.status) == ("PlanOutdated", 200)


async def test_going_on_past_a_failure_has_a_question(estate):
    await estate.add(2)
    estate.clusters[0].cluster.fail_next("web", "Broken", "It broke.")
    fleet = await estate.start(estate.labelling(waves=APPROVED))
    await fleet.waits_for("Failure")

    plan = await plan_of(fleet, "resume")

    assert (fates(plan), bool(plan["question"])) == (["StaysFailed"], True)


async def test_a_digest_on_a_write_that_has_no_plan_is_refused(estate, world):
    await estate.add(1)

    reply = await Rollout(world.client, "a").put(estate.labelling(), {"Poolwright-Plan": "x"})

    assert (reply.status, reply.error["target"]) == (400, "Poolwright-Plan")
