"""Where a fleet rollout meets gates, policies and notifications."""

import asyncio

import pytest

from tests.gates.conftest import endpoints
from tests.gates.endpoints import metric, vector, webhook
from tests.support.client import eventually
from tests.support.fleets import OLD, ONE_WAVE, WEB
from tests.support.timing import HOUR, MINUTE

__all__ = ["endpoints"]

pytestmark = pytest.mark.virtual_time
GATED = {"gates": [webhook()], "batchSoakSeconds": 0}


def two_waves(soak=0):
    return [{"name": "a", "size": 1, "soakSeconds": soak}, {"name": "b"}]


def fails_in_c0(asked):
    return 409 if asked.json["stage"] == "Batch" and "/c0/" in asked.json["resourceId"] else 200


async def test_a_gate_that_fails_in_a_waves_soak_stops_the_next_wave(estate, endpoints):
    await estate.add(2)
    fleet = await estate.start(estate.labelling(waves=two_waves(600), rollout=GATED))
    await fleet.waits_for("Soak")

    endpoints.answers["checks"] = fails_in_c0

    await fleet.waits_for("Failure")
    assert (await fleet.errors(), estate.touched()) == (["GateFailed", None], [True, False])


async def test_a_retry_judges_a_change_that_stayed_in_place(estate, endpoints):
    await estate.add(2)
    endpoints.answers["checks"] = fails_in_c0
    fleet = await estate.start(estate.labelling(waves=two_waves(), rollout=GATED))
    await fleet.waits_for("Failure")

    await fleet.order("retry")
    await asyncio.sleep(10 * MINUTE)

    assert (await fleet.errors(), estate.touched()) == (["GateFailed", None], [True, False])
    endpoints.answers["checks"] = 200
    await fleet.order("retry")
    await fleet.ends()


async def test_a_cancel_and_a_retry_do_not_skip_the_soak(estate, endpoints):
    await estate.add(2)
    fleet = await estate.start(estate.labelling(waves=two_waves(600), rollout=GATED))
    await fleet.waits_for("Soak")
    await fleet.order("cancel")
    await fleet.ends("Canceled")
    endpoints.answers["checks"] = fails_in_c0

    await fleet.order("retry", {"targets": [(await fleet.targets())["c1"]["id"]]})

    await fleet.waits_for("Failure")
    assert estate.touched() == [True, False]


@pytest.mark.parametrize("policies", [[{"gates": [webhook()]}], "[{"])
async def test_no_policy_holds_a_rollback_that_writes_values_back(
    world, estate, endpoints, policies
):
    (pools,) = await estate.add(1, with_pods=True)
    fleet = await estate.start(estate.replacing())
    await fleet.ends()
    await (await pools.post("web", "prune")).succeeds()
    endpoints.answers["checks"] = 409
    await world.start(policies=policies)

    await fleet.order("rollback")

    await fleet.ends("Canceled")
    assert estate.sizes_in_use() == [OLD]


async def test_paused_targets_are_told_of_one_at_a_time(world, estate, endpoints):
    await estate.add(2, with_pods=True)
    await world.start(notify=[{"endpoint": "bus", "format": "cloudevents"}])
    fleet = await estate.start(estate.replacing({"pauseAfterCanary": True}))
    await fleet.waits_for("TargetPaused")
    await asyncio.sleep(HOUR)
    told = endpoints.asked["bus"]
    assert [each.json["type"] for each in told] == ["poolwright.fleetRollout.paused"]

    first = world.deployment.database.find(fleet.path.lower(), "fleet").body["toldOfPause"]
    await world.client.send("POST", f"{(await fleet.targets())[f'c{first}']['operation']}/resume")

    await eventually(lambda: len(told) == 2, HOUR)


async def test_a_soak_that_gets_no_answer_keeps_raising_the_alert(estate, endpoints, logs):
    await estate.add(1)
    waves = [{"name": "a", "soakSeconds": 300}]
    fleet = await estate.start(estate.labelling(waves=waves, rollout=GATED))
    await fleet.waits_for("Soak")
    endpoints.answers["checks"] = 500

    await fleet.waits_for("TargetPaused", HOUR)
    await asyncio.sleep(HOUR)

    assert sum(record["event"] == "stuck" for record in logs.records()) >= 5


async def test_the_plan_of_an_action_reads_its_gates_and_its_pods(estate, endpoints):
    await estate.add(1, with_pods=True)
    endpoints.answers["metrics"] = vector(1)
    body = {"select": WEB, "action": "rollingUpdate", "waves": ONE_WAVE, "planOnly": True}

    fleet = await estate.start(body | {"rollout": {"gates": [metric()], "force": True}})
    await fleet.ends()

    plan = (await fleet.targets())["c0"]["plan"]
    codes = [each["code"] for each in plan["warnings"]]
    assert (plan["removes"]["machines"], plan["workloads"]["startFirst"]) == (2, 1)
    assert codes == ["Irreversible", "GateFailing"]
