"""What a request would do, found without changing anything."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from shared.domain.gate.definition import Gate, reads_metrics
from shared.domain.gate.readings import Answer, GateView
from shared.domain.model import Json
from shared.domain.operation.document import Kind, Operation
from shared.domain.operation.view import view_of
from shared.domain.pool.backend import Change, Effect, Observed
from shared.domain.pool.disturbance import WE_DRAIN, Disturbance
from shared.domain.pool.nodes import Finding
from shared.domain.pool.records import foreign_pools
from shared.domain.rollout.consent import UNDRAINED, is_accepted, split_accepted, undrained
from shared.domain.rollout.plans import PendingOperation, Plan, PlannedChange, unused_members
from shared.domain.rollout.settings import RolloutSettings
from shared.endpoints.gates import Subject, read_gate
from shared.engine.approval import WAITS_FOR_APPROVAL, takes_approval
from shared.engine.catalog import briefly
from shared.engine.classify import judged_like, most_machines
from shared.engine.forecast import Forecasts
from shared.engine.gates import BAD_QUERY
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.policies import check_gates, gates_for, soak_seconds
from shared.engine.restating import differing_rollouts, pending
from shared.engine.services import Services
from shared.engine.sizes import machines_at_stake
from shared.engine.views import View
from shared.engine.writes import Proposal
from shared.kubernetes.errors import KubernetesUnavailable
from shared.providers.errors import BackendError
from shared.providers.protocol import PoolChange
from shared.rollout.inventory import require_recorded_cluster
from shared.rollout.plan.in_place import judge
from shared.rollout.plan.rollback import (
    course_of,
    raised_since,
    read_retained,
    remaking,
    undone_by_rollback,
)
from shared.rollout.plan.shrink import Choice
from shared.rollout.plan.survey import Replacement, Survey, no_access, read_cluster
from shared.rollout.rollback import RollbackRequest, settings_for
from shared.workloads.objects import Snapshot


async def plan(
    services: Services,
    access: KubernetesAccess,
    view: View,
    proposal: Proposal,
    joined: Sequence[Operation] = (),
    accept: Sequence[str] = (),
) -> Plan:
    """Of a PUT or a PATCH. `joined` are the open operations that it only restates, and
    `accept` is the header's."""
    kind, rollout, is_increase = proposal.kind, proposal.rollout, proposal.is_increase(view)
    check_gates(services, kind, view.resource_id, rollout)
    settings = (rollout or RolloutSettings()).accepting(accept)
    planned = await _change(services, access, view, proposal, settings)
    disturbance = await _disturbance(view, proposal)
    judged = kind
    if kind is not Kind.REPLACE and disturbance:
        survey = Survey(services, view.cluster, view.pool, settings, is_plan=True)
        count = most_machines(view.provider.rules, proposal.after)
        kind, judged = await look_at_pods(
            planned, access, view, survey, proposal.after, disturbance, count=count
        )
    gates = check_gates(services, kind, view.resource_id, rollout)
    if kind is not Kind.REPLACE and (proposal.changes or disturbance) and not is_increase:
        planned = await with_gates(planned, services, view, judged, rollout)
    if joined:
        planned.warnings = [*planned.warnings, *differing_rollouts(rollout, joined)]
    else:
        unused = unused_members(kind, rollout, is_increase=is_increase, is_gated=bool(gates))
        planned.warnings = [*planned.warnings, *unused]
        if rollout and rollout.window and not is_increase:
            planned.next_opening = rollout.window.next_opening(services.clock())
    return with_pending(planned, view, joined)


async def _disturbance(view: View, proposal: Proposal) -> Disturbance:
    if view.queue or (live := view.record.observed) is None:
        return proposal.disturbance(view)
    machines = await machines_at_stake(view.provider, view.cluster, live, proposal.edits)
    return proposal.disturbance(view, machines)


async def look_at_pods(
    planned: Plan,
    access: KubernetesAccess,
    view: View,
    survey: Survey,
    after: Json,
    disturbance: Disturbance,
    *,
    count: int | None = None,
    named: Sequence[str] = (),
) -> tuple[Kind, Kind]:
    """Adds what the guard would find of a write in place.

    Returns the kind that it becomes, and the kind that policies take it for.
    """
    accept = survey.settings.accept
    if not await access.checks(view.cluster, disturbance, accept, names_machines=bool(named)):
        planned.warnings += [undrained()] if is_accepted(accept, UNDRAINED) else []
        planned.action = "Update" if planned.action in ("None", "Shrink") else planned.action
        return Kind.UPGRADE, Kind.UPGRADE
    kind = judged_like(Kind.UPDATE, disturbance)
    if disturbance & WE_DRAIN:
        planned.action = "Stop" if kind is Kind.STOP else "Shrink"
    if (live := await live_pool(view)) is None:  # An open operation has yet to make it.
        return kind, kind
    if isinstance(snapshot := await snapshot_to_plan(access, view), Finding):
        planned.blockers = [*planned.blockers, snapshot]
        return kind, kind
    choice = await judge(survey, live, after, disturbance, snapshot, count=count, named=named)
    planned.blockers = [*planned.blockers, *choice.findings.blockers]
    planned.warnings = [*planned.warnings, *choice.findings.warnings]
    planned.workloads = choice.findings.workloads
    if kind is not Kind.SHRINK:
        return kind, kind
    planned.instances = [member.machine.id for member in choice.going]
    return kind, kind if disturbance & ~WE_DRAIN else shrink_judged_as(view, choice)


