"""The preflight of a replacement: the pool that it would make, and what stands in its way.

`plan` and the operation itself both come here, and nothing here changes anything.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count

from shared.domain.model import Json
from shared.domain.pool.backend import Change, Effect, Observed, Size
from shared.domain.pool.capacity import Forecast
from shared.domain.pool.edits import edited, value_at
from shared.domain.pool.nodes import Finding, NodeTemplate
from shared.domain.pool.records import PoolRecord, foreign_pools
from shared.domain.pool.versions import satisfies
from shared.domain.rollout.consent import split_accepted
from shared.domain.rollout.settings import RolloutSettings
from shared.domain.rollout.surge import SurgeState
from shared.engine.forecast import Forecasts
from shared.engine.services import Services
from shared.kubernetes.client import Kubernetes
from shared.kubernetes.errors import KubernetesUnavailable, MissingRights, WrongCluster
from shared.kubernetes.rights import APPLY_ROLE, BIND_ROLE, CHECKS, EVERY_CHECK
from shared.providers.errors import BackendError, Refused
from shared.providers.protocol import Cluster, PoolChange, Provider
from shared.rollout.inventory import require_backends_cluster
from shared.rollout.plan.max_surge import surge_blockers, tight_surge
from shared.workloads.marks import NodeMark
from shared.workloads.objects import Node, Snapshot
from shared.workloads.preflight.findings import Findings, preflight
from shared.workloads.preflight.planned_nodes import twin_of

MAX_REVISIONS = 6


@dataclass(frozen=True, slots=True)
class Replacement:
    name: str
    new_pool: Json
    size: Size  # It comes to this count, and ends with these bounds.
    findings: Findings  # With the forecast's.
    notes: list[str]
    forecast: Forecast
    surge: SurgeState | None  # With `maxSurge`.
    extra_nodes: int  # At the peak.
    has_source: bool  # The backend still listed the pool that it replaces.


@dataclass(frozen=True)
class Survey:
    services: Services
    cluster: Cluster
    record: PoolRecord
    settings: RolloutSettings
    is_plan: bool = False
    is_undo: bool = False

    @property
    def provider(self) -> Provider:
        return self.services.provider_of(self.cluster.id)

    def forecasts(self, pool: str) -> Forecasts:
        return Forecasts(
            self.provider, self.cluster, pool, self.settings.accept, self.is_plan, self.is_undo
        )

    async def replacement(
        self, before: Json, after: Json, snapshot: Snapshot | Finding, *, name: str = ""
    ) -> Replacement:
        """In place of the snapshot comes the blocker that says why there is none.

        The new pool gets `name`, if that is given and free.
        """
        rules, checks, source = self.provider.rules, self.provider.checks, self.record.active.name
        pools = await self.provider.backend.list_pools(self.cluster)
        name = await self.name_for(after, pools, name)
        old = [] if isinstance(snapshot, Finding) else self.nodes_of(snapshot.nodes, source)
        original = next((pool for pool in pools if pool.name.lower() == source), None)
        size = rules.size_of(after)
        if size.bounds:
            running = checks.running_machines(before)  # Deallocated machines keep their Nodes.
            known = (len(old), rules.size_of(before).count, (original and original.machines) or 0)
            live = max(known) if running is None else running
            size.count = max(size.bounds[0], min(live, size.bounds[1]))
        new_pool = edited(rules.settings_of(after), rules.resize(size))
        if size.bounds and rules.size_of(new_pool).count < size.count:
            # This backend starts an autoscaled pool at its minimum, so that is raised until Finish.
            raised = Size(count=size.count, bounds=(size.count, size.bounds[1]))
            new_pool = edited(new_pool, rules.resize(raised))

        # keepName goes to a temporary pool, and from there to one of the first name.
        copies = 2 if self.settings.keep_name and name != self.record.name.lower() else 1
        had = max(len(old), rules.size_of(before).count)
        surge = SurgeState.at_start(self.settings.surge_for(size.count), had, size.count)
        forecast = await self.forecasts(source).replacement(
            before, after, size, surge=surge.most, copies=copies
        )
        serving = new_pool
        if self.settings.max_surge:  # Its autoscaler starts only once the pods have moved.
            forecast.defers_autoscaler = True
            serving = edited(new_pool, rules.resize(Size(count=size.count)))
        if forecast.defers_autoscaler:
            new_pool = edited(new_pool, rules.resize(Size(count=surge.count_for(size.count))))
        change = PoolChange(
            self.cluster, self.record.name, before, after, (), self.settings, original
        )
        blockers = [*await checks.blockers(change), *self._name_blockers(after, pools)]
        if all(each.code != "InvalidValue" for each in forecast.blockers + forecast.warnings):
            blockers += await self._version_blockers(after)
        blockers += unsized(rules.node_template(self.cluster, source, before), self.record)
        if self.settings.max_surge:
            blockers += await surge_blockers(
                self.provider, self.cluster, self.record.name, original
            )
        blockers += self._lost_upgrades(rules.compare(before, after), new_pool)
        blockers, accepted = split_accepted(self.settings.accept, blockers)
        blockers, accepted = blockers + forecast.blockers, accepted + forecast.warnings
        if isinstance(snapshot, Finding):
            found = Findings([snapshot], [])
        else:
            template = await self.template(name, serving, snapshot.nodes)
            found = self.fit(snapshot, source, before, template, rolling=not surge.is_last)
            if not (surge.is_last or found.blockers):
                closed = self._closed(snapshot)
                accepted += tight_surge(snapshot, old, template, surge, self.settings, closed)
        warnings = accepted + await checks.warnings(change) + found.warnings
        warnings += foreign_pools(self.record, pools)
        found = replace(found, blockers=blockers + found.blockers, warnings=warnings)
        extra, limited = surge.most_extra(), surge if self.settings.max_surge else None
        notes = list(self._notes(name, extra, size))
        return Replacement(
            name, new_pool, size, found, notes, forecast, limited, extra, bool(original)
        )

    def fit(
        self,
        snapshot: Snapshot,
        source: str,
        source_pool: Json | None,
        target: NodeTemplate | Sequence[Node],
        growth: NodeTemplate | None = None,
        *,
        rolling: bool = False,
    ) -> Findings:
        """In a `rolling` move the source's nodes are deleted batch by batch."""
        rules = self.provider.rules
        return preflight(
            snapshot,
            leaving=[node.name for node in self.nodes_of(snapshot.nodes, source)],
            target=target,
            closed=self._closed(snapshot),
            source=rules.node_template(self.cluster, source, source_pool) if source_pool else None,
            evict_unmanaged=self.settings.evict_unmanaged_pods,
            accept=self.settings.accept,
            start_first=self.settings.start_first,
            growth=growth,
            retained=self.settings.retains and self.settings.retain_seconds != 0,
            rolling=rolling,
        )

    def fit_elsewhere(
        self,
        snapshot: Snapshot,
        leaving: Collection[str],
        *,
        closed: Collection[str] = (),
        autoscaled: Sequence[NodeTemplate] = (),
        retained: bool = False,
    ) -> Findings:
        """A move off these nodes with no new pool to go to. The `closed` pools take no pod."""
        return preflight(
            snapshot,
            leaving=leaving,
            closed=self._closed(snapshot, closed),
            evict_unmanaged=self.settings.evict_unmanaged_pods,
            accept=self.settings.accept,
            start_first=self.settings.start_first,
            autoscaled=autoscaled,
            retained=retained,
        )

    def _closed(self, snapshot: Snapshot, pools: Collection[str] = ()) -> list[str]:
        """The nodes of these backend pools, and of retained revisions."""
        going = {*pools, *(r.name for r in self.record.revisions if r.state.is_retired)}
        return [node.name for name in going for node in self.nodes_of(snapshot.nodes, name)]

    def finding(self, code: str, message: str) -> Finding:
        return Finding(code=code, object=f"Pool {self.record.name}", message=message)

    async def template(self, name: str, pool: Json, nodes: Sequence[Node]) -> NodeTemplate:
        template = self.provider.rules.node_template(self.cluster, name, pool)
        if twin_of(template, nodes) is None:
            with suppress(BackendError):  # The preflight warns when the size stays unknown.
                size = await self.provider.backend.machine_size(self.cluster, template.machine_type)
                return replace(template, size=size)
        return template

    def provisioned(self, nodes: Sequence[Node]) -> list[NodeTemplate]:
        return self.provider.checks.provisioned_nodes(self.cluster, (n.labels for n in nodes))

    def nodes_of(self, nodes: Sequence[Node], pool: str) -> list[Node]:
        label, value = self.provider.rules.node_selector(self.cluster, pool)
        return [node for node in nodes if node.labels.get(label) == value]

    async def name_for(self, pool: Json, pools: Sequence[Observed], wanted: str = "") -> str:
        public_name = self.record.name.lower()
        if self.settings.keep_name and self.record.active.name != public_name:
            return public_name
        records = await self.services.store.all(PoolRecord, self.record.partition)
        taken = {live.name.lower() for live in pools}
        taken |= {r.name.lower() for r in records if r.is_in_use and r.id != self.record.id}
        if wanted and wanted not in taken | {r.name for r in self.record.revisions}:
            return wanted
        limit = self.provider.rules.name_limit(pool)
        return free_name(public_name, self.record.last_revision + 1, limit, taken)

    def _name_blockers(self, pool: Json, pools: Sequence[Observed]) -> Iterator[Finding]:
        record, public_name = self.record, self.record.name.lower()
        if len(record.revisions) >= MAX_REVISIONS:
            message = f"It has {MAX_REVISIONS} revisions, which is the limit; prune one first."
            yield Finding(code="TooManyRevisions", object=f"Pool {public_name}", message=message)
        if not self.settings.keep_name:
            return
        if len(public_name) > self.provider.rules.name_limit(pool):
            message = f"The new pool could not be named {public_name}; leave keepName out."
        elif record.active.name == public_name:
            return
        elif any(revision.name == public_name for revision in record.revisions):
            message = f"A retained revision still has the name {public_name}; prune it first."
        elif any(live.name.lower() == public_name for live in pools):
            message = (
                f"Someone else's pool has the name {public_name}; remove it, or leave keepName out."
            )
        else:
            return
        yield Finding(code="NameUnavailable", object=f"Pool {public_name}", message=message)

    def _lost_upgrades(self, changes: Sequence[Change], new_pool: Json) -> Iterator[Finding]:
        for change in changes:
            if change.effect is Effect.UPGRADE and value_at(new_pool, change.path) != change.after:
                message = f"A new pool cannot be given {change.field}; change it without rollout."
                yield Finding(
                    code="NotByRollout", object=f"Pool {self.record.name}", message=message
                )

    async def _version_blockers(self, pool: Json) -> list[Finding]:
        wanted, offered = self.provider.rules.version_of(pool), []
        with suppress(Refused):
            own = await self.provider.checks.versions(self.cluster, pool)
            offered = await self.provider.backend.versions(self.cluster) if own is None else own
        # An empty list says nothing: a backend may give one for long-term support versions.
        if not wanted or not offered or any(satisfies(version, wanted) for version in offered):
            return []
        message = (
            f"A new pool can no longer have version {wanted}; ask for one of "
            f"{', '.join(offered[-5:])} in the same request."
        )
        return [Finding(code="VersionUnavailable", object=f"Version {wanted}", message=message)]

    def _notes(self, name: str, nodes: int, size: Size) -> Iterator[str]:
        settings = self.settings
        if not settings.retains:
            until = "the pods have moved"
        elif settings.retain_seconds is None:
            until = "you prune the old revision"
        else:
            until = f"{settings.retain_seconds:g} s after the pods have moved"
        if nodes:
            yield f"You pay for {nodes} more node{'s' if nodes > 1 else ''} until {until}."
        if settings.max_surge and size.bounds:
            yield f"The pool does not autoscale until the pods have moved, to {size.count} nodes."
        if settings.max_surge and not (settings.keep_name or self.is_undo):
            yield (
                "Old machines are deleted batch by batch, and none is retained. A rollback makes "
                "them again in the same way, with today's settings and the newest node image."
            )
        if not settings.keep_name and name != self.record.name.lower():
            yield (
                f"In the backend it will be {name}, and azurerm or Bicep will recreate "
                f"{self.record.active.name} once that has gone; set rollout.keepName if either "
                f"names it. {self.provider.checks.name_warning}"
            ).rstrip()


