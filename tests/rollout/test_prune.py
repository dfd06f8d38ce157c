"""The deferred deletion of a retained revision."""

import asyncio

import pytest

from tests.support.client import eventually
from tests.support.timing import DAY, HOUR, MINUTE
from tools.simulator import Fault
from tools.simulator.kubernetes.manifests import deployment, pod, ref

pytestmark = pytest.mark.virtual_time


async def test_the_prune_is_scheduled_holds_up_nothing_and_runs_when_it_is_due(either_small_shop):
    shop, client = either_small_shop, either_small_shop.world.client
    await (await shop.replace()).succeeds()

    (prune,) = await shop.operations("Prune")
    assert (await shop.pools.revisions("web"))[0]["pruneAt"] in prune["waitingFor"]
    assert (await client.get(f"{shop.cluster.id}/operations?open=true")).body["value"] == []
    await asyncio.sleep(58 * MINUTE)
    await (await shop.pools.scale("web", 3)).succeeds()
    assert shop.backend_pools() == ["web", "webr2"]

    await asyncio.sleep(2 * MINUTE)

    async def has_succeeded():
        return (await client.get(prune["id"])).body["status"] == "Succeeded"

    await eventually(has_succeeded)
    await shop.assert_only("webr2")


@pytest.mark.parametrize("how", ["retainSeconds null", "a canceled prune"])
async def test_a_revision_can_be_kept_until_someone_asks(small_shop, how):
    shop = small_shop
    await (await shop.replace(retainSeconds=None if "null" in how else 60)).succeeds()
    for prune in await shop.operations("Prune"):
        assert (await shop.world.client.send("POST", f"{prune['id']}/cancel")).status == 200

    await asyncio.sleep(DAY)
    await (await shop.pools.scale("web", 3)).succeeds()

    retained = (await shop.pools.revisions("web"))[0]
    assert (retained["state"], retained.get("pruneAt")) == ("Retained", None)
    await (await shop.pools.post("web", "prune")).succeeds()
    await shop.assert_only("webr2")
    assert (await shop.pools.post("web", "prune")).status == 409


async def test_the_prune_waits_for_a_stray_pod_and_then_a_volume_and_names_each(shop):
    await (await shop.replace()).succeeds()
    stray = pod("stray", node=(await shop.node_names("web"))[0])
    await shop.kube.apply(stray)
    volume = await shop.attach_volume()

    async with shop.kube.watch() as seen:
        prune = await shop.pools.post("web", "prune")
        await prune.waits_for("NoRoom", "default/stray")
        assert seen.removed("stray") == []
        await shop.kube.delete(stray)
        await prune.waits_for("VolumeAttached", "data")
        assert await shop.states() == {"web": "Retained", "webr2": "Active"}
        await shop.kube.delete(volume)
        await prune.succeeds()

    assert (shop.backend_pools(), seen.lost_with_node) == (["webr2"], [])


async def test_the_prune_outlasts_an_outage_of_kubernetes_by_pausing(small_shop):
    shop = small_shop
    await (await shop.replace()).succeeds()
    shop.kube.nodes.down = True

    prune = await shop.pools.post("web", "prune")
    await prune.waits_for("KubernetesUnavailable")
    await asyncio.sleep(3 * HOUR)
    await (await shop.pools.scale("web", 3)).succeeds()
    assert shop.backend_pools() == ["web", "webr2"]

    assert (await prune.operation())["paused"]

    shop.kube.nodes.down = False
    await prune.order("resume")
    await prune.succeeds()


async def test_the_prune_drains_what_has_come_back_under_its_budget(small_shop):
    shop = small_shop
    await (await shop.replace()).succeeds()
    old = await shop.node_names("web")
    await shop.kube.patch(ref("Node", old[0]), {"spec": {"unschedulable": None}})
    await shop.run_app("back", 4, ready_after=0)
    assert "web" in await shop.pools_running("back")

    async with shop.kube.watch() as seen:
        await (await shop.pools.post("web", "prune")).succeeds()

    assert (seen.fewest_ready("back"), seen.lost_with_node) == (4, [])
    assert await shop.pools_running("back") == {"webr2"}


async def test_the_prune_does_not_evict_a_pod_that_fits_nowhere_else(small_shop):
    shop = small_shop
    await (await shop.replace()).succeeds()
    old, new = await shop.node_names("web"), await shop.node_names("webr2")
    licensed = {"metadata": {"labels": {"licensed": "yes"}}}
    await shop.kube.patch(ref("Node", old[0]), licensed | {"spec": {"unschedulable": None}})
    await shop.kube.apply(deployment("pinned", node_selector={"licensed": "yes"}))
    await shop.kube.until_ready("pinned")

    async with shop.kube.watch() as seen:
        prune = await shop.pools.post("web", "prune")
        await prune.waits_for("NoRoom", "licensed=yes")
    assert seen.removed("pinned") == []

    await shop.kube.patch(ref("Node", new[0]), licensed)
    await prune.succeeds()
    assert await shop.pools_running("pinned") == {"webr2"}


