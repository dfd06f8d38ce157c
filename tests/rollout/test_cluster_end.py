"""A cluster that is deleted, and made again under the same id, inherits nothing."""

import asyncio

import pytest

from shared.domain.pool.records import ClusterRecord
from tests.simulation.memory import MemoryStore
from tests.simulation.virtual_time import epoch
from tests.support.client import UNDRAINED
from tests.support.timing import HOUR, MINUTE
from tools.simulator import Fault
from tools.simulator.kubernetes import Kubernetes

pytestmark = pytest.mark.virtual_time


def delete_cluster(shop):
    getattr(shop.world.simulator, shop.pools.provider).remove_cluster(shop.cluster)


def make_again(shop):
    add = getattr(shop.world, f"add_{shop.pools.provider}")
    pools = add("shop", nodes=Kubernetes(clock=epoch, identity=1))
    pools.add_existing("web")
    return pools


@pytest.mark.parametrize("when", ["unseen", "after a 404"])
async def test_the_new_clusters_pools_are_its_own(either_small_shop, when):
    shop = either_small_shop
    await (await shop.replace()).succeeds()
    delete_cluster(shop)
    await asyncio.sleep(MINUTE)
    if when == "after a 404":
        assert (await shop.pools.get("web")).status == 404
    pools = make_again(shop)

    assert (await pools.get("web")).status == 200
    await (await pools.create("web", 3)).succeeds()
    await (await pools.create("webr2")).succeeds()

    assert [(r["name"], r["number"]) for r in await pools.revisions("web")] == [("web", 1)]
    assert (pools.cluster.created, pools.backend_size("web")) == (["webr2"], 3)
    assert [prune["status"] for prune in await shop.operations("Prune")] == ["Canceled"]


async def test_a_prune_that_nobody_looks_at_ends_with_its_cluster(either_small_shop):
    shop = either_small_shop
    await (await shop.replace()).succeeds()
    delete_cluster(shop)
    pools = make_again(shop)

    await asyncio.sleep(2 * HOUR)

    assert [op["status"] for op in shop.world.deployment.operations()] == ["Succeeded", "Canceled"]
    assert "web" in pools.cluster.pools


async def test_open_operations_end_with_their_cluster(either_small_shop):
    shop = either_small_shop
    rollout = await shop.pause_at_canary()
    queued = await shop.pools.scale("web", 1)
    delete_cluster(shop)
    pools = make_again(shop)
    await asyncio.sleep(MINUTE)

    assert await pools.names() == sorted(pools.cluster.pools)

    assert [(await each.ended())["status"] for each in (rollout, queued)] == ["Canceled"] * 2
    assert pools.backend_size("web") == 2


async def test_an_outage_ends_nothing(either_small_shop):
    shop = either_small_shop
    await (await shop.replace()).succeeds()
    await asyncio.sleep(MINUTE)
    shop.world.simulator.inject(Fault(status=503, times=20))

    assert await shop.states() == {"web": "Retained", "webr2": "Active"}


@pytest.mark.parametrize("write", ["delete", "scale", "create"])
async def test_a_write_that_was_held_up_does_not_reach_the_new_cluster(either_small_shop, write):
    shop = either_small_shop
    method, *arguments = {
        "delete": ["DELETE", "web"],
        "scale": ["PUT" if shop.pools.provider == "aks" else "PATCH", "web", 1],
        "create": ["PUT" if shop.pools.provider == "aks" else "POST", "jobs"],
    }[write]
    shop.world.simulator.inject(Fault(method, status=503, times=None))
    reply = await getattr(shop.pools, write)(*arguments, headers=UNDRAINED)
    await asyncio.sleep(10 * MINUTE)
    delete_cluster(shop)
    pools = make_again(shop)
    shop.world.simulator.clear_faults()

    await asyncio.sleep(10 * MINUTE)

    assert (pools.backend_size("web"), pools.cluster.created) == (2, [])
    operation = await reply.ended()
    if pools.provider == "aks":  # On ARO HCP the new cluster has another path.
        assert operation["status"] == "Canceled"


async def test_a_write_that_is_stored_just_after_its_clusters_end_ends_too(either_small_shop):
    shop = either_small_shop
    method = "PUT" if shop.pools.provider == "aks" else "POST"
    shop.world.simulator.inject(Fault(method, status=503, times=None))
    reply = await shop.pools.create("jobs")
    await asyncio.sleep(5 * MINUTE)
    delete_cluster(shop)
    store = MemoryStore(shop.world.deployment.database)
    (record,) = await store.all(ClusterRecord)
    record.has_ended = True  # By a worker that had listed the pools before the create was stored.
    await store.commit([record])

    assert (await reply.ended(10 * MINUTE))["status"] == "Canceled"
