"""Which operation each PUT, PATCH, DELETE and provider action becomes."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from pydantic_core import to_json

from shared.domain.model import Input, Json
from shared.domain.operation.document import Kind, Operation
from shared.domain.operation.goals import Act, Apply, Remove
from shared.domain.operation.outcomes import WaitCode
from shared.domain.pool.backend import Change, Effect
from shared.domain.pool.disturbance import Disturbance
from shared.domain.pool.edits import Edit, edited, is_under, leaves, value_at
from shared.domain.problems import Rejected, conflict, field_error, parse, reject_fields
from shared.domain.rollout.consent import UNDRAINED
from shared.domain.rollout.settings import RolloutSettings
from shared.domain.rollout.state import RolloutState
from shared.engine import queues
from shared.engine.accept import Acceptance
from shared.engine.catalog import briefly
from shared.engine.classify import classify, kind_of
from shared.engine.controls import request_cancel
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.overtake import is_increase, overtake, would_hold_up
from shared.engine.policies import policies_of
from shared.engine.restating import restated
from shared.engine.views import View
from shared.providers.arm_rules import TAGS, read_cluster_patch
from shared.providers.errors import BackendError
from shared.providers.protocol import Action

MAX_BODY_BYTES = 256 * 1024


@dataclass(frozen=True, slots=True)
class Proposal:
    """A PUT or PATCH, validated against the pool that GET shows."""

    edits: list[Edit]
    after: Json
    changes: list[Change]
    rollout: RolloutSettings | None
    kind: Kind

    def is_increase(self, view: View) -> bool:
        return is_increase(view, self.edits, self.after, self.changes, self.kind)

    def disturbance(self, view: View, machines: int | None = None) -> Disturbance:
        return classify(view.provider, view.cluster, view.shown, self.after, machines)


class ActionRequest(Input):
    rollout: RolloutSettings | None = None


def propose(view: View, body: Json, *, merge: bool) -> Proposal:
    rules, shown, name = view.provider.rules, view.shown, view.record.name
    body = dict(body)
    if value_at(body, ("properties", "rollout")) is not None:
        reject_fields([field_error("properties.rollout", "belongs beside properties, not in it")])
    consent = body.pop("rollout", None)
    rollout = None if consent is None else parse(RolloutSettings, consent, "rollout")
    is_in_place = rollout is not None and rollout.strategy == "inPlace"
    if is_in_place and rollout and rollout.force:
        reject_fields([field_error("rollout.force", "asks for new nodes, which inPlace refuses")])
    edits = rules.read(name, body, shown, merge=merge)
    after = rules.lay_over(shown, edits, view.cluster)
    if len(to_json(after)) > MAX_BODY_BYTES:
        message = f"The pool would be larger than the limit of {MAX_BODY_BYTES // 1024} KiB."
        raise Rejected(413, "RequestTooLarge", message)
    rules.check(name, shown, after, view.cluster)
    if shown is None:
        stated = leaves(rules.settings_of(after), ())
        changes = [Change(path, None, value, Effect.UPDATE) for path, value in stated]
        return Proposal(edits, after, changes, rollout, Kind.CREATE)
    changes = rules.compare(shown, after)
    if is_in_place:
        complaint = 'needs new nodes, which "strategy": "inPlace" refuses'
        needing = [change.field for change in changes if change.effect is Effect.REPLACE]
        reject_fields(
            [field_error(each, complaint, "PropertyChangeNotAllowed") for each in needing]
        )
    kind = kind_of(changes, None if is_in_place else rollout)
    return Proposal(edits, after, changes, rollout, kind)


def against(view: View, queue: list[Operation], body: Json, *, merge: bool) -> Proposal | None:
    """The request, were only these operations open. None if it means nothing without the rest."""
    with suppress(Rejected):
        return propose(replace(view, queue=queue), body, merge=merge)
    return None


def read_write(view: View, body: Json, *, merge: bool) -> tuple[Proposal, list[Operation]]:
    """For a request and its plan alike: what it asks, and the operations that it only restates."""
    proposal = propose(view, body, merge=merge)
    joined = _joined_by(view, proposal, body, merge=merge)
    if proposal.rollout and not joined and any(each.controls.cancel for each in view.queue):
        # It is a new request for what has been canceled, and so more than an increase.
        proposal = _even_if_earlier_rollouts_fail(proposal, view, body, merge=merge)
    return proposal, joined


def _joined_by(view: View, proposal: Proposal, body: Json, *, merge: bool) -> list[Operation]:
    def changes_nothing(fewer: View) -> bool:
        alone = against(view, fewer.queue, body, merge=merge)
        return alone is not None and alone.kind is Kind.UPDATE and not alone.changes

    if proposal.changes or proposal.kind is not Kind.UPDATE:
        return _restated_shrink(view, proposal)
    joined = restated(view, changes_nothing)
    later = view.queue[view.queue.index(joined[-1]) + 1 :] if joined else []
    # GET does not show the size that these leave, so the same count after them is a new request.
    if any(each.kind in (Kind.DELETE_MACHINES, Kind.SHRINK, Kind.ROLLBACK) for each in later):
        rest = [each for each in view.queue if each not in joined]
        return [] if _only_resizes(against(view, rest, body, merge=merge)) else joined
    return joined


def _only_resizes(proposal: Proposal | None) -> bool:
    return bool(proposal and all(change.effect is Effect.RESIZE for change in proposal.changes))


def _restated_shrink(view: View, proposal: Proposal) -> list[Operation]:
    """GET does not show a shrink's count beforehand, so asking for it looks like a change."""
    last = next((each for each in reversed(view.queue) if not each.joined), None)
    shrink = last and last.rollout and not last.controls.cancel and last.rollout.shrink
    is_resize = proposal.kind is Kind.UPDATE and _only_resizes(proposal)
    if not (last and shrink and is_resize and view.shown):
        return []
    if any(each.rollout and each.rollout.shrink for each in view.queue if each is not last):
        return []  # That may leave fewer, and no shrink adds a machine.
    was, size = (view.provider.rules.size_of(pool) for pool in (view.shown, proposal.after))
    return [last] if size.count == shrink.count and not (was.bounds or size.bounds) else []


