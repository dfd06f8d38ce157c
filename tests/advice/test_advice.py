"""What is advised, and how a deployment comes by it."""

import asyncio
from datetime import date

import pytest

from shared.domain.callers import Caller, Grant
from shared.providers.aks.catalogue import vm_size
from shared.providers.retirements import series_of
from tests.simulation import virtual_time
from tests.support.advice import CURRENT, advice, ask, codes, modernise, warned
from tests.support.timing import HOUR, MINUTE
from tools.simulator import Fault, Simulator
from tools.simulator.kubernetes import Kubernetes, manifests

pytestmark = pytest.mark.virtual_time

OLD, TIER = "Standard_D4s_v3", {"tier": "web"}
OLD_IMAGE = "AKSAzureLinux-V3gen2-202501.01.0"


@pytest.fixture
async def add(world):
    await world.start(prices_url=world.settings["aks_url"])

    def add(name="shop", place=None, **fields):
        nodes = Kubernetes(clock=virtual_time.epoch, identity=len(world.simulator.aks.clusters))
        pools = world.add_aks(name, nodes=nodes, **place or {})
        modernise(pools.cluster)
        pools.add_existing("web", nodeLabels=TIER, **CURRENT | fields)
        return pools

    return add


def run(pools, app, replicas, *more, **pod):
    nodes, machines = pools.cluster.nodes, list(pools.cluster.pools["web"].machines)
    nodes.place(manifests.deployment(app, replicas, node_selector=TIER, **pod), machines)
    nodes.apply(*more)


async def only(world):
    (entry,) = (await advice(world.client, refresh=True))["value"]
    return entry


async def test_each_code_is_given_most_urgent_first_and_nothing_is_written(world, add):
    add("sound")
    add("image", nodeImageVersion=OLD_IMAGE)
    add("version", orchestratorVersion="1.33.5")
    add("size", vmSize=OLD)
    add("ubuntu", osSKU="Ubuntu")
    add("overdue", nodeImageVersion="AKSCBLMariner-V2gen2-202512.06.0")
    run(add("drain"), "lonely", 1)

    page = await advice(world.client)

    assert codes(page) == [
        "overdue/web OsRetiring",
        "drain/web DrainWouldHurt",
        "ubuntu/web OsRetiring",
        "size/web SizeRetiring",
        "version/web VersionBehind",
        "image/web ImageBehind",
        "overdue/web ImageBehind",
    ]
    assert [(entry["due"], entry["change"]) for entry in page["value"][:-1]] == [
        ("2025-11-30", {"properties": {"osSKU": "AzureLinux3"}, "rollout": {}}),
        (None, None),
        ("2027-06-30", {"properties": {"osSKU": "Ubuntu2404"}, "rollout": {}}),
        ("2029-11-15", {"properties": {"vmSize": "Standard_D4s_v5"}, "rollout": {}}),
        (None, {"properties": {"orchestratorVersion": "1.34.3"}, "rollout": {}}),
        (None, {"action": "upgradeNodeImageVersion", "rollout": {}}),
    ]
    assert (page["clusters"], page["unread"], page["warnings"]) == (7, 0, [])
    assert world.simulator.writes() == []


@pytest.mark.parametrize(
    ("fields", "limits", "successor", "blockers"),
    [
        ({"vmSize": "Standard_F4s_v2"}, {}, "Standard_D4s_v5", []),
        ({"vmSize": "Standard_D8s_v3"}, {}, "Standard_D8ds_v5", []),  # Its disk is ephemeral.
        ({"vmSize": "Standard_D8s_v3", "osDiskType": "Managed"}, {}, "Standard_D8s_v5", []),
        ({}, {"family_quota": {"standardDSv5Family": 4}}, "Standard_D4as_v5", []),
        ({}, {"restricted": {"Standard_D4s_v5": []}}, "Standard_D4as_v5", []),
        ({}, {"restricted": {"Standard_D4s_v5": ["1"]}}, "Standard_D4s_v5", []),
        (
            {"availabilityZones": ["1", "2"]},
            {"restricted": {"Standard_D4s_v5": ["1"]}},
            "Standard_D4as_v5",
            [],
        ),
        ({}, {"vcpu_quota": 12}, "Standard_D4s_v5", ["NotEnoughQuota"]),
        ({"vmSize": "Standard_NC6s_v3"}, {}, None, []),
    ],
)
async def test_a_successor_has_what_the_pool_has(world, add, fields, limits, successor, blockers):
    add(**{"vmSize": OLD} | fields)
    vars(world.simulator.aks).update(limits)

    entry = await only(world)

    assert (entry["change"] and entry["change"]["properties"]["vmSize"]) == successor
    assert [each["code"] for each in entry["blockers"]] == blockers
    assert bool(entry["cost"]) == bool(successor)


