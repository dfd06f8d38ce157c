"""One pool under its own name: `keepName`, hidden and foreign pools, `release` and DELETE."""

import asyncio

import pytest

from tests.support.client import UNDRAINED, eventually
from tests.support.shop import BIGGER, QUICK, TIER, Shop
from tests.support.timing import HOUR, MINUTE
from tools.simulator import Fault
from tools.simulator.kubernetes.manifests import deployment

pytestmark = pytest.mark.virtual_time


async def test_keep_name_ends_on_the_original_backend_name(shop):
    await shop.run_app(replicas=3)

    async with shop.kube.watch() as seen:
        await (await shop.replace(keepName=True)).succeeds(60)

    assert (seen.fewest_ready("web"), seen.lost_with_node) == (3, [])
    assert (shop.cluster.created, shop.backend_pools()) == (["webr2", "web"], ["web"])
    assert (await shop.states(), await shop.pools_running()) == ({"web": "Active"}, {"web"})
    assert "poolwright" not in str(shop.cluster.pool_body("web"))
    assert shop.cluster.pools["web"].size.name == BIGGER


async def test_keep_name_takes_the_name_back_once_no_revision_has_it(either_small_shop):
    shop, home = either_small_shop, QUICK | {"force": True, "keepName": True}
    await (await shop.replace()).succeeds()

    error = await (await shop.pools.patch("web", rollout=home)).fails()
    assert [detail["code"] for detail in error["details"]] == ["NameUnavailable"]

    await (await shop.pools.post("web", "prune")).succeeds()
    await (await shop.pools.patch("web", rollout=home)).succeeds()
    assert shop.cluster.created == ["webr2", "web"]
    await shop.assert_only("web")


@pytest.mark.parametrize("stop", ["cancel in the delete", "cancel in the second move", "failure"])
async def test_once_the_original_has_gone_keep_name_stops_on_the_temporary_revision(
    small_shop, stop
):
    shop = small_shop
    rollout = await shop.pause_at_canary(keepName=True)
    if stop == "cancel in the delete":
        shop.cluster.hold("web")
    if stop == "failure":
        shop.world.simulator.inject(Fault("PUT", "agentPools/web$", times=None, status=400))
    await rollout.order("resume")
    if stop == "cancel in the delete":
        await eventually(lambda: shop.cluster.pools["web"].state == "Deleting")
    if stop == "cancel in the second move":
        await rollout.until(lambda operation: operation["paused"])
    if stop != "failure":
        await rollout.order("cancel")
    shop.cluster.release()

    ended = await rollout.ended()

    assert ended["status"] == ("Failed" if stop == "failure" else "Canceled")
    assert "webr2" in ended["error"]["message"]
    await shop.assert_only("webr2")
    assert (await shop.pools.properties("web"))["vmSize"] == BIGGER


async def test_once_the_original_has_gone_a_rollback_does_not_claim_success(small_shop):
    rollout = await small_shop.pause_at_canary(keepName=True)
    await rollout.order("resume")
    await rollout.until(lambda operation: operation["paused"])

    error = await (await small_shop.pools.post("web", "rollback")).fails()

    assert error["code"] == "RevisionGone"
    await small_shop.assert_only("webr2")


async def test_a_revision_s_own_name_is_hidden_and_takes_no_writes(either_small_shop):
    shop, pools = either_small_shop, either_small_shop.pools
    await (await shop.replace()).succeeds()
    await asyncio.sleep(MINUTE)  # So that lists come from the backend.

    refused = [await pools.create("WebR2"), await pools.scale("webr2", 1)]
    refused += [await pools.delete("webr2")]
    refused += [await pools.post("webr2", verb, {}) for verb in ("plan", "rollback", "release")]
    await (await shop.label()).succeeds()

    assert [reply.status for reply in refused] == [409] * 6
    assert (await pools.get("webr2")).status == 404
    assert set(await pools.names()) - {"system"} == {"web"}
    assert "poolwright-" not in str((await pools.get("web")).body)
    assert "poolwright-revision" in str(shop.cluster.pool_body("webr2"))


async def test_a_generated_name_belongs_to_no_other_pool(small_shop):
    small_shop.pools.add_existing("webr2", 1)

    await (await small_shop.replace()).succeeds()

    assert await small_shop.states() == {"web": "Retained", "webr3": "Active"}


async def foreign_pool(shop, name):
    """Someone else's, with a pod of its own."""
    await shop.add_pool(name, 1, nodeLabels={"owner": "them"})
    await shop.kube.apply(deployment("theirs", node_selector={"owner": "them"}))
    await shop.kube.until_ready("theirs")


async def test_a_foreign_pool_with_the_public_name_is_reported_and_left_alone(small_shop):
    shop, pools = small_shop, small_shop.pools
    await (await shop.replace()).succeeds()
    shop.cluster.remove_pool(shop.cluster.pools["web"])
    await foreign_pool(shop, "web")

    async with shop.kube.watch() as seen:
        await (await pools.post("web", "prune")).succeeds()
        warnings = (await pools.client.get(f"{pools.path('web')}/revisions")).body["warnings"]
        assert (await pools.properties("web"))["vmSize"] == BIGGER
        await (await pools.delete("web", headers=UNDRAINED)).succeeds()

    assert [warning["code"] for warning in warnings] == ["ForeignPool"]
    assert (shop.backend_pools(), seen.cordoned, seen.removed("theirs")) == (["web"], set(), [])


