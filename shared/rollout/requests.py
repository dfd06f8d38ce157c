"""Which operation each POST that moves pods becomes.

What reaches Kubernetes is imported where it is used, so that a plain PUT starts without it.
"""

from collections.abc import Sequence

from shared.domain.model import Input, Json
from shared.domain.operation.document import Kind, Operation
from shared.domain.operation.goals import Apply, Goal
from shared.domain.operation.outcomes import Status
from shared.domain.operation.request import with_reason
from shared.domain.pool.backend import Change, Size
from shared.domain.pool.edits import edited
from shared.domain.pool.instances import Instance
from shared.domain.pool.records import Revision, RevisionState
from shared.domain.problems import Rejected, conflict, field_error, reject_fields
from shared.domain.rollout.consent import UNDRAINED, is_accepted
from shared.domain.rollout.machines import RollingUpdate, ShrinkRequest
from shared.domain.rollout.settings import RolloutSettings
from shared.domain.rollout.state import MachinesState, MoveState, RolloutState
from shared.engine import controls, queues
from shared.engine.accept import Acceptance
from shared.engine.controls import request_cancel
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.views import View
from shared.providers.protocol import Rules


class PruneRequest(Input):
    revision: int | None = None


class AdoptRequest(Input):
    revision: int | None = None  # The one that is to serve, where the marks do not tell.


def revision_to_prune(view: View, request: PruneRequest) -> Revision:
    states = [operation.rollout for operation in view.queue if operation.rollout]
    in_use = {number for state in states for number in (state.move.source, state.move.target)}
    wanted = [r for r in view.pool.revisions if request.revision in (None, r.number)]
    candidates = [r for r in wanted if r.state.is_retired and r.number not in in_use]
    if not candidates:
        which = "no revision" if request.revision is None else f"no revision {request.revision}"
        raise conflict(f"The pool has {which} that is retained and free to be pruned.")
    return min(candidates, key=lambda candidate: candidate.number)


async def prune(acceptance: Acceptance, request: PruneRequest) -> Operation:
    transaction, record = acceptance.transaction, acceptance.pool
    require_pool(acceptance)
    revision = revision_to_prune(acceptance.view, request)
    if revision.prune_operation:
        operation = await transaction.get(Operation, revision.prune_operation)
        asks = f"{acceptance.request.caller.name} asks for it now."
        operation.note(transaction.now, "accepted", with_reason(asks, acceptance.request.reason))
        controls.add_consent(operation, acceptance.request.accept)
    else:
        operation = acceptance.operation(Kind.PRUNE)
        settings = record.last_rollout or RolloutSettings()
        operation.rollout = RolloutState(settings=settings, move=MoveState(source=revision.number))
    if operation.status is not Status.IN_PROGRESS:
        operation.status = Status.ACCEPTED
    if operation.is_paused or operation.status is Status.ACCEPTED:
        operation.unpause(transaction.now)
    operation.controls.hurry = True
    operation.wake(transaction.now)
    revision.prune_operation, revision.prune_at = operation.id, transaction.now
    transaction.put(operation)
    return operation


async def release(acceptance: Acceptance) -> Operation:
    view, transaction, record = acceptance.view, acceptance.transaction, acceptance.pool
    if earlier := view.open(Kind.RELEASE):
        await _drop_if_stuck(acceptance, earlier)
        return earlier
    if record.revision_of:
        acceptance.require_ours()
    if not record.revisions:
        acceptance.require_existing()
    acceptance.require_staying()
    acceptance.require_preconditions()
    operation = acceptance.operation(Kind.RELEASE)
    why = f"The pool is being released by operation {operation.id}."
    await queues.cancel_delete(transaction, record, why)
    await _drop_if_stuck(acceptance, operation)
    for earlier in reversed([each for each in view.queue if each.id != operation.dropped]):
        if _has_surge(earlier):  # Only a drain can take that back.
            await request_cancel(transaction, record, earlier, why)
        elif earlier.rollout:
            await queues.drop(transaction, record, earlier, why)
    for revision in record.revisions:
        if revision.state is RevisionState.RETAINED:
            await queues.cancel_prune(transaction, record, revision, why)
    await queues.join(transaction, record, operation)
    return operation


async def _drop_if_stuck(acceptance: Acceptance, release: Operation) -> None:
    """A move with `maxSurge` that has paused on its way back may have none."""
    head = next(iter(acceptance.view.queue), None)
    if head and head.is_paused and head.rollout and head.rollout.undo and head.rollout.move.surge:
        release.dropped = head.id
        acceptance.transaction.put(release)
        why = f"The pool is being released by operation {release.id}."
        await queues.drop(acceptance.transaction, acceptance.pool, head, why)


def _has_surge(operation: Operation) -> bool:
    state = operation.rollout
    is_move = operation.kind in (Kind.REPLACE, Kind.ROLLBACK)
    is_limited = is_move and state and (state.settings.max_surge or state.move.surge)
    return bool(is_limited) or operation.kind is Kind.ROLLING_UPDATE


async def rolling_update(acceptance: Acceptance, request: RollingUpdate) -> Operation:
    require_pool(acceptance)
    acceptance.require_existing()
    acceptance.view.require_serving()
    acceptance.require_room()
    operation = acceptance.operation(Kind.ROLLING_UPDATE, Apply(), rollout=request.rollout)
    settings = request.rollout or RolloutSettings()
    operation.rollout = RolloutState(settings=settings, machines=MachinesState(update=request))
    await queues.join(acceptance.transaction, acceptance.pool, operation)
    return operation


