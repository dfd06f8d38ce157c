"""What has been read of each gate, and what those readings mean together. All of it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Literal

from pydantic import Field

from shared.domain.gate.definition import Gate
from shared.domain.model import Model, Time
from shared.domain.problems import Problem

MOST_POINTS = 120  # Of one gate's history,
MOST_POINTS_IN_ALL = 360  # and of them all.
LEAST_INTERVAL = timedelta(seconds=1)  # Or a gate could flood its endpoint, and the store.
NOT_YET_FOR = timedelta(days=1)

State = Literal["Passing", "Failing", "NoAnswer"]


class Answer(Enum):
    PASS = auto()
    FAIL = auto()
    NOT_YET = auto()  # A webhook's 202.
    NONE = auto()
    BAD_QUERY = auto()


@dataclass(frozen=True, slots=True)
class Reading:
    answer: Answer
    message: str
    value: float | None = None  # Always finite.

    @property
    def state(self) -> State:
        if self.answer is Answer.PASS:
            return "Passing"
        return "Failing" if self.answer is Answer.FAIL else "NoAnswer"


class GatePoint(Model):
    time: Time
    state: State
    value: float | None


class GateView(Model):
    name: str
    state: State
    value: float | None = Field(description="Of the sample that is worst against the bounds.")
    time: Time = Field(description="When the latest reading began.")
    message: str
    min: float | None = None
    max: float | None = None
    history: list[GatePoint] = Field([], description="The latest readings, oldest first.")

    @classmethod
    def of(cls, gate: Gate, reading: Reading, time: datetime) -> "GateView":
        bounds = gate.prometheus
        return cls(
            name=gate.name,
            state=reading.state,
            value=reading.value,
            time=time,
            message=reading.message,
            min=bounds.min if bounds else None,
            max=bounds.max if bounds else None,
        )


class GateRecord(Model):
    latest: GateView
    batch: int  # That it was asked about.
    due_at: Time | None = None  # None is now.
    failures: int = 0  # In a row. No answer neither adds to them nor ends them.
    has_failed: bool = False  # And not passed since. It outlives a `resume`, unlike the count.
    is_bad_query: bool = False
    silent_since: Time | None = None
    not_yet_since: Time | None = None

    def says(self, verb: str) -> str:
        return f"Gate {self.latest.name} {verb}: {self.latest.message}"


@dataclass(frozen=True, slots=True)
class Failed:
    problem: Problem


@dataclass(frozen=True, slots=True)
class Unanswered:
    """For longer than is allowed. A person must look."""

    reason: str


@dataclass(frozen=True, slots=True)
class Held:
    reason: str


Verdict = Failed | Unanswered | Held


class GateState(Model):
    batch: int = 0  # How many have begun. Until the first, the stage is `Before`.
    target: str | None = None  # The backend pool that is to be made, or was changed in place.
    soak_until: Time | None = None  # Of a change in place, once the backend has made it.
    records: dict[str, GateRecord] = {}

    def views(self) -> list[GateView]:
        return [record.latest for record in self.records.values()]

    def due(self, gates: Sequence[Gate], now: datetime, since: datetime | None) -> list[Gate]:
        """With `since`, also those that were last read before then, or of another batch."""

        def is_due(record: GateRecord | None) -> bool:
            if record is None or record.due_at is None or record.due_at <= now:
                return True
            return since is not None and not self._is_fresh(record, since)

        return [gate for gate in gates if is_due(self.records.get(gate.name))]

    def seconds_until_due(self, now: datetime) -> float:
        times = (record.due_at or now for record in self.records.values())
        return max(0, (min(times, default=now) - now).total_seconds())

    def keep_only(self, gates: Sequence[Gate]) -> None:
        """A policy may have changed."""
        self.records = {g.name: self.records[g.name] for g in gates if g.name in self.records}

    def record(self, gate: Gate, reading: Reading, began: datetime, now: datetime) -> None:
        view, answer = GateView.of(gate, reading, began), reading.answer
        record = self.records.setdefault(gate.name, GateRecord(latest=view, batch=self.batch))
        point = GatePoint(time=began, state=view.state, value=view.value)
        most = min(MOST_POINTS, MOST_POINTS_IN_ALL // len(self.records))
        view.history = [*record.latest.history, point][-most:]
        record.latest, record.batch = view, self.batch
        record.due_at = now + max(LEAST_INTERVAL, timedelta(seconds=gate.interval_seconds))
        record.is_bad_query = answer is Answer.BAD_QUERY
        is_silent = answer in (Answer.NONE, Answer.BAD_QUERY)
        record.silent_since = (record.silent_since or began) if is_silent else None
        if answer is Answer.NOT_YET:
            record.not_yet_since = record.not_yet_since or began
        elif not is_silent:
            record.not_yet_since, record.has_failed = None, answer is Answer.FAIL
            record.failures = record.failures + 1 if record.has_failed else 0

    def resume(self) -> None:
        """Every count and clock starts again, from a new reading."""
        for record in self.records.values():
            record.due_at = record.silent_since = record.not_yet_since = None
            record.failures = 0

    def have_passed(self, gates: Sequence[Gate], since: datetime) -> bool:
        records = (self.records.get(gate.name) for gate in gates)
        return all(r and r.latest.state == "Passing" and self._is_fresh(r, since) for r in records)

    def verdict(
        self, gates: Sequence[Gate], now: datetime, patience: float, *, needs_pass: bool
    ) -> Verdict | None:
        """None if work may go on. Call it once each gate has been read."""
        records = [self.records[gate.name] for gate in gates]
        for gate, record in zip(gates, records, strict=True):
            if record.failures >= gate.failures:
                times = "" if record.failures == 1 else f" {record.failures} times in a row"
                message = record.says(f"failed{times}")
                return Failed(Problem(code="GateFailed", message=message, target=gate.name))
        for record in records:
            if record.silent_since and (now - record.silent_since).total_seconds() >= patience:
                return Unanswered(record.says(f"has had no answer for {patience:g} s"))
            if record.not_yet_since and now - record.not_yet_since >= NOT_YET_FOR:
                return Unanswered(record.says("has not decided in a day"))
        for record in records:
            if record.has_failed:
                return Held(record.says("has failed, and not passed since"))
        for record in records if needs_pass else ():
            if record.latest.state != "Passing":
                return Held(record.says("has yet to pass"))
        return None

    def _is_fresh(self, record: GateRecord, since: datetime) -> bool:
        return record.batch == self.batch and record.latest.time >= since
