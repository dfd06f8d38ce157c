"""Which operation a POST of rollback becomes."""

from shared.domain.model import Input, Json
from shared.domain.operation.document import Kind, Operation
from shared.domain.operation.goals import Apply
from shared.domain.pool.records import PoolRecord
from shared.domain.rollout.settings import RolloutSettings
from shared.domain.rollout.state import RolloutState
from shared.engine import queues
from shared.engine.accept import Acceptance
from shared.engine.controls import request_cancel
from shared.engine.transaction import Transaction
from shared.rollout.plan.rollback import open_changes, previous_revision, undone_by_rollback
from shared.rollout.requests import require_pool


class RollbackRequest(Input):
    rollout: RolloutSettings | None = None


async def rollback(
    acceptance: Acceptance, request: RollbackRequest, retained: Json | None = None
) -> Operation:
    """`retained` is the pool that it returns to, if that could be read."""
    view, transaction, record = acceptance.view, acceptance.transaction, acceptance.pool
    require_pool(acceptance)
    if earlier := view.open(Kind.ROLLBACK):
        for later in view.queue[view.queue.index(earlier) + 1 :]:
            if later.kind is Kind.RETIRE:
                await _cancel_for(earlier, transaction, record, later)
        return earlier
    changes = undone_by_rollback(view, retained)
    operation = acceptance.operation(
        Kind.ROLLBACK, Apply(), changes=changes, rollout=request.rollout
    )
    settings = request.rollout or record.last_rollout or RolloutSettings()
    operation.rollout = RolloutState(settings=settings)
    if undone := open_changes(view):
        head = view.queue[0]
        # Should the rollout succeed before it sees the order, this then takes it back.
        if head in undone and head.rollout and head.kind is Kind.REPLACE:
            operation.rollout.move.target = record.active_revision.number
            operation.rollout.move.original_removed = head.rollout.move.original_removed
        await queues.join(transaction, record, operation, place=1)
        for each in reversed(undone):
            await _cancel_for(operation, transaction, record, each)
        return operation

    previous = previous_revision(record)
    operation.rollout.move.target, operation.goal = (
        previous.number,
        Apply(edits=previous.differences),
    )
    await queues.cancel_prune(
        transaction, record, previous, f"Operation {operation.id} rolls back to it."
    )
    await queues.join(transaction, record, operation, place=1 if view.queue else 0)
    return operation


async def _cancel_for(
    rollback: Operation, transaction: Transaction, record: PoolRecord, undone: Operation
) -> None:
    await request_cancel(transaction, record, undone, f"Rolled back by operation {rollback.id}.")
