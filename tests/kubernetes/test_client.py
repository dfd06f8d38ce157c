"""The client against a cluster, with only our role."""

from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from shared.kubernetes.answers import Denied, Eviction, EvictionRefused
from shared.kubernetes.errors import KubernetesUnavailable
from shared.kubernetes.rights import all_rights
from shared.workloads.marks import EXCLUDE_LABEL, NodeMark, bears, marking_pod, releasing
from shared.workloads.objects import ARGO_OPTIONS, RELEASED, TEMPLATE_HASH
from shared.workloads.preflight.findings import preflight
from tests.kubernetes.draining import OLD, connected
from tools.simulator.kubernetes import facts, manifests
from tools.simulator.kubernetes.manifests import ZONE, budget, deployment, ref, stateful_set

ROLE = Path(__file__).parents[2] / "infra/kubernetes/role.yaml"


def test_the_role_grants_exactly_the_rights_that_are_checked():
    granted = {
        (verb, group, resource, name)
        for rule in next(yaml.safe_load_all(ROLE.read_text()))["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
        for name in rule.get("resourceNames", [""])
    }
    assert granted == set(all_rights())


async def test_our_identity_may_release_a_pod_and_change_nothing_else(real_kube):
    await real_kube.add_node("old-0", OLD)
    sync, compare = ARGO_OPTIONS
    await real_kube.apply(deployment("web", annotations={compare: "IgnoreExtraneous"}))
    [listed] = await real_kube.until_ready("web")
    refused = [
        {"spec": {"containers": [listed["spec"]["containers"][0] | {"image": "other"}]}},
        {"spec": {"activeDeadlineSeconds": 1}},
        {"metadata": {"labels": {"app": None}}},
        {"metadata": {"labels": {"app": "other"}}},
        {"metadata": {"labels": {"new": "label"}}},
        {"metadata": {"annotations": {"new": "annotation"}}},
        {"metadata": {"ownerReferences": None}},
        {"metadata": {"finalizers": ["example.com/hold"]}},
        {"metadata": {"labels": {TEMPLATE_HASH: None}}},
        {"metadata": {"labels": {TEMPLATE_HASH: "other"}}},
        {"metadata": {"annotations": {RELEASED: "other-1"}}},
        {"metadata": {"annotations": {sync: ARGO_OPTIONS[sync]}}},  # On a pod with no mark.
    ]
    mark = {RELEASED: facts.controller_of(listed)["name"]}
    for argo in ({sync: "Force=true"}, {compare: None}, {compare: ARGO_OPTIONS[compare]}):
        refused.append({"metadata": {"annotations": mark | argo}})

    async with connected(real_kube) as client:
        [pod] = await client.workload_pods(["old-0"])
        for patch in refused:
            answer = await client.patch_pod(pod, patch)
            assert isinstance(answer, Denied), patch
            assert "ValidatingAdmissionPolicy 'poolwright'" in answer.message
        marked = await client.patch_pod(pod, marking_pod(pod))
        released = await client.patch_pod(marked, releasing(marked))
        assert released.released
        assert dict(released.argo_options)[sync] == ARGO_OPTIONS[sync]
        assert await client.give_back(["old-0"]) is None

        # As from a worker that has stalled past its lease.
        [pod] = await real_kube.until(lambda: only_pod(client))
        marked = await client.patch_pod(pod, marking_pod(pod))
        assert await client.give_back(["old-0"]) is None
        assert not (await client.patch_pod(marked, releasing(marked))).released
        assert isinstance(await client.evict(replace(marked, released=True)), EvictionRefused)

    [kept] = await real_kube.until_ready("web")
    assert facts.controller_of(kept)["name"] == pod.replica_set
    assert RELEASED not in facts.labels_of(kept)
    assert kept["metadata"]["annotations"] == listed["metadata"]["annotations"]
    edited = await real_kube.patch(kept, {"metadata": {"labels": {"by": "an-administrator"}}})
    assert facts.labels_of(edited)["by"] == "an-administrator"


async def only_pod(client):
    pods = await client.workload_pods(["old-0"])
    return pods if len(pods) == 1 and pods[0].ready else None


async def test_only_our_own_marks_are_undone(any_kube):
    await any_kube.add_node("ours", OLD)
    await any_kube.add_node("theirs", OLD)
    taint = {"key": "team", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"}

    async with connected(any_kube) as client:
        assert await client.missing_rights() == []
        stale = await client.nodes()
        by_hand = {"unschedulable": True, "taints": [taint]}
        labels = {"labels": {EXCLUDE_LABEL: ""}}
        await any_kube.patch(ref("Node", "theirs"), {"metadata": labels, "spec": by_hand})

        await client.mark([*stale, replace(stale[0], name="deleted")], *NodeMark)
        await client.mark(stale, *NodeMark)
        assert all(bears(node, mark) for node in await client.nodes() for mark in NodeMark)

        await client.unmark(await client.nodes(), NodeMark.AVOID)
        assert [bears(node, NodeMark.AVOID) for node in await client.nodes()] == [False, False]
        assert all(node.cordoned for node in await client.nodes())

        await client.unmark(await client.nodes())
        ours, theirs = await client.nodes()

    assert [mark for mark in NodeMark if bears(ours, mark)] == []
    assert [mark for mark in NodeMark if bears(theirs, mark)] == [
        NodeMark.CORDON,
        NodeMark.NO_LOAD_BALANCER,
    ]
    assert taint in theirs.taints_as_stored
    assert not any("poolwright" in key for node in (ours, theirs) for key in node.annotations)


async def test_a_stale_pod_spends_no_budget_and_spares_its_successor(real_kube):
    await real_kube.add_node("old-0", OLD)
    await real_kube.apply(stateful_set("db", 2), budget("db", max_unavailable=1))
    await real_kube.until_ready("db")

    async with connected(real_kube) as client:
        first, second = (await client.snapshot()).pods
        assert await client.evict(replace(first, uid="an-earlier-pod")) is Eviction.GONE
        await real_kube.patch(budget("db"), {"spec": {"maxUnavailable": 1}})
        assert await client.evict(first) is Eviction.ACCEPTED
        refusal = await client.evict(second)

    assert refusal.by_budget
    assert "needs 1 healthy pods" in refusal.message


async def test_the_preflight_reads_a_cluster_as_its_scheduler_does(any_kube):
    await any_kube.add_node("old-0", OLD | {ZONE: "a"})
    await any_kube.apply(
        *manifests.zonal_volume("disk", "a"),
        stateful_set("db", claim="disk"),
        deployment("picky", 2, node_selector=OLD),
        deployment("big", 2, cpu="2500m"),
        deployment("web", 2),
        budget("web", min_available="100%"),
        manifests.daemon_set("agent", node_selector=OLD),
    )
    for app in ("db", "picky", "big", "web", "agent"):
        await any_kube.until_ready(app)
    await any_kube.add_node("new-0", {"pool": "new", ZONE: "b"}, cpu=2)

    async with connected(any_kube) as client:
        snapshot = await client.snapshot()
    found = preflight(snapshot, leaving=["old-0"], target=snapshot.nodes[:1])

    assert [(each.code, each.object) for each in found.blockers] == [
        ("PodCannotMove", "Deployment default/big"),
        ("PodCannotMove", "Deployment default/picky"),
        ("VolumeCannotFollow", "StatefulSet default/db"),
        ("BudgetNeverOpens", "PodDisruptionBudget default/web"),
        ("Downtime", "StatefulSet default/db"),
    ]
    assert [each.code for each in found.warnings] == ["DaemonSetWillNotFollow"]


@pytest.mark.parametrize("others", [0, 12])
async def test_what_remains_names_a_pod_and_then_a_volume(small_kube, others):
    names = [f"old-{n}" for n in range(others + 1)]
    for name in names:
        await small_kube.add_node(name, OLD)
    stray, attachment = (
        manifests.pod("stray", node="old-0"),
        manifests.volume_attachment("a", "old-0"),
    )
    await small_kube.apply(stray, attachment, manifests.daemon_set("agent"))

    async def assert_remains(client, code, name):
        obstacle = await client.what_remains(names)
        assert obstacle.code == code
        assert name in obstacle.reason
        assert "old-0" in obstacle.reason

    async with connected(small_kube) as client:
        await assert_remains(client, "PodRemains", "default/stray")
        await small_kube.delete(stray)
        await small_kube.until(lambda: _is_gone(small_kube, stray))
        await assert_remains(client, "VolumeAttached", "Volume a ")
        await small_kube.delete(attachment)
        assert await client.what_remains(names) is None
        in_use = {"volumesAttached": [{"name": "b", "devicePath": ""}]}
        await small_kube.patch(ref("Node", "old-0"), {"status": in_use})
        await assert_remains(client, "VolumeAttached", "Volume b ")


async def _is_gone(kube, manifest):
    return await kube.get(manifest) is None


async def test_refused_access_is_told_from_an_outage(small_kube):
    async with connected(small_kube) as client:
        small_kube.nodes.denied = {("list", "nodes")}
        assert await client.missing_rights() == ["list nodes"]
        with pytest.raises(KubernetesUnavailable, match="may not list nodes") as denial:
            await client.nodes()
        small_kube.nodes.down = True
        with pytest.raises(KubernetesUnavailable) as outage:
            await client.nodes()

    assert (denial.value.refused, outage.value.refused) == (True, False)
