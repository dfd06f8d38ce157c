"""The preflight of a rolling update: the machines that would be replaced, and what is in the way.

`plan` and the operation itself both come here, and nothing here changes anything.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from shared.domain.model import Json
from shared.domain.operation.document import Kind
from shared.domain.pool.backend import Observed
from shared.domain.pool.capacity import Forecast
from shared.domain.pool.instances import Reasons
from shared.domain.pool.nodes import Finding
from shared.domain.rollout.machines import RollingUpdate
from shared.domain.rollout.plans import Plan, unused_members
from shared.domain.rollout.settings import RolloutSettings
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.services import Services
from shared.engine.views import View
from shared.rollout.inventory import (
    Member,
    deallocated_blockers,
    members,
    reasons_of,
    unknown_instances,
)
from shared.rollout.plan.survey import Survey, unsized
from shared.rollout.plan.writes import snapshot_to_plan, with_gates, with_pending
from shared.workloads.objects import Snapshot
from shared.workloads.preflight.findings import Findings, preflight


@dataclass(frozen=True, slots=True)
class Outdated:
    everyone: list[Member]
    going: list[Member]
    findings: Findings
    surge: int = 0
    forecast: Forecast = field(default_factory=Forecast)


async def choose_outdated(
    survey: Survey, live: Observed, snapshot: Snapshot, request: RollingUpdate
) -> Outdated:
    provider = survey.provider
    everyone = await members(provider, survey.cluster, survey.record.active.name, snapshot.nodes)
    blockers = deallocated_blockers(provider, live, len(everyone))
    blockers += unknown_instances(everyone, request.instances or ())
    going = _chosen(survey, request, live.body, everyone)
    if blockers or not going:
        return Outdated(everyone, [], Findings(blockers, []))
    found = _findings(survey, request, live.body, snapshot, going, len(everyone))
    surge = min(len(going), request.allowance(len(everyone)).surge)
    forecast = await survey.forecasts(live.name).surge(live.body, surge)
    return Outdated(everyone, going, found, surge, forecast)


def _chosen(
    survey: Survey, request: RollingUpdate, pool: Json, everyone: list[Member]
) -> list[Member]:
    if request.instances:
        named = {id.lower() for id in request.instances}
        return [member for member in everyone if member.machine.id.lower() in named]
    if request.force or survey.settings.force:
        return everyone
    return [m for m in everyone if reasons_of(survey.provider, pool, m.node) != Reasons()]


def _findings(
    survey: Survey,
    request: RollingUpdate,
    pool: Json,
    snapshot: Snapshot,
    going: list[Member],
    size: int,
) -> Findings:
    """The pods must fit while the pool is at its smallest, since a batch waits for them."""
    allowance, settings = request.allowance(size), survey.settings
    missing = min(allowance.unavailable, max(0, len(going) - allowance.surge))
    replacements = len(going) - missing
    template = survey.provider.rules.node_template(survey.cluster, survey.record.active.name, pool)
    return preflight(
        snapshot,
        leaving=[member.node.name for member in going if member.node],
        target=replace(template, count=replacements, max_count=replacements),
        source=template,
        evict_unmanaged=settings.evict_unmanaged_pods,
        accept=settings.accept,
        start_first=settings.start_first,
        rolling=True,
    )


async def plan_rolling_update(
    services: Services,
    access: KubernetesAccess,
    view: View,
    request: RollingUpdate,
    accept: Sequence[str] = (),
) -> Plan:
    rollout, kind = request.rollout, Kind.ROLLING_UPDATE
    settings = (rollout or RolloutSettings()).accepting(accept)
    survey = Survey(services, view.cluster, view.pool, settings, is_plan=True)
    planned = Plan(action="RollingUpdate", changes=[])
    if live := view.pool.observed:  # Or it is still being made.
        template = view.provider.rules.node_template(view.cluster, live.name, live.body)
        planned.blockers = unsized(template, view.pool)
        if isinstance(snapshot := await snapshot_to_plan(access, view), Finding):
            planned.blockers.append(snapshot)
        elif not planned.blockers:
            chosen = await choose_outdated(survey, live, snapshot, request)
            planned.instances = [member.machine.id for member in chosen.going]
            planned.extra_nodes, planned.workloads = chosen.surge, chosen.findings.workloads
            planned.blockers, planned.warnings = chosen.findings.blockers, chosen.findings.warnings
            planned.add_forecast(chosen.forecast)
    planned.warnings = [*planned.warnings, *unused_members(kind, rollout)]
    if rollout and rollout.window:
        planned.next_opening = rollout.window.next_opening(services.clock())
    return with_pending(await with_gates(planned, services, view, kind, rollout), view)
