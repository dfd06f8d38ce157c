"""The records of clusters and pools: a queue of operations, and the last reading of the backend."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from enum import StrEnum

from shared.domain.callers import Caller, CallerType
from shared.domain.documents import Document
from shared.domain.model import Json, Model, Time
from shared.domain.operation.next_move import Attempt
from shared.domain.pool.backend import BackendPool, Mark, Observed, Size
from shared.domain.pool.edits import Edit
from shared.domain.pool.nodes import Finding
from shared.domain.problems import Problem
from shared.domain.rollout.settings import RolloutSettings

CLUSTER_RECORD = "cluster"
REPEAT_WINDOW = timedelta(minutes=5)
MAX_REMEMBERED_CALLERS = 50
MAX_LOST_NODES = 50


class SystemData(Model):
    created_by: str | None = None  # Unknown for what existed before Poolwright saw it.
    created_by_type: CallerType | None = None
    created_at: Time | None = None
    last_modified_by: str
    last_modified_by_type: CallerType
    last_modified_at: Time


class LastWrite(Model):
    """Lets a caller's resent request find its first operation."""

    fingerprint: str | None
    operation: str
    at: Time


class Handover(Model):
    """What an operation of format 2 held and its pool's record does now. See migrations.py."""

    attempts: dict[str, Attempt] = {}  # By backend pool; "" is the one that callers see.
    size: Size | None = None  # That an increase had reached.


class Record(Document):
    cluster_id: str
    name: str  # In the letter case most recently written.
    observed: Observed | None = None
    observed_at: Time | None = None  # None when `observed` is known to be out of date.
    kept: Json = {}  # Fields that the backend cannot hold.
    queue: list[str] = []  # Open operations, in order. Only the first may write to the backend.
    attempts: dict[str, Attempt] = {}  # By backend pool; "" is the cluster.
    generation: int = 0
    system_data: SystemData | None = None
    last_writes: dict[str, LastWrite] = {}

    def observe(self, live: Observed | None, now: datetime) -> None:
        self.observed, self.observed_at = live, now

    def attempts_for(self, operation: str) -> list[Attempt]:
        return [attempt for attempt in self.attempts.values() if attempt.operation == operation]

    def take_over(self, handover: Handover) -> None:
        self.attempts = self.attempts | handover.attempts

    def repeated(self, caller: Caller, fingerprint: str | None, now: datetime) -> str | None:
        """The operation that this very request already started."""
        last = self.last_writes.get(caller.id)
        if fingerprint and last and last.fingerprint == fingerprint:
            return last.operation if now - last.at <= REPEAT_WINDOW else None
        return None

    def remember(self, caller: Caller, write: LastWrite, *, creates: bool) -> None:
        recent = sorted(self.last_writes.items(), key=lambda item: item[1].at)
        self.last_writes = dict(recent[-MAX_REMEMBERED_CALLERS:]) | {caller.id: write}
        self.generation += 1
        created = self.system_data.model_dump(by_alias=False) if self.system_data else {}
        if creates:
            created = {"created_by": caller.name, "created_by_type": caller.type}
            created["created_at"] = write.at
        modified = {
            "last_modified_by": caller.name,
            "last_modified_by_type": caller.type,
            "last_modified_at": write.at,
        }
        self.system_data = SystemData.model_validate(created | modified)


class Unanswered(Model):
    time: Time
    error: Problem


class ClusterRecord(Record):
    TYPE = "cluster"

    pools_listed_at: Time | None = None
    unanswered: Unanswered | None = None  # The latest list of its pools, if that failed.
    foreign_pools: list[Finding] = []  # As of `pools_listed_at`.
    has_ended: bool = False  # Its backend has deleted the cluster that `observed` shows.


class RevisionState(StrEnum):
    INCOMING = "Incoming"
    ACTIVE = "Active"
    RETAINED = "Retained"
    PRUNING = "Pruning"

    @property
    def is_retired(self) -> bool:
        return self in (RevisionState.RETAINED, RevisionState.PRUNING)


