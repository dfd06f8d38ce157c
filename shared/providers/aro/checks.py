"""What ARO HCP's frontend would have refused, and what its Cluster Service leaves undone."""

from collections.abc import Iterator, Sequence

from shared.domain.fleet.advice import Suggestion, version_behind
from shared.domain.model import Json
from shared.domain.pool.backend import Observed
from shared.domain.pool.edits import value_at
from shared.domain.pool.nodes import Finding
from shared.domain.pool.versions import numbers
from shared.providers.aro.backend import RULES, AroBackend
from shared.providers.aro.rules import LABELS, TAINTS
from shared.providers.protocol import Checks, Cluster, PoolChange
from shared.providers.retirements import series_of

OLDEST_VERSION = "4.20.8"


class AroChecks(Checks):
    def __init__(self, backend: AroBackend) -> None:
        self._backend = backend

    async def advice(self, cluster: Cluster, pool: Observed) -> Sequence[Suggestion | Finding]:
        control_plane = RULES.control_plane_version(cluster)
        upgrade = {"properties": {"version": {"id": control_plane}}}
        found = version_behind(RULES.version_of(pool.body), control_plane, upgrade)
        size = RULES.node_template(cluster, pool.name, pool.body).machine_type
        if series := series_of(size):
            message = f"{size} retires. ARO HCP lists no sizes, so no successor is chosen."
            found.append(Suggestion("SizeRetiring", message, series.due))
        return found

    async def blockers(self, change: PoolChange) -> list[Finding]:
        why = change.replacement and change.live and self.why_not_drainable(change.live)
        return [change.finding(why.code, why.message)] if why else []

    def why_not_drainable(self, pool: Observed) -> Finding | None:
        if (id := pool.native.get("id", pool.name).lower()) == pool.name.lower():
            return None
        message = (
            f"It was made with the id {id}, which its Nodes bear in place of its name, so they "
            "could not be found to drain; create another pool, and drain and delete this one."
        )
        return Finding(code="UnsupportedPool", object=f"Pool {pool.name}", message=message)

    async def warnings(self, change: PoolChange) -> list[Finding]:
        return [*_only_new_nodes(change), *_downgrade(change), *_too_old(change)]

    def why_not_removable(self, pool: Observed, others: Sequence[Observed]) -> Finding | None:
        message = (
            "It is the cluster's last pool. ARO HCP's own API refuses to delete that, since the "
            "deletion is known not to work; add another pool first."
        )
        return (
            None
            if others
            else Finding(code="LastPool", object=f"Pool {pool.name}", message=message)
        )

    async def versions(self, cluster: Cluster, pool: Json) -> list[str]:
        return await self._backend.versions(cluster, pool["properties"]["version"]["channelGroup"])


def _only_new_nodes(change: PoolChange) -> Iterator[Finding]:
    before = change.before
    if before is None or change.replacement:
        return
    size = RULES.size_of(before)
    names = [c.path[-1] for c in RULES.compare(before, change.after) if c.path in (LABELS, TAINTS)]
    if names and (size.count or size.bounds):
        message = (
            f"Only new nodes get the changed {' and '.join(names)}; today's nodes keep the old "
            'ones. With "rollout": {"force": true} every node is replaced.'
        )
        yield change.finding("ExistingNodesUnchanged", message)


def _downgrade(change: PoolChange) -> Iterator[Finding]:
    was, wanted = RULES.version_of(change.before or {}), RULES.version_of(change.after)
    if was and wanted and numbers(wanted) < numbers(was):
        message = f"This is a downgrade: the pool has {was}, and its nodes go back to {wanted}."
        yield change.finding("Downgrade", message)


def _too_old(change: PoolChange) -> Iterator[Finding]:
    version = RULES.version_of(change.after)
    is_asked_for = version != value_at(change.before, ("properties", "version", "id"))
    if version and is_asked_for and numbers(version) < numbers(OLDEST_VERSION):
        message = (
            f"ARO HCP's own API takes no version below {OLDEST_VERSION}, though its Cluster "
            f"Service may take {version}; ask for a later one."
        )
        yield change.finding("VersionBelowFloor", message)
