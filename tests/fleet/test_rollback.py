import asyncio

import pytest

from tests.support.client import eventually
from tests.support.fleets import NEW, OLD, ONE_WAVE, TIER, WEB
from tests.support.timing import HOUR, MINUTE

pytestmark = pytest.mark.virtual_time

ONE_BY_ONE = [{"name": "all", "maxConcurrent": 1}]


async def rolled_back(fleet, ending="Canceled"):
    await fleet.order("rollback")
    return await fleet.ends(ending)


async def test_every_pool_returns_newest_first_retained_or_pruned(either_estate):
    estate = either_estate
    _, pruned, _ = await estate.add(3, with_pods=True)
    fleet = await estate.start(estate.replacing({"pauseAfterCanary": False}, waves=ONE_BY_ONE))
    await fleet.ends()
    await (await pruned.post("web", "prune")).succeeds()

    shown = await rolled_back(fleet)

    assert (shown["error"]["code"], await fleet.states()) == ("RolledBack", ["RolledBack"] * 3)
    assert estate.sizes_in_use() == [OLD] * 3
    undone = [(op["clusterId"][-2:], op["kind"]) for op in estate.operations()[3:]]
    assert undone == [("c2", "Rollback"), ("c1", "Replace"), ("c0", "Rollback")]
    await fleet.order("retry", status=409)


async def test_a_failure_in_a_later_wave_rolls_the_earlier_ones_back(estate):
    await estate.add(4, with_pods=True)
    estate.break_new_nodes(2)
    body = estate.replacing({"healthTimeoutSeconds": 60}, waves=ONE_BY_ONE, onFailure="rollback")

    fleet = await estate.start(body)

    assert (await fleet.ends("Failed"))["error"]["code"] == "RolledBack"
    assert await fleet.states() == ["RolledBack", "RolledBack", "Failed", "Canceled"]
    assert (estate.sizes_in_use(), estate.touched()[3]) == ([OLD] * 4, False)


async def test_a_rollback_under_way_cancels_what_runs(estate):
    await estate.add(3, with_pods=True)
    fleet = await estate.start(estate.replacing({"batchSoakSeconds": 60}, waves=ONE_BY_ONE))
    await eventually(lambda: NEW in estate.sizes_in_use()[1], 1000)

    await rolled_back(fleet)

    assert await fleet.states() == ["RolledBack", "Canceled", "Canceled"]
    assert estate.sizes_in_use() == [OLD] * 3


async def test_a_pool_that_was_changed_again_is_left_alone_and_reported(either_estate):
    estate = either_estate
    again, grown, _ = await estate.add(3)
    fleet = await estate.start(estate.labelling())
    await fleet.ends()
    await (await again.patch("web", **estate.labels(new="mine"))).succeeds()
    await (await grown.scale("web", 4)).succeeds()

    await rolled_back(fleet)

    assert await fleet.states() == ["Succeeded", "RolledBack", "RolledBack"]
    assert await fleet.errors() == ["ChangedSince", None, None]
    assert (estate.labelled(), grown.backend_size("web")) == (["mine", None, None], 4)


async def test_tags_merge_and_return_key_by_key(either_estate):
    estate = either_estate
    (pools,) = await estate.add(1)

    def stating(tags):
        return {"properties": {"tags": tags}} if estate.is_aks else {"tags": tags}

    async def tags():
        body = (await pools.get("web")).body
        return (body["properties"] if estate.is_aks else body)["tags"]

    async def set_tags(**tags):
        await (await pools.client.send("PATCH", pools.path("web"), stating(tags))).succeeds()

    await set_tags(team="a", Cost="1", old="x")
    change = stating({"cost": "2", "old": None, "new": "y"})
    fleet = await estate.start(estate.labelling(change=change))
    await fleet.ends()
    assert await tags() == {"team": "a", "cost": "2", "new": "y"}
    await set_tags(team="b", cost="2", new="y")

    await rolled_back(fleet)

    assert await tags() == {"team": "b", "Cost": "1", "old": "x"}