def _even_if_earlier_rollouts_fail(
    proposal: Proposal, view: View, body: Json, *, merge: bool
) -> Proposal:
    """GET shows what the rollouts ahead will bring. If they fail, asking again must still count."""
    plain = [ahead for ahead in view.queue if not ahead.rollout]
    alone = against(view, plain, body, merge=merge) if len(plain) < len(view.queue) else None
    if alone is None or alone.kind is not Kind.REPLACE:
        return proposal
    owed = {edit.path for edit in alone.edits if not edit.restated}
    for edit in proposal.edits:
        edit.restated &= edit.path not in owed
    return replace(proposal, kind=Kind.REPLACE)


def _mark_pending(proposal: Proposal, view: View, body: Json, *, merge: bool) -> None:
    alone = against(view, [], body, merge=merge) if view.queue else None
    awaited = [change.path for change in alone.changes] if alone else []
    for edit in proposal.edits:
        edit.pending = edit.restated and is_under(edit.path, awaited)


async def _join(acceptance: Acceptance, proposal: Proposal, joined: list[Operation]) -> Operation:
    transaction, names = acceptance.transaction, " and ".join(each.id for each in joined)
    operation = acceptance.operation(Kind.UPDATE, rollout=proposal.rollout, joined=joined)
    reason = f"It only restates operation {names}, and will end in the same way."
    operation.wait_for(transaction.now, WaitCode.JOINED, reason)
    await queues.join(transaction, acceptance.view.record, operation)
    return operation


