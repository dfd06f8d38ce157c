"""How a step ends: the operation waits, or it is over. The manual explains each wait's code."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from shared.domain.model import Model
from shared.domain.problems import Problem


class WaitCode(StrEnum):
    """Callers, logs and alerts rely on these names."""

    WORKER = "Worker"
    QUEUED = "Queued"
    JOINED = "Joined"
    DRAIN_TURN = "DrainTurn"
    WINDOW = "Window"
    RETAINED = "Retained"
    PAUSED = "Paused"
    CANARY = "Canary"
    FAILURE = "Failure"
    FAULT = "Fault"

    BACKEND_WORKING = "BackendWorking"
    BACKEND_BUSY = "BackendBusy"
    BACKEND_THROTTLED = "BackendThrottled"
    BACKEND_UNAVAILABLE = "BackendUnavailable"
    LOST_REPLY = "LostReply"
    REMOVAL_UNDER_WAY = "RemovalUnderWay"

    KUBERNETES_UNAVAILABLE = "KubernetesUnavailable"
    WRONG_CLUSTER = "WrongCluster"
    NODES_NOT_READY = "NodesNotReady"
    NO_ROOM = "NoRoom"

    DRAINING = "Draining"
    DISRUPTION_BUDGET = "DisruptionBudget"
    EVICTION_REFUSED = "EvictionRefused"
    UNMANAGED_POD = "UnmanagedPod"
    WORKLOAD_NOT_READY = "WorkloadNotReady"
    DOWNTIME = "Downtime"
    UNFINISHED_WORK = "UnfinishedWork"
    SOAK = "Soak"
    GATE = "Gate"

    POD_REMAINS = "PodRemains"
    VOLUME_ATTACHED = "VolumeAttached"
    LOAD_BALANCER = "LoadBalancer"
    NODE_MISSING = "NodeMissing"
    POOL_NEEDED = "PoolNeeded"

    APPROVAL = "Approval"
    TARGETS = "Targets"
    TARGET_PAUSED = "TargetPaused"


class WaitClock(Enum):
    """What ends a wait that has no `Limit` of its own."""

    DEADLINE = auto()  # Two hours without progress.
    DRAIN = auto()  # The drain's own timeouts, which it keeps by workload, or a gate's.
    CHOSEN = auto()  # Nothing: a person or a schedule chose it, so it may last for ever.


@dataclass(frozen=True, slots=True)
class Obstacle:
    code: WaitCode
    reason: str  # One sentence that names what is in the way.


class Status(StrEnum):
    SCHEDULED = "Scheduled"
    ACCEPTED = "Accepted"
    IN_PROGRESS = "InProgress"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELED = "Canceled"

    @property
    def is_terminal(self) -> bool:
        return self in (Status.SUCCEEDED, Status.FAILED, Status.CANCELED)


@dataclass(frozen=True, slots=True)
class Cause:
    """Ties a log record to the backend's own logs."""

    code: str
    request_id: str | None = None
    throttled: bool = False


@dataclass(frozen=True, slots=True)
class Finish:
    status: Status
    error: Problem | None = None
    cause: Cause | None = None
    rolls_back: bool = False  # Undo the work, even where a failure would pause for a person.


class Ending(Model):
    """A `Finish` that is stored, since something must happen first."""

    status: Status
    error: Problem | None = None

    @classmethod
    def of(cls, finish: Finish) -> "Ending":
        return cls(status=finish.status, error=finish.error)

    @property
    def finish(self) -> Finish:
        return Finish(self.status, self.error)


@dataclass(frozen=True, slots=True)
class Limit:
    """A wait's own clock. It counts from the phase's first such wait, or from a `resume`."""

    seconds: float
    then: Finish | None = None  # None pauses the operation.


@dataclass(frozen=True, slots=True)
class Wait:
    reason: str  # One sentence that names what is in the way.
    progress: str | None = None  # Any change of this value restarts the deadline's clock.
    seconds: float | None = None  # Until the next step; None is the next poll.
    cause: Cause | None = None
    code: WaitCode = WaitCode.BACKEND_WORKING  # The default is for a provider's `track`.
    clock: WaitClock | Limit = WaitClock.DEADLINE


Outcome = Wait | Finish

GO_ON = Wait("Waiting for a worker to take the next step.", seconds=0, code=WaitCode.WORKER)
LOST_REPLY = Wait(
    "Waiting for a write whose reply was lost to land or lapse.", code=WaitCode.LOST_REPLY
)


def succeeded() -> Finish:
    return Finish(Status.SUCCEEDED)


def failed(error: Problem, cause: Cause | None = None) -> Finish:
    return Finish(Status.FAILED, error, cause)


def canceled(message: str) -> Finish:
    return Finish(Status.CANCELED, Problem(code="Canceled", message=message))
