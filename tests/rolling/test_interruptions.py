"""Crashes, failures and callers' orders in the middle of a rolling update."""

import asyncio

import pytest

from tests.support.client import UNDRAINED
from tests.support.shop import TIER
from tools.simulator.faults import Fault
from tools.simulator.kubernetes.api import Api
from tools.simulator.kubernetes.errors import refusal
from tools.simulator.kubernetes.manifests import deployment, ref

pytestmark = pytest.mark.virtual_time

AUTOSCALER = ("enableAutoScaling", "minCount", "maxCount")
SOAK = {"batchSoakSeconds": 600}


def is_canceled(operation):
    return operation["status"] == "Canceled"


def is_paused(operation):
    return operation["paused"]


async def held_in_first_batch(web, **request):
    """One surge node is up, and the first machine is drained and soaking."""
    await web.run_app(replicas=3)
    update = await web.roll(SOAK, **request or {"instances": web.old[:2]})
    await update.waits_for("Soak")
    return update


@pytest.mark.parametrize("method", ["PUT", "POST"])
async def test_killed_between_a_write_and_its_record_it_does_not_write_twice(web, method):
    landed = asyncio.Event()
    web.world.simulator.inject(Fault(method, "agentPools/web", drop="reply", before=landed.set))
    web.cluster.seconds = 0.2
    update = await web.roll(instances=web.old[:1])
    await landed.wait()

    await web.world.start()
    await asyncio.sleep(web.world.lease_seconds + 1)
    await update.succeeds()

    assert (web.counts_sent(), web.removals()) == ([4], [web.old[:1]])
    await web.assert_whole()


async def test_cancel_in_a_batch_gives_back_the_surge_and_the_autoscaler(scaling_web):
    web = scaling_web
    await web.run_app(replicas=3)
    async with web.kube.watch() as seen:
        update = await held_in_first_batch(web)
        await update.order("cancel")
        await update.until(is_canceled)

    assert web.machines() == web.old
    assert [web.backend()[key] for key in AUTOSCALER] == [True, 2, 3]
    assert (seen.fewest_ready("web"), seen.lost_with_node) == (3, [])
    await web.assert_whole()


async def test_a_refused_delete_gives_back_the_surge_and_the_maximum_that_it_raised(scaling_web):
    web = scaling_web
    await held_in_first_batch(web)
    web.refuse_deletes()

    await (await web.pools.delete("web", headers=UNDRAINED)).until(
        lambda delete: delete["status"] == "Failed"
    )
    await web.all_ended()

    assert len(web.machines()) == 3
    assert [web.backend()[key] for key in AUTOSCALER] == [True, 2, 3]
    await web.assert_whole()


async def test_cancel_waits_for_a_surge_that_is_on_its_way_and_then_removes_it(web):
    web.cluster.hold("web")
    update = await web.roll(force=True)
    await update.waits_for("BackendWorking")

    await update.order("cancel")
    web.cluster.release()
    await update.until(is_canceled)

    assert web.machines() == web.old
    await web.assert_whole()


async def test_cancel_ends_it_while_the_backend_answers_every_surge_with_an_error(web):
    web.world.simulator.inject(Fault("PUT", "agentPools/web", status=503, times=None))
    update = await web.roll(force=True)
    await update.waits_for("BackendUnavailable")

    await update.order("cancel")
    await update.until(is_canceled)

    await web.assert_whole()


@pytest.mark.parametrize("late", [False, True])
async def test_a_surge_that_fails_on_quota_leaves_the_pool_as_it_was(scaling_web, late):
    web, aks = scaling_web, scaling_web.world.simulator.aks
    aks.vcpu_quota, aks.quota_fails_late = 1, late

    async with web.kube.watch() as seen:
        error = await (
            await web.roll({"accept": ["NotEnoughQuota"]}, force=True, maxUnavailable=1)
        ).fails()

    assert "Quota" in error["code"]
    assert (web.machines(), seen.cordoned) == (web.old, set())  # It never goes on without surge.
    assert [web.backend()[key] for key in AUTOSCALER] == [True, 2, 3]
    await web.assert_whole()


async def test_a_pool_that_someone_deletes_meanwhile_leaves_no_revision_behind(web):
    web.cluster.nodes_become_ready = False
    update = await web.roll(force=True)
    await update.waits_for("NodesNotReady")

    web.cluster.remove_pool(web.cluster.pools["web"])

    assert (await update.fails())["code"] == "ResourceNotFound"
    assert (await web.pools.client.get(f"{web.pools.path('web')}/revisions")).status == 404


async def test_a_surge_node_that_is_never_ready_is_removed_again(web):
    web.cluster.nodes_become_ready = False
    update = await web.roll(force=True, maxSurge=3)
    await update.waits_for("NodesNotReady")

    await asyncio.sleep(601)

    assert (await update.fails())["code"] == "NodesNotReady"
    assert (web.counts_sent(), web.machines()) == ([4], web.old)
    await web.assert_whole()


async def test_a_broken_node_that_is_not_being_replaced_holds_it_up_only_in_its_own_pool(web):
    system = next(iter(web.cluster.pools["system"].machines))
    web.cluster.edit_machine("system", system, ready=False)
    web.cluster.edit_machine("web", web.old[2], ready=False)
    update = await web.roll({"onFailure": "pause"}, instances=web.old[:1])
    await update.waits_for("NodesNotReady", web.old[2])
    await asyncio.sleep(601)
    await update.until(is_paused)
    assert web.world.simulator.writes() == []

    web.cluster.edit_machine("web", web.old[2], ready=True)
    await update.order("resume")

    await update.succeeds()


