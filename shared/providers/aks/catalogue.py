"""What Azure offers a cluster: its region's VM sizes and quota, and its network's addresses."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from ipaddress import IPv4Network
from typing import Annotated
from urllib.parse import quote

from pydantic import Field, TypeAdapter

from shared.domain.model import Json, Model
from shared.domain.pool.nodes import MachineSize
from shared.providers.aks.arm_client import ArmClient
from shared.providers.aks.nodes import labels_of_size
from shared.providers.aks.schema import AgentPoolProperties
from shared.providers.protocol import Cluster
from shared.providers.readings import Look, Readings

SIZES_LAST = timedelta(minutes=15)  # Megabytes, which change when Azure lifts a restriction.
# The capabilities that give a local disk's size, each with its unit in bytes.
LOCAL_DISKS = {"CachedDiskBytes": 1, "MaxResourceVolumeMB": 2**20, "NvmeDiskSizeInMiB": 2**20}
_Amount = TypeAdapter[float](Annotated[float, Field(ge=0, lt=1e18)])


@dataclass(frozen=True, slots=True)
class VmSize(MachineSize):
    name: str
    family: str
    charged_cpus: int  # Against quota. A constrained size is charged for more than it has.
    ephemeral_disk_gib: int | None  # The largest that fits; None if the list does not say.
    zones: frozenset[str]  # Those that the subscription may use.
    restriction: str | None  # Why the subscription may use it nowhere in the region.
    can_be_spot: bool
    retires_on: date | None = None


@dataclass(frozen=True, slots=True)
class Usage:
    name: str
    limit: int
    used: int


class NetworkProfile(Model):
    network_plugin: str
    network_plugin_mode: str | None = None
    pod_cidr: IPv4Network | None = None


class Network(Model):
    """From the cluster itself, whose reads have a limit of their own, unlike a list of pools."""

    current_kubernetes_version: str | None = None
    network_profile: NetworkProfile
    agent_pool_profiles: list[AgentPoolProperties] = Field(min_length=1)


class _Capability(Model):
    name: str
    value: str


class _Zones(Model):
    zones: list[str] | None = None


class _Restriction(Model):
    type: str
    reason_code: str | None = None
    restriction_info: _Zones | None = None


class _Sku(Model):
    name: str
    family: str | None = None
    capabilities: list[_Capability] | None = None
    location_info: list[_Zones] | None = None
    restrictions: list[_Restriction] | None = None


class _Name(Model):
    value: str


class _Usage(Model):
    id: str | None = None
    name: _Name | None = None
    current_value: Annotated[int, Field(lt=2**63)]
    limit: Annotated[int, Field(lt=2**63)]


class Catalogue:
    """Every answer is by lower-case name or id. Each call may raise a `BackendError`."""

    def __init__(self, arm: ArmClient, readings: Readings) -> None:
        self._arm = arm
        self.readings = readings

    async def sizes(self, look: Look, cluster: Cluster) -> Mapping[str, VmSize | None]:
        """None for a size that is listed without its CPUs or memory."""

        async def read() -> dict[str, VmSize | None]:
            here = quote(f"location eq {location_of(cluster)!r}")
            path = f"{_compute(cluster)}/skus?api-version=2021-07-01&$filter={here}"
            listed = await self._arm.list(path)
            machines = [sku for sku in listed if sku.get("resourceType") == "virtualMachines"]
            if not machines:
                raise self._arm.unexpected("a list of VM sizes")
            return {sku["name"].lower(): vm_size(sku) for sku in machines}

        return await self.readings.get(look, ("sizes", region_of(cluster)), read, SIZES_LAST)

    async def quota(self, look: Look, cluster: Cluster) -> Mapping[str, Usage]:
        async def read() -> dict[str, Usage]:
            path = f"{_compute(cluster)}/locations/{quote(location_of(cluster))}/usages"
            listed = await self._usages(f"{path}?api-version=2026-04-01")
            named = [_usage(each.name.value, each) for each in listed if each.name]
            return {quota_key(each.name): each for each in named}

        return await self.readings.get(look, ("quota", region_of(cluster)), read)

    async def subnets(self, look: Look, vnet: str) -> Mapping[str, Usage]:
        async def read() -> dict[str, Usage]:
            listed = await self._usages(f"{quote(vnet)}/usages?api-version=2026-05-01")
            return {each.id.lower(): _usage(each.id, each) for each in listed if each.id}

        return await self.readings.get(look, ("subnets", vnet.lower()), read)

    async def network(self, look: Look, cluster: Cluster) -> Network:
        async def read() -> Network:
            reply = await self._arm.call("GET", quote(str(cluster.id)))
            return Network.model_validate(reply.body.get("properties"))

        return await self.readings.get(look, ("network", cluster.id.key), read)

    async def _usages(self, path: str) -> list[_Usage]:
        """Without those of which Azure says -1, since it does not know."""
        listed = map(_Usage.model_validate, await self._arm.list(path, "unit"))
        return [each for each in listed if min(each.limit, each.current_value) >= 0]


def location_of(cluster: Cluster) -> str:
    return str(cluster.observed.body.get("location", "")).lower().replace(" ", "")


def region_of(cluster: Cluster) -> str:
    return f"/subscriptions/{cluster.id.subscription.lower()}/locations/{location_of(cluster)}"


def quota_key(name: str) -> str:
    """The two lists spell some families differently."""
    return name.lower().replace(" ", "")


def _compute(cluster: Cluster) -> str:
    return f"/subscriptions/{quote(cluster.id.subscription)}/providers/Microsoft.Compute"


def _usage(name: str, listed: _Usage) -> Usage:
    return Usage(name, listed.limit, listed.current_value)


def vm_size(listed: Json) -> VmSize | None:
    try:
        return _described(_Sku.model_validate(listed))
    except (KeyError, ValueError):  # One odd entry must not hide a thousand others.
        return None


def _described(sku: _Sku) -> VmSize:
    values = {each.name: each.value for each in sku.capabilities or ()}
    amount = _Amount.validate_python
    zones, restriction = {z for each in sku.location_info or () for z in each.zones or ()}, None
    for each in sku.restrictions or ():
        if each.type == "Location":
            restriction = each.reason_code or "Restricted"
        elif each.restriction_info:
            zones -= set(each.restriction_info.zones or ())
    disk = max(amount(values.get(name) or 0) * unit for name, unit in LOCAL_DISKS.items())
    has_no_disk = values.get("EphemeralOSDiskSupported", "").lower() == "false"
    cpus = amount(values.get("vCPUsAvailable") or values["vCPUs"])
    gpus = math.ceil(amount(values.get("GPUs") or 0))
    return VmSize(
        cpus=cpus,
        gpus=gpus,
        labels=labels_of_size(cpus, gpus),
        memory_bytes=int(amount(values["MemoryGB"]) * 2**30),
        architecture="arm64" if values.get("CpuArchitectureType") == "Arm64" else "amd64",
        name=sku.name,
        family=sku.family or "",
        charged_cpus=int(amount(values["vCPUs"])),
        ephemeral_disk_gib=0 if has_no_disk else int(disk / 2**30) or None,
        zones=frozenset(zones),
        restriction=restriction,
        can_be_spot=values.get("LowPriorityCapable", "").lower() != "false",
        retires_on=_retirement(values.get("RetirementDateUtc", "")),
    )


def _retirement(text: str) -> date | None:
    """Azure writes MM/DD/YYYY, and the year 9999 for never."""
    with suppress(ValueError, OverflowError):
        month, day, year = map(int, text.split("/"))
        return date(year, month, day) if year < date.max.year else None
    return None
