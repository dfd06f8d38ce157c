from tests.support.world import BACKEND_TOKEN
from tools.simulator import Fault, Simulator


async def test_our_token_goes_to_no_other_host_that_the_backend_names(world, aks):
    elsewhere = Simulator()
    async with elsewhere.serve() as url:
        status = (
            f"{url}/subscriptions/s/providers/Microsoft.ContainerService/locations/l/operations/1"
        )
        world.simulator.inject(Fault("PUT", "/web$", headers={"Azure-AsyncOperation": status}))
        world.simulator.inject(Fault("PUT", "/moved$", status=307, headers={"Location": url}))

        await (await aks.create("web")).succeeds()
        await (await aks.create("moved")).waits_for("BackendUnavailable", "307")

    assert elsewhere.calls == []
    assert {c.headers["authorization"] for c in world.simulator.calls} == {
        f"Bearer {BACKEND_TOKEN}"
    }


async def test_a_backend_that_is_not_configured_names_its_setting(world, aks, aro):
    await world.start(cluster_service_url=None)

    reply = await aro.create("web")

    assert (reply.status, reply.error["code"]) == (400, "BackendNotConfigured")
    assert "POOLWRIGHT_CLUSTER_SERVICE_URL" in reply.error["message"]
    assert [c["name"] for c in (await world.client.get("/clusters")).body["value"]] == ["shop"]


async def test_only_a_call_with_a_body_states_a_content_type(world, aks):
    await (await aks.create("web")).succeeds()
    path = f"{aks.cluster.id}/agentPools/web/upgradeNodeImageVersion?api-version=2026-09-01"
    await (await world.client.send("POST", path)).succeeds()

    assert {c.method: c.headers.get("content-type") for c in world.simulator.calls} == {
        "GET": None,
        "PUT": "application/json",
        "POST": None,
    }
