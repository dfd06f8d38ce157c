"""Waiting for a maintenance window."""

from shared.domain.model import timestamp
from shared.domain.outcomes import Wait
from shared.domain.waits import WaitClock, WaitCode
from shared.domain.window import Window
from shared.engine.step import Step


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
