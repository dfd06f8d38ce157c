"""A fleet's plan adds up what its targets take, and reads each region once."""

import asyncio
from collections import Counter

import pytest

from tests.providers.findings import warned
from tests.simulation.deployment import NOWHERE
from tests.support.client import eventually
from tests.support.fleets import NEW, OLD, TIER, Estate, Rollout
from tests.support.timing import DAY, MINUTE
from tools.cli.fleet.plan import Planned
from tools.simulator import SUBSCRIPTION, Fault

pytestmark = pytest.mark.virtual_time

ONE_BY_ONE = [{"name": "all", "maxConcurrent": 1}]


def halves(soak):
    return [{"name": "first", "size": 2, "soakSeconds": soak}, {"name": "rest"}]


async def sums_of(estate, body):
    rollout = await estate.start(body | {"planOnly": True})
    return rollout, (await rollout.ends())["plan"]


def cores(sums):
    return [(e["needed"], e["free"]) for e in sums["capacity"] if e["name"] == "cores"]


# Each of four pools goes from 8 vCPUs to 16, and has 24 at its peak, or 32 with keepName,
# or 20 with maxSurge.
@pytest.mark.parametrize(
    ("rollout", "members", "needed"),
    [
        ({}, {"waves": ONE_BY_ONE}, 4 * 16),
        ({"retainSeconds": 0}, {"waves": ONE_BY_ONE}, 2 * 16 + 2 * 8),
        ({"keepName": True}, {"waves": ONE_BY_ONE}, 24 + 3 * 8),
        ({"maxSurge": 1}, {"waves": ONE_BY_ONE}, 12 + 3 * 8),
        ({}, {"waves": halves(4000)}, 2 * 8 + 2 * 16),
        ({}, {"waves": halves(3000)}, 4 * 16),
        ({}, {"waves": halves(4000), "retainUntilEnd": True}, 4 * 16),
    ],
)
async def test_those_that_run_or_are_retained_at_once_add_up(world, rollout, members, needed):
    estate = Estate(world, "aks")
    await estate.add(4, with_pods=True)
    world.simulator.aks.vcpu_quota = 4 * 12 + 50

    _, sums = await sums_of(estate, estate.replacing(rollout, **members))

    assert cores(sums) == [(needed, 50)]
    assert [each["code"] for each in sums["sharedBlockers"]] == ["NotEnoughQuota"] * (needed > 50)
    assert sums["blockers"] == (needed > 50)


async def test_each_region_has_its_own_sum_and_the_clients_name_the_pools(world):
    estate = Estate(world, "aks")
    await estate.add(2, with_pods=True)
    await estate.add(1, with_pods=True, location="westeurope")
    await world.start(prices_url=NOWHERE)
    world.simulator.aks.vcpu_quota = 44

    rollout, sums = await sums_of(estate, estate.replacing())

    assert cores(sums) == [(32, 20), (16, 32)]
    assert list(sums["cost"].values()) == ["USD", 1.152, 2.304, 3.456]
    rows = Planned(await rollout.get(), list((await rollout.targets()).values())).grouped()
    assert [(row[1], row[3]) for row in rows if row[0] == "Blocker"] == [(2, "c0/web, c1/web")]


@pytest.mark.parametrize("is_accepted", [False, True])
async def test_growth_and_what_is_accepted_only_warn(world, is_accepted):
    estate = Estate(world, "aks")
    await estate.add(2, with_pods=True)
    world.simulator.aks.vcpu_quota = 44
    growth = estate.labelling(change={"properties": {"count": 5}})

    body = estate.replacing({"accept": ["NotEnoughQuota"]}) if is_accepted else growth
    _, sums = await sums_of(estate, body)

    assert (sums["blockers"], [w["code"] for w in sums["sharedWarnings"]]) == (
        0,
        ["NotEnoughQuota"],
    )


@pytest.mark.parametrize(
    "clusters", [8, pytest.param(200, marks=[pytest.mark.slow, pytest.mark.timeout(1800)])]
)
async def test_each_region_is_read_once_and_nothing_is_throttled(world, clusters):
    """Five pools to a cluster, under AKS's published limits."""
    simulator, names = world.simulator, [f"pool{number}" for number in range(5)]
    simulator.aks.throttle.enabled, simulator.aks.page_size = True, 100
    await world.start(prices_url=NOWHERE)
    subscriptions = (SUBSCRIPTION, SUBSCRIPTION[:-1] + "2")
    places = [(each, where) for each in subscriptions for where in ("eastus", "westeurope")]
    for number in range(clusters):
        subscription, location = places[number % len(places)]
        pools = world.add_aks(f"c{number}", subscription=subscription, location=location)
        for name in names:
            pools.add_existing(name, 1)
    change = {"properties": {"count": 2}}
    body = {"select": {"pools": names}, "change": change, "waves": ONE_BY_ONE, "planOnly": True}
    rollout = Rollout(world.client, "all")

    async def is_accepted():  # It is refused while the clusters are still being read.
        return (await rollout.put(body)).status == 201

    await eventually(is_accepted, DAY)
    fleet = await rollout.ends(seconds=DAY)

    assert (fleet["counts"]["Succeeded"], fleet["plan"]["warnings"]) == (5 * clusters, 0)
    assert [needed for needed, _ in cores(fleet["plan"])] == [5 * clusters] * len(places)
    kinds = Counter(call.path.rpartition("/")[2] for call in simulator.calls)
    assert (kinds["skus"], kinds["usages"], kinds["prices"]) == (4, 4, 2)
    assert [call for call in simulator.calls if call.status == 429] == []
    took = simulator.calls[-1].time - simulator.calls[0].time
    print(f"{len(simulator.calls)} calls in {took:.0f} s")


async def test_a_fleet_with_quota_for_one_surge_goes_there_and_back(world):
    estate = Estate(world, "aks")
    await estate.add(2, with_pods=True)
    world.simulator.aks.vcpu_quota = 2 * 12 + 12 + 8

    fleet = await estate.start(estate.replacing({"maxSurge": 1}, waves=ONE_BY_ONE))
    await fleet.ends()
    assert estate.sizes_in_use() == [NEW, NEW]
    await fleet.order("rollback")

    await fleet.ends("Canceled")
    assert (estate.sizes_in_use(), await fleet.states()) == ([OLD, OLD], ["RolledBack"] * 2)


@pytest.mark.parametrize("undo", ["Replace", "Update"])
async def test_a_forecast_only_warns_a_rollback_that_writes_values_back(world, undo):
    estate = Estate(world, "aks")
    (pools,) = await estate.add(1, with_pods=True)
    smaller = estate.labelling(change={"properties": {"count": 1} | estate.labels(new="yes")})
    fleet = await estate.start(estate.replacing() if undo == "Replace" else smaller)
    await fleet.ends()
    if undo == "Replace":
        await (await pools.post("web", "prune")).succeeds()
    used_up = {"name": {"value": "cores"}, "unit": "Count", "limit": 8, "currentValue": 8}
    world.simulator.inject(
        Fault("GET", "/locations/.*/usages$", times=None, status=200, body={"value": [used_up]})
    )
    await asyncio.sleep(MINUTE)

    await fleet.order("rollback")

    await fleet.ends("Canceled")
    shown, last = await pools.properties("web"), estate.operations()[-1]
    assert (shown["vmSize"], shown["count"], shown["nodeLabels"]) == (OLD, 2, TIER)
    assert last["kind"] == undo
    operation = await world.client.get(f"{pools.cluster.id}/operations/{last['id']}")
    assert "NotEnoughQuota" in warned(operation.body)
