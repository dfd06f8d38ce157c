"""One worker's turn at an operation: claim its lease, save as it goes, and let go.

Only the head of a pool's queue is ever due, so this lease is the pool's lease too.

Most steps only look, so they take the lease with their first save, if they make any. Until then a
step has had no effect, and the etag that it read stands in for the lease. A rollout's first step,
which reads a whole cluster, takes it at once.
"""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

from shared.domain.operation.document import Lease, Operation, Phase
from shared.domain.operation.next_move import Attempt
from shared.domain.operation.outcomes import Outcome, Status, Wait, WaitClock, WaitCode, failed
from shared.domain.pace import REMIND_EVERY, STUCK_AFTER
from shared.domain.pool.backend import Observed
from shared.domain.pool.records import CLUSTER_RECORD, ClusterRecord, PoolRecord, Record
from shared.domain.problems import Problem, clip
from shared.engine import queues
from shared.engine.services import Services, cluster_of
from shared.engine.transaction import Transaction, read_latest, transact
from shared.store.protocol import Conflict

STARTED = "Started."
TRUST_A_SAVE_FOR = timedelta(seconds=1)

# Changes other documents in the operation's next save. It may run more than once.
Amendment = Callable[[Transaction, Record], Awaitable[None]]


class LeaseLost(Exception):
    """Another worker has the operation now, or a caller has ended it. Do nothing more."""


class StartOver(LeaseLost):
    """What the step decided on has changed. It saves nothing, and lets its lease run out."""


