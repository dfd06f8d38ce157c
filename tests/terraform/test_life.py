"""A pool's life under Terraform. After each step, a plan has no changes."""

import json
import re
import shutil

import pytest

from shared.domain.rollout.settings import RolloutSettings
from shared.providers.aks.names import known
from tests.terraform.running import QUICK, opentofu_first
from tools.simulator.kubernetes import manifests
from tools.terraform.blocks import BLOCKS, Block
from tools.terraform.configuration import rollout_of
from tools.terraform.diagnostics import reworded

SMALL, BIG = 'vm_size = "Standard_D4s_v5"', 'vm_size = "Standard_D8s_v5"'
TIER = 'node_labels = { tier = "web" }'
AZURERM = """
resource "poolwright_node_pool" "it" {
  name                        = "jobs"
  kubernetes_cluster_id       = "CLUSTER"
  temporary_name_for_rotation = "spare"
  vm_size                     = "Standard_D4s_v5"
  node_count                  = 1
  kubelet_config {
    allowed_unsafe_sysctls = ["net.*", "kernel.msg*"]
    container_log_max_line = 5
    cpu_cfs_quota_enabled  = false
  }
  linux_os_config {
    swap_file_size_mb = 1500
    sysctl_config {
      vm_max_map_count = 262144
      net_ipv4_ip_local_port_range_min = 32768
      net_ipv4_ip_local_port_range_max = 60000
    }
  }
  node_network_profile {
    node_public_ip_tags = { RoutingPreference = "Internet" }
    dynamic "allowed_host_ports" {
      for_each = [80, 443]
      content {
        port_start = allowed_host_ports.value
        port_end   = allowed_host_ports.value
        protocol   = "TCP"
      }
    }
  }
}
"""
TUNED = {
    "kubeletConfig": {
        "allowedUnsafeSysctls": ["kernel.msg*", "net.*"],
        "containerLogMaxFiles": 5,
        "cpuCfsQuota": False,
        "failSwapOn": False,
    },
    "linuxOSConfig": {
        "swapFileSizeMB": 1500,
        "sysctls": {"vmMaxMapCount": 262144, "netIpv4IpLocalPortRange": "32768 60000"},
    },
    "networkProfile": {
        "nodePublicIPTags": [{"ipTagType": "RoutingPreference", "tag": "Internet"}],
        "allowedHostPorts": [{"portStart": n, "portEnd": n, "protocol": "TCP"} for n in (80, 443)],
    },
}


async def test_create_change_clear_and_destroy(tf, world, shop):
    await tf.restart(world, prices_url=world.settings["aks_url"])
    sets = ('node_taints = ["a=b:NoSchedule"]', 'tags = { team = "${a} \\" b" }'.replace("$", "$$"))
    stated = (SMALL.lower(), 'orchestrator_version = "1.34"', "upgrade_settings { max_surge = 2 }")
    tf.declare(shop.cluster.id.upper(), "jobs", *stated, "node_count = 1", TIER, *sets)
    created = await tf.settles()
    forecast = next(each for each in created.said("warning") if "cores: 4 more vCPUs" in each)
    assert "Cost: 0.00 -> " in forecast
    assert len(forecast.splitlines()) <= 5
    assert tf.instance["attributes"]["id"].lower() == shop.path("jobs").lower()
    assert (await shop.properties("jobs"))["tags"] == {"team": '${a} " b'}

    autoscaling = "auto_scaling_enabled = true", "min_count = 2", "max_count = 4", "node_count = 1"
    tf.declare(shop.cluster.id, "jobs", *stated, *autoscaling, 'node_labels = { a = "b" }')
    assert (await tf.settles()).actions == ["update"]
    has = await shop.properties("jobs")
    assert (has["nodeLabels"], has["count"], has["upgradeSettings"]["maxSurge"]) == (
        {"a": "b"},
        2,
        "2",
    )
    assert {"nodeTaints", "tags"}.isdisjoint(has)

    assert (await tf.run("destroy", "-auto-approve")).code == 0
    assert (sorted(shop.cluster.pools), tf.instance) == (["system", "web"], None)


