"""What the real Functions host does to logs, documents and bodies, and the local host does not."""

import asyncio
import json
import logging
from dataclasses import replace
from types import SimpleNamespace

import azure.functions as func

from functions import late_logs
from shared.engine.logs import log, logger
from shared.engine.worker import Worker


async def test_late_logs_holds_a_record_for_the_next_invocation(monkeypatch, caplog):
    caplog.set_level(logging.INFO, logger.name)
    monkeypatch.setattr(logger, "filters", [late_logs.hold_if_late])

    async def step():
        log("sent", "late")

    with late_logs.invocation():
        outliving = asyncio.create_task(step())
    await outliving
    assert caplog.records == []

    with late_logs.invocation():
        assert [json.loads(record.message)["message"] for record in caplog.records] == ["late"]


async def test_a_due_time_that_lost_its_trailing_zeros_in_the_feed_is_read_as_it_was_meant(world):
    queued = []

    async def send(keys):
        queued.extend(key.due_at.microsecond for key in keys)

    worker = Worker(replace(world.host.app.services, queue=SimpleNamespace(send=send)), None)
    await worker.on_changes(
        {"id": "a", "partition": "p", "dueAt": f"2026-09-01T00:00:00{fraction}Z"}
        for fraction in ("", ".5", ".052")
    )

    assert queued == [0, 500_000, 52_000]


async def test_a_chunked_body_that_the_host_dropped_is_not_taken_for_no_body(world, aks):
    aks.add_existing("web")
    url = f"{world.host.url}{aks.cluster.id}/agentPools/web/rollingUpdate"
    headers = {"transfer-encoding": "chunked", "content-type": "application/json"}

    reply = await world.host.app.api.handle(
        func.HttpRequest("POST", url, headers=headers, body=b"")
    )

    assert reply.status_code == 411
    assert "Content-Length" in json.loads(reply.get_body())["error"]["message"]
    assert (await world.client.get("/operations")).body["value"] == []