async def test_a_foreign_pool_that_takes_the_generated_name_is_left_alone(small_shop):
    shop, simulator = small_shop, small_shop.world.simulator
    simulator.inject(Fault("PUT", "webr2$", times=None, status=429))
    rollout = await shop.replace()
    await rollout.waits_for("BackendThrottled")
    simulator.down = True
    await foreign_pool(shop, "webr2")

    async with shop.kube.watch() as seen:
        simulator.down = False
        error = await rollout.fails()

    assert error["code"] == "ForeignPool"
    assert (shop.backend_pools(), seen.cordoned) == (["web", "webr2"], set())
    assert (await shop.pools.properties("webr2"))["count"] == 1


async def test_a_marked_pool_with_no_record_is_reported_and_only_released(small_shop):
    shop, pools = small_shop, small_shop.pools
    pools.add_existing("webr7", 1, tags={"poolwright-pool": "web", "poolwright-revision": "7"})

    warnings = (await pools.client.get(f"{pools.path('web')}/revisions")).body["warnings"]
    assert [(w["code"], w["object"]) for w in warnings] == [("UnknownRevision", "Pool webr7")]
    assert (await pools.scale("webr7", 2)).status == (await pools.delete("webr7")).status == 409

    await (await pools.delete("web", headers=UNDRAINED)).succeeds()
    assert shop.backend_pools() == ["webr7"]
    await (await pools.post("webr7", "release")).succeeds()
    await (await pools.scale("webr7", 2)).succeeds()


@pytest.mark.parametrize("when", ["during the drain", "after success"])
async def test_release_leaves_ordinary_pools(either_small_shop, when):
    shop = either_small_shop
    shop.autoscale(1, 5)
    rollout = await shop.pause_at_canary()
    await (await shop.pools.patch("web", **shop.autoscaling(1, 8))).succeeds()
    if when == "after success":
        await rollout.order("resume")
        await rollout.succeeds()

    await (await shop.pools.post("web", "release")).succeeds()
    await asyncio.sleep(2 * HOUR)

    assert set(await shop.pools.names()) - {"system"} == {"web", "webr2"}
    assert (shop.bounds("web"), shop.bounds("webr2")) == ((1, 8), (1, 8))
    assert "poolwright" not in str([shop.cluster.pool_body(name) for name in ("web", "webr2")])
    assert await shop.marked_nodes() == []
    assert all(prune["status"] == "Canceled" for prune in await shop.operations("Prune"))
    await (await shop.pools.delete("webr2", headers=UNDRAINED)).succeeds()
    assert shop.backend_pools() == ["web"]


@pytest.mark.parametrize("answers", range(12))
async def test_a_release_forgets_no_revision_before_it_has_succeeded(small_shop, answers):
    shop, inject = small_shop, small_shop.world.simulator.inject
    await (await shop.replace()).succeeds()
    for _ in range(answers):
        inject(Fault("GET", "/agentPools/web$"))
    inject(Fault("GET", "/agentPools/web$", status=503, times=None))

    release = await shop.pools.post("web", "release")
    await asyncio.sleep(5 * MINUTE)

    is_open = (await release.operation())["status"] != "Succeeded"
    assert ("webr2" in await shop.states()) == is_open


async def test_a_release_that_fails_in_mid_rollout_leaves_the_pool_serving(either_small_shop):
    shop = either_small_shop
    shop.autoscale(1, 5)
    await shop.pause_at_canary()
    shop.cluster.fail_next("web", "Broken", "It broke.")

    await (await shop.pools.post("web", "release")).fails()

    assert await shop.states() == {"web": "Active", "webr2": "Retained"}
    assert not set(await shop.marked_nodes()) & set(await shop.node_names("web"))
    await (await shop.pools.post("web", "release")).succeeds()
    assert (shop.bounds("web"), await shop.marked_nodes()) == ((1, 5), [])


async def test_delete_in_mid_rollout_removes_every_revision(either_small_shop):
    shop = either_small_shop
    await (await shop.replace()).succeeds()
    again = QUICK | {"force": True, "pauseAfterCanary": True}
    rollout = await shop.pools.patch("web", rollout=again)
    await rollout.until(lambda operation: operation["paused"])

    await (await shop.pools.delete("web", headers=UNDRAINED)).succeeds()

    assert (shop.backend_pools(), (await shop.pools.get("web")).status) == ([], 404)
    assert (await rollout.operation())["status"] == "Canceled"
    assert [prune["status"] for prune in await shop.operations("Prune")] == ["Canceled"]
    await (await shop.pools.create("webr2")).succeeds()


async def test_a_delete_that_is_refused_in_mid_rollout_leaves_a_pool_that_takes_pods(
    world, small_kube
):
    shop = await Shop.open(world, small_kube)
    shop.cluster.edit_pool("system", nodeLabels=TIER, count=2, **shop.autoscaling(1, 5))
    await shop.run_app(replicas=2, ready_after=0)
    await shop.pause_at_canary("system")

    error = await (await shop.pools.delete("system", headers=UNDRAINED)).fails()

    assert "at least one system" in error["message"]
    assert (await shop.marks("system"), shop.bounds("system")) == (set(), (1, 5))
    await small_kube.until_ready("web")


async def test_a_delete_that_is_canceled_puts_back_the_pool_whose_rollout_it_dropped(small_shop):
    shop = small_shop
    await shop.pause_at_canary()
    shop.cluster.occupy()

    delete = await shop.pools.delete("web", headers=UNDRAINED)
    await delete.waits_for("BackendBusy", "Upgrading")

    await delete.order("cancel")
    shop.cluster.vacate()

    assert (await delete.ending(), shop.sent("DELETE")[1:]) == ("Canceled", [])
    assert await shop.states() == {"web": "Active", "webr2": "Retained"}
    assert await shop.marks("web") == set()
