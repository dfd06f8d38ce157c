"""Autoscaled pools, and sizes that are asked for while a rollout runs."""

import asyncio

import pytest

from tests.support.client import UNDRAINED, eventually
from tests.support.shop import BIGGER, Shop, open_racing_shop
from tests.support.timing import MINUTE
from tools.simulator import Fault

pytestmark = pytest.mark.virtual_time


def machines(shop, pool):
    return len(shop.cluster.pools[pool].machines)


async def test_an_autoscaled_pool_is_replaced_at_its_live_count(either_small_shop):
    shop = either_small_shop
    shop.autoscale(1, 5)
    shop.cluster.add_machine("web")

    rollout = await shop.pause_at_canary()
    held = None if shop.pools.provider == "aks" else (3, 5)  # ARO HCP's stops once it is empty.
    assert (machines(shop, "web"), shop.bounds("web")) == (3, held)
    assert (machines(shop, "webr2"), shop.bounds("webr2")[1]) == (3, 5)
    assert all("scale-down-disabled" in str(node) for node in await shop.nodes_of("webr2"))

    await rollout.order("resume")
    await rollout.succeeds()
    assert (shop.bounds("web"), shop.bounds("webr2")) == (None, (1, 5))
    assert "scale-down-disabled" not in str(await shop.nodes_of("webr2"))


async def test_a_machine_that_the_new_pool_gained_is_not_scaled_away_at_the_end(either_small_shop):
    shop = either_small_shop
    rollout = await shop.pause_at_canary()
    gained = shop.cluster.add_machine("webr2")

    await rollout.order("resume")
    await rollout.succeeds()

    assert gained in shop.cluster.pools["webr2"].machines


async def test_a_busy_source_s_autoscaler_is_stopped_once_it_can_be(small_shop):
    shop = small_shop
    shop.autoscale(1, 5)
    shop.cluster.occupy("web")
    rollout = await shop.pause_at_canary()
    assert shop.bounds("web") == (1, 5)

    shop.cluster.vacate("web")
    await rollout.order("resume")
    await rollout.succeeds()

    assert shop.bounds("web") is None


async def test_stopping_the_autoscaler_after_an_error_keeps_a_node_added_since(small_kube, world):
    shop = await Shop.open(world, small_kube, "aro")
    await shop.add_pool(size=2)
    await shop.run_app(replicas=2, ready_after=0)
    shop.autoscale(1, 5)
    world.simulator.inject(Fault("PATCH", "node_pools/web$", status=503, times=None))
    rollout = await shop.pause_at_canary()

    shop.cluster.add_machine("web")
    world.simulator.clear_faults()
    await asyncio.sleep(2 * MINUTE)
    await rollout.order("resume")
    await rollout.succeeds()

    assert (machines(shop, "web"), shop.bounds("web")) == (3, None)


async def test_an_increase_overtakes_a_paused_rollout_and_survives_its_cancel(either_small_shop):
    shop = either_small_shop
    rollout = await shop.pause_at_canary()

    await (await shop.pools.scale("web", 4)).succeeds()
    assert (machines(shop, "web"), machines(shop, "webr2")) == (2, 4)
    assert (await rollout.operation())["paused"]

    await rollout.order("cancel")
    await rollout.ended()
    await shop.assert_only("web")
    assert machines(shop, "web") == 4


async def test_an_increase_before_the_drain_goes_to_the_old_pool_and_then_the_new(small_shop):
    shop = small_shop
    shop.cluster.hold("webr2")
    rollout = await shop.replace()
    await eventually(lambda: "webr2" in shop.cluster.pools)

    whole = await shop.pools.properties("web")  # As an SDK's caller does.
    await (await shop.pools.put("web", **whole | {"count": 3})).succeeds()
    assert machines(shop, "web") == 3

    shop.cluster.release()
    await rollout.succeeds()
    assert machines(shop, "webr2") == 3


