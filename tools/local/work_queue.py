"""The work queue. A message is hidden until its time, and while it is being handled.

It is in memory, which spares each step three syncs to disk. A message only repeats a stored
`dueAt`, so a new host makes them again from the documents.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from heapq import heappop, heappush
from itertools import count

from shared.domain.model import Clock
from shared.domain.operation.document import OperationKey
from shared.messaging.protocol import encode_work
from shared.store.sqlite_database import Database

LOOK_AGAIN_SECONDS = 1  # The clock may jump.


@dataclass(slots=True)
class Message:
    id: int
    body: bytes
    deliveries: int = 0


class MemoryQueue:
    def __init__(self, database: Database, clock: Clock, lock_seconds: float) -> None:
        self._database = database
        self._clock = clock
        self._lock_seconds = lock_seconds
        self._sent = asyncio.Event()
        self._ids = count(1)
        self._open: dict[bytes, Message] = {}  # By body, so that a repeat adds nothing.
        self._by_time: list[tuple[float, int, Message]] = []  # A heap, with completed ones too.
        due = "SELECT partition, id, due_at FROM documents WHERE due_at IS NOT NULL"
        for partition, id, at in database.reader.execute(due):
            self._add(OperationKey(partition, id, datetime.fromisoformat(at)))

    async def send(self, keys: Sequence[OperationKey]) -> None:
        for key in keys:
            self._add(key)
        self._sent.set()

    async def receive(self, limit: int) -> list[Message]:
        """Waits for at least one."""
        while True:
            self._sent.clear()
            now = self._clock().timestamp()
            if messages := self._lock_visible(now, limit):
                return messages
            until_next = self._by_time[0][0] - now if self._by_time else LOOK_AGAIN_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(min(until_next, LOOK_AGAIN_SECONDS)):
                    await self._sent.wait()

    async def complete(self, message: Message) -> None:
        self._open.pop(message.body, None)

    async def reject(self, message_id: str, body: bytes, reason: str) -> None:
        insert = "INSERT INTO dead_letters VALUES (?, ?, ?)"
        await self._database.write(lambda db: db.execute(insert, (message_id, body, reason)))

    async def aclose(self) -> None:
        """The store closes the database."""

    def _add(self, key: OperationKey) -> None:
        if (body := encode_work(key)) not in self._open:
            self._open[body] = message = Message(next(self._ids), body)
            self._hide(message, until=key.due_at.timestamp() if key.due_at else 0)

    def _lock_visible(self, now: float, limit: int) -> list[Message]:
        messages: list[Message] = []
        while len(messages) < limit and self._by_time and self._by_time[0][0] <= now:
            *_, message = heappop(self._by_time)
            if self._open.get(message.body) is message:
                messages.append(message)
        for message in messages:
            message.deliveries += 1
            self._hide(message, until=now + self._lock_seconds)
        return messages

    def _hide(self, message: Message, until: float) -> None:
        heappush(self._by_time, (until, message.id, message))
