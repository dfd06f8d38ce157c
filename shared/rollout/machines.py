"""Drain these machines and delete them, with this much surge: a shrink, and a rolling update.

    Preflight -> AwaitingNodes -> Finishing
                   |  ^
                   v  |
          Provisioning, or Draining then Removing

AwaitingNodes, in surge.py, looks at the pool afresh and chooses each batch. A cancel or a failure
takes the same phases back to the pool's size. A shrink has no surge and one batch, so it never
needs AwaitingNodes, and until its one delete it can leave the pool whole.
"""

from functools import partial

from shared.domain.operation.document import Phase
from shared.domain.operation.next_move import await_idle
from shared.domain.operation.outcomes import Finish, Outcome, Status, succeeded
from shared.domain.pool.backend import Observed, Size
from shared.domain.pool.edits import edited
from shared.domain.pool.nodes import Finding
from shared.domain.rollout.drain import DrainState
from shared.engine.findings import blocked
from shared.engine.fleet_link import note_replaced
from shared.rollout import surge
from shared.rollout.batch import batch_of, remove_batch
from shared.rollout.drain.step import await_turn, drain_nodes, spec_for
from shared.rollout.inventory import Member, some_of, with_deallocated
from shared.rollout.plan.shrink import choose, fewest, too_few, why_not_shrinkable
from shared.rollout.preflight import note_findings, record_cluster, snapshot_or_blocker, survey_of
from shared.rollout.reconcile import reconcile
from shared.rollout.run import POOL_GONE, Run
from shared.rollout.runner import Phases, serve_again
from shared.workloads.objects import Snapshot


async def _begin(run: Run) -> Outcome | None:
    is_shrink = run.machines.update is None
    if (live := await run.read_active()) is None:
        return POOL_GONE
    if is_shrink and (blockers := why_not_shrinkable(survey_of(run), live)):
        return blocked(blockers)
    if closed := run.await_window():
        return closed
    if live.state.is_moving:
        return await_idle(live)
    if not is_shrink and (refusal := surge.why_not_replaceable(run, live)):
        return refusal
    snapshot = await snapshot_or_blocker(run)
    if isinstance(snapshot, Finding):
        return blocked([snapshot])
    return await (_choose_to_shrink if is_shrink else surge.choose)(run, live, snapshot)


async def _choose_to_shrink(run: Run, live: Observed, snapshot: Snapshot) -> Outcome | None:
    machines = run.machines
    choice = await choose(survey_of(run), live, snapshot, machines.count, machines.named)
    if choice.findings.blockers:
        return blocked(choice.findings.blockers)
    has = run.rules.size_of(live.body)
    if run.state.keeps_size or not has.bounds:  # Someone has set the autoscaler since.
        machines.bounds = None
    if not choice.going and not machines.bounds:
        run.note(f"No machine has to go: the pool has {choice.count}.")
        return succeeded()
    note_findings(run, choice.findings.warnings)
    await record_cluster(run)
    keeps_size = run.state.keeps_size and machines.named and not has.bounds
    size = has if keeps_size else Size(count=choice.count, bounds=machines.bounds or has.bounds)
    run.edit_record(lambda record: record.want_size(size))
    note_replaced(run.operation, run.rules, live.body, edited(live.body, run.rules.resize(size)))
    machines.batch = [member.machine.id for member in choice.going]
    if machines.batch:
        run.enter(Phase.DRAINING, f"Draining {some_of(machines.batch)}.")
    else:
        run.enter(Phase.FINISHING, "The surge has gone; restoring the autoscaler's maximum.")
    return None


async def _grow(run: Run) -> Outcome | None:
    if run.machines.surge and not _is_writing(run) and run.await_window():
        run.machines.surge = 0
        run.enter(Phase.AWAITING_NODES, "The window closed before the surge was ordered.")
    elif outcome := await reconcile(run, run.step.pool.active_revision, settle=True):
        return outcome
    else:
        run.enter(Phase.AWAITING_NODES, "Waiting for the pool's nodes.")
    return None


