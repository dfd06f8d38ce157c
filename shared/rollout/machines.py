"""Drain these machines and delete them, with this much surge: a shrink, and a rolling update.

    Preflight -> AwaitingNodes -> Finishing
                   |  ^
                   v  |
          Provisioning, or Draining then Removing

AwaitingNodes, in surge.py, looks at the pool afresh and chooses each batch. A cancel or a failure
takes the same phases back to the pool's size. A shrink has no surge and one batch, so it never
needs AwaitingNodes, and until its one delete it can leave the pool whole. A stop is a shrink of
every machine, whose delete is the stop itself.
"""

from functools import partial

from shared.domain.model import Json
from shared.domain.operation.document import Phase
from shared.domain.operation.goals import Apply
from shared.domain.operation.next_move import await_idle
from shared.domain.operation.outcomes import GO_ON, Finish, Outcome, Status, succeeded
from shared.domain.pool.backend import Observed, Size
from shared.domain.pool.disturbance import WE_DRAIN, Disturbance
from shared.domain.pool.edits import edited
from shared.domain.pool.nodes import Finding
from shared.domain.rollout.drain import DrainState
from shared.engine.classify import classify
from shared.engine.converge import converge
from shared.engine.findings import blocked
from shared.engine.fleet_link import note_replaced
from shared.engine.policies import comes_under_policies
from shared.rollout import surge
from shared.rollout.batch import await_removable, batch_of, remove_batch
from shared.rollout.drain.step import await_turn, drain_nodes, spec_for
from shared.rollout.inventory import Member, some_of, with_deallocated
from shared.rollout.plan.in_place import judge
from shared.rollout.plan.shrink import fewest, too_few, why_not_shrinkable
from shared.rollout.preflight import note_findings, record_cluster, snapshot_or_blocker, survey_of
from shared.rollout.proof import await_proof, note_lost_node
from shared.rollout.reconcile import reconcile
from shared.rollout.run import POOL_GONE, Run
from shared.rollout.runner import Phases, serve_again
from shared.workloads.objects import Snapshot


async def _begin(run: Run) -> Outcome | None:
    is_shrink, by_count = run.machines.update is None, run.machines.count is not None
    if (live := await run.read_active()) is None:
        return POOL_GONE
    if is_shrink and (blockers := why_not_shrinkable(survey_of(run), live, by_count=by_count)):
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
    step, machines, after = run.step, run.machines, _after(run, live)
    rest = classify(step.provider, step.cluster, live.body, after) & ~WE_DRAIN
    disturbance = Disturbance.STOPS if machines.stops else Disturbance.SHRINKS | rest
    choice = await judge(
        survey_of(run),
        live,
        after,
        disturbance,
        snapshot,
        count=machines.count,
        named=machines.named,
    )
    if choice.findings.blockers:
        return blocked(choice.findings.blockers)
    has = run.rules.size_of(live.body)
    if run.state.keeps_size or not has.bounds:  # Someone has set the autoscaler since.
        machines.bounds = None
    machines.stops_autoscaler &= bool(has.bounds)
    if not (choice.going or machines.bounds or machines.stops):
        run.note(f"No machine has to go: the pool has {choice.count}.")
        step.seen[step.pool.active.name] = live
        return _end(run)
    if (choice.is_serving or rest) and comes_under_policies(step.services, run.operation):
        return GO_ON  # Their gates are read first.
    note_findings(run, choice.findings.warnings)
    await record_cluster(run)
    keeps_size = machines.stops or (run.state.keeps_size and machines.named and not has.bounds)
    size = has if keeps_size else Size(count=choice.count, bounds=machines.bounds or has.bounds)
    run.step.edit_record(lambda record: record.want_size(size))
    left = after if machines.stops else edited(live.body, run.rules.resize(size))
    note_replaced(run.operation, run.rules, live.body, left)
    machines.batch = [member.machine.id for member in choice.going]
    machines.unjoined = [member.machine.id for member in choice.going if member.node is None]
    if machines.batch or machines.stops:
        run.enter(Phase.DRAINING, f"Draining {some_of(machines.batch) or 'the pool'}.")
    else:
        run.enter(Phase.FINISHING, "The surge has gone; restoring the autoscaler's maximum.")
    return None


