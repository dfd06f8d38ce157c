"""What `plan` and `revisions` answer."""

from typing import Any, Literal

from pydantic import Field

from shared.domain.gate_state import GateView
from shared.domain.model import Model, Time
from shared.domain.nodes import Finding
from shared.domain.operations import Kind
from shared.domain.outcomes import Status
from shared.domain.records import RevisionState
from shared.domain.waits import WaitCode


class PlannedChange(Model):
    path: str
    before: Any = Field(alias="from")
    after: Any = Field(alias="to")
    needs_new_nodes: bool


class PendingOperation(Model):
    id: str
    name: str
    kind: Kind
    status: Status
    paused: bool
    waiting_for: str | None
    waiting_code: WaitCode | None
    joins: bool = Field(description="The request only restates it, and would share its fate.")


class Plan(Model):
    action: Literal[
        "None", "Create", "Update", "Upgrade", "Replace", "Rollback", "Shrink", "Retire", "Delete"
    ]
    changes: list[PlannedChange]
    pending: list[PendingOperation] = Field(
        [], description="The open operations whose changes the backend does not show yet."
    )
    extra_nodes: int = 0
    nodes_needed: int | None = Field(
        None, description="The fewest nodes of the new kind on which every pod was placed."
    )
    instances: list[str] | None = Field(
        None, description="The machines that a shrink would delete."
    )
    gates: list[GateView] = Field([], description="One reading of each gate on Prometheus.")
    blockers: list[Finding] = []
    warnings: list[Finding] = []
    next_opening: Time | None = Field(None, description="Of the window; past if it is open now.")


class RevisionView(Model):
    name: str
    number: int
    state: RevisionState
    prune_at: Time | None


class Revisions(Model):
    value: list[RevisionView]
    warnings: list[Finding]