def unsized(template: NodeTemplate, record: PoolRecord) -> list[Finding]:
    """Without one machine type and one count, there is no telling what would hold the pods."""
    message = "It is not a pool of one machine type and count; move its pods to one that is."
    finding = Finding(code="UnsupportedPool", object=f"Pool {record.name}", message=message)
    return [] if template.machine_type else [finding]


def free_name(public_name: str, number: int, limit: int, taken: Collection[str]) -> str:
    """The pool's own name, cut to leave room for a revision number."""
    names = (public_name[: limit - len(f"r{n}")] + f"r{n}" for n in count(number))
    return next(name for name in names if name != public_name and name not in taken)


async def read_cluster(
    provider: Provider, cluster: Cluster, record: PoolRecord, kubernetes: Kubernetes
) -> Snapshot:
    """Everything that the preflight looks at, provided that the drain would be allowed too."""
    if kubernetes.only_reads:
        return await _what_may_be_read(provider, cluster, record, kubernetes)
    if missing := await kubernetes.missing_rights():
        raise MissingRights(missing)
    snapshot = await kubernetes.snapshot()
    await require_backends_cluster(provider, cluster, record.active.name, snapshot.nodes)
    label, value = provider.rules.node_selector(cluster, record.active.name)
    denied = await try_marks(
        kubernetes, [n for n in snapshot.nodes if n.labels.get(label) == value]
    )
    return replace(snapshot, unseen=denied)


