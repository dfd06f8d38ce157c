"""The operation document: one accepted request, from its acceptance to its announcement.

`due_at` drives everything. It is set while the operation needs a worker at or after that time:
for its next step, because a lease runs out, or, once it has finished, to be announced. It is None
while the operation stands in a queue, and for good once it is announced.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum

from pydantic import Field

from shared.domain.gate.readings import GateState
from shared.domain.model import Json, Model, Time, timestamp
from shared.domain.operation.goals import Apply, Goal
from shared.domain.operation.outcomes import GO_ON, Cause, Ending, Finish, Status, WaitCode
from shared.domain.operation.request import AcceptedRequest, HeldPlan
from shared.domain.operation.work import Work
from shared.domain.pool.edits import Edit, Written
from shared.domain.pool.nodes import Finding
from shared.domain.pool.records import Handover
from shared.domain.problems import MAX_MESSAGE, clip
from shared.domain.rollout.consent import (
    BLOCKED,
    UNDRAINED,
    accepts_no_place,
    as_header,
    consent_to,
)
from shared.domain.rollout.drain import Dip
from shared.domain.rollout.settings import RolloutSettings, Window
from shared.domain.rollout.state import RolloutState

RETENTION = timedelta(days=7)


class Kind(StrEnum):
    CREATE = "Create"
    UPDATE = "Update"
    UPGRADE = "Upgrade"
    DELETE = "Delete"
    UPDATE_CLUSTER = "UpdateCluster"
    UPGRADE_NODE_IMAGE = "UpgradeNodeImage"
    DELETE_MACHINES = "DeleteMachines"
    ABORT = "Abort"
    REPLACE = "Replace"
    ROLLBACK = "Rollback"
    PRUNE = "Prune"
    ROLLING_UPDATE = "RollingUpdate"
    RELEASE = "Release"
    SHRINK = "Shrink"
    STOP = "Stop"
    RETIRE = "Retire"
    ADOPT = "Adopt"


# Moving the pods is all that these are for, so `Undrained` means nothing to them.
ALWAYS_DRAIN = (Kind.REPLACE, Kind.ROLLBACK, Kind.ROLLING_UPDATE, Kind.RETIRE, Kind.PRUNE)


class Phase(StrEnum):
    SCHEDULED = "Scheduled"
    QUEUED = "Queued"
    APPLYING = "Applying"
    PREFLIGHT = "Preflight"
    PROVISIONING = "Provisioning"
    AWAITING_NODES = "AwaitingNodes"
    DRAINING = "Draining"
    REMOVING = "Removing"
    FINISHING = "Finishing"
    DONE = "Done"


@dataclass(frozen=True, slots=True)
class OperationKey:
    """All that a trigger says."""

    partition: str
    id: str
    due_at: datetime | None = field(default=None, compare=False)  # None is now.

    @property
    def spans_clusters(self) -> bool:
        """A cluster's partition is its id."""
        return not self.partition.startswith("/subscriptions/")


class Controls(Model):
    """What callers have asked of a running operation: the only part that changes under a step."""

    cancel: str | None = None  # Why.
    abandon: bool = False  # It is to stop where it stands, and undo nothing.
    paused: bool = False  # By a caller. A step pauses itself with the operation's `halted`.
    hurry: bool = False  # A scheduled prune is wanted now, whatever its window.
    resumed_at: Time | None = None
    accept: list[str] = []  # What each `resume` has added to the rollout's own.
    approved_by: str | None = None
    serial: int = 0  # Rises with every change, so that a step can tell that one came.


class Lease(Model):
    holder: str
    until: Time


class FleetLink(Model):
    """The fleet rollout that started an operation, and for which of its targets."""

    name: str
    target: int
    requester_id: str  # Of the fleet rollout. Its operation is asked for by whoever last retried.
    is_undo: bool = False  # So no gate or forecast holds it, as none holds a rollback.
    is_approved: bool = False  # The fleet rollout is, so it needs no approval of its own.
    holds_prune: bool = False  # The fleet rollout schedules it, when it ends.