class Revision(Model):
    """One backend pool behind a public name."""

    name: str
    number: int
    state: RevisionState
    is_marked: bool = False
    # The wanted size, which is stored nowhere else. None while it serves undisturbed, at whatever
    # size its backend shows.
    size: Size | None = None
    differences: list[Edit] = []  # From the revision that took its place, for GET in a rollback.
    retired_at: Time | None = None  # None if it never served, so rollback does not return to it.
    has_served: bool = True  # False until it first becomes Active.
    prune_at: Time | None = None  # With no operation, while a rollback or the like is in its way.
    prune_operation: str | None = None

    @property
    def is_unowned(self) -> bool:
        """Outside a rollout: it was about to be removed, and no prune will now do that."""
        return self.state is RevisionState.PRUNING and self.prune_at is None


class RecordedRevision(Revision):
    """One that a replacement with `maxSurge` has deleted, and that a rollback makes again."""

    settings: Json
    surge: int  # For the way back: as many of its machines as fit in the room that the move took.


class PoolRecord(Record):
    TYPE = "pool"

    revisions: list[Revision] = []  # Empty for a pool that has only ever had its own name.
    last_revision: int = 1
    last_rollout: RolloutSettings | None = None
    removed: RecordedRevision | None = None  # By the move that made the Active revision serve.
    has_gone_back: bool = False  # Its last change is undone, so a rollback has nothing to do.
    lost_nodes: list[str] = []  # Machines that we have seen lose their Node. They may still run.
    deleting: str | None = None  # A DELETE that has yet to pass its checks, and join the queue.
    revision_of: str | None = None  # This name is reserved for a hidden revision of that pool.
    kubernetes_uid: str | None = None  # Of kube-system, where its latest rollout began.

    @staticmethod
    def id_of(name: str) -> str:
        return f"pool:{name.lower()}"

    @classmethod
    def blank(cls, cluster_id: str, name: str) -> "PoolRecord":
        partition = cluster_id.lower()
        return cls(id=cls.id_of(name), partition=partition, cluster_id=cluster_id, name=name)

    @property
    def is_in_use(self) -> bool:
        has_work = self.queue or self.deleting
        return bool(self.observed or has_work or self.revisions or self.revision_of)

    def stored(self) -> Json:
        # A pool that is gone is remembered only while its DELETE could still be sent again.
        ttl = -1 if self.is_in_use else 2 * int(REPEAT_WINDOW.total_seconds())
        return super().stored() | {"ttl": ttl}

    def revision(self, number: int | None) -> Revision | None:
        return next((revision for revision in self.revisions if revision.number == number), None)

    def to_remake(self, number: int | None) -> RecordedRevision | None:
        """That revision, if only its settings are left."""
        removed = self.removed
        return (
            removed if removed and removed.number == number and not self.revision(number) else None
        )

    def edit_revision(self, number: int, **values: object) -> None:
        self.revisions = [
            revision.model_copy(update=values) if revision.number == number else revision
            for revision in self.revisions
        ]

    def forget_prune(self, operation: str) -> None:
        """Its revision is then kept until someone asks for a prune."""
        for revision in self.revisions:
            if revision.prune_operation == operation:
                revision.prune_operation = revision.prune_at = None

    def note_lost_node(self, machine: str) -> None:
        self.lost_nodes = list(dict.fromkeys([*self.lost_nodes, machine]))[-MAX_LOST_NODES:]

    def forget_history(self) -> None:
        """A later pool of this name inherits nothing."""
        self.kept, self.system_data, self.last_rollout, self.removed = {}, None, None, None
        self.last_revision, self.kubernetes_uid, self.has_gone_back = 1, None, False
        self.lost_nodes = []

    def target_of(self, revision: Revision) -> BackendPool:
        mark = Mark(pool=self.name.lower(), revision=revision.number)
        return BackendPool(revision.name, mark, revision.is_marked)

    @property
    def is_retired(self) -> bool:
        """No revision serves, so the pool is only waiting for a prune or a rollback."""
        return bool(self.revisions) and all(r.state.is_retired for r in self.revisions)

    @property
    def active_revision(self) -> Revision:
        """Of a retired pool, the one that served last."""
        if self.is_retired:
            return max(self.revisions, key=lambda r: (bool(r.retired_at), r.retired_at, r.number))
        active = (r for r in self.revisions if r.state is RevisionState.ACTIVE)
        return next(active, Revision(name=self.name.lower(), number=1, state=RevisionState.ACTIVE))

    @property
    def every_revision(self) -> list[Revision]:
        """Also of a pool that has only ever had its own name."""
        return self.revisions or [self.active_revision]

    def want_size(self, size: Size | None) -> None:
        """Of the Active revision, for as long as an operation disturbs it."""
        if size:
            self.revisions = self.every_revision
        self.active_revision.size = size
        if size is None and self.last_revision == 1:
            self.revisions = []  # An ordinary pool again.

    def raise_size(self, size: Size) -> None:
        """An increase holds whichever revision serves in the end."""
        for revision in self.revisions:
            if revision.size and not revision.state.is_retired:
                revision.size = revision.size.at_least(size)

    def take_over(self, handover: Handover) -> None:
        for name, attempt in handover.attempts.items():
            self.attempts[name or self.active.name] = attempt
        if handover.size:
            self.raise_size(handover.size)

    @property
    def is_mid_move(self) -> bool:
        """Whether the Active revision may be cordoned, or have its autoscaler off."""
        return bool(self.revisions and self.active_revision.size) and not self.is_retired

    @property
    def has_loose_ends(self) -> bool:
        """Whether a rollout is under way, or has been left where it stood."""
        are_left = (r.state is RevisionState.INCOMING or r.is_unowned for r in self.revisions)
        return self.is_mid_move or any(are_left)

    @property
    def active(self) -> BackendPool:
        """The backend pool that callers see under the public name."""
        return (
            self.target_of(self.active_revision)
            if self.revisions
            else BackendPool(self.name.lower())
        )


