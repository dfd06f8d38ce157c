"""What a shrink, a retirement or a DELETE would do, found without changing anything."""

from shared.domain.nodes import Finding
from shared.domain.operations import Kind
from shared.domain.plans import Plan
from shared.domain.pools import Observed
from shared.domain.problems import conflict
from shared.domain.rollout_settings import RolloutSettings
from shared.domain.shrink import ShrinkRequest
from shared.domain.unused_members import unused_members
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.services import Services
from shared.engine.views import View
from shared.rollout.plan import shown_changes, snapshot_to_plan, with_pending
from shared.rollout.plan_gates import with_gates
from shared.rollout.retire.survey import retirement, staying_pools, why_needed
from shared.rollout.shrink.request import changes_by, count_change
from shared.rollout.shrink.survey import choose, why_not_shrinkable
from shared.rollout.survey import Survey
from shared.rollout.unguarded import unguarded_delete


async def plan_shrink(
    services: Services, access: KubernetesAccess, view: View, request: ShrinkRequest
) -> Plan:
    planned = Plan(action="Shrink", changes=shown_changes(changes_by(view, request)))
    survey, live = _survey(services, view, request.rollout), await _live(view)
    planned.blockers = why_not_shrinkable(survey, live)
    if not planned.blockers:
        snapshot = await snapshot_to_plan(access, view)
        if isinstance(snapshot, Finding):
            planned.blockers = [snapshot]
        else:
            choice = await choose(survey, live, snapshot, request.count, request.instances or ())
            planned.changes = shown_changes(
                count_change(view.provider.rules, live.body, choice.count)
            )
            planned.instances = [member.machine.id for member in choice.going]
            planned.blockers, planned.warnings = choice.findings.blockers, choice.findings.warnings
    return await _with_settings(services, view, planned, Kind.SHRINK, request.rollout)


async def plan_retire(
    services: Services, access: KubernetesAccess, view: View, rollout: RolloutSettings | None
) -> Plan:
    survey, live = _survey(services, view, rollout), await _live(view)
    found = await retirement(survey, live, await snapshot_to_plan(access, view))
    planned = Plan(action="Retire", changes=[], blockers=found.blockers, warnings=found.warnings)
    return await _with_settings(services, view, planned, Kind.RETIRE, rollout)


async def plan_delete(services: Services, view: View) -> Plan:
    """Nothing holds a DELETE back, so it has no blockers."""
    planned = Plan(action="Delete", changes=[], warnings=unguarded_delete(view))
    if live := view.pool.observed:
        survey = _survey(services, view, None)
        planned.warnings += why_needed(survey, live, await staying_pools(survey))[0]
    return with_pending(planned, view)


def _survey(services: Services, view: View, rollout: RolloutSettings | None) -> Survey:
    return Survey(services, view.cluster, view.pool, rollout or RolloutSettings())


async def _live(view: View) -> Observed:
    """While operations are open, the record's reading is from before them."""
    live, pool = view.pool.observed, view.pool.active
    if view.queue:
        live = await view.provider.backend.read_pool(view.cluster, pool.name)
    if live is None or pool.disowns(live):
        message = f"The backend does not have {view.record.name} yet; plan again once it does."
        raise conflict(message, view.resource_id)
    return live


async def _with_settings(
    services: Services, view: View, planned: Plan, kind: Kind, rollout: RolloutSettings | None
) -> Plan:
    planned.warnings = [*planned.warnings, *unused_members(kind, rollout)]
    if rollout and rollout.window:
        planned.next_opening = rollout.window.next_opening(services.clock())
    return with_pending(await with_gates(planned, services, view, kind, rollout), view)
