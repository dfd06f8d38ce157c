"""An apply does what its plan showed, or nothing."""

from dataclasses import dataclass

import pytest

from tests.gates.endpoints import webhook
from tests.terraform.running import QUICK, ignoring, importing, opentofu_first, resource
from tests.terraform.test_failures import operations
from tests.terraform.test_life import BIG, SMALL, TIER
from tools.simulator import Fault
from tools.simulator.kubernetes import manifests

D4, D8, D16 = (f"Standard_D{cpus}s_v5" for cpus in (4, 8, 16))
TAG, TAGGED = 'tags = { a = "b" }', {"tags": {"a": "b"}}
SCALES = {"enableAutoScaling": True, "minCount": 1, "maxCount": 4}
BOUNDS = ("auto_scaling_enabled = true", "min_count = 1")


@dataclass
class Case:
    """A pool of two nodes is in code. The code is edited and planned, and someone changes it."""

    edited: tuple[str, ...]
    outside: dict
    does: dict | None  # None for PlanOutdated.
    has: dict | None = None


IN_PLACE = {
    "other": Case(("node_count = 2", TAG), {"count": 3}, TAGGED),
    "ignored": Case(("node_count = 2", TAG, ignoring("[node_count]")), {"count": 3}, TAGGED),
    "same": Case(("node_count = 3",), {"count": 4}, None),
    "key": Case((TAG,), {"tags": {"c": "d"}}, None),
    "bound": Case((*BOUNDS, "max_count = 5"), {"minCount": 2}, {"maxCount": 5}, SCALES),
}
MOVING = {
    "size": Case((SMALL, TAG, QUICK, ignoring("[vm_size]")), {"vmSize": D8}, TAGGED),
    "resized": Case((BIG, QUICK), {"vmSize": D16}, None),
    "remade": Case((BIG, QUICK), {"maxPods": 50}, None),
    "done": Case((BIG, QUICK), {"vmSize": D8}, None),
    "grown": Case((BIG, QUICK), {"count": 3}, {"vmSize": D8}),
    "lower": Case(("node_count = 1",), {"count": 3}, None),
    "scales": Case(("node_count = 1",), SCALES, None),
    "tagged": Case(("node_count = 1",), TAGGED, {"count": 1}),
}


@pytest.mark.parametrize(
    "cases", [IN_PLACE, pytest.param(MOVING, marks=pytest.mark.slow)], ids=["in place", "moving"]
)
async def test_a_saved_plan_does_what_it_showed_or_nothing(tf, shop, cases):
    async def settings(name):
        has = await shop.properties(name)
        return {key: has.get(key) for key in ("vmSize", "count", "tags", *SCALES)}

    for name, case in cases.items():
        await (await shop.put(name, vmSize=D4, count=2, mode="User", **case.has or {})).succeeds()
    tf.write(
        "".join(
            resource(name, shop.cluster.id, name, *case.edited) + importing(name, shop.path(name))
            for name, case in cases.items()
        )
    )
    assert (planned := await tf.run("plan", "-out=saved")).code == 0, planned.said("error")
    for name, case in cases.items():
        rollout = {"batchSoakSeconds": 0} if {"vmSize", "maxPods"} & case.outside.keys() else None
        await (await shop.patch(name, rollout=rollout, **case.outside)).succeeds()
    before = {name: await settings(name) for name in cases}

    errors = (await tf.run("apply", "saved")).said("error")

    assert {error.split()[0]: "PlanOutdated" in error for error in errors} == {
        f"shop/{name}": True for name, case in cases.items() if case.does is None
    }
    for name, case in cases.items():
        assert await settings(name) == before[name] | (case.does or {}), name


@opentofu_first
async def test_what_is_ignored_is_left_to_others(tf, aks):
    aks.add_existing("web")
    labels = 'node_labels = { a = "1", b = "1" }'
    stated = ("node_count = 2", labels, ignoring('[node_count, node_labels["b"]]'))
    await tf.adopt(aks, "web", *stated)
    await (await aks.patch("web", count=6, nodeLabels={"b": "2"})).succeeds()

    tf.declare(aks.cluster.id, "web", *(line.replace('a = "1"', 'a = "3"') for line in stated), TAG)
    await tf.apply()

    has = await aks.properties("web")
    assert (has["count"], has["nodeLabels"], has["tags"]) == (6, {"a": "3", "b": "2"}, {"a": "b"})


