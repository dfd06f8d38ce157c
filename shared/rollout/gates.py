"""Gates as the runner and the drain use them. Going back is never held by one."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import datetime

from shared.domain.operation.outcomes import GO_ON, Outcome, Wait, WaitCode
from shared.domain.problems import Problem
from shared.engine.approval import await_approval
from shared.engine.gates import OperationGates
from shared.rollout.run import Run
from shared.workloads.drain.spec import DrainSpec


async def await_first_pass(
    run: Run, planned_target: Callable[[], Awaitable[str]]
) -> Outcome | None:
    """Before the preflight, and within the window: a pass from days ago would say nothing."""
    source, state = run.step.pool.active.name, run.operation.gates
    if run.is_going_back or state.batch:
        return None
    if waiting := await_approval(run.step):  # The window may open while people sleep.
        return waiting
    if not OperationGates(run.step, source, source):
        return None
    if closed := run.await_window():
        return closed
    state.target = state.target or await planned_target()
    return await OperationGates(run.step, source, state.target).before()


class DrainGates:
    """For one step of a drain. Without gates, it allows everything."""

    def __init__(self, run: Run) -> None:
        record = run.step.pool
        source, target = (
            (record.revision(number) or record.active_revision).name
            for number in (run.move.source, run.move.target)
        )
        gates = OperationGates(run.step, source, target)
        self._run, self._gates = run, gates if gates and not run.is_going_back else None
        self._has_saved = False

    @property
    def are_awaited(self) -> bool:
        """The batch has soaked, so it is for them to say what is in the way."""
        until = self._run.state.drain.soak_until
        return bool(self._gates and until and until <= self._run.step.now)

    def applied_to(self, spec: DrainSpec) -> DrainSpec:
        if (gates := self._gates) is None:
            soak = 0 if self._run.operation.never_pauses else spec.settings.batch_soak_seconds
            settings = spec.settings.model_copy(update={"batch_soak_seconds": soak})
            return replace(spec, settings=settings)
        settings = spec.settings.model_copy(update={"batch_soak_seconds": gates.soak_seconds})
        return replace(
            spec,
            settings=settings,
            has_passed=lambda since: gates.state.have_passed(gates.gates, since),
        )

    async def hold(self) -> Outcome | None:
        """None if the drain may act. A batch begins on a pass, and goes on unless one fails."""
        if self._gates is None:
            return None
        is_between = not self._run.state.drain.batch_open
        return await self._gates.judge(self._on_failure, needs_pass=is_between)

    async def hold_after_save(self) -> Outcome | None:
        """Not after a step's first: a slow gate with a short interval would leave it no time."""
        is_first, self._has_saved = not self._has_saved, True
        return None if is_first else await self.hold()

    async def await_pass(self, since: datetime) -> Outcome:
        """The next step looks at the workloads once more, and then ends the batch."""
        assert self._gates
        return await self._gates.judge(self._on_failure, since=since) or GO_ON

    def count_batch(self) -> None:
        if self._gates:
            self._gates.state.batch += 1

    def in_time_to_read(self, outcome: Outcome | None) -> Outcome | None:
        is_paused = self._run.operation.is_paused
        if self._gates and not is_paused and isinstance(outcome, Wait) and outcome.seconds:
            return replace(outcome, seconds=min(outcome.seconds, self._gates.seconds_until_due))
        return outcome

    def _on_failure(self, problem: Problem) -> Outcome:
        return self._run.unhealthy(WaitCode.GATE, problem)
