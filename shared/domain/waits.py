"""Why an operation waits, and what ends the wait. The runbook says what to do about each code."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto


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
    UNFINISHED_WORK = "UnfinishedWork"
    SOAK = "Soak"
    GATE = "Gate"

    POD_REMAINS = "PodRemains"
    VOLUME_ATTACHED = "VolumeAttached"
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