@pytest.mark.slow
async def test_everything_can_be_ignored(tf, aks):
    aks.add_existing("web")
    await tf.adopt(aks, "web", "node_count = 2", TAG, ignoring("all"))

    await (await aks.patch("web", nodeLabels={"b": "2"}, tags={"c": "d"}, **SCALES)).succeeds()

    await tf.has_no_changes()


@pytest.mark.slow
async def test_a_key_that_an_open_operation_brings_is_kept(tf, aks):
    aks.add_existing("web")
    await tf.adopt(aks, "web")
    aks.cluster.hold()
    await aks.scale("web", 3)
    await aks.patch("web", tags={"c": "d"}, nodeTaints=["c=d:PreferNoSchedule"])
    taint = 'node_taints = ["a=b:PreferNoSchedule"]'
    tf.declare(aks.cluster.id, "web", TAG, taint)
    assert (await tf.run("plan", "-out=saved")).code == 0
    aks.cluster.release()

    assert (await tf.run("apply", "saved")).said("error") == []

    has = await aks.properties("web")
    assert (has["tags"], len(has["nodeTaints"])) == ({"a": "b", "c": "d"}, 2)


@pytest.mark.slow
async def test_a_plan_that_counted_on_a_shrink_removes_no_more_once_that_is_canceled(tf, shop):
    shop.add_existing("jobs", 4)
    await tf.adopt(shop, "jobs")
    rollout = {"window": {"cron": "0 0 29 2 *", "minutes": 1}}
    ahead = await shop.post("jobs", "shrink", {"count": 3, "rollout": rollout})
    tf.declare(shop.cluster.id, "jobs", "node_count = 2")
    assert (await tf.run("plan", "-out=saved")).code == 0
    await ahead.order("cancel")
    await ahead.ended()

    assert "plan_digest" in (await tf.run("apply", "saved")).complaint()

    assert shop.backend_size("jobs") == 4


@pytest.mark.slow
async def test_a_destroy_is_judged_by_the_gates_of_its_rollout(tf, samples, shop, endpoints):
    shop.add_existing("jobs", 1)
    gate = '{ name = "checks", webhook = { endpoint = "checks" }, failures = 1 }'
    await tf.adopt(shop, "jobs", f"rollout = {{ gates = [{gate}], keep_name = true }}")
    endpoints.answers["checks"] = 409

    assert "GateFailed" in (await tf.run("destroy", "-auto-approve")).complaint()

    assert "jobs" in shop.cluster.pools


@pytest.mark.slow
async def test_with_no_refresh_it_is_held_to_the_last_apply(tf, aks):
    async def scale(count):
        tf.declare(aks.cluster.id, "jobs", SMALL, f"node_count = {count}")
        return await tf.run("apply", "-auto-approve", "-refresh=false")

    assert [(await scale(count)).code for count in (1, 2)] == [0, 0]
    await (await aks.scale("jobs", 6)).succeeds()

    assert "PlanOutdated" in (await scale(3)).complaint()

    assert aks.backend_size("jobs") == 6


@pytest.mark.slow
async def test_a_saved_destroy_removes_no_revision_that_it_never_showed(tf, shop):
    shop.add_existing("jobs", 1)
    await tf.adopt(shop, "jobs")
    assert (await tf.run("plan", "-destroy", "-out=saved")).code == 0
    await (await shop.patch("jobs", vmSize=D8, rollout={"batchSoakSeconds": 0})).succeeds()

    assert "PlanOutdated" in (await tf.run("apply", "saved")).complaint()

    assert {"jobs", "jobsr2"} <= shop.cluster.pools.keys()


@opentofu_first
async def test_under_a_policy_whose_gate_says_no_a_count_of_0_changes_nothing(
    tf, world, samples, shop, endpoints
):
    await tf.restart(world, policies=[{"gates": [webhook(failures=1)]}])
    endpoints.answers["checks"] = 409
    shop.add_existing("jobs", 2)
    tf.declare(shop.cluster.id, "jobs", "node_count = 0", beside=importing("it", shop.path("jobs")))

    assert "GateFailed" in (await tf.try_apply()).complaint()

    assert (shop.backend_size("jobs"), tf.instance["attributes"]["node_count"]) == (2, 2)


