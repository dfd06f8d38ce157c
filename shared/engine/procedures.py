"""What a step does for each kind of operation that moves no pods."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from shared.domain.model import Json
from shared.domain.operation.document import Kind
from shared.domain.operation.goals import ABORT, Act, Apply, Goal
from shared.domain.operation.outcomes import (
    GO_ON,
    Finish,
    Outcome,
    Status,
    Wait,
    canceled,
    failed,
    succeeded,
)
from shared.domain.pace import STUCK_AFTER
from shared.domain.pool.backend import BackendPool, Observed, Size, State
from shared.domain.pool.disturbance import Disturbance
from shared.domain.pool.edits import edited, is_under
from shared.domain.pool.records import PoolRecord, Record, Revision
from shared.domain.problems import Problem
from shared.engine.classify import classify
from shared.engine.clocks import await_window
from shared.engine.converge import Proof, converge
from shared.engine.findings import check_write, warn_of_delete
from shared.engine.fleet_link import note_replaced
from shared.engine.gates import between_gates
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.sizes import machines_at_stake, size_now
from shared.engine.step import Step
from shared.engine.transaction import Transaction
from shared.kubernetes.errors import KubernetesUnavailable
from shared.providers.protocol import size_edits


async def _end(step: Step, failure: Finish) -> Outcome:
    return failure


async def _nothing_to_clean_up(step: Step) -> Outcome:
    return succeeded()


@dataclass(frozen=True, slots=True)
class Procedure:
    run: Callable[[Step], Awaitable[Outcome]]
    # Has the last word when the backend refuses, or the deadline passes.
    give_up: Callable[[Step, Finish], Awaitable[Outcome]] = _end
    # Runs once the ending is decided, and cannot change it.
    clean_up: Callable[[Step], Awaitable[Outcome]] = _nothing_to_clean_up


Procedures = Callable[[Kind], Procedure]


# Given the live pool, the pool that a write would leave, and what that disturbs: None to send it.
Guard = Callable[[Observed, Json, Disturbance], Awaitable[Outcome | None]]


async def write(step: Step, guard: Guard) -> Outcome:
    operation = step.operation
    if operation.goal is None:
        return succeeded()
    if not (step.has_sent or operation.controls.cancel) and (
        closed := await_window(step, operation.window)
    ):
        return closed
    if refusal := await check_write(step):
        return refusal
    target = step.record.active if isinstance(step.record, PoolRecord) else None
    goal, may_send = operation.goal, not operation.controls.cancel
    refine = partial(_keeping_machines, step, goal) if isinstance(goal, Apply) else None
    proof = partial(_await_guard, step, goal, guard) if target else None
    outcome = await converge(step, target, goal, refine=refine, proof=proof, may_send=may_send)
    if isinstance(outcome, Wait) and operation.controls.cancel and target:
        attempt, live = step.attempt_on(target.name), step.seen.get(target.name)
        if attempt is None:
            return canceled(operation.controls.cancel)
        running = attempt.handle and not attempt.ended_at
        landed = attempt.confirmed and live and live.state is State.BUSY
        if (running or landed) and step.provider.surface.can_abort:
            return await _abort(step, target, outcome)
    left_a_pool = operation.kind is Kind.CREATE and any(step.seen.values())
    is_taken = operation.kind is not Kind.CREATE and target and target.name in step.taken
    if outcome == succeeded() or (isinstance(outcome, Finish) and left_a_pool):
        keep_fields(step)
    elif is_taken and _kept_after(step, step.record) != step.record.kept:
        keep_fields(step)  # The rest of the request stays in the backend, however this ends.
    if target and (is_taken or outcome == succeeded()):
        _replace_owed_size(step)
    if outcome == succeeded() and target:
        live = step.seen.get(target.name)
        return _grow_back(step, live) or _tell_what_was_ignored(step, live) or outcome
    return outcome


def _replace_owed_size(step: Step) -> None:
    """One that could not be put back gives way to a size that the backend has taken."""
    if step.pool.is_mid_move and size_edits(step.provider.rules, step.operation.edits):
        number = step.pool.active_revision.number
        step.edit_record(lambda record: record.edit_revision(number, size=None))


def _grow_back(step: Step, live: Observed | None) -> Wait | None:
    """Machines that were named before an increase go, and the pool still ends at its count."""
    operation, provider = step.operation, step.provider
    if not (live and operation.was_overtaken and isinstance(goal := operation.goal, Act)):
        return None
    gone = {id.lower() for id in provider.surface.action(goal.action).machines(goal.arguments)}
    size = provider.rules.size_of(live.body)
    if size.bounds or not gone:
        return None
    operation.goal = Apply(edits=provider.rules.resize(Size(count=size.count + len(gone))))
    operation.disturbs, operation.is_increase = False, True
    return GO_ON


async def _await_guard(step: Step, goal: Goal, guard: Guard) -> Outcome | None:
    """It judges the very reading that the write rests on."""
    live, provider, operation = step.seen.get(step.pool.active.name), step.provider, step.operation
    if live is None or (operation.kind is Kind.CREATE and step.has_sent):
        return None
    after, machines = live.body, None
    if isinstance(goal, Apply):
        after = provider.rules.lay_over(live.body, goal.edits, step.cluster)
        machines = await machines_at_stake(provider, step.cluster, live, goal.edits)
        if machines and operation.kind is Kind.SHRINK:
            # It has drained all that it found, and a Spot pool's count may be above its machines.
            listed = await provider.backend.machines(step.cluster, live.name)
            machines = min(machines, len(listed)) if listed is not None else machines
    write = after if isinstance(goal, Apply) else goal
    disturbance = classify(provider, step.cluster, live.body, write, machines)
    return await guard(live, after, disturbance) if disturbance else None


async def _keeping_machines(step: Step, goal: Apply, live: Observed) -> Apply:
    """A write that says nothing of the size does not finish a failed scale-down, undrained."""
    rules = step.provider.rules
    size = rules.size_of(live.body)
    if size.bounds or size_edits(rules, goal.edits):
        return goal
    if (has := await size_now(step, live)).count <= size.count:
        return goal
    return goal.model_copy(update={"edits": [*goal.edits, *rules.resize(has)]})


def _tell_what_was_ignored(step: Step, live: Observed | None) -> Finish | None:
    """A caller who repeated the value of an earlier request that then failed may have meant it."""
    goal = step.operation.goal
    stated = goal.edits if isinstance(goal, Apply) else []
    edits = [edit for edit in stated if edit.pending or (edit.restated and edit.value)]
    changes = live and edits and step.provider.rules.compare(live.body, edited(live.body, edits))
    owed = [edit.path for edit in edits if edit.pending]
    if lacking := [change.field for change in changes or () if is_under(change.path, owed)]:
        message = (
            f"The rest was applied, but not {', '.join(lacking)}: there the request repeated an "
            "earlier operation, which did not succeed. To ask for it, send it again."
        )
        return failed(Problem(code="ChangeNotApplied", message=message))
    if changes:
        message = (
            f"Ignored {', '.join(change.field for change in changes)}: the request only repeated "
            "what GET showed then, which the pool does not have now. To ask for it, send it again."
        )
        step.operation.note(step.now, "ignored", message)
    return None


async def _abort(step: Step, target: BackendPool, work: Wait) -> Wait:
    """Ask the backend to stop our write. How that write ends is still how the operation does."""
    operation = step.operation
    if operation.abort_refusal is None:
        outcome = await converge(step, target, ABORT)
        if isinstance(outcome, Wait) and outcome.cause:
            return replace(outcome, progress=work.progress)
        if not (isinstance(outcome, Finish) and outcome.status is Status.FAILED):
            return Wait("Waiting for the backend to abort the write that it had accepted.")
        operation.abort_refusal = str(outcome.error)
    reason = f"The write goes on, as the backend did not abort it ({operation.abort_refusal})"
    return replace(work, reason=reason)


def keep_fields(step: Step) -> None:
    """Record the stated fields that the backend cannot hold."""

    async def keep(transaction: Transaction, record: Record) -> None:
        had, record.kept = record.kept, _kept_after(step, record)
        if had or record.kept:
            note_replaced(step.operation, step.provider.rules, had, record.kept)
        transaction.put(record)

    step.amend(keep)


def _kept_after(step: Step, record: Record) -> Json:
    kept = step.provider.surface.kept
    edits = [edit for edit in step.operation.edits if is_under(edit.path, kept)]
    return edited({} if step.operation.kind is Kind.CREATE else record.kept, edits)


async def delete(step: Step, proof: Proof | None = None) -> Outcome:
    """Remove every revision. The Active one goes last, so that a refusal leaves a usable pool."""
    record, goal = step.pool, step.operation.goal
    assert goal
    await warn_of_delete(step)
    remove = partial(converge, step, goal=goal, proof=proof)
    may_send = not step.operation.controls.cancel
    last = record.active_revision.number
    for revision in list(record.revisions):
        if revision.number != last:
            outcome = await remove(record.target_of(revision), may_send=may_send)
            if outcome != succeeded():
                return outcome
            forget_revision(step, revision)
            await step.save()
    outcome = await remove(step.pool.active, may_send=may_send)
    if outcome == succeeded():
        for revision in step.pool.revisions:
            forget_revision(step, revision)
        step.seen[record.name.lower()] = None
        step.amend(forget_pool)
    return outcome


def forget_revision(step: Step, revision: Revision) -> None:
    """Drop it from the record, and free its name."""

    async def forget(transaction: Transaction, record: Record) -> None:
        assert isinstance(record, PoolRecord)
        record.revisions = [r for r in record.revisions if r.number != revision.number]
        transaction.put(record)
        reserved = await transaction.find(PoolRecord, PoolRecord.id_of(revision.name))
        if reserved and reserved.revision_of == record.name.lower():
            transaction.remove(reserved)

    step.amend(forget)


async def forget_pool(transaction: Transaction, record: Record) -> None:
    assert isinstance(record, PoolRecord)
    record.forget_history()
    transaction.put(record)


async def write_and_watch_nodes(access: KubernetesAccess, step: Step, guard: Guard) -> Outcome:
    """Nodes are looked at only when the operation would otherwise be reported as stuck."""
    outcome, operation = await between_gates(step, partial(write, step, guard)), step.operation
    since = operation.progress_at or step.now
    seems_stuck = isinstance(outcome, Wait) and step.now - since >= STUCK_AFTER
    if seems_stuck and step.operation.is_reminder_due(step.now) and _backend_is_at_work(step):
        label, value = step.provider.rules.node_selector(step.cluster, step.pool.active.name)
        with suppress(KubernetesUnavailable):  # A plain write needs no access to it.
            nodes = await (await access.of(step.cluster)).nodes()
            times = [n.ready_since for n in nodes if n.ready_since and n.labels.get(label) == value]
            operation.progress_at = min(max([since, *times]), step.now)
    return outcome


def _backend_is_at_work(step: Step) -> bool:
    if not isinstance(step.record, PoolRecord):
        return False
    attempt = step.attempt_on(step.record.active.name)
    return bool(attempt and attempt.handle and not attempt.ended_at)
