"""Each pool's queue. Only its head is ever due, which is what keeps a pool's writes in order."""

from datetime import datetime

from shared.domain.model import timestamp
from shared.domain.operation.document import Kind, Operation, Phase
from shared.domain.operation.outcomes import Ending, Finish, Status, WaitCode, canceled, succeeded
from shared.domain.operation.request import AcceptedRequest
from shared.domain.pool.records import PoolRecord, Record, Revision
from shared.domain.rollout.settings import RolloutSettings
from shared.domain.rollout.state import MoveState, RolloutState
from shared.engine.transaction import Transaction


async def join(
    transaction: Transaction, record: Record, operation: Operation, place: int | None = None
) -> None:
    place = len(record.queue) if place is None else place
    record.queue.insert(place, operation.id)
    transaction.put(record, operation)
    await _tell(transaction, record, place)
    await _tell(transaction, record, place + 1)


async def leave(transaction: Transaction, record: Record, operation: Operation) -> None:
    transaction.put(record, operation)
    if isinstance(record, PoolRecord) and record.deleting == operation.id:
        record.deleting = None
    elif isinstance(record, PoolRecord) and operation.status is Status.SUCCEEDED:
        await _end_delete_with_its_pool(transaction, record, operation)
    if operation.id in record.queue:
        place = record.queue.index(operation.id)
        del record.queue[place]
        await _end_joined(transaction, record, operation, place)
        if operation.is_increase and operation.status is Status.SUCCEEDED:
            await _tell_overtaken(transaction, record, operation)
        await _tell(transaction, record, place)
        if isinstance(record, PoolRecord):
            if (is_undone := operation.leaves_change_undone(operation.status)) is not None:
                record.has_gone_back = is_undone
            await restore_prunes(transaction, record, operation)


async def end(
    transaction: Transaction, record: Record, operation: Operation, outcome: Finish
) -> None:
    """Finish an operation from outside its own step."""
    if operation.status is Status.IN_PROGRESS:
        record.observed_at = None  # It may have changed the pool.
    operation.finish(transaction.now, outcome)
    await leave(transaction, record, operation)


async def abandon(transaction: Transaction, record: Record, operation: Operation, why: str) -> None:
    """Cancel with nothing undone. Whatever comes next inherits its attempts."""
    transaction.hand_over(operation, record)
    operation.goal = None  # Twenty full requests would not fit in one batch.
    ending = operation.ending.finish if operation.ending else canceled(why)
    await end(transaction, record, operation, ending)


async def drop(transaction: Transaction, record: Record, operation: Operation, why: str) -> None:
    """Abandon it, once a running step has let go: that may yet mark a Node, after what follows."""
    if not (operation.rollout and operation.lease):
        await abandon(transaction, record, operation, why)
        return
    operation.controls.cancel, operation.controls.abandon = why, True
    operation.wake(transaction.now)
    transaction.put(operation)


async def take_over(transaction: Transaction, record: PoolRecord, delete: Operation) -> None:
    """A DELETE that has passed its checks drops all other work on the pool."""
    queue, record.deleting = await transaction.queue_of(record), None
    delete.dropped = (queue[0].dropped or queue[0].id) if queue else None
    why = f"The pool is being deleted by operation {delete.id}."
    for earlier in reversed(queue):
        await drop(transaction, record, earlier, why)
    for revision in record.revisions:
        await cancel_prune(transaction, record, revision, why)
    await join(transaction, record, delete)


async def cancel_delete(transaction: Transaction, record: PoolRecord, why: str) -> None:
    """The one that stands beside the queue, if any. It has changed nothing."""
    if record.deleting:
        await abandon(transaction, record, await transaction.get(Operation, record.deleting), why)


async def _end_delete_with_its_pool(
    transaction: Transaction, record: PoolRecord, ended: Operation
) -> None:
    """One that stayed beside the queue would strike the next pool of that name."""
    is_gone = ended.kind in (Kind.DELETE, Kind.PRUNE) and not (record.revisions or record.observed)
    if ended.kind is Kind.RELEASE:
        await cancel_delete(transaction, record, f"Operation {ended.id} has released the pool.")
    elif is_gone and record.deleting:
        delete = await transaction.get(Operation, record.deleting)
        delete.note(transaction.now, "note", f"Operation {ended.id} has deleted the pool.")
        await end(transaction, record, delete, succeeded())


async def cancel_prune(
    transaction: Transaction, record: PoolRecord, revision: Revision, why: str
) -> None:
    """Should whatever displaces it end with the revision still there, it is scheduled again."""
    if revision.prune_operation:
        prune = await transaction.get(Operation, revision.prune_operation)
        revision.prune_operation = None
        transaction.put(record)
        if prune.rollout and prune.rollout.may_have_released:
            _leave_to_give_back(transaction, record, prune, why)
        else:
            await abandon(transaction, record, prune, why)


