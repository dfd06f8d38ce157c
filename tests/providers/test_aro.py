import asyncio

import pytest

from tests.engine.watching import followed
from tests.support.timing import MINUTE
from tools.simulator import SUBSCRIPTION, Fault

pytestmark = pytest.mark.virtual_time

SIZE = {"vmSize": "Standard_D4s_v5"}
OTHER_NETWORK = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/v"
TAINT = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}


async def test_a_new_pool_gets_the_defaults_from_the_first_answer_on(aro):
    reply = await aro.put("web", **aro.required)
    await reply.succeeds()

    for pool in (reply.body["properties"], await aro.properties("web")):
        assert (pool["replicas"], pool["autoRepair"]) == (0, True)
        assert pool["version"] == {"id": "4.20.8", "channelGroup": "stable"}
        assert pool["platform"] == SIZE | {
            "subnetId": aro.cluster.subnet,
            "enableEncryptionAtHost": False,
            "osDisk": {
                "sizeGiB": 64,
                "diskStorageAccountType": "Premium_LRS",
                "diskType": "Managed",
            },
        }


@pytest.mark.parametrize("version_as_link", [False, True])
async def test_every_field_reaches_the_cluster_service_and_comes_back(aro, version_as_link):
    aro.cluster.version_as_link = version_as_link
    disk = {"sizeGiB": 128, "diskStorageAccountType": "StandardSSD_LRS", "diskType": "Ephemeral"}
    platform = {"availabilityZone": "2", "enableEncryptionAtHost": True, "osDisk": disk}
    properties = {
        "version": {"id": "4.21.2", "channelGroup": "fast"},
        "platform": SIZE | platform | {"subnetId": f"{aro.cluster.subnet}2"},
        "autoScaling": {"min": 1, "max": 300},
        "labels": [{"key": "example.com/team", "value": "a"}],
        "taints": [TAINT],
        "nodeDrainTimeoutMinutes": 15,
    }

    await (await aro.put("My-Pool", **properties)).succeeds()

    assert properties.items() <= (await aro.properties("my-pool")).items()
    pool = aro.cluster.pool_body("my-pool")
    assert pool["version"]["id"] == "openshift-v4.21.2-fast"
    assert pool["autoscaling"] == {"min_replica": 1, "max_replica": 300}
    assert (pool["labels"], pool["taints"]) == ({"example.com/team": "a"}, [TAINT])
    assert pool["node_drain_grace_period"] == {"value": 15, "unit": "minutes"}
    assert pool["azure_node_pool"]["os_disk"]["persistence"] == "ephemeral"
    assert pool["azure_node_pool"]["encryption_at_host"] == {"state": "enabled"}


INVALID = [
    ("version.id", {"version": {}}),
    ("version.id", {"version": {"id": "4.20"}}),
    ("version.channelGroup", {"version": {"id": "4.20.8", "channelGroup": "nightly"}}),
    ("replicas", {"replicas": -1}),
    ("replicas", {"replicas": 201}),
    ("replicas", {"replicas": 2, "autoScaling": {"min": 1, "max": 3}}),
    ("autoScaling.max", {"autoScaling": {"min": 3, "max": 1}}),
    ("autoScaling.max", {"autoScaling": {"max": 201}}),
    ("autoRepair", {"autoRepair": False, "platform": SIZE | {"osDisk": {"diskType": "Ephemeral"}}}),
    ("labels", {"labels": [{"key": "-bad"}]}),
    ("labels", {"labels": [{"key": "poolwright-pool", "value": "x"}]}),
    ("labels[a]", {"labels": [{"key": "a", "value": "two words"}]}),
    (
        "labels[node-role.kubernetes.io/master]",
        {"labels": [{"key": "node-role.kubernetes.io/master"}]},
    ),
    ("taints[1].key", {"taints": [TAINT, TAINT | {"key": ""}]}),
    ("taints[0].effect", {"taints": [TAINT | {"effect": "Never"}]}),
    ("nodeDrainTimeoutMinutes", {"nodeDrainTimeoutMinutes": 10081}),
    ("platform.vmSize", {"platform": {}}),
    ("platform.subnetId", {"platform": SIZE | {"subnetId": "workers"}}),
    ("platform.subnetId", {"platform": SIZE | {"subnetId": f"{OTHER_NETWORK}/subnets/s"}}),
    ("platform.osDisk.sizeGiB", {"platform": SIZE | {"osDisk": {"sizeGiB": 63}}}),
    ("platform.osDisk.sizeGiB", {"platform": SIZE | {"osDisk": {"sizeGiB": 4096}}}),
    ("platform.osDisk.encryptionSetId", {"platform": SIZE | {"osDisk": {"encryptionSetId": "x"}}}),
    ("autoscaling", {"autoscaling": {"min": 1}}),
]


async def test_each_invalid_field_is_the_target_of_its_error(world, aro):
    for target, change in INVALID:
        reply = await aro.put("web", **aro.required | change)
        assert (reply.status, reply.error["code"]) == (400, "InvalidRequestContent"), change
        assert reply.error["target"] == f"properties.{target}"
    assert (await world.client.get("/operations")).body["value"] == []


