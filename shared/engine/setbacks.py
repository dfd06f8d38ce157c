"""What a step makes of a backend's error."""

from datetime import timedelta

from shared.domain.operation.outcomes import Limit, Outcome, Wait, WaitCode, failed
from shared.engine.step import Step
from shared.providers.errors import (
    BackendError,
    Busy,
    Overtaken,
    Paced,
    PoolInError,
    Refused,
    Throttled,
)

BUSY = ("busy", WaitCode.BACKEND_BUSY)
THROTTLED = ("throttled", WaitCode.BACKEND_THROTTLED)
STATE_AFTER = {Busy: BUSY, Overtaken: BUSY, Throttled: THROTTLED, Paced: THROTTLED}
POOL_IN_ERROR_SECONDS = 300


def setback(step: Step, error: BackendError) -> Outcome:
    """A refusal fails. Any other error is waited out, for longer each time."""
    if isinstance(error, Refused):
        return failed(error.problem, error.cause)
    seconds = max(step.back_off(), error.retry_after or 0)
    if isinstance(error, PoolInError):
        limit = Limit(POOL_IN_ERROR_SECONDS, failed(error.problem, error.cause))
        reason, code = error.problem.message, WaitCode.BACKEND_BUSY
        return Wait(reason, seconds=seconds, cause=error.cause, code=code, clock=limit)
    if isinstance(error, Paced) and step.operation.progress_at:
        # Waiting for a turn in our own queue does not count against the deadline.
        step.operation.progress_at += timedelta(seconds=error.retry_after or 0)
    state, code = STATE_AFTER.get(type(error), ("unavailable", WaitCode.BACKEND_UNAVAILABLE))
    reason = f"{step.provider.surface.title} is {state} ({error.problem})"
    return Wait(reason, seconds=seconds, cause=error.cause, code=code)
