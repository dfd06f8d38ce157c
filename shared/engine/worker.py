"""What the change feed, the timer and the queue each do with the step function."""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from shared.domain.coordination import Pulse
from shared.domain.model import Json
from shared.domain.operations import Operation, OperationKey
from shared.engine.advance import advance
from shared.engine.logs import log, log_fault
from shared.engine.procedures import Procedures
from shared.engine.services import Services
from shared.messaging.protocol import MessagingUnavailable, decode_work
from shared.store.protocol import Conflict

SWEEP_LIMIT = 1000
PULSE_EVERY = timedelta(minutes=1)
MAX_PATIENCE_SECONDS = 1


class Worker:
    def __init__(self, services: Services, procedures: Procedures) -> None:
        self._services = services
        self._procedures = procedures
        self._steps: dict[OperationKey, asyncio.Task[None]] = {}
        self._again: set[OperationKey] = set()
        self._pulsed_at: datetime | None = None
        self._queue_is_down = False

    async def on_changes(self, documents: Iterable[Json]) -> None:
        """Take quick steps here, and queue those that may watch a drain."""
        now = self._services.clock()
        quick: list[OperationKey] = []
        slow: list[OperationKey] = []
        for document in documents:
            # Our own saves come back through the feed too. None of those is due.
            if document.get("type") == Operation.TYPE and _is_due(document, now):
                moves_pods = document.get("rollout") and document["open"]
                key = OperationKey(document["partition"], document["id"])
                (slow if moves_pods else quick).append(key)
        await asyncio.gather(self._run(quick), self._hand_over(slow))

    async def on_tick(self) -> None:
        now = self._services.clock()
        await self._hand_over(await self._services.store.due(now, SWEEP_LIMIT))
        if self._pulsed_at is None or now - self._pulsed_at >= PULSE_EVERY:
            await self._pulse(now)

    async def on_message(self, message_id: str, body: bytes) -> None:
        try:
            key = decode_work(body)
        except ValueError as error:
            log("dead-letter", str(error), logging.ERROR, messageId=message_id)
            await self._services.queue.reject(message_id, body, str(error))
            return
        if key in self._steps:  # The timer often finds what the feed has already started.
            self._again.add(key)
        else:
            await self._step(key)

    async def aclose(self) -> None:
        for task in self._steps.values():
            task.cancel()
        await asyncio.gather(*self._steps.values(), return_exceptions=True)

    async def _hand_over(self, keys: Sequence[OperationKey]) -> None:
        if not keys:
            return
        try:
            await self._services.queue.send(keys)
            self._queue_is_down = False
        except MessagingUnavailable as error:
            if not self._queue_is_down:
                log("queue-unavailable", f"Taking steps without it: {error}", logging.WARNING)
            self._queue_is_down = True
            await self._run(keys)

    async def _run(self, keys: Sequence[OperationKey]) -> None:
        """Start the steps, and wait only briefly, so that one dead cluster stalls no trigger.

        A step that outlives its trigger goes on. If the instance stops first, that is a crash
        like any other.
        """
        for key in keys:
            if key in self._steps:
                self._again.add(key)
            else:
                self._steps[key] = asyncio.create_task(self._step_until_idle(key))
        if keys:
            patience = min(self._services.pace.poll_seconds / 10, MAX_PATIENCE_SECONDS)
            await asyncio.wait([self._steps[key] for key in keys], timeout=patience)

    async def _step_until_idle(self, key: OperationKey) -> None:
        try:
            await self._step(key)
            while key in self._again:
                self._again.remove(key)
                await self._step(key)
        finally:
            del self._steps[key]

    async def _step(self, key: OperationKey) -> None:
        try:
            await advance(self._services, self._procedures, key)
        except Exception as error:  # It stays due, so the timer is its retry.
            log_fault("fault", error, operationId=key.id, resource=key.partition)

    async def _pulse(self, now: datetime) -> None:
        pulse, store = Pulse(beat_at=now), self._services.store
        last = await store.read(Pulse, pulse.partition, pulse.id)
        pulse.etag = last.etag if last else None
        with suppress(Conflict):
            await store.commit([pulse])
        self._pulsed_at = now
        log("pulse", "The timer is running.")


def _is_due(document: Json, now: datetime) -> bool:
    """Azure's trigger rewrites times without their trailing zeros, so text cannot be compared."""
    return bool(document.get("dueAt")) and datetime.fromisoformat(document["dueAt"]) <= now
