"""What a backend call can raise, each named for what the caller should do next."""

from shared.domain.operation.outcomes import Cause
from shared.domain.problems import Problem, clip


class BackendError(Exception):
    def __init__(
        self,
        code: str,
        message: str,
        *,
        status: int | None = None,
        target: str | None = None,
        request_id: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        self.problem = Problem(code=clip(code, 200), message=clip(message), target=target)
        super().__init__(str(self.problem))
        self.status = status
        self.cause = Cause(self.problem.code, request_id, throttled=status == 429)
        self.retry_after = retry_after


class Busy(BackendError):
    """Other work is in the way. Wait by reading, not by repeating the write."""


class PoolInError(Busy):
    """The pool takes no write until the backend has mended it, so the wait is a short one."""


class Throttled(BackendError):
    """Come back after `retry_after`."""


class Paced(Throttled):
    """Poolwright's own pacing held the call back. The backend never saw it."""


class Overtaken(BackendError):
    """Someone changed the resource first. Read it again, and decide again."""


class Transient(BackendError):
    """Back off. A write may have been applied, so look before sending it again."""


class Unreachable(Transient):
    """Nothing was sent."""


class Unanswered(Transient):
    """A write may land even later."""


class Foreign(Unanswered):
    """Something else answered, such as a gateway. It says nothing of the resource or the write."""


class Refused(BackendError):
    """No retry can help."""


class NotConfigured(Refused):
    """This deployment does not use that backend."""


Missed = dict[str, BackendError]  # By subscription, why its clusters are not in a list.
