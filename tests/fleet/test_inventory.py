import asyncio
from datetime import datetime, timedelta

import pytest

from tests.simulation.virtual_time import seconds
from tests.support.fleets import NEW, OLD, WEB, inventory
from tests.support.timing import HOUR, MINUTE
from tools.simulator.faults import Fault

pytestmark = pytest.mark.virtual_time


def names(reply):
    return [f"{row['cluster']}/{row['name']}" for row in reply.body["value"]]


def warned(reply):
    return [(warning["code"], warning["object"]) for warning in reply.body["warnings"]]


async def test_the_pools_of_both_providers_are_listed_and_selected(world):
    shop, bank = world.add_aks("shop", location="westeurope"), world.add_aro("bank")
    shop.cluster.tags = {"env": "prod"}
    shop.add_existing("web", 3, vmSize=NEW, tags={"team": "a"})
    bank.add_existing("workers", 2)
    await (
        await bank.client.send("PATCH", bank.path("workers"), {"tags": {"team": "b"}})
    ).succeeds()

    everything = await inventory(world.client)

    assert names(everything) == ["shop/system", "shop/web", "bank/workers"]
    _, web, workers = everything.body["value"]
    assert web == {
        "id": shop.path("web"),
        "cluster": "shop",
        "name": "web",
        "location": "westeurope",
        "vmSize": NEW,
        "version": "1.34.3",
        "count": 3,
        "provisioningState": "Succeeded",
        "standing": "Succeeded",
        "nodeImageVersion": shop.cluster.pools["web"].image,
        "observedAt": web["observedAt"],
        "openOperations": 0,
        "retainedRevisions": 0,
        "pruneAt": None,
        "tags": {"team": "a"},
        "clusterTags": {"env": "prod"},
    }
    assert (workers["vmSize"], workers["version"], workers["count"]) == (OLD, "4.21.5", 2)
    for select, expected in [
        ({"clusterTags": {"env": "prod"}, "not": {"pools": ["system"]}}, ["shop/web"]),
        ({"poolTags": {"team": "*"}}, ["shop/web", "bank/workers"]),
        ({"properties": {"platform.vmSize": OLD}}, ["bank/workers"]),
        ({"properties": {"vmSize": OLD}}, ["shop/system", "bank/workers"]),
    ]:
        assert names(await inventory(world.client, select)) == expected
    only_aks = await inventory(world.client, {"properties": {"mode": "User"}})
    assert (names(only_aks), warned(only_aks)) == (["shop/web"], [("NoSuchProperty", "select")])
    assert (await inventory(world.client, {"properties": {"vm_size": OLD}})).status == 400


@pytest.mark.parametrize("select", ["{}", "web", "[]", "", '{"pool":["web"]}'])
async def test_a_bad_selector_is_refused(world, select):
    reply = await world.client.get(f"/pools?select={select}")

    assert (reply.status, reply.error["target"].partition(".")[0]) == (400, "select")


async def test_a_revision_is_hidden_and_a_pool_that_took_its_name_is_warned_of(estate, world):
    (shop,) = await estate.add(1, with_pods=True)
    await (await shop.patch("web", vmSize=NEW, rollout={"batchSoakSeconds": 0})).succeeds()
    (row,) = (await inventory(world.client, {"pools": ["web*"]})).body["value"]
    assert (row["name"], row["vmSize"], row["retainedRevisions"]) == ("web", NEW, 1)

    await (await shop.post("web", "prune")).succeeds()
    shop.add_existing("web")
    reply = await inventory(world.client, refresh="true")

    assert warned(reply) == [("ForeignPool", shop.cluster.id)]


async def test_a_silent_cluster_is_named_and_its_rows_show_their_age(estate, world):
    silent, _ = await estate.add(2)
    before = (await inventory(world.client, WEB)).body["value"]
    await asyncio.sleep(MINUTE)
    world.simulator.inject(Fault(path="/c0/agentPools", delay=HOUR, times=None))

    reply = await inventory(world.client, WEB)

    assert warned(reply) == [("NoAnswer", silent.cluster.id)]
    ages = zip(before, reply.body["value"], strict=True)
    assert [old["observedAt"] == new["observedAt"] for old, new in ages] == [True, False]
    world.simulator.clear_faults()
    assert warned(await inventory(world.client)) == []


async def test_a_deleted_cluster_leaves_the_inventory(estate, world):
    gone, _ = await estate.add(2)
    await inventory(world.client)
    world.simulator.aks.remove_cluster(gone.cluster)

    assert names(await inventory(world.client, WEB)) == ["c1/web"]


async def test_many_clusters_are_answered_from_memory_and_read_afterwards(estate, world):
    world.simulator.aks.throttle.enabled = True
    clusters = await estate.add(70)
    assert {code for code, _ in warned(await inventory(world.client))} == {"NotReadYet"}
    await asyncio.sleep(10 * MINUTE)
    clusters[0].cluster.edit_pool("web", count=7)
    world.simulator.inject(Fault(delay=2, times=None))

    began = seconds()
    page = await inventory(world.client, WEB, **{"$top": 50})

    assert seconds() - began < 1
    first = page.body["value"][0]
    assert world.clock() - datetime.fromisoformat(first["observedAt"]) > timedelta(minutes=5)
    assert (first["count"], warned(page)) == (2, [])
    assert len((await world.client.get(page.body["nextLink"])).body["value"]) == 20
    await asyncio.sleep(5 * MINUTE)
    calls = len(world.simulator.calls)
    await asyncio.sleep(HOUR)
    assert len(world.simulator.calls) == calls  # Nobody has looked.
    assert (await inventory(world.client, WEB)).body["value"][0]["count"] == 7
    assert 429 not in {call.status for call in world.simulator.calls}
