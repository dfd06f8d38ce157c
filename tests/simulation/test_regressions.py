"""Faults that seeds have found, each staged directly, since seeds shift as the code changes."""

import asyncio
import json

import pytest

from shared.store.protocol import Conflict
from tests.simulation.sites import SIZES, TIER, AksSite, AroSite, is_paused
from tests.simulation.stage import Stage, in_virtual_time, on_both
from tests.simulation.virtual_time import epoch
from tests.simulation.weather import Fate, Service
from tools.simulator.kubernetes import Kubernetes, manifests
from tools.simulator.wire import Response


@on_both
@in_virtual_time
async def test_a_replacement_asked_for_twice_is_canceled_with_the_first(kind):
    stage = Stage(kind)
    first, second = await stage.replace(), await stage.replace(retainSeconds=0)

    await stage.order(first, "cancel")

    assert await stage.ending(second) == "Canceled"
    assert SIZES[1] not in [pool.size.name for pool in stage.site.cluster.pools.values()]


@on_both
@in_virtual_time
async def test_a_write_left_in_the_queue_of_a_canceled_create_is_not_taken_for_a_pool(kind):
    stage = Stage(kind)
    stage.weather.deliveries = list  # No worker starts.
    create = await stage.create("jobs")
    await stage.patch("jobs", stage.site.count(2))
    await stage.order(create, "cancel")

    assert (await stage.patch("jobs", stage.site.serial(1))).status == 404
    assert (await stage.create("jobs")).status == 201


@on_both
@pytest.mark.parametrize("verb", ["delete", "patch"])
@in_virtual_time
async def test_an_instance_whose_reads_lag_does_not_deny_a_pool_that_was_just_accepted(kind, verb):
    stage = Stage(kind)
    stage.weather.deliveries = list
    one, other = stage.deployment.instances
    stage.use_only(one)
    await stage.deployment.send("GET", stage.site.path())
    await asyncio.sleep(5)
    await stage.create("jobs")

    stage.use_only(other)
    stage.weather.lag = lambda: 2
    sent = stage.delete("jobs") if verb == "delete" else stage.patch("jobs", stage.site.count(2))

    assert (await sent).operation


@on_both
@pytest.mark.parametrize("phase", ["AwaitingNodes", "Draining", "Finishing"])
@in_virtual_time
async def test_a_worker_that_wakes_after_another_finished_its_rollout_marks_no_node(kind, phase):
    stage = Stage(kind)
    stage.stall_after_saving(lambda operation: operation["phase"] == phase, 600)

    assert await stage.ending(await stage.replace()) == "Succeeded"
    marks = stage.marks()
    await asyncio.sleep(700)

    assert stage.has_stalled
    assert stage.marks() == marks


@in_virtual_time
async def test_a_worker_that_stalls_in_its_claim_does_not_act_on_a_record_that_has_moved_on(caplog):
    stage = Stage(AksSite)
    rollout = await stage.replace()
    await stage.until(lambda: "webr2" in stage.site.cluster.pools)
    stage.stall_after_saving(lambda op: op["lease"] and op["controls"]["cancel"], 600)

    await stage.order(rollout, "cancel")

    assert await stage.ending(rollout) == "Canceled"
    await asyncio.sleep(700)
    assert stage.has_stalled
    assert "fault" not in caplog.text


@on_both
@pytest.mark.parametrize("stall", [40, 600])
@in_virtual_time
async def test_a_prune_that_wakes_after_a_rollback_does_not_cordon_the_serving_nodes(kind, stall):
    stage = Stage(kind)
    stage.stall_after_saving(lambda op: op["kind"] == "Prune" and op["lease"], stall)
    await stage.replace(retainSeconds=30)
    await stage.until(lambda: stage.has_stalled)

    rollback = await stage.deployment.send("POST", stage.site.path("web") + "/rollback")
    assert await stage.ending(rollback) == "Succeeded"
    await asyncio.sleep(stall)

    assert not any(node["spec"].get("unschedulable") for node in stage.site.nodes_of("web"))


