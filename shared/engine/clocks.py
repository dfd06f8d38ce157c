"""Every wait has a clock, and this is where each one is read."""

from datetime import timedelta

from shared.domain.model import timestamp
from shared.domain.operation.outcomes import Limit, Outcome, Wait, WaitClock, WaitCode, failed
from shared.domain.pace import DEADLINE, STUCK_AFTER
from shared.domain.problems import Problem, clip
from shared.domain.rollout.settings import Window
from shared.engine.step import Step

DEADLINE_EXCEEDED = "DeadlineExceeded"


def timed(step: Step, wait: Wait) -> Outcome:
    """The wait itself while its time lasts, and then a failure or a pause."""
    if wait.clock is WaitClock.DEADLINE:
        return _within_deadline(step, wait)
    step.operation.progress_at = None  # The deadline starts afresh after any other kind of wait.
    return _within_limit(step, wait, wait.clock) if isinstance(wait.clock, Limit) else wait


def _within_limit(step: Step, wait: Wait, limit: Limit) -> Outcome:
    operation = step.operation
    operation.waiting_since = operation.waiting_since or step.now
    if step.now - operation.waiting_since < timedelta(seconds=limit.seconds):
        return wait
    return limit.then or step.pause_or_fail(wait.code, f"After {limit.seconds:g} s: {wait.reason}")


def _within_deadline(step: Step, wait: Wait) -> Outcome:
    """Progress restarts the clock. Without any, a wait is first a warning and then a failure."""
    operation = step.operation
    if wait.progress is not None and wait.progress != operation.progress:
        operation.progress, operation.progress_at = wait.progress, step.now
    stalled = step.now - (operation.progress_at or step.now)
    if stalled >= DEADLINE:
        message = f"No progress for {DEADLINE.total_seconds() / 3600:g} hours. {wait.reason}"
        return failed(Problem(code=DEADLINE_EXCEEDED, message=clip(message)), wait.cause)
    if stalled >= STUCK_AFTER:
        step.remind("stuck", wait.reason)
    return wait


def await_window(step: Step, window: Window | None) -> Wait | None:
    now = step.now
    if window is None or (opening := window.next_opening(now)) <= now:
        return None
    return Wait(
        f"The maintenance window opens at {timestamp(opening)}.",
        seconds=(opening - now).total_seconds(),
        code=WaitCode.WINDOW,
        clock=WaitClock.CHOSEN,
    )
