"""A replacement, and a rollback: the pods move from one revision to another.

    Preflight -> Provisioning -> AwaitingNodes -> Draining -> Finishing -> Removing

A rollback, and a replacement that turns back, join at AwaitingNodes with the two revisions
exchanged. Removing is only for a revision that is not retained. Preflight is in revisions.py, and
what `maxSurge` adds is in max_surge.py.
"""

from datetime import datetime, timedelta

from shared.domain.operation.document import Kind, Phase
from shared.domain.operation.goals import Apply
from shared.domain.operation.next_move import await_idle
from shared.domain.operation.outcomes import (
    GO_ON,
    Finish,
    Limit,
    Outcome,
    Wait,
    WaitCode,
    canceled,
    failed,
    succeeded,
)
from shared.domain.pool.backend import State
from shared.domain.pool.edits import Edit
from shared.domain.pool.records import PoolRecord, RevisionState
from shared.domain.problems import Problem, clip
from shared.domain.rollout.drain import DrainState
from shared.domain.rollout.state import MoveState
from shared.domain.rollout.surge import SurgeState
from shared.engine.converge import converge
from shared.engine.findings import blocked
from shared.engine.procedures import forget_revision, keep_fields
from shared.rollout import max_surge, revisions
from shared.rollout.drain.step import await_turn, drain_latecomers, drain_nodes, spec_for
from shared.rollout.preflight import await_daemon_sets, blockers_now, survey_of, what_has_left
from shared.rollout.proof import await_empty, await_lost_pods, is_empty, remove
from shared.rollout.reconcile import reconcile, reconcile_nodes, stop_source
from shared.rollout.run import POOL_GONE, Run
from shared.rollout.runner import Phases
from shared.workloads.objects import Node

FIT_PATIENCE_POLLS = 24  # A new node's start-up taints and device plugins take a moment.


async def _begin(run: Run) -> Outcome | None:
    if run.state.undo:  # It takes back a move that a DELETE dropped: see release.py.
        run.enter(Phase.AWAITING_NODES, f"Returning to {run.target.name}.")
        return None
    if _makes_target(run):
        return await revisions.choose_for_replacement(run)
    return await revisions.choose_retained(run)


def _makes_target(run: Run) -> bool:
    return run.operation.kind is Kind.REPLACE and not run.state.reuses_revision


def _keeps_name(run: Run) -> bool:
    return _makes_target(run) and run.settings.keep_name


async def _provision(run: Run) -> Outcome | None:
    step, move, target = run.step, run.move, run.target
    attempt = step.attempt_on(target.name)
    if not (attempt and attempt.was_taken) and (closed := run.await_window()):
        return closed
    assert move.new_pool
    properties = sorted(move.new_pool["properties"].items())
    edits = [Edit(path=("properties", name), value=value) for name, value in properties]
    goal = Apply(edits=edits, create="if missing")
    outcome = await converge(step, run.backend_pool(target), goal)
    live, attempt = step.seen.get(target.name), step.attempt_on(target.name)
    # A backend that is content without all the nodes will not fail; the health timeout must.
    is_content = live and live.state is State.LAGGING and attempt and attempt.confirmed
    if outcome != succeeded() and not is_content:
        return outcome
    move.new_pool = None
    run.enter(Phase.AWAITING_NODES, f"{target.name} exists; waiting for its nodes.")
    return None


async def _await_nodes(run: Run) -> Outcome | None:
    move, surge = run.move, run.move.surge
    if surge and (waiting := await max_surge.count_source(run, surge)):
        return waiting
    is_whole = move.is_returning and not (move.open_surge or (surge and surge.has_removed))
    outcome = await (_await_old_nodes(run) if is_whole else _await_new_nodes(run))
    if outcome is None:
        run.enter(Phase.DRAINING, f"Moving pods from {run.source.name} to {run.target.name}.")
    return outcome


