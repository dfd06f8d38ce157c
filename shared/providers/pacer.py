"""Keeps all workers together under a backend's request limit. `sharing.py` says who goes first.

The bucket is one document. While it is well filled, a worker borrows a few tokens ahead, so that
most calls cost no store write. Below half, it borrows only for the rest of a step.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import uuid4

from shared.domain.coordination import Loan, ReadBudget
from shared.domain.model import Clock
from shared.providers.errors import Paced
from shared.providers.sharing import HEAVY_USE, OPERATION_FLOOR, Bucket, Limit, Purpose, Spender
from shared.store.protocol import Conflict, Store

TOKENS_PER_DRAW = 6
REST_OF_A_STEP = 2  # Calls. A step that has made two is writing, and will make more.
DRAW_TRIES = 5
LOAN_LASTS = timedelta(minutes=10)
# Borrowed tokens may be spent on top of a full bucket, so a `Limit` leaves this much room for them.
LOANS_PER_BURST = 3 / 8
# How long one spender may sleep for tokens. A step's must be well inside its lease.
PATIENCE_SECONDS = {Purpose.STEP: 10, Purpose.WRITE: 0, Purpose.READ: 20}

_spender: ContextVar[Spender | None] = ContextVar("spender", default=None)


@contextmanager
def spending_for(spender: Spender) -> Iterator[None]:
    """Every backend call made inside is this spender's, in tasks started from here too."""
    token = _spender.set(spender)
    try:
        yield
    finally:
        _spender.reset(token)


@dataclass(slots=True)
class _Reserve:
    loan: Loan | None = None
    last_seen: Bucket | None = None
    drawing: asyncio.Lock = field(default_factory=asyncio.Lock)


class Pacer:
    def __init__(self, store: Store, clock: Clock, speed: float) -> None:
        self._store = store
        self._clock = clock
        self._speed = speed
        self._name = uuid4().hex[:12]
        self._reserves: defaultdict[tuple[str, Limit], _Reserve] = defaultdict(_Reserve)

    async def spend(self, scope: str, limit: Limit) -> None:
        """Take one token, or raise `Paced` without troubling the backend."""
        reserve, spender = self._reserves[scope, limit], _spender.get()
        while True:
            async with reserve.drawing:
                seconds = await self._take(scope, limit, reserve, spender)
            if not seconds:
                break
            await asyncio.sleep(seconds)
        if spender:
            spender.spent[limit] += 1

    async def back_off(self, scope: str, limit: Limit, seconds: float) -> None:
        """The backend throttled us, so something else is spending too. Tell every worker."""
        reserve = self._reserves[scope, limit]
        async with reserve.drawing:
            reserve.loan = None
            for _ in range(DRAW_TRIES):
                bucket = await self._read(scope, limit)
                debt = 1 - seconds * limit.per_second * self._speed
                bucket.budget.tokens = min(bucket.budget.tokens, debt)
                if await self._save(bucket, reserve):
                    return

    async def _take(
        self, scope: str, limit: Limit, reserve: _Reserve, spender: Spender | None
    ) -> float:
        """0 once a token is taken; otherwise the seconds to sleep before trying again."""
        loan, seen = reserve.loan, reserve.last_seen
        if loan and loan.tokens and self._clock() < loan.until:
            loan.tokens -= 1
            return 0
        gets_turns = spender is not None and spender.purpose is Purpose.STEP
        if seen and not gets_turns:  # Others only take, so a refusal needs no call to the store.
            seen.refill(self._clock())
            if seconds := seen.seconds_until_allowed(spender):
                return self._sleep_or_refuse(seen, spender, seconds)
        for _ in range(DRAW_TRIES):
            bucket = reserve.last_seen = await self._read(scope, limit)
            now = self._clock()
            if seconds := bucket.seconds_until_allowed(spender):
                if not (spender and gets_turns) or self._may_sleep(bucket, spender, seconds):
                    return self._sleep_or_refuse(bucket, spender, seconds)
                turn = bucket.give_turn(spender, now)
                if await self._save(bucket, reserve):
                    raise _paced(limit, (turn - now).total_seconds())
            else:
                loan = self._draw(bucket, spender, now)
                if await self._save(bucket, reserve):
                    reserve.loan = loan
                    return 0
        raise _paced(limit, 0)

    def _draw(self, bucket: Bucket, spender: Spender | None, now: datetime) -> Loan | None:
        budget, burst = bucket.budget, bucket.limit.burst
        ahead = max(TOKENS_PER_DRAW - 1, burst // 8)  # Of a large bucket, enough for many polls.
        budget.tokens -= 1
        if spender:
            bucket.count_use(spender)
        budget.loans.pop(self._name, None)
        lent = sum(loan.tokens for loan in budget.loans.values())
        if budget.tokens - ahead < max(burst / 2, bucket.floor(spender)):
            is_mid_step = (
                spender and spender.purpose is Purpose.STEP and spender.spent[bucket.limit]
            )
            if not is_mid_step or budget.tokens - REST_OF_A_STEP < OPERATION_FLOOR:
                return None
            ahead = REST_OF_A_STEP
        if lent + ahead > burst * LOANS_PER_BURST:
            return None
        budget.tokens -= ahead
        budget.loans[self._name] = Loan(tokens=ahead, until=now + LOAN_LASTS)
        return budget.loans[self._name].model_copy()

    def _may_sleep(self, bucket: Bucket, spender: Spender, seconds: float) -> bool:
        """Work that has begun would lose its calls so far. A modest reader is spared a 429."""
        if spender.purpose is Purpose.BACKGROUND:
            return True
        is_modest = spender.purpose is Purpose.READ and bucket.use_of(spender) < HEAVY_USE
        patience = PATIENCE_SECONDS[spender.purpose] / max(1, self._speed)
        return spender.slept_seconds + seconds <= patience and (
            spender.spent[bucket.limit] > 0 or (is_modest and not bucket.budget.last_turn)
        )

    def _sleep_or_refuse(self, bucket: Bucket, spender: Spender | None, seconds: float) -> float:
        if not (spender and self._may_sleep(bucket, spender, seconds)):
            raise _paced(bucket.limit, seconds)
        seconds += 0.001  # Stored times are to the millisecond.
        spender.slept_seconds += seconds
        return seconds

    async def _read(self, scope: str, limit: Limit) -> Bucket:
        id = f"budget:{limit.name}"
        budget = await self._store.read(ReadBudget, scope, id) or ReadBudget(
            id=id, partition=scope, tokens=limit.burst, counted_at=self._clock()
        )
        bucket = Bucket(budget, limit, self._speed)
        bucket.refill(self._clock())
        return bucket

    async def _save(self, bucket: Bucket, reserve: _Reserve) -> bool:
        reserve.last_seen = None
        try:
            await self._store.commit([bucket.budget])
        except Conflict:
            return False
        reserve.last_seen = bucket
        return True


def _paced(limit: Limit, seconds: float) -> Paced:
    message = f"Poolwright is keeping within the backend's limit on {limit.name}."
    return Paced("Paced", message, retry_after=seconds)
