"""A gateway or proxy answers in the backend's place, and is not believed."""

import asyncio

import pytest

from tools.simulator import Fault
from tools.simulator.foreign import ForeignReply

pytestmark = pytest.mark.virtual_time
every_reply = pytest.mark.parametrize("foreign", ForeignReply)
STALE_SECONDS = 60


@every_reply
async def test_an_aro_pool_keeps_its_tags(world, aro, foreign):
    body = {"tags": {"team": "shop"}, "properties": aro.required | {"replicas": 1}}
    await (await world.client.send("PUT", aro.path("web"), body)).succeeds()
    await asyncio.sleep(STALE_SECONDS)
    world.simulator.inject(Fault("GET", "/node_pools", times=None, foreign=foreign))

    assert (await aro.get("web")).body["tags"] == {"team": "shop"}
    assert await aro.names() == ["web"]
    world.simulator.clear_faults()
    await asyncio.sleep(STALE_SECONDS)

    assert (await aro.get("web")).body["tags"] == {"team": "shop"}


@every_reply
@pytest.mark.parametrize("method", ["GET", "DELETE"])
async def test_a_delete_succeeds_only_once_the_pool_has_gone(world, pools, method, foreign):
    pools.add_existing("web")
    await pools.names()
    world.simulator.inject(Fault(method, "/web$", times=2, foreign=foreign))

    await (await pools.delete("web")).succeeds()

    assert "web" not in pools.cluster.pools


@every_reply
async def test_a_write_that_was_taken_outlives_foreign_answers_to_it_and_to_reads(
    world, pools, foreign
):
    def answer_reads_too():
        world.simulator.inject(Fault("GET", "/web$", times=3, foreign=foreign))

    pools.add_existing("web")
    method = "PUT" if pools.provider == "aks" else "PATCH"
    world.simulator.inject(Fault(method, foreign=foreign, handled=True, before=answer_reads_too))

    await (await pools.scale("web", 3)).succeeds()

    assert (pools.backend_size("web"), len(world.simulator.writes())) == (3, 1)


@every_reply
async def test_a_cluster_is_not_taken_for_gone(world, pools, foreign):
    world.simulator.inject(Fault(times=None, foreign=foreign))

    replies = [await world.client.get(pools.cluster.id), await pools.delete("web")]

    assert {(r.status, r.error["code"]) for r in replies} == {(503, "BackendUnreadable")}


async def test_a_404_of_arms_that_is_about_something_else_is_no_absence(world, aks):
    aks.add_existing("web")
    await aks.names()
    world.simulator.seconds = 20
    reply = await aks.delete("web")
    body = {"error": {"code": "SubscriptionNotFound", "message": "Not in this tenant."}}
    world.simulator.inject(Fault(times=None, status=404, body=body))

    assert (await reply.fails())["code"] == "SubscriptionNotFound"


async def test_another_pools_body_is_not_taken_for_this_one(world, aks):
    aks.add_existing("web", 2)
    aks.add_existing("jobs", 3)
    await aks.names()
    world.simulator.inject(Fault("GET", "/web$", 3, status=200, body=aks.cluster.pool_body("jobs")))

    await (await aks.scale("web", 3)).succeeds()

    assert aks.backend_size("web") == 3


@pytest.mark.parametrize("broken", [*({"foreign": f} for f in ForeignReply), {"status": 500}])
async def test_a_broken_operation_url_does_not_hang_an_operation(world, aks, broken):
    world.simulator.seconds = 40
    world.simulator.inject(Fault("GET", "/operations/", times=None, **broken))

    await (await aks.create("web")).succeeds(seconds=120)

    assert (aks.cluster.pools["web"].state, len(world.simulator.writes())) == ("Succeeded", 1)


async def test_a_broken_upgrade_policy_does_not_hang_an_upgrade(world, aro):
    aro.add_existing("web", version="4.20.8")
    world.simulator.seconds = 40
    world.simulator.inject(Fault("GET", "/upgrade_policies/", times=None, status=500))

    await (await aro.patch("web", version={"id": "4.21.5"})).succeeds(seconds=120)


@pytest.mark.parametrize("link", ["http://[", "@127.0.0.1/x", "/a b", "nonsense"])
async def test_an_operation_url_that_cannot_be_followed_leaves_it_to_the_pool(world, aks, link):
    world.simulator.inject(Fault("PUT", headers={"Azure-AsyncOperation": link}))

    await (await aks.create("web")).succeeds()

    assert all(call.path.startswith("/subscriptions/") for call in world.simulator.calls)


@pytest.mark.parametrize(
    "later",
    [
        *({"foreign": foreign} for foreign in ForeignReply),
        {"status": 404},
        {"status": 200, "body": {"value": "none", "items": "none", "page": 2, "total": 4}},
        {"status": 200, "body": {"value": [{"a": 1}], "items": [], "page": 2, "total": 4}},
    ],
)
async def test_a_list_with_a_bad_later_page_loses_no_pool(world, pools, later):
    for name in ("a", "b", "c", "d"):
        pools.add_existing(name)
    before = await pools.names()
    await asyncio.sleep(STALE_SECONDS)
    getattr(world.simulator, pools.provider).page_size = 2
    world.simulator.inject(Fault("GET", "pools$"))
    world.simulator.inject(Fault("GET", "pools$", **later))

    reply = await world.client.get(pools.path())

    if (pools.provider, later) == ("aro", {"status": 404}):  # Its own word that the cluster went.
        assert reply.status == 404
    else:
        assert [pool["name"] for pool in reply.body["value"]] == before
        assert [warning["code"] for warning in reply.body["warnings"]] == ["FromMemory"]
        assert "warnings" not in (await world.client.get(pools.path())).body


async def test_a_list_of_clusters_from_memory_says_so(world, pools):
    await pools.names()
    world.simulator.inject(Fault(times=None, foreign=ForeignReply.HEALTH_CHECK))

    for path in ("/clusters", pools.cluster.id.rpartition("/")[0]):
        page = (await world.client.get(path)).body
        assert [cluster["name"] for cluster in page["value"]] == [pools.cluster.name]
        assert "FromMemory" in [warning["code"] for warning in page["warnings"]]


async def test_a_list_whose_link_leads_back_to_itself_ends(world, aks):
    page = {"value": [], "nextLink": f"https://arm.invalid{aks.path()}?api-version=1&$skipToken=1"}
    world.simulator.inject(Fault("GET", "agentPools$", times=None, status=200, body=page))

    reply = await world.client.get(aks.path())

    assert (reply.status, reply.error["code"]) == (503, "BackendUnreadable")
