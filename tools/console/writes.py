"""What became of the latest forms. One that is sent twice is carried out once."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from tools.cli.failure import Failure, NoAnswer
from tools.console.readings import Readings

MOST_REMEMBERED = 100


class Writes:
    def __init__(self, readings: Readings) -> None:
        self._readings = readings
        self._made: dict[Hashable, asyncio.Task[str]] = {}

    async def once(self, form: Hashable, write: Callable[[], Coroutine[Any, Any, str]]) -> str:
        """`write` gives the page to show next. One that failed may be tried again."""
        if form not in self._made:
            self._made[form] = asyncio.create_task(write())
            if len(self._made) > MOST_REMEMBERED:
                del self._made[next(iter(self._made))]
        try:
            return await asyncio.shield(self._made[form])  # The browser drops its first request.
        except Exception:
            self._made.pop(form, None)
            raise
        finally:
            self._readings.outdate()


@dataclass(frozen=True)
class Refused:
    message: str
    time: str
    may_have_arrived: bool


class Refusals:
    """An address holds only a refusal's key, so it cannot make the console say things."""

    def __init__(self) -> None:
        self._kept: dict[str, Refused] = {}

    def add(self, failure: Failure, method: str) -> str:
        was_sent = method == "POST" and isinstance(failure, NoAnswer) and failure.was_sent
        key = uuid4().hex[:12]
        self._kept[key] = Refused(str(failure), datetime.now(UTC).isoformat(), was_sent)
        if len(self._kept) > MOST_REMEMBERED:
            del self._kept[next(iter(self._kept))]
        return key

    def find(self, key: str) -> Refused | None:
        return self._kept.get(key)
