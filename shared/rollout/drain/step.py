"""The drain as a phase uses it: a third of a lease at a time, and each batch only in its window."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import assert_never

from shared.domain.model import timestamp
from shared.domain.operation.document import Phase
from shared.domain.operation.outcomes import GO_ON, Obstacle, Outcome, Wait, WaitClock, WaitCode
from shared.domain.pool.nodes import Finding
from shared.domain.problems import Problem
from shared.domain.rollout.drain import DrainState
from shared.domain.rollout.settings import RolloutSettings
from shared.rollout.drain.loop import drain
from shared.rollout.drain.turn import take_turn
from shared.rollout.gates import DrainGates
from shared.rollout.preflight import autoscaled_pools, note_findings
from shared.rollout.run import Run
from shared.rollout.uncordon import open_nodes
from shared.workloads.drain.notes import note_on
from shared.workloads.drain.spec import (
    BetweenBatches,
    CanaryDone,
    Drained,
    Draining,
    DrainSpec,
    Reopen,
    Soaked,
    Stuck,
    Unhealthy,
)
from shared.workloads.marks import NodeMark
from shared.workloads.objects import Node

FIRST_PERCENT, DRAIN_PERCENT = 10, 85


async def await_turn(run: Run) -> Wait | None:
    """None once this operation may drain: its window is open or its batch begun, and it is next."""
    if not run.state.drain.batch_open and (closed := run.await_window()):
        return closed
    return await take_turn(run, urgent=run.is_going_back)


def spec_for(
    run: Run,
    leaving: Callable[[Node], bool],
    receiving: Callable[[Node], bool],
    *,
    settings: RolloutSettings | None = None,
    canary: bool = True,
    one_batch: bool = False,
) -> DrainSpec:
    target = run.step.pool.revision(run.move.target)
    return DrainSpec(
        leaving=leaving,
        receiving=receiving,
        settings=settings or run.settings,
        canary=canary,
        one_batch=one_batch,
        rollback=run.is_going_back,
        may_leave_pods=run.move.source is not None,
        receiving_grows=bool(target and target.size and target.size.bounds),
        dips=run.operation.dips,
    )


async def drain_nodes(
    run: Run, spec: DrainSpec, *, stopped: Callable[[Obstacle], Outcome] | None = None
) -> Outcome | None:
    """None once the nodes are empty. Call it only with the turn.

    A drain that is stuck pauses, and an unhealthy one does what `onFailure` says, unless `stopped`
    has another answer.
    """
    step, state, operation = run.step, run.state, run.operation
    interrupted, held, gates = False, list[Outcome](), DrainGates(run)
    if stop := await gates.hold():
        return stop

    async def save(progress: DrainState) -> bool:
        nonlocal interrupted
        state.drain = progress
        state.may_have_released |= progress.batch_open and spec.settings.start_first
        _show_progress(run)
        if progress.waiting_for and not gates.are_awaited:
            operation.wait_for(step.now, progress.waiting_code, progress.waiting_for)
        interrupted = not await step.save()
        # The drain saves just before it evicts, so no pod goes on a reading that is overdue.
        if not interrupted and (stop := await gates.hold_after_save()):
            held.append(stop)
        return not (interrupted or held)

    async def may_start(nodes: Sequence[str]) -> bool:
        if closed := run.await_window():
            held.append(closed)
            return False
        gates.count_batch()
        return True

    outcome = await drain(
        await run.kubernetes(),
        gates.applied_to(spec),
        state.drain,
        clock=step.services.clock,
        until=step.now + step.services.pace.lease / 3,
        save=save,
        may_start=may_start,
        autoscaled=partial(autoscaled_pools, run),
    )
    if held or isinstance(outcome, BetweenBatches):
        return held[0]
    if interrupted:
        return GO_ON
    if isinstance(outcome, Reopen):
        return await _reopen(run, outcome)
    if isinstance(outcome, Soaked):
        return await gates.await_pass(outcome.since)
    return gates.in_time_to_read(await _next_after(run, outcome, stopped))


async def drain_latecomers(run: Run) -> Wait | None:
    """For a source that is now closed. A node that joined after the drain was open until then."""
    if (started_at := run.state.drain.started_at) is None:
        return None
    nodes = await run.nodes_of(run.source.name)
    late = {node.name for node in nodes if note_on(node, timestamp(started_at)) is None}
    if all(pod.ends_at for pod in await (await run.kubernetes()).workload_pods(late)):
        return None
    run.enter(Phase.DRAINING, f"A node has joined {run.source.name} since it was drained.")
    return GO_ON


def _show_progress(run: Run) -> None:
    if (shown := run.state.progress()).nodes_total:
        percent = FIRST_PERCENT + DRAIN_PERCENT * shown.nodes_done // shown.nodes_total
        run.operation.percent_complete = max(run.operation.percent_complete, percent)


async def _reopen(run: Run, outcome: Reopen) -> Outcome:
    refused = await open_nodes(run, run.source, NodeMark.CORDON, NodeMark.NO_LOAD_BALANCER)
    return refused or Wait(outcome.reason, code=WaitCode.NO_ROOM, clock=WaitClock.DRAIN)


async def _next_after(
    run: Run,
    outcome: Draining | CanaryDone | Stuck | Unhealthy | Drained,
    stopped: Callable[[Obstacle], Outcome] | None,
) -> Outcome | None:
    step = run.step
    match outcome:
        case Draining(reason, come_back_at, code):
            seconds = max(0, (come_back_at - step.now).total_seconds()) if come_back_at else 0
            # While it only waits for a Job, another pool may have the cluster's turn.
            is_idle = come_back_at and code is WaitCode.UNFINISHED_WORK
            clock = WaitClock.CHOSEN if is_idle else WaitClock.DRAIN
            return Wait(reason, seconds=seconds, code=code, clock=clock)
        case CanaryDone(reason):
            return step.pause(WaitCode.CANARY, reason)
        case Stuck(reason, code) if stopped and code is not WaitCode.UNFINISHED_WORK:
            return stopped(Obstacle(code, reason))
        case Stuck(reason, code):
            return step.pause_or_fail(code, reason)
        case Unhealthy(reason) if stopped:
            return stopped(Obstacle(WaitCode.WORKLOAD_NOT_READY, reason))
        case Unhealthy(reason):
            problem = Problem(code="WorkloadUnhealthy", message=reason)
            return run.unhealthy(WaitCode.WORKLOAD_NOT_READY, problem)
        case Drained():  # Another cluster would show no node to drain either.
            await (await run.kubernetes()).confirm_absence()
            note_findings(run, [_left_behind(run, name) for name in run.state.drain.staying])
            return None
        case _:
            assert_never(outcome)


def _left_behind(run: Run, workload: str) -> Finding:
    message = (
        f"{workload} keeps pods on {run.source.name}, as they stay Pending while that is cordoned; "
        "add room, or set nodeTaintsPolicy: Honor on its topology spread, and the prune moves them."
    )
    return Finding(code="PodsLeftBehind", object=workload, message=message)
