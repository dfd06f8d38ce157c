"""What changes in mid-move takes no workload down, loses no data, and strands no pod."""

import asyncio

import pytest

from tests.rollout.start_first import (
    WEB,
    in_mid_move,
    is_pruned,
    refuse_successors,
    run,
    shop,
    web,
)
from tests.support.shop import TIER
from tools.simulator.kubernetes import facts
from tools.simulator.kubernetes.manifests import (
    ZONE,
    apart_from,
    budget,
    deployment,
    ref,
    with_spec,
)

__all__ = ["shop"]
pytestmark = pytest.mark.virtual_time


async def released_in_an_earlier_batch(shop, replicas):
    """A budget that sick pods keep shut holds web's released pod, and the next batch is slow."""
    first, second = shop.machines()
    shop.kube.nodes.place(web(replicas, ready_after=5), [first])
    other = deployment("other", replicas + 1, node_selector=TIER, ready_after=200)
    shop.kube.nodes.place(other, [second])
    await shop.kube.apply(deployment("sick", 2, node_selector={"no": "where"}))
    both = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web", "sick"]}]}
    await shop.kube.apply(with_spec(budget("web", max_unavailable=1), selector=both))
    rollout = await in_mid_move(shop)
    await asyncio.sleep(40)
    apps = [facts.labels_of(pod)["app"] for pod in await shop.released_pods()]
    assert sorted(apps) == ["other", "web"]
    return rollout


async def lose_the_successor(shop):
    shop.break_new_nodes()
    for pod in await shop.kube.pods("web"):
        if pod["spec"]["nodeName"] not in shop.machines():
            await shop.kube.delete(pod)
    await asyncio.sleep(5)


@pytest.mark.parametrize("replicas", [1, 2])
async def test_a_released_pod_that_outlasts_its_batch_still_waits_for_a_successor(shop, replicas):
    await released_in_an_earlier_batch(shop, replicas)

    async with shop.kube.watch() as seen:
        await lose_the_successor(shop)
        await shop.kube.delete(budget("web"))
        await asyncio.sleep(30)

    assert seen.fewest_ready("web") == replicas
    assert not any(each.evicted for each in seen.removed("web"))


async def test_a_fall_is_recorded_for_as_long_as_a_pod_is_released(shop):
    rollout = await released_in_an_earlier_batch(shop, 1)

    await lose_the_successor(shop)
    [last] = filter(facts.is_healthy, await shop.kube.pods("web"))
    await shop.kube.delete(last)
    await asyncio.sleep(30)

    [fell] = (await rollout.operation())["disruption"]
    assert (fell["workload"], fell["lowestReady"]) == (WEB, 0)


def database():
    manifest = deployment("db", 1, node_selector=TIER, ready_after=1)
    spec = manifest["spec"]["template"]["spec"]
    spec["volumes"] = [{"name": "data", "hostPath": {"path": "/mnt/db"}}]
    spec["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/db"}]
    return manifest


@pytest.mark.parametrize("consent", ["resume", "annotation"])
async def test_local_data_that_arrives_after_the_preflight_waits_for_consent(shop, consent):
    await run(shop, web(2))
    rollout = await shop.pause_at_canary(drainTimeoutSeconds=100)
    shop.kube.nodes.place(database(), shop.machines()[:1])

    async with shop.kube.watch() as seen:
        await rollout.order("resume")
        waiting = await rollout.waits_for("PodRemains", "accept LocalData")
        assert waiting["consent"] == ["LocalData"]
        if consent == "resume":
            assert (await rollout.pauses())["waitingCode"] == "PodRemains"
    assert seen.removed("db") == seen.created("db") == []

    if consent == "resume":
        await shop.world.client.send("POST", f"{rollout.url}/resume", {"accept": ["LocalData"]})
    else:
        agreed = {"metadata": {"annotations": {"poolwright/accept": "LocalData"}}}
        await shop.kube.patch(database(), agreed)
    await rollout.succeeds()
    assert await shop.pools_running("db") == {"webr2"}


async def test_a_prune_keeps_local_data_that_has_come_to_its_revision(shop):
    await run(shop, web())
    await (await shop.replace(retainSeconds=60, drainTimeoutSeconds=100)).succeeds()
    shop.kube.nodes.place(database(), shop.machines()[:1])

    await asyncio.sleep(400)

    [prune] = await shop.operations("Prune")
    assert "accept LocalData" in prune["waitingFor"]
    assert await shop.pools_running("db") == {"web"}
    await shop.world.client.send("POST", f"{prune['id']}/resume", {"accept": ["LocalData"]})
    await shop.kube.until(lambda: is_pruned(shop), "the prune", 600)


async def test_going_back_asks_for_no_consent_whatever_its_own_settings(shop):
    await run(shop, web(), budget("web", max_unavailable=0))
    await (await shop.replace(accept=["BudgetNeverOpens"])).succeeds()
    shop.kube.nodes.place(database(), shop.machines("webr2")[:1])

    async with shop.kube.watch() as seen:
        own = {"rollout": {"drainTimeoutSeconds": 100}}
        await (await shop.pools.post("web", "rollback", own)).succeeds()

    assert (seen.fewest_ready("web"), await shop.pools_running()) == (1, {"web"})
    assert await shop.pools_running("db") == {"web"}