async def _drain(run: Run) -> Outcome | None:
    machines, in_pool = run.machines, run.in_pool(run.step.pool.active.name)
    names = {member.node.name for member in batch_of(machines, await run.members()) if member.node}
    if names:  # An instance that never joined has nothing to drain.
        if waiting := await await_turn(run):
            return waiting
        spec = spec_for(
            run,
            lambda node: node.name in names,
            lambda node: node.name not in names and (in_pool(node) or not machines.update),
            one_batch=machines.update is not None,
            canary=not machines.pods_moved,  # The first batch that moves a pod.
        )
        if outcome := await drain_nodes(run, spec):
            return outcome
    machines.surge = 0  # Or a later write would order it again, once the batch has gone.
    run.enter(Phase.REMOVING, f"Removing {some_of(machines.batch)}.")
    return None


async def _remove(run: Run) -> Outcome | None:
    is_shrink = run.machines.update is None
    spare = partial(_still_spare, run) if is_shrink else None
    pool = run.step.pool.active
    if outcome := await remove_batch(
        run, pool, run.machines, needs_nodes=is_shrink, still_going=spare
    ):
        return outcome
    run.enter(_end_batch(run), "The machines have been removed.")
    return None


def _still_spare(run: Run, live: Observed, everyone: list[Member]) -> list[Member] | Finish:
    """An autoscaler or a person may have taken other machines while these were drained."""
    survey, everyone = survey_of(run), with_deallocated(run.step.provider, live, everyone)
    going = batch_of(run.machines, everyone)
    running = [member for member in everyone if not member.machine.deallocated]
    if (count := run.machines.count) is not None:
        return going[: max(0, len(running) - max(count, fewest(survey, live)))]
    blockers = too_few(survey, live, sum(member not in going for member in running))
    return blocked(blockers) if going and blockers else going


def _end_batch(run: Run) -> Phase:
    machines = run.machines
    if machines.update is None:
        return Phase.FINISHING
    machines.pods_moved += run.state.drain.pods_moved
    machines.batch, run.state.drain = [], DrainState()
    return Phase.AWAITING_NODES


async def _finish(run: Run) -> Outcome:
    undo, removing = run.state.undo, run.machines.removing
    if undo and undo.status is Status.CANCELED and run.state.shrink and removing:
        live = await run.read_active()  # The delete may have landed with no reply.
        if live and live.state.is_moving:
            return await_idle(live)
        if live and {member.machine.id for member in await run.members()}.isdisjoint(removing):
            run.note("The machines had been deleted before the cancel was seen.")
            run.state.undo = None
    return await serve_again(run)


def _turn_back(run: Run) -> Phase:
    run.machines.detached, run.machines.surge = [], 0
    return _end_batch(run)


def _pauses_on(run: Run, failure: Finish) -> bool:
    """A rolling update's batch has a surge machine to lose by going back, so a person decides."""
    return run.operation.phase is Phase.FINISHING or bool(
        run.machines.update and run.machines.batch
    )


def _is_writing(run: Run) -> bool:
    pool, phase = run.step.pool.active.name, run.operation.phase
    attempt = run.step.attempt_on(pool)
    is_growing = phase is Phase.PROVISIONING and attempt and attempt.is_under_way(run.step.now)
    return bool(is_growing) or (phase is Phase.REMOVING and run.is_removing(pool))


MACHINES = Phases(
    phases={
        Phase.PREFLIGHT: _begin,
        Phase.AWAITING_NODES: surge.decide,
        Phase.PROVISIONING: _grow,
        Phase.DRAINING: _drain,
        Phase.REMOVING: _remove,
        Phase.FINISHING: _finish,
    },
    turn_back=_turn_back,
    has_begun=lambda run: run.step.pool.is_mid_move,
    pauses_on=_pauses_on,
    past_cancel=Phase.FINISHING,
    is_writing=_is_writing,
)
