"""A DELETE among other things that happen to its pool."""

import asyncio
from functools import partial

import pytest

from tests.gates.endpoints import webhook
from tests.guard.consent import blockers
from tests.support.client import UNDRAINED, eventually
from tests.support.shop import QUICK, TIER, running_shop
from tests.support.shown import Asked
from tests.support.timing import HOUR, MINUTE
from tools.simulator import Fault
from tools.simulator.kubernetes.manifests import deployment, pod

pytestmark = pytest.mark.virtual_time


async def test_it_leaves_alone_a_foreign_pool_that_has_taken_a_revisions_name(shop):
    await (await shop.replace()).succeeds()
    shop.cluster.remove_pool(shop.cluster.pools["web"])
    await shop.add_pool("web", 1)
    shop.kube.nodes.place(deployment("theirs", 1, node_selector=TIER), shop.machines())
    await shop.kube.until_ready("theirs")

    await (await shop.pools.delete("web")).succeeds()

    assert (shop.backend_pools(), await shop.marked_nodes()) == (["spare", "web"], [])
    assert await shop.pools_running("theirs") == {"web"}


async def test_kubernetes_that_is_down_blocks_it_soon_with_a_retained_revision_too(shop):
    await (await shop.replace()).succeeds()
    shop.kube.nodes.down = True

    ended = await (await shop.pools.delete("web")).ended(10 * MINUTE)

    assert (blockers(ended["error"]), ended["consent"]) == (["NoKubernetesAccess"], ["Undrained"])


async def test_it_needs_no_kubernetes_for_a_pool_that_has_already_gone(shop):
    await shop.pools.get("web")
    shop.cluster.remove_pool(shop.cluster.pools["web"])
    shop.kube.nodes.down = True

    await (await shop.pools.delete("web")).succeeds(10 * MINUTE)


async def test_it_gives_back_a_pod_that_it_released_on_a_retired_pool(shop):
    await (await shop.post("retire")).succeeds()
    shop.kube.nodes.place(deployment("late", 1, node_selector=TIER), shop.machines()[:1])
    await shop.kube.until_ready("late")
    shop.kube.never_ready_on = lambda labels: "spare" in labels.values()
    delete = await shop.pools.delete("web")
    await shop.kube.until(shop.released_pods, "a released pod")

    await delete.order("cancel")

    assert await delete.ending() == "Canceled"
    await shop.assert_every_pod_is_owned()


async def test_a_pod_that_a_rollout_has_released_does_not_block_it(shop):
    shop.break_new_nodes()
    rollout = await shop.replace()
    await shop.kube.until(shop.released_pods, "a released pod")

    async with shop.kube.watch() as seen:
        await (await shop.pools.delete("web")).succeeds(HOUR)

    assert (await rollout.ending(), seen.fewest_ready("web")) == ("Canceled", 2)
    await shop.assert_every_pod_is_owned()


@pytest.mark.parametrize("way", ["prune", "release"])
async def test_one_that_is_held_does_not_outlive_its_pool(world, shop, way):
    await (await shop.post("retire")).succeeds()
    await world.start(policies=[{"secondApprover": True}])
    world.simulator.seconds = 30
    other = await shop.pools.post("web", way)
    delete = await shop.pools.delete("web")

    await other.succeeds()

    assert await delete.ending(MINUTE) == ("Succeeded" if way == "prune" else "Canceled")


async def test_a_cancel_during_its_preflight_drops_nothing(world, shop):
    rollout = await shop.pause_at_canary()
    world.simulator.inject(Fault("GET", "agentPools$", delay=5))
    delete = await shop.pools.delete("web")
    await asyncio.sleep(2)

    await delete.order("cancel")

    assert (await delete.ending(), (await rollout.operation())["status"]) == (
        "Canceled",
        "InProgress",
    )


async def test_a_pod_that_lands_on_an_empty_pool_meanwhile_is_judged(shop):
    await shop.add_pool("late", 1)
    shop.world.simulator.inject(Fault("GET", "agentPools/late/machines", delay=5, times=None))
    delete = await shop.pools.delete("late")
    await delete.reaches("Removing")

    await shop.kube.apply(pod("loose", node=shop.machines("late")[0]))

    assert blockers(await delete.fails(HOUR)) == ["UnmanagedPod"]
    assert await shop.marked_nodes() == []