async def test_the_cheapest_successor_wins_over_the_plainest(world, add):
    add(vmSize=OLD)
    row = {
        "armSkuName": "Standard_D4s_v5",
        "productName": "Virtual Machines",
        "skuName": "D4s v5",
        "type": "Consumption",
        "unitOfMeasure": "1 Hour",
        "retailPrice": 9,
        "effectiveStartDate": "2024-01-01T00:00:00Z",
    }
    dear = {"BillingCurrency": "USD", "Items": [row]}
    world.simulator.inject(Fault(path="/prices", status=200, body=dear))  # The first asked for.

    entry = await only(world)

    assert entry["change"]["properties"] == {"vmSize": "Standard_D4as_v5"}
    assert entry["cost"]["hourlyAfter"] == 0.384


async def test_a_slow_list_of_sizes_is_waited_for(world, add):
    add(vmSize=OLD)
    world.simulator.inject(Fault(path="/skus", delay=12))

    assert (await only(world))["change"]


async def test_without_the_list_of_sizes_the_date_is_still_given(world, add):
    add(vmSize=OLD)
    world.simulator.inject(Fault(path="/skus", status=403, times=None))

    entry = await only(world)

    assert (entry["due"], entry["change"]) == ("2029-11-15", None)


@pytest.mark.parametrize("fields", [{"enableFIPS": True}, {"orchestratorVersion": "1.31.9"}])
async def test_no_system_is_proposed_that_the_pool_cannot_have(world, add, fields):
    add(osSKU="Ubuntu", **fields)

    entry = (await advice(world.client))["value"][0]

    assert (entry["code"], entry["change"]) == ("OsRetiring", None)


@pytest.mark.parametrize(
    ("size", "year"),
    [
        *[("DS2_v2", 2028), ("D3_v2_Promo", 2028), ("DS13-4_v2", 2028), ("B2ms", 2028)],
        *[("E8-4s_v3", 2029), ("d16_V3", 2029), ("NC24rs_v3", 2025), ("HB120rs_v2", 2027)],
        *[(size, None) for size in ("B2s_v2", "D4s_v4", "D4ds_v5", "L8s_v3", "NC4as_T4_v3")],
    ],
)
def test_a_size_is_known_by_its_series(size, year):
    series = series_of(f"Standard_{size}")

    assert (series and series.due.year) == year


@pytest.mark.parametrize(
    ("text", "due"), [("11/15/2028", date(2028, 11, 15)), ("01/01/9999", None), ("soon", None)]
)
def test_azures_own_date_is_read(text, due):
    values = {"vCPUs": "2", "MemoryGB": "4", "RetirementDateUtc": text}
    listed = [{"name": name, "value": value} for name, value in values.items()]

    assert vm_size({"name": "Standard_X2", "capabilities": listed}).retires_on == due


async def test_a_drain_is_judged_as_one_that_starts_no_pod_first(world, add):
    shop = add(vmSize=OLD)
    run(shop, "sound", 2, manifests.budget("sound", max_unavailable=1))
    run(shop, "strict", 2, manifests.budget("strict", min_available=2))
    run(shop, "lonely", 1)
    run(shop, "willing", 1, annotations={"poolwright/accept": "Downtime"})

    drain, size = (await advice(world.client))["value"]

    assert {each["object"]: each["code"] for each in drain["blockers"]} == {
        "PodDisruptionBudget default/strict": "BudgetNeverOpens",
        "Deployment default/lonely": "Downtime",
    }
    assert size["blockers"] == []  # Our own move starts them first.


