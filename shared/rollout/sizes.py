"""Sizes around a move: an autoscaler stopped and restored, and increases that overtake."""

from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

from shared.domain.edits import edited
from shared.domain.goals import Apply
from shared.domain.next_move import Attempt
from shared.domain.operations import Operation
from shared.domain.outcomes import LOST_REPLY, Outcome, Status, Wait, failed, succeeded
from shared.domain.pools import BackendPool, Observed, Size, State
from shared.domain.problems import Problem
from shared.domain.records import Record, Revision
from shared.domain.rollout_state import FREEZE
from shared.engine import queues
from shared.engine.converge import converge, setback
from shared.engine.transaction import Transaction
from shared.providers.errors import BackendError
from shared.rollout.run import Run

THAW, INCREASE = "/thaw", "/increase"
SHOWS_WITHIN = timedelta(minutes=30)


async def resize(
    run: Run,
    pool: BackendPool,
    size: Size | None,
    *,
    marked: bool | None = None,
    slot: str | None = None,
    settle: bool = False,
) -> Outcome:
    """Never down: scaling in would remove machines that nobody has drained."""
    step, edits = run.step, []
    if size:
        live = await step.provider.backend.read_pool(step.cluster, pool.name)
        if live is None:
            message = f"The backend has no pool {pool.name}."
            return failed(Problem(code="ResourceNotFound", message=message))
        count = max(size.count, run.rules.size_of(live.body).count)
        edits = run.rules.resize(size.model_copy(update={"count": count}))
    return await converge(step, pool, Apply(edits=edits, marked=marked), slot=slot, settle=settle)


async def freeze_source(run: Run) -> None:
    """Mark the source and stop its autoscaler. If it is busy, the next step tries again."""
    state, source = run.state, run.source
    autoscales = source.size is not None and source.size.bounds is not None
    if state.is_source_frozen or (source.is_marked and not autoscales):
        return
    if state.freeze_after and run.step.now < state.freeze_after:
        return
    slot = source.name + FREEZE
    if autoscales and not run.backend_took(slot):
        state.frozen_at = len(await run.nodes_of(source.name))
    edits = run.rules.stop_autoscaling(state.frozen_at or 0) if autoscales else []
    goal, pool = Apply(edits=edits, marked=True), run.backend_pool(source)
    outcome = await converge(run.step, pool, goal, slot=slot)
    if isinstance(outcome, Wait):
        state.freeze_after = run.step.now + timedelta(seconds=outcome.seconds or 0)
        return
    state.is_source_frozen = True
    if outcome == succeeded():
        run.edit_revision(source.number, is_marked=True)
    else:
        run.note(f"Going on with {source.name} unmarked and as it is: {outcome.error}")


async def await_freeze(run: Run, revision: Revision) -> Wait | None:
    """A freeze that was just sent must show before anything builds on it, or undoes it."""
    step, slot = run.step, revision.name + FREEZE
    if (attempt := run.operation.attempts.get(slot)) is None:
        return None
    live = await step.provider.backend.read_pool(step.cluster, revision.name)
    if live and live.mark and not run.rules.size_of(live.body).bounds:
        run.edit_revision(revision.number, is_marked=True)
    elif live and _may_yet_show(attempt, live, step.now):
        return Wait(f"Waiting for {revision.name} to show that it is marked, and not autoscaling.")
    del run.operation.attempts[slot]
    return None


def _may_yet_show(attempt: Attempt, live: Observed, now: datetime) -> bool:
    """A write that the backend took can take minutes. One that was undone unseen never shows."""
    is_pending = attempt.handle and not attempt.confirmed and live.state is not State.FAILED
    return now < attempt.doubt_until + (SHOWS_WITHIN if is_pending else timedelta())


async def apply_increase(
    run: Run, pool: str, apply: Callable[[Size], Awaitable[Outcome]]
) -> Wait | None:
    """Carry out the size increase that is next in the queue. A `Wait` while it is under way."""
    step, state, operation = run.step, run.state, run.operation
    increase = await _next_increase(run)
    key = f"{increase.id} {pool}" if increase else None
    if state.increasing != key:
        attempt = operation.attempts.get(INCREASE)
        if attempt and attempt.in_doubt(step.now):
            return LOST_REPLY
        operation.attempts.pop(INCREASE, None)
        state.increasing = key
    if increase is None or not isinstance(increase.goal, Apply):
        return None

    size = run.rules.size_of(edited({"properties": {}}, increase.goal.edits))
    try:
        outcome = await apply(size)
    except BackendError as error:
        outcome = setback(step, error)
    if isinstance(outcome, Wait):
        return outcome
    if outcome.status is Status.SUCCEEDED and isinstance(operation.goal, Apply):
        state.increase = size.at_least(state.increase)
        operation.goal.edits = [*operation.goal.edits, *increase.goal.edits]  # For GET to show.

    async def end_increase(transaction: Transaction, record: Record) -> None:
        current = await transaction.get(Operation, increase.id)
        if current.is_open:
            await queues.end(transaction, record, current, outcome)

    step.amend(end_increase)
    await step.save()
    return None


async def _next_increase(run: Run) -> Operation | None:
    for id in run.step.record.queue[1:]:  # An abort or a rollback may have gone ahead of it.
        queued = await run.step.services.store.read(Operation, run.operation.partition, id)
        if queued and queued.overtakes:
            return queued
    return None
