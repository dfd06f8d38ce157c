"""Keeps the log records of tasks that outlive their trigger.

The Functions host drops a record whose invocation has ended. So such a record is held, and logged
from inside a later invocation. None of our functions leaves a task behind: this stays because it
was released.
"""

import logging
from asyncio import Event
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MAX_HELD = 10_000

_ended: ContextVar[Event | None] = ContextVar("ended", default=None)
_held: deque[logging.LogRecord] = deque(maxlen=MAX_HELD)


@contextmanager
def invocation() -> Iterator[None]:
    """Wraps a trigger. The tasks that it starts can tell when it has ended."""
    token = _ended.set(ended := Event())
    try:
        _release()
        yield
    finally:
        _release()
        ended.set()
        _ended.reset(token)


def hold_if_late(record: logging.LogRecord) -> bool:
    """A filter for a logger."""
    ended = _ended.get()
    if ended and ended.is_set():
        _held.append(record)
        return False
    return True


def _release() -> None:
    while _held:
        record = _held.popleft()
        logging.getLogger(record.name).handle(record)
