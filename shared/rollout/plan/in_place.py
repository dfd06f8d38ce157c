"""The preflight of a write that makes no new pool: whatever `classify` says that it disturbs.

`plan` and the operation itself both come here, and nothing here changes anything.
"""

from collections.abc import Sequence
from dataclasses import replace

from shared.domain.model import Json
from shared.domain.pool.backend import Observed
from shared.domain.pool.disturbance import BACKEND_DRAINS, Disturbance
from shared.domain.pool.nodes import Finding
from shared.domain.rollout.consent import split_accepted
from shared.engine.classify import most_machines
from shared.rollout.inventory import lost_node, lost_nodes, members
from shared.rollout.plan.retirement import autoscaled_room, fit_on, staying_pools
from shared.rollout.plan.shrink import Choice, choose
from shared.rollout.plan.survey import Survey
from shared.workloads.moving import ALREADY_DEGRADED, DOWNTIME
from shared.workloads.objects import Snapshot
from shared.workloads.preflight.findings import Findings
from shared.workloads.preflight.in_place import EVICTED_BY_TAINT, going_together, reselecting

# The other warnings tell of what our own drain would do.
OF_ANY_DRAIN = ("TightFit", "BudgetClosed", "NeedsAutoscaler")


async def judge(
    survey: Survey,
    live: Observed,
    after: Json,
    disturbance: Disturbance,
    snapshot: Snapshot,
    *,
    count: int | None = None,
    named: Sequence[str] = (),
) -> Choice:
    """A shrink takes the `named` machines, or as many as leave `count`."""
    if Disturbance.STOPS in disturbance:
        return await _stop(survey, live, snapshot)
    choice = Choice([], most_machines(survey.provider.rules, after), Findings([], []))
    if Disturbance.SHRINKS in disturbance:
        choice = await choose(survey, live, after, snapshot, count, named)
        if not choice.count:  # The rest of the write will find no pod.
            return choice
    found = Findings([], [])
    if disturbance & BACKEND_DRAINS:
        found = await _backends_drain(survey, live, after, disturbance, snapshot)
    if Disturbance.RESELECTS in disturbance:
        reselected = await _reselection(survey, live, after, snapshot)
        if Disturbance.REIMAGES in disturbance:  # That drain has judged where the pods can go.
            reselected = [each for each in reselected if each.code == EVICTED_BY_TAINT]
        found = _merged(found, Findings(*split_accepted(survey.settings.accept, reselected)))
    if survey.is_undo:  # Going back is held by no blocker, unless we do the draining.
        found = replace(found, blockers=[], warnings=found.blockers + found.warnings)
    return replace(choice, findings=_merged(choice.findings, found))


def _merged(first: Findings, second: Findings) -> Findings:
    def once(findings: list[Finding]) -> list[Finding]:
        return list({(each.code, each.object): each for each in reversed(findings)}.values())[::-1]

    blockers, warnings = first.blockers + second.blockers, first.warnings + second.warnings
    return Findings(once(blockers), once(warnings), None, first.workloads or second.workloads)


async def _stop(survey: Survey, live: Observed, snapshot: Snapshot) -> Choice:
    everyone = await members(survey.provider, survey.cluster, live.name, snapshot.nodes)
    gone = replace(survey, settings=survey.settings.model_copy(update={"retain_seconds": 0}))
    found = await fit_on(gone, await staying_pools(survey), snapshot, [live.name.lower()])
    blockers = [lost_node(member.machine.id) for member in lost_nodes(survey.record, everyone)]
    blockers += filter(None, [survey.provider.checks.why_not_empty(live)])
    return Choice(everyone, 0, replace(found, blockers=blockers + found.blockers))


async def _reselection(
    survey: Survey, live: Observed, after: Json, snapshot: Snapshot
) -> list[Finding]:
    rules, name = survey.provider.rules, live.name.lower()
    nodes = survey.nodes_of(snapshot.nodes, name)
    was, wanted = (rules.node_template(survey.cluster, name, pool) for pool in (live.body, after))
    found = reselecting(snapshot, nodes, was, wanted)
    if found:  # Only then are the other pools worth a call to the backend.
        room = await autoscaled_room(survey, await staying_pools(survey), snapshot)
        found = reselecting(snapshot, nodes, was, wanted, autoscaled=room)
    return found


async def _backends_drain(
    survey: Survey, live: Observed, after: Json, disturbance: Disturbance, snapshot: Snapshot
) -> Findings:
    """As if any node may go, with its pods evicted first, to nodes like those that it leaves."""
    name, settings, checks = live.name.lower(), survey.settings, survey.provider.checks
    if undrainable := checks.why_not_drainable(live):
        return Findings([undrainable], [])
    nodes = {node.name for node in survey.nodes_of(snapshot.nodes, name)}
    if not nodes:
        return Findings([], [])
    if settings.strategy == "inPlace":
        settings = settings.accepting([DOWNTIME])
    # The pace of a workload with no budget is ours, and the backend keeps none.
    evicting = settings.accepting([ALREADY_DEGRADED]).model_copy(
        update={"start_first": False, "retain_seconds": 0}
    )
    template = await survey.template(name, after, snapshot.nodes)
    kept, at_once, drains = len(nodes), 1, True
    if Disturbance.REIMAGES in disturbance:
        at_once, drains = checks.upgraded_at_once(after, kept), checks.drains_to_upgrade(after)
    if Disturbance.SCALES_DOWN in disturbance:
        kept = min(most_machines(survey.provider.rules, after), kept)
        at_once = max(at_once, len(nodes) - kept)
    template = replace(template, count=kept, max_count=max(kept, template.max_count))
    found = replace(survey, settings=evicting).fit(snapshot, name, live.body, template)
    together = list(going_together(snapshot, nodes, at_once, settings.accept, drains=drains))
    advice = _safer_way(disturbance, can_replace=bool(template.machine_type))
    blockers = [
        each.model_copy(update={"message": f"{_of_backend(each.message)} {advice}"})
        for each in found.blockers + together
    ]
    warnings = [w for w in found.warnings if w.code in OF_ANY_DRAIN or w.is_accepted]
    return Findings(blockers, warnings, None, found.workloads)


def _of_backend(message: str) -> str:
    return message.replace("rollout.startFirst is off", "the backend evicts it first")


def _safer_way(disturbance: Disturbance, *, can_replace: bool) -> str:
    if not can_replace:
        return "The backend does this drain; a shrink of named machines is drained with care."
    rollout = "{}" if Disturbance.REIMAGES in disturbance else '{"force": true}'
    return f'The backend does this drain; with "rollout": {rollout} the pods move with care.'