def _after(run: Run, live: Observed) -> Json:
    pool, wanted = live.body, run.step.pool.active_revision.size
    if run.move.is_source_stopped and wanted:  # The write is to the pool with its autoscaler on.
        size = Size(count=run.rules.size_of(pool).count, bounds=wanted.bounds)
        pool = edited(pool, run.rules.resize(size))
    return run.rules.lay_over(pool, run.operation.edits, run.step.cluster)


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
    if machines.stops_autoscaler and not run.move.is_source_stopped:
        if outcome := await reconcile(run, run.step.pool.active_revision):
            return outcome
        run.move.is_source_stopped = True
    everyone = await run.members()
    names = {
        m.node.name
        for m in (everyone if machines.stops else batch_of(machines, everyone))
        if m.node
    }
    if names:  # An instance that never joined has nothing to drain.
        if waiting := await await_turn(run):
            return waiting
        spec = spec_for(
            run,
            in_pool if machines.stops else lambda node: node.name in names,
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
    machines, pool = run.machines, run.step.pool.active
    if machines.stops:
        return await _stop(run)
    is_shrink = machines.update is None
    spare = partial(_still_spare, run) if is_shrink else None
    if outcome := await remove_batch(
        run, pool, machines, needs_nodes=is_shrink, unjoined=machines.unjoined, still_going=spare
    ):
        return outcome
    if machines.stops_autoscaler and (live := await run.read_active()):
        size = Size(count=0, bounds=run.rules.size_of(_after(run, live)).bounds)
        # It starts within its new bounds.
        run.step.edit_record(lambda record: record.want_size(size))
    run.enter(_end_batch(run), "The machines have been removed.")
    return None


async def _stop(run: Run) -> Outcome | None:
    pool = run.step.pool.active

    async def await_empty() -> Outcome | None:
        everyone = await run.members()
        if lost := note_lost_node(run, batch_of(run.machines, everyone), run.machines.unjoined):
            return await_proof(run, lost)
        return await await_removable(run, pool.name, everyone)

    outcome = await converge(run.step, pool, Apply(edits=run.operation.edits), proof=await_empty)
    if outcome != succeeded():
        return outcome
    run.enter(Phase.FINISHING, "The pool has stopped.")
    return None


def _still_spare(run: Run, live: Observed, everyone: list[Member]) -> list[Member] | Finish:
    """An autoscaler or a person may have taken other machines while these were drained."""
    survey, everyone = survey_of(run), with_deallocated(run.step.provider, live, everyone)
    going, after = batch_of(run.machines, everyone), _after(run, live)
    running = [member for member in everyone if not member.machine.deallocated]
    if (count := run.machines.count) is not None:
        return going[: max(0, len(running) - max(count, fewest(survey, live, after)))]
    blockers = too_few(survey, live, after, sum(member not in going for member in running))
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
    return await serve_again(run, _end)


def _end(run: Run) -> Outcome:
    """One that came as a write makes the rest of that write last, so that a cancel leaves none."""
    live, edits = run.step.seen.get(run.step.pool.active.name), run.operation.edits
    if not (live and edits and run.rules.compare(live.body, edited(live.body, edits))):
        return run.conclude()
    run.operation.disturbs = False  # Until the guard has judged what is left.
    return run.go_in_place("Making the rest of the change.")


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
    if phase is Phase.REMOVING and not run.machines.stops:
        return run.is_removing(pool)
    is_sent = attempt is not None and attempt.is_under_way(run.step.now)
    return is_sent and phase in (Phase.PROVISIONING, Phase.REMOVING)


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