async def test_the_pause_at_a_budget_that_says_never_names_the_consent(shop):
    await run(shop, web())
    rollout = await in_mid_move(shop, drainTimeoutSeconds=100)
    await shop.kube.apply(budget("web", max_unavailable=0))

    paused = await rollout.pauses()

    assert paused["waitingCode"] == "DisruptionBudget"
    consent = paused["waitingFor"].split('"')[1]
    await shop.world.client.send("POST", f"{rollout.url}/resume", {"accept": [consent]})
    assert (await rollout.succeeds())["disruption"] == []


@pytest.mark.parametrize("is_deleted", [False, True])
async def test_a_prune_gives_its_pod_back_while_the_rollback_is_still_queued(shop, is_deleted):
    await run(shop, web())
    await (await shop.replace(retainSeconds=60)).succeeds()
    shop.kube.nodes.place(deployment("late", 1, ready_after=250), shop.machines()[:1])
    [released] = await shop.kube.until(shop.released_pods, "a released pod", 300)
    shop.world.simulator.seconds = 600
    await shop.label()
    await asyncio.sleep(5)

    rollback = await shop.pools.post("web", "rollback")
    if is_deleted:
        await shop.kube.delete(deployment("late"))
    await asyncio.sleep(30)

    assert (await rollback.operation())["waitingCode"] == "Queued"
    assert [prune["status"] for prune in await shop.operations("Prune")] == ["Canceled"]
    await shop.assert_every_pod_is_owned()
    left = [pod["metadata"]["uid"] for pod in await shop.kube.pods("late") if facts.is_active(pod)]
    assert left == ([] if is_deleted else [released["metadata"]["uid"]])


async def test_a_prune_that_cannot_give_back_at_once_does_nothing_more(shop):
    await run(shop, web())
    await (await shop.replace(retainSeconds=60)).succeeds()
    shop.kube.nodes.place(deployment("late", 1, ready_after=250), shop.machines()[:1])
    await shop.kube.until(shop.released_pods, "a released pod", 300)

    shop.kube.nodes.down = True
    rollback = await shop.pools.post("web", "rollback")
    await asyncio.sleep(30)
    assert [prune["status"] for prune in await shop.operations("Prune")] == ["InProgress"]
    shop.kube.nodes.down = False
    await rollback.succeeds()
    await shop.all_ended()

    assert (shop.sent("DELETE"), await shop.marks("web")) == ([], set())
    assert await shop.pools_running() == {"web"}
    await shop.assert_every_pod_is_owned()


@pytest.mark.parametrize("accept", [[], ["Downtime"]])
async def test_a_released_pod_in_its_successors_way_is_evicted_first_with_consent(shop, accept):
    await shop.add_pool("zonal", size=2, availabilityZones=["1", "2"], nodeLabels={"tier": "z"})
    apart = deployment("web", 1, node_selector={"tier": "z"}, spec=apart_from("web", ZONE))
    [first] = await run(shop, apart)
    home = await shop.kube.get(ref("Node", first["spec"]["nodeName"]))
    refuse_successors(shop)  # For a moment, in which the place that the fit has seen goes.
    rollout = await in_mid_move(shop, name="zonal", accept=accept, drainTimeoutSeconds=100)
    for node in await shop.nodes_of("zonalr2"):
        if facts.labels_of(node)[ZONE] != facts.labels_of(home)[ZONE]:
            await shop.kube.patch(node, {"spec": {"unschedulable": True}})
    shop.kube.nodes.admission.creation_webhook = None

    if accept:
        await rollout.succeeds(50)
        assert await shop.pools_running() == {"zonalr2"}
    else:
        await asyncio.sleep(50)
        assert (await rollout.operation())["waitingCode"] == "Downtime"
        [kept] = filter(facts.is_active, await shop.kube.pods("web"))
        assert (kept["metadata"]["uid"], facts.is_healthy(kept)) == (first["metadata"]["uid"], True)
        assert facts.controller_of(kept)
        await rollout.pauses()
    await shop.assert_every_pod_is_owned()


SYNC, COMPARE = "argocd.argoproj.io/sync-options", "argocd.argoproj.io/compare-options"


@pytest.mark.parametrize("its_own", [{}, {SYNC: "Prune=false"}])
async def test_argo_cd_is_told_to_leave_a_pod_for_as_long_as_it_is_released(shop, its_own):
    [first] = await run(shop, web(annotations=its_own))
    rollout = await in_mid_move(shop)

    told = (await shop.kube.get(first))["metadata"]["annotations"]
    assert "Prune=false" in told[SYNC].split(",")
    assert "IgnoreExtraneous" in told[COMPARE].split(",")
    await rollout.order("cancel")
    await rollout.ended()

    kept = await shop.kube.get(first)
    assert kept["metadata"]["annotations"] == first["metadata"]["annotations"]
