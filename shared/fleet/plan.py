"""A target's plan, for `planOnly`."""

from dataclasses import replace

from shared.domain.fleet.rollout import Ending
from shared.domain.fleet.roster import Stage
from shared.domain.operation.document import Kind
from shared.domain.pool.nodes import Finding, first_few
from shared.domain.problems import Problem, Rejected
from shared.domain.rollout.machines import RollingUpdate
from shared.domain.rollout.plans import Plan
from shared.domain.rollout.settings import RolloutSettings
from shared.engine.forecast import Forecasts
from shared.engine.views import View
from shared.engine.writes import joined_by
from shared.fleet.change import is_unchanged, patch_for, proposal_for, why_irreversible
from shared.fleet.job import Job, ending_of, require_present, running_cluster
from shared.providers.errors import Refused
from shared.providers.readings import as_of
from shared.rollout.plan.writes import plan, with_foreign_pools, with_gates, with_pending

MOST_FINDINGS = 100  # Of each kind, so that any plan can be stored.


async def plan_target(job: Job) -> Ending:
    try:
        job = replace(job, services=job.services.to_plan_for(job.authorised_caller(), job.cluster))
        cluster = await running_cluster(job)
        reading = await job.catalog.read_pool(cluster, job.target.pool, force=True)
        if reading.failure:
            raise reading.failure
        view = await job.catalog.view(cluster, reading.record)
        require_present(view)
    except (Rejected, Refused) as refusal:
        return unplanned(job, ending_of(refusal))
    try:
        with as_of(job.fleet.start_time):
            return await _plan(job, view)
    except Rejected as refusal:  # That is the plan: the pool's own route would refuse.
        job.target.plan = _blocked(job, refusal.problem)
        return Ending(stage=Stage.SUCCEEDED)
    except Refused as refusal:
        return unplanned(job, ending_of(refusal))


def unplanned(job: Job, ending: Ending) -> Ending:
    """What could not be seen must not pass for harmless."""
    if ending.stage is Stage.FAILED and ending.error:
        job.target.plan = _blocked(job, ending.error)
    return ending


async def _plan(job: Job, view: View) -> Ending:
    order = job.order
    proposal = proposal_for(view, order)
    has_it = await is_unchanged(view, order, proposal)
    if has_it and not proposal:
        job.target.plan = Plan(action="None", changes=[])
        return Ending(stage=Stage.UNCHANGED)
    if proposal:
        body = patch_for(view, order.change, order.rollout)
        joined = joined_by(view, proposal, body, merge=True)
        planned = await plan(job.services, job.kubernetes, view, proposal, joined, job.fleet.accept)
    else:
        planned = await _plan_action(job, view)
    planned = await with_foreign_pools(planned, view)
    if why := why_irreversible(view, order, proposal):
        about = f"Pool {job.target.pool}"
        planned.warnings.insert(0, Finding(code="Irreversible", object=about, message=why))
    planned.blockers = first_few(planned.blockers, MOST_FINDINGS)
    planned.warnings = first_few(planned.warnings, MOST_FINDINGS)
    job.target.plan = planned
    return Ending(stage=Stage.UNCHANGED if has_it else Stage.SUCCEEDED)


async def _plan_action(job: Job, view: View) -> Plan:
    planned, stated = with_pending(Plan(action="Upgrade", changes=[]), view), job.order.rollout
    kind = Kind.ROLLING_UPDATE if job.order.action == "rollingUpdate" else Kind.UPGRADE_NODE_IMAGE
    when = "only when it starts" if kind is Kind.ROLLING_UPDATE else "by no one: the backend drains"
    message = f"This plan has not looked at the pool's pods and budgets. They are checked {when}."
    about = f"Pool {job.target.pool}"
    planned.warnings = [Finding(code="WorkloadsNotChecked", object=about, message=message)]
    rollout = None if stated is None else RolloutSettings.model_validate(stated)
    if kind is Kind.ROLLING_UPDATE and view.shown:
        name = view.pool.active.name
        accept = (rollout or RolloutSettings()).accepting(job.fleet.accept).accept
        forecasts = Forecasts(view.provider, view.cluster, name, accept, is_plan=True)
        count = view.provider.rules.size_of(view.shown).count
        surge = min(count, RollingUpdate().allowance(count).surge)
        planned.add_forecast(await forecasts.surge(view.shown, surge))
    return await with_gates(planned, job.services, view, kind, rollout)


def _blocked(job: Job, problem: Problem) -> Plan:
    blockers = [
        Finding(code=each.code, object=f"Pool {job.target.pool}", message=each.message)
        for each in problem.details or [problem]
    ]
    return Plan(action="None", changes=[], blockers=blockers)
