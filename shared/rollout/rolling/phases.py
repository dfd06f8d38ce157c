"""A step of a rolling update: take up the caller's orders, then run the current phase.

    Preflight -> AwaitingNodes -> Finishing
                   |  ^
                   v  |
          Provisioning, or Draining then Removing

AwaitingNodes looks at the pool afresh and chooses each move. Cancel and failure take the same
phases back to the pool's size. Each phase returns None when it has entered the next.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from shared.domain.operations import Phase
from shared.domain.outcomes import GO_ON, Finish, Outcome, Wait, canceled
from shared.rollout.rolling import moves
from shared.rollout.rolling.begin import begin_rolling
from shared.rollout.rolling.decide import decide
from shared.rollout.rolling.run import RollingRun
from shared.rollout.run import Run
from shared.rollout.sizes import apply_increase

PHASES: dict[Phase, Callable[[RollingRun], Awaitable[Outcome | None]]] = {
    Phase.PREFLIGHT: begin_rolling,
    Phase.AWAITING_NODES: decide,
    Phase.PROVISIONING: moves.scale,
    Phase.DRAINING: moves.drain,
    Phase.REMOVING: moves.remove,
    Phase.FINISHING: moves.finish,
}


async def step(plain: Run) -> Outcome:
    run = RollingRun(plain.step, plain.access)
    operation = run.operation
    if run.is_writing:  # A write that was sent is seen to its end before any order is obeyed.
        outcome = await _run_phase(run)
        if operation.controls.paused and isinstance(outcome, Wait):
            return Wait(operation.waiting_for or outcome.reason, outcome.progress, outcome.seconds)
        return outcome

    if (why := operation.controls.cancel) and not run.state.undo:
        return await give_up(run, canceled(why))
    increasing = await apply_increase(run, run.pool.name, partial(moves.increase, run))
    if operation.controls.paused:
        return run.paused(increasing)
    if increasing and not run.state.drain.batch_open:  # Two writes must not fight over the size.
        return increasing
    return await _run_phase(run)


async def give_up(plain: Run, ending: Finish) -> Outcome:
    """Between batches a failure is undone. In a batch, or on the way back, a person decides."""
    run = RollingRun(plain.step, plain.access)
    has_changed_nothing = run.rolling.size is None
    if run.state.is_over or has_changed_nothing:
        return ending
    if run.state.undo or (run.rolling.batch and not run.operation.controls.cancel):
        return run.pause(str(ending.error))
    return run.turn_back(ending)


async def _run_phase(run: RollingRun) -> Outcome:
    return await PHASES[run.operation.phase](run) or GO_ON
