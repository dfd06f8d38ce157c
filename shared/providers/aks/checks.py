"""What AKS would refuse, or would do unasked, that a pool's settings tell beforehand."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from shared.domain.fleet.advice import Suggestion
from shared.domain.model import Json
from shared.domain.pool.backend import Change, Effect, Observed
from shared.domain.pool.capacity import Forecast
from shared.domain.pool.disturbance import Disturbance
from shared.domain.pool.edits import value_at
from shared.domain.pool.nodes import Finding, NodeTemplate
from shared.domain.problems import clip
from shared.domain.spelling import ANY_KEY, Names
from shared.providers.aks import fields
from shared.providers.aks.catalogue import VmSize
from shared.providers.aks.counting import is_spot, upgraded_at_once
from shared.providers.aks.fields import COUNT, SNAPSHOT, has, is_stopped
from shared.providers.aks.forecast import Forecaster
from shared.providers.aks.names import Reading, known
from shared.providers.aks.nodes import provisioned_nodes
from shared.providers.aks.unasked import newest_image, unasked
from shared.providers.errors import BackendError
from shared.providers.protocol import Backend, Checks, Cluster, PoolChange, Question, Source

LET_AKS_CHOOSE = 'PATCH with "osDiskType": null and "osDiskSizeGB": null to let AKS choose'
GATEWAY = "It is a Gateway pool, which a StaticGatewayConfiguration knows by its name"
# The members of `autoUpgradeProfile`, each with the values under which AKS reimages nothing.
CHANNELS = {"nodeOSUpgradeChannel": ("none", "unmanaged"), "upgradeChannel": ("none",)}


class AksChecks(Checks):
    name_warning = (
        "If the cluster has several load balancers, one may name it as its primary pool: point "
        "that at the new pool before the prune."
    )

    def __init__(self, backend: Backend, forecaster: Forecaster) -> None:
        self._backend = backend
        self._forecaster = forecaster

    async def forecast(self, question: Question) -> Forecast:
        return await self._forecaster.forecast(question)

    async def sources(self, cluster: Cluster) -> list[Source]:
        return await self._forecaster.sources(cluster)

    async def advice(self, cluster: Cluster, pool: Observed) -> Sequence[Suggestion | Finding]:
        from shared.providers.aks.advice import Adviser  # A write starts without it.

        look = self._forecaster.catalogue.readings.look(is_plan=True)
        return await Adviser(self._forecaster, look, cluster, pool).suggestions()

    async def blockers(self, change: PoolChange) -> list[Finding]:
        if change.before is None or change.replacement is None:
            return []
        return [*_unfit_to_replace(change, change.before), *await self._disk_blockers(change)]

    async def warnings(self, change: PoolChange) -> list[Finding]:
        if (before := change.before) is None:
            return list(_unknown_properties(change))
        found = [*_unknown_properties(change), *_snapshot(change, before)]
        if change.replacement is None:
            return [*found, *_reimaging(change, before), *_ignored_count(change)]
        if _carries_disk_over(before, change.after) and not await self._disk_blockers(change):
            properties = change.after["properties"]
            message = (
                f"The new pool copies an ephemeral OS disk of {properties.get('osDiskSizeGB')} GB "
                f"that AKS may have chosen for the old VM size, and refuses if it does not fit; "
                f"{LET_AKS_CHOOSE}."
            )
            found.append(change.finding("EphemeralDiskCopied", message))
        return [*found, *await unasked(self._backend, change, before), *_automatic_upgrades(change)]

    def disturbance_of(self, before: Json, after: Json, changes: Sequence[Change]) -> Disturbance:
        found = Disturbance.NONE
        # A stop that did not finish leaves machines, and any write would finish it.
        is_unfinished = before["properties"].get("provisioningState") in ("Failed", "Canceled")
        if is_stopped(after) and (is_unfinished or not is_stopped(before)):
            found |= Disturbance.STOPS
        if _machines_by_size(before) - _machines_by_size(after):
            found |= Disturbance.SCALES_DOWN
        if not all(_is_known(change.path[1:]) for change in changes):
            found |= Disturbance.UNKNOWN
        return found

    def picks_machines(self, pool: Json) -> bool:
        properties = pool["properties"]
        deallocates = has(properties, "scaleDownMode", "deallocate")
        return deallocates or has(properties, "type", "virtualmachines")

    def upgraded_at_once(self, pool: Json, nodes: int) -> int:
        return upgraded_at_once(pool, nodes)

    def drains_to_upgrade(self, pool: Json) -> bool:
        return not is_spot(pool)

    def why_not_removable(self, pool: Observed, others: Sequence[Observed]) -> Finding | None:
        def is_of_mode(live: Observed, mode: str) -> bool:
            return has(live.body["properties"], "mode", mode)

        if is_of_mode(pool, "gateway"):
            code, message = "GatewayPool", f"{GATEWAY}; egress through it stops when it goes."
        elif is_of_mode(pool, "system") and not any(is_of_mode(o, "system") for o in others):
            code = "LastSystemPool"
            message = "AKS refuses to delete a cluster's last System pool; add another first."
        else:
            return None
        return Finding(code=code, object=f"Pool {pool.name}", message=message)

    def property_names(self) -> Names:
        return known()

    async def newest_image(self, cluster: Cluster, pool: Observed) -> str | None:
        return await newest_image(self._backend, cluster, pool)

    def why_not_empty(self, pool: Observed) -> Finding | None:
        if not has(pool.body["properties"], "mode", "system"):
            return None
        message = "A System pool must keep a node; have another System pool, and retire this one."
        return Finding(code="BelowMinimum", object=f"Pool {pool.name}", message=message)

    def provisioned_nodes(
        self, cluster: Cluster, nodes: Iterable[Mapping[str, str]]
    ) -> list[NodeTemplate]:
        return provisioned_nodes(cluster, nodes)

    def running_machines(self, pool: Json) -> int | None:
        if is_stopped(pool):
            return 0
        deallocates = has(pool["properties"], "scaleDownMode", "deallocate")
        return (value_at(pool, COUNT) or 0) if deallocates else None

    async def _disk_blockers(self, change: PoolChange) -> list[Finding]:
        properties, size = change.after["properties"], None
        name, wanted = properties.get("vmSize"), properties.get("osDiskSizeGB") or 1
        if name and has(properties, "osDiskType", "ephemeral"):
            with suppress(BackendError):  # AKS judges the create itself, before any pod moves.
                size = await self._backend.machine_size(change.cluster, name)
        room = size.ephemeral_disk_gib if isinstance(size, VmSize) else None
        if room is None or room >= wanted or _keeps_size_and_disk(change.before, change.after):
            return []
        why = f"room for {room} GB, not {wanted}, in an" if room else "no local disk for an"
        message = f"{name} has {why} ephemeral OS disk; {LET_AKS_CHOOSE}."
        return [change.finding("EphemeralDiskDoesNotFit", message)]


def _machines_by_size(pool: Json) -> Counter[str]:
    """The most that a VirtualMachines pool may have."""
    most = Counter[str]()
    for way, member in (("manual", "count"), ("autoscale", "maxCount")):
        stated = value_at(pool, ("properties", "virtualMachinesProfile", "scale", way))
        for entry in stated if isinstance(stated, list) else [stated]:
            if isinstance(entry, dict) and isinstance(entry.get(member), int):
                most[str(entry.get("size")).lower()] += entry[member]
    return most


def _is_known(path: Sequence[str]) -> bool:
    names: Names | None = known()
    for name in path:
        if names is None or ANY_KEY in names:
            break
        if name not in names:
            return False
        names = names[name]
    return True


def _unfit_to_replace(change: PoolChange, before: Json) -> Iterator[Finding]:
    if is_stopped(before):
        message = "It is stopped, and only AKS remembers its size; start it first."
        yield change.finding("PoolStopped", message)
    elif is_stopped(change.after):
        message = "A stopped pool could not take the pods; replace it first, and stop it after."
        yield change.finding("PoolStopped", message)
    if has(before["properties"], "mode", "gateway"):
        message = f"{GATEWAY}; create another, point the configuration at it, and delete this one."
        yield change.finding("GatewayPool", message)


def _changed(before: Json | None, after: Json) -> set[str]:
    return {change.path[1] for change in fields.compare(before or after, after)}


def _keeps_size_and_disk(before: Json | None, after: Json) -> bool:
    """A pool that runs proves that its disk fits, whatever the catalogue says."""
    return _changed(before, after).isdisjoint(("vmSize", "osDiskType", "osDiskSizeGB"))


def _carries_disk_over(before: Json, after: Json) -> bool:
    changed = _changed(before, after) & {"vmSize", "osDiskType", "osDiskSizeGB"}
    return changed == {"vmSize"} and has(after["properties"], "osDiskType", "ephemeral")


def _unknown_properties(change: PoolChange) -> Iterator[Finding]:
    reading = Reading()
    reading.respelled(change.after["properties"], value_at(change.before, ("properties",)))
    if reading.unknown:
        message = (
            f"Poolwright does not know {clip(', '.join(reading.unknown), 500)}. It is sent as it "
            "is, and the operation fails if AKS does not then show it."
        )
        yield change.finding("UnknownProperty", message)


def _snapshot(change: PoolChange, before: Json) -> Iterator[Finding]:
    old, new = (value_at(pool, (*SNAPSHOT, "sourceResourceId")) for pool in (before, change.after))
    if old and not new:
        message = (
            f"The nodes get the newest image, and not that of the snapshot {old}, which fixes a "
            "version, an OS and a VM family; name another in creationData to choose the image."
        )
        yield change.finding("SnapshotDropped", message)
    elif old and change.replacement and "creationData" not in _changed(before, change.after):
        message = (
            f"The new pool is made from the snapshot {old}, which AKS refuses once it is deleted "
            'or too old; PATCH with "creationData": null for the newest image.'
        )
        yield change.finding("SnapshotCopied", message)


def _reimaging(change: PoolChange, before: Json) -> Iterator[Finding]:
    upgrades = [c for c in fields.compare(before, change.after) if c.effect is Effect.UPGRADE]
    # Whoever asks for a version knows that the nodes are reimaged.
    if upgrades and not any(c.path in fields.VERSIONS for c in upgrades):
        names = ", ".join(dict.fromkeys(c.path[1] for c in upgrades))
        message = (
            f"AKS reimages every node in place for {names}, with no canary and no rollback; with "
            '"rollout": {} the pool is replaced instead.'
        )
        yield change.finding("NodesReimaged", message)


def _ignored_count(change: PoolChange) -> Iterator[Finding]:
    asked = next((edit.value for edit in change.edits if edit.path == COUNT), None)
    if asked and is_stopped(change.after) and asked != value_at(change.after, COUNT):
        message = (
            f"count {asked} is not sent: a stopped pool shows 0, and starts at the size that it "
            "had. State the count when you start it."
        )
        yield change.finding("CountIgnored", message)


def _automatic_upgrades(change: PoolChange) -> Iterator[Finding]:
    settings, profile = change.replacement, change.cluster.observed.native
    active = [
        f"{name} is {profile[name]}"
        for name, idle in CHANNELS.items()
        if profile.get(name, "none").lower() not in idle
    ]
    if active and settings and settings.retains and settings.retain_seconds != 0:
        message = (
            f"The cluster's {' and '.join(active)}, so AKS may reimage the retained revision: its "
            "nodes would take pods again, and a rollback would not return to today's image. Keep "
            "retainSeconds clear of the maintenance window."
        )
        yield change.finding("AutoUpgradeChannel", message)
