"""Answers that many plans share, and how long any one plan waits for them.

A read runs once, however many ask for it. It outlives those who stop waiting, so that a source
that is slow still serves the next plan. A failure is kept too, so that a broken source delays
only one plan in a while. This cache, and not the pacer, is what keeps these reads few.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from shared.domain.model import Clock
from shared.domain.pace import FRESH_FOR
from shared.providers.errors import BackendError, Paced, Transient

PATIENCE_SECONDS = 4
LONGEST_READ_SECONDS = 60
MOST_KEPT = 4096

T = TypeVar("T")
_as_of: ContextVar[datetime | None] = ContextVar("as_of", default=None)
_answers: ContextVar[dict[tuple[str, ...], Any] | None] = ContextVar("answers", default=None)


@contextmanager
def at_leisure() -> Iterator[None]:
    """For plans that nobody waits for, and on which no write rests.

    Inside, a slow source is waited for, and `once` asks the backend only once.
    """
    token = _answers.set({})
    try:
        yield
    finally:
        _answers.reset(token)


async def once(key: tuple[str, ...], read: Callable[[], Awaitable[T]]) -> T:
    if (answers := _answers.get()) is None:
        return await read()
    if key not in answers:
        answers[key] = await read()
    answer: T = answers[key]
    return answer


@contextmanager
def as_of(moment: datetime) -> Iterator[None]:
    """Inside, whatever has been read since then will do. So one fleet's plans share one view."""
    token = _as_of.set(moment - timedelta(milliseconds=1))
    try:
        yield
    finally:
        _as_of.reset(token)


@dataclass(slots=True)
class Look:
    """One asker's terms."""

    since: datetime  # What was read after this is new enough.
    deadline: float  # On the event loop's clock.
    is_afresh: bool = False  # Nothing that is kept will do.
    has_aged: bool = False  # It was given something that a second look would read again.


@dataclass(slots=True)
class _Reading:
    task: asyncio.Task[Any]  # Its result is the answer, or a `BackendError`.
    time: datetime
    deadline: float


class Readings:
    def __init__(self, clock: Clock, poll_seconds: float) -> None:
        self.clock = clock
        self._fresh_for_plans = timedelta(seconds=poll_seconds)
        self._written_at = datetime.min.replace(tzinfo=UTC)
        self._kept: dict[tuple[str, ...], _Reading] = {}

    def note_write(self) -> None:
        """So that the next plan shows what that write took."""
        self._written_at = self.clock()

    def look(self, *, is_plan: bool = False, is_afresh: bool = False) -> Look:
        now = self.clock()
        own = max(now - self._fresh_for_plans, self._written_at) if is_plan else now - FRESH_FOR
        since = _as_of.get() or own
        return Look(since, asyncio.get_running_loop().time() + PATIENCE_SECONDS, is_afresh)

    def second_look(self, first: Look) -> Look | None:
        """For one who must be sure: someone may just have made room, or taken it."""
        return Look(self.clock(), first.deadline) if first.has_aged and not _as_of.get() else None

    async def get(
        self,
        look: Look,
        key: tuple[str, ...],
        read: Callable[[], Awaitable[T]],
        lasts: timedelta = timedelta(),
    ) -> T:
        """`lasts` is how much older than the look's terms an answer may be."""
        now = asyncio.get_running_loop().time()
        reading = self._kept.pop(key, None)  # Put back last, so the least used goes first.
        if reading is None or not self._will_do(reading, look, lasts):
            task = asyncio.create_task(_answer_or_error(read))
            reading = _Reading(task, self.clock(), now + PATIENCE_SECONDS)
        elif reading.task.done() and not lasts:
            look.has_aged = True
        self._kept[key] = reading
        if len(self._kept) > MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        if not reading.task.done():
            left = min(look.deadline, reading.deadline) - now
            await asyncio.wait([reading.task], timeout=left if _answers.get() is None else None)
        if not reading.task.done() or reading.task.cancelled():
            raise Transient("BackendTimeout", f"No answer within {PATIENCE_SECONDS} s.")
        answer: T | BackendError = reading.task.result()
        if isinstance(answer, BackendError):
            raise answer.with_traceback(None)
        return answer

    def _will_do(self, reading: _Reading, look: Look, lasts: timedelta) -> bool:
        if not reading.task.done():
            return True
        if look.is_afresh or reading.task.cancelled() or reading.task.exception():
            return False
        if isinstance(error := reading.task.result(), BackendError):
            rest = max(FRESH_FOR, timedelta(seconds=error.retry_after or 0))
            return not isinstance(error, Paced) and self.clock() < reading.time + rest
        return reading.time > look.since - lasts

    async def aclose(self) -> None:
        running = [reading.task for reading in self._kept.values() if reading.task.cancel()]
        await asyncio.gather(*running, return_exceptions=True)


async def _answer_or_error(read: Callable[[], Awaitable[T]]) -> T | BackendError:
    try:
        async with asyncio.timeout(LONGEST_READ_SECONDS):
            return await read()
    except BackendError as error:
        return error
    except TimeoutError:
        return Transient("BackendTimeout", f"No answer within {LONGEST_READ_SECONDS} s.")
    except ValueError:  # From the model that parses it, whose words would quote the answer.
        return Transient("BackendUnreadable", "The answer did not have the expected form.")