async def test_aro_hcp_is_told_of_its_version_and_size(world):
    bank = world.add_aro("bank")
    bank.add_existing("web", azure_node_pool={"vm_size": OLD}, version="4.19.7")

    page = await advice(world.client)

    assert codes(page) == ["bank/web SizeRetiring", "bank/web VersionBehind"]
    assert page["value"][1]["change"]["properties"] == {"version": {"id": bank.cluster.version}}
    assert [each["code"] for each in page["warnings"]] == ["NoKubernetesAccess", "CapacityUnknown"]


async def test_it_goes_on_past_each_cluster_that_cannot_be_read_and_names_it(world, add):
    clusters = {name: add(name, vmSize=OLD) for name in ("a", "closed", "down", "stopped", "z")}
    clusters["down"].cluster.nodes.down = clusters["stopped"].cluster.stopped = True
    world.simulator.inject(Fault(path="/closed/agentPools", status=403, times=None))

    page = await advice(world.client)

    assert warned(page) == {
        "closed": "NoAnswer",
        "down": "NoKubernetesAccess",
        "stopped": "ClusterStopped",
    }
    assert {e["cluster"]: [each["code"] for each in e["blockers"]] for e in page["value"]} == {
        "a": [],
        "down": ["NoKubernetesAccess"],
        "stopped": ["ClusterStopped"],
        "z": [],
    }


@pytest.mark.parametrize(("status", "fleet_status"), [(403, 201), (500, 409)])
async def test_a_subscription_that_gives_no_list_is_named_and_hides_no_other(
    world, add, status, fleet_status
):
    add(vmSize=OLD)
    add("far", {"subscription": "second"}, vmSize=OLD)
    world.simulator.inject(Fault("GET", "^/subscriptions/second/", status=status, times=None))

    page = await advice(world.client)

    assert codes(page) == ["shop/web SizeRetiring"]
    for listed in (page, (await world.client.get("/pools")).body):
        named = [(each["code"], each["object"].split("/")[2]) for each in listed["warnings"]]
        assert named == [("NotListed", "second")]
    fleet = {"select": {"clusters": ["*"]}, "action": "upgradeNodeImageVersion", "planOnly": True}
    fleet["waves"] = [{"name": "all"}]
    planned = await world.client.send("PUT", "/fleetRollouts/all", fleet)
    assert planned.status == fleet_status
    assert "/subscriptions/second/" in str(planned.body)


async def test_no_request_waits_for_a_backend_and_clusters_are_read_side_by_side(world, add):
    for number in range(4):
        add(f"c{number}", vmSize=OLD)
    world.simulator.inject(Fault(path="Credential", delay=10, times=None))
    began, longest, page = virtual_time.seconds(), 0, {"complete": False}

    while not page["complete"]:
        asked = virtual_time.seconds()
        page = (await ask(world.client)).body
        longest = max(longest, virtual_time.seconds() - asked)
        await asyncio.sleep(1)

    assert len(page["value"]) == 4
    assert longest < 1
    assert 10 < virtual_time.seconds() - began < 20


async def test_a_fleet_is_read_within_arms_budget_and_leaves_other_readers_theirs(world, add):
    world.simulator = Simulator(seconds=0, token="t", clock=virtual_time.epoch)
    clusters = [add(f"c{number}", vmSize=OLD) for number in range(16)]
    reading = asyncio.create_task(advice(world.client, seconds=HOUR))
    await asyncio.sleep(MINUTE)

    asked = virtual_time.seconds()
    other = await world.client.get(f"{clusters[0].cluster.id}/availableAgentPoolVersions")
    assert (other.status, reading.done()) == (200, False)
    assert virtual_time.seconds() - asked < 1

    page = await reading
    assert (len(page["value"]), page["warnings"]) == (16, [])
    assert [call.path for call in world.simulator.calls if call.status == 429] == []


