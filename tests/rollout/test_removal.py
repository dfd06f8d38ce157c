"""No path opens a node whose removal has been sent."""

import asyncio

import pytest

from tests.support.client import UNDRAINED, eventually
from tests.support.timing import HOUR, MINUTE
from tools.simulator import Fault

pytestmark = pytest.mark.virtual_time


async def open_nodes(shop, pool):
    return [
        n["metadata"]["name"]
        for n in await shop.nodes_of(pool)
        if not n["spec"].get("unschedulable")
    ]


async def deleting(shop, pool="web"):
    await eventually(lambda: shop.cluster.pools[pool].working)


@pytest.mark.parametrize("reply", ["answered", "lost"])
async def test_a_release_waits_for_a_prunes_delete_and_opens_none_of_its_nodes(
    either_small_shop, reply
):
    shop = either_small_shop
    await (await shop.replace()).succeeds()
    shop.cluster.hold("web")
    if reply == "lost":
        shop.world.simulator.inject(Fault(method="DELETE", drop="reply"))
    prune = await shop.pools.post("web", "prune")
    await deleting(shop)

    release = await shop.pools.post("web", "release")
    await release.waits_for("RemovalUnderWay")
    await asyncio.sleep(5 * MINUTE)
    assert await open_nodes(shop, "web") == []

    shop.cluster.release()
    await release.succeeds()
    await prune.succeeds()
    assert (shop.backend_pools(), await shop.marked_nodes()) == (["webr2"], [])


async def test_a_release_that_drops_keep_name_in_mid_removal_opens_nothing(either_small_shop):
    shop = either_small_shop
    rollout = await shop.pause_at_canary(keepName=True)
    volume = await shop.attach_volume()
    await rollout.order("resume")
    await rollout.waits_for("VolumeAttached")
    shop.cluster.hold("web")
    await shop.kube.delete(volume)
    await deleting(shop)

    release = await shop.pools.post("web", "release")
    await release.waits_for("RemovalUnderWay")
    assert await open_nodes(shop, "web") == []

    shop.cluster.release()
    await release.succeeds()
    assert shop.backend_pools() == ["webr2"]
    assert await shop.pools_running() == {"webr2"}


async def test_a_release_opens_a_revision_whose_delete_was_never_sent(small_shop):
    shop = small_shop
    await (await shop.replace()).succeeds()
    await shop.attach_volume()
    await (await shop.pools.post("web", "prune")).waits_for("VolumeAttached")

    await (await shop.pools.post("web", "release")).succeeds()

    assert await open_nodes(shop, "web") == await shop.node_names("web") != []


async def test_a_rollback_does_not_open_a_revision_that_someone_else_is_deleting(small_shop):
    shop = small_shop
    await (await shop.replace()).succeeds()
    shop.cluster.occupy("web", "Deleting")

    error = await (await shop.pools.post("web", "rollback")).fails()

    assert error["code"] == "RevisionGone"
    assert await open_nodes(shop, "web") == []


async def test_a_delete_that_runs_out_of_time_leaves_its_nodes_cordoned(small_shop):
    shop = small_shop
    await shop.pause_at_canary()
    await shop.world.start(poll_seconds=60)
    shop.cluster.hold("web")

    delete = await shop.pools.delete("web", headers=UNDRAINED)

    assert (await delete.fails(5 * HOUR))["code"] == "DeadlineExceeded"
    assert await open_nodes(shop, "web") == []


@pytest.mark.parametrize("deletion", ["under way", "in mid-preflight"])
async def test_a_replacement_does_not_bring_back_a_pool_that_someone_deletes(
    either_small_shop, deletion
):
    shop, cluster = either_small_shop, either_small_shop.cluster
    shop.autoscale(1, 5)
    rollout = await shop.replace(window={"cron": "2 * * * *", "minutes": 30})
    await rollout.waits_for("Window")

    def remove():
        cluster.remove_pool(cluster.pools["web"])

    if deletion == "under way":
        cluster.occupy("web", "Deleting" if shop.pools.provider == "aks" else "uninstalling")
        await asyncio.sleep(3 * MINUTE)
        await rollout.waits_for("BackendBusy")
        remove()
    else:
        shop.world.simulator.inject(Fault("GET", "/(agent|node_)pools$", before=remove))

    assert (await rollout.fails())["code"] == "ResourceNotFound"
    assert shop.backend_pools() == []


async def test_nor_is_it_sized_while_the_backend_does_not_list_the_pool(small_shop):
    shop, simulator = small_shop, small_shop.world.simulator
    simulator.inject(Fault("GET", "/agentpools$", status=200, body={"value": []}, times=None))

    rollout = await shop.replace()

    await rollout.waits_for("BackendBusy", "does not list web")
    assert shop.backend_pools() == ["web"]
    simulator.clear_faults()
    await rollout.succeeds()