@on_both
@pytest.mark.parametrize("stall", [10, 25, 40])
@in_virtual_time
async def test_a_create_that_is_sent_late_and_is_slow_to_land_does_not_outlive_a_delete(
    kind, stall
):
    stage = Stage(kind)
    stage.weather.flight = lambda: 30

    def crash_as_it_leaves(instance, service, is_write):
        if service is Service.BACKEND and is_write:
            stage.deployment.crash(instance)
            return Fate.LATE
        return Fate.FINE

    stage.weather.fate = crash_as_it_leaves
    stage.stall_after_saving(lambda operation: operation["attempts"], stall)
    await stage.create("jobs")
    await asyncio.sleep(stall + 1)
    del stage.weather.fate

    assert await stage.ending(await stage.delete("jobs")) == "Succeeded"
    await asyncio.sleep(120)
    assert "jobs" not in stage.site.cluster.pools


@in_virtual_time
async def test_an_increase_during_a_removal_whose_reply_was_lost_orders_no_extra_machine():
    stage = Stage(AksSite)
    body = {"force": True, "rollout": {"batchSoakSeconds": 0}}
    backend, crashed = stage.deployment.backend, []

    async def crash_on_the_last_removal(request):
        pool = stage.site.cluster.pools["web"]
        if request.path.endswith("deleteMachines") and pool.machines_made == 4:
            for instance in list(stage.deployment.instances):
                stage.deployment.crash(instance)
                crashed.append(instance)
        return await backend(request)

    stage.deployment.backend = crash_on_the_last_removal
    update = await stage.deployment.send("POST", stage.site.path("web") + "/rollingUpdate", body)
    await stage.until(lambda: crashed)

    await stage.patch("web", stage.site.count(3))

    assert await stage.ending(update) == "Succeeded"
    assert len(stage.site.cluster.pools["web"].machines) == 3


@pytest.mark.parametrize("orders", ["cancel", "release", "cancel and release"])
@in_virtual_time
async def test_a_freeze_that_takes_minutes_to_show_is_still_undone(orders):
    stage = Stage(AroSite)
    cluster = stage.site.cluster
    cluster.edit_pool("web", **stage.site.autoscaler(1, 4))
    cluster.hold("web")
    last = await stage.replace(pauseAfterCanary=True)
    await stage.until(lambda: is_paused(stage.operation(last)))

    if "cancel" in orders:
        await stage.order(last, "cancel")
        await asyncio.sleep(3)
    if "release" in orders:
        last = await stage.deployment.send("POST", stage.site.path("web") + "/release")
    await asyncio.sleep(600)
    cluster.release()

    assert await stage.ending(last) != "Failed"
    await asyncio.sleep(60)
    stage.deployment.simulator.tick()
    assert stage.site.bounds_of("web") == (1, 4)
    assert "poolwright" not in str(cluster.pool_body("web"))


@on_both
@in_virtual_time
async def test_a_write_that_a_rollback_overtakes_does_not_bring_back_what_it_only_repeated(kind):
    stage = Stage(kind)
    assert await stage.ending(await stage.replace()) == "Succeeded"
    await stage.patch("web", stage.site.count(3))
    repeat = await stage.replace()

    rollback = await stage.deployment.send("POST", stage.site.path("web") + "/rollback")

    assert [await stage.ending(each) for each in (rollback, repeat)] == ["Succeeded"] * 2
    assert sum(len(stage.kubernetes.pods_on(n)) for n in stage.site.cluster.pools["web"].machines)
    assert any("Ignored" in event["message"] for event in stage.operation(repeat)["events"])


