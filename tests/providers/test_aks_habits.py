"""What AKS does unasked, or refuses, and what Poolwright says or does about it beforehand."""

import asyncio

import pytest

from tests.providers.findings import blockers, plan, warned, warnings
from tests.support.client import UNDRAINED
from tests.support.shop import BIGGER, QUICK, Shop
from tests.support.timing import HOUR
from tools.simulator import Fault

pytestmark = pytest.mark.virtual_time

STOPPED, RUNNING = {"code": "Stopped"}, {"code": "Running"}
WITH_DISK = "Standard_D4ds_v5"  # Its local disk holds 150 GB.
REIMAGING = [
    {"osSKU": "AzureLinux"},
    {"enableFIPS": True},
    {"securityProfile": {"enableSecureBoot": True}},
    {"securityProfile": {"enableVTPM": True}},
    {"localDNSProfile": {"mode": "Required"}},
    {"artifactStreamingProfile": {"enabled": True}},
]


@pytest.fixture
async def bare(world, small_kube):
    return await Shop.open(world, small_kube)


async def edit_and_put(pools, **changes):
    """As an SDK does it: every field goes back as GET showed it."""
    return await pools.put("web", **await pools.properties("web") | changes)


def sent(world):
    return [call.body["properties"] for call in world.simulator.writes() if call.method == "PUT"]


@pytest.mark.parametrize("change", REIMAGING, ids=str)
async def test_a_change_that_reimages_is_a_replacement_with_rollout(small_shop, change):
    pools = small_shop.pools
    planned = await plan(pools, change, rollout={})
    assert (planned["action"], planned["changes"][0]["needsNewNodes"]) == ("Replace", True)

    rollout = await pools.patch("web", rollout=QUICK | {"pauseAfterCanary": True}, **change)
    await rollout.until(lambda operation: operation["paused"])

    old, new = (small_shop.cluster.pools[name].fields for name in ("web", "webr2"))
    assert all(old.get(name) != new[name] for name in change)


@pytest.mark.parametrize("change", REIMAGING, ids=str)
async def test_a_change_that_reimages_stays_in_place_without_rollout_and_says_so(aks, change):
    aks.add_existing("web")
    aks.cluster.publish_node_image()
    image, planned = aks.cluster.pools["web"].image, await plan(aks, change)
    assert (planned["action"], warnings(planned)) == ("Upgrade", ["NodesReimaged"])

    done = await (await aks.patch("web", count=3, **change)).succeeds()

    pool = aks.cluster.pools["web"]
    assert (warned(done), len(pool.machines)) == (["NodesReimaged"], 3)
    assert pool.image != image


@pytest.mark.parametrize(("version", "action"), [("1.36.1", "Update"), ("1.37.0", "Upgrade")])
async def test_ssh_access_reimages_only_on_later_versions(world, version, action):
    aks = world.add_aks("shop", version=version)
    aks.add_existing("web")

    assert (await plan(aks, {"securityProfile": {"sshAccess": "Disabled"}}))["action"] == action


async def test_turning_off_what_is_absent_replaces_nothing(aks):
    aks.add_existing("web")
    off = {"securityProfile": {"enableSecureBoot": False, "enableVTPM": False}}

    assert (await plan(aks, off, rollout={}))["action"] == "None"


@pytest.mark.parametrize("loses_reply", [False, True])
async def test_a_stop_and_a_start_keep_the_size(world, aks, loses_reply):
    aks.add_existing("web", 3)
    for state, count, codes in ((STOPPED, 0, []), (RUNNING, 3, ["CapacityUnknown"])):
        if loses_reply:
            world.simulator.inject(Fault("PUT", "agentPools/web", drop="reply"))
        done = await (await edit_and_put(aks, powerState=state, headers=UNDRAINED)).succeeds()
        assert (aks.backend_size("web"), warned(done)) == (count, ["Undrained", *codes])

    assert (len(sent(world)), len(aks.cluster.pools["web"].machines)) == (2, 3)


