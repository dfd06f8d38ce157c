"""`fromPlan`: a fleet rollout is held to its plan, and each target to its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from shared.domain.callers import Caller
from shared.domain.fleet.rollout import (
    FleetOrder,
    FleetRollout,
    FleetTarget,
    TargetStart,
    partition_of,
)
from shared.domain.model import Json
from shared.domain.operation.document import Operation
from shared.domain.operation.outcomes import Status
from shared.domain.operation.request import HeldPlan
from shared.domain.pool.edits import Path, is_under
from shared.domain.problems import MAX_DETAILS, Problem, Rejected, conflict
from shared.domain.rollout.plans import PLAN_OUTDATED, Plan, PlannedChange
from shared.engine.accept import Acceptance
from shared.engine.services import Services
from shared.engine.transaction import read_latest
from shared.engine.views import View
from shared.fleet.change import NewestImages, choose_change, proposal_for, will_change
from shared.fleet.documents import reach_of
from shared.fleet.inventory import Found
from shared.fleet.job import Job
from shared.fleet.plan import ask_of
from shared.providers.protocol import size_paths
from shared.rollout.plan.digest import by_key
from shared.rollout.plan.held import holding
from shared.rollout.plan.writes import shown_changes

NO_PLAN = ""  # The digest of a target that was skipped, or could not be planned.


@dataclass(frozen=True, slots=True)
class Shown:
    name: str
    time: datetime
    plans: list[Plan | None]  # By target.

    @property
    def digests(self) -> list[str]:
        return [plan.digest if plan else NO_PLAN for plan in self.plans]


async def read_shown(services: Services, caller: Caller, name: str, order: FleetOrder) -> Shown:
    partition = partition_of(name)
    plan = await read_latest(services, FleetRollout, partition, FleetRollout.ID)
    planned = await services.store.read(FleetOrder, partition, FleetOrder.ID)
    is_known = plan and plan.plan_only and (await reach_of(services, plan, caller)).numbers is None
    if not (plan and planned and is_known):
        raise conflict(f"There is no plan named {name} that you may read.", "fromPlan")
    ours, theirs = (_compared(each.body) for each in (order, planned))
    if differing := [member for member in ours | theirs if ours.get(member) != theirs.get(member)]:
        message = f"This differs from the plan {name} in {', '.join(differing)}. Plan it again."
    elif planned.targets_digest != order.targets_digest:
        message = f"select no longer matches the same pools as in the plan {name}. Plan it again."
    elif plan.status is not Status.SUCCEEDED or plan.end_time is None:
        message = f"The plan {name} is {plan.status}, and must have succeeded."
    else:
        plans = {
            each.number: each.plan for each in await services.store.all(FleetTarget, partition)
        }
        return Shown(name, plan.end_time, [plans.get(n) for n in range(plan.roster.size)])
    raise Rejected(409, PLAN_OUTDATED, message, "fromPlan")


def _compared(body: Json) -> Json:
    return {name: value for name, value in body.items() if name not in ("planOnly", "fromPlan")}


async def require_as_shown(shown: Shown, order: FleetOrder, targets: Sequence[Found]) -> None:
    """As far as the lists of pools tell, so that it is refused now and not in the last wave."""
    details, images = list[Problem](), NewestImages()
    for target, plan in zip(targets, shown.plans, strict=True):
        listed_at, view = target.cluster.pools_listed_at, target.view
        is_newer = listed_at and listed_at >= shown.time
        if is_newer and await will_change(view, order, images) and (how := _how(view, order, plan)):
            details.append(Problem(code=PLAN_OUTDATED, message=how, target=view.resource_id))
    if details:
        message = (
            f"The plan {shown.name} no longer holds for {len(details)} of its pools, so nothing "
            f"was started; plan again. {details[0].target}: {details[0].message}"
        )
        raise Rejected(409, PLAN_OUTDATED, message, "fromPlan", details[:MAX_DETAILS])


def _how(view: View, order: FleetOrder, plan: Plan | None) -> str | None:
    if plan is None or not plan.digest:
        return "It had no plan, and would now be changed."
    try:
        proposal = proposal_for(view, order)
    except Rejected as refusal:
        return f"It would be refused. {refusal.problem}"
    now = shown_changes(proposal.changes if proposal else [])
    # What a size will be behind open operations, or under an autoscaler, is for its turn to tell.
    sizes = size_paths(view.provider.rules)
    is_fixed = not (view.queue or (view.shown and view.provider.rules.size_of(view.shown).bounds))
    left_out = [] if is_fixed and plan.action == "None" else sizes
    if _settings(now, left_out) != _settings(plan.changes, left_out):
        paths = ", ".join(each.path for each in now) or "nothing"
        return f"It would change {paths}, which is not as it was shown."
    return "It had nothing to do, and now has." if plan.action == "None" and not proposal else None


def _settings(changes: Iterable[PlannedChange], left_out: list[Path]) -> dict[Path, object]:
    return {path: ends for path, ends in by_key(changes).items() if not is_under(path, left_out)}


async def choose_as_shown(job: Job, acceptance: Acceptance, begun: TargetStart) -> Operation | None:
    """A pool that has gone, or has the change by now, ends as it would with no plan."""
    target, choose = job.target, partial(choose_change, job, begun=begun)
    is_retried_without = target.digest == NO_PLAN and target.tries > 1
    if target.digest is None or is_retried_without:
        return await choose(acceptance)
    if not await will_change(acceptance.view, job.order, {}):
        return await choose(acceptance)
    if target.digest == NO_PLAN:
        message = "The plan had left it out, so nothing was changed. A retry changes it."
        raise Rejected(409, PLAN_OUTDATED, message)
    held = HeldPlan(digest=target.digest, ask=ask_of(job))
    if acceptance.view.queue:
        return await holding(job.kubernetes, held, choose)(acceptance)
    if operation := await choose(acceptance):  # Its turn is now, so one check does for both.
        operation.held = held
    return operation
