"""Real requests and answers, held against the document that describes them."""

import re

import pytest
from jsonschema import Draft202012Validator, ValidationError

from tools.simulator import SUBSCRIPTION


class Described:
    def __init__(self, client, document):
        self.client = client
        self.document = document

    def route(self, method, path):
        (methods,) = (
            methods
            for template, methods in self.document["paths"].items()
            if re.fullmatch(re.sub(r"{\w+}", "[^/]+", template), path)
        )
        return methods[method.lower()]

    def validate(self, body, described):
        schema = described["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": self.document["components"]}).validate(body)

    async def send(self, method, path, body=None, *, fails=False):
        path = path.removeprefix(self.client.url)
        route, reply = self.route(method, path), await self.client.send(method, path, body)
        if body is not None:
            self.validate(body, route["requestBody"])
        described = route["responses"]["default" if fails else str(reply.status)]
        assert ("content" in described) == (reply.body is not None)
        if reply.body is not None:
            self.validate(reply.body, described)
        assert all(name in reply.headers for name in described.get("headers", ()))
        return reply


@pytest.fixture
async def api(world):
    return Described(world.client, (await world.client.get("/openapi.json", version=None)).body)


async def test_a_pools_life_is_as_described(api, pools):
    path, cluster = pools.path("web"), pools.cluster.id
    pools.cluster.hold()
    created = await api.send("PUT", path, {"properties": pools.required})
    queued = await api.send("PATCH", path, {"properties": {pools.size_field: 3}})
    await api.send("POST", f"{queued.url}/cancel")
    for url in (created.url, f"{created.url}/result", queued.url, path):
        await api.send("GET", url)
    pools.cluster.release()
    await created.succeeds()

    await api.send("PUT", path, (await api.send("GET", path)).body)
    await api.send("PATCH", cluster, {"tags": {"a": "1"}})
    for url in (created.url, f"{created.url}/result", pools.path(), "/operations", "/clusters"):
        await api.send("GET", url)
    for url in (cluster, f"{cluster}/operations", f"{cluster}/poolVersions", "/health"):
        await api.send("GET", url)
    await api.send("GET", pools.path("none"), fails=True)
    await api.send("DELETE", path)
    await api.send("DELETE", pools.path("none"))


async def test_look_ups_and_actions_are_as_described(api, aks, aro):
    aks.add_existing("web")
    web = aks.path("web")
    region = f"/subscriptions/{SUBSCRIPTION}/providers/Microsoft.RedHatOpenShift/locations/eastus"
    machine = (await api.send("GET", f"{web}/machines")).body["value"][0]

    for path in (
        machine["id"],
        f"{web}/upgradeProfiles/default",
        f"{aks.cluster.id}/availableAgentPoolVersions",
        f"{region}/hcpOpenShiftVersions",
        f"{region}/hcpOpenShiftVersions/4.20.8",
    ):
        await api.send("GET", path)
    await api.send("POST", f"{web}/deleteMachines", {"machineNames": [machine["name"]]})
    await api.send("POST", f"{web}/upgradeNodeImageVersion")


async def test_the_document_refuses_what_the_api_refuses(api, pools):
    described = api.route("PUT", pools.path("web"))["requestBody"]

    for body in ({"properties": {pools.size_field: "3"}}, {"unknown": 1}):
        with pytest.raises(ValidationError):
            api.validate(body, described)


async def test_each_route_has_an_id_of_its_own_that_can_name_a_method(api):
    ids = [each["operationId"] for path in api.document["paths"].values() for each in path.values()]

    assert len(set(ids)) == len(ids)
    assert all(re.fullmatch(r"[a-z][A-Za-z]+", id) for id in ids)
    assert {"aksShrinkAgentPool", "aroHcpGetNodePool", "listFleetRolloutTargets"} <= set(ids)


async def test_the_callers_grants_and_a_pools_pods_are_as_described(api, small_shop):
    caller = (await api.send("GET", "/caller")).body
    path = f"{small_shop.pools.path('web')}/instances"
    listed = await api.client.get(f"{path}?pods=true")

    api.validate(listed.body, api.route("GET", path)["responses"]["200"])
    assert caller["grants"] == [{"role": "Operator", "scope": "/"}]
    pods = [[(p["workload"], p["state"]) for p in each["pods"]] for each in listed.body["value"]]
    assert pods == [[("Deployment default/web", "Ready")]] * 2
