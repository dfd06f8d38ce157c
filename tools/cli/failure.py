"""How a command ends when it did not do what was asked."""

import shlex
from collections.abc import Sequence
from enum import IntEnum


class Exit(IntEnum):
    FAILED = 1
    USAGE = 2
    BLOCKED = 3
    DRIFT = 4
    INTERRUPTED = 130


EXITS = {"RolloutBlocked": Exit.BLOCKED, "PlanOutdated": Exit.DRIFT}  # By the API's error code.


def as_flags(consent: Sequence[str]) -> str:
    flags = shlex.join(word for entry in dict.fromkeys(consent) for word in ("--accept", entry))
    return f" To go ahead all the same, add {flags}" if flags else ""


class Failure(Exception):
    """Its text is shown as one line."""

    def __init__(self, message: str, exit: Exit = Exit.FAILED) -> None:
        super().__init__(message)
        self.exit = exit


class Misuse(Failure):
    def __init__(self, message: str) -> None:
        super().__init__(message, Exit.USAGE)


class Refusal(Failure):
    """The API answered with an error."""

    def __init__(
        self,
        status: int,
        code: str | None,
        message: str,
        retry_after: float | None,
        target: str | None = None,
    ) -> None:
        super().__init__(message, EXITS.get(code or "", Exit.FAILED))
        self.status = status
        self.code = code
        self.retry_after = retry_after
        self.target = target


class NoAnswer(Failure):
    def __init__(self, message: str, *, was_sent: bool) -> None:
        super().__init__(message)
        self.was_sent = was_sent


class SignInFailed(Failure):
    """No token could be had, so nothing was sent."""
