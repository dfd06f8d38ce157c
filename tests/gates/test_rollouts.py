"""Gates in operations that move pods."""

import asyncio
from datetime import datetime, timedelta

import pytest

from tests.gates.endpoints import (
    gate_of,
    metric,
    paused,
    placement,
    share_on_bigger_nodes,
    vector,
    webhook,
)
from tests.support.shop import BIGGER
from tests.support.timing import DAY, HOUR, MINUTE

pytestmark = pytest.mark.virtual_time


def in_batches(status, body=b""):
    return lambda asked: (status, body) if asked.json["stage"] == "Batch" else 200


async def test_a_webhook_is_asked_before_and_about_each_batch(either_small_shop, endpoints):
    shop, made = either_small_shop, []
    endpoints.answers["checks"] = lambda asked: made.append(shop.backend_pools()) or 204

    done = await (await shop.replace(gates=[webhook()])).succeeds()

    asked = [each.json for each in endpoints.asked["checks"]]
    about = {"operation": done["id"], "resourceId": done["resourceId"], "gate": "smoke"}
    about |= {"source": "web", "target": "webr2"}
    assert asked[0] == about | {"stage": "Before", "batch": 0}
    assert asked[-1] == about | {"stage": "Batch", "batch": 2}
    assert {each["batch"] for each in asked} == {0, 1, 2}
    assert made[0] == ["web"]
    assert gate_of(done)["state"] == "Passing"
    assert len(gate_of(done)["history"]) == len(asked)


async def test_a_gate_that_fails_at_first_ends_it_before_anything_is_made(small_shop, endpoints):
    endpoints.answers["checks"] = 412, {"message": "Change freeze."}

    error = await (await small_shop.replace(gates=[webhook()], onFailure="pause")).fails()

    assert (error["code"], error["target"]) == ("GateFailed", "smoke")
    assert "Change freeze." in error["message"]
    assert len(endpoints.asked["checks"]) == 2
    assert small_shop.cluster.created == []


async def test_a_gate_that_fails_under_max_surge_brings_deleted_machines_back(
    small_shop, endpoints
):
    shop, original = small_shop, small_shop.machines()
    endpoints.answers["checks"] = lambda asked: 412 if asked.json["batch"] == 2 else 200

    error = await (await shop.replace(gates=[webhook()], maxSurge=1)).fails(HOUR)

    assert error["code"] == "GateFailed"
    assert (len(shop.machines()), len(set(original) & set(shop.machines()))) == (2, 1)
    await shop.assert_only("web")


async def test_no_pod_is_evicted_while_the_latest_reading_is_a_failure(small_shop, endpoints):
    await small_shop.run_app(replicas=8, ready_after=5)

    async def fails_once_one_has_moved(asked):
        return vector(await share_on_bigger_nodes(small_shop))

    endpoints.answers["metrics"] = fails_once_one_has_moved
    rollout = await small_shop.replace(gates=[metric(intervalSeconds=1, failures=100)])
    await rollout.until(lambda op: gate_of(op).get("state") == "Failing")
    held = await placement(small_shop)
    await asyncio.sleep(20)
    endpoints.answers["metrics"] = 503  # No answer does not undo a failure.
    await asyncio.sleep(20)

    assert 0 < list(held.values()).count("webr2") < 4  # Within the canary's node.
    assert await placement(small_shop) == held
    assert (await rollout.operation())["waitingCode"] == "Gate"
    endpoints.answers["metrics"] = vector(0)
    await rollout.succeeds()


async def test_a_batch_ends_only_on_a_pass_from_after_its_soak(small_shop, endpoints):
    """With this interval, only the soak's end can cause a second reading."""
    gate = metric(intervalSeconds=3600, failures=1)
    rollout = await small_shop.replace(gates=[gate], batchSoakSeconds=100)
    await rollout.until(lambda op: op["waitingCode"] == "Soak")
    await asyncio.sleep(90)
    endpoints.answers["metrics"] = vector(0.5)

    assert (await rollout.fails())["code"] == "GateFailed"
    await small_shop.assert_only("web")


async def test_metrics_get_a_longer_soak_unless_one_is_stated(small_shop, endpoints):
    change = small_shop.pools.vm_size(BIGGER)
    rollout = await small_shop.pools.patch("web", rollout={"gates": [metric()]}, **change)

    done = await rollout.succeeds(HOUR)

    took = datetime.fromisoformat(done["endTime"]) - datetime.fromisoformat(done["startTime"])
    assert timedelta(seconds=600) < took < timedelta(seconds=700)
    assert 20 <= len(endpoints.asked["metrics"]) <= 26


