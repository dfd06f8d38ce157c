"""Every write that the API accepts is in one of these tables, and a freeze holds each that can
disturb a pod. A new route or property fails here until it has a row."""

import pytest

from shared.domain.pool.edits import is_under, leaves
from shared.domain.spelling import names_of
from shared.providers.aks import fields
from shared.providers.aks.names import known
from shared.providers.aro import rules as aro
from shared.providers.aro.schema import NodePoolProperties
from tests.gates.endpoints import placement, webhook
from tests.gates.test_in_place import NEW, OLD
from tests.support.shop import BIGGER, Shop

pytestmark = pytest.mark.virtual_time
GROUP = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/rg/providers"
AN_ID = f"{GROUP}/Microsoft.Compute/things/one"
SUBNET = f"{GROUP}/Microsoft.Network/virtualNetworks/net/subnets/other"
UNDRAINED = {"Poolwright-Accept": "Undrained,Downtime,GateFailed"}

# Each row is the properties of one PATCH, by their dotted paths.
HELD = {
    "aks": [
        {"count": 1},
        {"count": 0},
        {"enableAutoScaling": True, "minCount": 1, "maxCount": 1},
        {"count": 1, "scaleDownMode": "Deallocate"},
        {"powerState.code": "Stopped"},
        {"nodeLabels.tier": None},
        {"nodeLabels.tier": "other"},
        {"nodeTaints": ["a=b:NoExecute"]},
        {"nodeTaints": ["a=b:NoSchedule"]},
        {"mode": "System"},
        {"orchestratorVersion": NEW},
        {"nodeImageVersion": "AKSUbuntu-2204gen2containerd-202501.01.0"},
        {"osSKU": "AzureLinux"},
        {"enableFIPS": True},
        {"securityProfile.enableSecureBoot": True},
        {"securityProfile.enableVTPM": True},
        {"localDNSProfile": {"mode": "Required"}},
        {"creationData.sourceResourceId": AN_ID},
        {"artifactStreamingProfile.enabled": True},
        {"aPropertyFromNextYear": True},
    ],
    "aro": [
        {"replicas": 1},
        {"replicas": None, "autoScaling": {"min": 1, "max": 1}},
        {"labels": []},
        {"taints": [{"key": "a", "value": "b", "effect": "NoExecute"}]},
        {"version.id": "4.21.5"},
    ],
}
# These are refused without `rollout`, and are replacements with it.
NEED_NEW_NODES = {
    "aks": {
        "vmSize": BIGGER,
        "type": "VirtualMachines",
        "osType": "Windows",
        "osDiskSizeGB": 300,
        "osDiskType": "Ephemeral",
        "kubeletDiskType": "Temporary",
        "workloadRuntime": "KataVmIsolation",
        "messageOfTheDay": "aGk=",
        "maxPods": 50,
        "availabilityZones": ["2"],
        "vnetSubnetID": SUBNET,
        "podSubnetID": SUBNET,
        "podIPAllocationMode": "StaticBlock",
        "enableNodePublicIP": True,
        "nodePublicIPPrefixID": AN_ID,
        "proximityPlacementGroupID": AN_ID,
        "capacityReservationGroupID": AN_ID,
        "hostGroupID": AN_ID,
        "scaleSetPriority": "Spot",
        "scaleSetEvictionPolicy": "Deallocate",
        "spotMaxPrice": 0.5,
        "enableEncryptionAtHost": True,
        "enableUltraSSD": True,
        "gpuInstanceProfile": "MIG1g",
        "kubeletConfig": {"podMaxPids": 100},
        "linuxOSConfig": {"swapFileSizeMB": 100},
        "networkProfile.nodePublicIPTags": [{"ipTagType": "RoutingPreference", "tag": "Internet"}],
        "networkProfile.dranet": {"mode": "Managed"},
        "windowsProfile": {"disableOutboundNat": True},
        "gpuProfile.driver": "None",
        "gpuProfile.nvidia": {"managementMode": "Managed"},
        "gatewayProfile": {"publicIPPrefixSize": 30},
    },
    "aro": {
        "version.channelGroup": "fast",
        "platform.vmSize": BIGGER,
        "platform.subnetId": None,  # Filled in with one of the cluster's own network.
        "platform.availabilityZone": "2",
        "platform.enableEncryptionAtHost": True,
        "platform.osDisk": {"sizeGiB": 300},
        "autoRepair": False,
    },
}
FREE = {
    "aks": [
        {"count": 3},
        {"tags": {"team": "a"}},
        {"nodeLabels.colour": "blue"},
        {"nodeTaints": ["a=b:PreferNoSchedule"]},
        {"nodeTaints": []},
        {"upgradeSettings": {"maxSurge": "2"}},
        {"scaleDownMode": "Deallocate"},
        {"securityProfile.sshAccess": "Disabled"},
        {"networkProfile.applicationSecurityGroups": [AN_ID]},
        {"networkProfile.allowedHostPorts": [{"portStart": 1, "portEnd": 2, "protocol": "TCP"}]},
        {"enableAutoScaling": True, "minCount": 1, "maxCount": 9},
        {"maxCount": 3},
    ],
    "aro": [
        {"replicas": 3},
        {"labels": [{"key": "tier", "value": "web"}, {"key": "colour", "value": "blue"}]},
        {"nodeDrainTimeoutMinutes": 5},
        {"replicas": None, "autoScaling": {"min": 3, "max": 9}},
    ],
}
IN_A_TEST_OF_ITS_OWN = {"aks": ["virtualMachinesProfile"], "aro": []}

