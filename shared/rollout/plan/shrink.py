"""The preflight of a shrink: the machines that would go, and what stands in their way.

`plan` and the operation itself both come here, and nothing here changes anything.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shared.domain.model import Json
from shared.domain.pool.backend import Observed
from shared.domain.pool.nodes import Finding, NodeTemplate
from shared.rollout.inventory import (
    Member,
    lost_node,
    lost_nodes,
    members,
    unknown_instances,
    with_deallocated,
)
from shared.rollout.plan.retirement import autoscaled_room, staying_pools
from shared.rollout.plan.survey import Survey, unsized
from shared.workloads.cheapest import cheapest
from shared.workloads.objects import Snapshot
from shared.workloads.preflight.findings import Findings


@dataclass(frozen=True, slots=True)
class Choice:
    going: list[Member]
    count: int  # Of the running machines that stay.
    findings: Findings

    @property
    def is_serving(self) -> bool:
        """No policy holds the removal of machines that are not Ready."""
        return any(member.node and member.node.ready for member in self.going)


def why_not_shrinkable(survey: Survey, live: Observed, *, by_count: bool) -> list[Finding]:
    """What needs no look at Kubernetes."""
    provider = survey.provider
    if provider.surface.remove_machines:
        template = provider.rules.node_template(survey.cluster, live.name, live.body)
        return unsized(template, survey.record) if by_count else []
    message = (
        f"{provider.surface.title} cannot delete a named machine, so it might take one that was "
        'not drained. PATCH the lower count, which it drains for by itself; or add "rollout": '
        '{"force": true} to that, which moves the pods to a smaller pool.'
    )
    return [survey.finding("CannotDeleteMachines", message)]


async def choose(
    survey: Survey,
    live: Observed,
    after: Json,
    snapshot: Snapshot,
    count: int | None,
    named: Sequence[str],
) -> Choice:
    """The `named` machines, or as many as leave `count`, within the bounds of the pool `after`."""
    everyone = await members(survey.provider, survey.cluster, live.name, snapshot.nodes)
    everyone = with_deallocated(survey.provider, live, everyone)
    running = [member for member in everyone if not member.machine.deallocated]
    lost = lost_nodes(survey.record, running)
    if count is None:
        ids = {id.lower() for id in named}
        going = [member for member in everyone if member.machine.id.lower() in ids]
    else:
        going = _cheapest(snapshot, running, lost, max(0, len(running) - count))
    left = len(running) - sum(not member.machine.deallocated for member in going)
    if (unknown := unknown_instances(everyone, named)) or not going:
        return Choice([], left, Findings(unknown, []))

    blockers = [*_miscounted(survey, live, len(running)), *too_few(survey, live, after, left)]
    blockers += [lost_node(member.machine.id) for member in lost if member in going]
    warnings = [lost_node(member.machine.id) for member in lost if member not in going]
    leaving = [member.node.name for member in going if member.node]
    found = survey.fit_elsewhere(snapshot, leaving)
    if found.blockers and (room := await _room_elsewhere(survey, snapshot)):
        found = survey.fit_elsewhere(snapshot, leaving, autoscaled=room)
    found = replace(found, blockers=blockers + found.blockers, warnings=warnings + found.warnings)
    return Choice(going, left, found)


async def _room_elsewhere(survey: Survey, snapshot: Snapshot) -> list[NodeTemplate]:
    return await autoscaled_room(survey, await staying_pools(survey), snapshot)


def fewest(survey: Survey, live: Observed, after: Json) -> int:
    bounds = survey.provider.rules.size_of(after).bounds
    return max(bounds[0] if bounds else 0, survey.provider.checks.why_not_empty(live) is not None)


def too_few(survey: Survey, live: Observed, after: Json, left: int) -> list[Finding]:
    if left >= (least := fewest(survey, live, after)):
        return []
    if not left and (why := survey.provider.checks.why_not_empty(live)):
        return [why]
    message = (
        f"It would be left with {left} machines, and its autoscaler's minimum is {least}; "
        "lower that minimum first."
    )
    return [survey.finding("BelowMinimum", message)]


def _cheapest(
    snapshot: Snapshot, running: list[Member], lost: list[Member], count: int
) -> list[Member]:
    """One that never joined serves nobody. One that has `lost` its Node cannot be proved empty."""
    joined = {member.node.name: member for member in running if member.node}
    nodes = cheapest(snapshot, [member.node for member in running if member.node], count)
    unjoined = [member for member in running if member.node is None and member not in lost]
    return [*unjoined, *(joined[node.name] for node in nodes), *lost][:count]


def _miscounted(survey: Survey, live: Observed, machines: int) -> list[Finding]:
    running = survey.provider.checks.running_machines(live.body)
    if running is None or machines <= running:
        return []
    message = (
        f"{machines - running} of its machines are deallocated, and while a running one is not "
        "Ready there is no telling which; repair or delete that one first."
    )
    return [survey.finding("DeallocatedMachines", message)]