async def test_import_replace_roll_back_and_shrink(tf, shop):
    adopted = await tf.adopt(shop, "web", SMALL, "node_count = 3", TIER, "tags = {}")
    assert adopted.actions == ["import"]

    tf.declare(shop.cluster.id, "web", BIG, "node_count = 3", TIER)
    assert "rollout = {}" in (await tf.run("plan")).complaint()

    tf.declare(shop.cluster.id, "web", BIG, "node_count = 3", TIER, QUICK)
    replaced = await tf.settles()
    assert (replaced.actions, shop.cluster.created) == (["update"], ["webr2"])
    assert any("3 extra nodes" in each for each in replaced.said("warning"))
    assert any(
        "webr2" in each and "1 will start first" in each for each in replaced.said("warning")
    )

    await (await shop.post("web", "rollback")).succeeds()
    assert (await tf.run("plan", "-detailed-exitcode")).code == 2

    tf.declare(shop.cluster.id, "web", SMALL, "node_count = 2", TIER)
    await tf.settles()
    newest = (await shop.client.get("/operations?$top=1")).body["value"][0]
    assert (newest["kind"], shop.backend_size("web")) == ("Shrink", 2)


@pytest.mark.slow
async def test_on_aro_with_other_properties(tf, bank):
    labels, other = (
        'node_labels = { "a.b/c" = "d" }',
        "properties_json = jsonencode({ autoRepair = false })",
    )
    tf.declare(bank.cluster.id, "jobs", SMALL, labels, other, 'tags = { a = "b" }', "zones = [1]")
    await tf.settles()
    assert (await bank.properties("jobs"))["autoRepair"] is False

    tf.declare(bank.cluster.id, "jobs", SMALL, "zones = [1]", "drain_on_destroy = false")
    await tf.settles()
    pool = (await bank.get("jobs")).body
    assert (pool.get("tags") or None, pool["properties"].get("labels") or None) == (None, None)

    assert (await tf.run("destroy", "-auto-approve")).code == 0
    assert sorted(bank.cluster.pools) == ["workers"]


@opentofu_first
async def test_blockers_and_mistakes_fail_the_plan(tf, samples, shop):
    await tf.adopt(shop, "web", TIER)
    complaint = (await tf.run("plan", "-destroy")).complaint()
    assert "drain_on_destroy = false" in complaint

    samples.shop_kubernetes.apply(
        manifests.pod("bare", node=min(shop.cluster.pools["web"].machines))
    )
    tf.declare(shop.cluster.id, "web", BIG, TIER, "rollout = {}")
    complaint = (await tf.run("plan")).complaint()
    assert complaint.startswith("shop/web ")
    assert "rollout.evict_unmanaged_pods" in complaint
    consent = re.search(r"accept = \[.+\]", complaint)[0]
    tf.declare(shop.cluster.id, "web", BIG, TIER, "rollout = {}", consent)
    assert (await tf.run("plan")).actions == ["update"]

    tf.declare(shop.cluster.id, "web", TIER, "rollout = { batch_soak_second = 0.01 }")
    assert "batch_soak_seconds" in (await tf.run("plan")).complaint()

    unknown = "rollout = { window = { cron = timestamp(), minutes = 1 } }"
    wrong = ("min_count = 1", 'properties_json = "{\\"vmSize\\": 1}"', 'accept = ["a\\nb"]')
    tf.declare(shop.cluster.id, "web", unknown, *wrong)
    assert len((await tf.run("plan")).said("error")) == 3
    assert shop.cluster.created == []


@pytest.mark.slow
async def test_max_surge_replaces_the_pool_and_retains_nothing(tf, shop):
    await tf.adopt(shop, "web", SMALL, TIER)
    tf.declare(shop.cluster.id, "web", BIG, TIER, QUICK.replace("{", "{ max_surge = 1,"))

    replaced = await tf.settles()

    assert any("1 extra node." in each for each in replaced.said("warning"))
    assert (sorted(shop.cluster.pools), shop.backend_size("webr2")) == (["system", "webr2"], 3)


@pytest.mark.slow
async def test_values_that_are_unknown_until_the_apply(tf, shop):
    source = f'resource "terraform_data" "x" {{ input = "{shop.cluster.id}" }}'
    labels = 'node_labels = { run = "pre-${terraform_data.x.id}" }'
    spot = 'priority = "Spot"', "spot_max_price = 0.01", "node_count = 0"
    tf.declare("${terraform_data.x.output}", "jobs", SMALL, labels, *spot, beside=source)

    await tf.settles()

    assert (await shop.properties("jobs"))["spotMaxPrice"] == 0.01


