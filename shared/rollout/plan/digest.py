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
    rules, removes = view.provider.rules, planned.removes
    changes = by_key(planned.changes)
    machines: object = sorted({id.lower() for id in ask.machines}) or removes.machines
    if view.shown and rules.size_of(view.shown).bounds:
        # The autoscaler decides how many there are. What holds is the count that was asked for.
        count = next(e.path for e in rules.resize(Size(count=0)) if type(e.value) is int)
        changes[count] = [None, ask.body.get("count", value_at(ask.body, count))]
        machines = machines if ask.machines else None
    if planned.action == "Prune":
        revision: int | None = removes.revisions[0].number
    else:  # An older one that a prune has taken meanwhile was going anyway.
        revision = newest_revision if removes.revisions or planned.action == "Release" else None
    parts = [
        planned.action,
        _hash([sorted(changes.items()), planned.revision], 16),
        _hash([machines, revision, removes.pool], 16),
        *list(dict.fromkeys(map(_of_blocker, planned.blockers)))[:MOST_BLOCKERS],
    ]
    return ".".join(parts)


def by_key(changes: Iterable[PlannedChange]) -> dict[Path, list[Any]]:
    """Someone else's label or tag is no difference, unless the request would remove it."""
    each = (Written(path=tuple(c.path.split(".")), before=c.before, after=c.after) for c in changes)
    return {written.path: [written.before, written.after] for written in key_by_key(each)}


def differences(shown: str, now: Plan) -> Iterator[str]:
    """A sentence for each way in which a plan is not the one that had this digest."""
    action, changes, removes, *blockers = shown.split(".")
    _, new_changes, new_removes, *_ = now.digest.split(".")
    if action != now.action:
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