class Operation(Work):
    TYPE = "operation"

    kind: Kind
    cluster_id: str
    resource_id: str
    pool: str | None  # Lower-cased; None when the operation is on the cluster itself.
    requested_by_id: str | None = None  # Unlike a name, it stays the same.
    fleet: FleetLink | None = None
    replaced: list[Written] = []  # By its writes, if a fleet rollout may have to undo them.
    request: AcceptedRequest | None = None  # None in one from before requests were recorded.
    held: HeldPlan | None = None  # Until it has begun its work.
    joined: list[str] = []  # It only restates these operations, and shares their fate.
    joins_for_size: bool = False  # Their size is all that it asks of them.
    has_lost_size: bool = False  # An increase has superseded that part of its goal.
    follows: str | None = None  # The operation that started it, where no caller did.
    dropped: str | None = None  # Of a DELETE: the one that was running. Of a release: a stuck one.
    goal: Goal | None = None  # Only a later increase changes it, in its size.
    overtakes: bool = False  # A size increase, carried out by the rollout ahead of it.
    is_increase: bool = False  # Of the size alone, as GET showed it. So it may have passed others.
    was_overtaken: bool = False  # By an increase, while it was still a plain write.
    disturbs: bool | None = None  # Whether it can disturb a pod, where its kind does not tell.
    may_be_lost: bool = False  # Its pool had no record, and the backend's marks were not seen.
    never_pauses: bool = False  # It came with no `rollout`, so its caller may only be polling.
    rollout: RolloutState | None = None
    dips: dict[str, Dip] = Field(default_factory=dict)  # By workload, over all of its drains.
    gates: GateState = Field(default_factory=GateState)
    window: Window | None = None  # Of a write that moves no pods.

    phase: Phase = Phase.QUEUED
    percent_complete: float = 0
    controls: Controls = Field(default_factory=Controls)

    halted: bool = False  # Its own step has paused it, until the next `resume`.
    resume_seen: Time | None = None  # The latest `resume` that a step has taken up.

    lease: Lease | None = None
    ending: Ending | None = None  # Decided. It only cleans up, and waits out writes in doubt.
    not_put_back: list[str] = []  # The backend pools that refused its clean-up.
    handover: Handover | None = None
    abort_refusal: str | None = None  # Why the backend would not stop its write.
    was_busy: bool = False  # The last write met a busy backend, so read before the next.
    setbacks: int = 0  # Failed steps in a row, for the back-off.
    progress: str | None = None
    progress_at: Time | None = None  # None while the deadline's clock is stopped.
    waiting_since: Time | None = None  # The clock of a wait with a `Limit`.
    polling_since: Time | None = None  # Its steps have only looked since then.

    @property
    def about(self) -> dict[str, object]:
        names = {"operationId": self.id, "resource": self.resource_id}
        return names | {"kind": self.kind, "phase": self.phase} | super().about

    @property
    def key(self) -> OperationKey:
        return OperationKey(self.partition, self.id)

    @property
    def is_open(self) -> bool:
        return self.status in (Status.ACCEPTED, Status.IN_PROGRESS)

    @property
    def is_paused(self) -> bool:
        is_halted = self.halted and self.controls.resumed_at == self.resume_seen
        return self.controls.paused or is_halted

    @property
    def needs_a_person(self) -> bool:
        return self.is_paused or self.waiting_code is WaitCode.APPROVAL

    @property
    def edits(self) -> list[Edit]:
        """What it is making of the pool: its goal, unless a rollout has turned back."""
        if self.rollout and self.rollout.undo and not self.rollout.move.original_removed:
            return []
        return self.goal.edits if isinstance(self.goal, Apply) else []

    @property
    def stated_rollout(self) -> RolloutSettings | None:
        if self.rollout:
            return self.rollout.settings
        stated = self.request.rollout if self.request else None
        return None if stated is None else RolloutSettings.model_validate(stated)

    @property
    def settings(self) -> RolloutSettings:
        """With all its consent: `rollout.accept`, the header, and each resume's."""
        more = [*(self.request.accept if self.request else ()), *self.controls.accept]
        return (self.stated_rollout or RolloutSettings()).accepting(more)

    @property
    def accepted(self) -> list[str]:
        request = self.request
        may_have = self.rollout or (request and (request.rollout or request.accept))
        return self.settings.accept if may_have or self.controls.accept else []

    @property
    def consent(self) -> list[str]:
        """What would end its wait, or would have let it past a blocker or a pod with no place."""
        if not self.error and self.waiting_code in (WaitCode.UNFINISHED_WORK, WaitCode.DOWNTIME):
            return [str(self.waiting_code)]
        if not self.error and self.waiting_code is WaitCode.POD_REMAINS:
            return ["LocalData"] if "LocalData" in (self.waiting_for or "") else []
        can_skip = self.kind not in ALWAYS_DRAIN
        if self.error and self.error.code == "WorkloadUnhealthy":
            return [UNDRAINED] if can_skip and accepts_no_place(self.accepted) else []
        is_blocked = self.error and self.error.code == BLOCKED
        blockers = (self.error and is_blocked and self.error.details) or ()
        return consent_to([each.code for each in blockers], can_skip=can_skip)

    @property
    def only_adds(self) -> bool:
        """An increase, which nothing holds back, unless the pool has turned out to be larger."""
        return self.is_increase and not self.disturbs and self.kind is not Kind.SHRINK

    @property
    def is_undo(self) -> bool:
        return self.fleet is not None and self.fleet.is_undo

    @property
    def is_past_return(self) -> bool:
        """Whether stopping now would leave things worse than either end does."""
        if self.rollout and self.rollout.move.ends_retirement:
            return True
        return self.kind is Kind.RELEASE or (self.kind, self.phase) == (Kind.PRUNE, Phase.REMOVING)

    def leaves_change_undone(self, status: Status) -> bool | None:
        """If it ends so: whether the pool's last change has gone back. None if that is as before.

        A replacement that never began counts, or `update || rollback` would undo the one before.
        """
        if self.rollout is None or self.goal is None or self.joined:
            return None
        is_move = self.kind in (Kind.REPLACE, Kind.RETIRE)
        if self.kind is Kind.ROLLBACK:
            return status is Status.SUCCEEDED or None
        if status is Status.SUCCEEDED or self.rollout.move.original_removed:
            return False if is_move else None
        return is_move or status is Status.CANCELED or self.rollout.undo is not None or None

    @property
    def position(self) -> str:
        """Orders operations by age, with no ties."""
        return f"{timestamp(self.start_time)}_{self.id}"

    def stored(self) -> Json:
        return super().stored() | {"open": self.is_open, "position": self.position}

    def warn(self, now: datetime, warning: Finding) -> None:
        self.note(now, "note", warning.as_warning())

    def wait_for(
        self, now: datetime, code: WaitCode, reason: str, cause: Cause | None = None
    ) -> None:
        """While it is paused, it goes on saying why."""
        if not self.is_paused and (code, clip(reason)) != (self.waiting_code, self.waiting_for):
            self.waiting_code, self.waiting_for = code, clip(reason)
            self.note(now, "waiting", reason, cause)

    def await_worker(self) -> None:
        """Not worth an event."""
        if not self.is_paused:
            self.waiting_code, self.waiting_for = GO_ON.code, GO_ON.reason

    def say_paused(self, now: datetime, code: WaitCode, reason: str) -> None:
        self.waiting_code, self.waiting_for = code, clip(reason)
        self.note(now, "paused", reason)
        self.tell("paused", reason)

    def unpause(self, now: datetime) -> None:
        """For a caller. The time always rises, so that a step can tell each one from the last."""
        last = self.controls.resumed_at
        self.controls.resumed_at = max(now, last + timedelta(milliseconds=1)) if last else now
        self.controls.paused = False
        self.await_worker()

    def take_up_resume(self, now: datetime) -> bool:
        """For a step. If there has been one, every clock starts again."""
        if self.rollout:
            self.rollout.settings = self.rollout.settings.accepting(self.accepted)
        if self.controls.resumed_at == self.resume_seen:
            return False
        self.resume_seen, self.halted, self.waiting_since = self.controls.resumed_at, False, None
        self.gates.resume()
        if self.rollout:
            self.rollout.drain = self.rollout.drain.resumed(now)
        return True

    def enter(self, now: datetime, phase: Phase, message: str) -> None:
        self.status, self.phase, self.progress_at = Status.IN_PROGRESS, phase, now
        self.polling_since = None
        self.waiting_since = None
        self.note(now, "phase", message)

    def wake(self, now: datetime) -> None:
        """Ask for a step now. A step that is running will see the controls when it saves."""
        self.controls.serial += 1
        self.polling_since = None
        if self.lease is None:
            self.due_at = now

    def wake_if_running(self, now: datetime) -> None:
        if self.status is Status.IN_PROGRESS:  # A queued one must keep its place.
            self.wake(now)

    def start_afresh(self, due_at: datetime | None) -> None:
        """Only if it has sent nothing. A running step loses its lease, and so saves nothing."""
        self.status, self.phase = Status.ACCEPTED, Phase.QUEUED
        self.due_at, self.lease = due_at, None

    def finish(self, now: datetime, outcome: Finish) -> None:
        self.phase, self.percent_complete = Phase.DONE, 100
        self.due_at, self.lease, self.ending, self.controls.paused = now, None, None, False
        self.setbacks, self.halted, self.held = 0, False, None
        self.error = outcome.error
        if self.error and not self.error.message.endswith(how := as_header(self.consent)):
            message = clip(self.error.message, MAX_MESSAGE - len(how)) + how
            outcome = replace(outcome, error=self.error.model_copy(update={"message": message}))
        super().finish(now, outcome)

    def mark_announced(self) -> None:
        self.due_at, self.ttl = None, int(RETENTION.total_seconds())