def foreign_pools(record: PoolRecord, pools: Sequence[Observed]) -> Iterator[Finding]:
    public_name = record.name.lower()
    known = {revision.name: record.target_of(revision) for revision in record.revisions}
    for live in pools:
        name = live.name.lower()
        if name in known and not known[name].disowns(live):
            continue
        if live.mark and live.mark.pool == public_name:
            code, what = (
                "UnknownRevision",
                f"is marked as a revision of {public_name}, unknown to us",
            )
        elif name in known or (name == public_name and known):
            code, what = (
                "ForeignPool",
                f"was made outside Poolwright, and is not part of {public_name}",
            )
        else:
            continue
        message = (
            f"The backend's pool {name} {what}. It is left alone, and may be serving pods: "
            "look before you delete it."
        )
        yield Finding(code=code, object=f"Pool {name}", message=message)


def foreign_to_any(records: Iterable[PoolRecord], pools: Sequence[Observed]) -> list[Finding]:
    """While an operation is open, its record may be a step behind the backend."""
    owners = {live.mark.pool for live in pools if live.mark}
    by_name = {name: PoolRecord.blank("", name) for name in sorted(owners)}  # Should it be lost.
    by_name |= {record.name.lower(): record for record in records}
    idle = (r for name, r in by_name.items() if (r.revisions or name in owners) and not r.queue)
    return [each for record in idle for each in foreign_pools(record, pools)]


def lost_revisions(pools: Sequence[Observed], name: str) -> Problem | None:
    """For a pool of which there is no record."""
    if not (lost := [live.name for live in pools if live.mark and live.mark.pool == name.lower()]):
        return None
    message = (
        f"The backend has {', '.join(lost)}, marked as {name}'s, but this deployment has no record "
        f"of {name}. POST its adopt (poolwright pools adopt {name}) to rebuild the record, or "
        "release each of them to make it an ordinary pool."
    )
    return Problem(code="UnknownRevision", message=message, target=name)
