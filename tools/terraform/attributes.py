"""The attributes of `poolwright_node_pool`, under azurerm's names, and where a pool keeps each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tools.cli.dialects import AKS, ARO, Dialect, taint_parts
from tools.cli.documents import Json, at
from tools.terraform.blocks import BLOCKS
from tools.terraform.values import LIST, MAP, SET

SPOT_LABEL = "kubernetes.azure.com/scalesetpriority"

# Whether what a pool has, the second argument, is what was stated.
Meets = Callable[[Any, Any], bool]


def equal(stated: Any, has: Any) -> bool:
    return bool(stated == has)


def any_case(stated: str, has: str) -> bool:
    return stated.lower() == has.lower()


def _version(stated: str, has: str) -> bool:
    return f"{has}.".startswith(f"{stated}.")


def _any_order(stated: list[str], has: list[str]) -> bool:
    return set(stated) == set(has)


def _labels(stated: dict[str, str], has: dict[str, str]) -> bool:
    """AKS adds a label and a taint of its own to a Spot pool."""
    return stated | {SPOT_LABEL: ""} == has | {SPOT_LABEL: ""}


def _taints(stated: list[str], has: list[str]) -> bool:
    ours, theirs = (set(map(taint_parts, taints)) for taints in (stated, has))
    return all(key == SPOT_LABEL for key, _, _ in ours ^ theirs)


@dataclass(frozen=True, eq=False)
class Attribute:
    name: str
    type: Any = "string"
    meets: Meets = any_case
    setting: str | None = None  # A dialect's, or else one of the two paths in `properties`.
    aks: str | None = None
    aro: str | None = None
    clears: bool = False  # Leaving it out asks for none. Otherwise that keeps what the pool has.
    implied: Any = None  # What AKS means when it shows no value.

    @property
    def empty(self) -> Any:
        """What the state holds for none, so that `{}`, `[]` and `false` may be stated or not."""
        if not self.clears or self.type == "string":
            return None
        return False if self.type == "bool" else {} if self.type == MAP else []

    def path(self, dialect: Dialect) -> str | None:
        if self.setting:
            return dialect.paths.get(self.setting)
        path = {AKS: self.aks, ARO: self.aro}[dialect]
        return path and f"properties.{path}"

    def of(self, dialect: Dialect, pool: Json) -> Any:
        if (path := self.path(dialect)) is None:
            return self.empty
        value = dialect.get(pool, self.setting) if self.setting else at(pool, path)
        exact = at(pool, "properties.currentOrchestratorVersion")
        if self.setting == "version" and value and exact and _version(value, exact):
            return exact
        if value in (None, ""):
            return self.empty if self.implied is None else self.implied
        return value

    def is_met(self, stated: Any, has: Any) -> bool:
        stated, has = (self.empty if value in (None, "") else value for value in (stated, has))
        return stated is has if None in (stated, has) else self.meets(stated, has)


def _flag(name: str, aks: str, aro: str | None = None) -> Attribute:
    return Attribute(name, "bool", equal, aks=aks, aro=aro, clears=True)


SETTINGS = (
    Attribute("vm_size", setting="vm_size"),
    Attribute("orchestrator_version", meets=_version, setting="version"),
    Attribute("mode", setting="mode"),
    Attribute("zones", SET, _any_order, "zones", clears=True),
    Attribute("max_pods", "number", equal, "max_pods"),
    Attribute("node_labels", MAP, _labels, "labels", clears=True),
    Attribute("node_taints", LIST, _taints, "taints", clears=True),
    Attribute("tags", MAP, equal, "tags", clears=True),
    Attribute("os_type", aks="osType"),
    Attribute("os_sku", aks="osSKU"),
    Attribute("os_disk_size_gb", "number", equal, "os_disk_size"),
    Attribute("os_disk_type", aks="osDiskType", aro="platform.osDisk.diskType"),
    Attribute("kubelet_disk_type", aks="kubeletDiskType"),
    Attribute("workload_runtime", aks="workloadRuntime", implied="OCIContainer"),
    Attribute("vnet_subnet_id", setting="subnet"),
    Attribute("pod_subnet_id", aks="podSubnetID"),
    Attribute("priority", aks="scaleSetPriority", implied="Regular"),
    Attribute("eviction_policy", aks="scaleSetEvictionPolicy"),
    Attribute("spot_max_price", "number", equal, aks="spotMaxPrice", implied=-1),
    Attribute("scale_down_mode", aks="scaleDownMode"),
    Attribute("gpu_instance", aks="gpuInstanceProfile"),
    Attribute("gpu_driver", aks="gpuProfile.driver"),
    Attribute("snapshot_id", aks="creationData.sourceResourceId"),
    Attribute("node_public_ip_prefix_id", aks="nodePublicIPPrefixID", clears=True),
    Attribute("proximity_placement_group_id", aks="proximityPlacementGroupID", clears=True),
    Attribute("capacity_reservation_group_id", aks="capacityReservationGroupID", clears=True),
    Attribute("host_group_id", aks="hostGroupID", clears=True),
    _flag("fips_enabled", "enableFIPS"),
    _flag("host_encryption_enabled", "enableEncryptionAtHost", "platform.enableEncryptionAtHost"),
    _flag("node_public_ip_enabled", "enableNodePublicIP"),
    _flag("ultra_ssd_enabled", "enableUltraSSD"),
)
SIZE = {
    "node_count": "number",
    "auto_scaling_enabled": "bool",
    "min_count": "number",
    "max_count": "number",
}
OF_THE_POOL = (*(attribute.name for attribute in SETTINGS), *SIZE, *BLOCKS, "properties_json")
CLUSTER_IDS = ("cluster_id", "kubernetes_cluster_id")  # The second is azurerm's name.
COMPUTED = ("id", "provisioning_state", "plan_digest")
TIMEOUTS = ("create", "read", "update", "delete")
# What only the configuration knows.
OWN = {
    "properties_json": "string",
    "rollout": "dynamic",
    "accept": SET,
    "drain_on_destroy": "bool",
    "temporary_name_for_rotation": "string",
}
NAMES = (*COMPUTED, *CLUSTER_IDS, "name", *OF_THE_POOL, *OWN, "timeouts")
