"""Machines and pods that come or go between a request and its turn, or its write."""

import asyncio

import pytest

from tests.providers.findings import warned
from tests.rollout.stacks.heads import (
    CANARY,
    KEEP,
    REPLACEMENTS,
    a_paused_rolling_update,
    assert_serves_with,
)
from tests.support.shop import TIER, running_shop
from tests.support.timing import MINUTE
from tools.simulator import Fault
from tools.simulator.kubernetes.manifests import deployment

pytestmark = pytest.mark.virtual_time


@pytest.mark.parametrize("procedure", ["replacement", "retirement"])
@pytest.mark.parametrize("write", [1, 2])
async def test_a_node_that_is_added_under_our_write_costs_no_machine_with_a_pod(
    world, small_kube, procedure, write
):
    shop = await running_shop(world, small_kube, "aro", size=4)
    shop.autoscale(1, 8)
    await shop.add_pool("spare", 2)
    old, writes = shop.machines(), []

    def autoscaler_adds_a_node():
        pods = [p for p in small_kube.nodes.objects("Pod") if p["spec"].get("nodeName") in old]
        if len(writes) + 1 == write:
            shop.cluster.add_machine("web")
        writes.append((bool(pods), len(shop.machines()), shop.sent("PATCH")[-1].body))

    world.simulator.inject(Fault("PATCH", "/web$", before=autoscaler_adds_a_node, times=None))
    moving = shop.replace(**KEEP) if procedure == "replacement" else shop.post("retire", KEEP)
    await (await moving).succeeds()

    assert len(writes) >= write
    for has_pods, machines, body in writes:
        most = body.get("replicas") or body.get("autoscaling", {}).get("max_replica", machines)
        assert most >= machines or not has_pods
    assert shop.bounds("web") is None
    await (await shop.pools.post("web", "rollback")).succeeds()
    assert shop.bounds("web") == (1, 8)


@pytest.mark.parametrize("action", ["shrink", "rollingUpdate"])
@pytest.mark.parametrize("ahead", [*REPLACEMENTS, a_paused_rolling_update])
async def test_a_named_machine_that_has_been_replaced_by_its_turn_blocks_it(aks, ahead, action):
    old = aks.machines()
    let_go = await ahead(aks)
    named = await aks.post(action, instances=old[-1:])

    await let_go()
    error = await named.fails(60 * MINUTE)

    assert error["code"] == "RolloutBlocked"
    assert [detail["code"] for detail in error["details"]] == ["UnknownInstance"]
    assert old[-1] in error["details"][0]["message"]
    await assert_serves_with(aks, 4)


@pytest.mark.parametrize("procedure", ["replacement", "retirement"])
async def test_pods_that_tolerate_the_cordon_and_stay_are_reported(either, procedure):
    shop, old = either, either.machines()
    old_nodes = {"key": "kubernetes.io/hostname", "operator": "In", "values": old}
    preferred = [{"weight": 100, "preference": {"matchExpressions": [old_nodes]}}]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    tolerant = {"tolerations": [{"operator": "Exists"}], "spec": {"affinity": affinity}}
    await shop.run_app("clingy", 2, ready_after=0, **tolerant)
    if procedure == "retirement":
        await shop.add_pool("spare", 1)

    moving = shop.replace(**KEEP) if procedure == "replacement" else shop.post("retire", KEEP)
    done = await (await moving).succeeds(60 * MINUTE)

    assert "web" in await shop.pools_running("clingy")
    said = [event["message"] for event in done["events"]]
    assert "PodsLeftBehind" in warned(done)
    assert any("PodsLeftBehind" in each and "default/clingy" in each for each in said)
    assert not any("have left" in each for each in said)


async def test_pods_that_have_all_left_are_not_reported(either):
    assert "PodsLeftBehind" not in warned(await (await either.replace()).succeeds())


@pytest.mark.parametrize("later", ["a label", "a tag", "a queued label"])
async def test_a_later_write_does_not_finish_a_failed_scale_down_undrained(aks, later):
    old = aks.machines()
    aks.cluster.hold("web")
    aks.cluster.fail_next("web", "InternalOperationError", "A machine is stuck.")
    decrease = await aks.pools.scale("web", 2)
    write = await aks.label() if "queued" in later else None
    aks.cluster.release()
    await decrease.fails()
    assert aks.machines() == old

    write = write or await (aks.label() if "label" in later else aks.pools.patch("web", tags=TIER))
    await write.succeeds()

    assert aks.machines() == old


@pytest.mark.parametrize("order", ["resume", "cancel"])
async def test_a_shrink_keeps_the_bounds_and_machines_that_someone_has_added(aks, order):
    aks.autoscale(1, 5)
    shrink = await aks.post("shrink", CANARY, instances=aks.machines()[:1])
    await shrink.waits_for("Canary")
    aks.autoscale(1, 10)
    for _ in range(4):
        aks.cluster.add_machine("web")

    await shrink.order(order)
    await shrink.ended()

    assert (aks.bounds("web"), len(aks.machines())) == ((1, 10), 7 if order == "resume" else 8)


@pytest.mark.parametrize("seconds", [52, 54, 55])
async def test_a_lost_removal_that_lapses_under_a_step_is_not_sent_again_unproved(aks, seconds):
    aks.world.simulator.inject(Fault("POST", "deleteMachines", drop="request"))
    shrink = await aks.post("shrink", count=3)
    await shrink.waits_for("LostReply")
    await asyncio.sleep(seconds)
    aks.world.simulator.inject(Fault("GET", "agentPools/web$", delay=5, times=None))

    await shrink.order("cancel")

    assert ((await shrink.ended())["status"], len(aks.machines())) == ("Canceled", 4)


@pytest.mark.parametrize("procedure", ["replacement", "keepName", "retirement"])
async def test_a_node_that_joins_and_takes_a_pod_after_the_drain_is_drained_too(either, procedure):
    shop, settings = either, KEEP | {"keepName": procedure == "keepName"}
    if procedure == "retirement":
        await shop.add_pool("spare", 2)
    stalled = shop.world.stall_after_saving(lambda op: op["phase"] == "Finishing", 10)
    moving = await (
        shop.post("retire", KEEP) if procedure == "retirement" else shop.replace(**settings)
    )
    await stalled
    late = shop.cluster.add_machine("web")
    shop.kube.nodes.place(deployment("late", 1, node_selector=TIER, ready_after=0), [late])

    await moving.succeeds(60 * MINUTE)

    hosts = {pod["spec"]["nodeName"] for pod in await shop.kube.pods("late")}
    assert len(hosts) == 1
    assert late not in hosts


async def test_so_is_one_that_joins_in_the_place_of_another(aks):
    stalled = aks.world.stall_after_saving(lambda op: op["phase"] == "Finishing", 10)
    moving = await aks.replace(**KEEP)
    await stalled
    aks.cluster.remove_machines(aks.cluster.pools["web"], aks.machines()[:1])
    late = aks.cluster.add_machine("web")
    aks.kube.nodes.place(deployment("late", 1, node_selector=TIER, ready_after=0), [late])

    await moving.succeeds(60 * MINUTE)

    assert await aks.pools_running("late") == {"webr2"}