async def test_a_write_behind_a_start_does_not_restate_the_stopped_count(aks):
    aks.add_existing("web", 3, powerState=STOPPED)
    aks.cluster.hold()
    await edit_and_put(aks, powerState=RUNNING)
    behind = await edit_and_put(aks, nodeLabels={"a": "1"})
    aks.cluster.release()

    await behind.succeeds()

    assert len(aks.cluster.pools["web"].machines) == 3


async def test_a_start_that_asks_for_another_count_starts_and_then_scales(aks):
    aks.add_existing("web", 3, powerState=STOPPED)

    await (await aks.patch("web", powerState=RUNNING, count=5)).succeeds()

    assert len(aks.cluster.pools["web"].machines) == 5


async def test_a_stop_that_asks_for_another_count_says_that_it_is_ignored(aks):
    aks.add_existing("web", 3)

    done = await (await aks.patch("web", powerState=STOPPED, count=5, headers=UNDRAINED)).succeeds()

    assert (warned(done), aks.backend_size("web")) == (["Undrained", "CountIgnored"], 0)


async def test_a_pool_that_is_to_be_stopped_is_created_running_first(world, aks):
    await (await aks.create("web", 2, powerState=STOPPED)).succeeds()

    assert [body.get("powerState") for body in sent(world)] == [None, STOPPED]


@pytest.mark.parametrize(("before", "asked"), [(STOPPED, STOPPED), (RUNNING, STOPPED)])
async def test_a_stopped_pool_is_not_replaced(world, bare, before, asked):
    bare.pools.add_existing("web", 3, powerState=before)
    change = {"vmSize": BIGGER, "powerState": asked}

    assert blockers(await plan(bare.pools, change)) == ["PoolStopped"]
    error = await (await bare.pools.patch("web", rollout={}, **change)).fails()
    assert (error["details"][0]["code"], sent(world)) == ("PoolStopped", [])


async def deallocate_four_of_six(shop):
    await shop.add_pool(size=6, scaleDownMode="Deallocate")
    shop.cluster.edit_pool("web", count=2)
    await shop.run_app(replicas=2, ready_after=0)


async def test_deallocated_machines_are_not_copied_and_hold_up_no_rollback_or_prune(bare):
    await deallocate_four_of_six(bare)
    bare.autoscale(1, 10)
    assert (await plan(bare.pools, {"vmSize": BIGGER}))["extraNodes"] == 2

    await (await bare.replace()).succeeds()
    await (await bare.pools.post("web", "rollback")).succeeds()
    assert len(bare.cluster.pools["web"].running) == 2
    await (await bare.replace(retainSeconds=None)).succeeds()
    for _ in range(2):
        await (await bare.pools.post("web", "prune")).succeeds()

    assert [len(bare.cluster.pools[name].machines) for name in bare.backend_pools()] == [2]


async def test_a_deallocated_machine_that_has_lost_its_node_holds_up_no_prune(bare):
    await deallocate_four_of_six(bare)
    await (await bare.replace(retainSeconds=None)).succeeds()
    bare.cluster.edit_machine("web", list(bare.cluster.pools["web"].machines)[-1], joined=False)

    await (await bare.pools.post("web", "prune")).succeeds()

    assert bare.backend_pools() == ["webr2"]


async def test_a_running_machine_with_no_node_does_not_pass_for_deallocated(bare):
    await deallocate_four_of_six(bare)
    await (await bare.replace(retainSeconds=None)).succeeds()
    bare.cluster.edit_machine("web", bare.cluster.pools["web"].running[0], joined=False)

    prune = await bare.pools.post("web", "prune")
    await asyncio.sleep(120)

    assert (await prune.operation())["status"] == "InProgress"
    assert bare.backend_pools() == ["web", "webr2"]


async def test_an_instance_is_shown_as_deallocated_only_when_that_is_certain(world, bare):
    async def deallocated():
        listed = (await world.client.get(f"{bare.pools.path('web')}/instances")).body["value"]
        return {instance["id"] for instance in listed if instance["deallocated"]}

    await deallocate_four_of_six(bare)
    pool = bare.cluster.pools["web"]
    assert await deallocated() == pool.machines.keys() - pool.running != set()

    bare.cluster.edit_machine("web", pool.running[0], ready=False)
    assert await deallocated() == set()