async def _await_new_nodes(run: Run) -> Outcome | None:
    source, target = run.source, run.target
    if outcome := await reconcile(run, target):
        return outcome
    nodes = await run.nodes_of(target.name)
    if waiting := _await_ready(run, nodes, _wanted_nodes(run)):
        return waiting
    old = [] if run.is_going_back else await run.nodes_of(source.name)
    if waiting := await await_daemon_sets(run, old, nodes):
        return waiting
    # From the first cordon on, the drain judges each batch's fit.
    if not run.move.has_left and (blockers := await blockers_now(run, source.name, target.name)):
        patience = run.step.services.pace.poll_seconds * FIT_PATIENCE_POLLS
        limit = Limit(min(patience, run.settings.health_timeout_seconds), blocked(blockers))
        return Wait(blockers[0].message, code=WaitCode.NO_ROOM, clock=limit)
    run.has_checked_fit, run.move.is_target_ready = True, not run.move.defers_autoscaler
    return None


async def _await_old_nodes(run: Run) -> Outcome | None:
    if _is_untouched(run):
        return None
    outcome, nodes = await reconcile(run, run.target), await run.nodes_of(run.target.name)
    both_autoscale = all(each.size and each.size.bounds for each in (run.source, run.target))
    if isinstance(outcome, Finish) and both_autoscale and not run.move.defers_autoscaler:
        run.move.defers_autoscaler = True  # There may be room for only one of the two.
        return GO_ON
    run.move.is_target_ready = outcome is None and not run.move.defers_autoscaler
    # The pods need its machines. They do not wait for its autoscaler, as Finishing does.
    if outcome and await _running(run, nodes) < _wanted_nodes(run):
        return outcome
    return _await_ready(run, nodes, min(_wanted_nodes(run), 1))


def _is_untouched(run: Run) -> bool:
    """It has turned back before its first cordon, so the target never stopped serving."""
    return bool(run.state.undo) and not run.move.has_cordoned


def _wanted_nodes(run: Run) -> int:
    wanted, surge = run.target.size.count if run.target.size else 0, run.move.surge
    return surge.count_for(wanted) if surge else wanted


async def _running(run: Run, nodes: list[Node]) -> int:
    """How many of the target's Nodes have a machine that runs. A deallocated one keeps its Node."""
    if all(node.ready for node in nodes):
        return len(nodes)
    live = await run.read(run.backend_pool(run.target))
    running = run.step.provider.checks.running_machines(live.body) if live else None
    return len(nodes) if running is None else min(running, len(nodes))


def _await_ready(run: Run, nodes: list[Node], expected: int) -> Wait | None:
    ready = sum(node.ready for node in nodes)
    if ready >= expected:
        return None
    late = next(
        (f"node {node.name} is not" for node in nodes if not node.ready), "the rest have not joined"
    )
    return run.await_nodes(f"{ready} of {expected} nodes of {run.target.name} are Ready: {late}.")


async def _drain(run: Run) -> Outcome | None:
    move, source, target = run.move, run.source, run.target
    if _is_untouched(run) and await is_empty(run, source):
        run.enter(Phase.FINISHING, f"Nothing has landed on {source.name}.")
        return None
    is_first_cordon = not move.has_cordoned and not run.state.undo
    is_forward = is_first_cordon and not move.is_returning
    if is_forward and len(await run.nodes_of(target.name)) < _wanted_nodes(run):
        run.enter(Phase.AWAITING_NODES, f"Growing {target.name} before any pod moves.")
        return None
    if waiting := await await_turn(run):
        return waiting
    # The wait for the window or the turn may have lasted for days.
    if is_forward and not run.has_checked_fit and await blockers_now(run, source.name, target.name):
        run.enter(Phase.AWAITING_NODES, f"Not every pod fits {target.name} any more.")
        return None
    move.has_cordoned |= is_first_cordon  # Saved before the first write.
    if is_first_cordon and move.surge and not await run.step.save():  # It taints before it drains.
        return GO_ON
    if outcome := await _hand_over(run):
        return outcome
    nodes = await run.nodes_of(target.name)
    # Between batches nothing else would notice that the pods have nowhere left to go.
    if _wanted_nodes(run) and not any(node.ready for node in nodes):
        return _await_ready(run, nodes, 1)
    surge = move.open_surge
    # A batch is chosen only once the nodes that take its place are there.
    if surge and not surge.batch and (waiting := _await_ready(run, nodes, _wanted_nodes(run))):
        return waiting
    run.operation.waiting_since = None
    if surge:
        return await max_surge.drain(run, surge)
    spec = spec_for(run, run.in_pool(source.name), run.in_pool(target.name))
    if outcome := await drain_nodes(run, spec):
        return outcome
    run.enter(Phase.FINISHING, await what_has_left(run, source))
    return None


