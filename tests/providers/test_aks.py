import pytest

from tests.engine.watching import followed
from tests.support.client import UNDRAINED
from tools.simulator import Fault

pytestmark = pytest.mark.virtual_time


def backend(aks, name="web"):
    return aks.cluster.pool_body(name)["properties"]


async def test_properties_that_we_do_not_know_survive_and_pass_through(aks):
    aks.add_existing("web", futureProfile={"depth": {"level": 3}})

    await (await aks.put("web", count=3, otherNovelty=[1, "two"])).succeeds()

    for pool in (backend(aks), await aks.properties("web")):
        assert pool["futureProfile"] == {"depth": {"level": 3}}
        assert pool["otherNovelty"] == [1, "two"]


async def test_a_change_made_between_our_read_and_our_write_survives(world, aks):
    aks.add_existing("web", 2, nodeLabels={"team": "a"})
    world.simulator.inject(
        Fault("PUT", before=lambda: aks.cluster.edit_pool("web", nodeLabels={"team": "b"}))
    )

    await (await aks.scale("web", 3)).succeeds()

    assert (backend(aks)["count"], backend(aks)["nodeLabels"]) == (3, {"team": "b"})
    assert [call.status for call in world.simulator.writes()] == [412, 200]


async def test_a_restated_version_does_not_undo_an_upgrade_made_meanwhile(world, aks):
    aks.add_existing("web", 2, orchestratorVersion="1.33.5")
    pool = (await aks.get("web")).body
    aks.cluster.edit_pool("web", orchestratorVersion="1.34.3", nodeImageVersion="newer")
    pool["properties"]["count"] = 3

    await (await world.client.send("PUT", aks.path("web"), pool)).succeeds()

    assert (backend(aks)["count"], backend(aks)["orchestratorVersion"]) == (3, "1.34.3")
    assert "nodeImageVersion" not in world.simulator.writes()[0].body["properties"]


async def test_a_restated_pool_that_vanished_is_made_again_without_its_image(world, aks):
    aks.add_existing("web", vmSize="Standard_D8s_v5", orchestratorVersion="1.33.5")
    pool = (await aks.get("web")).body
    aks.cluster.remove_pool(aks.cluster.pools["web"])

    await (await world.client.send("PUT", aks.path("web"), pool)).succeeds()

    assert backend(aks)["vmSize"] == "Standard_D8s_v5"
    assert backend(aks)["orchestratorVersion"] == "1.33.5"


async def test_empty_properties_change_nothing_in_a_pool_that_we_had_not_seen(world, aks):
    await aks.names()
    aks.add_existing("web", 2)
    world.simulator.inject(Fault("GET", "/web$", status=500))

    await (await aks.put("web")).succeeds()

    assert world.simulator.writes() == []


@pytest.mark.parametrize(
    ("field", "value"),
    [("nodeLabels", {"a": "1"}), ("nodeTaints", ["a=1:NoSchedule"]), ("tags", {"a": "1"})],
)
async def test_an_omitted_set_stays_and_an_empty_one_clears(aks, field, value):
    aks.add_existing("web", **{field: value})
    await (await aks.put("web", count=3)).succeeds()
    await (await aks.put("web", count=4, **{field: None})).succeeds()
    assert backend(aks)[field] == value

    for write, empty in ((aks.put, type(value)()), (aks.patch, type(value)()), (aks.patch, None)):
        await (await aks.put("web", **{field: value})).succeeds()
        await (await write("web", **{field: empty})).succeeds()
        assert field not in backend(aks)


async def test_a_patch_merges_labels_and_settings_but_replaces_tags(aks):
    aks.add_existing("web", nodeLabels={"a": "1", "b": "2"}, tags={"a": "1", "b": "2"})
    change = {"a": None, "c": "3"}

    reply = await aks.patch(
        "web", nodeLabels=change, tags=change, upgradeSettings={"maxSurge": "2"}
    )
    await reply.succeeds()

    assert backend(aks)["nodeLabels"] == {"b": "2", "c": "3"}
    assert backend(aks)["tags"] == {"c": "3"}
    assert backend(aks)["upgradeSettings"] == {"maxSurge": "2", "maxUnavailable": "0"}


async def test_a_patch_removes_the_last_label_and_a_put_replaces_them_all(aks):
    aks.add_existing("web", nodeLabels={"a": "1"})
    await (await aks.put("web", nodeLabels={"b": "2"})).succeeds()
    assert backend(aks)["nodeLabels"] == {"b": "2"}

    await (await aks.patch("web", nodeLabels={"b": None})).succeeds()

    assert "nodeLabels" not in backend(aks)


