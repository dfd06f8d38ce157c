"""What `plan` and `revisions` answer."""

from typing import Any, Literal

from pydantic import Field

from shared.domain.model import Model, Time
from shared.domain.nodes import Finding
from shared.domain.records import RevisionState


class PlannedChange(Model):
    path: str
    before: Any = Field(alias="from")
    after: Any = Field(alias="to")
    needs_new_nodes: bool


class Plan(Model):
    action: Literal["None", "Create", "Update", "Upgrade", "Replace"]
    changes: list[PlannedChange]
    extra_nodes: int = 0
    nodes_needed: int | None = Field(
        None, description="The fewest nodes of the new kind on which every pod was placed."
    )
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
