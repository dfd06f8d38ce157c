"""Runs the drain for a third of a lease, and turns what it reports into the next move."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from shared.domain.drain_state import DrainState
from shared.domain.outcomes import GO_ON, Wait
from shared.rollout.drain.loop import drain
from shared.rollout.drain.turn import take_turn
from shared.rollout.run import Run
from shared.workloads.drain.spec import (
    BetweenBatches,
    CanaryDone,
    Drained,
    Draining,
    DrainSpec,
    Stuck,
    Unhealthy,
)
from shared.workloads.objects import Node

FIRST_PERCENT, DRAIN_PERCENT = 10, 85


async def await_turn(run: Run) -> Wait | None:
    """None once this operation may drain: its window is open or its batch begun, and it is next."""
    if not run.state.drain.batch_open and (closed := run.await_window()):
        return closed
    return await take_turn(run, urgent=run.is_going_back)


def spec_for(
    run: Run, leaving: Callable[[Node], bool], receiving: Callable[[Node], bool]
) -> DrainSpec:
    settings, back = run.state.settings, run.is_going_back
    return DrainSpec(leaving=leaving, receiving=receiving, settings=settings, rollback=back)


async def drain_a_while(run: Run, spec: DrainSpec) -> Wait | Drained | Stuck | Unhealthy:
    """Call it only with the turn."""
    step, state, operation = run.step, run.state, run.operation
    is_open = run.closed_window() is None
    until = step.now + step.services.pace.lease / 3
    if is_open and (window := state.settings.window) and window.is_open(step.now):
        until = min(until, window.next_opening(step.now) + timedelta(minutes=window.minutes))
    interrupted = False

    async def save(progress: DrainState) -> bool:
        nonlocal interrupted
        state.drain = progress
        if (shown := state.progress()).nodes_total:
            percent = FIRST_PERCENT + DRAIN_PERCENT * shown.nodes_done // shown.nodes_total
            operation.percent_complete = max(operation.percent_complete, percent)
        if progress.waiting_for and not operation.controls.paused:
            operation.wait_for(step.now, progress.waiting_for)
        interrupted = not await step.save()
        return not interrupted

    outcome = await drain(
        await run.kubernetes(),
        replace(spec, may_start_batch=is_open),
        state.drain,
        clock=step.services.clock,
        until=until,
        save=save,
    )
    step.stop_clock()  # The drain has time limits of its own.
    match outcome:
        case Draining(reason, come_back_at):
            seconds = (come_back_at - step.now).total_seconds() if come_back_at else 0
            return GO_ON if interrupted else Wait(reason, seconds=max(0, seconds))
        case BetweenBatches():
            return run.await_window() or GO_ON
        case CanaryDone(reason):
            return run.pause(reason)
    return outcome
