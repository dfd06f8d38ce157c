"""The alerts, the workbook and the runbook, against what the code logs when things go wrong."""

import asyncio
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from shared.engine.pulse import PROBE_EVERY
from shared.messaging.protocol import MessagingUnavailable
from tests.infra import queries
from tests.infra.queries import ALERTS, RECORDS
from tests.support import programs
from tests.support.client import eventually
from tests.support.shop import Shop
from tests.support.timing import HOUR, MINUTE
from tests.support.virtual_world import virtual_world
from tools.simulator import Fault


@pytest.mark.virtual_time
async def test_every_field_and_value_that_a_query_names_is_really_logged(
    small_kube, logs, caplog, monkeypatch
):
    async def logged(event):
        await eventually(lambda: any(record["event"] == event for record in logs.records()))

    async with virtual_world() as world:
        failure = await fail_after_throttling(world)
        await stall_a_rollout_and_its_prune(world, small_kube, logged)
        await break_the_messaging(world, monkeypatch, logged)

    records = logs.records()
    for query in queries.every_query():
        query = query.replace("{operationId}", failure["name"])
        assert query.startswith(RECORDS)
        assert queries.unmet(query, records) == [], query
    [start] = re.findall(r"message startswith '(.+)'", RECORDS)
    assert all(r.message.startswith(start) for r in caplog.records if r.name == "poolwright")

    fired = {a["name"]: queries.selected(RECORDS + a["query"], records) for a in ALERTS}
    assert [r["operationId"] for r in fired["operation-failed"]] == [failure["name"]]
    assert [r["backendCode"] for r in fired["sustained-throttling"]] == ["TooManyRequests"]
    assert {r["kind"] for r in fired["prune-overdue"]} == {"Prune"}
    documented = set(re.findall(r"`([\w-]+)`", queries.runbook_entries()["the-log"]))
    assert {record["event"] for record in records} <= documented


async def fail_after_throttling(world):
    def refusal(status, code):
        body = {"error": {"code": code, "message": "Not now."}}
        headers = {"Retry-After": "0", "x-ms-request-id": "r1"}
        return Fault("PUT", "agentPools/jobs", status=status, body=body, headers=headers)

    world.simulator.inject(refusal(429, "TooManyRequests"))
    world.simulator.inject(refusal(400, "QuotaExceeded"))
    return await (await world.add_aks("lab").create("jobs")).ended()


async def stall_a_rollout_and_its_prune(world, small_kube, logged):
    shop = await Shop.open(world, small_kube)
    await shop.add_pool()
    await shop.run_app()
    rollout = await shop.pause_at_canary()
    await asyncio.sleep(31 * MINUTE)
    await logged("stuck")
    await rollout.order("resume")
    await rollout.succeeds()

    small_kube.nodes.down = True
    await asyncio.sleep(2 * HOUR + 15 * MINUTE)
    await logged("prune-overdue")


async def break_the_messaging(world, monkeypatch, logged):
    async def unavailable(_):
        raise MessagingUnavailable("It is down.")

    async def broken(*_):
        raise RuntimeError("A fault of our own.")

    services = world.host.app.services
    monkeypatch.setattr(services.queue, "reject", lambda *_: asyncio.sleep(0))
    await world.host.app.worker.on_message("m1", b"not work")
    monkeypatch.setattr(services.queue, "send", unavailable)
    monkeypatch.setattr(services.topic, "publish", unavailable)
    await (await world.add_aro("mill").create("jobs")).succeeds()
    await logged("announcement-delayed")
    await logged("queue-unavailable")
    for _ in range(PROBE_EVERY.seconds // MINUTE + 2):
        await world.host.app.worker.on_tick()
        await asyncio.sleep(MINUTE)
    await logged("queue-silent")
    monkeypatch.setattr(services.archive, "keep", broken)
    await logged("fault")


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ('| where tostring(r.event) in ("pulse", "beat")', "event == beat"),
        ('| where tostring(r.event) == "pulse"\n| project r.caller', "caller"),
        ('| where tostring(r.event) == "accepted"\n| project r["Caller"]', "Caller"),
    ],
)
def test_a_query_that_names_what_is_not_logged_would_be_caught(query, complaint):
    records = [{"event": "pulse"}, {"event": "accepted", "caller": "local"}]

    assert queries.unmet(RECORDS + query, records) == [complaint]


def test_microsofts_analyser_accepts_every_query_and_would_refuse_a_wrong_one():
    folder = programs.npm("kusto", "@kusto/language-service-next@12.4.1")
    wrong = [f"{RECORDS}| project r.event | order by timestamp", f"{RECORDS}| summarize by r.event"]

    printed = subprocess.check_output(
        ["node", Path(__file__).with_name("kusto.js")],
        input=json.dumps(wrong + queries.every_query()).encode(),
        env={**os.environ, "NODE_PATH": str(folder / "node_modules")},
    )

    complaints = json.loads(printed)
    assert all(complaints[: len(wrong)])
    assert complaints[len(wrong) :] == [[]] * len(queries.every_query())


@pytest.mark.parametrize("alert", ALERTS, ids=lambda alert: alert["name"])
def test_each_alert_has_a_runbook_entry_with_a_command(alert):
    entry = queries.runbook_entries()[alert["name"]]

    assert "```sh\npoolwright " in entry
    assert all(f" {column} = " in alert["query"] for column in alert["splitBy"])
