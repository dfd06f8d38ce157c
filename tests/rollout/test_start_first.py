"""A Deployment's successors start before its pods go, wherever they can."""

import asyncio

import pytest

from shared.workloads.objects import TEMPLATE_HASH
from tests.rollout.start_first import (
    SLOW,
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
    HOSTNAME,
    ZONE,
    apart_from,
    budget,
    deployment,
    pod_quota,
    service,
    with_spec,
)

__all__ = ["shop"]
pytestmark = pytest.mark.virtual_time


@pytest.mark.parametrize(
    "its_budget",
    [None, {"min_available": 1}, {"max_unavailable": 1}],
    ids=["no budget", "minAvailable", "maxUnavailable"],
)
async def test_a_single_replica_is_never_down_there_or_back(shop, its_budget):
    await run(shop, web(), *([budget("web", **its_budget)] if its_budget else []))

    async with shop.kube.watch() as seen:
        there = await (await shop.replace()).succeeds()
        assert await shop.pools_running() == {"webr2"}
        back = await (await shop.pools.post("web", "rollback")).succeeds()

    assert (seen.fewest_ready("web"), await shop.pools_running()) == (1, {"web"})
    assert [each.evicted for each in seen.removed("web")] == [True, True]
    assert there["disruption"] == back["disruption"] == []
    assert (await shop.kube.get(web()))["metadata"]["generation"] == 1
    await shop.assert_every_pod_is_owned()


@pytest.mark.parametrize("action", ["shrink", "rollingUpdate", "retire"])
async def test_every_procedure_starts_successors_first(shop, action):
    await run(shop, web(2))
    await shop.add_pool("other", size=1)
    request = {"shrink": {"count": 1}, "rollingUpdate": {"force": True}, "retire": {}}[action]

    async with shop.kube.watch() as seen:
        await (await shop.post(action, **request)).succeeds(900)

    assert seen.removed("web")
    assert seen.fewest_ready("web") == 2
    await shop.assert_every_pod_is_owned()


async def test_a_prune_waits_for_a_successor_that_starts_slowly(shop):
    await run(shop, web())
    await (await shop.replace(retainSeconds=600)).succeeds()
    old = (await shop.node_names("web"))[0]
    shop.kube.nodes.place(deployment("late", 1, ready_after=200), [old])

    async with shop.kube.watch() as seen:
        await shop.kube.until(lambda: is_pruned(shop), "the prune", 1500)

    assert (seen.fewest_ready("late"), len(seen.created("late"))) == (1, 1)


@pytest.mark.parametrize(("surge", "at_once"), [("25%", 2), (3, 3), ("100%", 8)])
async def test_as_many_start_at_once_as_the_deployment_allows(shop, surge, at_once):
    strategy = {"rollingUpdate": {"maxSurge": surge}}
    await shop.kube.apply(budget("web", max_unavailable=1))
    shop.kube.nodes.place(with_spec(web(8), strategy=strategy), shop.machines()[:1])

    async with shop.kube.watch() as seen:
        rollout = await in_mid_move(shop)
        await asyncio.sleep(SLOW / 2)
        assert len(await shop.released_pods()) == at_once
        await rollout.succeeds()

    assert (seen.fewest_ready("web"), len(seen.created("web"))) == (8, 8)


async def test_a_pod_goes_only_when_its_successor_has_been_ready_for_long_enough(shop):
    await run(shop, with_spec(web(), minReadySeconds=100))
    await asyncio.sleep(100)

    async with shop.kube.watch() as seen:
        rollout = await in_mid_move(shop, healthTimeoutSeconds=60)
        await asyncio.sleep(SLOW + 90)
        assert seen.removed("web") == []
        await rollout.succeeds()


async def test_a_successor_that_never_starts_costs_nothing(shop):
    [first] = await run(shop, web())
    shop.break_new_nodes()

    async with shop.kube.watch() as seen:
        ended = await (await shop.replace(healthTimeoutSeconds=60)).ended()

    assert (ended["error"]["code"], ended["disruption"]) == ("WorkloadUnhealthy", [])
    [kept] = await shop.kube.until_ready("web")
    assert kept["metadata"]["uid"] == first["metadata"]["uid"]
    assert seen.fewest_ready("web") == 1
    await shop.assert_every_pod_is_owned()


def refuse_releases(shop):
    shop.kube.nodes.admission.patch_webhook = lambda pod: "pods may not be edited"


@pytest.mark.parametrize("refuse", [refuse_successors, refuse_releases])
async def test_where_admission_refuses_pods_are_evicted_first_at_their_pace(shop, refuse):
    await run(shop, web(4))
    refuse(shop)

    async with shop.kube.watch() as seen:
        ended = await (await shop.replace()).succeeds(900)

    assert seen.fewest_ready("web") == 3
    assert ended["disruption"] == [
        {"workload": WEB, "wanted": 4, "lowestReady": 3, "secondsDown": 0}
    ]
    await shop.assert_every_pod_is_owned()


