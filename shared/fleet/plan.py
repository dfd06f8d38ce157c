"""A target's plan, for `planOnly`."""

from dataclasses import replace

from shared.domain.fleet.rollout import Ending
from shared.domain.fleet.roster import Stage
from shared.domain.operation.document import Kind
from shared.domain.operation.request import Ask
from shared.domain.pool.nodes import Finding, first_few
from shared.domain.problems import Problem, Rejected
from shared.domain.rollout.plans import Plan
from shared.engine.approval import WAITS_FOR_APPROVAL, takes_approval
from shared.engine.views import View
from shared.fleet.change import is_unchanged, proposal_for, why_irreversible
from shared.fleet.job import Job, ending_of, require_present, running_cluster
from shared.providers.errors import Refused
from shared.providers.readings import as_of
from shared.rollout.plan.consequences import complete
from shared.rollout.plan.request import plan_request
from shared.rollout.plan.writes import with_foreign_pools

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
        job.target.plan = complete(Plan(action="None", changes=[]), view, ask_of(job))
        return Ending(stage=Stage.UNCHANGED)
    planned = await plan_request(job.services, job.kubernetes, view, ask_of(job))
    planned = await with_foreign_pools(planned, view)
    if why := why_irreversible(view, order, proposal):
        about = f"Pool {job.target.pool}"
        planned.warnings.insert(0, Finding(code="Irreversible", object=about, message=why))
    is_approved_first = planned.action == "Shrink" and takes_approval(
        job.services, Kind.SHRINK, view.resource_id
    )
    if is_approved_first and WAITS_FOR_APPROVAL not in planned.notes:  # Whichever machines go.
        planned.notes.append(WAITS_FOR_APPROVAL)
    planned.blockers = first_few(planned.blockers, MOST_FINDINGS)
    planned.warnings = first_few(planned.warnings, MOST_FINDINGS)
    job.target.plan = planned
    return Ending(stage=Stage.UNCHANGED if has_it else Stage.SUCCEEDED)


def ask_of(job: Job) -> Ask:
    """The request that the fleet rollout's order is for each pool."""
    order = job.order
    body = order.change | ({} if order.rollout is None else {"rollout": order.rollout})
    return Ask(verb=order.action or "PATCH", body=body, accept=job.fleet.accept, keeps_tags=True)


def _blocked(job: Job, problem: Problem) -> Plan:
    blockers = [
        Finding(code=each.code, object=f"Pool {job.target.pool}", message=each.message)
        for each in problem.details or [problem]
    ]
    return Plan(action="None", changes=[], blockers=blockers)