@pytest.mark.parametrize("slip", ["a pod lands", "someone uncordons it"])
@in_virtual_time
async def test_a_machine_is_proved_empty_afresh_before_each_try_to_remove_it(slip):
    stage = Stage(AksSite)
    kubernetes, backend = stage.kubernetes, stage.deployment.backend
    machine, removed = min(stage.site.cluster.pools["web"].machines), []

    async def throttle_the_first_removal(request):
        if request.path.endswith("deleteMachines"):
            stage.deployment.backend = backend
            if slip == "a pod lands":
                kubernetes.place(manifests.deployment("stray", node_selector=TIER), [machine])
            else:
                kubernetes.cordon(machine, False)
            return Response(429, {"Retry-After": "20"})
        return await backend(request)

    def note_removal(name):
        node = next(each for each in kubernetes.objects("Node") if each["metadata"]["name"] == name)
        removed.append((name, node["spec"].get("unschedulable"), kubernetes.pods_on(name)))

    stage.deployment.backend, kubernetes.before_removal = throttle_the_first_removal, note_removal
    body = {"instances": [machine], "rollout": {"batchSoakSeconds": 0, "drainTimeoutSeconds": 60}}
    update = await stage.deployment.send("POST", stage.site.path("web") + "/rollingUpdate", body)
    if slip == "a pod lands":
        await stage.until(lambda: is_paused(stage.operation(update)) or removed)
        assert "stray" in stage.operation(update)["waitingFor"]
        await stage.order(update, "resume")

    assert await stage.ending(update) == "Succeeded"
    assert removed == [(machine, True, [])]


@on_both
@in_virtual_time
async def test_no_operation_is_accepted_on_a_cluster_whose_first_record_was_not_stored(kind):
    stage = Stage(kind)
    stage.use_only(stage.deployment.instances[0])
    database, refusals = stage.deployment.database, iter(range(2))
    commit = database.commit

    def refuse_the_cluster_twice(puts, removes):
        if any(each.id == "cluster" for each in puts) and next(refusals, None) is not None:
            raise Conflict("injected")
        return commit(puts, removes)

    database.commit = refuse_the_cluster_twice

    assert await stage.ending(await stage.create("jobs")) == "Succeeded"


@on_both
@in_virtual_time
async def test_a_rollout_whose_failed_preflight_passes_later_is_still_undone_on_a_failure(kind):
    """It cannot end while the increase is in doubt, and by then the blocker has gone."""
    stage = Stage(kind)
    stage.kubernetes.never_ready_on = lambda labels: SIZES[1] in labels.values()
    stage.kubernetes.apply(manifests.budget("shop", max_unavailable=0))
    losses = iter([Fate.CUT_OFF])
    stage.weather.flight = lambda: 20
    stage.weather.fate = lambda _, service, is_write: (
        next(losses, Fate.FINE) if is_write and service is Service.BACKEND else Fate.FINE
    )
    deliveries, stage.weather.deliveries = stage.weather.deliveries, list
    rollout = await stage.replace(healthTimeoutSeconds=40, onFailure="rollback")
    stage.weather.deliveries = deliveries
    await stage.patch("web", stage.site.count(3))
    await stage.until(lambda: stage.operation(rollout)["rollout"]["isOver"])
    stage.kubernetes.apply(manifests.budget("shop", max_unavailable=1))

    assert await stage.ending(rollout) == "Failed"
    assert stage.operation(rollout)["error"]["code"] == "WorkloadUnhealthy"
    assert "webr2" not in stage.site.cluster.pools
    assert not any(stage.marks())


@on_both
@in_virtual_time
async def test_a_delete_that_cuts_a_release_short_removes_the_revision_that_it_had_unmarked(kind):
    stage = Stage(kind)
    assert await stage.ending(await stage.replace()) == "Succeeded"
    await asyncio.sleep(30)
    writes = len(stage.deployment.simulator.writes())
    stage.weather.fate = lambda _, service, is_write: (
        Fate.DOWN
        if service is Service.BACKEND and len(stage.deployment.simulator.writes()) > writes
        else Fate.FINE
    )
    await stage.deployment.send("POST", stage.site.path("web") + "/release")
    await stage.until(lambda: len(stage.deployment.simulator.writes()) > writes)

    delete = await stage.delete("web")
    del stage.weather.fate

    assert await stage.ending(delete) == "Succeeded"
    assert stage.site.family("web") == []


