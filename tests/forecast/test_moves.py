"""The room that a move needs while both pools stand, and what it does with too little."""

import asyncio

import pytest

from tests.forecast.test_plans import details, plan_new, taken
from tests.providers.findings import blockers, plan, warned, warnings
from tests.simulation.deployment import NOWHERE
from tests.support.shop import BIGGER, QUICK
from tools.simulator import Fault

pytestmark = pytest.mark.virtual_time


async def test_a_replacement_needs_room_for_both_pools_until_the_prune(small_shop):
    world, change = small_shop.world, {"vmSize": BIGGER}
    await world.start(prices_url=NOWHERE)
    world.simulator.aks.vcpu_quota = 28

    planned = await plan(small_shop.pools, change, rollout=QUICK)
    twice = await plan(small_shop.pools, change, rollout={"keepName": True})

    assert (taken(planned)["cores"], blockers(planned)) == ((16, 16), [])
    assert list(planned["cost"].values()) == ["USD", 0.384, 0.768, 1.152]
    assert (taken(twice)["cores"], blockers(twice)) == ((24, 16), ["NotEnoughQuota"])
    await (await small_shop.replace()).succeeds()
    assert taken(await plan_new(small_shop.pools))["cores"] == (12, 0)


@pytest.mark.parametrize("code", ["NotEnoughQuota", "NotEnoughAddresses"])
async def test_a_shortage_names_the_largest_surge_that_fits(small_shop, code):
    shop, change = small_shop, {"vmSize": "Standard_D4ds_v5"}
    await shop.add_pool("large", 10)
    if code == "NotEnoughQuota":
        shop.world.simulator.aks.vcpu_quota = 4 * 16
    else:
        shop.cluster.network["podCidr"] = "10.244.0.0/20"

    whole, over, within = [
        await plan(shop.pools, change, "large", rollout={"maxSurge": n}) for n in (None, 4, "30%")
    ]

    for planned in (whole, over):
        assert blockers(planned) == [code]
        assert "maxSurge of 3," in planned["blockers"][0]["message"]
    assert (blockers(within), within["extraNodes"], taken(within)["cores"][0]) == ([], 3, 12)


async def test_with_a_surge_the_peak_is_the_last_batch_and_nothing_is_retained(small_shop):
    await small_shop.world.start(prices_url=NOWHERE)
    rollout = {"maxSurge": 1, "retainSeconds": None}

    planned = await plan(small_shop.pools, {"vmSize": BIGGER}, rollout=rollout)

    assert (taken(planned)["cores"][0], planned["extraNodes"]) == (4 + 2 * 8 - 2 * 4, 1)
    assert list(planned["cost"].values()) == ["USD", 0.384, 0.768, 0.96]
    assert warnings(planned) == ["RolloutMemberUnused"]
    assert planned["removes"]["revisions"] == [{"number": 1, "name": "web"}]
    assert planned["reversible"]


async def test_with_a_surge_no_pod_counts_on_the_autoscaler(small_shop):
    small_shop.autoscale(1, 13)
    await small_shop.run_app("many", replicas=22, ready_after=0, cpu="10m")

    whole, limited = [
        await plan(small_shop.pools, {"maxPods": 10}, rollout={"maxSurge": n}) for n in (None, 1)
    ]

    assert (blockers(whole), blockers(limited)) == ([], ["NotEnoughRoom"])


async def test_a_rollback_that_needs_more_is_only_warned_of(small_shop):
    await (await small_shop.replace()).succeeds()
    await (await small_shop.pools.scale("web", 3)).succeeds()
    small_shop.world.simulator.aks.vcpu_quota = 36
    await asyncio.sleep(60)

    planned = (await small_shop.pools.post("web", "plan?action=rollback", {})).body

    assert (blockers(planned), warnings(planned)) == ([], ["NotEnoughQuota"])
    await (await small_shop.pools.post("web", "rollback")).until(warned)


async def test_aro_hcp_says_once_that_it_cannot_tell(aro):
    aro.add_existing("web")

    planned = await plan(aro, {"replicas": 5})
    operation = await (await aro.scale("web", 5)).succeeds()

    assert (planned["capacity"], planned["cost"]) == ([], None)
    assert warnings(planned) == warned(operation) == ["CapacityUnknown"]


async def test_a_rolling_update_needs_room_for_its_surge(small_shop):
    small_shop.world.simulator.aks.vcpu_quota = 16

    error = await (await small_shop.post("rollingUpdate", force=True, maxSurge=2)).fails()

    assert details(error) == ("RolloutBlocked", ["NotEnoughQuota"])
    assert small_shop.world.simulator.writes() == []
    await (await small_shop.post("rollingUpdate", force=True, maxSurge=1)).succeeds()