async def test_unlike_it_a_repeated_count_says_that_undrained_does_not_reach_the_first(shop):
    await shop.attach_volume()
    first = await shop.pools.scale("web", 0)
    stuck = await first.waits_for("VolumeAttached")

    again = await (await shop.pools.scale("web", 0, headers=UNDRAINED)).operation()

    (warning,) = [e["message"] for e in again["events"] if "Undrained" in e["message"]]
    assert stuck["name"] in warning


@pytest.mark.parametrize("accept", [[], ["Undrained"]])
async def test_it_waits_for_its_window_and_holds_nothing_up_meanwhile(shop, world, accept):
    window = {"cron": f"0 {(world.clock().hour + 3) % 24} * * *", "minutes": 30}
    asked = Asked(shop.pools, "DELETE", {"rollout": {"window": window, "accept": accept}})
    plan = await asked.plan()
    deleting = await asked.send(plan)
    await deleting.waits_for("Window")
    await (await shop.label()).succeeds()

    assert plan["nextOpening"]
    tagging = await Asked(shop.pools, "PATCH", {"properties": {"tags": TIER}}).plan()
    assert (await deleting.operation())["name"] in " ".join(tagging["notes"])
    assert (await asked.send(plan)).url == deleting.url
    assert (shop.sent("DELETE"), await shop.marked_nodes()) == ([], [])
    await deleting.succeeds(4 * HOUR)
    assert shop.backend_pools() == ["spare"]


async def test_one_with_no_window_takes_the_place_of_one_that_waits(shop):
    rollout = {"window": {"cron": "0 0 29 2 *", "minutes": 30}}
    waiting = await shop.pools.delete("web", body={"rollout": rollout})
    await waiting.waits_for("Window")

    await (await shop.pools.delete("web")).succeeds(HOUR)

    assert await waiting.ending() == "Canceled"


async def test_one_that_waits_spares_the_next_pool_of_that_name(shop, world):
    window = {"cron": f"0 {(world.clock().hour + 3) % 24} * * *", "minutes": 30}
    waiting = await shop.pools.delete("spare", body={"rollout": {"window": window}})
    await waiting.waits_for("Window")
    shop.cluster.remove_pool(shop.cluster.pools["spare"])
    await asyncio.sleep(10 * MINUTE)

    await (await shop.pools.put("spare")).succeeds()

    assert await waiting.ending(4 * HOUR) == "Canceled"
    assert shop.backend_pools() == ["spare", "web"]


async def test_its_own_gate_can_stop_it(shop, endpoints):
    endpoints.answers["checks"] = 409

    deleting = await shop.pools.delete("web", body={"rollout": {"gates": [webhook(failures=1)]}})

    assert (await deleting.fails())["code"] == "GateFailed"
    assert (await shop.pools_running(), await shop.marked_nodes()) == ({"web"}, [])


@pytest.mark.parametrize(("order", "left"), [("resume", ["spare"]), ("cancel", ["spare", "web"])])
async def test_with_a_rollout_it_can_pause(shop, order, left):
    deleting = await shop.pools.delete("web", body={"rollout": QUICK | {"pauseAfterCanary": True}})
    await deleting.waits_for("Canary")

    await deleting.order(order)
    await shop.all_ended()

    assert (shop.backend_pools(), await shop.marked_nodes()) == (left, [])


async def test_it_is_no_204_while_another_is_open_for_a_pool_that_was_never_made(world, shop):
    world.deployment.silent = {"feed", "queue", "timer"}
    create = await shop.pools.put("jobs")
    first = await shop.pools.delete("jobs")
    await create.order("cancel")
    await create.ended()

    second = await shop.pools.delete("jobs", headers=UNDRAINED)
    world.deployment.silent = set()

    await second.succeeds()
    assert (await first.ended())["status"] == "Canceled"


async def test_an_autoscaler_that_is_slow_to_stop_gets_one_write(world, small_kube):
    shop = await running_shop(world, small_kube, "aro")
    await shop.add_pool("spare", 1)
    shop.autoscale(1, 2)
    shop.cluster.hold("web")
    delete = await shop.pools.delete("web")
    await eventually(lambda: shop.sent("PATCH"))
    await asyncio.sleep(MINUTE)

    shop.cluster.release("web")

    await delete.succeeds()
    assert len(shop.sent("PATCH")) == 1