async def _hand_over(run: Run) -> Outcome | None:
    """The source stops scaling, and the target is made ready for its pods."""
    move, stopping = run.move, await stop_source(run)
    if _is_untouched(run):
        return None
    if not move.is_target_ready:
        outcome = (stopping if move.defers_autoscaler else None) or await reconcile(run, run.target)
        if outcome and not move.is_returning:  # The pods may need it. Going back, they cannot wait.
            return outcome
        move.is_target_ready = not isinstance(outcome, Wait)
    return await reconcile_nodes(run, run.target)


async def _finish(run: Run) -> Outcome | None:
    if run.state.undo:
        is_discarded = _makes_target(run) or not run.source.has_served
    else:
        is_discarded = _keeps_name(run) or run.move.surge is not None
    return await (_discard_source(run) if is_discarded else _retain_source(run))


async def _retain_source(run: Run) -> Outcome:
    source = run.source
    if outcome := (
        await _await_source_stop(run)
        or await reconcile_nodes(run, source)
        or await drain_latecomers(run)
        or await reconcile(run, run.target)
        or await await_lost_pods(run, source)
    ):
        return outcome
    revisions.swap(run, RevisionState.RETAINED)
    is_held = run.operation.fleet and run.operation.fleet.holds_prune
    if (seconds := run.settings.retain_seconds) is not None and not is_held:
        revisions.prune_after(run, source, timedelta(seconds=seconds))
    return _conclude(run)


async def _discard_source(run: Run) -> Outcome | None:
    state, source = run.state, run.source
    if run.move.defers_autoscaler and (waiting := await _await_source_stop(run)):
        return waiting
    # Until the source can really be deleted, a cancel can still return to it.
    if not state.undo and (waiting := await await_empty(run, source)):
        return await drain_latecomers(run) or waiting
    if _is_untouched(run):
        if await run.read(run.backend_pool(run.target)) is None:
            return POOL_GONE  # Then the new one is all that is left.
    elif outcome := await reconcile(run, run.target):
        return outcome
    revisions.swap(run, RevisionState.PRUNING)
    state.move.original_removed |= _keeps_name(run) and not state.undo
    run.enter(Phase.REMOVING, f"Removing {source.name}.")
    return None


async def _await_source_stop(run: Run) -> Wait | None:
    """Our mark alone is worth no wait for a pool that someone else keeps busy."""
    source, waiting = run.source, await stop_source(run)
    autoscales = source.size and source.size.bounds
    return waiting if autoscales or run.step.attempt_on(source.name) else None


async def _remove_source(run: Run) -> Outcome | None:
    """For a target that never served, and for `keepName` and `maxSurge`, which retain nothing."""
    if surge := run.move.open_surge:
        return await _remove_batch(run, surge)
    state, source, why = run.state, run.source, run.operation.controls.cancel
    if not run.is_removing(source.name) and await run.has_lost(run.target):
        return await _spare_source(run)
    is_stopping = state.undo or why
    if is_stopping and not run.is_removing(source.name) and not await is_empty(run, source):
        _leave_to_prune(run)  # The pods are where they belong, so this holds up no queue.
    elif (outcome := await remove(run, source)) == succeeded():
        forget_revision(run.step, source)
    elif isinstance(outcome, Finish) and is_stopping:
        _leave_to_prune(run)
    else:
        return outcome

    if state.undo or not _keeps_name(run) or run.target.name == run.step.pool.name.lower():
        return _conclude(run)
    if why:
        return _conclude(run, canceled(why))
    state.move = MoveState(original_removed=True)
    state.drain = DrainState()
    run.enter(Phase.PREFLIGHT, f"Moving a second time, to the name {run.step.pool.name}.")
    return None


