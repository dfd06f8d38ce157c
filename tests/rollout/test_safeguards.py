"""A cluster whose admission control forbids changing a Node's labels and taints."""

import pytest

from shared.workloads.marks import EXCLUDE_LABEL
from tests.support.shop import BIGGER, QUICK

pytestmark = pytest.mark.virtual_time


@pytest.fixture
def guarded(small_shop):
    small_shop.kube.nodes.admission.safeguards = True
    return small_shop


async def test_the_plan_says_what_is_lost_and_the_replacement_goes_on_without_it(guarded):
    before = await guarded.kube.list_nodes()
    body = {"properties": {"vmSize": BIGGER}, "rollout": {}}

    planned = (await guarded.pools.post("web", "plan", body)).body

    denied = [w for w in planned["warnings"] if w["code"] == "NodeEditDenied"]
    assert [each["object"] for each in denied] == ["Node labels", "Node taints"]
    assert "validation.gatekeeper.sh" in denied[0]["message"]
    assert (planned["blockers"], await guarded.kube.list_nodes()) == ([], before)
    await (await guarded.replace()).succeeds()
    assert await guarded.pools_running() == {"webr2"}


async def test_a_cancel_brings_the_pods_back(guarded):
    rollout = await guarded.pause_at_canary()

    await guarded.world.client.send("POST", f"{rollout.url}/cancel")

    await rollout.until(lambda operation: operation["status"] == "Canceled")
    await guarded.assert_only("web")


async def test_a_rolling_update_keeps_its_list_without_the_taint(guarded):
    old = await guarded.node_names("web")

    update = await guarded.pools.post("web", "rollingUpdate", {"force": True, "rollout": QUICK})

    await update.succeeds()
    new = await guarded.node_names("web")
    assert (len(new), set(old) & set(new)) == (2, set())
    await guarded.assert_only("web")


async def test_no_pod_returns_to_a_node_that_must_stay_out_of_the_load_balancer(small_shop):
    rollout = await small_shop.pause_at_canary()
    small_shop.kube.nodes.admission.safeguards = True

    await small_shop.world.client.send("POST", f"{rollout.url}/cancel")

    waiting = await rollout.until(lambda op: op["waitingCode"] == "KubernetesUnavailable")
    assert "validation.gatekeeper.sh" in waiting["waitingFor"]
    assert "ClusterRole" not in waiting["waitingFor"]
    excluded = [
        n for n in await small_shop.nodes_of("web") if EXCLUDE_LABEL in n["metadata"]["labels"]
    ]
    assert [node["spec"]["unschedulable"] for node in excluded] == [True]
    small_shop.kube.nodes.admission.safeguards = False
    await rollout.until(lambda operation: operation["status"] == "Canceled")
    await small_shop.assert_only("web")