async def test_higher_bounds_overtake_and_survive_a_later_rollback(either_small_shop):
    shop = either_small_shop
    shop.autoscale(1, 5)
    rollout = await shop.pause_at_canary()

    await (await shop.pools.patch("web", **shop.autoscaling(3, 8))).succeeds()
    assert shop.bounds("webr2") == (3, 8)
    await rollout.order("resume")
    await rollout.succeeds()
    assert shop.bounds("webr2") == (3, 8)

    await (await shop.pools.post("web", "rollback")).succeeds()
    assert shop.bounds("web") == (3, 8)


async def test_get_shows_the_size_that_a_rollback_will_end_with(small_shop):
    shop = small_shop
    rollout = await shop.pause_at_canary()
    await (await shop.pools.scale("web", 3)).succeeds()
    await rollout.order("resume")
    await rollout.succeeds()
    shop.cluster.hold("web")

    rollback = await shop.pools.post("web", "rollback")

    assert (await shop.pools.properties("web"))["count"] == 3
    shop.cluster.release()
    await rollback.succeeds()
    assert machines(shop, "web") == 3


async def test_an_increase_after_success_survives_rollback_too(either_small_shop):
    shop = either_small_shop
    await (await shop.replace()).succeeds()
    await (await shop.pools.scale("web", 4)).succeeds()

    await (await shop.pools.post("web", "rollback")).succeeds()

    assert machines(shop, "web") == 4


async def test_a_size_that_the_rollout_itself_changed_is_rolled_back_with_it(small_shop):
    shop, rollout = small_shop, {"batchSoakSeconds": 0}
    await (await shop.pools.patch("web", rollout=rollout, vmSize=BIGGER, count=3)).succeeds()

    await (await shop.pools.post("web", "rollback")).succeeds()

    assert (machines(shop, "web"), machines(shop, "webr2")) == (2, 3)


async def test_a_decrease_waits_its_turn_and_an_increase_supersedes_it(small_shop):
    shop = small_shop
    rollout = await shop.pause_at_canary()
    decrease = await shop.pools.scale("web", 1)
    labelled = await shop.pools.patch("web", count=1, tags={"team": "shop"})
    await decrease.waits_for("Queued")

    await (await shop.pools.scale("web", 3)).succeeds()
    await rollout.order("resume")
    await labelled.succeeds()

    assert (await decrease.operation())["status"] == "Canceled"
    properties = await shop.pools.properties("web")
    assert (properties["count"], properties["tags"]) == (3, {"team": "shop"})


async def test_a_size_between_a_queued_decrease_and_the_rollout_s_own_has_the_last_word(small_shop):
    shop = small_shop
    rollout = await shop.pause_at_canary()
    await (await shop.pools.scale("web", 5)).succeeds()
    await shop.pools.scale("web", 2)

    last = await shop.pools.scale("web", 3)
    await rollout.order("resume")
    await rollout.succeeds()
    await last.succeeds()

    assert machines(shop, "webr2") == (await shop.pools.properties("web"))["count"] == 3


async def test_an_increase_that_the_backend_refuses_fails_alone(small_shop):
    shop = small_shop
    rollout = await shop.pause_at_canary()
    shop.world.simulator.aks.vcpu_quota = 50

    error = await (await shop.pools.scale("web", 40)).fails()

    assert "quota" in error["message"]
    await rollout.order("resume")
    await rollout.succeeds()
    assert machines(shop, "webr2") == 2


async def test_an_increase_overtakes_a_rollback(either_small_shop):
    shop = either_small_shop
    await (await shop.replace()).succeeds()
    shop.kube.never_ready_on = lambda labels: BIGGER not in labels.values()
    rollback = await shop.pools.post("web", "rollback", {"rollout": {"healthTimeoutSeconds": 0.2}})
    await rollback.until(lambda operation: operation["paused"])

    await (await shop.pools.scale("web", 3)).succeeds()

    assert (machines(shop, "web"), machines(shop, "webr2")) == (3, 2)


