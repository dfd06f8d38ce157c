"""A size increase waits for no rollout, no window, no gate and no approval.

Behind a running rollout it goes next, and the rollout applies it. Otherwise it goes ahead of the
first operation that would hold it up.
"""

from collections.abc import Sequence
from dataclasses import replace

from shared.domain.model import Json
from shared.domain.operation.document import Kind, Operation
from shared.domain.operation.goals import Apply
from shared.domain.operation.outcomes import WaitCode, canceled
from shared.domain.pool.backend import Change, Effect
from shared.domain.pool.edits import Edit, edited
from shared.domain.pool.records import Record
from shared.domain.rollout.settings import RolloutSettings
from shared.engine import queues
from shared.engine.accept import Acceptance
from shared.engine.approval import will_await_approval
from shared.engine.controls import request_cancel
from shared.engine.views import View
from shared.providers.protocol import size_edits


def is_increase(
    view: View, edits: Sequence[Edit], after: Json, changes: Sequence[Change], kind: Kind
) -> bool:
    rules = view.provider.rules
    only_resizes = kind is Kind.UPDATE and all(c.effect is Effect.RESIZE for c in changes)
    if not (only_resizes and view.shown):
        return False
    size, before = rules.size_of(after), rules.size_of(view.shown)
    # GET does not show a shrink beforehand, so the size that it shows is an increase too.
    is_shrinking = any(e.rollout and e.rollout.shrink and not e.edits for e in view.queue)
    holds_size = is_shrinking and size == before and not size.bounds and size_edits(rules, edits)
    return bool(size.exceeds(before) or holds_size)


def would_hold_up(record: Record, operation: Operation, *, unapproved: bool = False) -> bool:
    awaits_window = operation.window and operation.kind is not Kind.CREATE
    is_held = awaits_window or operation.gates.records or operation.needs_a_person or unapproved
    return bool(operation.rollout or (is_held and not record.attempts_for(operation.id)))


async def overtake(
    acceptance: Acceptance,
    after: Json,
    changes: Sequence[Change],
    kind: Kind,
    rollout: RolloutSettings | None,
) -> Operation | None:
    """Accept an increase, or return None if nothing is in its way."""
    view, transaction, rules = (
        acceptance.view,
        acceptance.transaction,
        acceptance.view.provider.rules,
    )
    holding = (
        place
        for place, each in enumerate(view.queue)
        if would_hold_up(
            view.record, each, unapproved=will_await_approval(transaction.services, view, place)
        )
    )
    if (place := next(holding, None)) is None:
        return None
    size, head = rules.size_of(after), view.queue[0]
    goal = Apply(edits=rules.resize(size))
    operation = acceptance.operation(kind, goal, changes=changes, rollout=rollout, is_increase=True)
    # Only a queued decrease can make it look higher than it is, and a decrease waits its turn.
    if head.rollout and head.rollout.shrink:  # GET shows what a write has stated.
        ahead = [head.model_copy(update={"goal": Apply()})]
    else:
        ahead = [head] if head.rollout else view.queue[:place]
    ahead += [each for each in view.queue if each.overtakes and head.rollout]
    reached = rules.size_of(replace(view, queue=ahead).shown or after)
    is_same = (size.bounds or size.count) == (reached.bounds or reached.count)
    goes_ahead = is_same or size.exceeds(reached)
    operation.overtakes = goes_ahead and head.rollout is not None
    behind = view.queue[1 if head.rollout else place :]
    superseded = [each for each in behind if operation.overtakes or not each.overtakes]
    if operation.overtakes:
        reason = f"Operation {head.id} is about to apply this size."
        operation.wait_for(transaction.now, WaitCode.QUEUED, reason)
        head.wake(transaction.now)
        transaction.put(head)
    why = f"Operation {operation.id} superseded its size."
    for queued in superseded:
        # One that asks for the same will bring it sooner than this does from the back.
        if goes_ahead or rules.size_of(edited(after, queued.edits)) != size:
            await _supersede_size(acceptance, queued, why)
    place = 1 if operation.overtakes else place
    await queues.join(transaction, view.record, operation, place if goes_ahead else None)
    least = size.bounds[0] if size.bounds else size.count
    for earlier in view.queue if goes_ahead else ():
        shrink = earlier.rollout.shrink if earlier.rollout and earlier.is_open else None
        if shrink and (earlier.edits or (shrink.count is not None and shrink.count < least)):
            await request_cancel(transaction, view.record, earlier, why)
    return operation


async def _supersede_size(acceptance: Acceptance, queued: Operation, why: str) -> None:
    view, transaction = acceptance.view, acceptance.transaction
    if not (queued.is_open and isinstance(goal := queued.goal, Apply)):
        return
    if not (sizes := size_edits(view.provider.rules, goal.edits)):
        return
    goal.edits, goal.superseded_size = [edit for edit in goal.edits if edit not in sizes], sizes
    if goal.edits or queued.rollout:
        queued.has_lost_size = True
        queued.note(transaction.now, "superseded", why)
        if queued.due_at:  # It only awaits its window, and a running step has the old goal.
            queued.start_afresh(transaction.now)
        transaction.put(queued)
    else:
        await queues.end(transaction, view.record, queued, canceled(why))
