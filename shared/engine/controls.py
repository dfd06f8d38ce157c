"""Cancel, pause and resume. They only set an operation's controls: its own step obeys them."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime

from shared.domain.callers import Caller
from shared.domain.ids import ClusterId
from shared.domain.model import Input
from shared.domain.operation.document import Kind, Operation, OperationKey
from shared.domain.operation.outcomes import Status, WaitCode, canceled
from shared.domain.operation.request import with_reason
from shared.domain.pool.records import PoolRecord, Record
from shared.domain.problems import conflict, not_found
from shared.domain.rollout.consent import MOST_ACCEPTED, UNDRAINED, Accepted, is_accepted
from shared.engine import queues
from shared.engine.services import Services
from shared.engine.transaction import Transaction, transact

Control = Callable[[Transaction, Operation, Caller], Awaitable[None]]


class ResumeRequest(Input):
    accept: Accepted = []


async def give(
    services: Services, key: OperationKey, control: Control, caller: Caller
) -> Operation:
    async def change(transaction: Transaction) -> Operation:
        operation = await transaction.find(Operation, key.id)
        if operation is None:
            raise not_found(f"Operation {key.id}")
        if operation.status.is_terminal:
            raise conflict(f"The operation has already ended as {operation.status}.")
        await control(transaction, operation, caller)
        return operation

    return await transact(services, key.partition, change)


async def cancel(
    transaction: Transaction, operation: Operation, caller: Caller, reason: str | None = None
) -> None:
    record = await transaction.record_of(operation)
    now, attempts = transaction.now, record.attempts_for(operation.id)
    is_removal = operation.kind is Kind.DELETE and any(each.do == "remove" for each in attempts)
    if any(a.is_under_way(now) for a in attempts) and (is_removal or not operation.rollout):
        if await _carrying_out(transaction, record, operation):
            raise conflict("The size has been sent, and cannot be taken back. Wait for it to end.")
        surface = transaction.services.provider_of(ClusterId.parse(operation.cluster_id)).surface
        if (
            operation.kind in (Kind.DELETE, Kind.ABORT, Kind.UPDATE_CLUSTER)
            or not surface.can_abort
        ):
            raise conflict(
                f"The {operation.kind} has been sent, and {surface.title} cannot take it back. "
                "Wait for it to end."
            )
    is_too_late = operation.status is Status.IN_PROGRESS and operation.is_past_return
    if is_too_late or (operation.kind is not Kind.DELETE and _has_dropped(operation, record, now)):
        raise conflict(f"The {operation.kind} has gone too far to be undone. Wait for it to end.")
    why = with_reason(f"Canceled by {caller.name}.", reason)
    await request_cancel(transaction, record, operation, why)


def _has_dropped(operation: Operation, record: Record, now: datetime) -> bool:
    """These drop what runs where it stands, and nothing else would put the pool in order."""
    if (
        operation.kind not in (Kind.DELETE, Kind.RELEASE, Kind.ADOPT)
        or operation.id not in record.queue
    ):
        return False
    is_loose = isinstance(record, PoolRecord) and record.has_loose_ends
    is_awaited = record.queue[0] != operation.id and operation.kind is Kind.DELETE
    return is_loose or is_awaited or any(each.in_doubt(now) for each in record.attempts.values())


async def request_cancel(
    transaction: Transaction, record: Record, operation: Operation, why: str
) -> None:
    if operation.controls.cancel and not operation.is_paused:
        return
    untouched = operation.status is not Status.IN_PROGRESS or not (
        record.attempts_for(operation.id) or operation.rollout or operation.ending
    )
    owes_a_way_back = (operation.rollout and operation.rollout.undo) or (
        operation.kind is Kind.DELETE and _has_dropped(operation, record, transaction.now)
    )
    if untouched and not owes_a_way_back:
        # A running step saves its intent before it sends anything, and will then find this.
        if isinstance(record, PoolRecord):
            record.forget_prune(operation.id)
        if head := await _carrying_out(transaction, record, operation):
            head.wake(transaction.now)
            transaction.put(head)
        await queues.end(transaction, record, operation, canceled(why))
        return
    operation.controls.cancel = why
    if operation.needs_a_person:
        operation.unpause(transaction.now)
    operation.note(transaction.now, "cancel", why)
    if operation.id not in record.queue[1:]:
        operation.wake(transaction.now)
    transaction.put(operation)


async def _carrying_out(
    transaction: Transaction, record: Record, operation: Operation
) -> Operation | None:
    """For an increase: the rollout that it has overtaken, whose steps send it."""
    is_behind = operation.overtakes and operation.id in record.queue[1:]
    return await transaction.get(Operation, record.queue[0]) if is_behind else None


async def pause(
    transaction: Transaction, operation: Operation, caller: Caller, reason: str | None = None
) -> None:
    if operation.rollout is None:
        raise conflict(
            f"Only an operation that moves pods can pause, and this is a plain {operation.kind}."
        )
    if operation.is_paused:
        raise conflict("The operation is already paused.")
    operation.controls.paused = True
    why = with_reason(f"Paused by {caller.name}; resume or cancel it.", reason)
    operation.say_paused(transaction.now, WaitCode.PAUSED, why)
    operation.wake_if_running(transaction.now)
    transaction.put(operation)


async def resume(
    transaction: Transaction,
    operation: Operation,
    caller: Caller,
    reason: str | None = None,
    accept: Sequence[str] = (),
) -> None:
    """With `accept` it also reaches an operation that only waits, so that it need wait no more."""
    if not (operation.is_paused or accept):
        waits = operation.waiting_code is WaitCode.APPROVAL
        raise conflict(
            "It waits for approve, not resume." if waits else "The operation is not paused."
        )
    if accept:
        add_consent(operation, accept)
    if operation.is_paused:
        operation.unpause(transaction.now)
    accepting = f", accepting {', '.join(accept)}" if accept else ""
    why = with_reason(f"Resumed by {caller.name}{accepting}.", reason)
    operation.note(transaction.now, "resumed", why)
    operation.wake_if_running(transaction.now)
    transaction.put(operation)


def add_consent(operation: Operation, accept: Sequence[str]) -> None:
    if is_accepted(accept, UNDRAINED):
        raise conflict(f"{UNDRAINED} comes with a request. Cancel this one, and send it again.")
    if operation.rollout is None:
        raise conflict(f"This is a plain {operation.kind}, which has no blockers to accept.")
    if (
        len({*operation.rollout.settings.accept, *operation.controls.accept, *accept})
        > MOST_ACCEPTED
    ):
        raise conflict(
            f"An operation can accept {MOST_ACCEPTED} blockers; accept a code without its object."
        )
    operation.controls.accept = list(dict.fromkeys([*operation.controls.accept, *accept]))
