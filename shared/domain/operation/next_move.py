"""The one decision behind every backend write: send, wait, or finish.

A provider reports a `Comparison`: the pool as it is, and the write that it still lacks. With the
stored `Attempt`, that is all that `next_move` knows, so a step can be repeated after a crash at
any point.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from shared.domain.model import Json, Model, Time
from shared.domain.operation.outcomes import Finish, Wait, WaitCode, failed, succeeded
from shared.domain.pace import SHOWS_WITHIN
from shared.domain.pool.backend import Observed, State
from shared.domain.problems import Problem

REPAIR = "repair"  # The verb of a write that changes nothing, sent to a Failed pool.
STOP = "stop"  # Of one that takes every machine away.
RESTATE = "restatement"  # Of one that only proves no earlier write to be still unseen.


@dataclass(frozen=True, slots=True)
class Write:
    verb: str  # Tells the writes of one goal apart, such as "update" and then "upgrade".
    method: str
    path: str
    body: Json | None = None
    headers: dict[str, str] = field(default_factory=dict)
    lacking: str = ""  # What the backend does not show yet, for messages.
    preempts: bool = False  # The backend takes it even while the pool is busy.
    may_remove: bool = False  # It names no machine, but the backend may take some.
    note: str = ""  # For the provider to read back from the attempt.


class Attempt(Model):
    """The latest write to one backend pool, kept on the pool's record. Only `converge` changes it.

    It is saved before the write is sent, and gains a handle when the backend has accepted that.
    """

    operation: str = ""  # That it was sent for.
    goal: str | None = None  # Its digest. None in one of format 2, which is for the present goal.
    do: Literal["apply", "remove", "act"] = "apply"
    verb: str
    note: str = ""
    may_remove: bool = False
    doubt_until: Time  # Without a handle, the write may still land until then.
    handle: str | None = None
    ended_at: Time | None = None  # When the handle had nothing more to report.
    confirmed: bool = False  # The handle reported success, or the pool has shown the goal.
    # Another goal's write, which may yet show. It gets its place back if this one is never taken.
    displaced: "Attempt | None" = None

    @property
    def was_taken(self) -> bool:
        """Until it is, each step may send the write again, and must check afresh that it may."""
        return bool(self.handle or self.confirmed)

    @property
    def is_unseen_repair(self) -> bool:
        """Only its handle can tell that it is over: the pool may have recovered just before it."""
        return self.verb == REPAIR and self.handle is not None and not self.confirmed

    def in_doubt(self, now: datetime) -> bool:
        return self.handle is None and now < self.doubt_until

    def is_under_way(self, now: datetime) -> bool:
        """A write that the backend only answered with an error is not."""
        return self.was_taken or self.in_doubt(now)

    def is_stale(self, now: datetime) -> bool:
        return now >= self.doubt_until + SHOWS_WITHIN


@dataclass(frozen=True, slots=True)
class Comparison:
    live: Observed | None
    write: Write | None  # None when the backend shows what was asked for.
    adopt: str | None = None  # The handle of that very write, found already under way.


def needs_repair(live: Observed, attempt: Attempt | None) -> bool:
    untried = attempt is None or (attempt.verb == REPAIR and attempt.handle is None)
    return live.state is State.FAILED and untried


def next_move(
    comparison: Comparison, attempt: Attempt | None, now: datetime, grace: timedelta
) -> Write | Wait | Finish:
    """`grace` is how long a backend may go on showing the old state after a write has ended."""
    live, write = comparison.live, comparison.write
    shows_nothing = attempt and (attempt.verb == RESTATE or attempt.is_unseen_repair)
    if write is None and attempt and shows_nothing and now < attempt.doubt_until:
        return Wait("Waiting for the backend to work through a write that changes nothing.")
    if write is None:
        return succeeded() if live is None else _settle(live)
    if attempt and attempt.verb == write.verb:
        if attempt.handle:
            return _await_effect(live, write, attempt, now, grace)
        if attempt.in_doubt(now):
            reason = f"The reply to our {write.verb} was lost; waiting to see if it lands."
            return Wait(reason, code=WaitCode.LOST_REPLY)
        if write.verb == RESTATE:  # No read can tell whether it was taken, so time must prove it.
            reason = "An earlier write went unanswered; waiting until it can no longer show."
            return succeeded() if attempt.is_stale(now) else Wait(reason, code=WaitCode.LOST_REPLY)
    elif attempt and live and live.state is not State.READY:
        return _settle(live)  # Our previous write must end before the next one starts.
    if live and (live.state is State.DELETING or (live.state is State.BUSY and not write.preempts)):
        return await_idle(live)
    return write


def await_idle(live: Observed) -> Wait:
    reason = f"{live.name} is busy in the backend ({live.detail})."
    return Wait(reason, progress=live.detail, code=WaitCode.BACKEND_BUSY)


def _settle(live: Observed) -> Wait | Finish:
    if live.state is State.READY:
        return succeeded()
    if live.state is State.FAILED:
        return _failure_of(live)
    return Wait(f"Waiting for {live.name} to settle ({live.detail}).", progress=live.detail)


def _await_effect(
    live: Observed | None, write: Write, attempt: Attempt, now: datetime, grace: timedelta
) -> Wait | Finish:
    """The backend took our write, but does not show it. It is never sent again."""
    if attempt.ended_at and now >= attempt.ended_at + grace:
        if live is None:
            message = "The backend accepted the pool, but no longer has it."
            return failed(Problem(code="ResourceNotFound", message=message))
        if live.state is State.FAILED:
            return _failure_of(live)
        # An update may show late, but a pool that was not there before has no old state to show.
        if (attempt.confirmed or attempt.verb == "create") and live.state is State.READY:
            message = f"The backend finished the {write.verb}, but does not show {write.lacking}."
            return failed(Problem(code="ChangeNotApplied", message=message))
    detail = live.detail if live else "not listed yet"
    reason = f"The backend accepted the {write.verb}; waiting for {write.lacking} ({detail})."
    return Wait(reason, progress=detail)


def _failure_of(live: Observed) -> Finish:
    message = f"The backend reports {live.name} as {live.detail}."
    return failed(live.error or Problem(code="ProvisioningFailed", message=message))
