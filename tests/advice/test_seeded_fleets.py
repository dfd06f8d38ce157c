"""Whatever a fleet holds, advice says what the plan will, and following it makes it go."""

import asyncio
from collections import Counter
from random import Random

import pytest
import yaml

from tests.simulation import virtual_time
from tests.support.advice import advice, modernise
from tests.support.fleets import Rollout
from tests.support.timing import HOUR
from tools.cli.advise import fleet_files
from tools.simulator.kubernetes import Kubernetes, manifests

pytestmark = pytest.mark.virtual_time

SIZES = ("D4s_v3", "D8s_v3", "F4s_v2", "DS2_v2", "B4ms", "D4s_v5")
ODDITIES = (
    {"osSKU": "Ubuntu"},
    {"orchestratorVersion": "1.33.5"},
    {"nodeImageVersion": "AKSAzureLinux-V3gen2-202501.01.0"},
    {"availabilityZones": ["1", "2"]},
    {"enableAutoScaling": True, "minCount": 1, "maxCount": 4},
)
MACHINE_TYPE = "node.kubernetes.io/instance-type"


def draw_fleet(world, random):
    limits = world.simulator.aks
    for number in range(2):
        nodes = Kubernetes(clock=virtual_time.epoch, identity=number)
        cluster = world.add_aks(f"c{number}", nodes=nodes, subscription=f"s{number}").cluster
        modernise(cluster)
        for name in random.sample(("web", "api"), random.randint(1, 2)):
            fields = {"vmSize": f"Standard_{random.choice(SIZES)}", "osSKU": "AzureLinux"}
            for oddity in random.sample(ODDITIES, random.randint(0, 2)):
                fields |= oddity
            pool = cluster.add_pool(name, count=2, nodeLabels={"tier": name}, **fields)
            draw_workload(random, nodes, pool)
    if random.random() < 0.4:
        limits.family_quota["standardDSv5Family"] = random.choice((12, 24))
    if random.random() < 0.4:
        limits.restricted[random.choice(("Standard_D4s_v5", "Standard_D8ds_v5"))] = ["1"]
    if random.random() < 0.3:
        limits.vcpu_quota = 40


def draw_workload(random, nodes, pool):
    app, place = pool.name, {"tier": pool.name}
    kind = random.choice(("plain", "plain", "large", "lonely", "pinned", "never"))
    place |= {MACHINE_TYPE: pool.size.name} if kind == "pinned" else {}
    cpu = f"{pool.size.cpu * 600}m" if kind == "large" else "10m"
    replicas = 1 if kind == "lonely" else 2
    nodes.place(manifests.deployment(app, replicas, node_selector=place, cpu=cpu), pool.machines)
    if kind != "lonely":
        nodes.apply(manifests.budget(app, max_unavailable=0 if kind == "never" else 1))


def request_for(entries):
    """As `advise --out` writes it."""
    ((_, text),) = fleet_files(entries)
    body = yaml.safe_load(text)
    return body.pop("name"), body


async def start(world, name, body):
    """Waits for ARM's budget, as the command line does."""
    fleet = Rollout(world.client, name)
    while (reply := await fleet.put(body)).status == 429:
        assert reply.error["code"] == "Paced"
        await asyncio.sleep(int(reply.headers["Retry-After"]))
    assert reply.status == 201, reply.body
    return fleet


def named(findings):
    return {(each["code"], each["object"]) for each in findings}


async def follow_the_advice(world, seed):
    await world.start(prices_url=world.settings["aks_url"])
    draw_fleet(world, Random(seed))
    seen, planned = Counter(), set()
    while True:
        page = await advice(world.client, refresh=True)
        assert page["warnings"] == []
        changes = [entry for entry in page["value"] if entry["change"]]
        changes = changes if seed % 2 else changes[::-1]  # The most urgent may cure the others.
        free = next((entry for entry in changes if not entry["blockers"]), None)
        for entry in changes:
            if (key := (entry["id"], entry["code"])) in planned and entry is not free:
                continue
            planned.add(key)
            name, body = request_for([entry])
            plan = await start(world, f"{name}.plan", body | {"planOnly": True})
            await plan.ends()
            (target,) = (await plan.targets()).values()
            assert (target["id"], target["plan"]["action"]) == (entry["id"], "Replace")
            assert named(target["plan"]["blockers"]) == named(entry["blockers"])
            assert target["plan"]["cost"] == entry["cost"]
            seen.update(each["code"] for each in entry["blockers"])
        if free is None:
            return seen
        name, body = request_for([free])
        fleet = await start(world, name, body)
        await fleet.ends(seconds=HOUR)
        assert await fleet.states() == ["Succeeded"]
        left = (await advice(world.client))["value"]
        assert (free["id"], free["code"]) not in {(entry["id"], entry["code"]) for entry in left}
        seen[free["code"]] += 1


@pytest.mark.parametrize(
    ("seed", "shows"),
    [
        (1, {"SizeRetiring", "NotEnoughQuota", "PodCannotMove"}),
        (5, {"OsRetiring", "VersionBehind", "BudgetNeverOpens"}),
        (44, {"ImageBehind"}),
    ],
)
async def test_advice_is_what_the_plan_says_and_goes_once_it_is_followed(world, seed, shows):
    assert shows <= set(await follow_the_advice(world, seed))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6, 44))
async def test_that_holds_for_many_fleets(world, seed):
    await follow_the_advice(world, seed)