async def test_an_alias_upgrades_to_the_newest_patch_once(world, aks):
    aks.add_existing("web", orchestratorVersion="1.33.5")

    for kind in ("Upgrade", "Update"):
        assert (await (await aks.put("web", orchestratorVersion="1.34")).succeeds())["kind"] == kind

    pool = await aks.properties("web")
    assert (pool["orchestratorVersion"], pool["currentOrchestratorVersion"]) == ("1.34", "1.34.3")
    assert len(world.simulator.writes()) == 1


async def test_a_scale_with_an_upgrade_is_sent_as_two_writes(world, aks):
    aks.add_existing("web", 2, orchestratorVersion="1.33.5")

    await (await aks.patch("web", count=4, orchestratorVersion="1.34.3")).succeeds()

    bodies = [call.body["properties"] for call in world.simulator.writes()]
    assert [(b["count"], b["orchestratorVersion"]) for b in bodies] == [
        (4, "1.33.5"),
        (4, "1.34.3"),
    ]


async def test_the_autoscaler_keeps_its_count_until_it_is_turned_off(aks):
    aks.add_existing("web", 2, enableAutoScaling=True, minCount=1, maxCount=5)
    await aks.get("web")
    aks.cluster.add_machine("web")

    await (await aks.put("web", count=2, maxCount=9)).succeeds()
    assert (backend(aks)["count"], backend(aks)["maxCount"]) == (3, 9)
    await (await aks.patch("web", minCount=4)).succeeds()
    assert backend(aks)["count"] == 4

    await (await aks.patch("web", enableAutoScaling=False, count=1)).succeeds()
    assert (backend(aks)["count"], backend(aks).get("minCount")) == (1, None)


async def test_a_spot_pool_keeps_the_marks_that_aks_gives_it(aks):
    await (await aks.create("web", scaleSetPriority="Spot", nodeLabels={"a": "1"})).succeeds()

    await (await aks.put("web", nodeLabels={"b": "2"}, nodeTaints=[])).succeeds()

    assert backend(aks)["nodeLabels"] == {"b": "2", "kubernetes.azure.com/scalesetpriority": "spot"}


@pytest.mark.parametrize(
    ("change", "target"),
    [
        ({"vmSize": "Standard_D8s_v5"}, "vmSize"),
        ({"vmsize": "Standard_D8s_v5"}, "vmSize"),
        ({"maxPods": 50}, "maxPods"),
        ({"availabilityZones": ["1"]}, "availabilityZones"),
        ({"kubeletConfig": {"podMaxPids": 5}}, "kubeletConfig.podMaxPids"),
    ],
)
async def test_a_change_to_an_immutable_field_is_a_400_that_names_it(aks, change, target):
    aks.add_existing("web")

    reply = await aks.put("web", **change)

    assert (reply.status, reply.error["code"]) == (400, "PropertyChangeNotAllowed")
    assert reply.error["target"] == f"properties.{target}"


async def test_another_spelling_of_the_same_value_is_no_change(world, aks):
    aks.add_existing("web", vmSize="Standard_D4s_v5", availabilityZones=["1", "2"])
    same = {"vmSize": "standard_d4s_v5", "availabilityZones": ["2", "1"], "osDiskSizeGB": 0}

    await (await aks.put("web", **same, scaleSetPriority="Regular")).succeeds()

    assert world.simulator.writes() == []


async def test_aks_has_the_last_word_on_sizes_quotas_and_the_last_system_pool(world, aks):
    world.simulator.aks.vcpu_quota = 8
    anyway = {"accept": ["SizeUnavailable", "NotEnoughQuota"]}

    replies = {
        "VMSizeNotSupported": await aks.create("odd", vmSize="Standard_Z1", rollout=anyway),
        "ErrCode_InsufficientVCPUQuota": await aks.create("big", 50, rollout=anyway),
        "OperationNotAllowed": await aks.delete("system"),
    }

    for code, reply in replies.items():
        assert (await reply.fails())["code"] == code
    assert await aks.names() == ["system"]