async def write_pool(acceptance: Acceptance, body: Json, *, merge: bool) -> Operation:
    view = acceptance.view
    acceptance.require_ours()
    if merge:
        acceptance.require_existing()
    acceptance.require_staying()
    view.require_serving()
    acceptance.require_not_vanishing()
    acceptance.require_preconditions()
    proposal, joined = read_write(view, body, merge=merge)
    if proposal.rollout is None:
        view.provider.rules.refuse_immutable(proposal.changes)
    rest = [each for each in view.queue if each not in joined]
    alone = against(view, rest, body, merge=merge) if joined else proposal
    # It is an increase also if it restates the size of one that may not bring it for hours.
    if any(would_hold_up(view.record, each) for each in joined):
        more = alone if alone and alone.is_increase(replace(view, queue=rest)) else None
    else:
        more = proposal if proposal.is_increase(view) else None
    if more and (
        ahead := await overtake(acceptance, more.after, more.changes, more.kind, more.rollout)
    ):
        return ahead
    acceptance.require_room()
    if joined:
        operation = await _join(acceptance, proposal, joined)
        operation.joins_for_size = _only_resizes(alone)
        return operation
    if proposal.rollout and view.shown:
        proposal = _even_if_earlier_rollouts_fail(proposal, view, body, merge=merge)
    _mark_pending(proposal, view, body, merge=merge)
    goal = Apply(edits=proposal.edits)
    if not merge and not acceptance.request.if_match:  # Which only an existing pool can meet.
        goal.create = "only" if "*" in acceptance.request.if_none_match else "if missing"
    operation = acceptance.operation(
        proposal.kind,
        goal,
        changes=proposal.changes,
        rollout=proposal.rollout,
        is_increase=bool(more),
        disturbance=proposal.disturbance(view),
    )
    operation.never_pauses = proposal.rollout is None
    if proposal.rollout and proposal.kind is Kind.REPLACE:
        operation.rollout = RolloutState(settings=proposal.rollout)
    elif proposal.rollout and not more:
        operation.window = proposal.rollout.window
    if proposal.kind is Kind.CREATE:  # A DELETE that still waits was meant for an earlier pool.
        why = f"Its pool has gone, and operation {operation.id} makes a new one."
        await queues.cancel_delete(acceptance.transaction, view.pool, why)
    await queues.join(acceptance.transaction, view.record, operation)
    return operation


async def delete_pool(
    acceptance: Acceptance,
    access: KubernetesAccess,
    *,
    ignore_budgets: bool,
    rollout: RolloutSettings | None = None,
) -> Operation | None:
    """One that has checks to pass stands beside the queue until it has: see rollout/delete.py."""
    view, transaction, record = acceptance.view, acceptance.transaction, acceptance.pool
    accept = [*acceptance.request.accept, *([UNDRAINED] if ignore_budgets else [])]
    acceptance = replace(acceptance, request=replace(acceptance.request, accept=accept))
    goal = Remove(ignore_budgets=ignore_budgets)
    acceptance.require_ours()
    if first := await _same_delete(acceptance, goal, rollout):
        return acceptance.repeating(first, rollout) if rollout else first
    is_open = view.queue or record.deleting
    if view.shown is None and not (record.revisions or is_open or acceptance.failure):
        return None
    acceptance.require_preconditions()
    operation = acceptance.operation(Kind.DELETE, goal, rollout=rollout)
    operation.never_pauses, is_checked = rollout is None, True
    with suppress(BackendError):  # Its preflight asks again.
        is_checked = await briefly(
            partial(access.checks, view.cluster, Disturbance.DELETES, operation.accepted)
        )
    await queues.cancel_delete(transaction, record, f"Operation {operation.id} takes its place.")
    if is_checked or rollout or policies_of(transaction.services, view.resource_id):
        operation.rollout = RolloutState(settings=operation.settings)
        record.deleting = operation.id
        operation.await_worker()
        operation.wake(transaction.now)
        transaction.put(operation)
    else:
        await queues.take_over(transaction, record, operation)
    return operation


async def _same_delete(
    acceptance: Acceptance, goal: Remove, rollout: RolloutSettings | None
) -> Operation | None:
    """An open DELETE answers for another, unless that brings more consent in time to matter.

    To leave out its window, or state another, is such consent.
    """
    transaction, record = acceptance.transaction, acceptance.pool
    deletes = [each for each in acceptance.view.queue if each.kind is Kind.DELETE]
    if record.deleting:
        deletes.append(await transaction.get(Operation, record.deleting))
    if not deletes or (last := deletes[-1]).controls.cancel or (last.ending and last.ending.error):
        return None
    is_sent = any(attempt.do == "remove" for attempt in record.attempts_for(last.id))
    settings = (rollout or RolloutSettings()).accepting(acceptance.request.accept)
    asks_more = (
        set(settings.accept) - set(last.accepted)
        or (goal.ignore_budgets and goal != last.goal)
        or last.settings.window not in (None, settings.window)
    )
    return last if is_sent or not asks_more else None