@pytest.mark.parametrize(("code", "surge"), [("NotEnoughAddresses", 1), ("NotEnoughQuota", 0)])
async def test_a_rolling_update_gives_up_nothing_that_azure_would_not_grant_again(
    small_shop, code, surge
):
    if code == "NotEnoughQuota":
        small_shop.world.simulator.aks.vcpu_quota = 8  # Of the 12 in use.
    else:
        small_shop.autoscale(1, 16)
        small_shop.cluster.network["podCidr"] = "10.244.0.0/20"  # For 16, with the System pool's.

    error = await (await small_shop.post("rollingUpdate", force=True, maxSurge=surge)).fails()

    assert details(error) == ("RolloutBlocked", [code])
    assert small_shop.world.simulator.writes() == []


@pytest.fixture
def tight_shop(small_shop):
    """Its pod CIDR holds 16 nodes: the System pool's, `web` at its maximum, and 2 more."""
    small_shop.cluster.network["podCidr"] = "10.244.0.0/20"
    small_shop.autoscale(1, 13)
    small_shop.world.simulator.seconds = 20
    return small_shop


async def test_with_few_addresses_the_two_autoscalers_take_turns(tight_shop):
    shop = tight_shop
    planned = await plan(shop.pools, {"vmSize": BIGGER}, rollout=QUICK)
    assert (taken(planned)["20"], blockers(planned)) == ((512, 512), [])

    rollout = await shop.pause_at_canary()
    assert (shop.bounds("web"), shop.bounds("webr2")) == (None, (1, 13))
    await rollout.order("resume")
    await rollout.succeeds()

    shop.cluster.network["podCidr"] = "10.244.0.0/19"
    shop.pools.add_existing("other", 14)  # Room for two more nodes, but not for a maxCount.
    await (await shop.pools.patch("web", minCount=3)).succeeds()  # So the way back must grow too.
    rollback = await (await shop.pools.post("web", "rollback")).succeeds()
    assert (shop.bounds("web"), shop.bounds("webr2"), warned(rollback)) == ((3, 13), None, [])


async def test_keep_names_second_move_counts_the_addresses_that_its_first_took(small_shop):
    small_shop.cluster.network["podCidr"] = "10.244.0.0/20"
    small_shop.autoscale(1, 4)  # Room for maximums of 4 and 10, but not for 10 and 10.

    rollout = await small_shop.pools.patch(
        "web", vmSize=BIGGER, maxCount=10, rollout=QUICK | {"keepName": True}
    )

    await rollout.succeeds()
    assert small_shop.bounds("web") == (1, 10)
    await small_shop.assert_only("web")


async def test_the_autoscalers_take_turns_if_a_new_pool_has_just_taken_the_room(small_shop):
    small_shop.cluster.network["podCidr"] = "10.244.0.0/20"
    small_shop.autoscale(1, 6)
    assert taken(await plan(small_shop.pools, {"vmSize": BIGGER}, rollout=QUICK))["20"][0] == 1536
    small_shop.pools.add_existing("other", 5)

    await (await small_shop.replace()).succeeds()

    assert small_shop.bounds("webr2") == (1, 6)


async def test_the_autoscalers_take_turns_if_the_addresses_cannot_be_read(small_shop):
    subnet = small_shop.world.simulator.aks.add_subnet("nodes", 28)  # For 11 nodes.
    for pool in ("system", "web"):
        small_shop.cluster.edit_pool(pool, vnetSubnetID=subnet)
    small_shop.autoscale(1, 8)
    small_shop.world.simulator.inject(Fault("GET", "/vnet/usages$", status=403, times=None))

    replacement = await (await small_shop.replace()).succeeds()

    assert (small_shop.bounds("webr2"), warned(replacement)) == ((1, 8), ["CapacityUnknown"])


@pytest.mark.parametrize("has_moved", [False, True])
async def test_with_few_addresses_a_cancel_gives_the_autoscaler_back(tight_shop, has_moved):
    shop = tight_shop
    shop.cluster.nodes_become_ready = has_moved
    rollout = await (shop.pause_at_canary() if has_moved else shop.replace())
    if not has_moved:
        await rollout.waits_for("NodesNotReady")
        assert (shop.bounds("web"), shop.bounds("webr2")) == ((1, 13), None)

    await rollout.order("cancel")

    assert (await rollout.ended())["status"] == "Canceled"
    assert shop.bounds("web") == (1, 13)
    await shop.assert_only("web")


async def test_pods_that_need_the_new_pool_to_grow_count_on_its_deferred_autoscaler(tight_shop):
    await tight_shop.run_app("many", replicas=22, ready_after=0, cpu="10m")

    rollout = await tight_shop.pools.patch("web", maxPods=10, rollout=QUICK)

    await rollout.until(lambda operation: operation["phase"] == "Draining")