@pytest.mark.parametrize("drop", [None, "reply"])
async def test_a_node_image_upgrade_is_sent_once(world, aks, drop):
    aks.add_existing("web")
    aks.cluster.publish_node_image()
    world.simulator.inject(Fault("POST", "upgradeNodeImageVersion", drop=drop))
    profile = await world.client.get(f"{aks.path('web')}/upgradeProfiles/default")

    await (await aks.post("web", "upgradeNodeImageVersion")).succeeds()

    newest = profile.body["properties"]["latestNodeImageVersion"]
    assert (await aks.properties("web"))["nodeImageVersion"] == newest
    assert len(world.simulator.writes()) == 1


async def test_a_node_image_upgrade_of_a_current_pool_succeeds(aks):
    aks.add_existing("web")

    operation = await (await aks.post("web", "upgradeNodeImageVersion")).succeeds()

    assert operation["kind"] == "UpgradeNodeImage"


@pytest.mark.parametrize("drop", [None, "reply"])
async def test_the_named_machine_is_deleted_once(world, aks, drop):
    aks.add_existing("web", 3)
    world.simulator.inject(Fault("POST", drop=drop))
    doomed, *others = (await world.client.get(f"{aks.path('web')}/machines")).body["value"]
    assert (await world.client.get(doomed["id"])).body == doomed

    named = {"machineNames": [doomed["name"]]}
    await (await aks.post("web", "deleteMachines", named, headers=UNDRAINED)).succeeds()

    assert list(aks.cluster.pools["web"].machines) == [machine["name"] for machine in others]
    assert (await world.client.get(doomed["id"])).status == 404
    assert len(world.simulator.writes()) == 1


@pytest.mark.parametrize("drop", [None, "reply"])
async def test_deleting_an_unknown_machine_fails_with_its_name(world, aks, drop):
    aks.add_existing("web")
    world.simulator.inject(Fault("POST", drop=drop))

    named = {"machineNames": ["typo"]}
    error = await (await aks.post("web", "deleteMachines", named, headers=UNDRAINED)).fails()

    assert "typo" in error["message"]


async def test_budgets_are_ignored_only_on_the_callers_word(world, aks):
    flag = "ignore-pod-disruption-budget"
    for name, query in (("web", ""), ("old", f"?{flag}=true")):
        aks.add_existing(name)
        await (await world.client.send("DELETE", aks.path(name) + query)).succeeds()

    assert [call.query.get(flag) for call in world.simulator.writes()] == [None, "true"]


async def test_pool_versions_name_the_control_planes_and_the_minor_below(world, aks):
    versions = (await world.client.get(f"{aks.cluster.id}/poolVersions", version=None)).body

    assert (versions["target"], versions["initial"]) == ("1.34.3", "1.33.5")
    assert versions["available"] == aks.cluster.versions


async def test_a_cluster_tag_update_waits_for_its_pools_and_replaces_the_set(world, aks):
    aks.cluster.tags = {"old": "1"}
    aks.cluster.hold()
    await followed(await aks.create("web"))

    reply = await world.client.send("PATCH", aks.cluster.id, {"tags": {"new": "2"}})
    await reply.waits_for("BackendBusy", "web")
    cluster = (await world.client.get(aks.cluster.id)).body
    assert cluster["properties"]["provisioningState"] == "Updating"
    aks.cluster.release()

    await reply.succeeds()
    assert aks.cluster.tags == {"new": "2"}


async def test_autoscaling_is_turned_off_by_a_put_that_restates_its_bounds(aks):
    aks.add_existing("web", 2, enableAutoScaling=True, minCount=1, maxCount=5)
    pool = await aks.properties("web") | {"enableAutoScaling": False}

    await (await aks.put("web", **pool)).succeeds()

    assert (backend(aks)["enableAutoScaling"], backend(aks).get("maxCount")) == (False, None)


async def test_a_failed_upgrade_is_tried_again_by_the_same_put(aks):
    aks.add_existing("web", orchestratorVersion="1.33.5")
    aks.cluster.fail_next("web", "PodDrainFailure", "A budget is in the way.")
    await (await aks.put("web", orchestratorVersion="1.34.3")).fails()

    await (await aks.put("web", orchestratorVersion="1.34.3")).succeeds()

    assert backend(aks)["currentOrchestratorVersion"] == "1.34.3"


async def test_an_earlier_node_image_is_sent_when_it_is_asked_for(aks):
    aks.add_existing("web")
    earlier = backend(aks)["nodeImageVersion"]
    aks.cluster.publish_node_image()
    await (await aks.post("web", "upgradeNodeImageVersion")).succeeds()

    await (await aks.patch("web", nodeImageVersion=earlier)).succeeds()

    assert backend(aks)["nodeImageVersion"] == earlier
