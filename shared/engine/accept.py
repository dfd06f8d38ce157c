"""What every write goes through: find the resource, spot a repeat, and store the operation.

Nothing here writes to a backend.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from shared.domain.callers import Caller
from shared.domain.ids import ClusterId
from shared.domain.operation.document import ALWAYS_DRAIN, FleetLink, Kind, Operation
from shared.domain.operation.goals import Goal
from shared.domain.operation.outcomes import Status
from shared.domain.operation.request import AcceptedRequest, with_reason
from shared.domain.pool.backend import Change, State
from shared.domain.pool.disturbance import Disturbance
from shared.domain.pool.records import ClusterRecord, LastWrite, PoolRecord, Record
from shared.domain.problems import Rejected, conflict, not_found
from shared.domain.rollout.consent import UNDRAINED, is_accepted, undrained
from shared.domain.rollout.plans import unused_members
from shared.domain.rollout.settings import RolloutSettings
from shared.engine.catalog import Catalog, briefly
from shared.engine.classify import judged_like
from shared.engine.policies import check_gates
from shared.engine.restating import differing_rollouts
from shared.engine.services import Services, cluster_of
from shared.engine.transaction import Transaction, read_latest, transact
from shared.engine.views import View
from shared.providers.errors import BackendError
from shared.store.protocol import Conflict

MAX_OPEN_OPERATIONS = 20
STALE_ETAG = "If-Match does not name the resource's current ETag. Read it again."


@dataclass(frozen=True, slots=True)
class Request:
    caller: Caller
    cluster: ClusterId
    pool: str | None
    correlation_id: str
    fingerprint: str | None = None  # Equal for a request that is sent again.
    if_match: tuple[str, ...] = ()
    if_none_match: tuple[str, ...] = ()
    method: str = "POST"
    reason: str | None = None
    accept: Sequence[str] = ()
    fleet: FleetLink | None = None
    operation_id: str | None = None  # For a fleet rollout, which derives it.


@dataclass(frozen=True, slots=True)
class Acceptance:
    """One try at accepting a request, against the resource as it is at that moment."""

    request: Request
    transaction: Transaction
    view: View
    failure: BackendError | None  # Why the backend could not be read, if it could not.

    @property
    def pool(self) -> PoolRecord:
        return self.view.pool

    def operation(
        self,
        kind: Kind,
        goal: Goal | None = None,
        *,
        changes: Sequence[Change] = (),
        rollout: RolloutSettings | None = None,
        is_increase: bool = False,
        joined: Sequence[Operation] = (),
        disturbance: Disturbance = Disturbance.NONE,
    ) -> Operation:
        """`rollout` is the member that the caller stated, if any."""
        request, now = self.request, self.transaction.now
        like = judged_like(kind, disturbance)
        judged_as = Kind.ROLLBACK if request.fleet and request.fleet.is_undo else like
        gates = check_gates(self.transaction.services, judged_as, self.view.resource_id, rollout)
        stated = rollout.model_dump(mode="json", exclude_unset=True) if rollout else None
        asked = AcceptedRequest(
            method=request.method,
            rollout=stated,
            reason=request.reason,
            accept=list(request.accept),
        )
        operation = Operation(
            id=request.operation_id or self.transaction.services.new_id(),
            partition=request.cluster.key,
            kind=kind,
            cluster_id=str(self.view.cluster.id),
            resource_id=self.view.resource_id,
            pool=request.pool and request.pool.lower(),
            requested_by=request.caller.name,
            requested_by_id=request.caller.id,
            fleet=request.fleet,
            is_increase=is_increase,
            correlation_id=request.correlation_id,
            start_time=now,
            goal=goal,
            request=asked.with_changes(changes),
            joined=[each.id for each in joined],
        )
        accepted = f"{kind} accepted from {request.caller.name}."
        operation.note(now, "accepted", with_reason(accepted, request.reason))
        unused = unused_members(like, rollout, is_increase=is_increase, is_gated=bool(gates))
        for warning in differing_rollouts(rollout, joined) if joined else unused:
            operation.warn(now, warning)
        if is_accepted(operation.accepted, UNDRAINED):
            draining = [each.id for each in joined if not is_accepted(each.accepted, UNDRAINED)]
            operation.warn(now, undrained(kind not in ALWAYS_DRAIN, joins=draining))
        return operation

    def repeating(self, first: Operation, rollout: RolloutSettings | None) -> Operation:
        """For an action that is asked for again, and is answered with the first one's operation."""
        for warning in differing_rollouts(rollout, [first]):
            first.warn(self.transaction.now, warning)
            if first.status is Status.IN_PROGRESS:  # Or its step would not keep the event.
                first.wake(self.transaction.now)
            self.transaction.put(first)
        return first

    def require_ours(self) -> None:
        record = self.pool
        if record.revision_of:
            message = f"{record.name} is a revision of {record.revision_of}: write to that pool."
            raise conflict(message, self.view.resource_id)
        if record.observed and record.observed.mark and not record.revisions:
            raise conflict(
                f"{record.name} is marked as a revision of {record.observed.mark.pool}, but this "
                "deployment has no record of it, so it is left alone. Adopt that pool to rebuild "
                "the record, or release this one to make it an ordinary pool.",
                self.view.resource_id,
            )

    def require_existing(self) -> None:
        if self.view.shown is None:
            raise self.failure or not_found(self.view.resource_id)

    def require_staying(self) -> None:
        self.view.require_staying()

    def require_not_vanishing(self) -> None:
        """Someone else is deleting it. A PUT would wait for that, and then make the pool again."""
        live = self.view.record.observed
        if live and live.state is State.DELETING and not self.view.queue:
            raise conflict("The pool is being deleted in its backend.", self.view.resource_id)

    def require_room(self) -> None:
        if len(self.view.queue) >= MAX_OPEN_OPERATIONS:
            message = (
                f"{self.view.record.name} already has {MAX_OPEN_OPERATIONS} open operations, "
                "which is the limit. Wait for one to end, or cancel one."
            )
            raise Rejected(429, "TooManyOpenOperations", message, self.view.resource_id)

    def require_preconditions(self) -> None:
        view, request = self.view, self.request
        current = {"*", view.etag} if view.shown is not None else set()
        if request.if_match and not current.intersection(request.if_match):
            if self.failure and view.shown is None:
                raise self.failure
            message = STALE_ETAG
        elif current.intersection(request.if_none_match):
            message = "If-None-Match forbids this write, as the resource exists."
        else:
            return
        raise Rejected(412, "PreconditionFailed", message, view.resource_id)