async def test_once_the_delete_may_be_sent_a_rollback_is_refused(small_shop):
    shop = small_shop
    await (await shop.replace()).succeeds()
    shop.world.simulator.inject(Fault("DELETE", times=None, status=429))
    prune = await shop.pools.post("web", "prune")
    await prune.until(lambda operation: operation["phase"] == "Removing")

    assert (await shop.states())["web"] == "Pruning"
    assert (await shop.pools.post("web", "rollback")).status == 409
    assert (await prune.order("cancel")).status == 409


@pytest.mark.parametrize("fault", [{"status": 503}, {"drop": "request"}], ids=["error", "lost"])
async def test_a_delete_that_did_not_land_needs_fresh_proof_to_be_sent_again(small_shop, fault):
    shop, simulator = small_shop, small_shop.world.simulator
    await (await shop.replace()).succeeds()
    simulator.inject(Fault("DELETE", times=None, **fault))
    prune = await shop.pools.post("web", "prune")
    await prune.waits_for("BackendUnavailable")

    stray = pod("stray", node=(await shop.node_names("web"))[0])
    await shop.kube.apply(stray)
    await prune.waits_for("PodRemains", "default/stray")
    simulator.clear_faults()
    await shop.kube.delete(stray)
    await asyncio.sleep(2 * MINUTE)

    await prune.succeeds()


@pytest.mark.parametrize("head_start", [0, 0.02, 0.1])
async def test_a_race_between_rollback_and_prune_has_one_winner(small_shop, head_start):
    shop = small_shop
    await (await shop.replace()).succeeds()

    async with shop.kube.watch() as seen:
        prune = await shop.pools.post("web", "prune")
        await asyncio.sleep(head_start)
        rollback = await shop.pools.post("web", "rollback")
        if rollback.status == 409:
            await prune.succeeds()
            await shop.assert_only("webr2")
        else:
            await rollback.succeeds()
            assert (await prune.ended())["status"] == "Canceled"
            assert await shop.states() == {"web": "Active", "webr2": "Retained"}
            assert await shop.pools_running() == {"web"}
            assert set(await shop.node_names("web")).isdisjoint(await shop.marked_nodes())

    assert seen.fewest_ready("web") >= 1
    assert seen.lost_with_node == []


async def test_a_rollback_beats_a_prune_that_is_still_waiting(small_shop):
    shop = small_shop
    await (await shop.replace()).succeeds()
    await shop.attach_volume()
    prune = await shop.pools.post("web", "prune")
    await prune.waits_for("VolumeAttached", "data")

    await (await shop.pools.post("web", "rollback")).succeeds()

    assert (await prune.operation())["status"] == "Canceled"
    assert await shop.pools_running() == {"web"}


@pytest.mark.parametrize("way_out", ["rollback", "DELETE"])
async def test_the_prune_keeps_the_way_back_if_the_new_pool_has_been_deleted(
    either_small_shop, way_out
):
    shop = either_small_shop
    await shop.add_pool("other", 1, **{field: {} for field in shop.labelled()})
    await (await shop.replace()).succeeds()
    shop.cluster.remove_pool(shop.cluster.pools["webr2"])

    await (await shop.pools.post("web", "prune")).waits_for("PoolNeeded")

    assert shop.backend_pools() == ["other", "web"]
    if way_out == "rollback":
        await (await shop.pools.post("web", "rollback")).succeeds()
        assert await shop.pools_running() == {"web"}
    else:
        await (await shop.pools.delete("web")).succeeds()
        assert shop.backend_pools() == ["other"]


@pytest.mark.parametrize("way_out", ["rollback", "cancel"])
async def test_so_does_one_whose_delete_the_backend_has_yet_to_take(small_shop, way_out):
    shop = small_shop
    await shop.add_pool("other", 1, **{field: {} for field in shop.labelled()})
    await (await shop.replace()).succeeds()
    shop.world.simulator.inject(Fault("DELETE", status=429, times=3))
    prune = await shop.pools.post("web", "prune")
    await prune.reaches("Removing")
    shop.cluster.remove_pool(shop.cluster.pools["webr2"])
    await prune.waits_for("PoolNeeded")

    if way_out == "cancel":
        await prune.order("cancel")
        assert (await prune.ended())["status"] == "Canceled"
    await (await shop.pools.post("web", "rollback")).succeeds()

    assert await shop.pools_running() == {"web"}
