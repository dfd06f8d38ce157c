"""What operations and fleet rollouts share: a status, events, and what each save is to make known.

Nothing is logged or told of until the commit that stores it, which `engine/transaction.py` makes.
"""

import logging
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from shared.domain.documents import Document
from shared.domain.model import Model, Time, timestamp
from shared.domain.notifications import Happening
from shared.domain.operation.outcomes import Cause, Finish, Status, WaitCode
from shared.domain.pace import REMIND_EVERY
from shared.domain.problems import Problem, clip

MAX_EVENTS = 50
ENDINGS: dict[Status, Happening] = {
    Status.SUCCEEDED: "succeeded",
    Status.FAILED: "failed",
    Status.CANCELED: "canceled",
}


class Event(Model):
    time: Time
    message: str


@dataclass(frozen=True, slots=True)
class LogEntry:
    name: str
    message: str
    level: int
    fields: dict[str, object]


class Stepped(Document):
    """A document that takes steps. `due_at` is set while it needs one."""

    due_at: Time | None = None
    waiting_for: str | None = None
    waiting_code: WaitCode | None = None
    reminded_at: Time | None = None
    error: Problem | None = None

    def is_due(self, now: datetime) -> bool:
        return self.due_at is not None and self.due_at <= now

    def is_reminder_due(self, now: datetime) -> bool:
        return self.reminded_at is None or now - self.reminded_at >= REMIND_EVERY


class Work(Stepped):
    """Something that a caller has asked for, and can follow."""

    requested_by: str
    correlation_id: str
    start_time: Time
    status: Status = Status.ACCEPTED
    events: list[Event] = []
    end_time: Time | None = None

    @property
    def is_paused(self) -> bool:
        raise NotImplementedError

    @property
    def about(self) -> dict[str, object]:
        """The members of its log records, so that the same alerts and queries cover both kinds."""
        return {
            "status": self.status,
            "paused": self.is_paused,
            "waitingCode": self.waiting_code,
            "caller": self.requested_by,
            "correlationId": self.correlation_id,
        }

    @cached_property  # Pydantic's private attributes slow every load, and every use.
    def untold(self) -> list[tuple[Happening, str]]:
        """What its next save is to notify people of, each with its reason."""
        return []

    @cached_property
    def unlogged(self) -> list[LogEntry]:
        return []

    def tell(self, happening: Happening, why: str = "") -> None:
        self.untold.append((happening, clip(why)))

    def note(self, now: datetime, name: str, message: str, cause: Cause | None = None) -> None:
        self.add_events([Event(time=now, message=clip(message))])
        level = logging.WARNING if name in ("paused", "stuck") else logging.INFO
        self._log(
            now, name, message, logging.ERROR if self.status is Status.FAILED else level, cause
        )

    def remind(self, now: datetime, name: str, message: str) -> None:
        """Warn now and then of a state that lasts, since an alert looks only at recent records."""
        if self.is_reminder_due(now):
            self.reminded_at = now
            self._log(now, name, message, logging.WARNING)

    def add_events(self, events: list[Event]) -> None:
        ordered = sorted([*self.events, *events], key=lambda event: event.time)
        self.events = ordered[:1] + ordered[1:][-(MAX_EVENTS - 1) :]  # The first says who asked.

    def finish(self, now: datetime, outcome: Finish) -> None:
        self.status, self.error, self.end_time = outcome.status, outcome.error, now
        self.waiting_for = self.waiting_code = None
        self.note(
            now, "finished", f"{outcome.status}. {outcome.error or ''}".strip(), outcome.cause
        )

    def mark_saved(self) -> list[LogEntry]:
        """Returns what is now to be logged."""
        entries = self.unlogged.copy()
        self.unlogged.clear()
        self.untold.clear()
        return entries

    def _log(
        self, now: datetime, name: str, message: str, level: int, cause: Cause | None = None
    ) -> None:
        fields = self.about | {"time": timestamp(now)}
        if cause:
            fields |= {"backendCode": cause.code, "backendRequestId": cause.request_id}
        if cause and cause.throttled:
            fields["throttled"] = True
        if self.status.is_terminal and self.error:
            fields["errorCode"] = self.error.code
        self.unlogged.append(LogEntry(name, clip(message), level, fields))
