"""What a plan says of quota, addresses, sizes, values and cost, and what its operation does."""

import pytest

from tests.providers.findings import blockers, plan, warned, warnings
from tests.simulation.deployment import NOWHERE
from tests.support.shop import BIGGER
from tools.simulator.aks.cluster import OVERLAY

pytestmark = pytest.mark.virtual_time

SMALL, FAMILY = "Standard_D4s_v5", "standardDSv5Family"
FLAT = {"networkPlugin": "azure"}
SCALING = {"enableAutoScaling": True, "minCount": 1}


async def plan_new(pools, **properties):
    body = {"properties": {"vmSize": SMALL, "count": 3} | properties}
    return (await pools.post("jobs", "plan?method=PUT", body)).body


def taken(planned):
    return {e["name"].rpartition("/")[2]: (e["needed"], e["free"]) for e in planned["capacity"]}


def details(error):
    return error["code"], [each["code"] for each in error["details"]]


async def test_a_create_that_does_not_fit_is_blocked_before_it_is_sent(world, aks):
    world.simulator.aks.family_quota[FAMILY], world.simulator.aks.vcpu_quota = 15, 100

    planned = await plan_new(aks)
    error = await (await aks.create("jobs", 3)).fails()

    assert taken(planned) == {FAMILY: (12, 11), "cores": (12, 96), "8": (768, 2**24 - 256)}
    assert blockers(planned) == ["NotEnoughQuota"]
    assert details(error) == ("RolloutBlocked", ["NotEnoughQuota"])
    assert world.simulator.writes() == []


async def test_once_accepted_azure_has_the_last_word(world, aks):
    world.simulator.aks.vcpu_quota = 8

    create = await aks.create("jobs", rollout={"accept": ["NotEnoughQuota"]})

    assert (await create.fails())["code"] == "ErrCode_InsufficientVCPUQuota"
    assert warned(await create.operation()) == ["NotEnoughQuota"]


async def test_room_that_was_just_made_is_seen_at_once(world, aks):
    world.simulator.aks.vcpu_quota = 8
    assert blockers(await plan_new(aks)) == ["NotEnoughQuota"]

    world.simulator.aks.vcpu_quota = 16

    assert blockers(await plan_new(aks)) == []


async def test_spot_has_a_quota_of_its_own(world, aks):
    world.simulator.aks.vcpu_quota, world.simulator.aks.family_quota["lowPriorityCores"] = 4, 12

    planned = await plan_new(aks, scaleSetPriority="Spot")

    assert (taken(planned)["lowPriorityCores"], blockers(planned)) == ((12, 12), [])


async def test_an_increase_is_only_warned_of_unless_it_brings_more(world, aks):
    aks.add_existing("web")
    world.simulator.aks.vcpu_quota = 16

    alone, with_more = (
        await plan(aks, {"count": 4}),
        await plan(aks, {"count": 4, "mode": "System"}),
    )
    increase = await aks.scale("web", 4)

    assert (blockers(alone), warnings(alone)) == ([], ["NotEnoughQuota"])
    assert blockers(with_more) == ["NotEnoughQuota"]
    assert (await increase.fails())["code"] == "ErrCode_InsufficientVCPUQuota"


async def test_a_max_count_beyond_the_quota_is_a_warning(world, aks):
    world.simulator.aks.vcpu_quota = 40

    fits, beyond = [await plan_new(aks, **SCALING, maxCount=most) for most in (9, 10)]

    assert (warnings(fits), warnings(beyond), blockers(beyond)) == ([], ["NotEnoughQuota"], [])


async def test_deallocated_machines_hold_quota_and_need_none_to_start(world, aks):
    aks.add_existing("web", 5, scaleDownMode="Deallocate")
    aks.cluster.edit_pool("web", count=2)
    world.simulator.aks.vcpu_quota = 28

    assert "cores" not in taken(await plan(aks, {"count": 5}))
    assert taken(await plan(aks, {"count": 6}))["cores"] == (4, 4)


