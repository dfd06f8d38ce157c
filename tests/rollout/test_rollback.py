"""Going back, during a drain and after success, and whose turn it is to drain."""

import pytest

from tests.support.client import eventually
from tests.support.shop import BIGGER, QUICK, Shop
from tools.simulator.kubernetes.manifests import budget, deployment, ref

pytestmark = pytest.mark.virtual_time


@pytest.mark.parametrize("when", ["during the drain", "after success"])
async def test_rollback_restores_the_pods_and_the_autoscaler_but_not_another_s_cordon(shop, when):
    shop.autoscale(1, 5)
    theirs, *ours = await shop.node_names("web")
    await shop.kube.patch(ref("Node", theirs), {"spec": {"unschedulable": True}})
    await shop.run_app(replicas=3)

    async with shop.kube.watch() as seen:
        rollout = await shop.pause_at_canary()
        if when == "after success":
            await rollout.order("resume")
            await rollout.succeeds()
        assert shop.bounds("web") is None
        await (await shop.pools.post("web", "rollback")).succeeds()

    assert seen.fewest_ready("web") == 3
    assert {pod["spec"]["nodeName"] for pod in await shop.kube.until_ready("web")} <= set(ours)
    assert shop.bounds("web") == (1, 5)
    assert set(await shop.marked_nodes()) & {theirs, *ours} == {theirs}
    assert shop.cluster.created == ["webr2"]
    if when == "after success":
        assert await shop.states() == {"web": "Active", "webr2": "Retained"}
    else:
        assert (await rollout.operation())["status"] == "Canceled"
        assert shop.backend_pools() == ["web"]


async def test_abort_means_cancel(small_shop):
    rollout = await small_shop.pause_at_canary()

    await (await small_shop.pools.post("web", "abort")).succeeds()

    assert (await rollout.operation())["status"] == "Canceled"
    await small_shop.assert_only("web")


async def test_with_nothing_retained_there_is_no_rollback(small_shop):
    assert (await small_shop.pools.post("web", "rollback")).status == 409
    await (await small_shop.replace()).succeeds()
    await (await small_shop.pools.post("web", "prune")).succeeds()
    assert (await small_shop.pools.post("web", "rollback")).status == 409


async def stuck_rollback(shop):
    """One that has opened the old nodes, and is paused by a closed budget."""
    await (await shop.replace()).succeeds()
    await shop.kube.apply(budget("web", max_unavailable=0))
    await shop.kube.until_ready("web")
    settings = {"drainTimeoutSeconds": 0.2, "startFirst": False}
    rollback = await shop.pools.post("web", "rollback", {"rollout": settings})
    await rollback.until(lambda operation: operation["paused"])
    return rollback


async def test_a_rollback_treats_blockers_as_warnings_and_can_be_canceled(small_shop):
    shop = small_shop
    rollback = await stuck_rollback(shop)
    assert "BudgetNeverOpens" in str((await rollback.operation())["events"])
    assert (await shop.pools.properties("web"))["vmSize"] == "Standard_D4s_v5"
    assert [prune["status"] for prune in await shop.operations("Prune")] == ["Canceled"]

    await rollback.order("cancel")

    assert (await rollback.ended())["status"] == "Canceled"
    assert await shop.states() == {"web": "Retained", "webr2": "Active"}
    assert sorted(await shop.marked_nodes()) == await shop.node_names("web")
    assert (await shop.pools.properties("web"))["vmSize"] == BIGGER
    assert (await shop.operations("Prune"))[0]["status"] == "Scheduled"


async def test_the_old_pool_autoscales_again_while_it_receives_the_pods(either_small_shop):
    either_small_shop.autoscale(1, 5)

    await stuck_rollback(either_small_shop)

    held = None if either_small_shop.pools.provider == "aks" else (2, 5)
    assert (either_small_shop.bounds("web"), either_small_shop.bounds("webr2")) == ((1, 5), held)