async def test_pods_that_do_not_start_on_the_new_machine_bring_the_old_one_back(web):
    await web.run_app(replicas=3)
    web.kube.never_ready_on = lambda labels: labels["kubernetes.io/hostname"] not in web.old

    error = await (await web.roll({"healthTimeoutSeconds": 3}, force=True)).fails()

    assert error["code"] == "WorkloadUnhealthy"
    assert web.machines() == web.old
    await web.kube.until_ready("web")
    await web.assert_whole()


async def test_a_removal_that_fails_pauses_and_resume_tries_it_again(web):
    def fail():
        web.cluster.fail_next("web", "InternalOperationError", "The machine is stuck.")

    web.world.simulator.inject(Fault("POST", "deleteMachines", before=fail))
    update = await web.roll(instances=web.old[:1])
    assert is_paused(await update.waits_for("Failure", "The machine is stuck."))

    await update.order("resume")

    await update.succeeds()
    assert web.old[0] not in web.machines()
    await web.assert_whole()


async def test_a_pause_lets_a_sent_write_end_and_starts_nothing_more(web):
    web.cluster.hold("web")
    update = await web.roll(instances=web.old[:1])
    await update.waits_for("BackendWorking")

    await update.order("pause")
    web.cluster.release()
    paused = await update.until(lambda op: op["phase"] == "AwaitingNodes")
    await (await web.pools.scale("web", 4)).succeeds()  # So a later step has certainly run.
    assert paused["waitingCode"] == "Paused"
    assert (len(web.machines()), web.removals()) == (5, [])

    await update.order("resume")
    await update.succeeds()
    await web.assert_whole(4)


async def test_get_shows_the_size_without_the_surge_and_an_increase_survives_cancel(web):
    update = await held_in_first_batch(web)
    await asyncio.sleep(31)  # The record of the pool is no longer fresh.
    assert (await web.pools.properties("web"))["count"] == 3

    await (await web.pools.scale("web", 4)).succeeds()
    assert len(web.machines()) == 5
    await update.order("cancel")

    await update.until(is_canceled)
    await web.assert_whole(4)


async def test_higher_autoscaling_bounds_overtake_it_and_hold_at_its_end(scaling_web):
    web = scaling_web
    update = await held_in_first_batch(web, instances=web.old[:1])
    await asyncio.sleep(31)

    await (await web.pools.patch("web", minCount=4, maxCount=9)).succeeds()
    assert len(web.machines()) == 5

    await asyncio.sleep(600)
    await update.succeeds()
    assert [web.backend()[key] for key in AUTOSCALER] == [True, 4, 9]
    await web.assert_whole(4)


@pytest.mark.parametrize("still_outdated", [True, False])
async def test_bounds_that_overtake_a_preflight_cut_short_hold_at_its_end(
    scaling_web, monkeypatch, still_outdated
):
    def unavailable(*_):
        raise refusal(503, "ServiceUnavailable", "etcd has no leader")

    web = scaling_web
    await web.annotate(web.old[0])
    with monkeypatch.context() as outage:
        outage.setattr(Api, "_patch", unavailable)
        update = await web.roll()
        await update.waits_for("KubernetesUnavailable")
        await (await web.pools.patch("web", minCount=4, maxCount=9)).succeeds()
        await asyncio.sleep(1)  # The try that follows the increase fails too.
    if not still_outdated:
        note = {"metadata": {"annotations": {"poolwright/needs-update": None}}}
        await web.kube.patch(ref("Node", web.old[0]), note)

    await update.succeeds()

    assert (web.old[0] in web.machines()) is not still_outdated
    assert [web.backend()[key] for key in AUTOSCALER] == [True, 4, 9]
    await web.assert_whole(4)


async def test_an_increase_that_fails_on_quota_does_not_take_the_update_with_it(web):
    aks = web.world.simulator.aks
    web.cluster.nodes_become_ready = False
    update = await web.roll(instances=web.old[:2])
    await update.waits_for("NodesNotReady")
    aks.vcpu_quota, aks.quota_fails_late = 100, True

    assert (await (await web.pools.scale("web", 90)).fails())["code"] == "QuotaExceeded"
    web.cluster.nodes_become_ready = True
    web.cluster.edit_machine("web", web.machines()[-1], ready=True)

    await update.succeeds()
    await web.assert_whole()


async def test_a_decrease_waits_for_its_end(web):
    update = await held_in_first_batch(web, instances=web.old[:1])

    decrease = await web.pools.scale("web", 2)
    assert (await decrease.operation())["phase"] == "Queued"
    await asyncio.sleep(600)

    await update.succeeds()
    await decrease.succeeds()
    assert (web.counts_sent(), len(web.machines())) == ([4], 2)


async def test_a_cancel_whose_pods_cannot_go_back_keeps_the_surge(racing_shop):
    shop = racing_shop
    first, second = shop.machines()
    await shop.kube.patch(ref("Node", second), {"spec": {"unschedulable": True}})
    rollout = {"pauseAfterCanary": True, "healthTimeoutSeconds": 60}
    update = await shop.post("rollingUpdate", rollout, instances=[first])
    await update.pauses()
    shop.kube.nodes.place(deployment("giant", cpu="64", node_selector=TIER), [first])

    await update.order("cancel")
    await asyncio.sleep(300)

    shown = await update.operation()
    assert (shown["paused"], "default/web" in shown["waitingFor"]) == (True, True)
    assert len(shop.machines()) == 3
