"""One try at a target becomes one operation, or one reason for none, however many workers make it.

A fleet rollout cannot share a commit with a cluster's partition, so `TargetStart` decides there.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from shared.domain.callers import Caller, SignIn
from shared.domain.fleet.rollout import Ending, FleetOrder, FleetRollout, FleetTarget, TargetStart
from shared.domain.fleet.roster import Stage
from shared.domain.ids import ClusterId
from shared.domain.operation.document import FleetLink, Kind, Operation
from shared.domain.operation.outcomes import Wait, WaitCode
from shared.domain.pace import REMIND_EVERY
from shared.domain.pool.backend import State
from shared.domain.pool.edits import value_at
from shared.domain.problems import Rejected
from shared.engine.accept import Acceptance, Request, accept
from shared.engine.catalog import Catalog
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.services import Services, cluster_of
from shared.engine.transaction import Transaction, transact
from shared.engine.views import View
from shared.providers.errors import Refused
from shared.providers.protocol import Cluster

STOPPED = "ClusterStopped"


@dataclass(frozen=True, slots=True)
class Paused:
    """A wait that only a person can end."""

    code: WaitCode
    reason: str
    seconds: float = REMIND_EVERY.total_seconds()


Result = Ending | Wait | Paused


@dataclass(frozen=True, slots=True)
class Job:
    """What a target's step works with."""

    services: Services
    catalog: Catalog
    kubernetes: KubernetesAccess
    sign_in: Callable[[], SignIn]
    fleet: FleetRollout
    order: FleetOrder
    target: FleetTarget
    stage: Stage

    @property
    def now(self) -> datetime:
        return self.services.clock()

    @property
    def cluster(self) -> ClusterId:
        return ClusterId.parse(self.target.cluster_id)

    def authorised_caller(self) -> Caller:
        """By the grants as they are now, and the groups that the caller had when they asked."""
        caller = self.sign_in().with_current_grants(self.fleet.actor.without_grants)
        if not caller.may("Reader" if self.fleet.plan_only else "Operator", str(self.cluster)):
            message = f"{caller.name} ({caller.id}) no longer has the role for this cluster."
            raise Rejected(403, "AuthorizationFailed", message)
        return caller


# Queues the operation, or sets the start's `ending`.
Choose = Callable[[Job, Acceptance, TargetStart], Awaitable[Operation | None]]


class _Decided(Exception):
    """Another worker has made this try."""


class Later(Exception):
    """The try cannot be made yet. Its text says why."""


async def earlier_start(job: Job) -> TargetStart | None:
    blank = _blank(job)
    return await job.services.store.read(TargetStart, blank.partition, blank.id)


async def start(job: Job, choose: Choose) -> TargetStart:
    """Raises `Later` or a `BackendError` if it has decided nothing."""
    fleet, target, is_undo = job.fleet, job.target, job.stage is Stage.UNDOING
    link = FleetLink(
        name=fleet.name,
        target=target.number,
        requester_id=fleet.requester_id,
        is_undo=is_undo,
        is_approved=fleet.is_approved,
        holds_prune=fleet.retain_until_end and not is_undo,
    )

    async def decide(acceptance: Acceptance) -> Operation | None:
        begun = _blank(job)
        if await acceptance.transaction.find(TargetStart, begun.id):
            raise _Decided
        if acceptance.failure:  # What it changes must be known, to be undone.
            raise acceptance.failure
        if operation := await choose(job, acceptance, begun):
            begun.operation = operation.id
        acceptance.transaction.put(begun)
        return operation

    try:
        caller = job.authorised_caller()
        await running_cluster(job)
        request = Request(
            caller=caller,
            cluster=job.cluster,
            pool=target.pool,
            correlation_id=fleet.correlation_id,
            method="POST" if job.order.action else "PATCH",
            reason=fleet.actor.reason,
            accept=fleet.accept,
            fleet=link,
            operation_id=target.operation_id(fleet),
        )
        with suppress(_Decided):
            await accept(job.services, job.catalog, request, decide, reread=True)
    except (Rejected, Refused) as refusal:
        return await settle(job, ending_of(refusal))
    if (begun := await earlier_start(job)) is None:
        raise Later("Waiting for the store to show how the target started.")
    return begun


async def settle(job: Job, ending: Ending) -> TargetStart:
    """End the try with no operation, unless it already has one."""

    async def change(transaction: Transaction) -> TargetStart:
        begun = _blank(job)
        if earlier := await transaction.find(TargetStart, begun.id):
            return earlier
        begun.ending = ending
        transaction.put(begun)
        return begun

    return await transact(job.services, job.cluster.key, change)


async def running_cluster(job: Job) -> Cluster:
    """Only a fresh reading counts against it: a retry often follows the cluster's start."""
    for force in (False, True):
        cluster = cluster_of(await job.catalog.cluster(job.cluster, force=force))
        if not is_stopped(cluster):
            return cluster
    raise Rejected(409, STOPPED, "The cluster is stopped. Start it, and retry.")


def is_stopped(cluster: Cluster) -> bool:
    return bool(value_at(cluster.observed.body, ("properties", "powerState", "code")) == "Stopped")


def why_gone(view: View) -> str | None:
    """Someone has taken the pool out of service, or is doing so."""
    live = view.record.observed
    if view.shown is None:
        return "The pool has been deleted."
    if view.open(Kind.DELETE) or (live and live.state is State.DELETING):
        return "The pool is being deleted."
    if view.open(Kind.RETIRE):
        return "The pool is being retired."
    return "The pool is retired." if view.pool.is_retired else None


def require_present(view: View) -> None:
    if why := why_gone(view):
        raise Rejected(404, "PoolGone", why)


def ending_of(refusal: Rejected | Refused) -> Ending:
    problem = refusal.problem
    if isinstance(refusal, Rejected) and refusal.status in (429, 503):
        raise Later(problem.message)
    is_absent = isinstance(refusal, Rejected) and refusal.status == 404
    is_skipped = is_absent or problem.code == STOPPED
    stage = Stage.SKIPPED if is_skipped else Stage.FAILED
    return Ending(stage=stage, error=problem, is_left_alone=is_absent)


def _blank(job: Job) -> TargetStart:
    return TargetStart(id=f"start:{job.target.operation_id(job.fleet)}", partition=job.cluster.key)
