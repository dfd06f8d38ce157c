"""What AKS requires of a pool, taken by itself."""

import re

from tools.simulator.aks.errors import invalid, refusal
from tools.simulator.aks.properties import SPOT_LABEL, parse_taint
from tools.simulator.sizes import LOCATION, SIZES, ZONES
from tools.simulator.syntax import is_count, is_label, is_taint
from tools.simulator.wire import Json

MOST_NODES = 1000
_RESERVED_PREFIXES = ("kubernetes.azure.com/", "kubernetes.io/")
_CHOICES = {
    "mode": ("System", "User", "Gateway"),
    "osType": ("Linux", "Windows"),
    "osDiskType": ("Managed", "Ephemeral"),
    "scaleSetPriority": ("Regular", "Spot"),
}


def check(name: str, fields: Json) -> None:
    _check_name(name, fields)
    _check_machines(fields)
    _check_disk(fields)
    _check_counts(fields)
    _check_labels_and_taints(fields)
    if fields["mode"] == "System":
        _check_system_pool(fields)


def _check_name(name: str, fields: Json) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9]{0,11}", name):
        message = (
            f"Agent pool name '{name}' is invalid. It must start with a lower-case letter, "
            "hold only lower-case letters and digits, and have at most 12 characters."
        )
        raise refusal(400, "InvalidParameter", message, "name")
    if fields["osType"] == "Windows" and len(name) > 6:
        message = "A Windows agent pool's name can have at most 6 characters."
        raise refusal(400, "WindowsAgentPoolNameTooLong", message, "name")


def _check_machines(fields: Json) -> None:
    for name, choices in _CHOICES.items():
        if name in fields and fields[name] not in choices:
            raise invalid(name, f"{name} must be one of {', '.join(choices)}.")
    if fields["vmSize"].lower() not in SIZES:
        message = f"Virtual Machine size '{fields['vmSize']}' is not supported in {LOCATION}."
        raise refusal(400, "VMSizeNotSupported", message, "properties.vmSize")
    if any(zone not in ZONES for zone in fields.get("availabilityZones", [])):
        message = f"The zones of {LOCATION} are {', '.join(ZONES)}."
        raise refusal(400, "AvailabilityZoneNotSupported", message, "properties.availabilityZones")
    if not 10 <= fields["maxPods"] <= 250:
        raise invalid("maxPods", "maxPods must be from 10 to 250.")
    if fields.get("scaleSetPriority") == "Spot" and fields["upgradeSettings"].get("maxSurge"):
        raise invalid("upgradeSettings.maxSurge", "A Spot pool cannot set maxSurge.")


def _check_disk(fields: Json) -> None:
    size = SIZES[fields["vmSize"].lower()]
    if fields["osDiskType"] != "Ephemeral":
        return
    if not size.local_disk_gib:
        message = f"{size.name} has no local disk, so it cannot have an ephemeral OS disk."
        raise refusal(400, "VMSizeDoesNotSupportEphemeralOS", message)
    if fields["osDiskSizeGB"] > size.local_disk_gib:
        message = f"The local disk of {size.name} holds only {size.local_disk_gib} GiB."
        raise refusal(400, "VMCannotFitEphemeralOSDisk", message)
    if fields["scaleDownMode"] == "Deallocate":
        raise invalid("scaleDownMode", "A machine with an ephemeral OS disk cannot be deallocated.")


def _check_counts(fields: Json) -> None:
    bounds = ("minCount", "maxCount") if fields["enableAutoScaling"] else ()
    for name in (*bounds, "count"):
        if not is_count(fields.get(name), MOST_NODES):
            raise invalid(name, f"{name} must be from 0 to {MOST_NODES}.")
    if bounds and fields["minCount"] > fields["maxCount"]:
        raise invalid("minCount", "minCount must not be greater than maxCount.")


def _check_labels_and_taints(fields: Json) -> None:
    for key, value in fields.get("nodeLabels", {}).items():
        if not is_label(key, value):
            raise invalid("nodeLabels", f"The node label '{key}' is not valid.")
        is_spot_mark = key == SPOT_LABEL and fields.get("scaleSetPriority") == "Spot"
        if (key == "agentpool" or key.startswith(_RESERVED_PREFIXES)) and not is_spot_mark:
            raise invalid("nodeLabels", f"The node label '{key}' is reserved for AKS.")
    for taint in fields.get("nodeTaints", []):
        if not (isinstance(taint, str) and is_taint(parse_taint(taint))):
            raise invalid("nodeTaints", f"The taint '{taint}' is not key=value:Effect.")


def _check_system_pool(fields: Json) -> None:
    size = SIZES[fields["vmSize"].lower()]
    if fields["osType"] != "Linux" or fields.get("scaleSetPriority") == "Spot":
        raise invalid("mode", "A System pool must run Linux, and cannot be Spot.")
    if size.cpu < 4 or size.name.startswith("Standard_B"):
        message = "A System pool needs at least 4 vCPUs and 4 GB, and cannot be B-series."
        raise refusal(400, "SystemPoolSkuTooLow", message, "properties.vmSize")
    if fields["minCount" if fields["enableAutoScaling"] else "count"] < 1:
        raise invalid("count", "A System pool must have at least 1 node.")
    if fields["powerState"].get("code") == "Stopped":
        raise invalid("powerState", "A System pool cannot be stopped.")
    for taint in map(parse_taint, fields.get("nodeTaints", [])):
        if taint["key"] != "CriticalAddonsOnly" and taint["effect"] != "PreferNoSchedule":
            message = f"A System pool cannot have the taint '{taint['key']}'."
            raise refusal(400, "SystemPoolHasRestrictedTaint", message, "properties.nodeTaints")