HELD_ACTIONS = {
    "shrink": {"count": 1},
    "retire": {},
    "rollingUpdate": {"force": True},
    "deleteMachines": None,  # Filled in with a machine's name.
    "upgradeNodeImageVersion": {},
}
# They go back, or remove only what is proved empty, or stop work, or change no pool.
FREE_ACTIONS = {"rollback", "prune", "release", "abort", "adopt", "plan"}
NOT_TO_A_POOL = {
    *("PATCH {clusterName}", "POST test", "POST search"),
    *(f"POST {order}" for order in ("cancel", "pause", "resume", "approve")),
    # A fleet rollout only makes the writes above.
    *("PUT {fleetRolloutName}", "DELETE {fleetRolloutName}"),
    *(f"POST {order}" for order in ("retry", "skip", "rollback", "plan")),
}


def properties(row):
    body = {}
    for dotted, value in row.items():
        *parents, name = dotted.split(".")
        holder = body
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[name] = value
    return body


@pytest.fixture(params=["aks", "aro"])
async def shop(request, world, small_kube, endpoints):
    """Under a policy whose gate says no, with room elsewhere for every pod."""
    shop = await Shop.open(world, small_kube, request.param)
    old = {"orchestratorVersion": OLD} if request.param == "aks" else {"version": "4.20.8"}
    await shop.add_pool(size=2, **old)
    await shop.run_app(replicas=2, ready_after=0)
    await shop.add_pool("spare", 1)
    await world.start(policies=[{"gates": [webhook("freeze")]}])
    endpoints.answers["checks"] = 409
    return shop


async def assert_held(shop, reply, what):
    assert reply.status < 300, (what, reply.body)
    ended = await reply.ended()
    assert (ended["status"], ended.get("error", {}).get("code")) == ("Failed", "GateFailed"), what
    assert shop.world.simulator.writes(shop.cluster) == [], what


@pytest.mark.parametrize("headers", [{}, UNDRAINED], ids=["plain", "whatever is accepted"])
async def test_a_freeze_holds_every_write_that_can_disturb_a_pod(shop, headers):
    pools, before = shop.pools, await placement(shop)

    for row in HELD[pools.provider]:
        await assert_held(shop, await pools.patch("web", headers=headers, **properties(row)), row)
    await assert_held(shop, await pools.delete("web", headers=headers), "DELETE")
    ignoring = f"{pools.path('web')}?ignore-pod-disruption-budget=true"
    await assert_held(shop, await pools.client.send("DELETE", ignoring), "DELETE, ignoring budgets")
    pool = (await pools.get("web")).body
    pool["properties"][pools.size_field] = 1
    await assert_held(shop, await pools.client.send("PUT", pools.path("web"), pool), "PUT")
    for action in HELD_ACTIONS if pools.provider == "aks" else ["retire"]:
        body = HELD_ACTIONS[action]
        body = {"machineNames": shop.machines()[:1]} if body is None else body
        await assert_held(shop, await pools.post("web", action, body, headers=headers), action)

    assert (await placement(shop), await shop.marked_nodes()) == (before, [])