def shrink_judged_as(view: View, choice: Choice) -> Kind:
    """Behind other operations there is no telling whether a Ready machine will go."""
    return Kind.SHRINK if choice.is_serving or view.queue else Kind.UPDATE


async def live_pool(view: View) -> Observed | None:
    """While operations are open, the record's reading is from before them."""
    live, pool = view.pool.observed, view.pool.active
    if view.queue:
        live = await view.provider.backend.read_pool(view.cluster, pool.name)
    return None if live and pool.disowns(live) else live


def with_pending(planned: Plan, view: View, joined: Sequence[Operation] = ()) -> Plan:
    planned.pending = [
        PendingOperation.model_validate(view_of(operation) | {"joins": operation in joined})
        for operation in pending(view)
    ]
    if view.pool.deleting and planned.action not in ("Delete", "None"):  # It is in no queue yet.
        note = f"Operation {view.pool.deleting} is waiting to delete this pool."
        planned.notes = [*planned.notes, note]
    return planned


async def with_foreign_pools(planned: Plan, view: View) -> Plan:
    """A replacement's survey has looked already."""
    if view.pool.revisions and planned.action != "Replace":
        with suppress(BackendError):
            pools = await briefly(partial(view.provider.backend.list_pools, view.cluster))
            planned.warnings = [*planned.warnings, *foreign_pools(view.pool, pools)]
    return planned


async def plan_rollback(
    services: Services,
    access: KubernetesAccess,
    view: View,
    request: RollbackRequest,
    accept: Sequence[str] = (),
) -> Plan:
    record, course = view.pool, course_of(view, request.revision)
    if course.needless:
        return with_pending(Plan(action="None", changes=[], notes=[course.needless]), view)
    # What is on its way back it only joins, unless that has paused: it then resumes it.
    returning = [e for e in course.cancels if e.rollout and e.rollout.undo and not e.is_paused]
    if returning == course.cancels and course.target is None:
        joined = [course.repeats] if course.repeats else returning
        return with_pending(Plan(action="None", changes=[]), view, joined)

    kind, target = Kind.REPLACE if course.is_forward else Kind.ROLLBACK, course.target
    retained = await read_retained(view, target) if target else None
    planned = Plan(
        action="Replace" if course.is_forward else "Rollback",
        changes=shown_changes(undone_by_rollback(view, course, retained)),
        warnings=list(unused_members(kind, request.rollout)),
    )
    if target is None:
        return with_pending(planned, view)
    planned.backend_name = target.name
    if retained is None:
        message = f"{target.name} is gone from the backend; ask for the old values instead."
        about = f"Revision {target.number}"
        planned.blockers = [Finding(code="RevisionGone", object=about, message=message)]
    settings = settings_for(record, course, request.rollout).accepting(accept)
    survey = Survey(services, view.cluster, record, settings)
    if removed := record.to_remake(target.number):
        snapshot = await snapshot_to_plan(access, view)
        remade = await remaking(replace(survey, is_plan=True), removed, view.shown, snapshot)
        return with_pending(_with_replacement(planned, remade), view)
    if retained and target.size and view.shown:
        size = target.size.at_least(raised_since(view.provider.rules, target, view.shown))
        forecasts = Forecasts(view.provider, view.cluster, target.name, is_plan=True)
        planned.add_forecast(await forecasts.way_back(retained, size))
    snapshot = await snapshot_to_plan(access, view)
    in_the_way = planned.blockers if course.is_forward else planned.warnings
    if isinstance(snapshot, Finding):
        in_the_way.append(snapshot)
    elif retained and not record.is_retired:  # Returning to service moves no pod.
        nodes = survey.nodes_of(snapshot.nodes, target.name)
        found = survey.fit(snapshot, record.active.name, None, nodes)
        in_the_way += found.blockers
        planned.warnings += found.warnings if course.is_forward else []
        planned.workloads = found.workloads
    if course.is_forward:
        planned = await with_gates(planned, services, view, kind, settings, target.name)
    return with_pending(planned, view)


async def snapshot_to_plan(access: KubernetesAccess, view: View) -> Snapshot | Finding:
    try:
        kubernetes = await access.of(view.cluster)
        await require_recorded_cluster(view.pool, kubernetes)
        return await read_cluster(view.provider, view.cluster, view.pool, kubernetes)
    except KubernetesUnavailable as error:
        return no_access(view.cluster, error, access.only_reads)