async def as_patch(view: View, action: Action, rollout: RolloutSettings | None) -> Json | None:
    """The PATCH that an action stands for, if `rollout` makes a replacement of it."""
    if action.as_replacement is None or rollout is None or rollout.strategy == "inPlace":
        return None
    live = None if view.queue or rollout.force else view.record.observed
    newest = live and await view.provider.checks.newest_image(view.cluster, live)
    if newest and newest == value_at(view.shown, ("properties", "nodeImageVersion")):
        return {}
    stated = rollout.model_dump(mode="json", exclude_unset=True)
    return action.as_replacement | {"rollout": stated | {"force": True}}


def already_replacing(view: View) -> Operation | None:
    """For an action that is asked for again: a second replacement would bring nothing newer."""
    last = next((each for each in reversed(view.queue) if not each.joined), None)
    if not (last and last.kind is Kind.REPLACE and last.rollout and last.request):
        return None
    is_stopping = last.controls.cancel or last.rollout.undo or last.rollout.reuses_revision
    return last if last.request.method == "POST" and not is_stopping else None


async def act(
    acceptance: Acceptance, action: Action, arguments: Json, rollout: RolloutSettings | None = None
) -> Operation:
    view = acceptance.view
    acceptance.require_ours()
    acceptance.require_existing()
    acceptance.require_staying()
    acceptance.require_not_vanishing()
    acceptance.require_preconditions()
    goal = Act(action=action.name, arguments=arguments)
    if action.kind is Kind.ABORT:
        return await _abort(acceptance, goal)
    if (patch := await as_patch(view, action, rollout)) is not None:
        if first := already_replacing(view):
            return acceptance.repeating(first, None)
        return await write_pool(acceptance, patch, merge=True)
    view.require_serving()
    acceptance.require_room()
    disturbance = classify(view.provider, view.cluster, view.shown, goal)
    operation = acceptance.operation(action.kind, goal, rollout=rollout, disturbance=disturbance)
    operation.window, operation.never_pauses = operation.settings.window, rollout is None
    if Disturbance.SHRINKS in disturbance:
        operation.disturbs = False  # The guard tells, as the machines may not be Ready.
    await queues.join(acceptance.transaction, acceptance.pool, operation)
    return operation


async def _abort(acceptance: Acceptance, goal: Act) -> Operation:
    """Cancel what runs, then go next: whatever someone else has running is stopped too."""
    view, transaction, record = acceptance.view, acceptance.transaction, acceptance.pool
    if first := view.open(Kind.ABORT):
        return first
    head = next(iter(view.queue), None)
    idle = record.observed is None or not record.observed.state.is_moving
    if head is None and idle and not acceptance.failure:
        raise conflict("The pool has no running operation to abort.", view.resource_id)
    # A rollout is undone, not aborted; and a pool that was never made has nothing to stop.
    aborts = record.observed is not None and not (head and head.rollout)
    operation = acceptance.operation(Kind.ABORT, goal if aborts else None)
    await queues.join(transaction, record, operation, place=1 if head else 0)
    if head:
        await request_cancel(transaction, record, head, f"Aborted by operation {operation.id}.")
    return operation


async def tag_cluster(acceptance: Acceptance, body: Json) -> Operation:
    acceptance.require_preconditions()
    edits = read_cluster_patch(body)
    acceptance.require_room()
    shown = acceptance.view.shown or {}
    before, after = shown.get("tags") or {}, edited(shown, edits).get("tags") or {}
    changes = [Change(TAGS, before, after, Effect.UPDATE)] if before != after else []
    operation = acceptance.operation(Kind.UPDATE_CLUSTER, Apply(edits=edits), changes=changes)
    await queues.join(acceptance.transaction, acceptance.view.record, operation)
    return operation
