"""What `plan` and `revisions` answer, and which members of `rollout` a change cannot use."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field, field_validator
from pydantic.alias_generators import to_camel

from shared.domain.gate.readings import GateView
from shared.domain.model import Input, Json, Model, Time
from shared.domain.operation.document import Kind
from shared.domain.operation.outcomes import Status, WaitCode
from shared.domain.pool.capacity import Capacity, Cost, Forecast
from shared.domain.pool.nodes import Finding
from shared.domain.pool.records import RevisionState
from shared.domain.rollout.consent import CONSENT
from shared.domain.rollout.settings import RolloutSettings

PLAN_HEADER = "Poolwright-Plan"
PLAN_OUTDATED = "PlanOutdated"


class AsRead(Input):
    """The pool as a caller last saw it."""

    pool: Json = Field(description="What GET answered.")
    revision: int | None = Field(None, description="The number of the Active one.")

    @field_validator("pool")
    @classmethod
    def _has_properties(cls, pool: Json) -> Json:
        if not isinstance(pool.get("properties"), dict):
            raise ValueError("must have properties")
        return pool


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


class WorkloadCounts(Model):
    """How the workloads that have a pod to move will move. Each is counted once."""

    start_first: int = Field(0, description="Each pod's successor is available before it goes.")
    evicted: int = Field(0, description="Some pod goes before its successor starts.")
    down: int = Field(0, description="Its last Ready pod goes before its successor starts.")


class RemovedRevision(Model):
    number: int
    name: str | None = Field(description="Null if an open operation has yet to make it.")


class Removes(Model):
    """What is deleted, at once or by the prune that follows."""

    machines: int = Field(0, description="Of a pool that stays.")
    revisions: list[RemovedRevision] = []
    pool: bool = False


class Plan(Model):
    action: Literal[
        "None",
        "Create",
        "Update",
        "Upgrade",
        "Replace",
        "Rollback",
        "Shrink",
        "RollingUpdate",
        "Stop",
        "Retire",
        "Prune",
        "Release",
        "Delete",
    ]
    summary: str = Field("", description="What will happen, in a sentence.")
    question: str | None = Field(None, description="What to ask first. Null if it needs no asking.")
    digest: str = Field("", description=f"Send it as `{PLAN_HEADER}` to hold a request to this.")
    changes: list[PlannedChange]
    removes: Removes = Field(default_factory=Removes)
    reversible: bool = True
    revision: int | None = Field(None, description="The one that a rollback returns to.")
    pending: list[PendingOperation] = Field(
        [], description="The open operations whose changes the backend does not show yet."
    )
    extra_nodes: int = 0
    nodes_needed: int | None = Field(
        None, description="The fewest nodes of the new kind on which every pod was placed."
    )
    instances: list[str] | None = Field(
        None, description="The machines that would be deleted, if that can be told yet."
    )
    workloads: WorkloadCounts | None = Field(None, description="Null if no pod was looked at.")
    backend_name: str | None = Field(None, description="What a replacement leaves the pool named.")
    notes: list[str] = Field([], description="What is so of every such change, in sentences.")
    gates: list[GateView] = Field([], description="One reading of each gate on Prometheus.")
    capacity: list[Capacity] = Field([], description="The quota and addresses that it takes.")
    cost: Cost | None = None
    blockers: list[Finding] = []
    consent: list[str] = Field([], description=CONSENT)
    warnings: list[Finding] = []
    next_opening: Time | None = Field(None, description="Of the window; past if it is open now.")

    def add_forecast(self, forecast: Forecast) -> None:
        self.capacity, self.cost = forecast.capacity, forecast.cost
        self.blockers = [*self.blockers, *forecast.blockers]
        self.warnings = [*self.warnings, *forecast.warnings]


class RevisionView(Model):
    name: str
    number: int
    state: RevisionState
    prune_at: Time | None


class Revisions(Model):
    value: list[RevisionView]
    warnings: list[Finding]


OF_A_DRAIN = {
    "batch_size",
    "batch_soak_seconds",
    "health_timeout_seconds",
    "drain_timeout_seconds",
    "finish_seconds",
    "start_first",
    "load_balancer_seconds",
    "pause_after_canary",
    "on_failure",
    "evict_unmanaged_pods",
}
OF_A_REVISION = {"retain_seconds", "keep_name", "max_surge"}
OF_GATES = {"batch_soak_seconds", "health_timeout_seconds", "on_failure"}
IN_PLACE = ("the backend makes this change in place", OF_A_DRAIN | OF_A_REVISION)
UNUSED = {
    Kind.CREATE: ("the pool is new", OF_A_DRAIN | OF_A_REVISION | {"force", "gates"}),
    Kind.UPDATE: IN_PLACE,
    Kind.UPGRADE: IN_PLACE,
    Kind.ROLLBACK: (
        "a rollback starts at once, does not soak and pauses on any failure",
        {"window", "batch_soak_seconds", "pause_after_canary", "on_failure", "keep_name", "force"}
        | {"gates"},
    ),
    Kind.ROLLING_UPDATE: (
        "a rolling update stays in its pool, in batches that maxSurge and maxUnavailable set",
        {"batch_size", "strategy"} | OF_A_REVISION,
    ),
    Kind.SHRINK: ("a shrink only deletes machines", {"force", "strategy"} | OF_A_REVISION),
    Kind.STOP: ("a stop makes no new pool", {"force", "strategy"} | OF_A_REVISION),
    Kind.DELETE: ("a DELETE keeps no pool", {"force", "strategy"} | OF_A_REVISION),
    Kind.RETIRE: (
        "a retirement makes no new pool",
        {"force", "strategy", "keep_name", "max_surge"},
    ),
}


def unused_members(
    kind: Kind,
    rollout: RolloutSettings | None,
    *,
    is_increase: bool = False,
    is_gated: bool = False,
) -> Iterator[Finding]:
    if rollout is None:
        return
    reasons = [UNUSED.get(kind, ("", set[str]()))]
    if kind in (Kind.UPDATE, Kind.UPGRADE) and is_gated and not is_increase:
        reasons = [(why, members - OF_GATES) for why, members in reasons]
    if is_increase:
        reasons.append(("a size increase never waits", {"window", "gates"}))
    if kind is Kind.REPLACE and not rollout.retains:
        which = "keepName" if rollout.keep_name else "maxSurge"
        reasons.append((f"{which} retains nothing", {"retain_seconds"}))
    defaults = RolloutSettings()
    for why, members in reasons:
        stated = sorted(members & rollout.model_fields_set)
        # False, null and the like ask for nothing.
        asking = [name for name in stated if getattr(rollout, name) or getattr(defaults, name)]
        if names := ", ".join(f"rollout.{to_camel(name)}" for name in asking):
            message = f"{names} will have no effect, since {why}."
            yield Finding(code="RolloutMemberUnused", object=names, message=message)
