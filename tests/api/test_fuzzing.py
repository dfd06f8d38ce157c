"""The local host as a process, against requests that no one thought of."""

import asyncio
import json
import resource
import sys
from contextlib import aclosing
from pathlib import Path

import psutil
import pytest

from tests.support.client import Client
from tests.support.process import running
from tools.simulator import GROUP, SUBSCRIPTION

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance"
MEMORY_HEADROOM = 256 * 2**20
CPU_SECONDS = 5


@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    ("cluster", "pool", "routes"),
    [("shop", "web", "--exclude-tag"), ("bank", "workers", "--include-tag")],
)
@pytest.mark.slow
async def test_schemathesis_finds_no_500_and_no_answer_outside_the_document(
    tmp_path, cluster, pool, routes
):
    # Real names, or every request would end at a 404. A pool that is deleted would do the same.
    names = {"subscriptionId": SUBSCRIPTION, "resourceGroupName": GROUP}
    names |= {"clusterName": cluster, "poolName": pool, "api-version": "2026-09-01"}
    lines = [f"{name} = {json.dumps(value)}" for name, value in names.items()]
    (tmp_path / "schemathesis.toml").write_text("\n".join(["[parameters]", *lines]))

    async with running("serve", "--data", tmp_path / "data", poll_seconds=0.1) as host:
        for methods in ("--exclude-method", "--include-method"):
            fuzzer = await asyncio.create_subprocess_exec(
                Path(sys.executable).with_name("schemathesis"),
                *("run", f"{host.url}/openapi.json", routes, "ARO HCP", methods, "DELETE"),
                *("--checks", f"{CHECKS},response_schema_conformance", "--phases", "fuzzing"),
                *("--max-examples", "20", "--generation-deterministic", "--no-color"),
                *("--suppress-health-check", "all"),
                cwd=tmp_path,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
            )
            output, _ = await fuzzer.communicate()
            assert fuzzer.returncode == 0, output.decode()
        assert host.records("accepted")
        assert host.records("fault") == []


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can cap another process")
async def test_each_limit_refuses_under_a_cap_on_memory_and_processor_time(tmp_path):
    pool = (
        f"/subscriptions/{SUBSCRIPTION}/resourceGroups/{GROUP}"
        "/providers/Microsoft.ContainerService/managedClusters/shop/agentPools/web"
    )
    tags = {"properties": {"tags": {str(number): "" for number in range(15_000)}}}
    refusals = [
        (b" " * 2 * MEMORY_HEADROOM, 413, "256 KiB"),
        (b"[" * 250_000, 400, "32"),
        (b'{"properties": {"count": ' + b"9" * 250_000 + b"}}", 400, "digits"),
        ({"properties": {"count": 2**53 + 1}}, 400, "large"),
        (tags, 400, "50"),
        ({"properties": {"tags": {"k" * 250_000: ""}}}, 400, "512"),
        ({"properties": {"tags": {"k": "v" * 250_000}}}, 400, "256"),
    ]

    async with running("serve", "--data", tmp_path) as host, aclosing(Client(host.url)) as client:
        (simulating,) = host.records("simulating")
        outage = {"method": "PUT", "status": 503, "times": None}
        await client.send("POST", f"{simulating['simulator']}/simulator/faults", outage)
        for count in range(20):
            await client.send("PATCH", pool, {"properties": {"count": 4 + count}})
        process = psutil.Process(host.pid)
        memory = process.memory_info().data + MEMORY_HEADROOM
        seconds = int(sum(process.cpu_times()[:2])) + CPU_SECONDS
        resource.prlimit(host.pid, resource.RLIMIT_DATA, (memory, memory))
        resource.prlimit(host.pid, resource.RLIMIT_CPU, (seconds, seconds))

        for body, status, words in [*refusals, ({"properties": {"count": 1}}, 429, "20")]:
            reply = await client.send("PATCH", pool, body)
            assert (reply.status, words in reply.error["message"]) == (status, True), reply.body
        assert (await client.get("/health")).status == 200