@pytest.mark.slow
async def test_a_cluster_id_that_is_unknown_in_the_plan_destroys_nothing(tf, shop):
    def declare(cluster_id, serial):
        source = f'resource "terraform_data" "x" {{ input = ["{cluster_id}", "{serial}"] }}'
        tf.declare("${terraform_data.x.output[0]}", "jobs", SMALL, beside=source)

    declare(shop.cluster.id, 1)
    await tf.apply()

    declare(shop.cluster.id, 2)
    await tf.apply()
    declare(f"{shop.cluster.id}2", 3)
    assert (await tf.try_apply()).code == 1

    assert [each["kind"] for each in await operations(shop)] == ["Create"]


@pytest.mark.slow
async def test_a_plan_with_no_changes_names_a_paused_rollout(tf, shop):
    await tf.adopt(shop, "web", SMALL, TIER)
    pausing = QUICK.replace("{", "{ pause_after_canary = true,")
    tf.declare(shop.cluster.id, "web", BIG, TIER, pausing)
    assert "is paused" in (await tf.try_apply()).complaint()

    tf.declare(shop.cluster.id, "web", SMALL, TIER)

    (rollout,) = [each for each in await operations(shop) if each["kind"] == "Replace"]
    planned = await tf.run("plan")
    assert planned.actions == []
    assert any(rollout["name"] in warning for warning in planned.said("warning"))


@pytest.mark.slow
async def test_a_retired_pool_fails_an_apply_and_can_be_destroyed(tf, shop):
    shop.add_existing("jobs", 1)
    await tf.adopt(shop, "jobs")
    await (await shop.post("jobs", "retire", {"rollout": {"batchSoakSeconds": 0}})).succeeds()

    assert "is retired" in (await tf.try_apply()).complaint()

    assert (await tf.run("destroy", "-auto-approve")).code == 0
    assert "jobs" not in shop.cluster.pools


@pytest.mark.slow
async def test_a_blocker_that_comes_after_the_plan_changes_nothing(tf, samples, shop):
    shop.add_existing("jobs", 1)
    await tf.adopt(shop, "jobs")
    assert (await tf.run("plan", "-destroy", "-out=saved")).code == 0
    node = min(shop.cluster.pools["jobs"].machines)
    samples.shop_kubernetes.apply(manifests.pod("bare", node=node))

    assert "PlanOutdated" in (await tf.run("apply", "saved")).complaint()
    # With no plan of its destroy, the blocker is the operation's.
    complaint = (
        await tf.run("apply", "-auto-approve", "-replace=poolwright_node_pool.it")
    ).complaint()

    assert ("accept = [" in complaint, "Poolwright-Accept" in complaint) == (True, False)
    assert "jobs" in shop.cluster.pools


@pytest.mark.slow
async def test_force_replaces_the_pool_once(tf, shop):
    forced = QUICK.replace("{", "{ force = true,")
    await tf.adopt(shop, "web", TIER)

    tf.declare(shop.cluster.id, "web", TIER, forced)
    await tf.apply()
    assert shop.cluster.created == ["webr2"]

    tf.declare(shop.cluster.id, "web", TIER, forced, 'tags = { a = "b" }')
    await tf.apply()
    assert (shop.cluster.created, (await shop.properties("web"))["tags"]) == (["webr2"], {"a": "b"})


@opentofu_first
async def test_a_plan_waits_out_a_throttle(tf, world, aks):
    await aks.names()
    fault = Fault("GET", path="/agentPools/jobs", status=429, headers={"Retry-After": "1"}, times=2)
    world.simulator.inject(fault)
    tf.declare(aks.cluster.id, "jobs", SMALL)

    planned = await tf.run("plan")

    assert (planned.said("error"), planned.actions) == ([], ["create"])


@pytest.mark.slow
async def test_a_version_above_the_control_plane_waits_for_the_apply_to_raise_that(tf, aks):
    aks.add_existing("web")
    newer = 'orchestrator_version = "1.35.1"'
    tf.declare(aks.cluster.id, "web", newer, beside=importing("it", aks.path("web")))
    assert "control plane" in (await tf.try_apply()).complaint()
    assert await operations(aks) == []

    planned = await tf.run("plan", "-out=saved")
    aks.cluster.version = "1.35.1"

    assert any("control plane" in warning for warning in planned.said("warning"))
    assert (await tf.run("apply", "saved")).said("error") == []
    assert (await aks.properties("web"))["orchestratorVersion"] == "1.35.1"
