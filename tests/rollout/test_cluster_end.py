"""A cluster that is deleted, and made again under the same id, inherits nothing."""

import asyncio

import pytest

from tests.simulation.virtual_time import epoch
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