async def test_a_rollback_starts_what_was_deallocated_since_before_any_pod_moves(bare):
    await bare.add_pool(size=2, scaleDownMode="Deallocate")
    await bare.run_app(replicas=2, ready_after=0)
    await (await bare.replace(retainSeconds=None)).succeeds()
    bare.cluster.edit_pool("web", count=0)

    await (await bare.pools.post("web", "rollback")).succeeds()

    assert (len(bare.cluster.pools["web"].running), await bare.pools_running()) == (2, {"web"})


async def test_a_retained_revision_that_was_stopped_and_has_no_nodes_is_pruned(bare):
    await bare.add_pool(size=2)
    await (await bare.replace(retainSeconds=None)).succeeds()
    bare.cluster.edit_pool("web", powerState=STOPPED, scaleDownMode="Deallocate", count=0)
    for name in bare.cluster.pools["web"].machines:
        bare.cluster.edit_machine("web", name, joined=False)

    await (await bare.pools.post("web", "prune")).succeeds()

    assert bare.backend_pools() == ["webr2"]


async def test_a_rolling_update_does_not_start_deallocated_machines(world, bare):
    await deallocate_four_of_six(bare)

    error = await (await bare.pools.post("web", "rollingUpdate", {"force": True})).fails()

    assert (error["details"][0]["code"], sent(world)) == ("DeallocatedMachines", [])


async def test_a_pool_that_may_deallocate_but_has_not_is_rolled(bare):
    await bare.add_pool(size=2, scaleDownMode="Deallocate")
    old, request = set(bare.cluster.pools["web"].machines), {"force": True, "rollout": QUICK}

    await (await bare.pools.post("web", "rollingUpdate", request)).succeeds()

    assert [name in old for name in bare.cluster.pools["web"].machines] == [False, False]


@pytest.mark.parametrize("size", [BIGGER, "Standard_D2ds_v5"])
async def test_an_ephemeral_disk_that_cannot_fit_blocks_until_aks_may_choose(bare, size):
    await bare.add_pool(size=2, vmSize=WITH_DISK)
    (blocker,) = (await plan(bare.pools, {"vmSize": size}))["blockers"]
    assert blocker["code"] == "EphemeralDiskDoesNotFit"
    assert '"osDiskType": null and "osDiskSizeGB": null' in blocker["message"]

    change = {"vmSize": size, "osDiskType": None, "osDiskSizeGB": None}
    await (await bare.pools.patch("web", rollout=QUICK, **change)).succeeds()

    assert (await bare.pools.properties("web"))["osDiskType"] == "Managed"


async def test_an_ephemeral_disk_that_is_copied_unasked_is_warned_of(world, bare):
    await bare.add_pool(size=2, vmSize=WITH_DISK)
    world.simulator.inject(Fault("GET", "Microsoft.Compute/skus", times=None, status=403))

    stated = await plan(bare.pools, {"vmSize": "Standard_D8ds_v5", "osDiskSizeGB": 300})
    assert "EphemeralDiskCopied" not in warnings(stated)
    rollout = await bare.replace()

    assert (await rollout.fails())["code"] == "VMSizeDoesNotSupportEphemeralOS"
    assert "EphemeralDiskCopied" in warned(await rollout.operation())


@pytest.fixture
async def from_snapshot(bare):
    await bare.add_pool(size=2, orchestratorVersion="1.32.5")
    bare.cluster.edit_pool(
        "web", creationData={"sourceResourceId": bare.cluster.add_snapshot("web")}
    )
    return bare.pools


@pytest.mark.parametrize(
    ("change", "rollout"),
    [
        ({"orchestratorVersion": "1.33.5"}, QUICK),
        ({"orchestratorVersion": "1.33.5"}, None),
        ({"osSKU": "AzureLinux"}, QUICK),
        ({"vmSize": "Standard_E4s_v5"}, QUICK),
    ],
)
async def test_a_snapshot_is_dropped_with_what_it_fixes(from_snapshot, change, rollout):
    done = await (await edit_and_put(from_snapshot, rollout=rollout, **change)).succeeds()

    assert "SnapshotDropped" in warned(done)
    assert "creationData" not in await from_snapshot.properties("web")