@on_both
@in_virtual_time
async def test_an_increase_that_is_canceled_under_a_running_step_is_never_sent(kind):
    stage = Stage(kind)
    rollout = await stage.replace(pauseAfterCanary=True)
    await stage.until(lambda: is_paused(stage.operation(rollout)))
    await asyncio.sleep(60)
    backend, increase = stage.deployment.backend, None

    async def cancel_at_its_first_look(request):
        stage.deployment.backend = backend
        await stage.order(increase, "cancel")
        return await backend(request)

    increase = await stage.patch("web", stage.site.count(5))
    stage.deployment.backend = cancel_at_its_first_look
    assert await stage.ending(increase) == "Canceled"
    await stage.order(rollout, "resume")

    assert await stage.ending(rollout) == "Succeeded"
    await asyncio.sleep(60)
    assert len(stage.site.cluster.pools["webr2"].machines) == 2


@on_both
@in_virtual_time
async def test_a_drain_that_finds_no_node_because_another_cluster_answers_has_not_ended(kind):
    stage = Stage(kind)
    stage.site.add_pool("spare", 2)

    def swap(bodies):
        if any(body.get("phase") == "Draining" and body["attempts"] for body in bodies):
            stage.kubernetes.stand_in = Kubernetes(clock=epoch, identity=1)

    stage.deployment.database.listeners.append(swap)
    retire = await stage.deployment.send("POST", stage.site.path("web") + "/retire")
    await stage.until(lambda: stage.kubernetes.stand_in)
    await asyncio.sleep(60)

    operation = stage.operation(retire)
    assert (operation["phase"], operation["waitingCode"]) == ("Draining", "WrongCluster")


@in_virtual_time
async def test_a_canceled_rolling_update_whose_pods_cannot_go_back_keeps_its_surge(caplog):
    stage = Stage(AksSite)
    kubernetes, pool = stage.kubernetes, stage.site.cluster.pools["web"]
    first, second = sorted(pool.machines)
    kubernetes.cordon(second, True)
    rollout = {"batchSoakSeconds": 0, "pauseAfterCanary": True, "healthTimeoutSeconds": 60}
    body = {"instances": [first], "rollout": rollout}
    update = await stage.deployment.send("POST", stage.site.path("web") + "/rollingUpdate", body)
    await stage.until(lambda: is_paused(stage.operation(update)))
    kubernetes.place(manifests.deployment("giant", cpu="64", node_selector=TIER), [first])

    await stage.order(update, "cancel")
    await asyncio.sleep(300)

    assert is_paused(stage.operation(update))
    assert "shop" in stage.operation(update)["waitingFor"]
    assert len(pool.machines) == 3
    assert "fault" not in [json.loads(message)["event"] for message in caplog.messages]


@in_virtual_time
async def test_stopping_an_autoscaler_keeps_a_machine_that_has_lost_its_node():
    stage = Stage(AroSite)
    pool = stage.site.cluster.pools["web"]
    stage.site.cluster.edit_pool("web", **stage.site.autoscaler(1, 4))
    rollout = await stage.replace(pauseAfterCanary=True)
    await stage.until(lambda: stage.operation(rollout)["phase"] == "Provisioning")
    stage.kubernetes.remove(max(pool.machines))

    await stage.until(lambda: is_paused(stage.operation(rollout)))
    await asyncio.sleep(60)

    assert stage.site.bounds_of("web") is None
    assert len(pool.machines) == 2


@on_both
@in_virtual_time
async def test_the_cluster_that_is_recorded_is_the_one_that_the_preflight_saw(kind):
    stage = Stage(kind)
    stage.site.add_pool("spare", 2)

    def swap_after_the_snapshot(instance, service, is_write):
        if service is Service.KUBERNETES and is_write:  # Its trial of the marks.
            stage.weather.fate = swap
        return Fate.FINE

    def swap(instance, service, is_write):
        if service is Service.KUBERNETES and not is_write:
            stage.kubernetes.stand_in = Kubernetes(clock=epoch, identity=1)
        return Fate.FINE

    stage.weather.fate = swap_after_the_snapshot
    retire = await stage.deployment.send("POST", stage.site.path("web") + "/retire")
    await asyncio.sleep(60)

    assert stage.operation(retire)["waitingCode"] == "WrongCluster"
