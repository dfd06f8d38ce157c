"""Which of an agent pool's settings are retiring or behind, and what to change them to."""

import asyncio
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from shared.domain.fleet.advice import Suggestion, version_behind
from shared.domain.model import Json
from shared.domain.pool.backend import Observed
from shared.domain.pool.capacity import Demand, Share, capacity_for
from shared.domain.pool.edits import value_at
from shared.domain.pool.nodes import Finding
from shared.domain.pool.versions import numbers
from shared.providers.aks import offer
from shared.providers.aks.catalogue import VmSize, location_of, region_of
from shared.providers.aks.counting import is_spot, quota_supplies, size_name
from shared.providers.aks.fields import SNAPSHOT, has
from shared.providers.aks.forecast import Forecaster
from shared.providers.aks.rules import AksRules
from shared.providers.aks.unasked import newest_image
from shared.providers.errors import BackendError
from shared.providers.protocol import Cluster
from shared.providers.readings import Look
from shared.providers.retirements import Series, series_of, system_of

RULES = AksRules()


@dataclass(frozen=True)
class Adviser:
    sources: Forecaster
    look: Look
    cluster: Cluster
    pool: Observed

    @property
    def properties(self) -> Json:
        properties: Json = self.pool.body["properties"]
        return properties

    @property
    def version(self) -> str:
        return self.properties.get("currentOrchestratorVersion") or (
            RULES.version_of(self.pool.body) or ""
        )

    async def suggestions(self) -> list[Suggestion | Finding]:
        control_plane = RULES.control_plane_version(self.cluster)
        upgrade = _setting(orchestratorVersion=control_plane)
        return [
            *await self._size(),
            *self._system(),
            *version_behind(self.version, control_plane, upgrade),
            *await self._image(),
        ]

    async def _size(self) -> list[Suggestion]:
        name, sizes = size_name(self.pool.body), dict[str, VmSize | None]()
        why = "Azure's list of sizes does not describe it, so no successor is chosen."
        try:
            sizes |= await self.sources.catalogue.sizes(self.look, self.cluster)
        except BackendError as error:
            why = f"No successor is chosen, as the sizes could not be read ({error.problem})."
        size, series = sizes.get(name.lower()), series_of(name)
        if not (due := (size and size.retires_on) or (series and series.due)):
            return []
        change = None
        if size and series and (fitting := self._successors(size, series, sizes)):
            best, has_quota = await self._best(fitting, sizes)
            change = _setting(vmSize=best.name)
            why = f"{best.name} fits in its place{'' if has_quota else ', but for quota'}."
        elif size:
            why = "No successor here has its CPUs, memory, architecture, disk and zones."
            why = why if series and series.successors else "No successor is known."
        return [Suggestion("SizeRetiring", f"{name} retires. {why}", due, change)]

    def _successors(
        self, old: VmSize, series: Series, sizes: Mapping[str, VmSize | None]
    ) -> list[VmSize]:
        """The smallest of each family that would do, since each takes a call for its price."""
        smallest = dict[str, VmSize]()
        known = (size for size in sizes.values() if size and series.is_followed_by(size.name))
        for size in sorted(known, key=_plainest_first):
            is_refused = offer.size_unavailable(self._with(size), location_of(self.cluster), sizes)
            if not size.retires_on and self._can_replace(size, old) and not any(is_refused):
                smallest.setdefault(size.family, size)
        return list(smallest.values())

    def _can_replace(self, new: VmSize, old: VmSize) -> bool:
        properties, name = self.properties, new.name.lower()
        is_ephemeral = has(properties, "osDiskType", "ephemeral")
        disk = (properties.get("osDiskSizeGB") or 1) if is_ephemeral else 0
        disk = max(disk, has(properties, "kubeletDiskType", "temporary"))
        return (
            new.cpus >= old.cpus
            and new.memory_bytes >= old.memory_bytes
            and new.gpus >= old.gpus
            and new.architecture == old.architecture
            and (new.ephemeral_disk_gib or 0) >= disk
            and not (has(properties, "mode", "system") and name.startswith("standard_b"))
            # These boot only Gen2 images, which Windows does not get unasked.
            and not (has(properties, "osType", "windows") and name.endswith(("_v6", "_v7")))
        )

    async def _best(
        self, fitting: list[VmSize], sizes: Mapping[str, VmSize | None]
    ) -> tuple[VmSize, bool]:
        """The cheapest that has quota, or else the cheapest. The plan says what was not read."""
        prices = await asyncio.gather(*map(self._hourly, fitting))
        ranked = [fitting[n] for n in sorted(range(len(fitting)), key=prices.__getitem__)]
        try:
            quota = await self.sources.catalogue.quota(self.look, self.cluster)
        except BackendError:
            return ranked[0], True
        count = RULES.size_of(self.pool.body)
        before = Share.of(self.pool.body, count)
        for size in ranked:
            demand = Demand(before, Share.of(self._with(size), count), before.count, copies=1)
            counted = quota_supplies(demand, region_of(self.cluster), sizes, quota)
            supplies = [each for each in counted if not isinstance(each, str)]
            if not any(each.is_short for each in capacity_for(demand, supplies)):
                return size, True
        return ranked[0], False

    async def _hourly(self, size: VmSize) -> float:
        windows, spot = has(self.properties, "osType", "windows"), is_spot(self.pool.body)
        price, location = None, location_of(self.cluster)
        with suppress(BackendError):
            if prices := self.sources.prices:
                price = await prices.of(self.look, location, size.name, windows=windows, spot=spot)
        return price.hourly if price else math.inf

    def _with(self, size: VmSize) -> Json:
        return {"properties": self.properties | {"vmSize": size.name}}

    def _system(self) -> list[Suggestion]:
        if not (system := system_of(self.properties.get("nodeImageVersion") or "")):
            return []
        why, change = f"{system.successor} follows it.", None
        if numbers(self.version) < system.successor_from:
            first = ".".join(map(str, system.successor_from))
            why = f"{system.successor} follows it, once the pool runs {first} or later."
        elif self.properties.get("enableFIPS") and not system.successor_has_fips:
            why = f"{system.successor} follows it, but is not known to have a FIPS image."
        else:
            change = _setting(osSKU=system.successor)
        return [Suggestion("OsRetiring", f"{system.title} retires. {why}", system.due, change)]

    async def _image(self) -> list[Suggestion | Finding]:
        if not (running := self.properties.get("nodeImageVersion")):
            return []
        # Pools that are alike share one call, which ARM's budget would otherwise count for each.
        key = ("image", region_of(self.cluster), running, self.version)
        read = partial(newest_image, self.sources.backend, self.cluster, self.pool)
        newest = None
        with suppress(BackendError):  # Which may have been another cluster's.
            newest = await self.sources.catalogue.readings.get(self.look, key, read)
        try:
            newest = newest or await read()
        except BackendError as error:
            message = f"The newest node image could not be read ({error.problem})"
            return [Finding(code="ImageUnknown", object=f"Pool {self.pool.name}", message=message)]
        if newest in (None, running):
            return []
        message = f"Its node image is {running}, and the newest is {newest}."
        change: Json = {"action": "upgradeNodeImageVersion"}
        if value_at(self.pool.body, SNAPSHOT):
            message, change = f"{message} A snapshot holds it back.", _setting(creationData=None)
        return [Suggestion("ImageBehind", message, change=change)]


def _plainest_first(size: VmSize) -> tuple[float, int, int, str]:
    """It also decides between equal prices, and where there are none."""
    return size.cpus, size.memory_bytes, len(size.name), size.name


def _setting(**properties: str | None) -> Json:
    return {"properties": properties}