async def _change(
    services: Services,
    access: KubernetesAccess,
    view: View,
    proposal: Proposal,
    settings: RolloutSettings,
) -> Plan:
    rules = view.provider.rules
    if view.shown is None:
        nodes = rules.size_of(proposal.after).count
        planned = Plan(action="Create", changes=shown_changes(proposal.changes), extra_nodes=nodes)
        return await _checked(planned, view, proposal, settings.accept)
    if proposal.kind is not Kind.REPLACE:
        planned = Plan(
            action="Update" if proposal.changes else "None", changes=shown_changes(proposal.changes)
        )
        if proposal.kind is Kind.UPGRADE:
            planned.action = "Upgrade"
        return await _checked(planned, view, proposal, settings.accept)

    snapshot = await snapshot_to_plan(access, view)
    survey = Survey(services, view.cluster, view.pool, settings, is_plan=True)
    replacement = await survey.replacement(view.shown, proposal.after, snapshot)
    planned = Plan(action="Replace", changes=shown_changes(proposal.changes))
    planned = _with_replacement(planned, replacement)
    if settings.keep_name:
        planned.backend_name = view.pool.name.lower()
    return await with_gates(planned, services, view, Kind.REPLACE, settings, replacement.name)


def _with_replacement(planned: Plan, replacement: Replacement) -> Plan:
    found, forecast = replacement.findings, replacement.forecast
    planned.capacity, planned.cost = forecast.capacity, forecast.cost
    planned.extra_nodes, planned.nodes_needed = replacement.extra_nodes, found.nodes_needed
    planned.backend_name, planned.notes = replacement.name, replacement.notes
    planned.workloads, planned.blockers = found.workloads, found.blockers
    planned.warnings = [*planned.warnings, *found.warnings]
    return planned


async def _checked(planned: Plan, view: View, proposal: Proposal, accept: Sequence[str]) -> Plan:
    """With the provider's findings on a change in place. A replacement's are in its survey."""
    checks, record = view.provider.checks, view.record
    change = PoolChange(
        view.cluster, record.name, view.shown, proposal.after, proposal.edits, live=record.observed
    )
    forecasts = Forecasts(view.provider, view.cluster, view.pool.active.name, accept, is_plan=True)
    planned.add_forecast(await forecasts.write(view.shown, proposal.after))
    blockers, accepted = split_accepted(accept, await checks.blockers(change))
    planned.blockers = planned.blockers + blockers
    planned.warnings = planned.warnings + accepted + await checks.warnings(change)
    return planned


def shown_changes(changes: list[Change]) -> list[PlannedChange]:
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


SHORTEST_SOAK_FOR_METRICS = 120


async def with_gates(
    planned: Plan,
    services: Services,
    view: View,
    kind: Kind,
    rollout: RolloutSettings | None,
    target: str | None = None,
) -> Plan:
    """`target` is the backend pool that would be made, if any."""
    gates = check_gates(services, kind, view.resource_id, rollout)
    settings = rollout or RolloutSettings()
    if takes_approval(services, kind, view.resource_id):
        planned.notes = [*planned.notes, WAITS_FOR_APPROVAL]
    if not reads_metrics(gates):
        return planned
    source, now = view.pool.active.name, services.clock()
    subject = Subject(
        operation="", resource_id=view.resource_id, source=source, target=target or source
    )
    allowed = gates if services.reads_own_gates else gates_for(services, kind, view.resource_id, ())
    queries = [gate for gate in allowed if gate.prometheus]
    readings = await asyncio.gather(*(read_gate(services.endpoints, g, subject) for g in queries))
    blockers = list[Finding]()
    warnings = [
        _finding("GateNotRead", gate, "Only an Operator's plan runs a query of its own.")
        for gate in gates
        if gate.prometheus and gate not in queries
    ]
    for gate, reading in zip(queries, readings, strict=True):
        planned.gates = [*planned.gates, GateView.of(gate, reading, now)]
        if reading.answer is Answer.BAD_QUERY:
            blockers.append(_finding(BAD_QUERY, gate, reading.message))
        elif reading.answer is Answer.FAIL:
            then = "Unless that changes, the operation will fail before it makes anything."
            warnings.append(_finding("GateFailing", gate, f"{reading.message} {then}"))
        elif reading.answer is not Answer.PASS:
            then = "The operation will not start without a pass."
            warnings.append(_finding("GateNoAnswer", gate, f"{reading.message} {then}"))
    is_stated = "batch_soak_seconds" in settings.model_fields_set
    if (soak := soak_seconds(gates, settings, is_stated=is_stated)) < SHORTEST_SOAK_FOR_METRICS:
        message = (
            f"Metrics lag, so after {soak:g} s a gate may still show the time before the batch; "
            f"soak for at least {SHORTEST_SOAK_FOR_METRICS} s."
        )
        warnings.append(
            Finding(code="ShortSoak", object="rollout.batchSoakSeconds", message=message)
        )
    planned.blockers = [*planned.blockers, *blockers]
    planned.warnings = [*planned.warnings, *warnings]
    return planned


def _finding(code: str, gate: Gate, message: str) -> Finding:
    return Finding(code=code, object=f"Gate {gate.name}", message=message)
