"""The one runner of phases: take up what callers have asked, run the current phase, and save.

A phase returns None once it has entered the next. It may be run again after a crash at any point.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from shared.domain.operation.document import Kind, Phase
from shared.domain.operation.outcomes import (
    GO_ON,
    Ending,
    Finish,
    Limit,
    Outcome,
    Wait,
    WaitClock,
    WaitCode,
    canceled,
)
from shared.domain.posture import pending_increase, receiving
from shared.engine.cluster_end import require_cluster_alive
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.procedures import Procedure, write_and_watch_nodes
from shared.engine.step import Step
from shared.kubernetes.errors import KubernetesUnavailable, WrongCluster
from shared.rollout.drain import released
from shared.rollout.gates import await_first_pass
from shared.rollout.guard import guard
from shared.rollout.max_surge import count_increase
from shared.rollout.reconcile import is_not_ours, reconcile
from shared.rollout.run import Run


async def _same_pool(run: Run) -> str:
    return run.step.pool.active.name


def _is_past_preflight(run: Run) -> bool:
    return run.operation.phase is not Phase.PREFLIGHT


@dataclass(frozen=True, kw_only=True)
class Phases:
    """A procedure that moves pods."""

    phases: Mapping[Phase, Callable[[Run], Awaitable[Outcome | None]]]
    # Sets it on its way back, and gives the phase with which that begins.
    turn_back: Callable[[Run], Phase] | None = None
    has_begun: Callable[[Run], bool] = _is_past_preflight
    # Whether this failure is for a person to judge. Any failure on the way back is.
    pauses_on: Callable[[Run, Finish], bool] = lambda run, failure: False
    past_cancel: Phase | None = None  # Here the phase itself decides what a cancel still means.
    # A write has been sent, and is seen to its end before any control is obeyed.
    is_writing: Callable[[Run], bool] = lambda run: False
    # The backend pool that the pods will go to, for the gates that are read before it exists.
    planned_target: Callable[[Run], Awaitable[str]] = _same_pool

    def procedure(self, access: KubernetesAccess) -> Procedure:
        return Procedure(
            run=partial(self._step, access),
            give_up=partial(self._fail, access),
            clean_up=lambda step: released.before_ending(Run(step, access)),
        )

    async def _step(self, access: KubernetesAccess, step: Step) -> Outcome:
        if step.operation.rollout is None:  # All that is left to do is done in place.
            return await write_and_watch_nodes(access, step, partial(guard, access, step))
        run = Run(step, access)
        try:
            outcome = await self._run_phases(run)
        except KubernetesUnavailable as error:
            outcome = run.await_kubernetes(error)
            if isinstance(error, WrongCluster):
                await require_cluster_alive(step)
                outcome = replace(outcome, clock=Limit(run.settings.health_timeout_seconds))
        return await _sharing_the_turn(run, outcome)

    async def _fail(self, access: KubernetesAccess, step: Step, failure: Finish) -> Outcome:
        if step.operation.rollout is None:
            return failure
        run = Run(step, access)
        return await _sharing_the_turn(run, self._give_up(run, failure))

    def _give_up(self, run: Run, why: Finish) -> Outcome:
        """The one answer to a cancel or a failure: pause, end, or go back."""
        assert why.error
        may_pause = not (why.rolls_back or run.operation.never_pauses)
        if run.state.undo or (may_pause and self.pauses_on(run, why)):
            return run.step.pause(WaitCode.FAILURE, str(why.error))
        if self.turn_back is None or not self.has_begun(run):
            if run.operation.kind is Kind.PRUNE:
                run.step.edit_record(lambda record: record.forget_prune(run.operation.id))
            return run.conclude(why)
        run.state.undo = Ending.of(why)
        run.enter(self.turn_back(run), f"Going back: {why.error.message}")
        return GO_ON

    async def _run_phases(self, run: Run) -> Outcome:
        step, operation = run.step, run.operation
        if operation.phase is Phase.PREFLIGHT and not operation.controls.cancel:
            await require_cluster_alive(step)  # It may have waited for days to start.
        until = step.now + step.services.pace.lease / 3
        while True:
            increasing = None
            if not self.is_writing(run):
                why = operation.controls.cancel
                if why and not run.state.undo and operation.phase is not self.past_cancel:
                    return self._give_up(run, replace(canceled(why), rolls_back=True))
                increasing = await _carry_out_increase(run)
                if increasing == GO_ON:
                    return GO_ON
                if operation.is_paused:
                    return _sooner(step.paused(), increasing)
                # Anything else would write to the pool, or judge it at a size that is changing.
                is_draining = operation.phase is Phase.DRAINING and run.state.drain.started_at
                if increasing and not is_draining:
                    return increasing
            if outcome := await self._await_gates(run) or await self.phases[operation.phase](run):
                return _sooner(outcome, increasing)
            if not await step.save() or step.now >= until:
                return GO_ON

    async def _await_gates(self, run: Run) -> Outcome | None:
        if run.operation.phase is not Phase.PREFLIGHT:
            return None
        return await await_first_pass(run, partial(self.planned_target, run))


async def serve_again(run: Run, end: Callable[[Run], Outcome] = Run.conclude) -> Outcome:
    """The last phase of whatever ends with the same revision serving."""
    outcome = await reconcile(run, run.step.pool.active_revision)
    if outcome and not is_not_ours(outcome):
        return outcome
    run.step.edit_record(lambda record: record.want_size(None))
    return run.conclude(outcome) if isinstance(outcome, Finish) else end(run)


async def _carry_out_increase(run: Run) -> Wait | None:
    if (increase := pending_increase(await run.queue())) is None:
        return None
    if (surge := run.move.surge) and (waiting := await count_increase(run, surge, increase)):
        return waiting
    outcome = await reconcile(run, receiving(run.step.pool, run.operation))
    return outcome if isinstance(outcome, Wait) else None


def _sooner(outcome: Outcome, increasing: Wait | None) -> Outcome:
    """An increase is followed at its own pace, however long the operation means to wait."""
    if increasing and isinstance(outcome, Wait) and outcome.seconds:
        return replace(outcome, seconds=increasing.seconds)
    return outcome


async def _sharing_the_turn(run: Run, outcome: Outcome) -> Outcome:
    """Only a drain, or a passing setback in one, keeps the cluster's other pools from draining."""
    if isinstance(outcome, Wait) and (state := run.operation.rollout):
        keeps = outcome.clock in (WaitClock.DRAIN, WaitClock.DEADLINE)
        if not keeps and (outcome.code is not WaitCode.DRAIN_TURN or run.operation.is_paused):
            state.turn = None
        return await released.before_waiting(run, outcome)
    return outcome