@pytest.mark.parametrize("orders", ["cancel", "cancel and release"])
async def test_a_stop_of_the_autoscaler_that_takes_minutes_to_show_is_still_undone(
    world, small_kube, orders
):
    shop = await open_racing_shop(world, small_kube, "aro")
    shop.autoscale(1, 4)
    shop.cluster.hold("web")
    last = await shop.pause_at_canary()

    await last.order("cancel")
    if "release" in orders:
        await asyncio.sleep(3)
        last = await shop.pools.post("web", "release")
    await asyncio.sleep(10 * MINUTE)
    shop.cluster.release()

    assert await last.ending() != "Failed"
    await asyncio.sleep(MINUTE)
    assert "poolwright" not in str(shop.cluster.pool_body("web"))
    assert shop.bounds("web") == (1, 4)


async def test_holding_an_autoscaler_keeps_a_machine_that_has_lost_its_node(world, small_kube):
    shop = await open_racing_shop(world, small_kube, "aro")
    shop.autoscale(1, 4)
    rollout = await shop.replace(pauseAfterCanary=True)
    await rollout.reaches("Provisioning")
    shop.kube.nodes.remove(shop.machines()[-1])

    await rollout.pauses()
    await asyncio.sleep(MINUTE)

    assert (machines(shop, "web"), shop.bounds("web")) == (2, (2, 4))


async def test_a_machine_that_has_lost_its_node_is_replaced_too(world, small_kube):
    shop = await open_racing_shop(world, small_kube, "aro")
    shop.autoscale(1, 4)
    shop.kube.nodes.remove(shop.machines()[-1])

    await (await shop.replace()).succeeds()

    assert machines(shop, "webr2") == 2


async def test_a_write_behind_one_that_is_slow_to_show_ends_on_a_settled_pool(world, small_kube):
    shop = await open_racing_shop(world, small_kube, "aro")
    shop.cluster.hold("web")
    await (await shop.label()).waits_for("BackendWorking")
    shop.refuse_deletes()
    await (await shop.pools.delete("web", headers=UNDRAINED)).fails()
    same_size = await shop.pools.scale("web", 2)
    await same_size.waits_for("BackendBusy")

    shop.cluster.release()

    await same_size.succeeds()
    assert not shop.cluster.pools["web"].working


async def test_going_back_opens_no_node_that_a_late_stop_of_the_autoscaler_may_take(
    world, small_kube
):
    shop = await open_racing_shop(world, small_kube, "aro")
    shop.autoscale(2, 5)
    rollout = await shop.pause_at_canary(batchSize="100%")
    await asyncio.sleep(MINUTE)

    def grow_under_the_write():
        shop.cluster.add_machine("web")
        shop.cluster.hold("web")

    world.simulator.inject(Fault("PATCH", "/web$", before=grow_under_the_write))
    await rollout.order("resume")
    await eventually(lambda: machines(shop, "web") == 3, 10 * MINUTE)
    await asyncio.sleep(MINUTE)

    await rollout.order("cancel")
    await asyncio.sleep(5 * MINUTE)
    assert await shop.pools_running() == {"webr2"}
    shop.cluster.release("web")

    assert await rollout.ending(60 * MINUTE) == "Canceled"
    await shop.assert_only("web")
    assert shop.bounds("web") == (2, 5)


async def test_an_increase_that_is_still_on_its_way_when_the_drain_ends(either_racing_shop):
    shop = either_racing_shop
    shop.autoscale(1, 4)
    rollout = await shop.replace(batchSize="100%", batchSoakSeconds=60)
    await rollout.waits_for("Soak")
    shop.cluster.hold("webr2")
    increase = await shop.pools.patch("web", **shop.autoscaling(1, 6))
    await rollout.until(lambda operation: operation["phase"] == "Finishing")

    shop.cluster.release("webr2")

    await increase.succeeds()
    await rollout.succeeds()
    assert shop.bounds("webr2") == (1, 6)
