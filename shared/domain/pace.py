"""Every duration that the engine uses, from the two that can be set."""

from dataclasses import dataclass
from datetime import timedelta
from random import Random

from shared.timer_schedule import DEFAULT_POLL_SECONDS

MAX_BACK_OFF_POLLS = 12
FRESH_FOR = timedelta(seconds=30)
DEADLINE = timedelta(hours=2)
STUCK_AFTER = timedelta(minutes=30)
SHOWS_WITHIN = timedelta(minutes=30)  # A write that the backend took can be this slow to show.
REMIND_EVERY = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class Pace:
    poll_seconds: float
    lease_seconds: float

    @property
    def lease(self) -> timedelta:
        return timedelta(seconds=self.lease_seconds)

    @property
    def call_seconds(self) -> float:
        """A backend call's limit: a write and the reads around it all fit in one lease."""
        return self.lease_seconds / 4

    @property
    def next_tick_seconds(self) -> float:
        """A whole period from the end of a step would always just miss the next tick."""
        return self.poll_seconds / 2

    @property
    def speed(self) -> float:
        return DEFAULT_POLL_SECONDS / self.poll_seconds

    def back_off_seconds(self, setbacks: int, random: Random) -> float:
        polls: int = min(2 ** min(setbacks - 1, MAX_BACK_OFF_POLLS), MAX_BACK_OFF_POLLS)
        return self.poll_seconds * polls * random.uniform(0.5, 1)
