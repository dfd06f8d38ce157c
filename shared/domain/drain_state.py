"""What a drain remembers between steps. Whatever grows with the pool is noted on its Nodes."""

from datetime import datetime
from typing import Self

from pydantic import Field

from shared.domain.model import Model, Time
from shared.domain.waits import WaitCode


class DrainState(Model):
    """Start each drain with `DrainState()`."""

    started_at: Time | None = None  # Also tells this drain's notes on a Node from an earlier one's.
    progress_at: Time | None = None
    batch: int = 0  # How many have been started.
    batch_open: bool = False
    canary_done: bool = False
    awaiting_resume: bool = False
    soak_until: Time | None = None
    relapses: int = 0  # How often this batch's soak had to start again.
    short_since: dict[str, Time] = Field(default_factory=dict)  # The few longest waits.

    nodes_total: int = 0
    nodes_done: int = 0
    pods_moved: int = 0  # For display: a crash can lose the last few seconds' count.
    waiting_for: str | None = None
    waiting_code: WaitCode = WaitCode.DRAINING

    def resumed(self, now: datetime) -> Self:
        """Restart the drain, health and soak clocks, and go on past the canary's pause."""
        return self.model_copy(
            update={
                "progress_at": now,
                "awaiting_resume": False,
                "soak_until": None,
                "relapses": 0,
                "short_since": {},
            }
        )
