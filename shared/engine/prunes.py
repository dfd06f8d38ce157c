"""Scheduling a revision's prune. It stands in no queue, so it holds up no other operation."""

from datetime import datetime

from shared.domain.model import timestamp
from shared.domain.operations import Controls, Kind, Operation, Phase
from shared.domain.outcomes import Status
from shared.domain.records import PoolRecord, Revision
from shared.domain.requests import AcceptedRequest
from shared.domain.rollout_settings import RolloutSettings
from shared.domain.rollout_state import MoveState, RolloutState
from shared.domain.waits import WaitCode
from shared.engine.transaction import Transaction

DISPLACE_PRUNES = (Kind.ROLLBACK, Kind.DELETE, Kind.RELEASE)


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
    prune = Operation(
        id=transaction.services.new_id(),
        partition=by.partition,
        cluster_id=by.cluster_id,
        resource_id=by.resource_id,
        pool=by.pool,
        requested_by=by.requested_by,
        correlation_id=by.correlation_id,
        request=by.request and AcceptedRequest(method=by.request.method, reason=by.request.reason),
        kind=Kind.PRUNE,
        start_time=transaction.now,
        status=Status.SCHEDULED,
        phase=Phase.SCHEDULED,
        due_at=due,
        controls=Controls(hurry=hurry),
        waiting_code=WaitCode.RETAINED,
        waiting_for=f"{revision.name} is retained until {timestamp(due)}.",
        rollout=RolloutState(settings=settings, move=MoveState(source=revision.number)),
    )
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
    if not owed or any(op.kind in DISPLACE_PRUNES for op in await transaction.queue_of(record)):
        return
    settings = record.last_rollout or RolloutSettings()
    for revision in owed:
        due = max(revision.prune_at or transaction.now, transaction.now)
        schedule_prune(transaction, record, revision, by=ended, due=due, settings=settings)