async def test_several_errors_are_listed_together_and_only_the_real_ones(aro):
    error = (await aro.put("web")).error

    assert (error["code"], error.get("target")) == ("MultipleErrorsOccurred", None)
    targets = [detail["target"] for detail in error["details"]]
    assert targets == ["properties.version.id", "properties.platform.vmSize"]


async def test_a_patch_may_not_change_a_fixed_field_or_remove_a_misspelt_one(aro):
    aro.add_existing("web")
    changes = [
        ("platform.vmSize", {"platform": {"vmSize": "Standard_D8s_v5"}}),
        ("platform.osDisk.sizeGiB", {"platform": {"osDisk": {"sizeGiB": 256}}}),
        ("version.channelGroup", {"version": {"channelGroup": "fast"}}),
        ("autoRepair", {"autoRepair": False}),
        ("autoRepair", {"autoRepair": None}),
        ("lables", {"lables": None}),
    ]

    for target, change in changes:
        reply = await aro.patch("web", **change)
        assert (reply.status, reply.body.get("error", {}).get("target")) == (
            400,
            f"properties.{target}",
        )


@pytest.mark.parametrize(
    ("control_plane", "running", "wanted", "complaint"),
    [
        ("4.21.2", "4.20.8", "4.21.5", None),  # A patch above the control plane's.
        ("4.21.5", "4.21.5", "4.20.8", None),
        ("4.21.5", "4.20.8", "4.22.0", "cannot exceed"),
        ("4.23.0", "4.22.0", "4.20.8", "minors behind"),
        ("4.23.0", "4.20.8", "4.23.0", "can climb"),
        ("4.21.5", "4.21.5", "5.0.0", "major"),
    ],
)
async def test_the_version_rules(world, control_plane, running, wanted, complaint):
    aro = world.add_aro("bank", version=control_plane)
    aro.add_existing("web", version=running)

    reply = await aro.patch("web", version={"id": wanted})

    if complaint:
        assert (reply.status, reply.error["target"]) == (400, "properties.version.id")
        assert complaint in reply.error["message"]
    else:
        await reply.succeeds()
        assert aro.cluster.pools["web"].version == wanted


async def test_a_change_with_an_upgrade_is_a_patch_and_then_a_policy(world, aro):
    aro.add_existing("web", 2, version="4.20.8")

    await (await aro.patch("web", replicas=3, version={"id": "4.21.5"})).succeeds()

    assert [(call.method, call.body) for call in world.simulator.writes()] == [
        ("PATCH", {"replicas": 3}),
        ("POST", {"version": "4.21.5"}),
    ]


async def test_a_policy_that_could_not_be_read_for_a_while_still_reports_its_failure(world, aro):
    aro.add_existing("web", version="4.20.8")
    aro.cluster.hold()
    aro.cluster.fail_next("web", "DrainFailed", "A pod would not go.")
    world.simulator.inject(Fault("GET", "upgrade_policies/", status=500, times=None))
    reply = await aro.patch("web", version={"id": "4.21.5"})
    await asyncio.sleep(MINUTE)
    aro.cluster.release()
    await asyncio.sleep(15 * MINUTE)

    world.simulator.clear_faults()

    assert (await reply.fails(5 * MINUTE))["code"] == "UpgradeFailed"


async def test_a_policy_whose_reply_was_lost_is_found_and_its_failure_reported(world, aro):
    aro.add_existing("web", version="4.20.8")
    aro.cluster.hold()
    aro.cluster.fail_next("web", "DrainFailed", "A pod would not go.")
    world.simulator.inject(Fault("POST", drop="reply"))
    reply = await aro.patch("web", version={"id": "4.21.5"})
    await reply.waits_for("BackendWorking", "4.21.5")

    aro.cluster.release()

    assert "A pod would not go." in (await reply.fails())["message"]
    assert len(aro.cluster.pools["web"].policies) == 1
    assert (await aro.properties("web"))["version"]["id"] == "4.20.8"


async def test_an_upgrade_waits_for_someone_elses(world, aro):
    aro.add_existing("web", version="4.20.8")
    aro.cluster.hold()
    world.simulator.aro.upgrade(aro.cluster, aro.cluster.pools["web"], "4.20.10")
    reply = await aro.patch("web", version={"id": "4.21.5"})
    await reply.waits_for("BackendBusy", "4.20.10")

    aro.cluster.release()

    await reply.succeeds()
    assert aro.cluster.pools["web"].version == "4.21.5"