async def _remove_batch(run: Run, surge: SurgeState) -> Outcome | None:
    """The proof may have taken days, so the nodes that take the batch's place are counted again."""
    if not max_surge.is_deleting(run):
        if run.operation.controls.cancel and not run.state.undo:
            run.enter(Phase.DRAINING, "The batch stays, as the operation is canceled.")
            return GO_ON
        ready = sum(node.ready for node in await run.nodes_of(run.target.name))
        live = await run.read(run.backend_pool(run.target)) if ready >= _wanted_nodes(run) else None
        if live is None:
            run.enter(Phase.AWAITING_NODES, f"The batch stays until {run.target.name} is Ready.")
            return None
        if live.state is State.DELETING:  # Its Nodes outlast it, so AwaitingNodes would not wait.
            return await_idle(live)
    return await max_surge.remove(run, surge)


async def _spare_source(run: Run) -> Finish:
    """It is all that is left of the pool, so its prune will wait, and a rollback can have it."""
    source, undo = run.source, run.state.undo

    def forget_its_removal(record: PoolRecord) -> None:
        if record.removed and record.removed.number == source.number:
            record.removed = None

    if await run.has_lost(source):
        forget_revision(run.step, source)
        message = f"{run.target.name} and {source.name} have been deleted in the backend."
    else:
        message = (
            f"{run.target.name} has been deleted in the backend, so {source.name} stays. "
            f"To use it, roll back to revision {source.number}."
        )
        run.step.edit_record(forget_its_removal)
        _prune_soon(run, retired_at=run.step.now)
    if undo and undo.error:  # It ends with the reason for going back.
        undo.error = undo.error.model_copy(
            update={"message": clip(f"{message} {undo.error.message}")}
        )
    run.move.original_removed = False
    return _conclude(run, failed(Problem(code="ResourceNotFound", message=message)))


def _leave_to_prune(run: Run) -> None:
    run.note(f"{run.source.name} could not be removed yet, so a prune takes it over.")
    _prune_soon(run, retired_at=None)


def _prune_soon(run: Run, retired_at: datetime | None) -> None:
    source = run.source
    run.edit_revision(source.number, state=RevisionState.RETAINED, retired_at=retired_at)
    revisions.prune_after(run, source, timedelta(), hurry=True)


def _conclude(run: Run, ending: Finish | None = None) -> Finish:
    ending = run.conclude(ending)
    if ending.error is None:
        keep_fields(run.step)
    return ending


def _turn_back(run: Run) -> Phase:
    """The same move, with source and target exchanged."""
    move, surge = run.move, run.move.surge if run.move.has_left else None
    run.state.move = MoveState(
        source=move.target,
        target=move.source,
        is_returning=True,
        has_cordoned=move.has_left,
        surge=surge and surge.reversed(left=_wanted_nodes(run)),
        original_removed=move.original_removed,
    )
    run.state.drain = DrainState()
    return Phase.AWAITING_NODES


def _pauses_on(run: Run, failure: Finish) -> bool:
    """Before the first cordon any failure is undone. After it, a person decides on most."""
    return run.move.has_left


async def _planned_target(run: Run) -> str:
    step = run.step
    if retained := step.pool.revision(run.move.target):
        return retained.name
    if step.pool.observed is None:
        return step.pool.active.name
    pools = await step.provider.backend.list_pools(step.cluster)
    return await survey_of(run).name_for(step.pool.observed.body, pools)


REPLACEMENT = Phases(
    phases={
        Phase.PREFLIGHT: _begin,
        Phase.PROVISIONING: _provision,
        Phase.AWAITING_NODES: _await_nodes,
        Phase.DRAINING: _drain,
        Phase.FINISHING: _finish,
        Phase.REMOVING: _remove_source,
    },
    turn_back=_turn_back,
    pauses_on=_pauses_on,
    past_cancel=Phase.REMOVING,
    is_writing=max_surge.is_deleting,
    planned_target=_planned_target,
)
