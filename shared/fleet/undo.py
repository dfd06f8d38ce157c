"""Which operation takes one target back: a rollback, or a write of the values that it had."""

from collections.abc import Sequence
from typing import Any

from shared.domain.fleet.rollout import Ending, FleetTarget, TargetStart
from shared.domain.fleet.roster import Stage
from shared.domain.model import Json
from shared.domain.operation.document import Operation
from shared.domain.pool.backend import Effect
from shared.domain.pool.edits import (
    LISTED_LABELS,
    Edit,
    Written,
    edited,
    is_under,
    key_at,
    key_by_key,
    value_at,
)
from shared.domain.pool.records import PoolRecord
from shared.domain.problems import Problem, Rejected, clip
from shared.engine.accept import Acceptance
from shared.engine.fleet_link import written_by
from shared.engine.views import View
from shared.fleet.change import write
from shared.fleet.job import Job, Later, require_present
from shared.providers.protocol import size_paths
from shared.rollout.plan.rollback import (
    Course,
    previous_revision,
    read_retained,
    undone_by_rollback,
)
from shared.rollout.rollback import RollbackRequest, rollback

# Members of `rollout` that would hold a rollback up, or make more of it than it is.
ONLY_FORWARD = ("window", "gates", "pauseAfterCanary", "force")


async def choose_undo(job: Job, acceptance: Acceptance, begun: TargetStart) -> Operation | None:
    view, target = acceptance.view, job.target
    if view.queue:  # A rollback would cancel what runs, and what GET shows may not come true.
        raise Later(f"Waiting for operation {view.queue[0].id}, which is open on the pool.")
    require_present(view)
    made = view.pool.system_data and view.pool.system_data.created_at
    if made and target.changed_at and made > target.changed_at:
        raise Rejected(404, "PoolGone", "The pool has been deleted. This is another of its name.")
    owed, theirs = _sorted_out(view, key_by_key(target.written))
    fields = clip(", ".join(".".join(each.path) for each in theirs), 500)
    if target.irreversible and (owed or theirs or (target.has_succeeded and not target.written)):
        begun.ending = _left_alone("Irreversible", target.irreversible)
    elif _is_retained(view.pool, target) and all(each.is_key for each in theirs):
        begun.has_more = True  # A revision does not hold every field.
        begun.written = await _edited_since(view, owed)
        # By its number, since a later change that has gone back does not undo this one.
        left = previous_revision(view.pool).number
        return await rollback(acceptance, RollbackRequest(revision=left))
    elif owed:
        if theirs:
            message = f"Someone has changed {fields} since, so that stays. The rest is undone."
            begun.kept = Problem(code="ChangedSince", message=message)
        return await _write_back(job, acceptance, owed)
    elif theirs:
        begun.ending = _left_alone("ChangedSince", f"Someone has changed {fields} since.")
    elif target.revisions and not target.written and _serves(view.pool, target.revisions[1]):
        why = "Only its nodes were replaced, and the old ones have been deleted."
        begun.ending = _left_alone("Irreversible", why)
    else:
        has_changed = target.has_succeeded and (target.written or target.revisions)
        begun.ending = Ending(stage=Stage.ROLLED_BACK if has_changed else target.stage_before_undo)
    return None


def _sorted_out(view: View, written: Sequence[Written]) -> tuple[list[Written], list[Written]]:
    """What is still to undo, and what others have changed again.

    Each label and tag stands alone. The size goes as a whole, and so do the other settings, as
    half of either might be a pool that no one has asked for.
    """
    sizes = size_paths(view.provider.rules)

    def group(each: Written) -> object:
        return ".".join(each.path).lower() if each.is_key else is_under(each.path, sizes)

    differing = [each for each in written if not _shows(view, each, each.before)]
    theirs = [each for each in differing if not _shows(view, each, each.after)]
    taken = {group(each) for each in theirs}
    return [each for each in differing if group(each) not in taken], theirs


def _shows(view: View, written: Written, value: Any) -> bool:
    rules, shown, path = view.provider.rules, view.shown or {}, written.path
    if written.is_key:
        return bool(key_at(shown, path) == value)
    if value is None and not value_at(shown, path):  # A backend may fill in a false or a zero.
        return True
    return not rules.compare(shown, edited(shown, [Edit(path=path, value=value)]))


async def _edited_since(view: View, ours: Sequence[Written]) -> list[Written]:
    """What others have changed in place, and the retained revision lacks: for the next try."""
    previous = previous_revision(view.pool)
    if (retained := await read_retained(view, previous)) is None:
        return []
    undone = undone_by_rollback(view, Course(target=previous), retained)
    changes = (change for change in undone if change.effect is Effect.UPDATE)
    lost, paths = written_by(changes, view.shown, retained | view.pool.kept), {e.path for e in ours}
    return [each for each in lost if not is_under(each.path, paths)]


async def _write_back(job: Job, acceptance: Acceptance, owed: Sequence[Written]) -> Operation:
    stated, change = job.order.rollout, _change_back(owed)
    rollout = stated and {name: v for name, v in stated.items() if name not in ONLY_FORWARD}
    keys = [
        Edit(path=each.path, value=each.before, only_over=(each.after,))
        for each in sorted(owed, key=lambda each: each.before is not None)  # Removals first.
        if each.is_key
    ]
    if value_at(change, LISTED_LABELS):  # A PATCH states all of a list.
        labels = value_at(edited(acceptance.view.shown or {}, keys), LISTED_LABELS)
        change = edited(change, [Edit(path=LISTED_LABELS, value=labels)])
    return await write(acceptance, change, rollout, keys)


def _left_alone(code: str, why: str) -> Ending:
    error = Problem(code=code, message=f"Left alone. {why}")
    return Ending(stage=Stage.SKIPPED, error=error, is_left_alone=True)


def _serves(record: PoolRecord, number: int) -> bool:
    return record.active_revision.number == number


def _is_retained(record: PoolRecord, target: FleetTarget) -> bool:
    """Whether a rollback would return to the very revision that the target left."""
    if target.revisions is None or not _serves(record, target.revisions[1]):
        return False
    try:
        return previous_revision(record).number == target.revisions[0]
    except Rejected:
        return False


def _change_back(owed: Sequence[Written]) -> Json:
    """With its nulls, which in a PATCH remove."""
    change: Json = {}
    for each in owed:
        holder = change
        for key in each.path[:-1]:
            holder = holder.setdefault(key, {})
        holder[each.path[-1]] = _with_nulls(each.before, each.after)
    return change


def _with_nulls(before: Any, after: Any) -> Any:
    """An object is merged, so the members that the change added must be named."""
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return before
    return {key: _with_nulls(before.get(key), after.get(key)) for key in before | after}
