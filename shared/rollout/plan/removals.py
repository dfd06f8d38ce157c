"""What a shrink, a retirement or a DELETE would do, found without changing anything."""

from collections.abc import Sequence
from functools import partial

from shared.domain.operation.document import Kind
from shared.domain.pool.backend import Observed
from shared.domain.pool.disturbance import Disturbance
from shared.domain.pool.nodes import Finding
from shared.domain.problems import conflict
from shared.domain.rollout.consent import UNDRAINED, is_accepted, undrained
from shared.domain.rollout.machines import ShrinkRequest
from shared.domain.rollout.plans import Plan, unused_members
from shared.domain.rollout.settings import RolloutSettings
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.services import Services
from shared.engine.views import View
from shared.rollout.plan.retirement import deletion, retirement, staying_pools, why_needed
from shared.rollout.plan.shrink import choose, why_not_shrinkable
from shared.rollout.plan.survey import Survey
from shared.rollout.plan.writes import (
    live_pool,
    shown_changes,
    shrink_judged_as,
    snapshot_to_plan,
    with_gates,
    with_pending,
)
from shared.rollout.requests import changes_by, count_change, plain_shrink


async def plan_shrink(
    services: Services,
    access: KubernetesAccess,
    view: View,
    request: ShrinkRequest,
    accept: Sequence[str] = (),
) -> Plan:
    planned = Plan(action="Shrink", changes=shown_changes(changes_by(view, request)))
    survey, live = _survey(services, view, request.rollout, accept), await _live(view)
    count, named, judged = request.count, request.instances or (), Kind.SHRINK
    if is_accepted(survey.settings.accept, UNDRAINED):
        plain_shrink(view, request)
        planned.action, planned.warnings = "Update", [undrained()]
        planned.instances = request.instances
    elif blockers := why_not_shrinkable(survey, live, by_count=count is not None):
        planned.blockers = blockers
    elif isinstance(snapshot := await snapshot_to_plan(access, view), Finding):
        planned.blockers = [snapshot]
    else:
        choice = await choose(survey, live, live.body, snapshot, count, named)
        planned.changes = shown_changes(count_change(view.provider.rules, live.body, choice.count))
        planned.instances = [member.machine.id for member in choice.going]
        planned.blockers, planned.warnings = choice.findings.blockers, choice.findings.warnings
        planned.workloads, judged = choice.findings.workloads, shrink_judged_as(view, choice)
    return await _with_settings(services, view, planned, Kind.SHRINK, request.rollout, judged)


async def plan_retire(
    services: Services,
    access: KubernetesAccess,
    view: View,
    rollout: RolloutSettings | None,
    accept: Sequence[str] = (),
) -> Plan:
    survey, live = _survey(services, view, rollout, accept), await _live(view)
    found = await retirement(survey, live, await snapshot_to_plan(access, view))
    planned = Plan(action="Retire", changes=[], blockers=found.blockers, warnings=found.warnings)
    planned.workloads = found.workloads
    return await _with_settings(services, view, planned, Kind.RETIRE, rollout)


async def plan_delete(
    services: Services,
    access: KubernetesAccess,
    view: View,
    rollout: RolloutSettings | None,
    accept: Sequence[str] = (),
) -> Plan:
    planned, survey = Plan(action="Delete", changes=[]), _survey(services, view, rollout, accept)
    accept = survey.settings.accept
    if await access.checks(view.cluster, Disturbance.DELETES, accept):
        found = await deletion(survey, partial(snapshot_to_plan, access, view))
        planned.blockers, planned.warnings = found.blockers, found.warnings
        planned.workloads = found.workloads
    else:
        planned.warnings = [undrained()] if is_accepted(accept, UNDRAINED) else []
        if live := view.pool.observed:
            planned.warnings += why_needed(survey, live, await staying_pools(survey))[0]
    return await _with_settings(services, view, planned, Kind.DELETE, rollout)


def _survey(
    services: Services, view: View, rollout: RolloutSettings | None, accept: Sequence[str] = ()
) -> Survey:
    return Survey(
        services, view.cluster, view.pool, (rollout or RolloutSettings()).accepting(accept)
    )


async def _live(view: View) -> Observed:
    if (live := await live_pool(view)) is None:
        message = f"The backend does not have {view.record.name} yet; plan again once it does."
        raise conflict(message, view.resource_id)
    return live


async def _with_settings(
    services: Services,
    view: View,
    planned: Plan,
    kind: Kind,
    rollout: RolloutSettings | None,
    judged: Kind | None = None,
) -> Plan:
    planned.warnings = [*planned.warnings, *unused_members(kind, rollout)]
    if rollout and rollout.window:
        planned.next_opening = rollout.window.next_opening(services.clock())
    return with_pending(await with_gates(planned, services, view, judged or kind, rollout), view)