async def test_a_put_switches_the_way_of_sizing_but_a_patch_must_null_the_other(aro):
    aro.add_existing("web", 2)
    scaling = {"min": 1, "max": 4}
    assert (await aro.patch("web", autoScaling=scaling)).status == 400

    await (await aro.put("web", autoScaling=scaling)).succeeds()
    await (await aro.put("web", replicas=0)).succeeds()  # As GET shows it beside autoScaling.
    assert aro.cluster.pool_body("web")["autoscaling"] == {"min_replica": 1, "max_replica": 4}
    assert (await aro.scale("web", 3)).status == 400

    await (await aro.put("web", replicas=3)).succeeds()
    assert (aro.backend_size("web"), "autoscaling" in aro.cluster.pool_body("web")) == (3, False)

    await (await aro.patch("web", autoScaling=scaling, replicas=None)).succeeds()
    await (await aro.patch("web", autoScaling=None, replicas=1)).succeeds()
    assert len(aro.cluster.pools["web"].machines) == 1


async def test_what_a_put_omits_stays_and_an_empty_list_clears(aro):
    aro.add_existing("web", 2, labels={"a": "1"}, taints=[TAINT])

    await (await aro.put("web", nodeDrainTimeoutMinutes=5)).succeeds()
    pool = aro.cluster.pool_body("web")
    assert (pool["replicas"], pool["labels"], pool["taints"]) == (2, {"a": "1"}, [TAINT])

    await (await aro.put("web", labels=[], taints=[])).succeeds()
    pool = aro.cluster.pool_body("web")
    assert (pool.get("labels", {}), pool.get("taints", [])) == ({}, [])


async def test_a_change_made_between_our_read_and_our_write_survives(world, aro):
    aro.add_existing("web", 2, labels={"team": "a"})
    world.simulator.inject(
        Fault("PATCH", before=lambda: aro.cluster.edit_pool("web", labels={"team": "b"}))
    )

    await (await aro.scale("web", 3)).succeeds()

    assert (aro.backend_size("web"), aro.cluster.pool_body("web")["labels"]) == (3, {"team": "b"})


async def test_tags_live_in_our_record_and_go_with_the_pool(world, aro):
    async def tags_after(method, body):
        await (await world.client.send(method, aro.path("web"), body)).succeeds()
        await asyncio.sleep(MINUTE)
        return (await aro.get("web")).body.get("tags") or {}

    assert await tags_after("PUT", {"tags": {"a": "1"}, "properties": aro.required}) == {"a": "1"}
    assert await tags_after("PUT", {"properties": aro.required}) == {"a": "1"}
    assert await tags_after("PATCH", {"tags": {"a": None, "b": "2"}}) == {"b": "2"}
    assert len(world.simulator.writes()) == 1

    await (await aro.delete("web")).succeeds()
    assert await tags_after("PUT", {"properties": aro.required}) == {}


async def test_a_pool_that_someone_else_creates_first_is_changed_not_made_twice(world, aro):
    world.simulator.inject(
        Fault("POST", before=lambda: aro.add_existing("web", 1, version="4.20.8"))
    )

    await (await aro.create("web", 3)).succeeds()

    assert (aro.backend_size("web"), aro.cluster.created) == (3, [])


async def test_a_cluster_that_is_being_installed_or_deleted_takes_no_pool(world, aro):
    for state in ("installing", "uninstalling"):
        aro.cluster.occupy(state=state)
        await asyncio.sleep(MINUTE)
        assert (await aro.create("web")).status == 409


async def test_a_delete_is_done_when_the_cluster_takes_the_pool_with_it(world, aro):
    aro.add_existing("web")
    aro.cluster.occupy(state="uninstalling")
    reply = await aro.delete("web")
    await followed(reply)

    del world.simulator.aro.clusters[aro.cluster.service_id]

    await reply.succeeds()


async def test_versions_are_listed_across_the_backends_pages(world, aro):
    world.simulator.aro.page_size = 3
    region = f"/subscriptions/{SUBSCRIPTION}/providers/Microsoft.RedHatOpenShift/locations/eastus"

    listed = (await world.client.get(f"{region}/hcpOpenShiftVersions")).body["value"]
    one = (await world.client.get(f"{region}/hcpOpenShiftVersions/4.20.8")).body
    for_pools = (await world.client.get(f"{aro.cluster.id}/poolVersions")).body

    assert {entry["name"] for entry in listed} >= set(world.simulator.aro.versions)
    assert (one in listed, one["properties"]["channelGroup"]) == (True, "stable")
    assert (for_pools["target"], for_pools["initial"]) == ("4.21.5", "4.20.12")
    assert "4.22.0" not in for_pools["available"]


async def test_a_failed_pool_has_its_tags_and_a_later_one_of_that_name_does_not(world, aro):
    aro.cluster.fail_next("web", "AllocationFailed", "No capacity.")
    body = {"tags": {"a": "1"}, "properties": aro.required}
    await (await world.client.send("PUT", aro.path("web"), body)).fails()
    assert (await aro.get("web")).body["tags"] == {"a": "1"}

    aro.cluster.remove_pool(aro.cluster.pools["web"])
    await asyncio.sleep(MINUTE)
    assert await aro.names() == []
    aro.add_existing("web")

    assert {"tags", "systemData"}.isdisjoint((await aro.get("web")).body)
