"""What a request would do, found without changing anything."""

from shared.domain.accepted import split_accepted
from shared.domain.edits import leaves
from shared.domain.nodes import Finding
from shared.domain.operations import Kind
from shared.domain.plans import Plan, PlannedChange
from shared.domain.pools import Change, Effect
from shared.domain.rollout_settings import RolloutSettings
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.services import Services
from shared.engine.views import View
from shared.engine.writes import Proposal
from shared.kubernetes.errors import KubernetesUnavailable
from shared.providers.protocol import PoolChange
from shared.rollout.identity import require_recorded_cluster
from shared.rollout.survey import Survey, no_access, read_cluster
from shared.workloads.objects import Snapshot


async def plan(
    services: Services, access: KubernetesAccess, view: View, proposal: Proposal
) -> Plan:
    rules = view.provider.rules
    if view.shown is None:
        stated = leaves(rules.settings_of(proposal.after), ())
        changes = [Change(path, None, value, Effect.UPDATE) for path, value in stated]
        nodes = rules.size_of(proposal.after).count
        planned = Plan(action="Create", changes=_shown(changes), extra_nodes=nodes)
        return await _checked(planned, view, proposal)
    if proposal.kind is not Kind.REPLACE:
        planned = Plan(
            action="Update" if proposal.changes else "None", changes=_shown(proposal.changes)
        )
        if proposal.kind is Kind.UPGRADE:
            planned.action = "Upgrade"
        return await _checked(planned, view, proposal)

    settings = proposal.rollout or RolloutSettings()
    snapshot: Snapshot | Finding
    try:
        kubernetes = await access.of(view.cluster)
        await require_recorded_cluster(view.pool, kubernetes)
        snapshot = await read_cluster(view.provider, view.cluster, view.pool, kubernetes)
    except KubernetesUnavailable as error:
        snapshot = no_access(view.cluster, error)
    survey = Survey(services, view.cluster, view.pool, settings)
    replacement = await survey.replacement(view.shown, proposal.after, snapshot)
    return Plan(
        action="Replace",
        changes=_shown(proposal.changes),
        extra_nodes=replacement.size.count,
        nodes_needed=replacement.findings.nodes_needed,
        blockers=replacement.findings.blockers,
        warnings=replacement.findings.warnings,
        next_opening=settings.window.next_opening(services.clock()) if settings.window else None,
    )


async def _checked(planned: Plan, view: View, proposal: Proposal) -> Plan:
    """With the provider's findings on a change in place. A replacement's are in its survey."""
    checks, record = view.provider.checks, view.record
    change = PoolChange(
        view.cluster, record.name, view.shown, proposal.after, proposal.edits, live=record.observed
    )
    accept = proposal.rollout.accept if proposal.rollout else ()
    blockers, accepted = split_accepted(accept, await checks.blockers(change))
    planned.blockers = planned.blockers + blockers
    planned.warnings = planned.warnings + accepted + await checks.warnings(change)
    return planned


def _shown(changes: list[Change]) -> list[PlannedChange]:
    return [
        PlannedChange.model_validate(
            {
                "path": change.field,
                "from": change.before,
                "to": change.after,
                "needsNewNodes": change.effect in (Effect.REPLACE, Effect.UPGRADE),
            }
        )
        for change in changes
    ]
