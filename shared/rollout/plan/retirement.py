"""The preflight of a retirement: whether the cluster's other pools can do without this one.

`plan`, the operation and the prune all come here, and nothing here changes anything.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from shared.domain.operation.document import Kind, Operation
from shared.domain.pool.backend import Observed, State
from shared.domain.pool.nodes import Finding, NodeTemplate
from shared.domain.pool.records import PoolRecord, RevisionState
from shared.domain.rollout.consent import NEVER_ACCEPTED, split_accepted
from shared.rollout.inventory import lost_node, lost_nodes, members
from shared.rollout.plan.survey import Survey
from shared.workloads.objects import Snapshot
from shared.workloads.preflight.findings import Findings


async def retirement(survey: Survey, live: Observed, snapshot: Snapshot | Finding) -> Findings:
    """In place of the snapshot comes the blocker that says why there is none."""
    staying = await staying_pools(survey)
    blockers, accepted = why_needed(survey, live, staying)
    if undrainable := survey.provider.checks.why_not_drainable(live):
        blockers.append(undrainable)
    if isinstance(snapshot, Finding):
        return Findings([*blockers, snapshot], accepted)
    found = await fit_on(survey, staying, snapshot, [live.name.lower()])
    return replace(found, blockers=blockers + found.blockers, warnings=accepted + found.warnings)


async def deletion(survey: Survey, look: Callable[[], Awaitable[Snapshot | Finding]]) -> Findings:
    """Of every revision, with none retained. What the backend would refuse is only a warning."""
    survey = replace(survey, settings=survey.settings.model_copy(update={"retain_seconds": 0}))
    record, staying = survey.record, await staying_pools(survey)
    if not (ours := await left_to_delete(survey)):
        return Findings([], [])
    active = next((live for live in ours if live.name.lower() == record.active.name), ours[0])
    needed, warnings = why_needed(survey, active, staying)
    warnings += [each for each in needed if each.code in NEVER_ACCEPTED]
    blockers = [each for each in needed if each.code not in NEVER_ACCEPTED]
    blockers += filter(None, map(survey.provider.checks.why_not_drainable, ours))
    if isinstance(snapshot := await look(), Finding):
        return Findings([*blockers, snapshot], warnings)
    for live in ours if record.lost_nodes else ():
        listed = await members(survey.provider, survey.cluster, live.name, snapshot.nodes)
        blockers += [lost_node(member.machine.id) for member in lost_nodes(record, listed)]
    found = await fit_on(survey, staying, snapshot, [live.name.lower() for live in ours])
    return replace(found, blockers=blockers + found.blockers, warnings=warnings + found.warnings)


async def left_to_delete(survey: Survey) -> list[Observed]:
    """The pool's revisions, less any that has gone, is going, or is now someone else's pool."""
    return [
        live
        for revision in survey.record.every_revision
        if (live := await survey.provider.backend.read_pool(survey.cluster, revision.name))
        if not survey.record.target_of(revision).disowns(live) and live.state is not State.DELETING
    ]


def why_needed(
    survey: Survey, live: Observed, staying: list[Observed]
) -> tuple[list[Finding], list[Finding]]:
    """The blockers that stand, and those that were accepted."""
    why = survey.provider.checks.why_not_removable(live, staying)
    return split_accepted(survey.settings.accept, [why] if why else [])


async def staying_pools(survey: Survey) -> list[Observed]:
    """The cluster's other pools, less those that are on their way out or may never serve."""
    own, store = survey.record, survey.services.store
    going = {own.active.name, *(revision.name for revision in own.revisions)}
    for record in await store.all(PoolRecord, own.partition):
        going |= {r.name for r in record.revisions if r.state is not RevisionState.ACTIVE}
        head = await store.read(Operation, own.partition, record.queue[0]) if record.queue else None
        if head and _takes_its_pool_away(head):
            going.add(record.active.name)
    pools = await survey.provider.backend.list_pools(survey.cluster)
    return [p for p in pools if p.name.lower() not in going and p.state is not State.DELETING]


def _takes_its_pool_away(operation: Operation) -> bool:
    """Retirements cordon one at a time, so of two that need each other's pool, the first wins."""
    state = operation.rollout
    if operation.kind in (Kind.RETIRE, Kind.DELETE) and state:
        return state.move.has_cordoned
    if operation.kind is Kind.STOP and state and state.machines:
        return bool(state.machines.batch)
    return operation.kind is Kind.DELETE


async def autoscaled_room(
    survey: Survey, pools: list[Observed], snapshot: Snapshot
) -> list[NodeTemplate]:
    autoscaled = survey.provisioned(snapshot.nodes)
    for pool in pools:
        if survey.provider.rules.size_of(pool.body).bounds:
            template = await survey.template(pool.name, pool.body, snapshot.nodes)
            # A backend may show an autoscaled pool's minimum in place of its count.
            nodes = sum(node.ready for node in survey.nodes_of(snapshot.nodes, pool.name))
            autoscaled.append(replace(template, count=max(template.count, nodes)))
    return autoscaled


async def fit_on(
    survey: Survey, pools: list[Observed], snapshot: Snapshot, sources: Sequence[str]
) -> Findings:
    """Where the pods of some backend pools would go, with the room that autoscalers can add."""
    autoscaled = await autoscaled_room(survey, pools, snapshot)
    staying = {pool.name.lower() for pool in pools}
    records = await survey.services.store.all(PoolRecord, survey.record.partition)
    going = {record.active.name for record in records if record.queue} - staying
    return survey.fit_elsewhere(
        snapshot,
        [node.name for source in sources for node in survey.nodes_of(snapshot.nodes, source)],
        closed=going,
        autoscaled=autoscaled,
        retained=survey.settings.retain_seconds != 0,
    )
