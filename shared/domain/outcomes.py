"""How a step ends: the operation waits, or it is over."""

from dataclasses import dataclass
from enum import StrEnum

from shared.domain.problems import Problem
from shared.domain.waits import WaitClock, WaitCode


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