@pytest.mark.parametrize("refuse", [refuse_successors, refuse_releases])
async def test_a_refused_single_replica_waits_and_pauses_until_downtime_is_accepted(shop, refuse):
    await run(shop, web())
    refuse(shop)

    async with shop.kube.watch() as seen:
        rollout = await shop.replace(drainTimeoutSeconds=100)
        waiting = await rollout.waits_for("Downtime", "pods.example.com")
        assert (waiting["paused"], waiting["consent"]) == (False, ["Downtime"])
        assert (await rollout.pauses())["waitingCode"] == "Downtime"
        await shop.assert_every_pod_is_owned()
    assert seen.fewest_ready("web") == 1

    await shop.world.client.send("POST", f"{rollout.url}/resume", {"accept": [f"Downtime:{WEB}"]})
    [fell] = (await rollout.succeeds())["disruption"]
    assert (fell["lowestReady"], fell["secondsDown"]) == (0, pytest.approx(SLOW, abs=1))


async def test_a_quota_with_room_for_one_more_pod_still_lets_each_start_first(shop):
    other = deployment("other", 1, node_selector=TIER, ready_after=SLOW)
    shop.kube.nodes.place(other, shop.machines())
    await run(
        shop, with_spec(web(3, terminate_after=5), strategy={"rollingUpdate": {"maxSurge": 3}})
    )
    await shop.kube.delete(other)
    await shop.kube.apply(pod_quota(4))

    async with shop.kube.watch() as seen:
        await (await shop.replace(batchSize="100%")).succeeds(900)

    assert seen.fewest_ready("web") == 3


async def test_single_replicas_take_turns_at_a_quota(shop):
    shop.kube.nodes.place(deployment("api", 1, ready_after=SLOW), shop.machines()[:1])
    shop.kube.nodes.place(web(), shop.machines()[:1])
    await shop.kube.apply(pod_quota(3))

    async with shop.kube.watch() as seen:
        await (await shop.replace()).succeeds(900)

    assert (seen.fewest_ready("web"), seen.fewest_ready("api")) == (1, 1)


@pytest.mark.parametrize("kind", ["Service", "PodDisruptionBudget"])
async def test_a_pod_that_is_selected_by_its_hash_is_not_released(shop, kind):
    pods = await run(shop, web(2))
    by_hash = {TEMPLATE_HASH: facts.labels_of(pods[0])[TEMPLATE_HASH]}
    await shop.kube.apply(
        with_spec(service("web"), selector=by_hash)
        if kind == "Service"
        else with_spec(budget("web", max_unavailable=1), selector={"matchLabels": by_hash})
    )
    patches = []
    shop.kube.nodes.admission.patch_webhook = patches.append

    async with shop.kube.watch() as seen:
        await (await shop.replace()).succeeds()

    assert (patches, seen.fewest_ready("web")) == ([], 1)


async def test_a_successor_with_no_place_beside_its_pod_starts_after_it(shop):
    await shop.add_pool("zonal", size=2, availabilityZones=["1", "2"], nodeLabels={"tier": "z"})
    apart = deployment("web", 2, node_selector={"tier": "z"}, spec=apart_from("web", ZONE))
    await run(shop, apart)

    async with shop.kube.watch() as seen:
        await (await shop.replace("zonal")).succeeds()
        await (await shop.pools.post("zonal", "rollback")).succeeds()

    assert (seen.fewest_ready("web"), await shop.pools_running()) == (1, {"zonal"})


@pytest.mark.parametrize("way_back", ["tolerations", "nodeName"])
async def test_a_pod_whose_successors_land_on_its_own_node_is_tried_three_times(shop, way_back):
    node = shop.machines()[0]
    tolerant = {"tolerations": [{"operator": "Exists"}], "nodeSelector": {HOSTNAME: node}}
    await run(shop, web(spec=tolerant if way_back == "tolerations" else {"nodeName": node}))

    async with shop.kube.watch() as seen:
        await (await shop.replace(accept=["PodCannotMove"])).succeeds()

    # Two successors go before they are Ready. The third stays, and then the pod itself goes.
    assert (seen.fewest_ready("web"), len(seen.removed("web"))) == (1, 3)
    await shop.assert_every_pod_is_owned()


NEVER = [{"max_unavailable": 0}, {"min_available": "100%"}]


@pytest.mark.parametrize("never", NEVER)
@pytest.mark.parametrize("when", ["before its release", "after its release"])
async def test_a_budget_that_comes_to_say_never_keeps_the_pod(shop, never, when):
    await run(shop, web(2))
    if when == "after its release":
        rollout = await in_mid_move(shop, drainTimeoutSeconds=100)
    else:
        rollout = await shop.pause_at_canary(drainTimeoutSeconds=100)

    async with shop.kube.watch() as seen:
        await shop.kube.apply(budget("web", **never))
        await rollout.order("resume")
        await rollout.until(lambda op: op["paused"] and op["waitingCode"] == "DisruptionBudget")

    assert not any(each.evicted for each in seen.removed("web"))
    await shop.assert_every_pod_is_owned()


@pytest.mark.parametrize("never", NEVER)
async def test_once_such_a_budget_is_accepted_its_pods_start_first(shop, never):
    await run(shop, web(), budget("web", **never))

    async with shop.kube.watch() as seen:
        await (await shop.replace(accept=["BudgetNeverOpens"])).succeeds()

    assert (seen.fewest_ready("web"), await shop.pools_running()) == (1, {"webr2"})
