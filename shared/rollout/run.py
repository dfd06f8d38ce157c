"""One step of an operation that moves pods: its revisions, its cluster's nodes and its ways out."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from shared.domain.operation.document import Kind, Operation, Phase
from shared.domain.operation.outcomes import (
    GO_ON,
    Ending,
    Finish,
    Limit,
    Outcome,
    Wait,
    WaitCode,
    failed,
    succeeded,
)
from shared.domain.pool.backend import BackendPool, Observed, State
from shared.domain.pool.records import Revision
from shared.domain.problems import Problem, clip
from shared.domain.rollout.settings import RolloutSettings
from shared.domain.rollout.state import MachinesState, MoveState, RolloutState
from shared.engine import clocks
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.procedures import keep_fields
from shared.engine.step import Step
from shared.kubernetes.client import Kubernetes
from shared.kubernetes.errors import KubernetesUnavailable, WrongCluster
from shared.providers.protocol import Rules
from shared.rollout.inventory import Member, members, require_recorded_cluster
from shared.workloads.objects import Node

POOL_GONE = failed(Problem(code="ResourceNotFound", message="The backend has no such pool."))


@dataclass
class Run:
    step: Step
    access: KubernetesAccess
    has_checked_fit: bool = False  # In this very step.
    cluster_uid: str | None = None  # From just before this step's preflight read the cluster.
    _kubernetes: Kubernetes | None = field(default=None, init=False)
    _behind: tuple[list[str], list[Operation]] = field(default_factory=lambda: ([], []), init=False)

    @property
    def operation(self) -> Operation:
        return self.step.operation

    @property
    def state(self) -> RolloutState:
        assert self.operation.rollout
        return self.operation.rollout

    @property
    def settings(self) -> RolloutSettings:
        return self.state.settings if self.operation.rollout else self.operation.settings

    @property
    def move(self) -> MoveState:
        return self.state.move

    @property
    def machines(self) -> MachinesState:
        assert self.state.machines
        return self.state.machines

    @property
    def rules(self) -> Rules:
        return self.step.provider.rules

    @property
    def source(self) -> Revision:
        return self._revision(self.move.source)

    @property
    def target(self) -> Revision:
        return self._revision(self.move.target)

    @property
    def is_going_back(self) -> bool:
        """As a rollback, or to undo its own work."""
        return self.move.is_returning or self.state.undo is not None

    def backend_pool(self, revision: Revision) -> BackendPool:
        record = self.step.pool
        if record.revisions:
            return record.target_of(record.revision(revision.number) or revision)
        return BackendPool(revision.name, record.observed.mark if record.observed else None)

    async def read(self, pool: BackendPool) -> Observed | None:
        """None also when someone else's pool has taken the name."""
        live = await self.step.provider.backend.read_pool(self.step.cluster, pool.name)
        return None if live and pool.disowns(live) else live

    async def read_active(self) -> Observed | None:
        return await self.read(self.step.pool.active)

    async def read_staying(self, revision: Revision) -> Observed | None:
        """None also while the backend is deleting it."""
        live = await self.read(self.backend_pool(revision))
        return None if live and live.state is State.DELETING else live

    async def has_lost(self, revision: Revision) -> bool:
        return await self.read_staying(revision) is None

    async def members(self) -> list[Member]:
        """Of the Active revision."""
        step, nodes = self.step, await (await self.kubernetes()).nodes()
        return await members(step.provider, step.cluster, step.pool.active.name, nodes)

    async def queue(self) -> list[Operation]:
        """This operation, and those behind it."""
        operation, ids = self.operation, self.step.record.queue
        behind = ids[1:] if operation.id in ids[:1] else []
        if behind != self._behind[0]:
            read = partial(self.step.services.store.read, Operation, operation.partition)
            self._behind = behind, [each for id in behind if (each := await read(id))]
        return [operation, *self._behind[1]]

    def is_removing(self, pool: str) -> bool:
        """Whether the backend has our delete of the pool or of its machines, or may yet get it."""
        attempt = self.step.attempt_on(pool)
        return attempt is not None and attempt.do != "apply" and attempt.is_under_way(self.step.now)

    async def kubernetes(self) -> Kubernetes:
        """Never another cluster's than the one that the pool's revisions were made in."""
        if self._kubernetes is None:
            kubernetes = await self.access.of(self.step.cluster)

            async def confirm_cluster() -> None:
                await require_recorded_cluster(self.step.pool, kubernetes)

            await confirm_cluster()
            self._kubernetes = kubernetes.asking(self.step.confirm_lease, confirm_cluster)
        return self._kubernetes

    def await_kubernetes(self, error: KubernetesUnavailable) -> Wait:
        is_wrong = isinstance(error, WrongCluster)
        code = WaitCode.WRONG_CLUSTER if is_wrong else WaitCode.KUBERNETES_UNAVAILABLE
        return Wait(str(error), seconds=self.step.back_off(), code=code)

    def in_pool(self, name: str) -> Callable[[Node], bool]:
        label, value = self.rules.node_selector(self.step.cluster, name)
        return lambda node: node.labels.get(label) == value

    async def nodes_of(self, name: str) -> list[Node]:
        return list(filter(self.in_pool(name), await (await self.kubernetes()).nodes()))

    def enter(self, phase: Phase, message: str) -> None:
        self.operation.enter(self.step.now, phase, message)
        self.state.turn = None

    def go_in_place(self, why: str) -> Wait:
        """From here on it is a plain write."""
        self.enter(Phase.APPLYING, why)
        self.operation.rollout = None
        return GO_ON

    def conclude(self, ending: Finish | None = None) -> Finish:
        """Nothing is left to undo. If it has gone back, it ends with the reason for that."""
        ending = self.state.undo.finish if self.state.undo else ending or succeeded()
        if ending.error and self.move.original_removed and self.operation.kind is Kind.REPLACE:
            keep_fields(self.step)
            name = self.step.pool.active.name
            message = (
                f"{ending.error.message} The pool has stopped on its temporary revision, {name}."
            )
            ending = replace(
                ending, error=ending.error.model_copy(update={"message": clip(message)})
            )
        self.operation.ending = Ending.of(ending)
        return ending

    def note(self, message: str) -> None:
        self.operation.note(self.step.now, "note", message)

    def edit_revision(self, number: int, **values: object) -> None:
        self.step.edit_record(lambda record: record.edit_revision(number, **values))

    def await_window(self) -> Wait | None:
        """None if work may be started now. Going back never waits for a window."""
        if self.is_going_back or self.operation.controls.hurry:
            return None
        return clocks.await_window(self.step, self.settings.window)

    def unhealthy(self, code: WaitCode, problem: Problem) -> Outcome:
        """A health check has failed: do what `onFailure` says."""
        return self._undoing(problem) or self.step.pause(code, problem.message)

    def await_nodes(self, reason: str) -> Wait:
        """For `healthTimeoutSeconds`, and then as `onFailure` says."""
        seconds = self.settings.health_timeout_seconds
        problem = Problem(code="NodesNotReady", message=clip(f"After {seconds:g} s, {reason}"))
        limit = Limit(seconds, self._undoing(problem))
        return Wait(reason, code=WaitCode.NODES_NOT_READY, clock=limit)

    def _undoing(self, problem: Problem) -> Finish | None:
        """None where a person decides."""
        if self.is_going_back or self.settings.on_failure == "pause":
            return None
        return replace(failed(problem), rolls_back=True)

    def _revision(self, number: int | None) -> Revision:
        revision = self.step.pool.revision(number)
        assert revision, f"the record has no revision {number}"
        return revision