async def test_an_autoscaler_that_was_turned_on_is_turned_off(either_estate):
    estate = either_estate
    (pools,) = await estate.add(1)
    before = await pools.properties("web")
    on_aks = {"enableAutoScaling": True, "minCount": 1, "maxCount": 5}
    change = on_aks if estate.is_aks else {"autoScaling": {"min": 2, "max": 5}, "replicas": None}
    fleet = await estate.start(estate.labelling(change={"properties": change}))
    await fleet.ends()

    await rolled_back(fleet)

    assert await fleet.states() == ["RolledBack"]
    assert await pools.properties("web") | {"eTag": None} == before | {"eTag": None}


async def test_what_cannot_be_undone_is_warned_of_and_not_rolled_back(estate):
    (pools,) = await estate.add(1)
    pools.cluster.edit_pool("web", orchestratorVersion="1.33")
    change = {"properties": {"orchestratorVersion": "1.34"}}
    body = {"select": WEB, "change": change, "waves": ONE_WAVE}
    plan = await estate.start(body | {"planOnly": True}, "plan")
    await plan.ends()
    fleet = await estate.start(body)
    ended = await fleet.ends()

    await fleet.order("rollback", status=409)

    warnings = (await plan.targets())["c0"]["plan"]["warnings"]
    assert "Irreversible" in [warning["code"] for warning in warnings]
    assert (await fleet.get(), ended["reversible"]) == (ended, False)


async def test_of_a_mixed_change_only_what_cannot_be_undone_is_left_alone(estate):
    behind, _ = await estate.add(2)
    behind.cluster.edit_pool("web", orchestratorVersion="1.33")
    change = {"properties": {"orchestratorVersion": "1.34"} | estate.labels(new="yes")}
    fleet = await estate.start(estate.labelling(change=change))
    await fleet.ends()

    await rolled_back(fleet)

    assert (await fleet.errors(), estate.labelled()) == (["Irreversible", None], ["yes", None])


@pytest.mark.parametrize("what", ["pool", "cluster"])
async def test_a_rollback_ends_though_a_changed_pool_was_deleted(estate, world, what):
    gone, _ = await estate.add(2)
    fleet = await estate.start(estate.labelling())
    await fleet.ends()
    if what == "pool":
        gone.cluster.remove_pool(gone.cluster.pools["web"])
    else:
        world.simulator.aks.remove_cluster(gone.cluster)
    await asyncio.sleep(MINUTE)

    assert (await rolled_back(fleet))["error"]["code"] == "RolledBack"
    assert await fleet.states() == ["Succeeded", "RolledBack"]


async def test_a_target_that_cannot_be_undone_now_is_taken_up_by_the_next_rollback(estate):
    stopped, _ = await estate.add(2)
    fleet = await estate.start(estate.labelling())
    await fleet.ends()
    stopped.cluster.stopped = True
    await asyncio.sleep(MINUTE)

    assert (await rolled_back(fleet, "Failed"))["error"]["code"] == "RollbackIncomplete"
    assert estate.labelled() == ["yes", None]
    stopped.cluster.stopped = False
    await rolled_back(fleet)

    assert (await fleet.states(), estate.labelled()) == (["RolledBack"] * 2, [None, None])


async def test_retain_until_end_starts_each_retention_at_the_end(estate):
    first, _ = await estate.add(2, with_pods=True)
    waves = [{"name": "first", "size": 1}, {"name": "rest", "approval": True}]
    body = estate.replacing({"retainSeconds": 600}, waves=waves, retainUntilEnd=True)
    fleet = await estate.start(body)
    await fleet.waits_for("Approval")
    await asyncio.sleep(HOUR)

    await fleet.order("approve")
    await fleet.ends()

    await asyncio.sleep(500)
    assert len(await first.revisions("web")) == 2
    await asyncio.sleep(200)
    assert [len(await pools.revisions("web")) for pools in estate.clusters] == [1, 1]


async def test_a_return_to_the_retained_revision_keeps_what_others_changed(either_estate):
    estate = either_estate
    (pools,) = await estate.add(1, with_pods=True)
    fleet = await estate.start(estate.replacing())
    await fleet.ends()
    await (await pools.patch("web", **estate.labels(new="mine"))).succeeds()

    await rolled_back(fleet)

    assert (estate.sizes_in_use(), estate.labelled()) == ([OLD], ["mine"])


