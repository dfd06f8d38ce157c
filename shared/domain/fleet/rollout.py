"""The documents of a fleet rollout. All but `TargetStart` share its partition.

As with an operation, `due_at` is set while one of them needs a step.
"""

import json
from datetime import datetime
from typing import ClassVar, Literal
from uuid import UUID, uuid5

from pydantic import ConfigDict

from shared.domain.callers import Caller, CallerType
from shared.domain.documents import Document
from shared.domain.fleet.request import FleetAction, WaveSettings
from shared.domain.fleet.roster import FAILURES, Roster, Stage
from shared.domain.gate.readings import GateState
from shared.domain.model import Json, Model, Time
from shared.domain.notifications import Happening
from shared.domain.operation.document import RETENTION, Kind, OperationKey
from shared.domain.operation.outcomes import Finish, Status, WaitCode
from shared.domain.operation.work import ENDINGS, Stepped, Work
from shared.domain.pool.edits import Written
from shared.domain.pool.nodes import Finding
from shared.domain.problems import Problem
from shared.domain.rollout.plans import Plan

COLLECTION = "/fleetRollouts"
IDS_PER_PAGE = 100
MOST_WOKEN, MOST_WOKEN_BYTES = 40, 1024 * 1024
PAUSES = (WaitCode.PAUSED, WaitCode.FAILURE)


def partition_of(name: str) -> str:
    return f"{COLLECTION}/{name}".lower()


class Actor(Model):
    """On whose behalf targets start. Their grants are looked up again for each."""

    id: str
    name: str
    type: CallerType
    principals: list[str]
    reason: str | None = None

    @classmethod
    def of(cls, caller: Caller, reason: str | None) -> "Actor":
        principals = list(caller.principals)
        return cls(
            id=caller.id, name=caller.name, type=caller.type, principals=principals, reason=reason
        )

    @property
    def without_grants(self) -> Caller:
        return Caller(self.id, self.name, self.type, (), tuple(self.principals))


class Wave(WaveSettings):
    model_config = ConfigDict(strict=False)  # Stored times are text.

    approved_by: str | None = None
    start_time: Time | None = None
    soak_until: Time | None = None
    end_time: Time | None = None
    has_been_stuck: bool = False
    got: list[str] = []  # A few of the versions and node images that its targets ended with.


class FleetUndo(Model):
    status: Status  # With `error`, how the fleet rollout will end.
    error: Problem
    order: list[int] | None = None  # The targets still to undo, newest first. None until known.
    has_failed: bool = False
    has_left_alone: bool = False
    is_stopped: bool = False  # A cancel has been passed on to its targets.


class FleetRollout(Work):
    """Nothing in its texts names or counts clusters, as a reader may know only some of them."""

    TYPE = "fleetRollout"
    ID: ClassVar[str] = "fleet"

    id: str = ID
    name: str
    uid: str  # Tells it from an earlier one of the same name.
    requester_id: str
    actor: Actor
    accept: list[str] = []  # The `Poolwright-Accept` header, for every target.
    roster: Roster
    waves: list[Wave]
    failures_allowed: int
    on_failure: Literal["pause", "rollback"]
    plan_only: bool = False
    has_blockers: bool = False  # Of a plan that has ended, so that a list need not read it.
    retain_until_end: bool = False
    scope: str  # The longest id that holds every target.
    warnings: list[Finding] = []  # Of its selectors, for those who may read them.

    is_approved: bool = False  # By someone who did not ask for it, and so for every target.
    latest_trouble: str | None = None  # It names a target, so only notifications show it.
    paused_by_caller: str | None = None  # Why.
    failures_tolerated: int = 0  # As many as there were at the last `resume`.
    paused_targets: list[int] = []
    told_of_pause: int | None = None  # The target that people last heard had paused.
    cancel: str | None = None  # Why.
    is_reversible: bool = True  # A new one starts as False. An older format does not tell.
    undo: FleetUndo | None = None
    retentions_started: int | None = None  # For this many targets. None until all else is done.
    most_woken: int = MOST_WOKEN  # Targets, by one step. They must fit one commit.
    is_deleted: bool = False  # Its other documents are still being removed.

    @property
    def about(self) -> dict[str, object]:
        names = {"operationId": self.name, "resource": self.resource_id, "kind": "FleetRollout"}
        return names | super().about | {"caller": self.actor.name}

    @property
    def resource_id(self) -> str:
        return f"{COLLECTION}/{self.name}"

    @property
    def failures(self) -> int:
        return self.roster.count(*FAILURES)

    @property
    def is_stopping(self) -> bool:
        return self.cancel is not None or self.undo is not None

    @property
    def has_too_many_failures(self) -> bool:
        limit = max(self.failures_allowed, self.failures_tolerated)
        return self.failures > limit and not (self.plan_only or self.is_stopping)

    @property
    def is_paused(self) -> bool:
        return self.waiting_code in PAUSES

    def wave_of(self, number: int) -> Wave:
        return self.waves[self.roster.wave(number)]

    def make_room_for(self, target: "FleetTarget") -> bool:
        """Whether it is so large that fewer can now be woken at once."""
        most, fitting = self.most_woken, MOST_WOKEN_BYTES // len(json.dumps(target.to_json()))
        self.most_woken = min(most, max(1, fitting))
        return self.most_woken < most

    def announce(self, now: datetime, happening: Happening, message: str) -> None:
        self.note(now, happening, message)
        self.tell(happening, message)

    def wake(self, now: datetime) -> None:
        """Also reopens one that has ended."""
        if self.status.is_terminal:
            self.status, self.error, self.end_time = Status.IN_PROGRESS, None, None
        self.due_at = now

    def finish(self, now: datetime, outcome: Finish) -> None:
        self.due_at = self.paused_by_caller = self.retentions_started = None
        super().finish(now, outcome)
        self.tell(ENDINGS[outcome.status], f"{outcome.status}. {outcome.error or ''}".strip())