async def test_a_freeze_holds_every_change_that_needs_new_nodes(shop):
    pools = shop.pools
    for path, value in NEED_NEW_NODES[pools.provider].items():
        if value is None:
            value = (await pools.properties("web"))["platform"]["subnetId"] + "2"
        change = properties({path: value})
        assert (await pools.patch("web", **change)).status == 400, path
        await assert_held(shop, await pools.patch("web", rollout={}, **change), path)


async def test_a_freeze_holds_nothing_else(shop, endpoints):
    pools, before = shop.pools, await placement(shop)

    for row in FREE[pools.provider]:
        assert await (await pools.patch("web", **properties(row))).ending() == "Succeeded", row
    await (await pools.create("new")).succeeds()

    assert (await placement(shop), endpoints.asked["checks"]) == (before, [])


@pytest.mark.parametrize("shop", ["aks"], indirect=True)
async def test_a_freeze_holds_only_a_lower_count_of_a_virtual_machines_pool(shop):
    def sized(count):
        scale = {"manual": [{"size": "Standard_D4s_v5", "count": count}]}
        return {"virtualMachinesProfile": {"scale": scale}}

    shop.cluster.edit_pool("web", type="VirtualMachines", **sized(2))

    await assert_held(shop, await shop.pools.patch("web", **sized(1)), "lower")
    await (await shop.pools.patch("web", **sized(3))).succeeds()


@pytest.mark.parametrize("shop", ["aks"], indirect=True)
async def test_a_freeze_holds_neither_a_start_nor_the_removal_of_a_dead_machine(shop):
    dead = shop.machines("spare")[0]
    shop.cluster.edit_machine("spare", dead, ready=False)
    shop.pools.add_existing("night", 1, powerState={"code": "Stopped"})

    await (await shop.pools.post("spare", "deleteMachines", {"machineNames": [dead]})).succeeds()
    await (await shop.pools.patch("night", powerState={"code": "Running"})).succeeds()

    assert (shop.machines("spare"), len(shop.machines("night"))) == ([], 1)


@pytest.mark.parametrize("shop", ["aks"], indirect=True)
async def test_a_freeze_holds_a_lower_count_that_comes_with_a_start(shop):
    shop.pools.add_existing("night", 3, powerState={"code": "Stopped"})

    reply = await shop.pools.patch(
        "night", powerState={"code": "Running"}, count=1, headers=UNDRAINED
    )

    assert ((await reply.fails())["code"], len(shop.machines("night"))) == ("GateFailed", 3)


@pytest.mark.parametrize("shop", ["aro"], indirect=True)
async def test_a_freeze_holds_a_lower_maximum_that_could_race_the_autoscaler(shop):
    shop.autoscale(1, 9)

    await assert_held(shop, await shop.pools.patch("web", **shop.autoscaling(1, 5)), "maximum")


@pytest.mark.parametrize(
    ("provider", "names", "read_only"),
    [("aks", known(), fields.READ_ONLY), ("aro", names_of(NodePoolProperties), aro.READ_ONLY)],
)
def test_every_property_has_a_row(provider, names, read_only):
    rows = [*HELD[provider], *FREE[provider], NEED_NEW_NODES[provider]]
    dotted = [*(path for row in rows for path in row), *IN_A_TEST_OF_ITS_OWN[provider]]
    stated = [("properties", *path.split(".")) for path in dotted]

    unclassified = [
        path
        for path, _ in leaves({"properties": names}, ())
        if not is_under(path, [*stated, *read_only])
        and not any(is_under(each, [path]) for each in stated)
    ]

    assert unclassified == []


async def test_every_route_that_writes_has_a_row(world):
    paths = (await world.client.get("/openapi.json")).body["paths"]
    writes = {
        (method.upper(), path)
        for path, item in paths.items()
        for method in item
        if method in ("put", "patch", "post", "delete")
    }
    to_a_pool = {(m, p.partition("{poolName}")[2][1:]) for m, p in writes if "{poolName}" in p}
    others = {f"{m} {p.rpartition('/')[2]}" for m, p in writes if "{poolName}" not in p}

    assert {method for method, action in to_a_pool if not action} == {"PUT", "PATCH", "DELETE"}
    assert {action for _, action in to_a_pool if action} - FREE_ACTIONS == set(HELD_ACTIONS)
    assert others - NOT_TO_A_POOL == set()