async def test_a_cancel_stops_a_rollback_that_has_not_begun_on_a_pool(estate):
    (pools,) = await estate.add(1)
    fleet = await estate.start(estate.labelling())
    await fleet.ends()
    pools.cluster.hold()
    other = await pools.scale("web", 3)
    await fleet.order("rollback")
    await fleet.waits_for("Targets")

    await fleet.order("cancel")

    await fleet.ends("Canceled", seconds=MINUTE)
    pools.cluster.release()
    await other.succeeds()
    assert (await fleet.states(), estate.labelled()) == (["Succeeded"], ["yes"])


async def test_a_rollback_overrules_a_cancel_that_a_pool_had_yet_to_report(estate):
    (pools,) = await estate.add(1)
    fleet = await estate.start(estate.labelling())
    await fleet.ends()
    pools.cluster.hold()
    await pools.scale("web", 3)
    await fleet.order("rollback")
    await fleet.waits_for("Targets")
    await estate.world.start(workers=2)
    stored = []
    estate.world.deployment.database.listeners.append(stored.extend)
    stalled = estate.world.stall(lambda: any(each["type"] == "fleetStart" for each in stored), 30)
    await fleet.order("cancel")
    await stalled

    await fleet.order("rollback")

    pools.cluster.release()
    await fleet.ends("Canceled")
    assert (await fleet.states(), estate.labelled()) == (["RolledBack"], [None])


async def test_someone_elses_shrink_is_not_the_fleets_to_cancel(estate):
    (pools,) = await estate.add(1, with_pods=True)
    theirs = await pools.post("web", "shrink", {"count": 1, "rollout": {"batchSoakSeconds": 200}})
    await theirs.waits_for("Soak")
    fleet = await estate.start(estate.labelling(change={"properties": {"count": 1}}))
    await asyncio.sleep(MINUTE)

    await fleet.order("cancel")

    await theirs.succeeds()


def labels_of(pools):
    fields = pools.cluster.pools["web"].fields
    return fields.get("nodeLabels") or fields.get("labels")


async def test_tags_merge_when_the_write_is_sent(estate):
    (pools,) = await estate.add(1)
    pools.cluster.occupy("web")
    fleet = await estate.start(estate.labelling(change={"properties": {"Tags": {"ours": "1"}}}))
    await eventually(estate.operations)

    pools.cluster.edit_pool("web", tags={"theirs": "2", "OURS": "0"})
    pools.cluster.vacate("web")

    await fleet.ends()
    assert pools.cluster.pools["web"].fields["tags"] == {"theirs": "2", "ours": "1"}
    await rolled_back(fleet)
    assert pools.cluster.pools["web"].fields["tags"] == {"theirs": "2", "OURS": "0"}


async def test_a_value_that_was_only_asked_for_is_not_brought_back(either_estate):
    estate = either_estate
    (pools,) = await estate.add(1)
    pools.cluster.occupy("web")
    never = await pools.patch("web", **estate.labels(new="tin"))
    fleet = await estate.start(estate.labelling())
    await eventually(estate.operations)
    await never.order("cancel")
    pools.cluster.vacate("web")
    await fleet.ends()

    await rolled_back(fleet)

    assert labels_of(pools) == TIER


async def test_a_retry_is_undone_to_what_the_retry_replaced(estate):
    (pools,) = await estate.add(1)
    pools.cluster.fail_next("web", "Broken", "It broke.")
    fleet = await estate.start(estate.labelling())
    await fleet.waits_for("Failure")
    await (await pools.patch("web", **estate.labels(new="bronze"))).succeeds()
    await fleet.order("retry")
    await fleet.ends()

    await rolled_back(fleet)

    assert estate.labelled() == ["bronze"]


