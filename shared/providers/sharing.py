"""Who may take from a subscription's budget, and when those who may not come back. Pure.

Each spender must leave some tokens in the bucket: a read more than an operation, and one that has
lately spent much more than one that has not. So whoever spends without pause holds the bucket at
their own floor, and leaves the tokens below it to everyone who ranks higher.

An operation that is refused gets a turn, and turns are spaced at the rate of refill. However many
wait, they wake no faster than they can be served, so the store's work for each does not grow.
"""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto

from shared.domain.coordination import ReadBudget, Share

HALF_LIFE_SECONDS = 30
HEAVY_USE = 8  # In recent calls. From here a cluster's operations queue apart from the others.
MAX_SHARES = 32  # Only the heaviest are remembered, so the document is small in any fleet.

# Tokens to leave, in a bucket of this size or more. A smaller one has them in proportion.
FLOORS_FOR_BURST = 40
OPERATION_FLOOR = 6  # What is below lets a step that has begun make its other calls.
BEHIND_OPERATIONS = 13
READ_FLOOR = 16
MORE_FOR_HEAVY_USE = 6


@dataclass(frozen=True, slots=True)
class Limit:
    name: str
    burst: int
    per_second: float


class Purpose(Enum):
    STEP = auto()
    WRITE = auto()  # A caller's, while it is being accepted.
    READ = auto()
    BACKGROUND = auto()  # It ranks below all others, and sleeps for as long as that takes.


@dataclass(slots=True)
class Spender:
    """One step of an operation, or one request to the API."""

    purpose: Purpose
    accounts: tuple[str, ...]  # Whose use it counts as: its cluster's, and a reader's own.
    has_waited: bool = False  # It has come back for its turn.
    spent: Counter[Limit] = field(default_factory=Counter)
    slept_seconds: float = 0


def account(name: str) -> str:
    """Short, since each draw stores every share."""
    return hashlib.sha256(name.encode()).hexdigest()[:10]


@dataclass(frozen=True, slots=True)
class Bucket:
    budget: ReadBudget
    limit: Limit
    speed: float

    def refill(self, now: datetime) -> None:
        budget = self.budget
        elapsed = max(0, (now - budget.counted_at).total_seconds()) * self.speed
        budget.tokens = min(self.limit.burst, budget.tokens + elapsed * self.limit.per_second)
        budget.counted_at = max(now, budget.counted_at)
        budget.loans = {worker: loan for worker, loan in budget.loans.items() if now < loan.until}
        for share in budget.shares.values():
            share.used *= 0.5 ** (elapsed / HALF_LIFE_SECONDS)
        for queue in self._queues():
            # A full bucket shows that those who had turns have gone.
            if queue.last_turn and (queue.last_turn <= now or budget.tokens == self.limit.burst):
                queue.last_turn = None
        budget.shares = {
            name: share
            for name, share in budget.shares.items()
            if share.used >= 0.5 or share.last_turn
        }

    def floor(self, spender: Spender | None) -> float:
        if spender is None:
            return 0
        use = self.use_of(spender)
        more = MORE_FOR_HEAVY_USE * use / (use + HEAVY_USE)
        has_begun = spender.spent[self.limit] > 0
        floor: float
        if spender.purpose is Purpose.BACKGROUND:
            floor = READ_FLOOR + MORE_FOR_HEAVY_USE
        elif spender.purpose is Purpose.READ:
            floor = BEHIND_OPERATIONS if has_begun else READ_FLOOR + more
        elif has_begun:
            floor = 0
        elif spender.purpose is Purpose.STEP and self.budget.last_turn and not spender.has_waited:
            floor = BEHIND_OPERATIONS
        else:
            floor = OPERATION_FLOOR + more
        return floor * min(1, self.limit.burst / FLOORS_FOR_BURST)

    def seconds_until_allowed(self, spender: Spender | None) -> float:
        return self._seconds_for(max(0, self.floor(spender) + 1 - self.budget.tokens - 1e-6))

    def use_of(self, spender: Spender) -> float:
        shares = self.budget.shares
        return sum(shares[name].used for name in spender.accounts if name in shares)

    def count_use(self, spender: Spender) -> None:
        shares = self.budget.shares
        for name in spender.accounts:
            if name not in shares and len(shares) >= MAX_SHARES:
                del shares[min(shares, key=lambda n: (bool(shares[n].last_turn), shares[n].used))]
            shares.setdefault(name, Share()).used += 1

    def give_turn(self, spender: Spender, now: datetime) -> datetime:
        """A heavy cluster's turns come at its share of the rate, in a queue of its own."""
        self.count_use(spender)  # Or a cluster that has had nothing could fill the common queue.
        budget = self.budget
        share = budget.shares[spender.accounts[0]]
        queue: ReadBudget | Share = budget
        calls = spender.spent[self.limit] + 1
        if share.last_turn or share.used > HEAVY_USE:
            queue = share
            calls *= 1 + sum(1 for each in self._queues() if each.last_turn and each is not share)
        queue.last_turn = max(
            (queue.last_turn or now) + timedelta(seconds=self._seconds_for(calls)),
            now + timedelta(seconds=self.seconds_until_allowed(spender)),
        )
        return queue.last_turn

    def _queues(self) -> list[ReadBudget | Share]:
        return [self.budget, *self.budget.shares.values()]

    def _seconds_for(self, tokens: float) -> float:
        return tokens / (self.limit.per_second * self.speed)
