"""Deletes a retained revision, once it is proved to hold nothing. It waits rather than fails."""

from dataclasses import replace
from datetime import timedelta

from shared.domain.operations import Phase
from shared.domain.outcomes import GO_ON, Finish, Outcome, Wait, canceled, succeeded
from shared.domain.records import RevisionState
from shared.engine.procedures import forget_revision
from shared.rollout.checks import blockers_now
from shared.rollout.drain.step import await_turn, drain_a_while, spec_for
from shared.rollout.removal import is_empty, remove, what_remains
from shared.rollout.run import Run
from shared.workloads.drain.spec import Drained

OVERDUE_AFTER = timedelta(hours=1)
REST_POLLS = 6  # Between tries, so that others can have the cluster's turn.


async def step(run: Run) -> Outcome:
    operation = run.operation
    if run.step.pool.revision(run.state.source) is None:
        return succeeded()
    if (why := operation.controls.cancel) and operation.phase is not Phase.REMOVING:
        return await give_up(run, canceled(why))
    if operation.controls.paused:
        return run.paused()
    if operation.phase is not Phase.REMOVING:
        if waiting := await _empty(run):
            return waiting
        # A rollback cancels this operation in the batch that accepts it, so only one save wins.
        run.edit_revision(run.source.number, state=RevisionState.PRUNING)
        run.enter(Phase.REMOVING, f"{run.source.name} holds no workload; deleting it.")
        if not await run.step.save():
            return GO_ON
    _remind_if_overdue(run)
    outcome = await remove(run, run.source)
    if outcome == succeeded():
        forget_revision(run.step, run.source)
    return outcome


async def give_up(run: Run, ending: Finish) -> Outcome:
    run.edit_record(lambda record: record.forget_prune(run.operation.id))
    return ending


async def _empty(run: Run) -> Wait | None:
    state, source, pace = run.state, run.source, run.step.services.pace
    run.step.stop_clock()
    if not state.drain.batch_open and (closed := run.await_window()):
        return closed
    _remind_if_overdue(run)
    if not state.drain.batch_open and await is_empty(run, source):
        return None
    if run.operation.phase is not Phase.DRAINING:
        run.enter(Phase.DRAINING, f"Clearing what has come back to {source.name}.")
    if waiting := await await_turn(run):
        return waiting
    active, rest = run.step.pool.active.name, pace.poll_seconds * REST_POLLS
    # No preflight has seen these pods, and one may have come back because it fits only here.
    if not state.drain.batch_open and (blockers := await blockers_now(run, source.name, active)):
        return run.stand_aside(blockers[0].message, rest)
    spec = spec_for(run, run.in_pool(source.name), run.in_pool(active))
    # A pod that will not go must not keep the turn from the cluster's other pools for long.
    patience = min(state.settings.drain_timeout_seconds, pace.lease_seconds)
    settings = state.settings.model_copy(update={"drain_timeout_seconds": patience})
    outcome = await drain_a_while(run, replace(spec, settings=settings, canary=False))
    if isinstance(outcome, Wait):
        return outcome
    reason = await what_remains(run, source) if isinstance(outcome, Drained) else outcome.reason
    return run.stand_aside(reason, rest) if reason else None


def _remind_if_overdue(run: Run) -> None:
    source = run.source
    if source.prune_at and run.step.now - source.prune_at > OVERDUE_AFTER:
        message = f"{source.name} is still there. {run.operation.waiting_for or ''}"
        run.step.remind("prune-overdue", message.strip())