async def _what_may_be_read(
    provider: Provider, cluster: Cluster, record: PoolRecord, kubernetes: Kubernetes
) -> Snapshot:
    """No drain can follow, so a missing right only leaves checks out, and a warning says which."""
    lacking, snapshot = await kubernetes.unlistable(), Snapshot()
    left_out = list(dict.fromkeys(CHECKS[plural] for plural in lacking))
    if EVERY_CHECK in left_out:
        left_out = [EVERY_CHECK]
    else:
        snapshot = await kubernetes.snapshot(without=lacking)
        await require_backends_cluster(provider, cluster, record.active.name, snapshot.nodes)
    message = f"You may not list {', '.join(lacking)}, so this leaves out: {'; '.join(left_out)}."
    warning = Finding(code="MissingRight", object=f"Cluster {cluster.id.name}", message=message)
    return replace(snapshot, unseen=[warning] if lacking else [])


def no_access(cluster: Cluster, error: KubernetesUnavailable, only_reads: bool = False) -> Finding:
    where = f"Cluster {cluster.id.name}"
    if isinstance(error, WrongCluster):
        return Finding(code="WrongCluster", object=where, message=str(error))
    if isinstance(error, MissingRights):
        message = f"{error} Run `{APPLY_ROLE}`, and the first time also `{BIND_ROLE}`."
        return Finding(code="MissingRight", object=where, message=message)
    message = f"{error} Give Poolwright a route to the API server, and its ClusterRole."
    if only_reads:  # It runs as its user, who installs nothing.
        message = f"{error} You need a route to the API server, and the right to read there."
    return Finding(code="NoKubernetesAccess", object=where, message=message)


LOSSES = {
    NodeMark.NO_LOAD_BALANCER: (
        "Node labels",
        "emptied nodes stay in load balancers until they are deleted",
    ),
    NodeMark.AVOID: (
        "Node taints",
        "a rolling update may move a pod to another outdated node, and so move it twice",
    ),
}


async def try_marks(kubernetes: Kubernetes, nodes: Sequence[Node]) -> list[Finding]:
    """A warning for each mark that a move must do without. Raises if it could not even cordon."""
    node = min(nodes, key=lambda node: node.cordoned, default=None)
    if node is None:
        return []
    if denial := await kubernetes.denial_of(node, NodeMark.CORDON, NodeMark.NO_SCALE_DOWN):
        raise KubernetesUnavailable(
            f"Poolwright may not cordon and annotate node {node.name} ({denial}); "
            "exempt its identity from that policy.",
            refused=True,
        )
    return [
        Finding(
            code="NodeEditDenied",
            object=what,
            message=f"{what} may not be changed, so {loss}; nothing else is lost ({denial}).",
        )
        for mark, (what, loss) in LOSSES.items()
        if (denial := await kubernetes.denial_of(node, mark))
    ]
