"""A retirement: a whole pool is drained to the others, and retained until its prune.

    Preflight -> Draining -> Finishing          the pool is Retained, and its prune scheduled
    Preflight -> AwaitingNodes                  a rollback returns it to service

A retirement that is canceled or fails also ends in AwaitingNodes. Pods that have moved stay.
"""

from datetime import timedelta

from shared.domain.operation.document import Phase
from shared.domain.operation.next_move import await_idle
from shared.domain.operation.outcomes import Finish, Outcome, failed
from shared.domain.pool.records import PoolRecord, Record, RevisionState
from shared.domain.problems import Problem
from shared.engine import queues
from shared.engine.findings import blocked
from shared.engine.sizes import size_now
from shared.engine.transaction import Transaction
from shared.rollout.drain.step import await_turn, drain_latecomers, drain_nodes, spec_for
from shared.rollout.plan.retirement import retirement
from shared.rollout.preflight import (
    note_findings,
    record_cluster,
    snapshot_or_blocker,
    survey_of,
    what_has_left,
)
from shared.rollout.proof import await_lost_pods
from shared.rollout.reconcile import reconcile_nodes, stop_source
from shared.rollout.revisions import can_return_to, take_from_prune
from shared.rollout.run import POOL_GONE, Run
from shared.rollout.runner import Phases, serve_again


async def _begin(run: Run) -> Outcome | None:
    if closed := run.await_window():
        return closed
    if (live := await run.read_active()) is None:
        return POOL_GONE
    if live.state.is_moving:
        return await_idle(live)
    found = await retirement(survey_of(run), live, await snapshot_or_blocker(run))
    if found.blockers:
        return blocked(found.blockers)
    note_findings(run, found.warnings)
    await record_cluster(run)
    size = await size_now(run.step, live)
    run.step.edit_record(lambda record: record.want_size(size))
    run.move.source = run.step.pool.active_revision.number
    run.enter(Phase.DRAINING, f"Moving pods from {live.name} to the cluster's other pools.")
    return None


async def _drain(run: Run) -> Outcome | None:
    source = run.source
    if waiting := await await_turn(run):
        return waiting
    if not run.move.has_cordoned:
        # Whoever had the turn may have filled the other pools, or retired one.
        if blockers := await _blockers_now(run):
            return blockers
        run.move.has_cordoned = True  # Saved before the first write.
    stopping = await stop_source(run)
    if stopping and source.size and source.size.bounds:  # It would add nodes for evicted pods.
        return stopping
    leaving = run.in_pool(source.name)
    if outcome := await drain_nodes(run, spec_for(run, leaving, lambda node: not leaving(node))):
        return outcome
    run.enter(Phase.FINISHING, await what_has_left(run, source))
    return None


async def _blockers_now(run: Run) -> Finish | None:
    if (live := await run.read_active()) is None:
        return POOL_GONE
    snapshot = await (await run.kubernetes()).snapshot()
    found = (await retirement(survey_of(run), live, snapshot)).blockers
    return blocked(found) if found else None


async def _retain(run: Run) -> Outcome:
    step, settings = run.step, run.settings
    if waiting := (
        await stop_source(run)
        or await reconcile_nodes(run, run.source)
        or await drain_latecomers(run)
        or await await_lost_pods(run, run.source)
    ):
        return waiting
    run.edit_revision(run.source.number, state=RevisionState.RETAINED, retired_at=step.now)
    seconds = settings.retain_seconds
    due = None if seconds is None else step.now + timedelta(seconds=seconds)

    async def owe_prunes(transaction: Transaction, record: Record) -> None:
        """They are scheduled as this operation leaves the queue, unless a rollback is next."""
        assert isinstance(record, PoolRecord)
        record.last_rollout = settings
        for revision in record.revisions:  # No older revision outlasts its pool.
            is_later = due and (revision.prune_at is None or revision.prune_at > due)
            if is_later and revision.state is RevisionState.RETAINED:
                await queues.cancel_prune(transaction, record, revision, "Its pool is retired.")
                revision.prune_at = due
        transaction.put(record)

    step.amend(owe_prunes)
    return run.conclude()


async def _begin_return(run: Run) -> Outcome | None:
    record = run.step.pool
    revision = record.revision(run.move.target or record.active_revision.number)
    if revision is None or not await can_return_to(run, revision):
        message = f"The retired pool {record.name} is gone from the backend, or going."
        return failed(Problem(code="RevisionGone", message=message))
    await run.kubernetes()  # While it cannot be opened, it stays retired.
    take_from_prune(run, revision, state=RevisionState.ACTIVE, retired_at=None)
    run.move.source, run.move.ends_retirement = revision.number, True
    run.enter(Phase.AWAITING_NODES, f"Returning {revision.name} to service.")
    return None


RETIREMENT = Phases(
    phases={
        Phase.PREFLIGHT: _begin,
        Phase.DRAINING: _drain,
        Phase.FINISHING: _retain,
        Phase.AWAITING_NODES: serve_again,
    },
    turn_back=lambda run: Phase.AWAITING_NODES,
)

RETURN_TO_SERVICE = Phases(
    phases={Phase.PREFLIGHT: _begin_return, Phase.AWAITING_NODES: serve_again},
    pauses_on=lambda run, failure: run.move.ends_retirement,
    past_cancel=Phase.AWAITING_NODES,
)
