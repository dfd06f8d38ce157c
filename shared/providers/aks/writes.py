"""The PUT that an agent pool still lacks, if any. Pure."""

from collections.abc import Sequence

from shared.domain.model import Json
from shared.domain.operation.goals import Apply
from shared.domain.operation.next_move import REPAIR, STOP, Attempt, Write, needs_repair
from shared.domain.pool.backend import BackendPool, Change, Effect, Mark, Observed
from shared.domain.pool.edits import edited, is_under, without
from shared.providers.aks import fields
from shared.providers.aks.rules import IMAGE, AksRules
from shared.providers.arm_rules import describe
from shared.providers.protocol import Cluster

RULES = AksRules()
SCALE, START = "scale", "start"  # Each goes ahead of the rest of a change, in a PUT of its own.


def put_for(
    path: str,
    cluster: Cluster,
    target: BackendPool,
    live: Observed | None,
    goal: Apply,
    attempt: Attempt | None,
) -> Write | None:
    desired = RULES.lay_over(live.body if live else None, goal.edits, cluster)
    mark = goal.mark_for(target, live)
    if live is None:
        body = _wire(without(desired, [fields.POWER]), mark, [])  # Every pool begins Running.
        # Which of the two AKS takes for the default has changed before.
        is_mixed = "virtualMachinesProfile" in body["properties"]
        body["properties"].setdefault(
            "type", "VirtualMachines" if is_mixed else "VirtualMachineScaleSets"
        )
        return Write("create", "PUT", path, body, {"If-None-Match": "*"}, lacking="the pool")

    etag = live.body["properties"].get("eTag") or ""
    changes = fields.compare(live.body, desired)
    accepted = (
        attempt if attempt and attempt.handle and attempt.verb not in (SCALE, START) else None
    )
    if (accepted and etag != accepted.note) or (attempt and attempt.verb == "create"):
        changes = [change for change in changes if not fields.is_honoured(change)]
    if not changes and mark == live.mark and not needs_repair(live, attempt):
        return None

    if accepted and accepted.verb == "create" and fields.is_stopped(desired):
        accepted = None  # The stop is a second write.
    verb = "update" if changes or mark != live.mark else REPAIR
    resizes = [change for change in changes if change.effect is Effect.RESIZE]
    if accepted:
        verb = accepted.verb
    else:
        RULES.refuse_immutable(changes)
        if fields.is_stopped(live.body) and not fields.is_stopped(desired):
            # A start brings back the count that AKS remembers, whatever its PUT says.
            verb, changes = START, [c for c in changes if is_under(c.path, [fields.POWER])]
            desired = edited(live.body, (change.as_edit() for change in changes))
        elif resizes and any(change.effect is Effect.UPGRADE for change in changes):
            # AKS refuses to scale and upgrade in one request.
            verb, changes = SCALE, resizes
            desired = edited(live.body, (change.as_edit() for change in resizes))
        elif fields.is_stopped(desired) and not fields.is_stopped(live.body):
            verb = STOP
    if not any(change.path == IMAGE for change in changes):
        desired = without(desired, [IMAGE])  # Sending one asks for a rollback.
    return Write(
        verb,
        "PUT",
        path,
        _wire(desired, mark, changes, unmarks=live.mark is not None),
        {"If-Match": etag} if etag else {},
        lacking=describe(changes) or "the requested state",
        note=etag,
    )


def _wire(pool: Json, mark: Mark | None, changes: Sequence[Change], unmarks: bool = False) -> Json:
    properties = without(pool, fields.READ_ONLY)["properties"]
    for change in changes:
        if change.path in fields.COLLECTIONS and change.after is None:  # AKS keeps what is omitted.
            properties[change.path[-1]] = type(change.before)()
    if mark or unmarks:
        properties["tags"] = (properties.get("tags") or {}) | (mark.pairs() if mark else {})
    size = RULES.size_of(pool)
    if size.bounds and "count" in properties:
        properties["count"] = max(size.bounds[0], min(size.count, size.bounds[1]))
    return {"properties": properties}
