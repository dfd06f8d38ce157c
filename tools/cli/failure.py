"""How a command ends when it did not do what was asked."""

from enum import IntEnum


class Exit(IntEnum):
    FAILED = 1
    USAGE = 2
    BLOCKED = 3
    DRIFT = 4
    INTERRUPTED = 130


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
        super().__init__(message)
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
