"""Faults that a test or a person can put between a client and the simulated backends."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import ConfigDict, with_config

from tools.simulator.foreign import ForeignReply
from tools.simulator.wire import Request


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Fault:
    method: str | None = None
    path: str = ""
    """A regular expression, searched for in the path without regard to case."""
    times: int | None = 1
    """How many requests it strikes; None is all of them."""
    status: int | None = None
    """Answer with this status instead of handling the request."""
    body: Any = None
    """Goes with `status`: text or bytes as they are, anything else as JSON."""
    foreign: ForeignReply | None = None
    """Answer as a gateway or proxy would, instead of handling the request."""
    handled: bool = False
    """With `status` or `foreign`: handle the request all the same, and replace only its answer."""
    headers: Mapping[str, str] | None = None
    """Added to the answer."""
    delay: float = 0.0
    """Seconds to wait before anything else."""
    drop: Literal["request", "reply"] | None = None
    """Cut the connection before, or after, the request is handled."""
    land_after: float | None = None
    """Cut the connection now, and handle the request this many seconds later."""
    before: Callable[[], object] | None = None
    """Called just before the request is handled."""

    def __post_init__(self) -> None:
        try:
            re.compile(self.path)
        except re.error as error:
            raise ValueError(f"path is not a regular expression: {error}") from error
        if self.times is not None and self.times < 1:
            raise ValueError("times must be at least 1")
        if self.status is not None and not 200 <= self.status <= 599:
            raise ValueError("status must be from 200 to 599")

    def matches(self, request: Request) -> bool:
        method = (self.method or request.method).upper()
        return method == request.method and bool(re.search(self.path, request.path, re.IGNORECASE))


class Faults:
    """The faults that are armed. Of those that match a request, the oldest strikes."""

    def __init__(self) -> None:
        self._armed: list[tuple[Fault, int]] = []

    def add(self, fault: Fault) -> None:
        self._armed.append((fault, 0))

    def clear(self) -> None:
        self._armed.clear()

    def take(self, request: Request) -> Fault | None:
        for index, (fault, strikes) in enumerate(self._armed):
            if fault.matches(request):
                self._armed[index] = (fault, strikes + 1)
                if strikes + 1 == fault.times:
                    del self._armed[index]
                return fault
        return None
