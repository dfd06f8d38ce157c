"""Deletes a retained revision, once it is proved to hold nothing.

Preflight -> Draining, if pods have come back -> Removing
"""

from datetime import timedelta

from shared.domain.operation.document import Phase
from shared.domain.operation.outcomes import Finish, Obstacle, Outcome, Wait, WaitCode, succeeded
from shared.domain.pool.nodes import Finding
from shared.domain.pool.records import PoolRecord, RevisionState
from shared.engine.clocks import DEADLINE_EXCEEDED
from shared.engine.procedures import forget_revision
from shared.rollout.drain.step import await_turn, drain_nodes, spec_for
from shared.rollout.plan.retirement import fit_on, staying_pools, why_needed
from shared.rollout.preflight import blockers_now, survey_of
from shared.rollout.proof import await_proof, remove, what_remains
from shared.rollout.run import Run
from shared.rollout.runner import Phases

OVERDUE_AFTER = timedelta(hours=1)
REST_POLLS = 6  # Between tries, so that others can have the cluster's turn.


async def _empty(run: Run) -> Outcome | None:
    if run.step.pool.revision(run.move.source) is None:
        return succeeded()
    source, in_batch = run.source, run.state.drain.batch_open
    if not in_batch and (closed := run.await_window()):
        return closed
    _remind_if_overdue(run)
    obstacle = None if in_batch else await what_remains(run, source)
    if obstacle and obstacle.code is not WaitCode.POD_REMAINS:
        return _rest(run, obstacle)
    if in_batch or obstacle:
        if outcome := await _drain(run):
            return outcome
        if obstacle := await what_remains(run, source):
            return _rest(run, obstacle)
    if waiting := await _await_successor(run):
        return waiting
    # A rollback cancels this operation in the transaction that accepts it, so only one save wins.
    run.edit_revision(source.number, state=RevisionState.PRUNING)
    run.enter(Phase.REMOVING, f"{source.name} holds no workload; deleting it.")
    return None


async def _drain(run: Run) -> Outcome | None:
    source, active = run.source.name, run.step.pool.active.name
    if run.operation.phase is not Phase.DRAINING:
        run.enter(Phase.DRAINING, f"Clearing what has come back to {source}.")
    if waiting := await await_turn(run):
        return waiting
    # No preflight has seen these pods, and one may have come back because it fits only here.
    if not run.state.drain.batch_open and (blockers := await _blockers(run)):
        return _rest(run, Obstacle(WaitCode.NO_ROOM, blockers[0].message))
    # A pod that will not go must not keep the turn from the cluster's other pools for long.
    patience = min(run.settings.drain_timeout_seconds, run.step.services.pace.lease_seconds)
    settings = run.settings.model_copy(update={"drain_timeout_seconds": patience})
    leaving = run.in_pool(source)
    receiving = (lambda n: not leaving(n)) if run.step.pool.is_retired else run.in_pool(active)
    spec = spec_for(run, leaving, receiving, settings=settings, canary=False)
    return await drain_nodes(run, spec, stopped=lambda obstacle: _rest(run, obstacle))


async def _blockers(run: Run) -> list[Finding]:
    source, record = run.source.name, run.step.pool
    if not record.is_retired:
        return await blockers_now(run, source, record.active.name)
    survey, snapshot = survey_of(run), await (await run.kubernetes()).snapshot()
    return (await fit_on(survey, await staying_pools(survey), snapshot, [source])).blockers


async def _await_successor(run: Run) -> Wait | None:
    """The pools that made it spare may have gone while it was retained."""
    record = run.step.pool
    if not (record.is_retired or await run.has_lost(record.active_revision)):
        return None
    if (live := await run.read(run.backend_pool(run.source))) is None:
        return None
    if not record.is_retired:
        advice = "roll back to it, or DELETE" if run.source.retired_at else "to end that, DELETE"
        reason = (
            f"{record.active.name} has been deleted in the backend, so {live.name} is all that is "
            f"left; {advice} the pool."
        )
        return _rest(run, Obstacle(WaitCode.POOL_NEEDED, reason))
    survey = survey_of(run)
    needed, _ = why_needed(survey, live, await staying_pools(survey))
    return _rest(run, Obstacle(WaitCode.POOL_NEEDED, needed[0].message)) if needed else None


def _rest(run: Run, obstacle: Obstacle) -> Wait:
    return await_proof(run, obstacle, run.step.services.pace.poll_seconds * REST_POLLS)


async def _remove(run: Run) -> Outcome:
    if (source := run.step.pool.revision(run.move.source)) is None:
        return succeeded()
    _remind_if_overdue(run)
    if not run.is_removing(source.name) and (waiting := await _await_successor(run)):
        # Nothing has been deleted, so a rollback or a cancel can have it again.
        run.edit_revision(source.number, state=RevisionState.RETAINED)
        run.enter(Phase.PREFLIGHT, f"{source.name} is needed after all.")
        return waiting
    outcome = await remove(run, source)
    if outcome == succeeded():
        forget_revision(run.step, source)
        run.step.edit_record(_forget_if_gone)
    return outcome


def _forget_if_gone(record: PoolRecord) -> None:
    """A retired pool ends with its last revision."""
    if not record.revisions:
        record.forget_history()
        record.observed = None


def _remind_if_overdue(run: Run) -> None:
    source = run.source
    if source.prune_at and run.step.now - source.prune_at > OVERDUE_AFTER:
        message = f"{source.name} is still there. {run.operation.waiting_for or ''}"
        run.step.remind("prune-overdue", message.strip())


def _is_writing(run: Run) -> bool:
    source = run.step.pool.revision(run.move.source)
    return source is not None and run.is_removing(source.name)


def _pauses_on(run: Run, failure: Finish) -> bool:
    """An outage does not cost the revision its prune."""
    is_late = failure.error is not None and failure.error.code == DEADLINE_EXCEEDED
    return is_late and run.operation.phase is not Phase.REMOVING


PRUNE = Phases(
    phases={Phase.PREFLIGHT: _empty, Phase.DRAINING: _empty, Phase.REMOVING: _remove},
    pauses_on=_pauses_on,
    past_cancel=Phase.REMOVING,
    is_writing=_is_writing,
)