@pytest.mark.parametrize("replaces", [False, True])
async def test_labels_return_key_by_key(either_estate, replaces):
    estate = either_estate
    (pools,) = await estate.add(1, with_pods=replaces)
    body = estate.replacing() if replaces else estate.labelling()
    body["change"]["properties"] |= estate.labels(new="yes", shared="ours")
    fleet = await estate.start(body)
    await fleet.ends()
    theirs = {"shared": "theirs", "added": "too"}
    await (await pools.patch("web", **estate.labels(new="yes", **theirs))).succeeds()

    await rolled_back(fleet)

    assert (labels_of(pools), await fleet.states()) == (TIER | theirs, ["RolledBack"])
    assert await fleet.errors() == [None if replaces else "ChangedSince"]


async def test_a_label_that_is_changed_while_the_undo_waits_stays(either_estate):
    estate = either_estate
    (pools,) = await estate.add(1)
    fleet = await estate.start(estate.labelling(change={"properties": estate.labels(a="1", b="1")}))
    await fleet.ends()
    pools.cluster.occupy("web")
    await fleet.order("rollback")
    await eventually(lambda: len(estate.operations()) == 2)

    field = "nodeLabels" if estate.is_aks else "labels"
    pools.cluster.edit_pool("web", **{field: TIER | {"a": "1", "b": "2", "c": "3"}})
    pools.cluster.vacate("web")

    await fleet.ends("Canceled")
    assert labels_of(pools) == TIER | {"b": "2", "c": "3"}


@pytest.mark.parametrize(("meanwhile", "changed", "undone"), [(None, 1, 2), (6, 6, 6)])
async def test_a_count_that_is_set_between_the_two_steps_stays(estate, meanwhile, changed, undone):
    (pools,) = await estate.add(1, with_pods=True)
    pools.cluster.occupy("web")
    change = {"properties": {"count": 1} | estate.labels(new="yes")}
    fleet = await estate.start(estate.labelling(change=change, rollout={"batchSoakSeconds": 0}))
    await eventually(estate.operations)
    if meanwhile:
        await pools.scale("web", meanwhile)
    pools.cluster.vacate("web")

    await fleet.ends()
    await asyncio.sleep(MINUTE)

    assert (pools.backend_size("web"), estate.labelled()) == (changed, ["yes"])
    await rolled_back(fleet)
    assert (pools.backend_size("web"), estate.labelled()) == (undone, [None])


async def test_a_pool_that_was_made_again_is_not_the_one_that_was_changed(estate):
    (pools,) = await estate.add(1)
    fleet = await estate.start(estate.labelling())
    await fleet.ends()
    pools.cluster.remove_pool(pools.cluster.pools["web"])
    await asyncio.sleep(MINUTE)
    await (await pools.create("web", **estate.labels(new="yes"))).succeeds()

    await rolled_back(fleet)

    assert (estate.labelled(), await fleet.errors()) == (["yes"], ["PoolGone"])


@pytest.mark.slow
async def test_forty_pools_of_350_changed_labels_are_undone(estate):
    old, new = ({f"example.com/{n:0>63}": text * 63 for n in range(350)} for text in "ab")
    for number in range(40):
        (pools,) = await estate.add(1, subscription=f"s{number:02}")
        pools.cluster.edit_pool("web", nodeLabels=old)
    waves = [{"name": "all", "maxConcurrent": 40}]
    change = {"properties": {"nodeLabels": new}}
    fleet = await estate.start(estate.labelling(change=change, waves=waves))
    await fleet.ends()

    await rolled_back(fleet)

    assert all(labels_of(pools) == old for pools in estate.clusters)


async def test_a_target_whose_operation_has_expired_unread_is_not_passed_off_as_undone(estate):
    world = estate.world
    await estate.add(2)
    fleet = await estate.start(estate.labelling(waves=ONE_BY_ONE))
    await world.stall_after_saving(
        lambda op: op["clusterId"].endswith("c1") and not (op["open"] or op["dueAt"]), MINUTE
    )
    await world.outage(8 * 24 * HOUR)
    await fleet.waits_for("Failure")
    assert await fleet.errors() == [None, "OperationGone"]

    shown = await rolled_back(fleet)

    assert (estate.labelled(), await fleet.errors()) == ([None, "yes"], [None, "Irreversible"])
    assert "left alone" in shown["error"]["message"]