async def test_counts_survive_a_kill(world, small_shop, endpoints):
    endpoints.answers["checks"] = in_batches(409)
    rollout = await small_shop.replace(gates=[webhook(failures=3)])

    for failures in (1, 2):
        await rollout.until(
            lambda op, n=failures: str(gate_of(op).get("history")).count("Failing") == n
        )
        await world.start()

    assert (await rollout.fails())["code"] == "GateFailed"
    assert [each.json["stage"] for each in endpoints.asked["checks"]].count("Batch") == 3


async def test_on_failure_pause_leaves_it_to_a_person_and_resume_reads_again(small_shop, endpoints):
    endpoints.answers["checks"] = in_batches(422)
    rollout = await small_shop.replace(gates=[webhook()], onFailure="pause")
    assert (await rollout.until(paused))["waitingCode"] == "Gate"
    held = await placement(small_shop)

    await rollout.order("resume")
    await rollout.until(paused)
    assert await placement(small_shop) == held

    endpoints.answers["checks"] = 200
    await rollout.order("resume")
    await rollout.succeeds()


async def test_no_answer_pauses_and_its_resume_does_not_skip_the_canary(small_shop, endpoints):
    endpoints.answers["checks"] = in_batches(500)
    rollout = await small_shop.replace(
        gates=[webhook()], healthTimeoutSeconds=100, pauseAfterCanary=True
    )
    silent = await rollout.until(paused)
    assert (silent["waitingCode"], gate_of(silent)["state"]) == ("Gate", "NoAnswer")
    assert len(silent["events"]) < 20

    endpoints.answers["checks"] = 200
    await rollout.order("resume")

    assert (await rollout.until(paused))["waitingCode"] == "Canary"


async def test_not_yet_outlasts_the_health_timeout_but_not_a_day(world, small_shop, endpoints):
    await world.start(poll_seconds=60)
    endpoints.answers["checks"] = 202, {"message": "Ticket 7 awaits approval."}
    rollout = await small_shop.replace(gates=[webhook(intervalSeconds=600)])

    await asyncio.sleep(DAY - HOUR)
    waiting = await rollout.operation()
    await asyncio.sleep(2 * HOUR)

    assert (waiting["paused"], waiting["waitingCode"]) == (False, "Gate")
    assert "Ticket 7" in waiting["waitingFor"]
    assert len(gate_of(waiting)["history"]) == 120
    assert (await rollout.operation())["paused"]
    assert small_shop.cluster.created == []


async def test_a_gate_slower_than_the_lease_is_read_once(world, small_shop, endpoints):
    await world.start(lease_seconds=20)

    async def slowly(asked):
        await asyncio.sleep(50)
        return 200

    endpoints.answers["checks"] = slowly
    rollout = await small_shop.replace(gates=[webhook(timeoutSeconds=60, intervalSeconds=3600)])

    await rollout.succeeds(10 * MINUTE)
    assert [each.json["batch"] for each in endpoints.asked["checks"]] == [0, 1, 2]


async def test_a_rollback_and_a_prune_read_no_gate(small_shop, endpoints):
    await (await small_shop.replace(gates=[webhook()])).succeeds()
    endpoints.answers["checks"], before = 409, len(endpoints.asked["checks"])

    await (await small_shop.pools.post("web", "rollback")).succeeds()
    await (await small_shop.pools.post("web", "prune")).succeeds()

    assert len(endpoints.asked["checks"]) == before


@pytest.mark.parametrize(
    ("action", "body"),
    [("rollingUpdate", {"force": True}), ("shrink", {"count": 1}), ("retire", {})],
)
async def test_a_failing_gate_undoes_every_other_kind_of_drain(small_shop, endpoints, action, body):
    await small_shop.add_pool("spare")
    machines = await small_shop.node_names("web")
    endpoints.answers["checks"] = in_batches(409)
    rollout = {"gates": [webhook()], "batchSoakSeconds": 5}

    operation = await small_shop.pools.post("web", action, body | {"rollout": rollout})

    assert (await operation.fails())["code"] == "GateFailed"
    assert len(await small_shop.node_names("web")) == len(machines)
    assert not any(node["spec"].get("unschedulable") for node in await small_shop.nodes_of("web"))
    assert {each.json["batch"] for each in endpoints.asked["checks"]} == {0, 1}


async def test_a_change_that_a_rollback_passes_in_its_soak_is_made_again(small_shop, endpoints):
    shop, rollout = small_shop, {"gates": [webhook()], "batchSoakSeconds": 600}
    await (await shop.replace()).succeeds()
    change = await shop.pools.patch("web", tags={"a": "b"}, rollout=rollout)
    await change.waits_for("Soak")
    shop.cluster.hold()
    await shop.pools.scale("web", 3)
    rollback = await shop.pools.post("web", "rollback")

    shop.cluster.release()

    await rollback.succeeds()
    await change.succeeds(3600)
    assert shop.cluster.pools["web"].fields["tags"] == {"a": "b"}