@dataclass(frozen=True, slots=True)
class Accepted:
    operation: Operation | None  # None when there was nothing to do.
    view: View


Decide = Callable[[Acceptance], Awaitable[Operation | None]]


async def accept(
    services: Services, catalog: Catalog, request: Request, decide: Decide, *, reread: bool = False
) -> Accepted:
    """`decide` validates, and queues an operation in the batch. `reread` distrusts the record."""
    cluster_record = await catalog.cluster(request.cluster)
    cluster, provider = cluster_of(cluster_record), services.provider_of(request.cluster)
    force = reread or bool(request.if_match)  # An ETag must not match a pool that has moved on.
    reading = await catalog.read_pool(cluster, request.pool, force=force) if request.pool else None
    if reading and request.if_match:
        await catalog.keep(reading)  # After a 412, the caller's next GET must show why.
    unlisted = None  # Why there is no telling whether an unknown pool has lost its record.
    if reading and request.method in ("PUT", "DELETE") and not reading.record.is_in_use:
        unlisted = reading.failure or await _look_for_marks(catalog, cluster_record, reading.record)
    seen: Record = reading.record if reading else cluster_record
    failure = reading.failure if reading else None

    async def find(transaction: Transaction) -> Record:
        """What was just seen in the backend, unless the record has moved on since."""
        stored = await transaction.find(type(seen), seen.id)
        return stored if stored and stored.etag != seen.etag else seen.duplicate()

    async def change(transaction: Transaction) -> Accepted:
        record = await find(transaction)
        view = View(provider, cluster, record, await transaction.queue_of(record))
        if first := record.repeated(request.caller, request.fingerprint, transaction.now):
            return Accepted(await transaction.get(Operation, first), view)
        record.name = request.pool or record.name
        creates = view.shown is None
        try:
            operation = await decide(Acceptance(request, transaction, view, failure))
        except Rejected:
            await _require_latest(services, record)
            raise
        if operation is None:
            if unlisted:
                raise unlisted
            await _require_latest(services, record)
            return Accepted(None, view)
        operation.may_be_lost |= unlisted is not None
        write = LastWrite(
            fingerprint=request.fingerprint, operation=operation.id, at=transaction.now
        )
        record.remember(request.caller, write, creates=creates)
        transaction.put(record)
        return Accepted(
            operation, View(provider, cluster, record, await transaction.queue_of(record))
        )

    return await transact(services, request.cluster.key, change, [seen])


async def _look_for_marks(
    catalog: Catalog, cluster: ClusterRecord, record: Record
) -> BackendError | None:
    """A backend that gives no list holds no write back: its operation looks instead."""
    try:
        await briefly(partial(catalog.require_no_lost_revision, cluster, record.name))
    except BackendError as error:
        return error
    return None


async def _require_latest(services: Services, record: Record) -> None:
    """An answer that stores nothing must not rest on a record from before the last write."""
    latest = await read_latest(services, type(record), record.partition, record.id)
    if latest and latest.etag != record.etag:
        raise Conflict(record.id)