async def test_a_snapshot_is_copied_through_any_other_change(from_snapshot):
    done = await (await from_snapshot.patch("web", rollout=QUICK, maxPods=50)).succeeds()

    assert "SnapshotCopied" in warned(done)
    assert "creationData" in await from_snapshot.properties("web")


async def test_a_snapshot_that_the_request_names_is_used_by_a_replacement(from_snapshot):
    cluster = from_snapshot.cluster
    cluster.add_pool("next", count=0, orchestratorVersion="1.33.5", nodeImageVersion="chosen")
    named = {"sourceResourceId": cluster.add_snapshot("next")}

    change = {"orchestratorVersion": "1.33.5", "creationData": named}
    await (await from_snapshot.patch("web", rollout=QUICK, **change)).succeeds()

    assert cluster.pools["webr2"].image == "chosen"


async def test_the_state_of_local_dns_is_never_sent_or_compared(world, aks):
    aks.add_existing("web", localDNSProfile={"mode": "Required"})

    change = {"mode": "Disabled", "state": "Enabled"}
    await (await edit_and_put(aks, localDNSProfile=change)).succeeds()

    assert [body["localDNSProfile"] for body in sent(world)] == [{"mode": "Disabled"}]
    assert (await aks.properties("web"))["localDNSProfile"]["state"] == "Disabled"


async def test_a_gateway_pool_is_not_replaced(bare):
    await bare.add_pool(size=2, mode="Gateway")

    assert (await (await bare.replace()).fails())["details"][0]["code"] == "GatewayPool"


async def test_the_note_about_a_new_name_mentions_load_balancers_only_on_aks(either_small_shop):
    pools = either_small_shop.pools
    planned = await plan(pools, pools.vm_size(BIGGER))

    (message,) = (note for note in planned["notes"] if planned["backendName"] in note)
    assert ("load balancers" in message) == (pools.provider == "aks")


@pytest.mark.parametrize(
    ("profile", "rollout", "is_warned"),
    [
        ({"nodeOSUpgradeChannel": "NodeImage", "upgradeChannel": "none"}, {}, True),
        ({"nodeOSUpgradeChannel": "None", "upgradeChannel": "patch"}, {}, True),
        ({"nodeOSUpgradeChannel": "Unmanaged"}, {}, False),
        ({"nodeOSUpgradeChannel": "NodeImage"}, {"retainSeconds": 0}, False),
    ],
)
async def test_an_upgrade_channel_is_warned_of_when_a_revision_is_retained(
    small_shop, profile, rollout, is_warned
):
    small_shop.cluster.auto_upgrade = profile

    planned = await plan(small_shop.pools, {"vmSize": BIGGER}, rollout=rollout)

    assert ("AutoUpgradeChannel" in warnings(planned)) == is_warned


async def test_revisions_reports_a_retained_revision_that_aks_has_opened(world, small_shop):
    async def reported():
        return warnings((await world.client.get(f"{small_shop.pools.path('web')}/revisions")).body)

    await (await small_shop.replace()).succeeds()
    assert await reported() == []

    small_shop.cluster.run_node_image_channel()
    assert await reported() == ["RetainedNodesSchedulable"]

    small_shop.kube.nodes.down = True
    assert await reported() == ["NoKubernetesAccess"]


async def test_each_named_step_of_an_operation_counts_as_progress(world, aks):
    await world.start(poll_seconds=60)
    aks.add_existing("web")
    aks.cluster.hold()
    scale = await aks.scale("web", 3)
    await scale.waits_for("BackendWorking", "InProgress")

    for step in ("ReconcilingAddons", "ReconcilingAppSecurityGroup"):
        aks.cluster.pools["web"].operation.step = step
        await asyncio.sleep(1.5 * HOUR)
    aks.cluster.release()

    await scale.succeeds(HOUR)


async def test_a_create_states_its_type(bare):
    await (await bare.pools.create("batch")).succeeds()

    assert [properties["type"] for properties in sent(bare.world)] == ["VirtualMachineScaleSets"]