async def test_an_answer_is_kept_until_it_is_old_refreshed_or_overtaken(world, add):
    shop = add(vmSize=OLD)
    size = await only(world)
    run(shop, "lonely", 1)
    calls = len(world.simulator.calls)

    assert codes(await advice(world.client)) == ["shop/web SizeRetiring"]
    await asyncio.sleep(HOUR)
    assert len(world.simulator.calls) == calls  # Nobody has looked.
    assert len((await advice(world.client))["value"]) == 2

    await (await world.client.send("PATCH", size["id"], size["change"])).succeeds(HOUR)
    assert codes(await advice(world.client)) == ["shop/web DrainWouldHurt"]

    shop.cluster.nodes.apply(manifests.budget("lonely", max_unavailable=1))
    assert codes(await advice(world.client)) == ["shop/web DrainWouldHurt"]
    assert codes(await advice(world.client, refresh=True)) == []


async def test_a_pool_that_is_being_changed_is_named_and_not_advised(world, add):
    shop, world.simulator.seconds = add(vmSize=OLD), HOUR
    await shop.scale("web", 3)

    page = await advice(world.client)

    assert (codes(page), warned(page)) == ([], {"shop": "PoolBusy"})


async def test_a_pool_that_changes_under_a_refresh_is_named_and_holds_nobody_up(world, add):
    shop = add(vmSize=OLD)
    await advice(world.client)
    await (await shop.scale("web", 3)).succeeds()

    page = (await ask(world.client)).body
    assert (page["complete"], codes(page), warned(page)) == (True, [], {"shop": "PoolChanged"})

    await asyncio.sleep(2 * MINUTE)
    assert codes(await advice(world.client)) == ["shop/web SizeRetiring"]


async def test_an_image_that_cannot_be_compared_is_a_warning_and_hides_no_other_advice(world, add):
    add(vmSize=OLD)
    world.simulator.inject(Fault(path="upgradeProfiles", status=403, times=None))

    page = await advice(world.client)

    assert (codes(page), warned(page)) == (["shop/web SizeRetiring"], {"shop": "ImageUnknown"})


async def test_a_reading_that_a_crash_cuts_short_is_done_again(world, add):
    add(vmSize=OLD)
    world.simulator.inject(Fault(path="Credential", delay=10))
    for _ in range(2):
        await ask(world.client)
        await asyncio.sleep(2)
    await world.start()

    assert codes(await advice(world.client, seconds=HOUR)) == ["shop/web SizeRetiring"]


async def test_only_what_is_selected_is_read_and_shown(world, add):
    shop, other = add(vmSize=OLD), add("other", vmSize=OLD)
    shop.add_existing("api", vmSize=OLD, **CURRENT)

    page = await advice(world.client, {"clusters": ["shop"], "pools": [shop.path("api")]})

    assert codes(page) == ["shop/api SizeRetiring"]
    assert not any(other.cluster.id in call.path for call in world.simulator.calls)
    assert (await ask(world.client, {"properties": {"vmSise": OLD}})).status == 400
    assert (await ask(world.client, refrsh="true")).status == 400


async def test_a_caller_learns_nothing_of_a_cluster_that_they_may_not_read(world, add):
    shop, other = add(vmSize=OLD), add("other", vmSize=OLD)
    other.cluster.stopped = True
    assert len((await advice(world.client))["value"]) == 2

    async def identify(authorization):
        return Caller("r", "r", "User", (Grant("Reader", shop.cluster.id),))

    world.host.app.signed_in.identify = identify
    page = await advice(world.client, refresh=True)

    assert (codes(page), page["warnings"], page["clusters"]) == (["shop/web SizeRetiring"], [], 1)


async def test_pages_keep_the_order(world, add):
    add(vmSize=OLD, osSKU="Ubuntu", orchestratorVersion="1.33.5")
    whole = await advice(world.client)

    first = (await ask(world.client, **{"$top": 2})).body
    rest = (await world.client.get(first["nextLink"])).body

    assert (len(first["value"]), codes(first) + codes(rest)) == (2, codes(whole))
