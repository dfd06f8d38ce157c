"""One step of an operation that moves pods, and what all such operations share: pauses, windows
and the cluster's nodes."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from shared.domain.drain_state import DrainState
from shared.domain.model import timestamp
from shared.domain.operations import Operation, Phase
from shared.domain.outcomes import Wait
from shared.domain.pace import REMIND_EVERY
from shared.domain.pools import BackendPool, Observed
from shared.domain.records import PoolRecord, Record, Revision
from shared.domain.rollout_state import RolloutState
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.step import Step
from shared.engine.transaction import Transaction
from shared.kubernetes.client import Kubernetes
from shared.providers.protocol import Rules
from shared.workloads.objects import Node


@dataclass
class Run:
    step: Step
    access: KubernetesAccess
    has_checked_fit: bool = False  # In this very step.

    @property
    def operation(self) -> Operation:
        return self.step.operation

    @property
    def state(self) -> RolloutState:
        assert self.operation.rollout
        return self.operation.rollout

    @property
    def rules(self) -> Rules:
        return self.step.provider.rules

    @property
    def source(self) -> Revision:
        return self._revision(self.state.source)

    @property
    def target(self) -> Revision:
        return self._revision(self.state.target)

    @property
    def is_going_back(self) -> bool:
        """As a rollback, or to undo its own work."""
        return self.state.is_returning or self.state.undo is not None

    def backend_pool(self, revision: Revision) -> BackendPool:
        return self.step.pool.target_of(revision)

    def has_public_name(self, revision: Revision) -> bool:
        return revision.name == self.step.pool.name.lower()

    async def read_active(self) -> Observed | None:
        step = self.step
        live = await step.provider.backend.read_pool(step.cluster, step.pool.active.name)
        return None if live and step.pool.active.disowns(live) else live

    def backend_took(self, slot: str) -> bool:
        """Until it has, each step may send that write again, and must check afresh that it may."""
        attempt = self.operation.attempts.get(slot)
        return attempt is not None and bool(attempt.handle or attempt.confirmed)

    def may_have_sent(self, slot: str) -> bool:
        """Whether the backend has that write, or may yet get it. One that it refused is none."""
        attempt = self.operation.attempts.get(slot)
        return self.backend_took(slot) or (attempt is not None and attempt.in_doubt(self.step.now))

    async def kubernetes(self) -> Kubernetes:
        return (await self.access.of(self.step.cluster)).asking(self.step.confirm_lease)

    def in_pool(self, name: str) -> Callable[[Node], bool]:
        label, value = self.rules.node_selector(self.step.cluster, name)
        return lambda node: node.labels.get(label) == value

    async def nodes_of(self, name: str) -> list[Node]:
        return list(filter(self.in_pool(name), await (await self.kubernetes()).nodes()))

    def enter(self, phase: Phase, message: str) -> None:
        self.operation.enter(self.step.now, phase, message)
        self.state.waiting_since = self.state.turn = None

    def start_move(self) -> None:
        """Forget how the last source was frozen and drained."""
        state = self.state
        state.drain, state.is_source_frozen, state.freeze_after = DrainState(), False, None

    def note(self, message: str) -> None:
        self.operation.note(self.step.now, "note", message)

    def edit_record(self, edit: Callable[[PoolRecord], None]) -> None:
        """Applied to the stored record, in the operation's next save."""

        async def amend(transaction: Transaction, record: Record) -> None:
            assert isinstance(record, PoolRecord)
            edit(record)
            transaction.put(record)

        self.step.amend(amend)

    def edit_revision(self, number: int, **values: object) -> None:
        def edit(record: PoolRecord) -> None:
            record.revisions = [
                revision.model_copy(update=values) if revision.number == number else revision
                for revision in record.revisions
            ]

        self.edit_record(edit)

    def has_waited(self, seconds: float) -> bool:
        """Whether this phase has waited that long. Its own limit replaces the deadline."""
        self.state.waiting_since = self.state.waiting_since or self.step.now
        self.step.stop_clock()
        return self.step.now - self.state.waiting_since >= timedelta(seconds=seconds)

    def pause(self, reason: str) -> Wait:
        operation = self.operation
        operation.controls.paused, operation.waiting_for = True, reason
        operation.note(self.step.now, "paused", reason)
        operation.reminded_at = self.step.now
        return self.paused()

    def paused(self, increasing: Wait | None = None) -> Wait:
        """A size increase that is under way is still followed, at its own pace."""
        reason = self.operation.waiting_for or "Paused."
        self.step.remind("stuck", reason)
        seconds = increasing.seconds if increasing else REMIND_EVERY.total_seconds()
        return self.stand_aside(reason, seconds)

    def take_up_resume(self) -> None:
        state, resumed_at = self.state, self.operation.controls.resumed_at
        if resumed_at != state.resumed_at:
            state.resumed_at, state.waiting_since = resumed_at, None
            state.drain = state.drain.resumed(self.step.now)

    def closed_window(self) -> Wait | None:
        """How long to wait, if nothing may be started now. Going back never waits for a window."""
        window, now = self.state.settings.window, self.step.now
        if not window or self.is_going_back or self.operation.controls.hurry:
            return None
        if (opening := window.next_opening(now)) <= now:
            return None
        reason = f"The maintenance window opens at {timestamp(opening)}."
        return Wait(reason, seconds=(opening - now).total_seconds())

    def await_window(self) -> Wait | None:
        closed = self.closed_window()
        return closed and self.stand_aside(closed.reason, closed.seconds)

    def stand_aside(self, reason: str, seconds: float | None = None) -> Wait:
        """Wait with the deadline's clock stopped, and without the cluster's turn to drain."""
        self.state.turn = None
        self.step.stop_clock()
        return Wait(reason, seconds=seconds)

    def _revision(self, number: int | None) -> Revision:
        revision = self.step.pool.revision(number)
        assert revision, f"the record has no revision {number}"
        return revision