class FleetOrder(Document):
    """What was asked. It is written once, and kept apart because a selector can be long."""

    TYPE = "fleetOrder"
    ID: ClassVar[str] = "order"

    id: str = ID
    body: Json
    targets_digest: str

    @property
    def action(self) -> FleetAction | None:
        action: FleetAction | None = self.body.get("action")
        return action

    @property
    def change(self) -> Json:
        """ARM reads `Tags` as `tags`, so that must merge too."""
        change: Json = self.body.get("change") or {}
        if not isinstance(stated := change.get("properties"), dict) or "tags" in stated:
            return change
        respelled = {"tags" if name.lower() == "tags" else name: stated[name] for name in stated}
        return change | {"properties": respelled}

    @property
    def rollout(self) -> Json | None:
        rollout: Json | None = self.body.get("rollout")
        return rollout


class TargetPage(Document):
    """The ids of a hundred targets. All pages are written with the fleet rollout, and only then."""

    TYPE = "fleetPage"

    first: int
    ids: list[str]
    digests: list[str] | None = None  # With `fromPlan`, of each one's plan.

    @staticmethod
    def id_of(number: int) -> str:
        return f"page:{number // IDS_PER_PAGE}"


class Ending(Model):
    stage: Stage
    error: Problem | None = None
    is_left_alone: bool = False  # By a rollback, which that does not fail.
    is_by_cancel: bool = False  # A rollback that is ordered afterwards overrules it.


class Judged(Model):
    """What a changed target's gates are asked about, and what they have said in the soak."""

    kind: Kind
    source: str
    target: str
    gates: GateState


class TargetStart(Document):
    """How one try at a target began: with an operation, or with a reason for none.

    It is in the cluster's partition, in the commit that stores the operation, under an id that is
    derived from the try. So of all the workers that may make that try, exactly one decides.
    """

    TYPE = "fleetStart"

    ttl: int = int(RETENTION.total_seconds())
    operation: str | None = None
    ending: Ending | None = None
    written: list[Written] = []  # What a return to a revision loses, for the next try to restore.
    irreversible: str | None = None  # Why.
    kept: Problem | None = None  # What an undo leaves as others have made it.
    has_more: bool = False  # Another try must follow, for what one operation cannot do.


class FleetTarget(Stepped):
    """What is known of a target since it first started. Its stage is in the roster."""

    TYPE = "fleetTarget"

    number: int
    resource_id: str = ""  # Until its first step.
    tries: int = 0
    since: Time | None = None  # When this try, or its wait for an answer, began.
    setbacks: int = 0

    operation: str | None = None  # The latest.
    is_begun: bool = False  # That operation is this try's.
    has_more: bool = False  # These two are as its `TargetStart` says.
    kept: Problem | None = None
    is_error_of_undo: bool = False
    plan: Plan | None = None
    digest: str | None = None  # Of the plan that it is held to, until an operation has passed that.
    version: str | None = None
    node_image_version: str | None = None

    judged: Judged | None = None

    changed_at: Time | None = None  # When an operation that may have changed the pool last ended.
    has_succeeded: bool = False
    written: list[Written] = []  # What its writes replaced, each as it was sent.
    irreversible: str | None = None
    revisions: tuple[int, int] | None = None  # The one that it left, and the one that it made.
    held_revisions: list[int] = []  # Retained with no prune, until the fleet rollout ends.
    stage_before_undo: Stage = Stage.SUCCEEDED
    is_half_undone: bool = False  # Its pods have gone back. The next try tells what is left.

    @staticmethod
    def id_of(number: int) -> str:
        return f"target:{number}"

    @classmethod
    def key_of(cls, fleet: str, number: int) -> OperationKey:
        return OperationKey(partition_of(fleet), cls.id_of(number))

    @property
    def cluster_id(self) -> str:
        return self.resource_id.rsplit("/", 2)[0]

    @property
    def pool(self) -> str:
        return self.resource_id.rpartition("/")[2]

    def operation_id(self, fleet: FleetRollout) -> str:
        return str(uuid5(UUID(fleet.uid), f"{self.number}/{self.tries}"))

    def try_again(self, now: datetime) -> None:
        self.tries, self.due_at, self.since, self.setbacks = self.tries + 1, now, now, 0
        self.is_begun, self.has_more, self.reminded_at = False, False, None
