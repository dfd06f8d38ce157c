"""With sign-in on, a caller's own gates reach only the endpoints that were opened to them."""

import json

import pytest

from tests.gates.endpoints import Endpoints, metric, webhook
from tests.support.client import AksPools
from tests.support.issuer import USER
from tools.simulator import SUBSCRIPTION

READER = "eeeeeeee-0000-0000-0000-000000000000"
WHOLE = f"/subscriptions/{SUBSCRIPTION}"
UPGRADE = {"properties": {"orchestratorVersion": "1.34.1"}}
POLICYS = metric("policy", "policys_query")


@pytest.fixture
async def deployed(azure):
    async with Endpoints(lambda: None).serve() as endpoints:
        cluster = azure.simulator.aks.add_cluster("shop")
        cluster.add_pool("web", orchestratorVersion="1.33.2")
        azure.grant(
            {"principal": USER, "role": "Operator", "scope": WHOLE},
            {"principal": READER, "role": "Reader", "scope": WHOLE},
        )

        async def start(**scope):
            setting = endpoints.setting | {"metrics": endpoints.setting["metrics"] | scope}
            azure.set(
                POOLWRIGHT_ENDPOINTS=json.dumps(setting),
                POOLWRIGHT_POLICIES=json.dumps([{"gates": [POLICYS]}]),
            )
            url = await azure.add_instance(listens_to=())
            clients = (azure.client(url, azure.issuer.token(oid=oid)) for oid in (USER, READER))
            return endpoints, *(AksPools(client, cluster) for client in clients)

        yield start


def gated(*gates):
    return UPGRADE | {"rollout": {"strategy": "inPlace", "gates": list(gates)}}


async def test_an_endpoint_without_a_scope_serves_only_policies(deployed):
    endpoints, operator, _ = await deployed()

    own = [await operator.post("web", "plan", gated(gate)) for gate in (metric(), webhook())]
    write = await operator.client.send("PATCH", operator.path("web"), gated(metric()))
    restated = await operator.post("web", "plan", gated(POLICYS))

    assert [reply.status for reply in (*own, write, restated)] == [400, 400, 400, 200]
    assert [asked.query for asked in endpoints.asked["metrics"]] == ["policys_query"]


async def test_a_readers_plan_runs_only_the_policies_queries(deployed):
    endpoints, operator, reader = await deployed(scope="/")
    body = gated(metric(query="secret_metric"))

    readers = (await reader.post("web", "plan", body)).body
    assert [asked.query for asked in endpoints.asked["metrics"]] == ["policys_query"]
    operators = (await operator.post("web", "plan", body)).body

    assert [len(plan["gates"]) for plan in (readers, operators)] == [1, 2]
    assert "GateNotRead" in [warning["code"] for warning in readers["warnings"]]
