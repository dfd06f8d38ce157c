"""Which operation a POST of rollback becomes."""

from pydantic import Field

from shared.domain.model import Input, Json
from shared.domain.operation.document import Kind, Operation
from shared.domain.operation.goals import Apply
from shared.domain.pool.records import PoolRecord
from shared.domain.problems import field_error, reject_fields
from shared.domain.rollout.settings import RolloutSettings
from shared.domain.rollout.state import RolloutState
from shared.engine import queues
from shared.engine.accept import Acceptance
from shared.engine.controls import request_cancel
from shared.rollout.plan.rollback import Course, course_of, undone_by_rollback
from shared.rollout.requests import require_pool


class RollbackRequest(Input):
    revision: int | None = Field(
        default=None, description="A retained one to go to. A newer one is a change like any other."
    )
    rollout: RolloutSettings | None = None


async def rollback(
    acceptance: Acceptance, request: RollbackRequest, retained: Json | None = None
) -> Operation:
    """`retained` is the pool that it returns to, if that could be read."""
    view, transaction, record = acceptance.view, acceptance.transaction, acceptance.pool
    require_pool(acceptance)
    course = course_of(view, request.revision)
    if course.repeats:
        operation = course.repeats
    elif course.needless:
        operation = await _nothing(acceptance, course.needless)
    else:
        operation = _move(acceptance, request, course, retained)
        if kept := course.target and record.revision(course.target.number):
            why = f"Operation {operation.id} rolls back to it."
            await queues.cancel_prune(transaction, record, kept, why)
        place = None if course.is_forward else min(1, len(view.queue))
        await queues.join(transaction, record, operation, place)
    for each in reversed(course.cancels):
        await request_cancel(transaction, record, each, f"Rolled back by operation {operation.id}.")
    return operation


async def _nothing(acceptance: Acceptance, why: str) -> Operation:
    """It has no goal. It still takes its turn, to see that the pool is there."""
    view, transaction = acceptance.view, acceptance.transaction
    if earlier := view.open(Kind.ROLLBACK):
        return earlier
    operation = acceptance.operation(Kind.ROLLBACK)
    operation.rollout = RolloutState()
    operation.note(transaction.now, "note", why)
    await queues.join(transaction, view.record, operation, min(1, len(view.queue)))
    return operation


def _move(
    acceptance: Acceptance, request: RollbackRequest, course: Course, retained: Json | None
) -> Operation:
    view, record, target = acceptance.view, acceptance.pool, course.target
    changes = undone_by_rollback(view, course, retained)
    edits = target.differences if target else []
    if target and retained and request.revision:  # Its differences may be from a third revision.
        edits = [change.as_edit() for change in changes]
    if course.is_forward:
        acceptance.require_room()
    kind = Kind.REPLACE if course.is_forward else Kind.ROLLBACK
    operation = acceptance.operation(
        kind, Apply(edits=edits), changes=changes, rollout=request.rollout
    )
    settings = settings_for(record, course, request.rollout)
    state = operation.rollout = RolloutState(settings=settings, reuses_revision=course.is_forward)
    head = view.queue[0] if view.queue else None
    if target:
        state.move.target = target.number
    elif head and head in course.cancels and head.rollout and head.kind is Kind.REPLACE:
        # Should the rollout succeed before it sees the order, this then takes it back.
        state.move.target = record.active_revision.number
        state.move.original_removed = head.rollout.move.original_removed
    return operation


def settings_for(
    record: PoolRecord, course: Course, stated: RolloutSettings | None
) -> RolloutSettings:
    """A change inherits no earlier consent."""
    if course.is_forward and stated and stated.keep_name:
        reject_fields([field_error("rollout.keepName", "cannot be used with a retained revision")])
    return stated or (not course.is_forward and record.last_rollout) or RolloutSettings()