async def require_rollable(access: KubernetesAccess, view: View, request: RollingUpdate) -> None:
    from shared.rollout.inventory import unfit_for_rolling

    surface = view.provider.surface
    if not surface.remove_machines:
        raise no_rolling_updates(surface.title)
    # Behind other work, only the operation's own preflight can tell.
    live = None if view.queue else view.record.observed
    if live and (problem := unfit_for_rolling(surface, live)):
        raise Rejected(409, problem.code, problem.message)
    await require_instances(access, view, request.instances)


async def require_instances(access: KubernetesAccess, view: View, named: list[str] | None) -> None:
    """Raises a 400 for each id that is not a machine of the pool's Active revision."""
    from shared.rollout.inventory import instances, reaching_kubernetes

    if named:
        with reaching_kubernetes():
            nodes = await (await access.of(view.cluster)).nodes()
        check_named(named, await instances(view, nodes), view.pool.active_revision.number)


def check_named(named: Sequence[str], instances: Sequence[Instance], active: int) -> None:
    revisions = {instance.id.lower(): instance.revision for instance in instances}
    outgoing = "is of an outgoing revision, as a new machine there would be; POST prune instead"
    unknown = "is not an instance of this pool"
    reject_fields(
        [
            field_error(
                f"instances[{index}]",
                f"({id}) {outgoing if id.lower() in revisions else unknown}",
            )
            for index, id in enumerate(named)
            if revisions.get(id.lower()) != active
        ]
    )


def no_rolling_updates(provider: str) -> Rejected:
    message = (
        f"{provider} cannot remove one chosen machine. To replace every node, PATCH the pool with "
        '{"rollout": {"force": true}}.'
    )
    return Rejected(400, "OperationNotSupported", message)


def require_pool(acceptance: Acceptance) -> None:
    acceptance.require_ours()
    if not acceptance.pool.revisions:
        acceptance.require_existing()
    acceptance.require_staying()
    acceptance.require_preconditions()


async def shrink(acceptance: Acceptance, request: ShrinkRequest) -> Operation:
    """GET shows the lower count only once it is true: an autoscaler may own it."""
    acceptance.require_ours()
    acceptance.require_existing()
    acceptance.require_staying()
    acceptance.view.require_serving()
    acceptance.require_not_vanishing()
    acceptance.require_preconditions()
    if first := already_asked(acceptance.view, request):
        return acceptance.repeating(first, request.rollout)
    changes = changes_by(acceptance.view, request)
    acceptance.require_room()
    operation = acceptance.operation(Kind.SHRINK, Apply(), changes=changes, rollout=request.rollout)
    if is_accepted(operation.accepted, UNDRAINED):
        operation.goal = plain_shrink(acceptance.view, request)
        operation.window = operation.settings.window
    else:
        state = MachinesState(count=request.count, named=request.instances or [])
        operation.rollout = RolloutState(settings=operation.settings, machines=state)
        operation.disturbs = False  # It can tell once it has chosen its machines.
    await queues.join(acceptance.transaction, acceptance.pool, operation)
    return operation


def plain_shrink(view: View, request: ShrinkRequest) -> Goal:
    """The write that the backend gets, if `Undrained` is accepted."""
    surface, rules = view.provider.surface, view.provider.rules
    size = rules.size_of(view.shown or {"properties": {}})
    if request.instances and surface.remove_machines:
        return surface.remove_machines(request.instances)
    if request.count is None or size.bounds:
        what = "its autoscaler's maximum" if size.bounds else "its count"
        message = f"With {UNDRAINED}, the backend cannot take this shrink. PATCH {what} instead."
        raise Rejected(400, "OperationNotSupported", message)
    return Apply(edits=rules.resize(Size(count=request.count)))


def already_asked(view: View, request: ShrinkRequest) -> Operation | None:
    """A second one would outlive a cancel of the first, and so defeat it."""
    last = next((each for each in reversed(view.queue) if not each.joined), None)
    state = last and last.rollout and not last.controls.cancel and last.rollout.shrink
    asked = request.count, sorted(request.instances or ())
    return last if state and (state.count, sorted(state.named)) == asked else None


def changes_by(view: View, request: ShrinkRequest) -> list[Change]:
    """To the pool that GET shows. Raises `Rejected` for a count that would be an increase."""
    rules, pool = view.provider.rules, view.shown
    assert pool
    size = rules.size_of(pool)
    if request.count is None:
        named = {id.lower() for id in request.instances or ()}
        return count_change(rules, pool, max(0, size.count - len(named)))
    # What an autoscaler has made of the count is only known when the shrink starts.
    if request.count > (most := size.bounds[1] if size.bounds else size.count):
        complaint = f"is above the pool's size of {most}; to grow the pool, PATCH it"
        reject_fields([field_error("count", complaint)])
    return count_change(rules, pool, min(request.count, size.count))


def count_change(rules: Rules, pool: Json, count: int) -> list[Change]:
    before = edited(pool, rules.resize(Size(count=rules.size_of(pool).count)))
    return rules.compare(before, edited(pool, rules.resize(Size(count=count))))


class RetireRequest(Input):
    rollout: RolloutSettings | None = None


async def retire(acceptance: Acceptance, request: RetireRequest) -> Operation:
    acceptance.require_ours()
    acceptance.require_existing()
    acceptance.require_staying()
    acceptance.require_preconditions()
    earlier = acceptance.view.open(Kind.RETIRE)
    if earlier and earlier.rollout and not (earlier.controls.cancel or earlier.rollout.undo):
        return acceptance.repeating(earlier, request.rollout)
    acceptance.view.require_serving()
    acceptance.require_not_vanishing()
    acceptance.require_room()
    operation = acceptance.operation(Kind.RETIRE, Apply(), rollout=request.rollout)
    operation.rollout = RolloutState(settings=request.rollout or RolloutSettings())
    await queues.join(acceptance.transaction, acceptance.pool, operation)
    return operation
