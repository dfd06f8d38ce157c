"""A proof of emptiness that cannot see does not pass."""

import asyncio

import pytest

from tests.support.shop import TIER, open_racing_shop
from tests.support.timing import HOUR, MINUTE
from tools.simulator import Fault
from tools.simulator.kubernetes.manifests import deployment, pod, ref

pytestmark = pytest.mark.virtual_time


async def test_a_machine_that_has_lost_its_node_holds_up_the_prune(either_small_shop):
    shop = either_small_shop
    await (await shop.replace(drainTimeoutSeconds=120)).succeeds()
    machine = next(iter(shop.cluster.pools["web"].machines))
    shop.cluster.edit_machine("web", machine, joined=False)

    prune = await shop.pools.post("web", "prune")

    assert (await prune.pauses(HOUR))["waitingCode"] == "NodeMissing"
    assert shop.backend_pools() == ["web", "webr2"]

    shop.cluster.edit_machine("web", machine, joined=True)
    await shop.pools.post("web", "prune")
    await prune.succeeds()


async def test_a_new_pool_whose_machines_never_joined_is_still_removed(either_small_shop):
    shop = either_small_shop
    shop.cluster.nodes_join = False

    error = await (await shop.replace(healthTimeoutSeconds=60)).fails(HOUR)

    assert error["code"] == "NodesNotReady"
    await asyncio.sleep(MINUTE)
    await shop.assert_only("web")


@pytest.mark.parametrize("slip", ["a pod lands", "someone uncordons it"])
async def test_a_machine_is_proved_empty_afresh_before_each_try_to_remove_it(racing_shop, slip):
    shop, kubernetes = racing_shop, racing_shop.kube.nodes
    machine, was_cordoned = shop.machines()[0], []

    def slip_in():
        if slip == "a pod lands":
            kubernetes.place(deployment("stray", node_selector=TIER), [machine])
        else:
            kubernetes.apply(ref("Node", machine) | {"spec": {"unschedulable": None}})

    def note_cordon():
        (node,) = [n for n in kubernetes.objects("Node") if n["metadata"]["name"] == machine]
        was_cordoned.append(node["spec"].get("unschedulable"))

    throttled = {"status": 429, "headers": {"Retry-After": "20"}}
    shop.world.simulator.inject(Fault("POST", "deleteMachines", before=slip_in, **throttled))
    shop.world.simulator.inject(Fault("POST", "deleteMachines", before=note_cordon, times=None))
    async with shop.kube.watch() as seen:
        update = await shop.post("rollingUpdate", {"drainTimeoutSeconds": 60}, instances=[machine])
        if slip == "a pod lands":
            assert "stray" in (await update.pauses())["waitingFor"]
            await update.order("resume")
        await update.succeeds()

    assert (was_cordoned, seen.lost_with_node) == ([True], [])
    assert machine not in shop.machines()


@pytest.mark.parametrize("is_stuck", [False, True])
async def test_a_pool_canceled_in_mid_create_leaves_no_node_open(world, small_kube, is_stuck):
    shop = await open_racing_shop(world, small_kube, "aro")
    world.simulator.seconds, nodes_at_delete = 10 * MINUTE, []

    def count():
        nodes_at_delete.append(len(shop.machines("webr2")))

    world.simulator.inject(Fault("DELETE", "webr2$", before=count))
    rollout = await shop.replace(healthTimeoutSeconds=MINUTE if is_stuck else HOUR)
    await asyncio.sleep(30)
    await rollout.order("cancel")
    await shop.kube.until(lambda: asyncio.sleep(0, nodes_at_delete), "the delete", HOUR)
    assert nodes_at_delete == [0 if is_stuck else 2]
    if is_stuck:
        shop.cluster.add_machine("webr2")
    await asyncio.sleep(MINUTE)

    nodes = await shop.nodes_of("webr2")
    assert {node["spec"].get("unschedulable") for node in nodes} == {True}
    assert await rollout.ending(HOUR) == "Canceled"


@pytest.mark.parametrize("move", ["replace", "retire"])
async def test_a_move_does_not_succeed_with_a_pod_on_a_machine_that_lost_its_node(
    either_small_shop, move
):
    shop, settings = either_small_shop, {"pauseAfterCanary": True, "retainSeconds": None}
    await shop.add_pool("spare", 2)
    moving = await (shop.replace(**settings) if move == "replace" else shop.post(move, settings))
    await moving.waits_for("Canary")
    lost = shop.machines()[0]
    shop.cluster.edit_machine("web", lost, joined=False)
    await shop.kube.apply(bare := pod("bare", node=lost))

    await moving.order("resume")

    waiting = await moving.waits_for("PodRemains")
    assert f"default/bare is bound to node {lost}" in waiting["waitingFor"]
    await shop.kube.delete(bare)
    await moving.succeeds()


async def test_nor_if_the_pool_has_grown_since_its_preflight(either_small_shop):
    shop = either_small_shop
    shop.autoscale(1, 5)
    shop.cluster.hold()
    moving = await shop.replace(pauseAfterCanary=True)
    await moving.reaches("Provisioning")
    shop.cluster.add_machine("web")
    shop.cluster.release()
    await moving.waits_for("Canary")
    shop.cluster.edit_machine("web", lost := shop.machines()[0], joined=False)
    await shop.kube.apply(pod("bare", node=lost))

    await moving.order("resume")

    await moving.waits_for("PodRemains")


async def test_a_pod_on_a_lost_node_of_another_pool_holds_no_move_on_aks(small_shop):
    shop = small_shop
    moving = await shop.pause_at_canary()
    shop.cluster.edit_machine("web", shop.machines()[0], joined=False)
    await shop.kube.apply(pod("bare", node="elsewhere"))

    await moving.order("resume")

    await moving.succeeds()


async def test_a_node_that_outlasts_its_machine_hides_no_lost_one(either_small_shop):
    shop = either_small_shop
    moving = await shop.pause_at_canary()
    node, *_ = await shop.nodes_of("web")
    labels = node["metadata"]["labels"]
    await shop.kube.apply(node | {"metadata": {"name": "left", "labels": labels}, "spec": {}})
    shop.cluster.edit_machine("web", lost := shop.machines()[0], joined=False)
    await shop.kube.apply(pod("bare", node=lost))

    await moving.order("resume")

    await moving.waits_for("PodRemains", lost)