async def test_an_old_pool_that_has_to_grow_first_still_loses_our_mark(either_small_shop):
    shop = either_small_shop
    await (await shop.replace()).succeeds()
    shop.cluster.edit_pool("web", **{"count" if shop.pools.provider == "aks" else "replicas": 1})
    shop.cluster.hold("web")
    rollback = await shop.pools.post("web", "rollback")
    await eventually(lambda: shop.cluster.pools["web"].working)

    shop.cluster.release()

    await rollback.succeeds()
    assert len(await shop.node_names("web")) == 2
    assert "poolwright" not in str(shop.cluster.pools["web"].fields)


async def test_a_rollback_does_not_soak(small_shop):
    shop, slow = small_shop, {"rollout": {"batchSoakSeconds": 3600, "pauseAfterCanary": True}}
    await (await shop.replace()).succeeds()

    await (await shop.pools.post("web", "rollback", slow)).succeeds()

    assert await shop.pools_running() == {"web"}


async def test_a_rollback_whose_pods_do_not_start_pauses_and_deletes_nothing(small_shop):
    shop = small_shop
    await (await shop.replace()).succeeds()
    shop.kube.never_ready_on = lambda labels: BIGGER not in labels.values()

    rollback = await shop.pools.post("web", "rollback", {"rollout": {"healthTimeoutSeconds": 0.3}})

    await rollback.until(lambda operation: operation["paused"])
    assert shop.backend_pools() == ["web", "webr2"]


async def test_a_rollback_to_a_pool_that_someone_deleted_moves_nothing(small_shop):
    shop = small_shop
    await (await shop.replace()).succeeds()
    shop.cluster.remove_pool(shop.cluster.pools["web"])

    error = await (await shop.pools.post("web", "rollback")).fails()

    assert error["code"] == "RevisionGone"
    assert (await shop.pools_running(), await shop.marked_nodes()) == ({"webr2"}, [])


@pytest.fixture
async def two_pools(world, small_kube):
    """`web` and `api`, each with its own app."""
    shop = await Shop.open(world, small_kube)
    await shop.add_pool(size=2)
    await shop.add_pool("api", 2, nodeLabels={"tier": "api"})
    await shop.run_app(replicas=2, ready_after=0)
    await small_kube.apply(deployment("api", 2, node_selector={"tier": "api"}, ready_after=0))
    await small_kube.until_ready("api")
    return shop


async def stuck_with_the_turn(shop):
    shop.kube.never_ready_on = lambda labels: labels["agentpool"] == "webr2"
    async with shop.kube.watch() as seen:
        rollout = await shop.replace()
        await eventually(lambda: seen.created("web"))
    return rollout


async def test_one_operation_drains_at_a_time_and_a_pause_gives_up_the_turn(two_pools):
    shop = two_pools
    first = await stuck_with_the_turn(shop)
    second = await shop.replace("api")

    waiting = await second.waits_for("DrainTurn")
    assert (await first.operation())["name"] in waiting["waitingFor"]
    assert set(await shop.node_names("api")).isdisjoint(await shop.marked_nodes())

    await first.order("pause")
    await second.succeeds()


async def test_a_rollback_takes_the_turn_from_a_rollout(two_pools):
    shop = two_pools
    await (await shop.replace("api")).succeeds()
    rollout = await stuck_with_the_turn(shop)

    await (await shop.pools.post("api", "rollback")).succeeds()

    assert await shop.pools_running("api") == {"api"}
    shop.kube.never_ready_on = None
    await rollout.succeeds()


async def test_a_size_raised_while_it_awaits_its_turn_is_there_before_it_drains(two_pools):
    shop = two_pools
    first = await stuck_with_the_turn(shop)
    second = await shop.pools.patch("api", rollout=QUICK | {"pauseAfterCanary": True}, maxPods=50)
    await second.waits_for("DrainTurn")

    await (await shop.pools.scale("api", 4)).succeeds()
    await first.order("pause")
    await second.until(lambda operation: operation["paused"])

    assert shop.pools.backend_size("apir2") == 4
