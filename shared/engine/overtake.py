"""A size increase does not wait for a rollout: it goes next, and the rollout applies it."""

from collections.abc import Sequence
from dataclasses import replace

from shared.domain.goals import Apply
from shared.domain.model import Json
from shared.domain.operations import Kind, Operation
from shared.domain.outcomes import canceled
from shared.domain.pools import Change, Effect
from shared.domain.rollout_settings import RolloutSettings
from shared.domain.waits import WaitCode
from shared.engine import queues
from shared.engine.accept import Acceptance


async def overtake(
    acceptance: Acceptance,
    after: Json,
    changes: Sequence[Change],
    kind: Kind,
    rollout: RolloutSettings | None,
) -> Operation | None:
    """Accept the write as such an increase, or return None if it is not one."""
    view, transaction = acceptance.view, acceptance.transaction
    rules, head = view.provider.rules, next(iter(view.queue), None)
    if not (head and head.rollout and view.shown and kind is Kind.UPDATE):
        return None
    size = rules.size_of(after)
    only_resizes = all(change.effect is Effect.RESIZE for change in changes)
    if not (only_resizes and size.exceeds(rules.size_of(view.shown))):
        return None

    operation = acceptance.operation(
        kind, Apply(edits=rules.resize(size)), changes=changes, rollout=rollout
    )
    # Only a queued decrease can make it look higher than it is, and a decrease waits its turn.
    under_way = replace(view, queue=[head, *(each for each in view.queue if each.overtakes)])
    ahead = rules.size_of(under_way.shown or view.shown)
    is_same = (size.bounds or size.count) == (ahead.bounds or ahead.count)
    operation.overtakes = is_same or size.exceeds(ahead)
    await _supersede_sizes(acceptance, operation)
    if not operation.overtakes:
        await queues.join(transaction, view.record, operation)
        return operation
    operation.wait_for(
        transaction.now, WaitCode.QUEUED, f"Operation {head.id} is about to apply this size."
    )
    await queues.join(transaction, view.record, operation, place=1)
    head.wake(transaction.now)
    transaction.put(head)
    return operation


async def _supersede_sizes(acceptance: Acceptance, by: Operation) -> None:
    view, transaction = acceptance.view, acceptance.transaction
    why = f"Operation {by.id} superseded its size."
    rules, pool = view.provider.rules, view.shown or {}
    size_paths = [edit.path for edit in rules.resize(rules.size_of(pool))]
    for queued in view.queue[1:]:
        if not isinstance(goal := queued.goal, Apply) or (queued.overtakes and not by.overtakes):
            continue
        others = [
            edit
            for edit in goal.edits
            if not any(edit.path[: len(path)] == path for path in size_paths)
        ]
        if len(others) == len(goal.edits):
            continue
        goal.edits = others
        if others or queued.rollout:
            queued.note(transaction.now, "superseded", why)
            transaction.put(queued)
        else:
            await queues.end(transaction, view.record, queued, canceled(why))
