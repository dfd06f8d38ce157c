"""Microsoft's Python runtime runs what is deployed, with loopback stand-ins for the services."""

import asyncio
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.runtime.deployment import deployed_python, deployed_worker
from tests.support.amqp import amqp_peer, body_of
from tests.support.azurite import azurite
from tests.support.cosmos import CosmosDouble
from tests.support.issuer import USER, Issuer
from tools.simulator import SUBSCRIPTION, Simulator

SITE = "https://poolwright.example"
POOL = {"properties": {"count": 1, "vmSize": "Standard_D2s_v5"}}


@pytest.fixture
async def azure(tmp_path):
    python = deployed_python()
    simulator = Simulator(seconds=0, token="backend")
    async with (
        simulator.serve() as backend,
        CosmosDouble().serve() as cosmos,
        Issuer().serve() as issuer,
        amqp_peer() as bus,
        azurite() as blobs,
    ):
        grant = {"principal": USER, "role": "Operator", "scope": f"/subscriptions/{SUBSCRIPTION}"}
        settings = issuer.environment([grant]) | {
            "POOLWRIGHT_COSMOS": cosmos.connection_string,
            "POOLWRIGHT_SERVICE_BUS": bus.connection_string,
            "POOLWRIGHT_ARCHIVE": blobs.connection_string,
            "POOLWRIGHT_AKS_URL": backend,
            "POOLWRIGHT_CLUSTER_SERVICE_URL": backend,
            "POOLWRIGHT_BACKEND_TOKEN": simulator.token,
            "POOLWRIGHT_POLL_SECONDS": "1",
            # The template leaves these empty when there is no vault.
            "POOLWRIGHT_CLUSTER_SERVICE_TOKEN": "",
            "POOLWRIGHT_KUBECONFIGS": "",
        }
        async with deployed_worker(python, tmp_path, settings) as worker:
            yield SimpleNamespace(
                worker=worker,
                simulator=simulator,
                cosmos=cosmos,
                bus=bus,
                blobs=blobs,
                token=issuer.token(),
            )


async def deliver_until(azure, condition, trigger):
    """Fire the trigger, and hand to `advance` whatever it queues."""
    async with asyncio.timeout(60):
        while not condition():
            await trigger()
            for message in await azure.bus.receive():
                await azure.worker.advance(message)


def test_the_pins_are_complete_and_agree():
    check = [sys.executable, "-m", "pip", "--python", deployed_python(), "check"]
    result = subprocess.run(check, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout


async def test_the_four_triggers_take_an_operation_from_put_to_announced(azure):
    worker, cluster = azure.worker, azure.simulator.aks.add_cluster("shop")
    assert {name: bindings[0]["type"] for name, bindings in worker.bindings.items()} == {
        "api": "httpTrigger",
        "dispatch": "cosmosDBTrigger",
        "poll": "timerTrigger",
        "advance": "serviceBusTrigger",
    }

    cluster.hold()
    url = f"{SITE}{cluster.id}/agentPools/jobs?api-version=2026-09-01"
    status, headers, body = await worker.api("PUT", url, azure.token, POOL)
    assert status == 201, body
    documents = azure.cosmos.documents
    await deliver_until(azure, lambda: cluster.created, lambda: worker.dispatch(documents))

    cluster.release()
    await deliver_until(
        azure, lambda: not any(each.get("dueAt") for each in azure.cosmos.documents), worker.poll
    )
    _, _, operation = await worker.api("GET", headers["azure-asyncoperation"], azure.token)
    assert operation["status"] == "Succeeded"
    assert len(azure.simulator.writes()) == 1

    assert [event["data"] for event in await azure.bus.events()] == [operation]
    day = operation["endTime"][:10].replace("-", "/")
    path = f"{SUBSCRIPTION}/demo/managedclusters/shop/{day}/{operation['name']}.json"
    assert list(await azure.blobs.archived()) == [path]

    records = [json.loads(text) for logger, _, text in worker.log if logger == "poolwright"]
    statuses = {r.get("status") for r in records if r.get("operationId") == operation["name"]}
    assert {"Accepted", "Succeeded"} <= statuses
    assert azure.token not in json.dumps(worker.log)


async def test_a_message_that_names_no_operation_is_dead_lettered_with_its_reason(azure):
    await azure.bus.send(b'{"operation": 1}', message_id="bad")
    (message,) = await azure.bus.receive()
    await azure.worker.advance(message)

    (dead,) = await azure.bus.dead_letters()
    assert (dead.message_id, body_of(dead)) == ("bad", b'{"operation": 1}')
    assert "does not name a partition and an operation" in dead.dead_letter_error_description


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("GRANTS", '[{"principal": "me"}]', "POOLWRIGHT_GRANTS.0.principal: must be an id"),
        (
            "GRANTS",
            "@Microsoft.KeyVault(VaultName=v)",
            "POOLWRIGHT_GRANTS: its Key Vault reference",
        ),
        ("COSMOS__accountEndpoint", "secret", "POOLWRIGHT_COSMOS__accountEndpoint: must be an"),
        ("COSMOS", "", "Set POOLWRIGHT_COSMOS__accountEndpoint"),
    ],
)
async def test_a_bad_setting_is_a_503_and_the_log_names_it(tmp_path, name, value, complaint):
    async with CosmosDouble().serve() as cosmos:
        settings = {
            "POOLWRIGHT_COSMOS": cosmos.connection_string,
            "POOLWRIGHT_BACKEND_TOKEN": "backend",
            f"POOLWRIGHT_{name}": value,
        }
        async with deployed_worker(deployed_python(), tmp_path, settings) as worker:
            status, _, body = await worker.api("GET", f"{SITE}/health", "token")

    assert (status, body["error"]["code"]) == (503, "InvalidSetting")
    assert complaint in json.dumps(worker.log)
    assert not value or value not in json.dumps([body, worker.log])
