"""A form that is sent twice, as by a double click, is carried out once."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any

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