async def test_an_upgrade_in_place_needs_room_for_its_surge(world, aks):
    aks.add_existing("web", 11, orchestratorVersion="1.33.5")
    world.simulator.aks.vcpu_quota = 52

    planned = await plan(aks, {"orchestratorVersion": "1.34"})

    assert (taken(planned)["cores"], blockers(planned)) == ((8, 4), ["NotEnoughQuota"])


async def test_so_does_a_new_node_image(world, aks):
    aks.add_existing("web", 11)
    world.simulator.aks.vcpu_quota = 52
    accepting = {"rollout": {"strategy": "inPlace", "accept": ["NotEnoughQuota"]}}

    planned = (await aks.post("web", "plan?action=upgradeNodeImageVersion")).body
    error = await (await aks.post("web", "upgradeNodeImageVersion")).fails()
    assert world.simulator.writes() == []
    anyway = await (await aks.post("web", "upgradeNodeImageVersion", accepting)).fails()

    assert (taken(planned)["cores"], blockers(planned)) == ((8, 4), ["NotEnoughQuota"])
    assert details(error) == ("RolloutBlocked", ["NotEnoughQuota"])
    assert anyway["code"] == "ErrCode_InsufficientVCPUQuota"
    world.simulator.aks.vcpu_quota = 56
    await (await aks.post("web", "upgradeNodeImageVersion")).succeeds()


async def test_a_change_that_takes_nothing_asks_azure_nothing(world, pools):
    pools.add_existing("web", 3)

    planned = await plan(pools, {pools.size_field: 3})

    assert (planned["capacity"], planned["cost"], warnings(planned)) == ([], None, [])
    assert not [call for call in world.simulator.calls if "Microsoft.Compute" in call.path]


@pytest.mark.parametrize(
    ("network", "mode", "expected"),
    [
        (FLAT, None, {"nodes": (3 * 33, 251 - 31 - 7)}),
        (OVERLAY | {"podCidr": "10.244.0.0/20"}, None, {"nodes": (3, 243), "20": (768, 3840)}),
        ({"networkPlugin": "kubenet", "podCidr": "10.0.0.0/22"}, None, {"22": (768, 768)}),
        (FLAT, "DynamicIndividual", {"pods": (48, 507)}),
        (FLAT, "StaticBlock", {"pods": (3 * 48, 507)}),
        ({"networkPlugin": "none"}, None, {"nodes": (3, 243)}),
    ],
)
async def test_each_network_mode_is_counted_in_its_own_way(world, aks, network, mode, expected):
    azure, aks.cluster.network = world.simulator.aks, network
    aks.cluster.edit_pool(
        "system", vnetSubnetID=azure.add_subnet("nodes", 24, others=7), maxPods=30
    )
    pods = {"podSubnetID": azure.add_subnet("pods", 23), "podIPAllocationMode": mode}

    planned = await plan_new(aks, maxPods=32, **pods if mode else {})

    assert expected.items() <= taken(planned).items()
    assert blockers(planned) + warnings(planned) == []


async def test_every_pool_holds_addresses_for_its_max_count(aks):
    aks.cluster.network["podCidr"] = "10.244.0.0/20"
    aks.add_existing("web", 1, **SCALING, maxCount=12)

    assert blockers(await plan_new(aks, count=3)) == []
    assert blockers(await plan_new(aks, count=4)) == ["NotEnoughAddresses"]
    assert blockers(await plan_new(aks, count=1, **SCALING, maxCount=4)) == ["NotEnoughAddresses"]


async def test_more_than_a_managed_subnet_is_known_to_hold_does_not_pass_in_silence(aks):
    aks.cluster.network = FLAT

    assert warnings(await plan_new(aks, count=200, maxPods=250)) == []
    assert warnings(await plan_new(aks, count=900, maxPods=250)) == ["CapacityUnknown"]


async def test_no_network_but_the_clusters_own_is_read(world, aks):
    azure = world.simulator.aks
    aks.cluster.edit_pool("system", vnetSubnetID=azure.add_subnet("nodes", 24))

    planned = await plan_new(aks, vnetSubnetID=azure.add_subnet("theirs", 24, vnet="other"))

    assert warnings(planned) == ["CapacityUnknown"]
    assert not [call for call in world.simulator.calls if "/other/" in call.path]


