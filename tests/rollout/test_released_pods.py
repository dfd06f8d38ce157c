"""A pod that was released for its successor is never left without its owner."""

import asyncio

import pytest

from shared.workloads.objects import TEMPLATE_HASH
from tests.rollout.start_first import (
    in_mid_move,
    run,
    shop,
    web,
)
from tests.support.client import UNDRAINED, eventually
from tools.simulator.kubernetes import facts
from tools.simulator.kubernetes.manifests import (
    budget,
)

__all__ = ["shop"]
pytestmark = pytest.mark.virtual_time


async def test_a_pod_is_given_back_before_a_pause_and_moves_after_the_resume(shop):
    await run(shop, web())
    shop.break_new_nodes()

    async with shop.kube.watch() as seen:
        rollout = await shop.replace(healthTimeoutSeconds=60, onFailure="pause")
        await rollout.pauses()
        await shop.assert_every_pod_is_owned()
        shop.kube.never_ready_on = None
        await rollout.order("resume")
        await rollout.succeeds()

    assert (seen.fewest_ready("web"), await shop.pools_running()) == (1, {"webr2"})


ORDERS = {
    "pause": lambda shop, rollout: rollout.order("pause"),
    "cancel": lambda shop, rollout: rollout.order("cancel"),
    "rollback": lambda shop, rollout: shop.pools.post("web", "rollback"),
    "release": lambda shop, rollout: shop.pools.post("web", "release"),
    "delete": lambda shop, rollout: shop.pools.delete("web", headers=UNDRAINED),
}


@pytest.mark.parametrize("order", ORDERS)
async def test_a_pod_is_given_back_whatever_a_caller_interrupts_with(shop, order):
    [first] = await run(shop, web())
    shop.break_new_nodes()
    shop.refuse_deletes()
    rollout = await in_mid_move(shop)

    await ORDERS[order](shop, rollout)
    await asyncio.sleep(60)

    await shop.assert_every_pod_is_owned()
    assert facts.is_healthy(await shop.kube.get(first))


async def test_a_pod_is_given_back_before_a_delete_is_sent(shop):
    await run(shop, web())
    shop.break_new_nodes()
    await in_mid_move(shop)
    shop.world.simulator.seconds = 600

    await shop.pools.delete("web", headers=UNDRAINED)
    await eventually(lambda: shop.sent("DELETE"))

    await shop.assert_every_pod_is_owned()


async def test_a_pause_in_an_outage_gives_the_pod_back_once_kubernetes_answers(shop):
    await run(shop, web())
    shop.break_new_nodes()
    rollout = await in_mid_move(shop)

    shop.kube.nodes.down = True
    await rollout.order("pause")
    await asyncio.sleep(30)
    shop.kube.nodes.down = False
    await asyncio.sleep(120)

    assert (await rollout.operation())["paused"]
    await shop.assert_every_pod_is_owned()


@pytest.mark.parametrize("last_patch", [1, 2, 3, 4], ids=["mark", "release", "give back", "unmark"])
async def test_a_crash_after_any_patch_leaves_no_pod_without_its_owner(shop, last_patch):
    await run(shop, web(4))
    shop.break_new_nodes()
    cluster, patches = shop.kube.nodes, []

    def cut_off_after(pod):
        patches.append(pod)
        cluster.down |= len(patches) == last_patch

    cluster.admission.patch_webhook = cut_off_after
    async with shop.kube.watch() as seen:
        rollout = await shop.replace(healthTimeoutSeconds=30)
        await eventually(lambda: cluster.down)
        await asyncio.sleep(1)
        await shop.world.outage(5)
        await rollout.order("cancel")
        cluster.down = False
        await rollout.ended()

    assert seen.fewest_ready("web") == 4
    await shop.assert_every_pod_is_owned()


@pytest.mark.parametrize("replicas", [0, 2, 6])
async def test_a_scale_in_mid_move_is_followed(shop, replicas):
    await run(shop, web(4))

    async with shop.kube.watch() as seen:
        rollout = await in_mid_move(shop)
        await shop.kube.apply(web(replicas))
        await rollout.succeeds()

    assert seen.fewest_ready("web") == min(4, replicas)
    assert len(list(filter(facts.is_active, await shop.kube.pods("web")))) == replicas
    await shop.assert_every_pod_is_owned()


@pytest.mark.parametrize("replicas", [1, 4])
async def test_a_deploy_in_mid_move_leaves_no_old_version_serving(shop, replicas):
    await run(shop, web(replicas, ready_after=50))

    async with shop.kube.watch() as seen:
        rollout = await in_mid_move(shop)
        await shop.kube.apply(web(replicas, ready_after=1))
        await asyncio.sleep(30)
        versions = {
            facts.labels_of(each).get(TEMPLATE_HASH) for each in await shop.kube.pods("web")
        }
        await rollout.succeeds()

    assert len(versions) == 1
    assert seen.fewest_ready("web") == replicas
    await shop.assert_every_pod_is_owned()


async def test_a_released_pod_does_not_outlive_its_deployment(shop):
    await run(shop, web())
    rollout = await in_mid_move(shop)

    await shop.kube.delete(web())

    assert (await rollout.succeeds())["disruption"] == []
    assert await shop.kube.pods("web") == []


@pytest.mark.parametrize("order", [None, "cancel"])
async def test_one_that_its_budget_keeps_after_its_deployment_is_named_in_a_pause(shop, order):
    [first] = await run(shop, web(), budget("web", min_available=1))
    rollout = await in_mid_move(shop, drainTimeoutSeconds=60)

    await shop.kube.delete(web())
    if order:
        await rollout.order(order)

    paused = await rollout.pauses()
    assert paused["waitingCode"] == "UnmanagedPod"
    assert first["metadata"]["name"] in paused["waitingFor"]
    await shop.kube.delete(budget("web"))
    await rollout.order("resume")
    assert await rollout.ending() == ("Canceled" if order else "Succeeded")
    assert await shop.kube.pods("web") == []
