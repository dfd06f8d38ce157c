"""Keeps all workers together under a backend's request limit.

The bucket is one document. A worker draws a few tokens at a time, so that most calls cost no
store write.
"""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from shared.domain.clock import Clock
from shared.domain.coordination import ReadBudget
from shared.providers.errors import Throttled
from shared.store.protocol import Conflict, Store

TOKENS_PER_DRAW = 6
DRAW_TRIES = 3


@dataclass(frozen=True, slots=True)
class Limit:
    name: str
    burst: int
    per_second: float


@dataclass(slots=True)
class _Reserve:
    tokens: int = 0
    empty_until: datetime | None = None
    drawing: asyncio.Lock = field(default_factory=asyncio.Lock)


class Pacer:
    def __init__(self, store: Store, clock: Clock, speed: float) -> None:
        self._store = store
        self._clock = clock
        self._speed = speed
        self._reserves: defaultdict[tuple[str, Limit], _Reserve] = defaultdict(_Reserve)

    async def spend(self, scope: str, limit: Limit) -> None:
        """Take one token, or raise `Throttled` without troubling the backend."""
        reserve = self._reserves[scope, limit]
        async with reserve.drawing:
            now = self._clock()
            if not reserve.tokens and not (reserve.empty_until and now < reserve.empty_until):
                await self._draw(scope, limit, reserve, now)
            if not reserve.tokens:
                message = f"Poolwright is keeping within the backend's limit on {limit.name}."
                seconds = ((reserve.empty_until or now) - now).total_seconds()
                raise Throttled("Paced", message, retry_after=seconds)
            reserve.tokens -= 1

    async def back_off(self, scope: str, limit: Limit, seconds: float) -> None:
        """The backend throttled us, so something else is spending too. Tell every worker."""
        reserve, now = self._reserves[scope, limit], self._clock()
        reserve.tokens, reserve.empty_until = 0, now + timedelta(seconds=seconds)
        budget = await self._read(scope, limit, now)
        budget.tokens = min(budget.tokens, 1 - seconds * limit.per_second * self._speed)
        await self._save(budget)

    async def _draw(self, scope: str, limit: Limit, reserve: _Reserve, now: datetime) -> None:
        for _ in range(DRAW_TRIES):
            budget = await self._read(scope, limit, now)
            if budget.tokens < 1:
                seconds = (1 - budget.tokens) / (limit.per_second * self._speed)
                reserve.empty_until = now + timedelta(seconds=seconds)
                return
            drawn = min(TOKENS_PER_DRAW, int(budget.tokens))
            budget.tokens -= drawn
            if await self._save(budget):
                reserve.tokens = drawn
                return

    async def _read(self, scope: str, limit: Limit, now: datetime) -> ReadBudget:
        id = f"budget:{limit.name}"
        budget = await self._store.read(ReadBudget, scope, id)
        if budget is None:
            return ReadBudget(id=id, partition=scope, tokens=limit.burst, counted_at=now)
        elapsed = max(0, (now - budget.counted_at).total_seconds())
        budget.tokens = min(limit.burst, budget.tokens + elapsed * limit.per_second * self._speed)
        budget.counted_at = now
        return budget

    async def _save(self, budget: ReadBudget) -> bool:
        try:
            await self._store.commit([budget])
        except Conflict:
            return False
        return True