@pytest.mark.parametrize(
    ("properties", "code", "naming"),
    [
        ({"vmSize": "Standard_D16as_v6"}, "SizeUnavailable", "Standard_D16as_v5?"),
        ({"vmSize": "d8s_v5"}, "SizeUnavailable", "Standard_D8s_v5?"),
        ({"vmSize": "Standard_F4s_v2"}, "SizeUnavailable", "NotAvailableForSubscription"),
        ({"availabilityZones": ["1", "3"]}, "SizeUnavailable", "zone 3 "),
        ({"availabilityZones": ["4"]}, "SizeUnavailable", "zone 4 "),
        ({"orchestratorVersion": "1.35"}, "InvalidValue", "1.34.3"),
        ({"orchestratorVersion": "1.34.4"}, "InvalidValue", "1.34.3"),
        ({"orchestratorVersion": "1.33.1"}, "InvalidValue", "1.33.5"),
        ({"count": 1001}, "InvalidValue", "1000"),
        ({"count": 0, "mode": "System"}, "InvalidValue", "count"),
        ({"maxPods": 251}, "InvalidValue", "250"),
        (SCALING | {"minCount": 3, "maxCount": 2}, "InvalidValue", "maxCount"),
    ],
)
async def test_what_aks_does_not_offer_is_blocked(world, aks, properties, code, naming):
    world.simulator.aks.restricted = {"Standard_F4s_v2": [], SMALL: ["3"]}

    [blocker] = (await plan_new(aks, **properties))["blockers"]
    anyway = await aks.create("jobs", 3, **properties, rollout={"accept": [code]})

    assert (blocker["code"], naming in blocker["message"]) == (code, True)
    await anyway.fails()
    assert [call.status for call in world.simulator.writes()] == [400]


async def test_automatic_zones_are_any_in_which_the_size_is_on_offer(world, aks):
    world.simulator.aks.restricted = {SMALL: ["3"], BIGGER: ["1", "2", "3"]}

    some = await plan_new(aks, availabilityZones=["auto"])
    none = await plan_new(aks, availabilityZones=["auto"], vmSize=BIGGER)

    assert (blockers(some), blockers(none)) == ([], ["SizeUnavailable"])


async def test_a_control_plane_that_was_just_upgraded_counts(aks):
    await plan_new(aks)
    aks.cluster.version = "1.35.1"

    assert blockers(await plan_new(aks, orchestratorVersion="1.35")) == []


async def test_a_value_that_the_pool_runs_with_is_not_judged_again(aks):
    aks.add_existing("web", maxPods=5)
    timeout = {"upgradeSettings": {"drainTimeoutInMinutes": 1441}}

    assert blockers(await plan(aks, {"mode": "System"})) == []
    assert blockers(await plan(aks, timeout)) == ["InvalidValue"]


@pytest.mark.parametrize(
    ("properties", "hourly"),
    [
        ({"vmSize": SMALL.lower()}, 0.576),
        ({"scaleSetPriority": "Spot"}, 0.1152),
        ({"osType": "Windows"}, 1.128),
    ],
)
async def test_the_price_is_that_of_the_pools_system_and_priority(world, aks, properties, hourly):
    await world.start(prices_url=NOWHERE)

    cost = (await plan_new(aks, **properties))["cost"]

    assert cost == {"currency": "USD", "hourlyBefore": 0} | dict.fromkeys(
        ("hourlyAfter", "hourlyPeak"), hourly
    )
    [asked] = [call for call in world.simulator.calls if "prices" in call.path]
    assert "authorization" not in asked.headers


@pytest.mark.parametrize("setting", [None, "off", " OFF "])
async def test_without_a_price_list_there_is_no_cost_and_no_call(world, aks, setting):
    await world.start(prices_url=setting)

    planned = await plan_new(aks)

    assert (planned["cost"], warnings(planned)) == (None, [])
    assert not [call for call in world.simulator.calls if "prices" in call.path]