async def test_bounds_that_could_not_be_put_back_outlast_a_write_that_is_refused(world, small_kube):
    shop = await running_shop(world, small_kube, "aro")
    await shop.add_pool("spare", 1)
    shop.autoscale(1, 4)
    fail = partial(shop.cluster.fail_next, "web", "InternalOperationError", "It is stuck.")
    world.simulator.inject(Fault("DELETE", before=fail))
    await (await shop.pools.delete("web")).fails()
    await (await shop.pools.patch("web", **shop.autoscaling(1, 3))).fails()
    assert shop.bounds("web") == (2, 4)

    await (await shop.replace()).succeeds()

    assert shop.bounds("webr2") == (1, 4)


async def test_it_ends_if_a_create_lands_late_and_there_proves_to_be_no_kubeconfig(world, aks):
    world.simulator.inject(Fault("PUT", drop="request"))
    await (await aks.create("web")).waits_for("LostReply")
    world.simulator.inject(Fault("POST", "Credential", status=503, times=None))
    delete = await aks.delete("web")
    await delete.until(lambda operation: operation["phase"] == "Removing")

    aks.add_existing("web")
    world.simulator.clear_faults()

    assert blockers(await delete.fails()) == ["NoKubernetesAccess"]
    await (await aks.delete("web")).succeeds()


async def test_a_delete_that_is_held_cancels_nothing_and_refuses_no_write(world, shop, endpoints):
    rollout = await shop.pause_at_canary()
    await world.start(policies=[{"gates": [webhook()]}])
    endpoints.answers["checks"] = 503
    delete = await shop.pools.delete("web")
    await delete.waits_for("Gate")

    await (await shop.pools.scale("web", 3)).succeeds()
    assert (await shop.pools.delete("web")).url == delete.url
    endpoints.answers["checks"] = 409

    assert (await delete.fails())["code"] == "GateFailed"
    assert (await rollout.operation())["paused"]


async def test_a_delete_in_mid_replacement_drains_every_revision(shop):
    shop.autoscale(1, 4)
    rollout = await shop.pause_at_canary()

    async with shop.kube.watch() as seen:
        await (await shop.pools.delete("web")).succeeds()

    assert (await rollout.ending(), shop.backend_pools()) == ("Canceled", ["spare"])
    assert (seen.fewest_ready("web"), seen.lost_with_node) == (2, [])
    await asyncio.sleep(MINUTE)
    assert (await shop.pools.get("web")).status == 404


async def test_a_delete_that_fails_restores_the_autoscaler(shop):
    shop.autoscale(1, 4)
    shop.refuse_deletes()

    await (await shop.pools.delete("web")).fails()

    assert (shop.bounds("web"), await shop.marked_nodes()) == ((1, 4), [])
    assert not shop.cluster.pools["web"].fields.get("tags")


async def test_a_delete_with_more_consent_takes_the_place_of_one_that_is_stuck(shop):
    await shop.attach_volume()
    first = await shop.pools.delete("web")
    await first.waits_for("VolumeAttached")

    path = f"{shop.pools.path('web')}?ignore-pod-disruption-budget=true"
    done = await (await shop.pools.client.send("DELETE", path)).succeeds()

    assert (await first.ending(), done["request"]["accept"]) == ("Canceled", ["Undrained"])
    assert shop.backend_pools() == ["spare"]


async def test_of_two_pools_that_need_each_other_only_one_is_deleted(shop):
    both = [await shop.pools.delete(name) for name in ("web", "spare")]

    async with shop.kube.watch() as seen:
        endings = sorted([await each.ending() for each in both])

    assert (endings, seen.fewest_ready("web")) == (["Failed", "Succeeded"], 2)


async def test_the_last_system_pool_is_only_a_warning(shop):
    path = f"{shop.pools.path('system')}/plan?method=DELETE"

    planned = (await shop.pools.client.send("POST", path)).body

    assert planned["blockers"] == []
    assert [warning["code"] for warning in planned["warnings"]] == ["LastSystemPool"]
