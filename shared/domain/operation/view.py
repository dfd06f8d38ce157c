"""An operation as callers, subscribers and the archive see it."""

from enum import StrEnum

from pydantic import Field

from shared.domain.gate.readings import GateView
from shared.domain.model import Json, Model, Time
from shared.domain.operation.document import Kind, Operation, Phase
from shared.domain.operation.outcomes import Status, WaitCode
from shared.domain.operation.request import AcceptedRequest
from shared.domain.operation.work import Event, Work
from shared.domain.problems import Problem
from shared.domain.rollout.consent import BLOCKED, CONSENT
from shared.domain.rollout.drain import Disruption, worst_first
from shared.domain.rollout.state import Progress


class Standing(StrEnum):
    """What to show a person in place of a status, which would not tell these apart."""

    AWAITING_APPROVAL = "AwaitingApproval"
    PAUSED = "Paused"
    CANCELING = "Canceling"
    ROLLING_BACK = "RollingBack"
    BLOCKED = "Blocked"
    PLANNED = "Planned"
    RETIRING = "Retiring"
    RETIRED = "Retired"


STANDING = "The word for people: its status, unless another says more."


def standing_of(work: Work, *, is_canceled: bool, is_going_back: bool) -> Standing | Status:
    """What a person has to do comes first."""
    if work.status.is_terminal:
        is_blocked = work.error and work.error.code == BLOCKED
        return Standing.BLOCKED if is_blocked else work.status
    if work.waiting_code is WaitCode.APPROVAL:
        return Standing.AWAITING_APPROVAL
    if work.is_paused or work.waiting_code is WaitCode.TARGET_PAUSED:
        return Standing.PAUSED
    if is_going_back:
        return Standing.ROLLING_BACK
    return Standing.CANCELING if is_canceled else work.status


class OperationView(Model):
    id: str
    name: str
    status: Status
    standing: Standing | Status | None = Field(None, description=STANDING)
    rolling_back: bool = Field(False, description="Whether it has turned back, to undo its work.")
    start_time: Time
    end_time: Time | None = None
    percent_complete: float
    error: Problem | None = None
    consent: list[str] | None = Field(None, description=CONSENT)
    kind: Kind
    resource_id: str
    requested_by: str
    approved_by: str | None = Field(None, description="Under a policy's `secondApprover`.")
    request: AcceptedRequest | None = Field(None, description="As accepted; never rewritten.")
    joined: list[str] | None = Field(None, description="The operations whose fate it shares.")
    fleet_rollout: str | None = Field(None, description="The name of the one that started it.")
    correlation_id: str
    phase: Phase
    paused: bool
    waiting_for: str | None = Field(description="What is in the way; null once it has finished.")
    waiting_code: WaitCode | None = Field(None, description="A stable name for `waitingFor`.")
    events: list[Event]
    progress: Progress | None = Field(None, description="Of an operation that moves pods.")
    disruption: list[Disruption] | None = Field(
        None, description="Of an operation that moves pods: the workloads that fell, worst first."
    )
    gates: list[GateView] = Field([], description="The latest reading of each gate.")


def view_of(operation: Operation) -> Json:
    is_going_back = bool(operation.rollout and operation.rollout.undo)
    view = OperationView(
        id=f"{operation.cluster_id}/operations/{operation.id}",
        name=operation.id,
        status=operation.status,
        standing=standing_of(
            operation, is_canceled=bool(operation.controls.cancel), is_going_back=is_going_back
        ),
        rolling_back=is_going_back,
        start_time=operation.start_time,
        end_time=operation.end_time,
        percent_complete=operation.percent_complete,
        error=operation.error,
        consent=operation.consent or None,
        kind=operation.kind,
        resource_id=operation.resource_id,
        requested_by=operation.requested_by,
        approved_by=operation.controls.approved_by,
        request=operation.request,
        joined=operation.joined or None,
        fleet_rollout=operation.fleet.name if operation.fleet else None,
        correlation_id=operation.correlation_id,
        phase=operation.phase,
        paused=operation.is_paused,
        waiting_for=operation.waiting_for,
        waiting_code=operation.waiting_code,
        events=operation.events,
        progress=operation.rollout.progress() if operation.rollout else None,
        disruption=worst_first(operation.dips) if operation.rollout or operation.dips else None,
        gates=operation.gates.views(),
    )
    with_nulls = view.model_dump(
        mode="json", include={"gates", "request", "waiting_for", "waiting_code"}
    )
    return view.model_dump(mode="json", exclude_none=True) | with_nulls
