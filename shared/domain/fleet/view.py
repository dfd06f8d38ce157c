"""A fleet rollout and its targets as callers see them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from pydantic import Field

from shared.domain.fleet.capacity import Together
from shared.domain.fleet.request import WaveSettings
from shared.domain.fleet.rollout import FleetRollout, FleetTarget, Wave
from shared.domain.fleet.roster import HOLD_A_PLACE, Stage, TargetState
from shared.domain.model import Json, Model, Time
from shared.domain.operation.outcomes import Status, WaitCode
from shared.domain.operation.view import STANDING, Standing, standing_of
from shared.domain.operation.work import Event
from shared.domain.pool.capacity import Capacity, Cost
from shared.domain.pool.nodes import Finding
from shared.domain.problems import Problem
from shared.domain.rollout.plans import Plan
from shared.domain.rollout.wording import question_of_many

Counts = dict[TargetState, int]


class WaveView(WaveSettings):
    counts: Counts
    approved_by: str | None = None
    start_time: Time | None = None
    soak_until: Time | None = None
    end_time: Time | None = None


class PlanSums(Model):
    question: str | None = Field(description="What to ask before starting. Null if none changes.")
    blockers: int
    warnings: int
    extra_nodes: int
    capacity: list[Capacity] = Field(description="Of targets that run or are retained at once.")
    cost: Cost | None
    shared_blockers: list[Finding] = Field(description="What is enough for each, but not for all.")
    shared_warnings: list[Finding]


class FleetView(Model):
    id: str
    name: str
    status: Status
    standing: Standing | Status = Field(description=STANDING)
    start_time: Time
    end_time: Time | None = None
    error: Problem | None = None
    requested_by: str
    request: Json | None = Field(None, description="As accepted, for a reader of every target.")
    plan_only: bool
    rolling_back: bool = Field(description="Whether a rollback has been started.")
    reversible: bool = Field(description="Whether it has changed anything that can be undone.")
    paused: bool
    waiting_for: str | None
    waiting_code: WaitCode | None
    events: list[Event]
    counts: Counts
    waves: list[WaveView]
    warnings: list[Finding]
    plan: PlanSums | None = Field(None, description="Of a `planOnly` one that has ended.")


class TargetView(Model):
    id: str
    wave: str
    state: TargetState
    standing: Standing | TargetState = Field(description=STANDING)
    operation: str | None = Field(description="The id of its latest operation.")
    error: Problem | None
    paused: bool
    waiting_for: str | None = Field(None, description="Why it is paused, or cannot start.")
    waiting_code: WaitCode | None = None
    version: str | None = None
    node_image_version: str | None = None
    plan: Plan | None = None


def view_of_fleet(
    fleet: FleetRollout,
    numbers: Sequence[int] | None = None,
    *,
    request: Json | None = None,
    plans: Mapping[int, Plan] | None = None,
) -> Json:
    """With `numbers`, as if it had only those targets."""
    roster, is_whole = fleet.roster, numbers is None
    by_wave = [Counter[TargetState]() for _ in fleet.waves]
    for number in range(roster.size) if numbers is None else numbers:
        by_wave[roster.wave(number)][roster.stage(number).state] += 1
    plan = None if plans is None else sums_of(fleet, request or {}, plans)
    view = FleetView(
        id=fleet.resource_id,
        name=fleet.name,
        status=fleet.status,
        standing=_standing(fleet, plan),
        start_time=fleet.start_time,
        end_time=fleet.end_time,
        error=fleet.error,
        requested_by=fleet.requested_by,
        request=request if is_whole else None,
        plan_only=fleet.plan_only,
        rolling_back=fleet.undo is not None,
        reversible=fleet.is_reversible,
        paused=fleet.is_paused,
        waiting_for=fleet.waiting_for,
        waiting_code=fleet.waiting_code,
        events=fleet.events,
        counts=_counts(sum(by_wave, Counter())),
        waves=[
            _wave(wave, counts)
            for wave, counts in zip(fleet.waves, by_wave, strict=True)
            if counts or is_whole
        ],
        warnings=[*fleet.warnings, *_warnings(fleet)] if is_whole else [],
        plan=plan,
    )
    with_nulls = view.model_dump(mode="json", include={"waiting_for", "waiting_code"})
    sums = {"plan": view.plan.to_json()} if view.plan else {}
    return view.model_dump(mode="json", exclude_none=True) | with_nulls | sums


def view_of_target(fleet: FleetRollout, number: int, id: str, known: FleetTarget | None) -> Json:
    target = known or FleetTarget(id="", partition="", number=number)
    stage = fleet.roster.stage(number)
    is_active = stage.state is TargetState.RUNNING or stage is Stage.SOAKING
    code, why = (target.waiting_code, target.waiting_for) if is_active else (None, None)
    if stage is Stage.PENDING and target.tries:
        code, why = _before_retry(fleet, number)
    view = TargetView(
        id=id,
        wave=fleet.wave_of(number).name,
        state=stage.state,
        standing=_target_standing(fleet, target, stage),
        operation=target.operation and f"{target.cluster_id}/operations/{target.operation}",
        error=None if stage is Stage.PENDING else target.error,
        paused=number in fleet.paused_targets,
        waiting_for=why,
        waiting_code=code,
        version=target.version,
        node_image_version=target.node_image_version,
    )
    shown = {"operation": None, "error": None} | view.model_dump(mode="json", exclude_none=True)
    return shown | ({"plan": target.plan.to_json()} if target.plan else {})


def _standing(fleet: FleetRollout, plan: PlanSums | None) -> Standing | Status:
    if fleet.plan_only and fleet.status in (Status.SUCCEEDED, Status.FAILED):
        is_blocked = plan.blockers if plan else fleet.has_blockers
        return Standing.BLOCKED if is_blocked or fleet.error else Standing.PLANNED
    is_canceled = fleet.cancel is not None  # Which also stops a rollback.
    is_going_back = fleet.undo is not None and not is_canceled
    return standing_of(fleet, is_canceled=is_canceled, is_going_back=is_going_back)


def _target_standing(
    fleet: FleetRollout, target: FleetTarget, stage: Stage
) -> Standing | TargetState:
    if target.number in fleet.paused_targets:
        return Standing.PAUSED
    if target.plan and target.plan.blockers:
        return Standing.BLOCKED
    if fleet.plan_only and stage is Stage.SUCCEEDED:
        return Standing.PLANNED
    turned = {Stage.UNDOING: Standing.ROLLING_BACK, Stage.STOPPING: Standing.CANCELING}
    return turned.get(stage, stage.state)


def _before_retry(fleet: FleetRollout, number: int) -> tuple[WaitCode | None, str | None]:
    roster = fleet.roster
    busy = {roster.cluster(each) for each in roster.at(*HOLD_A_PLACE)}
    if roster.cluster(number) in busy:
        return WaitCode.QUEUED, "It follows the target that is running in its cluster."
    if len(busy) >= fleet.wave_of(number).max_concurrent:
        return WaitCode.QUEUED, "Its wave runs as many targets as it may. It follows one of them."
    return fleet.waiting_code, fleet.waiting_for


def _counts(counts: Counter[TargetState]) -> Counts:
    return {state: counts[state] for state in TargetState}


def _wave(wave: Wave, counts: Counter[TargetState]) -> WaveView:
    members = {name: value for name, value in wave if name in WaveView.model_fields}
    return WaveView(**members, counts=_counts(counts))


def sums_of(fleet: FleetRollout, request: Json, plans: Mapping[int, Plan]) -> PlanSums:
    together = Together(fleet, request, plans)
    blockers, warnings = together.shortages()
    return PlanSums(
        question=question_of_many(list(plans.values())),
        blockers=len(blockers) + sum(len(plan.blockers) for plan in plans.values()),
        warnings=len(warnings) + sum(len(plan.warnings) for plan in plans.values()),
        extra_nodes=sum(plan.extra_nodes for plan in plans.values()),
        capacity=together.capacity(),
        cost=together.cost(),
        shared_blockers=blockers,
        shared_warnings=warnings,
    )


def _warnings(fleet: FleetRollout) -> Iterator[Finding]:
    tried: list[str] = []
    for index, wave in enumerate(fleet.waves):
        about = f"Wave {wave.name}"
        if not fleet.roster.has_targets(index):
            message = f"{about} takes no target, so it has no soak, and hands any approval on."
            yield Finding(code="EmptyWave", object=about, message=message)
        if tried and (new := [each for each in wave.got if each not in tried]):
            message = f"{about} got {', '.join(new)}; earlier waves got {', '.join(tried)}."
            yield Finding(code="WavesDiffer", object=about, message=message)
        tried = list(dict.fromkeys([*tried, *wave.got]))
