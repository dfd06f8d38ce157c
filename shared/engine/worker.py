"""What the change feed, the queue and the timer each do with the step function.

The feed turns every stored `dueAt` into a message for that time, and the queue's function takes the
step. The timer makes up for what either loses. Each returns only when all that it began has ended,
as the host may stop an instance that has no invocation.
"""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from shared.domain.model import Json
from shared.domain.notifications import Notification
from shared.domain.operation.document import OperationKey
from shared.engine import pulse
from shared.engine.advance import FleetStep, advance
from shared.engine.logs import log, log_fault
from shared.engine.procedures import Procedures
from shared.engine.services import Services
from shared.messaging.protocol import MessagingUnavailable, decode_work
from shared.store.protocol import StoreUnavailable

SWEEP_LIMIT = 1000
MAX_SKEW_SECONDS = 5  # By which the queue's clock may be ahead of ours.
FOLLOW_FOR = timedelta(seconds=40)  # Leaves the last step time to end before the next tick.


class Worker:
    def __init__(
        self, services: Services, procedures: Procedures, fleets: FleetStep | None = None
    ) -> None:
        self._services = services
        self._procedures = procedures
        self._fleets = fleets
        self._running: dict[OperationKey, asyncio.Event] = {}  # Each is set when its step ends.
        self._next: set[OperationKey] = set()
        self._places = Places()
        self._queue_is_down = False

    async def on_changes(self, documents: Iterable[Json]) -> None:
        """Takes no step: the feed's next batch would wait for it, and so for its cluster.

        A lease is a `dueAt` too, so a worker that dies is replaced as its lease runs out.
        """
        await self._send(
            [
                OperationKey(each["partition"], each["id"], datetime.fromisoformat(each["dueAt"]))
                for each in documents
                if each.get("dueAt")
            ]
        )

    async def on_message(self, message_id: str, body: bytes) -> None:
        try:
            key = decode_work(body)
        except ValueError as error:
            log("dead-letter", str(error), logging.ERROR, messageId=message_id)
            await self._services.queue.reject(message_id, body, str(error))
            return
        if key == pulse.PROBE:
            await pulse.answer(self._services)
            return
        if key.due_at and (early := (key.due_at - self._services.clock()).total_seconds()) > 0:
            await asyncio.sleep(min(early, MAX_SKEW_SECONDS))
        if await self._admit(key):
            try:
                await self._step(key)
            finally:
                self._places.leave(key)

    async def _admit(self, key: OperationKey) -> bool:
        """Without a place it goes back on the queue, unless another message will follow anyway."""
        poll_seconds = self._services.pace.poll_seconds
        if await self._places.take(key, patience=poll_seconds / 5):
            return True
        # The timer sends its own again, and a running step brings its own, so those would multiply.
        if key.due_at and key not in self._running:
            later = self._services.clock() + timedelta(seconds=poll_seconds)
            await self._send([replace(key, due_at=later)])
        return False

    async def on_tick(self) -> None:
        services, now = self._services, self._services.clock()
        pace, store = services.pace, services.store
        # Whatever has only just come due has a message on its way.
        missed = await store.due(now - timedelta(seconds=pace.poll_seconds), SWEEP_LIMIT)
        beat = await pulse.beat(services, doubts_queue=bool(missed))
        is_sent = await self._send([*missed, pulse.PROBE] if beat.asked_at else missed)
        if not is_sent or beat.is_queue_silent(now, pace.long_overdue):
            await self._follow(now + FOLLOW_FOR)
        elif missed:
            stalled = await store.due(now - pace.long_overdue, SWEEP_LIMIT)
            await asyncio.gather(*(self._step(key) for key in stalled if key not in self._running))

    async def _send(self, keys: Sequence[OperationKey]) -> bool:
        if not keys:
            return True
        try:
            await self._services.queue.send(keys)
        except MessagingUnavailable as error:
            if not self._queue_is_down:
                log("queue-unavailable", f"The timer takes the steps: {error}", logging.WARNING)
            self._queue_is_down = True
        else:
            self._queue_is_down = False
        return not self._queue_is_down

    async def _follow(self, until: datetime) -> None:
        """Do the queue's work, for as long as any comes due before then."""
        services, store = self._services, self._services.store
        async with asyncio.TaskGroup() as steps:
            try:
                while (now := services.clock()) < until:
                    due = await store.due(now, SWEEP_LIMIT)
                    if not (due or self._running or await store.due(until, 1)):
                        return
                    for key in due:
                        if key not in self._running:
                            steps.create_task(self._step(key))
                    await asyncio.sleep(services.pace.next_tick_seconds)
            except StoreUnavailable as error:  # Raising it would cut off the running steps.
                log_fault("fault", error)

    async def _step(self, key: OperationKey) -> None:
        """One at a time for an operation, with one waiting: a hung one holds few invocations."""
        if key in self._next:
            return
        self._next.add(key)
        try:
            while running := self._running.get(key):
                await running.wait()
        finally:
            self._next.remove(key)
        self._running[key] = asyncio.Event()
        try:
            await advance(self._services, self._procedures, key, self._fleets)
        except Exception as error:  # It stays due, so the timer is its retry.
            log_fault("fault", error, operationId=key.id, resource=key.partition)
        finally:
            self._running.pop(key).set()


PER_CLUSTER = 16  # A quarter of `maxConcurrentCalls` in host.json.


@dataclass
class _Share:
    free: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(PER_CLUSTER))
    users: int = 0  # Holding a place, or waiting for one.
    taken_at: float = 0


class Places:
    def __init__(self) -> None:
        self._shares: dict[tuple[str, str], _Share] = {}

    async def take(self, key: OperationKey, patience: float) -> bool:
        """Waits until `patience` seconds after a place last changed hands, and no longer."""
        share = self._shares.setdefault(_owner(key), _Share())
        clock = asyncio.get_running_loop().time
        share.users += 1
        deadline = share.taken_at + patience if share.free.locked() else None
        try:
            async with asyncio.timeout_at(deadline):
                await share.free.acquire()
        except TimeoutError:
            self._forget(key)
            return False
        except asyncio.CancelledError:
            self._forget(key)
            raise
        share.taken_at = clock()
        return True

    def leave(self, key: OperationKey) -> None:
        self._shares[_owner(key)].free.release()
        self._forget(key)

    def _forget(self, key: OperationKey) -> None:
        share = self._shares[_owner(key)]
        share.users -= 1
        if not share.users:
            del self._shares[_owner(key)]


def _owner(key: OperationKey) -> tuple[str, str]:
    """A fleet's targets are each in another cluster, and a dead receiver is no cluster's fault."""
    if key.spans_clusters:
        return key.partition, key.id
    return key.partition, "notifications" if key.id.startswith(Notification.PREFIX) else ""