@pytest.mark.slow
async def test_an_exported_cluster_is_imported_unchanged(tf, cli, shop):
    await (await shop.patch("web", tags={"a": 'b "${c}" %{d}\\ é'})).succeeds()
    await (await shop.put("jobs", vmSize="Standard_D4s_v5", count=1, **TUNED)).succeeds()
    before = (await shop.client.get("/operations")).body["value"]

    tf.write(code := (await cli.succeeds("pools export -c shop --format terraform")).out)

    assert len((await tf.settles()).actions) == len(shop.cluster.pools) == 3
    assert (await shop.client.get("/operations")).body["value"] == before
    assert re.search("net_ipv4_ip_local_port_range_max += 60000", code)


@pytest.mark.slow
async def test_azurerms_block_needs_only_another_type(tf, shop):
    tf.write(code := AZURERM.replace("CLUSTER", shop.cluster.id))
    await tf.settles()
    has = await shop.properties("jobs")
    assert {key: has[key] for key in TUNED} == TUNED

    ports = [{"portStart": 1, "portEnd": 2, "protocol": "UDP"}]
    await (await shop.patch("jobs", networkProfile={"allowedHostPorts": ports})).succeeds()
    await tf.settles()
    assert (await shop.properties("jobs"))["networkProfile"] == TUNED["networkProfile"]

    tf.write(
        code.replace("vm_max_map_count = 262144", "").replace("node_count", f"{QUICK}\nnode_count")
    )
    await tf.settles()
    assert shop.cluster.created == ["jobs", "jobsr2"]
    sysctls = (await shop.properties("jobs"))["linuxOSConfig"]["sysctls"]
    assert sysctls == {"netIpv4IpLocalPortRange": "32768 60000"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("properties.vmSize and maxCount.", "vm_size and max_count."),
        ("properties.kubeletConfig.podMaxPids", "kubelet_config.pod_max_pid"),
        ("rollout.gates[0].intervalSeconds", "rollout.gates[0].interval_seconds"),
        ("rollout.maxSurge, or keepName", "rollout.max_surge, or rollout.keep_name"),
        ("the count of default/vmSize; its maxSurge", "the count of default/vmSize; its maxSurge"),
    ],
)
def test_the_apis_names_become_attributes(text, words):
    assert reworded(text) == words


def test_each_member_of_a_block_is_a_property_that_the_api_knows():
    def unknown(members, names):
        for member in members.values():
            if member.key not in names:
                yield member.key
            elif isinstance(member, Block):
                yield from unknown(member.members, names[member.key])

    assert list(unknown(BLOCKS, known())) == []


@pytest.mark.slow
async def test_a_moved_block_takes_a_pool_over_from_azurerm(tf, program, mirror, shop):
    # The old provider is started for its schema alone, so ours can stand in for it.
    registry = "registry.opentofu.org" if program == "tofu" else "registry.terraform.io"
    ours = mirror / ".terraform.d/plugins" / registry / "poolwright/poolwright"
    theirs = shutil.copytree(ours, ours.parents[1] / "hashicorp/azurerm")
    for launcher in list(theirs.glob("*/*/*")):
        launcher.rename(launcher.with_name(launcher.name.replace("poolwright", "azurerm")))
    attributes = {"id": shop.path("web"), "name": "web", "node_count": 3, "tags": None}
    resource = {
        "mode": "managed",
        "type": "azurerm_kubernetes_cluster_node_pool",
        "name": "web",
        "provider": f'provider["{registry}/hashicorp/azurerm"]',
        "instances": [{"schema_version": 1, "attributes": attributes}],
    }
    state = {"version": 4, "serial": 1, "lineage": "a", "resources": [resource]}
    (tf.folder / "terraform.tfstate").write_text(json.dumps(state))
    moved = (
        "moved {\n from = azurerm_kubernetes_cluster_node_pool.web\n"
        " to = poolwright_node_pool.it\n}"
    )
    tf.declare(shop.cluster.id, "web", SMALL, TIER, "node_count = 3", beside=moved)
    assert (await tf.run("init")).code == 0

    assert (await tf.settles()).actions == ["move"]
    assert tf.instance["attributes"]["vm_size"] == "Standard_D4s_v5"


def test_settings_for_moving_pods_are_named_as_the_api_names_them():
    types = ["object", {"start_first": "bool", "load_balancer_seconds": "number"}]
    dynamic = [json.dumps(types), {"start_first": False, "load_balancer_seconds": 7}]

    settings = RolloutSettings.model_validate(rollout_of({"rollout": dynamic}))

    assert (settings.start_first, settings.load_balancer_seconds) == (False, 7)
