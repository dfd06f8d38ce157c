"""The orders that a fleet rollout takes. Each changes its document, and its own step obeys."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from shared.domain.callers import Caller
from shared.domain.fleet.rollout import Actor, FleetRollout
from shared.domain.fleet.roster import FAILURES, Stage
from shared.domain.fleet.schedule import begin_undo
from shared.domain.operation.outcomes import GO_ON, Status, WaitCode
from shared.domain.operation.request import with_reason
from shared.domain.problems import Problem, conflict, field_error, reject_fields
from shared.engine.approval import own_approval
from shared.engine.policies import policies_of
from shared.engine.services import Services

RETRIED = (*FAILURES, Stage.SKIPPED, Stage.SKIPPED_BY_CALLER, Stage.CANCELED)
SKIPPED = (*FAILURES, Stage.PENDING, Stage.SOAKING)
NO_TARGET = "is not a target of this fleet rollout"


@dataclass(frozen=True, slots=True)
class Given:
    services: Services
    caller: Caller
    reason: str | None
    ids: Sequence[str]  # Of every target.
    named: Sequence[str] | None = None
    wave: str | None = None

    def saying(self, done: str) -> str:
        return with_reason(f"{done} by {self.caller.name}.", self.reason)


Control = Callable[[FleetRollout, datetime, Given], None]


def pause(fleet: FleetRollout, now: datetime, given: Given) -> None:
    _require_open(fleet)
    if fleet.cancel:
        raise conflict("The fleet rollout is being canceled.")
    if fleet.paused_by_caller is None:
        fleet.paused_by_caller = given.saying("Paused")
        _wake_and_note(fleet, now)
        fleet.announce(now, "paused", fleet.paused_by_caller)


def resume(fleet: FleetRollout, now: datetime, given: Given) -> None:
    """No error if it is not paused: a `retry` or a `skip` may just have ended the pause."""
    _require_open(fleet)
    if fleet.is_paused:
        # Only whoever has been shown the failures can mean to go on in spite of them.
        if fleet.waiting_code is WaitCode.FAILURE:
            fleet.failures_tolerated = fleet.failures
        fleet.paused_by_caller = None
        _wake_and_note(fleet, now, "resumed", given.saying("Resumed"))


def approve(fleet: FleetRollout, now: datetime, given: Given) -> None:
    _require_open(fleet)
    index = next(
        (i for i, w in enumerate(fleet.waves) if fleet.roster.at(Stage.PENDING, wave=i)), 0
    )
    wave = fleet.waves[index]
    if fleet.waiting_code is not WaitCode.APPROVAL or wave.approved_by or not wave.approval:
        raise conflict("No wave is waiting for approval.")
    if given.wave and given.wave.lower() != wave.name.lower():
        raise conflict(f"It is wave {wave.name} that waits for approval, not {given.wave}.")
    if given.caller.id not in (fleet.requester_id, fleet.actor.id):
        fleet.is_approved = True
    elif any(each.second_approver for id in given.ids for each in policies_of(given.services, id)):
        raise own_approval(given.caller)
    wave.approved_by = given.caller.name
    _wake_and_note(fleet, now, "approved", given.saying(f"Wave {wave.name} approved"))


def cancel(fleet: FleetRollout, now: datetime, given: Given) -> None:
    _require_open(fleet)
    if fleet.cancel is None:
        fleet.cancel, fleet.paused_by_caller = given.saying("Canceled"), None
        if fleet.undo:
            fleet.undo.order = []
        _wake_and_note(fleet, now, "cancel", fleet.cancel)


def rollback(fleet: FleetRollout, now: datetime, given: Given) -> None:
    _require_real(fleet)
    if fleet.undo and not (fleet.status.is_terminal or fleet.cancel):
        return
    if fleet.status.is_terminal and not fleet.is_reversible:
        raise conflict("It has changed nothing that can be undone, so it stays as it ended.")
    # Once more, it takes up the targets that could not be undone.
    has_failed = fleet.undo is not None and fleet.undo.status is Status.FAILED
    fleet.actor = Actor.of(given.caller, given.reason)
    fleet.wake(now)
    begin_undo(fleet, now, given.saying("Rolled back"), for_failure=has_failed)
    _wake_and_note(fleet, now)


def retry(fleet: FleetRollout, now: datetime, given: Given) -> None:
    """Unless they are named, it leaves out those that a caller has skipped or canceled."""
    _require_real(fleet)
    if fleet.undo:
        raise conflict("It has been rolled back. To make the change again, start another.")
    if fleet.cancel and not fleet.status.is_terminal:
        raise conflict("The fleet rollout is being canceled. Wait for it to end.")
    numbers = _chosen(fleet, given, "retried", RETRIED, (*FAILURES, Stage.SKIPPED))
    fleet.roster.set(numbers, Stage.PENDING)
    for index in {fleet.roster.wave(number) for number in numbers}:
        fleet.waves[index].soak_until = fleet.waves[index].end_time = None
    fleet.cancel, fleet.retentions_started = None, None
    fleet.actor = Actor.of(given.caller, given.reason or fleet.actor.reason)
    if fleet.status.is_terminal:  # Its end has accounted for the others.
        fleet.failures_tolerated = fleet.failures
    fleet.failures_tolerated = min(fleet.failures_tolerated, fleet.failures)
    _wake_and_note(fleet, now, "retried", given.saying("Targets retried"))


def skip(fleet: FleetRollout, now: datetime, given: Given) -> None:
    _require_real(fleet)
    _require_open(fleet)
    if fleet.is_stopping:
        raise conflict("The fleet rollout is stopping, and starts nothing more.")
    numbers = _chosen(fleet, given, "skipped", SKIPPED, FAILURES)
    fleet.roster.set(numbers, Stage.SKIPPED_BY_CALLER)
    fleet.paused_targets = [number for number in fleet.paused_targets if number not in numbers]
    fleet.failures_tolerated = min(fleet.failures_tolerated, fleet.failures)
    _wake_and_note(fleet, now, "skipped", given.saying("Targets skipped"))


def _chosen(
    fleet: FleetRollout, given: Given, done: str, able: Sequence[Stage], usual: Sequence[Stage]
) -> list[int]:
    if given.named is None:
        if not (numbers := fleet.roster.at(*usual)):
            raise conflict("No target has failed. Name the targets that you mean.")
        return numbers
    numbers = _named(given.named, given.ids)
    for number in numbers:
        if (stage := fleet.roster.stage(number)) not in able:
            raise conflict(f"{given.ids[number]} is {stage.state}, so it cannot be {done}.")
    return numbers


def _named(words: Sequence[str], ids: Sequence[str]) -> list[int]:
    known = defaultdict[str, list[int]](list)
    for number, id in enumerate(map(str.lower, ids)):
        _, cluster, _, pool = id.rsplit("/", 3)
        for name in (id, cluster, f"{cluster}/{pool}"):
            known[name].append(number)
    numbers, mistakes = list[int](), list[Problem]()
    for index, word in enumerate(words):
        found = known[word.strip().lower()]
        clusters = {ids[number].rsplit("/", 2)[0].lower() for number in found}
        if len(clusters) != 1:
            some = " or ".join(ids[number] for number in found[:2])
            why = f"is in several clusters; give an id, such as {some}" if found else NO_TARGET
            mistakes.append(field_error(f"targets[{index}]", f"({word[:400]}) {why}"))
        numbers += found
    reject_fields(mistakes)
    return numbers


def _wake_and_note(fleet: FleetRollout, now: datetime, event: str = "", message: str = "") -> None:
    fleet.wake(now)
    if not (fleet.has_too_many_failures and fleet.waiting_code is WaitCode.FAILURE):
        fleet.waiting_code = WaitCode.PAUSED if fleet.paused_by_caller else GO_ON.code
        fleet.waiting_for = fleet.paused_by_caller or GO_ON.reason
    if event:
        fleet.note(now, event, message)


def _require_open(fleet: FleetRollout) -> None:
    if fleet.status.is_terminal:
        raise conflict(f"The fleet rollout has already ended as {fleet.status}.")


def _require_real(fleet: FleetRollout) -> None:
    if fleet.plan_only:
        raise conflict("This is only a plan, and has changed nothing.")
