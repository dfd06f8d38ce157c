"""The ways out. A DELETE and a release drop a rollout where it stands, and undo none of its steps.

A release makes every revision an ordinary pool under its backend name. If either fails, the pool
that served before serves again.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from shared.domain.operation.document import Kind, Operation
from shared.domain.operation.next_move import Attempt, await_idle
from shared.domain.operation.outcomes import GO_ON, Ending, Outcome, Wait, succeeded
from shared.domain.pace import FRESH_FOR
from shared.domain.pool.backend import Observed, Size
from shared.domain.pool.records import (
    CLUSTER_RECORD,
    ClusterRecord,
    PoolRecord,
    Record,
    Revision,
    RevisionState,
)
from shared.domain.rollout.state import MachinesState, MoveState, RolloutState
from shared.engine import queues
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.procedures import forget_pool, forget_revision
from shared.engine.sizes import size_now
from shared.engine.step import Step
from shared.engine.transaction import Transaction
from shared.kubernetes.errors import KubernetesUnavailable
from shared.rollout.reconcile import CLOSING, is_not_ours, reconcile, regrow
from shared.rollout.run import Run
from shared.rollout.uncordon import await_removal, is_being_removed, open_nodes


async def release(access: KubernetesAccess, step: Step) -> Outcome:
    return await _with_kubernetes(Run(step, access), _release)


async def restore(access: KubernetesAccess, step: Step) -> Outcome:
    """Of a pool whose rollout was dropped. It does what it can, and says what it could not."""
    return await _with_kubernetes(Run(step, access), _restore)


async def restore_ahead_of_release(access: KubernetesAccess, step: Step) -> Wait | None:
    """A write that was queued behind the dropped rollout must meet the pool that its caller saw."""
    run = Run(step, access)
    if step.pool.has_loose_ends and any(each.kind is Kind.RELEASE for each in await run.queue()):
        outcome = await _with_kubernetes(run, _restore)
        return outcome if isinstance(outcome, Wait) else None
    return None


async def _with_kubernetes(run: Run, work: Callable[[Run], Awaitable[Outcome]]) -> Outcome:
    try:
        return await work(run)
    except KubernetesUnavailable as error:
        return run.await_kubernetes(error)


async def _restore(run: Run) -> Outcome:
    record = run.step.pool
    live = await run.read_active()
    is_staying = live is not None and not is_being_removed(run, live)
    incoming = [r for r in record.revisions if r.state is RevisionState.INCOMING]
    if is_staying and (way_back := await _way_back(run, incoming)):
        return await _leave_to_rollback(run, way_back)
    for revision in [*([record.active_revision] if record.is_mid_move else []), *incoming]:
        # No revision is closed to pods that have no other to go to.
        is_to_try = is_staying and revision.name not in run.operation.not_put_back
        if is_to_try and live and revision.state is RevisionState.INCOMING:
            is_to_try = not await _stays_short(run, live)
        if is_to_try and (waiting := await _put_back(run, revision)):
            return waiting
        if revision.state is RevisionState.INCOMING:
            run.edit_revision(revision.number, state=RevisionState.RETAINED)
        elif revision.name not in run.operation.not_put_back:  # Or it is kept for a release.
            run.step.edit_record(lambda record: record.want_size(None))
    for revision in record.revisions:
        if revision.is_unowned:  # It gets its prune as this operation leaves the queue.
            run.edit_revision(revision.number, prune_at=run.step.now)
    return succeeded()


async def _way_back(run: Run, incoming: list[Revision]) -> RolloutState | None:
    """Of a move that had deleted machines under `maxSurge`: to regrow at once would exceed that."""
    delete, active = run.operation, run.step.pool.active_revision
    if not (delete.kind is Kind.DELETE and delete.dropped and incoming):
        return None
    if incoming[0].name in run.step.taken:
        delete.dropped = None  # A pool whose deletion has begun gives up no single machine.
        return None
    dropped = await run.step.services.store.read(Operation, delete.partition, delete.dropped)
    state = dropped.rollout if dropped else None
    if not (state and (surge := state.move.surge) and surge.has_removed):
        return None
    if (live := await run.read_staying(incoming[0])) is None:
        return None
    left = (await size_now(run.step, live)).count
    if state.move.target != active.number:
        surge = surge.reversed(left)
    move = MoveState(
        source=incoming[0].number,
        target=active.number,
        is_returning=True,
        has_cordoned=True,
        surge=surge.model_copy(update={"left": left, "batch": [], "removing": []}),
    )
    return RolloutState(settings=state.settings, move=move, undo=Ending.of(succeeded()))


async def _leave_to_rollback(run: Run, way_back: RolloutState) -> Outcome:
    """Until that has moved the pods, it takes both revisions to hold them."""
    delete, record = run.operation, run.step.pool
    for revision in record.revisions:
        if not revision.state.is_retired and (waiting := await open_nodes(run, revision, *CLOSING)):
            return waiting

    async def follow_up(transaction: Transaction, record: Record) -> None:
        if all(each.follows != delete.id for each in await transaction.queue_of(record)):
            rollback = queues.follow_up(transaction, delete, Kind.ROLLBACK, way_back)
            rollback.note(transaction.now, "accepted", f"It takes back operation {delete.dropped}.")
            await queues.join(transaction, record, rollback)

    run.step.amend(follow_up)
    return succeeded()


async def _stays_short(run: Run, active: Observed) -> bool:
    """It has given up machines under `maxSurge`, and could not have them again."""
    wanted = run.step.pool.active_revision.size
    if wanted is None or active.name not in run.operation.not_put_back:
        return False
    return (await size_now(run.step, active)).count < wanted.count


async def _put_back(run: Run, revision: Revision) -> Wait | None:
    outcome = await regrow(run, revision) if revision.state is RevisionState.ACTIVE else None
    outcome = outcome or await reconcile(run, revision)
    if isinstance(outcome, Wait):
        return outcome
    live = run.step.seen.get(revision.name)
    if outcome and not is_not_ours(outcome):
        run.operation.not_put_back = [*run.operation.not_put_back, revision.name]
        run.note(f"{revision.name} could not be put back; a release tries again. {outcome.error}")
    elif live and revision.state is RevisionState.INCOMING:
        return await_idle(live) if live.state.is_moving else None  # More nodes may yet join.
    if live and revision.size and revision.state is RevisionState.ACTIVE:
        has, wanted = run.rules.size_of(live.body), revision.size
        # Bounds that the backend has refused stay on the record, which a shrink would overwrite.
        if has.count > wanted.count and bool(has.bounds) == bool(wanted.bounds):
            run.step.amend(partial(_shrink_any_surge, run.operation, wanted))
    return None


async def _shrink_any_surge(
    delete: Operation, size: Size, transaction: Transaction, record: Record
) -> None:
    """Only a drain can take back what a dropped rolling update had added."""
    dropped = await transaction.find(Operation, delete.dropped) if delete.dropped else None
    if dropped and dropped.kind is Kind.ROLLING_UPDATE and dropped.rollout:
        settings = dropped.rollout.settings.model_copy(update={"pause_after_canary": False})
        machines = MachinesState(count=size.count, bounds=size.bounds)
        state = RolloutState(settings=settings, machines=machines)
        shrink = queues.follow_up(transaction, delete, Kind.SHRINK, state)
        shrink.note(transaction.now, "accepted", f"It takes back operation {dropped.id}'s surge.")
        await queues.join(transaction, record, shrink)


async def _release(run: Run) -> Outcome:
    step, record = run.step, run.step.pool
    if waiting := await _stop_prunes(run):
        return waiting
    # With no revisions, the marks are of a deployment that has lost its record.
    is_marked = record.observed and record.observed.mark
    for revision in record.revisions or ([record.active_revision] if is_marked else []):
        outcome = await reconcile(run, revision)
        if outcome and not is_not_ours(outcome):
            return outcome

    public_name = record.name.lower()
    step.seen[public_name] = await step.provider.backend.read_pool(step.cluster, public_name)
    # Nothing that can fail may follow, or the pool would be released with its release still open.
    for revision in record.revisions:
        forget_revision(step, revision)
    step.amend(forget_pool)
    step.amend(_list_afresh)
    return succeeded()


async def _stop_prunes(run: Run) -> Wait | None:
    """One whose DELETE has been sent cannot be stopped, so it is waited for."""
    step, judged = run.step, run.step.pool.revisions
    for revision in (revision for revision in judged if revision.state.is_retired):
        live = await run.read(run.backend_pool(revision))
        is_pruned = live is None and revision.prune_operation and revision.name in step.attempts
        if is_pruned or (live and is_being_removed(run, live)):
            return await_removal(revision.name)
    if not any(revision.prune_operation for revision in judged):
        return None
    copies = [revision.model_copy() for revision in judged]
    step.amend(partial(_cancel_prunes, copies, dict(step.attempts)))
    return GO_ON


async def _cancel_prunes(
    judged: list[Revision], attempts: dict[str, Attempt], transaction: Transaction, record: Record
) -> None:
    assert isinstance(record, PoolRecord)
    for revision in record.revisions:
        # Or else its prune has moved on since we looked.
        if revision in judged and record.attempts.get(revision.name) == attempts.get(revision.name):
            await queues.cancel_prune(transaction, record, revision, "The pool is being released.")


async def _list_afresh(transaction: Transaction, record: Record) -> None:
    cluster = await transaction.get(ClusterRecord, CLUSTER_RECORD)
    cluster.pools_listed_at = transaction.now - 2 * FRESH_FOR
    transaction.put(cluster)
