"""One cluster's advice: what its provider suggests, each judged as `plan` would judge it.

Its pods are read once, for all its pools. Every change is a replacement, which can be undone.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pydantic_core import to_json

from shared.domain.fleet.advice import Advice, ClusterAdvice, Suggestion
from shared.domain.operation.document import Kind
from shared.domain.pool.backend import Observed
from shared.domain.pool.disturbance import Disturbance
from shared.domain.pool.nodes import Finding, first_few
from shared.domain.pool.records import ClusterRecord, PoolRecord
from shared.domain.problems import Rejected
from shared.domain.rollout.settings import RolloutSettings
from shared.engine import writes
from shared.engine.catalog import Catalog
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.services import Services, cluster_of
from shared.engine.views import View
from shared.fleet import listing
from shared.fleet.job import STOPPED, is_stopped, why_gone
from shared.providers.errors import BackendError
from shared.providers.readings import at_leisure
from shared.rollout.plan.in_place import judge
from shared.rollout.plan.survey import Survey
from shared.rollout.plan.writes import snapshot_to_plan
from shared.workloads.objects import Snapshot

MOST_BYTES = 2**20
MOST_FINDINGS = (1000, 100, 10, 1)  # Of an entry: the first with which the cluster can be stored.


def digests_of(views: Iterable[View]) -> dict[str, str]:
    """Each changes with whatever its pool's advice rests on, but not with an autoscaler's count."""

    def digest(view: View) -> str:
        rules, shown = view.provider.rules, view.shown or {}
        facts = (
            view.record.generation,
            bool(view.queue),
            rules.node_template(view.cluster, view.record.name, shown).machine_type,
            rules.version_of(shown),
            shown["properties"].get("nodeImageVersion"),
        )
        return hashlib.sha256(to_json(facts)).hexdigest()[:16]

    return {view.resource_id.lower(): digest(view) for view in views}


async def views_of(services: Services, catalog: Catalog, record: ClusterRecord) -> list[View]:
    pools = await services.store.all(PoolRecord, record.partition, [])
    views = await catalog.views([(cluster_of(record), pool) for pool in pools], [])
    return sorted((view for view in views if view.shown is not None), key=lambda v: v.resource_id)


@dataclass
class Visit:
    """It fills `found` as it goes, so that one that is cut short keeps what it had."""

    services: Services
    catalog: Catalog
    kubernetes: KubernetesAccess
    record: ClusterRecord
    found: ClusterAdvice

    def warn(self, code: str, message: str) -> None:
        text = f"In {self.record.name}: {message}"
        warning = Finding(code=code, object=self.record.cluster_id, message=text)
        if warning not in self.found.warnings:
            self.found.warnings = [*self.found.warnings, warning]

    async def read(self, seconds: float) -> None:
        if await listing.read_pools(self.services, self.catalog, [self.record], seconds):
            raise TimeoutError
        views = await views_of(self.services, self.catalog, self.record)
        self.found.pools = digests_of(views)
        if silence := listing.silence_of(self.record):
            self.found.warnings = [silence]
            return
        for each in self.record.foreign_pools:
            self.warn(each.code, each.message)
        for view in views:
            if view.queue:
                self.warn("PoolBusy", f"{view.record.name} has an open operation, so no advice.")
        if not (views := [view for view in views if not (view.queue or why_gone(view))]):
            return
        with at_leisure():
            snapshot = await self._snapshot(views)
            for view in views:
                try:
                    await self._advise(view, snapshot)
                except BackendError as error:
                    self.warn("NoAnswer", f"{view.record.name} was not judged ({error.problem})")

    async def _snapshot(self, views: Sequence[View]) -> Snapshot | Finding:
        snapshot: Snapshot | Finding
        if is_stopped(views[0].cluster):
            message = "The cluster is stopped. Start it first."
            snapshot = Finding(code=STOPPED, object=f"Cluster {self.record.name}", message=message)
        else:
            largest = max(views, key=lambda v: v.provider.rules.size_of(v.shown or {}).count)
            snapshot = await snapshot_to_plan(self.kubernetes, largest)
        if isinstance(snapshot, Finding):
            self.warn(snapshot.code, f"No workload was checked. {snapshot.message}")
            return snapshot
        for each in snapshot.unseen:
            if each.code == "MissingRight":
                self.warn(each.code, each.message)
        return snapshot

    async def _advise(self, view: View, snapshot: Snapshot | Finding) -> None:
        live = view.record.observed
        assert live
        if isinstance(snapshot, Snapshot):
            await self._judge_a_drain(view, live, snapshot)
        for each in await view.provider.checks.advice(view.cluster, live):
            if isinstance(each, Finding):
                self.warn(each.code, each.message)
            else:
                await self._plan(view, self._add(view, each), snapshot)

    async def _judge_a_drain(self, view: View, live: Observed, snapshot: Snapshot) -> None:
        """As an upgrade in place is judged."""
        if unseen := view.provider.checks.why_not_drainable(live):
            self.warn(
                unseen.code, f"No workload of {view.record.name} was checked. {unseen.message}"
            )
            return
        survey = Survey(self.services, view.cluster, view.pool, RolloutSettings())
        judged = await judge(survey, live, live.body, Disturbance.REIMAGES, snapshot)
        if blockers := judged.findings.blockers:
            message = "A drain that evicts, as the cloud's own upgrades do, would stall or do harm."
            self._add(view, Suggestion("DrainWouldHurt", message)).blockers = blockers

    def _add(self, view: View, suggestion: Suggestion) -> Advice:
        entry = Advice(
            id=view.resource_id,
            cluster=view.cluster.id.name,
            name=view.record.name,
            code=suggestion.code,
            message=suggestion.message,
            due=suggestion.due,
            change=suggestion.change,
            observed_at=self.found.read_at,
        )
        self.found.entries = [*self.found.entries, entry]
        return entry

    async def _plan(self, view: View, entry: Advice, snapshot: Snapshot | Finding) -> None:
        """The entry has its `change` only once that has been planned."""
        change, entry.change = entry.change, None
        if change is None:
            return
        is_action, rollout = "action" in change, dict[str, bool]()
        survey = Survey(self.services, view.cluster, view.pool, RolloutSettings(), is_plan=True)
        try:
            body = ({} if is_action else change) | {"rollout": rollout}
            proposal = writes.propose(view, body, merge=True)
        except Rejected as refusal:
            entry.blockers = [survey.finding(refusal.problem.code, refusal.problem.message)]
        else:
            if proposal.kind is not Kind.REPLACE and not is_action:
                rollout["force"] = True  # The pool states it already, and its nodes lack it.
            planned = await survey.replacement(view.shown or {}, proposal.after, snapshot)
            entry.blockers, entry.cost = planned.findings.blockers, planned.forecast.cost
            for each in planned.forecast.warnings:
                if each.code == "CapacityUnknown":
                    self.warn(each.code, each.message)
        entry.change = change | {"rollout": rollout}


def small_enough(found: ClusterAdvice) -> ClusterAdvice:
    for most in MOST_FINDINGS:
        cut = found.duplicate()
        for entry in cut.entries:
            entry.blockers = first_few(entry.blockers, most)
        if len(to_json(cut.stored())) <= MOST_BYTES:
            break
    return cut
