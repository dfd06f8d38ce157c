"""An agent pool's properties: which a request states, AKS's defaults, and which cannot change."""

from copy import deepcopy
from typing import Any

from tools.simulator.aks.errors import invalid, refusal
from tools.simulator.sizes import DEFAULT_SIZE, SIZES
from tools.simulator.wire import Json

SPOT_LABEL = "kubernetes.azure.com/scalesetpriority"
SPOT_TAINT = f"{SPOT_LABEL}=spot:NoSchedule"

_READ_ONLY = (
    *("eTag", "provisioningState", "currentOrchestratorVersion", "status"),
    "virtualMachineNodesStatus",
)
_IMMUTABLE = (
    *("vmSize", "osDiskSizeGB", "osDiskType", "kubeletDiskType", "vnetSubnetID", "podSubnetID"),
    *("maxPods", "availabilityZones", "enableNodePublicIP", "kubeletConfig", "linuxOSConfig"),
    *("enableEncryptionAtHost", "enableUltraSSD", "nodePublicIPPrefixID", "hostGroupID"),
    *("proximityPlacementGroupID", "capacityReservationGroupID", "gpuInstanceProfile"),
    *("gpuProfile", "windowsProfile", "spotMaxPrice", "scaleSetEvictionPolicy", "osType"),
    *("scaleSetPriority", "type", "messageOfTheDay", "podIPAllocationMode", "gatewayProfile"),
    *("workloadRuntime", "networkProfile.nodePublicIPTags", "networkProfile.dranet"),
)
_TYPES: dict[type, tuple[str, ...]] = {
    int: ("count", "minCount", "maxCount", "maxPods", "osDiskSizeGB"),
    bool: ("enableAutoScaling",),
    str: ("vmSize", "mode", "osType", "osSKU", "orchestratorVersion", "nodeImageVersion"),
    dict: (
        *("tags", "nodeLabels", "upgradeSettings", "networkProfile", "powerState"),
        *("creationData", "localDNSProfile", "securityProfile", "artifactStreamingProfile"),
    ),
    list: ("nodeTaints", "availabilityZones"),
}
_REIMAGING = (
    *("osSKU", "enableFIPS", "securityProfile.enableSecureBoot", "securityProfile.enableVTPM"),
    *("localDNSProfile", "creationData", "artifactStreamingProfile.enabled"),
)


def stated(properties: Json) -> Json:
    """What a request really asks for: null counts as left out, and so does a disk size of 0."""
    asked = {
        name: deepcopy(value)
        for name, value in properties.items()
        if value is not None and name not in _READ_ONLY and (name, value) != ("osDiskSizeGB", 0)
    }
    for kind, names in _TYPES.items():
        for name in names:
            if name in asked and type(asked[name]) is not kind:
                raise invalid(name, f"The value of {name} has the wrong type.")
    return asked


def defaults(asked: Json) -> Json:
    """What AKS fills in on a new pool."""
    windows = asked.get("osType") == "Windows"
    filled: Json = {
        "count": asked.get("minCount", 3),
        "vmSize": DEFAULT_SIZE,
        "osDiskSizeGB": 128,
        "osDiskType": "Managed",
        "kubeletDiskType": "OS",
        "maxPods": 30 if windows else 110,
        "type": "VirtualMachineScaleSets",
        "enableAutoScaling": False,
        "scaleDownMode": "Delete",
        "powerState": {"code": "Running"},
        "enableNodePublicIP": False,
        "mode": "User",
        "enableEncryptionAtHost": False,
        "enableUltraSSD": False,
        "osType": "Linux",
        "osSKU": "Windows2022" if windows else "Ubuntu",
        "upgradeSettings": {"maxSurge": "10%", "maxUnavailable": "0"},
        "enableFIPS": False,
    }
    size = SIZES.get(asked.get("vmSize", DEFAULT_SIZE).lower())
    room = size.local_disk_gib if size and asked.get("scaleDownMode") != "Deallocate" else 0
    if asked.get("osDiskType") != "Managed" and room >= asked.get("osDiskSizeGB", 128):
        filled |= {"osDiskType": "Ephemeral", "osDiskSizeGB": room}
    if asked.get("scaleSetPriority") == "Spot":
        filled |= {"upgradeSettings": {}, "scaleSetEvictionPolicy": "Delete", "spotMaxPrice": -1}
    return filled


def overlay(live: Json, asked: Json) -> Json:
    """A property that is stated replaces the old one whole; one that is left out stays."""
    fields = live | asked
    if fields.get("scaleSetPriority") == "Spot":
        fields["nodeLabels"] = fields.get("nodeLabels", {}) | {SPOT_LABEL: "spot"}
        if SPOT_TAINT not in fields.get("nodeTaints", []):
            fields["nodeTaints"] = [*fields.get("nodeTaints", []), SPOT_TAINT]
    if not fields["enableAutoScaling"]:
        fields.pop("minCount", None)
        fields.pop("maxCount", None)
    elif "minCount" in fields and "maxCount" in fields:
        fields["count"] = min(max(fields["count"], fields["minCount"]), fields["maxCount"])
    if dns := fields.get("localDNSProfile"):
        state = "Enabled" if dns.get("mode") == "Required" else "Disabled"
        fields["localDNSProfile"] = dns | {"state": state}
    for name in ("tags", "nodeLabels", "nodeTaints", "availabilityZones"):
        if not fields.get(name):
            fields.pop(name, None)
    return fields


def refuse_immutable_changes(live: Json, asked: Json) -> None:
    on_windows = ("osSKU", "enableFIPS") if live["osType"] == "Windows" else ()
    for path in (*_IMMUTABLE, *on_windows):
        new, old = _at(asked, path), _at(live, path)
        if path == "scaleSetPriority":
            old = old or "Regular"
        if new is not None and _comparable(new) != _comparable(old):
            message = f"Changing property 'properties.{path}' is not allowed."
            raise refusal(400, "PropertyChangeNotAllowed", message, f"properties.{path}")


def is_stopped(fields: Json) -> bool:
    return bool(fields["powerState"].get("code") == "Stopped")


def needs_reimage(live: Json, fields: Json) -> bool:
    return any(
        _comparable(_at(live, path)) != _comparable(_at(fields, path)) for path in _REIMAGING
    )


def _at(fields: Json, path: str) -> Any:
    outer, _, inner = path.partition(".")
    return fields.get(outer, {}).get(inner) if inner else fields.get(outer)


def _comparable(value: Any) -> Any:
    """Case and order do not count, and an empty value is the same as none."""
    if isinstance(value, str):
        return value.lower() or None
    if isinstance(value, list):
        return sorted(repr(_comparable(item)) for item in value) or None
    if isinstance(value, dict):
        return {k: _comparable(v) for k, v in sorted(value.items()) if v is not None} or None
    return value or None


def parse_taint(text: str) -> dict[str, str]:
    """`key=value:Effect` in the form that a Node has it."""
    pair, _, effect = text.rpartition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "effect": effect} | ({"value": value} if value else {})