def _leave_to_give_back(
    transaction: Transaction, record: Record, prune: Operation, why: str
) -> None:
    """What displaces it may be queued for long, so it stays open to give its released pods back.

    A running step loses its lease, and with an ending stored no later one does any other work.
    """
    assert prune.rollout
    transaction.hand_over(prune, record)
    prune.ending = prune.ending or Ending.of(canceled(why))
    prune.controls.cancel, prune.lease, prune.rollout.turn = why, None, None
    prune.progress_at = prune.waiting_since = None
    prune.unpause(transaction.now)
    prune.note(transaction.now, "cancel", why)
    prune.wake(transaction.now)
    transaction.put(prune)


async def _end_joined(
    transaction: Transaction, record: Record, ended: Operation, place: int
) -> None:
    """What only restated an operation succeeds with the last of them, and fails with any."""
    for id in record.queue[place:]:
        operation = await transaction.get(Operation, id)
        is_owed = any(other in record.queue for other in operation.joined)
        if ended.id in operation.joined and ended.has_lost_size and operation.joins_for_size:
            why = f"An increase superseded the size of operation {ended.id}, which this restates."
            await end(transaction, record, operation, canceled(why))
        elif ended.id in operation.joined and not (ended.status is Status.SUCCEEDED and is_owed):
            operation.note(transaction.now, "note", f"It ends as operation {ended.id} has.")
            await end(transaction, record, operation, Finish(ended.status, ended.error))


async def _tell_overtaken(transaction: Transaction, record: Record, increase: Operation) -> None:
    """What was asked for earlier, and ends later, must not take the increase back."""
    for operation in await transaction.queue_of(record):
        if operation.rollout and operation.start_time <= increase.start_time:
            operation.rollout.keeps_size = True
            transaction.put(operation)
        elif operation.kind is Kind.DELETE_MACHINES and operation.start_time <= increase.start_time:
            operation.was_overtaken = True
            transaction.put(operation)


async def _tell(transaction: Transaction, record: Record, place: int) -> None:
    """Let the operation at `place` know what is now ahead of it."""
    if place >= len(record.queue):
        return
    operation = await transaction.get(Operation, record.queue[place])
    if place == 0:
        operation.await_worker()
        operation.wake(transaction.now)
    elif not (operation.overtakes or operation.joined):
        if operation.due_at:  # An increase has gone ahead while it awaited its window.
            operation.start_afresh(None)
        ahead = await transaction.get(Operation, record.queue[place - 1])
        operation.wait_for(
            transaction.now, WaitCode.QUEUED, f"Queued behind operation {ahead.id} ({ahead.kind})."
        )
    transaction.put(operation)


def _displaces_prunes(operation: Operation) -> bool:
    reuses_revision = operation.rollout is not None and operation.rollout.reuses_revision
    return reuses_revision or operation.kind in (Kind.ROLLBACK, Kind.DELETE, Kind.RELEASE)


def follow_up(
    transaction: Transaction, by: Operation, kind: Kind, state: RolloutState
) -> Operation:
    """An operation that nobody asked for, in the name of the one that makes it necessary."""
    return Operation(
        id=transaction.services.new_id(),
        partition=by.partition,
        cluster_id=by.cluster_id,
        resource_id=by.resource_id,
        pool=by.pool,
        requested_by=by.requested_by,
        correlation_id=by.correlation_id,
        request=by.request and AcceptedRequest(method=by.request.method, reason=by.request.reason),
        kind=kind,
        start_time=transaction.now,
        rollout=state,
        follows=by.id,
    )


def schedule_prune(
    transaction: Transaction,
    record: PoolRecord,
    revision: Revision,
    *,
    by: Operation,
    due: datetime,
    settings: RolloutSettings,
    hurry: bool = False,
) -> None:
    state = RolloutState(settings=settings, move=MoveState(source=revision.number))
    prune = follow_up(transaction, by, Kind.PRUNE, state)
    prune.status, prune.phase, prune.due_at = Status.SCHEDULED, Phase.SCHEDULED, due
    prune.controls.hurry, prune.waiting_code = hurry, WaitCode.RETAINED
    prune.waiting_for = f"{revision.name} is retained until {timestamp(due)}."
    prune.note(transaction.now, "accepted", f"Scheduled by operation {by.id}.")
    revision.prune_at, revision.prune_operation = due, prune.id
    transaction.put(record, prune)


async def restore_prunes(transaction: Transaction, record: PoolRecord, ended: Operation) -> None:
    """An operation that canceled a prune, and then left its revision as it was, owes a new one."""
    owed = [
        revision
        for revision in record.revisions
        if revision.state.is_retired and revision.prune_at and not revision.prune_operation
    ]
    if not owed or any(map(_displaces_prunes, await transaction.queue_of(record))):
        return
    settings = record.last_rollout or RolloutSettings()
    for revision in owed:
        due = max(revision.prune_at or transaction.now, transaction.now)
        schedule_prune(transaction, record, revision, by=ended, due=due, settings=settings)
