"""The sizes, versions and values that AKS does not offer. Pure."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches

from shared.domain.model import Json
from shared.domain.pool.capacity import CONTROL_PLANE, Demand
from shared.domain.pool.edits import value_at
from shared.domain.pool.nodes import Finding
from shared.domain.pool.versions import numbers, satisfies
from shared.providers.aks.catalogue import VmSize
from shared.providers.aks.counting import is_spot, size_name
from shared.providers.aks.fields import has

RANGES = {
    "count": (0, 1000),
    "minCount": (0, 1000),
    "maxCount": (0, 1000),
    "maxPods": (10, 250),
    "osDiskSizeGB": (0, 2048),
    "upgradeSettings.drainTimeoutInMinutes": (1, 1440),
    "upgradeSettings.nodeSoakDurationInMinutes": (0, 30),
}
OF_A_SYSTEM_POOL = {"count": (1, 1000), "minCount": (1, 1000)}
VERSION = "orchestratorVersion"


def values_out_of_range(demand: Demand) -> Iterator[Finding]:
    """Only those that change: a pool that runs proves its own."""
    properties = demand.after.pool["properties"]
    is_new_system_pool = demand.is_new_pool and has(properties, "mode", "system")
    for name, (low, high) in (RANGES | (OF_A_SYSTEM_POOL if is_new_system_pool else {})).items():
        if (value := _changed(demand, name)) is not None and not low <= value <= high:
            yield _invalid(name, f"{name} is {value}, and AKS takes {low} to {high}.")
    low, high = (properties.get(name) or 0 for name in ("minCount", "maxCount"))
    if low > high:
        yield _invalid("minCount", f"minCount is {low}, which is above the maxCount of {high}.")
    if (price := _changed(demand, "spotMaxPrice")) is not None and price <= 0 and price != -1:
        yield _invalid("spotMaxPrice", f"spotMaxPrice is {price}, and must be above 0, or -1.")


def version_asked(demand: Demand) -> str | None:
    """The version that the change needs AKS to have on offer, if it asks for one."""
    wanted, after = demand.after.pool["properties"].get(VERSION), demand.after.pool["properties"]
    before = demand.before.pool["properties"] if demand.before else {}
    if not wanted or wanted == before.get(VERSION):
        return None
    goes_back = after.get("nodeImageVersion") != before.get("nodeImageVersion")
    has_it = satisfies(before.get("currentOrchestratorVersion") or "", wanted)
    return wanted if demand.is_new_pool or not (goes_back or has_it) else None


def version_above(wanted: str, control_plane: str) -> Iterator[Finding]:
    if numbers(wanted) > numbers(control_plane):
        message = f"{wanted} is above the control plane's {control_plane}; upgrade that first."
        yield Finding(code="InvalidValue", object=CONTROL_PLANE, message=message)


def version_not_offered(wanted: str, offered: Sequence[str]) -> Iterator[Finding]:
    # An empty list says nothing: AKS may give one for long-term support versions.
    if offered and not any(satisfies(version, wanted) for version in offered):
        newest = ", ".join(sorted(offered, key=numbers)[-5:])
        yield _invalid(VERSION, f"AKS does not offer {wanted}; the newest on offer are {newest}.")


def size_unavailable(
    pool: Json, location: str, sizes: Mapping[str, VmSize | None]
) -> Iterator[Finding]:
    name = size_name(pool)[:80]
    if why := _why_unavailable(pool, name, location, sizes):
        yield Finding(code="SizeUnavailable", object=f"Size {name}", message=why)


def _why_unavailable(
    pool: Json, name: str, location: str, sizes: Mapping[str, VmSize | None]
) -> str | None:
    if name.lower() not in sizes:
        nearest = _nearest(name, sizes)
        return f"{location} has no size {name}." + (f" Did you mean {nearest}?" if nearest else "")
    if (size := sizes[name.lower()]) is None:
        return None
    if size.restriction:
        return (
            f"This subscription may not use {size.name} in {location} ({size.restriction}); "
            "choose another size, or ask Azure for access."
        )
    zones = set(map(str.lower, pool["properties"].get("availabilityZones") or ()))
    if size.zones:
        zones.discard("auto")  # AKS picks among those that have the size.
    if missing := zones - size.zones:
        has_it = f"only in {', '.join(sorted(size.zones))}" if size.zones else "in no zone"
        return (
            f"{size.name} is missing from zone {', '.join(sorted(missing))[:80]} of {location}: "
            f"this subscription has it {has_it}."
        )
    if is_spot(pool) and not size.can_be_spot:
        return f"{size.name} cannot be Spot; choose another size."
    return None


def _nearest(name: str, sizes: Mapping[str, VmSize | None]) -> str | None:
    """Without the prefix, which every name shares, and people leave out."""
    usable = [size for size in sizes.values() if size and not size.restriction]
    names = {size.name.lower().removeprefix("standard_"): size.name for size in usable}
    close = get_close_matches(name.lower().removeprefix("standard_"), names, n=1)
    return names[close[0]] if close else None


def _changed(demand: Demand, name: str) -> float | None:
    path = ("properties", *name.split("."))
    value: float | None = value_at(demand.after.pool, path)
    return None if demand.before and value == value_at(demand.before.pool, path) else value


def _invalid(name: str, message: str) -> Finding:
    return Finding(code="InvalidValue", object=f"properties.{name}", message=message)