class Step:
    def __init__(
        self, services: Services, operation: Operation, cluster: ClusterRecord, record: Record
    ) -> None:
        self.services = services
        self.operation = operation
        self.cluster = cluster_of(cluster)
        self.record = record
        self.provider = services.provider_of(self.cluster.id)
        self.seen: dict[str | None, Observed | None] = {}  # By backend name; None is the cluster.
        self.taken: set[str] = set()  # The pools whose write the backend is known to have taken.
        # For `converge` to change. Each save stores what it has, and keeps what a prune has.
        self.attempts = _copied(record.attempts)
        self._stored_attempts = _copied(record.attempts)
        self._amendments: list[Amendment] = []
        self._holder = operation.lease and operation.lease.holder
        self._leasing = asyncio.Lock()
        self._has_saved = False
        self._controls_seen = operation.controls.serial
        self._has_new_controls = False
        self._earlier_setbacks = operation.setbacks
        self.is_resumed = operation.take_up_resume(self.now)

    @classmethod
    async def claim(cls, services: Services, operation: Operation) -> "Step | None":
        """None if another worker was quicker."""
        now = services.clock()
        is_started = operation.status is Status.IN_PROGRESS
        operation.progress_at = operation.progress_at or now
        transaction = Transaction(services, operation.partition)
        if operation.lease or (operation.rollout and not is_started):
            operation.lease = Lease(holder=services.new_id(), until=now + services.pace.lease)
            operation.due_at = operation.lease.until
            transaction.put(operation)
        if not is_started:
            if not any(event.message == STARTED for event in operation.events):  # Nor afresh.
                operation.tell("started")
            operation.enter(now, Phase.PREFLIGHT if operation.rollout else Phase.APPLYING, STARTED)
        try:
            if operation.handover:
                await transaction.record_of(operation)
            await transaction.commit()
            # Read after the operation, so that neither can be older than it.
            cluster = await transaction.get(ClusterRecord, CLUSTER_RECORD)
            step = cls(services, operation, cluster, await transaction.record_of(operation))
            # Nor newer, through the work of a successor. A first step has no state to disagree.
            if operation.lease:
                await step.confirm_lease()
            elif is_started:
                stored = await services.store.read(Operation, operation.partition, operation.id)
                step._require_ours(stored)
        except (Conflict, LeaseLost):
            return None
        return step

    @property
    def now(self) -> datetime:
        return self.services.clock()

    @property
    def pool(self) -> PoolRecord:
        assert isinstance(self.record, PoolRecord)
        return self.record

    @property
    def has_sent(self) -> bool:
        """Whether a write of this operation's has been tried, and is not yet over."""
        return any(attempt.operation == self.operation.id for attempt in self.attempts.values())

    @property
    def has_begun(self) -> bool:
        """Whether it may have changed anything. What a preflight sends is another's increase."""
        operation = self.operation
        if operation.rollout:
            return operation.phase is not Phase.PREFLIGHT
        return self.has_sent or bool(self.taken)

    def attempt_on(self, pool: str) -> Attempt | None:
        """This operation's own."""
        attempt = self.attempts.get(pool)
        return attempt if attempt and attempt.operation == self.operation.id else None

    @property
    def in_doubt(self) -> bool:
        """Whether a write may yet land that is its own, or that no open operation looks after."""
        revisions = self.record.revisions if isinstance(self.record, PoolRecord) else []
        others = {*self.record.queue[:1], *(r.prune_operation for r in revisions)}
        return any(
            attempt.in_doubt(self.now) and attempt.operation not in others - {self.operation.id}
            for attempt in self.attempts.values()
        )

    def amend(self, amendment: Amendment) -> None:
        self._amendments.append(amendment)

    def edit_record(self, edit: Callable[[PoolRecord], None]) -> None:
        """At once, and again to the stored record in the operation's next save."""
        edit(self.pool)

        async def amend(transaction: Transaction, record: Record) -> None:
            assert isinstance(record, PoolRecord)
            edit(record)
            transaction.put(record)

        self.amend(amend)

    async def confirm_lease(self) -> None:
        """Before a write that no save precedes: a worker that stalled may have been replaced."""
        ours, services = self.operation, self.services
        if self._holder is None:
            await self._take_lease()
        if ours.lease and self.now < ours.lease.until - services.pace.lease + TRUST_A_SAVE_FOR:
            return
        self._require_ours(await read_latest(services, Operation, ours.partition, ours.id))

    async def _take_lease(self) -> None:
        """Stores nothing else: the step's work so far may be half done."""
        async with self._leasing:
            if self._holder:  # Writes that are made together all ask.
                return
            ours, services = self.operation, self.services

            async def change(transaction: Transaction) -> Operation:
                stored = await transaction.get(Operation, ours.id)
                self._require_ours(stored)
                until = transaction.now + services.pace.lease
                stored.lease, stored.due_at = Lease(holder=services.new_id(), until=until), until
                transaction.put(stored)
                return stored

            leased = await transact(services, ours.partition, change)
            assert leased.lease
            ours.lease, ours.etag, self._holder = leased.lease, leased.etag, leased.lease.holder

    def _require_ours(self, stored: Operation | None) -> None:
        if self._holder is None:
            is_ours = stored is not None and stored.etag == self.operation.etag
        else:
            is_ours = bool(stored and stored.lease and stored.lease.holder == self._holder)
        if not is_ours:
            raise LeaseLost

    def remind(self, event: str, message: str) -> None:
        operation, last = self.operation, self.operation.reminded_at
        is_news = last is None or self.now - last >= STUCK_AFTER
        if is_news and not operation.is_paused:  # People are told once, and of a pause apart.
            operation.tell("stuck", message)
        operation.remind(self.now, event, message)

    def back_off(self) -> float:
        """Count a setback, and return the seconds to wait after it."""
        self.operation.setbacks += 1
        return self.services.pace.back_off_seconds(self.operation.setbacks, self.services.random)

    def pause_or_fail(self, code: WaitCode, reason: str) -> Outcome:
        """On the way back it pauses whoever asked: to end would leave the pool half closed."""
        operation = self.operation
        is_going_back = operation.ending or (operation.rollout and operation.rollout.undo)
        if is_going_back or not operation.never_pauses:
            return self.pause(code, reason)
        message = f"{reason} A request with no rollout does not pause, so send it again instead."
        return failed(Problem(code=code, message=clip(message)))

    def pause(self, code: WaitCode, reason: str) -> Wait:
        """Stop for a person. The event raises the alert."""
        self.operation.halted, self.operation.reminded_at = True, self.now
        self.operation.say_paused(self.now, code, reason)
        return self.paused()

    def paused(self) -> Wait:
        operation = self.operation
        reason, code = operation.waiting_for or "Paused.", operation.waiting_code or WaitCode.PAUSED
        self.remind("stuck", reason)
        operation.progress_at = None
        return Wait(reason, seconds=REMIND_EVERY.total_seconds(), code=code, clock=WaitClock.CHOSEN)

    async def save(self) -> bool:
        """Store the work so far, and renew the lease. False if a caller has set new controls."""

        holder = self._holder or self.services.new_id()
        if self.operation.held and self.has_begun:  # From here on, its own work changes the plan.
            self.operation.held = None

        def renew(now: datetime) -> None:
            self.operation.due_at = until = now + self.services.pace.lease
            self.operation.lease = Lease(holder=holder, until=until)

        await self._commit(renew)
        self._holder, self._has_saved = holder, True
        return not self._has_new_controls

    async def release(self, outcome: Outcome) -> None:
        """Store the outcome, and give up the lease."""
        if isinstance(outcome, Wait):
            await self._come_back_later(outcome)
        else:
            self.operation.finish(self.now, outcome)
            self.amend(self._leave_queue)
            await self._commit(lambda now: None)

    async def _come_back_later(self, wait: Wait) -> None:
        operation = self.operation
        if wait.code is WaitCode.WORKER:
            operation.await_worker()
        else:
            operation.wait_for(self.now, wait.code, wait.reason, wait.cause)
        operation.lease = None
        if operation.setbacks == self._earlier_setbacks:
            operation.setbacks = 0  # This step met none, so the back-off starts over.
        seconds = self._seconds_until_next(wait)

        def schedule(now: datetime) -> None:
            operation.due_at = now + timedelta(seconds=0 if self._has_new_controls else seconds)

        await self._commit(schedule)

    def _seconds_until_next(self, wait: Wait) -> float:
        """Polls slow down for as long as the steps only look."""
        operation = self.operation
        if self._has_saved or operation.polling_since is None:
            operation.polling_since = self.now
        gap = self.services.pace.poll_gap_seconds(self.now - operation.polling_since)
        if wait.code is WaitCode.BACKEND_WORKING:  # Its seconds are the backend's Retry-After.
            return max(gap, wait.seconds or 0)
        if wait.seconds is None:
            return gap
        if wait.clock is WaitClock.CHOSEN:
            operation.polling_since = None
        return wait.seconds

    async def _commit(self, set_due: Callable[[datetime], None]) -> None:
        """`set_due` runs on each try, once any new controls are known."""

        async def change(transaction: Transaction) -> Record:
            self._merge(await transaction.get(Operation, self.operation.id))
            set_due(transaction.now)
            transaction.put(self.operation)
            if not self._amendments and self.attempts == self._stored_attempts:
                return self.record
            record = await transaction.record_of(self.operation)
            self._store_attempts(transaction, record)
            for amendment in self._amendments:
                await amendment(transaction, record)
            return record

        known = [self.operation, self.record]
        self.record = await transact(self.services, self.operation.partition, change, known)
        self._amendments.clear()
        self._stored_attempts = _copied(self.attempts)

    def _store_attempts(self, transaction: Transaction, record: Record) -> None:
        for pool in sorted(self.attempts.keys() | self._stored_attempts.keys()):
            ours, before = self.attempts.get(pool), self._stored_attempts.get(pool)
            if ours == before:
                continue
            if ours:
                record.attempts[pool] = ours.model_copy()
            elif before and record.attempts.get(pool, before).operation == before.operation:
                record.attempts.pop(pool, None)  # Unless a prune has begun another since.
            transaction.put(record)

    def _merge(self, stored: Operation) -> None:
        """Take in what callers changed under us, and keep all of our own work."""
        ours = self.operation
        if stored is ours:
            return
        self._require_ours(stored)
        ours.etag = stored.etag
        if stored.controls.serial != self._controls_seen:
            self._controls_seen, self._has_new_controls = stored.controls.serial, True
            known = {event.to_json()["time"] + event.message for event in ours.events}
            ours.add_events(
                [e for e in stored.events if e.to_json()["time"] + e.message not in known]
            )
            if not ours.status.is_terminal:
                ours.controls = stored.controls
                if stored.controls.paused:
                    ours.waiting_code, ours.waiting_for = stored.waiting_code, stored.waiting_for

    async def _leave_queue(self, transaction: Transaction, record: Record) -> None:
        """Make the next operation due, and leave GET what this step last saw of the backend."""
        name = record.active.name if isinstance(record, PoolRecord) else None
        if name in self.seen:
            record.observe(self.seen[name], transaction.now)
        else:
            record.observed_at = None
        await queues.leave(transaction, record, self.operation)


def _copied(attempts: dict[str, Attempt]) -> dict[str, Attempt]:
    return {pool: attempt.model_copy() for pool, attempt in attempts.items()}
