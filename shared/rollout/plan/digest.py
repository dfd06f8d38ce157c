"""A plan's digest: `action.changes.removes.blockers`, whose parts can be compared one by one.

So a refusal can say what differs, and a blocker that has gone is no difference.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from shared.domain.operation.request import Ask
from shared.domain.pool.backend import Size
from shared.domain.pool.edits import Path, Written, key_by_key, value_at
from shared.domain.pool.nodes import Finding
from shared.domain.problems import Rejected, clip
from shared.domain.rollout.plans import PLAN_HEADER, Plan, PlannedChange
from shared.domain.rollout.wording import what_goes
from shared.engine.views import View

MOST_BLOCKERS = 32  # It must fit a header. One that is left out counts as new.
FORM = re.compile(rf"[A-Za-z]{{1,20}}(\.[0-9a-f]{{16}}){{2}}(\.[0-9a-f]{{8}}){{0,{MOST_BLOCKERS}}}")
MOST_TOLD = 5


def require_digest(text: str) -> None:
    if not FORM.fullmatch(text):
        message = f"{PLAN_HEADER} must be the digest of a plan, as it came."
        raise Rejected(400, "InvalidParameter", message, PLAN_HEADER)


def digest_of(planned: Plan, view: View, ask: Ask, newest_revision: int) -> str:
    rules, changes = view.provider.rules, by_key(planned.changes)
    autoscales = bool(view.shown and rules.size_of(view.shown).bounds)
    if autoscales:  # What holds is the count that was asked for, if any was.
        count = next(e.path for e in rules.resize(Size(count=0)) if type(e.value) is int)
        changes.pop(count, None)
        if (asked := ask.body.get("count", value_at(ask.body, count))) is not None:
            changes[count] = [None, asked]
    machines = _held_machines(planned, ask, autoscales=autoscales)
    parts = [
        planned.action,
        _hash([sorted(changes.items()), planned.revision], 16),
        _hash([machines, _held_revision(planned, newest_revision), planned.removes.pool], 16),
        *list(dict.fromkeys(map(_of_blocker, planned.blockers)))[:MOST_BLOCKERS],
    ]
    return ".".join(parts)


def _held_machines(planned: Plan, ask: Ask, *, autoscales: bool) -> list[str] | int | str:
    """Their names if the request has them, and else their number, unless an autoscaler moves it."""
    if ask.machines:
        return sorted({id.lower() for id in ask.machines})
    if not autoscales:
        return planned.removes.machines
    return "some" if planned.action == "RollingUpdate" and planned.removes.machines else 0


def _held_revision(planned: Plan, newest: int) -> int | None:
    """Where all go, the newest stands for them: one that a prune takes was going anyway."""
    if planned.action in ("Retire", "Delete", "Release"):
        return newest
    return next((each.number for each in planned.removes.revisions), None)


def by_key(changes: Iterable[PlannedChange]) -> dict[Path, list[Any]]:
    """Someone else's label or tag is no difference, unless the request would remove it."""
    each = (Written(path=tuple(c.path.split(".")), before=c.before, after=c.after) for c in changes)
    return {written.path: [written.before, written.after] for written in key_by_key(each)}


def differences(shown: str, now: Plan) -> Iterator[str]:
    """A sentence for each way in which a plan is not the one that had this digest."""
    action, changes, removes, *blockers = shown.split(".")
    _, new_changes, new_removes, *_ = now.digest.split(".")
    # An autoscaler may itself have got below the new maximum.
    is_spared = (action, now.action) == ("Shrink", "Update") and not now.removes.machines
    if action != now.action and not is_spared:
        yield f"Its action would be {now.action}, not {action}."
    if changes != new_changes:
        listed = [
            f"{c.path} from {_literal(c.before)} to {_literal(c.after)}"
            for c in now.changes[:MOST_TOLD]
        ]
        listed += [f"{len(now.changes) - MOST_TOLD} more"] if now.changes[MOST_TOLD:] else []
        back = f"return to revision {now.revision}, and " if now.revision else ""
        yield f"It would {back}change {', '.join(listed) or 'nothing'}."
    if removes != new_removes:
        yield f"It would remove {what_goes(now) or 'nothing'}."
    new = [each for each in now.blockers if _of_blocker(each) not in blockers]
    for each in new[:MOST_TOLD]:
        yield f"It would be blocked by {each.code} ({each.object}): {each.message}"
    if new[MOST_TOLD:]:
        yield f"It has {len(new) - MOST_TOLD} more new blockers."


def _of_blocker(blocker: Finding) -> str:
    return _hash([blocker.code, blocker.object], 8)


def _hash(value: object, length: int) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def _literal(value: object) -> str:
    return clip(json.dumps(value, ensure_ascii=False), 150)
