"""What would go wrong if some nodes were drained, and how each workload would move."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from shared.domain.pool.nodes import Finding, NodeTemplate, first_few
from shared.domain.rollout.consent import is_accepted, split_accepted
from shared.domain.rollout.plans import WorkloadCounts
from shared.workloads.marks import NodeMark, our_marks
from shared.workloads.moving import Moving, is_placeholder
from shared.workloads.objects import Needs, Node, Pod, Snapshot, Volume
from shared.workloads.placement import Place, Places, Region, why_not
from shared.workloads.preflight import cautions
from shared.workloads.preflight.budgets import budget_findings
from shared.workloads.preflight.disruption import Disruption
from shared.workloads.preflight.placing import placement_findings
from shared.workloads.preflight.planned_nodes import autoscaled_pools, planned_places
from shared.workloads.preflight.room import Usage, crowding, shortages, total
from shared.workloads.scheduling.fit import Fit, Verdict
from shared.workloads.scheduling.hosts import Hosts, PlannedPool
from shared.workloads.scheduling.move import Move, Surge
from shared.workloads.scheduling.reasons import limits_on_growth
from shared.workloads.selectors import matches

MOST_OF_A_KIND = 10  # Of warnings. Every blocker is listed.
LARGEST_POOL = 1000  # `nodes_needed` looks this far, or to twice the pool's size.


@dataclass(frozen=True, slots=True)
class Findings:
    blockers: list[Finding]
    warnings: list[Finding]
    nodes_needed: int | None = None  # Of a planned pool. None also if no number of them would do.
    workloads: WorkloadCounts | None = None


def preflight(
    snapshot: Snapshot,
    *,
    leaving: Collection[str],
    target: NodeTemplate | Sequence[Node] = (),
    closed: Collection[str] = (),
    source: NodeTemplate | None = None,
    evict_unmanaged: bool = False,
    accept: Sequence[str] = (),
    start_first: bool = True,
    growth: NodeTemplate | None = None,
    autoscaled: Sequence[NodeTemplate] = (),
    retained: bool = True,
    rolling: bool = False,
) -> Findings:
    """Judge a move off the `leaving` nodes, to the target or any open node that is not `closed`.

    `source` is what the old pool declares. With real nodes as the target, `growth` describes
    those that can still be added, up to its `max_count`. `autoscaled` are other pools, each with
    its present `count`. The emptied nodes stay for a while if `retained`, and go one by one in a
    `rolling` update. The blockers in `accept` become warnings.
    """
    if snapshot.unseen and not snapshot.nodes:  # Nothing was seen, so nothing is counted.
        return Findings([], list(snapshot.unseen))
    leaving = frozenset(leaving)
    old = [node for node in snapshot.nodes if node.name in leaving]
    live = [pod for pod in snapshot.pods if not pod.finished and pod.ends_at is None]
    moving = [pod for pod in live if pod.node in leaving and pod.is_workload]
    staying = [
        pod for pod in live if pod.node and pod.node not in leaving and not is_placeholder(pod)
    ]
    returning = [pod for pod in moving if pod.managed and not is_placeholder(pod)]

    template, real = (target, ()) if isinstance(target, NodeTemplate) else (growth, target)
    resources = total(pod.needs for pod in returning)
    pools, planned, longest = autoscaled_pools(autoscaled, snapshot, resources), [], 0
    growing = [place for pool in pools for place in pool.zones]
    if template:
        most = max(0, max(template.count, template.max_count) - len(real))
        zones = planned_places(
            template,
            count=max(1, most),
            nodes=[*real, *snapshot.nodes],
            sample=old[0].labels if old else {},
            source=source,
            resources=resources,
            attach_limits=snapshot.attach_limits,
        )
        planned = zones if most else []
        pools.insert(0, PlannedPool(zones, template.count if template is target else 0, most))
        if template is target:
            longest = max(most, min(len(returning) * len(zones), max(LARGEST_POOL, 2 * most)))
    opened = [Place.of(n) for n in real if n.name not in leaving and _will_open(n)]
    new = opened + planned
    shut = {*leaving, *closed, *(node.name for node in real)}
    opened += [Place.of(n) for n in snapshot.nodes if n.name not in shut and n.is_open]

    waiting = [pod for pod in live if pod.node is None and pod.is_workload]
    hosts = Hosts(snapshot.nodes, opened, leaving, pools, longest)
    how = Moving(snapshot, accept=accept, start_first=start_first)
    surge = _once_for_replicas(how)
    move = Move(snapshot, hosts, moving + waiting, surge)
    stranded, regions = _place(
        move, Places(opened + planned + growing), Places(new), bool(template)
    )
    short = list(shortages(regions, _usage(snapshot, staying, planned + growing)))
    crowded = list(crowding(regions, staying))
    fit = Fit(move)
    verdict = fit.verdict(rolling=rolling)
    unschedulable, tight = placement_findings(
        move, verdict, stranded + short + crowded, own_pools=bool(template)
    )
    blocked = {finding.object for finding in stranded + unschedulable}
    limited = limits_on_growth(move, move.hosts.supply()) if retained and not rolling else ()

    placeless = [*stranded, *short, *crowded, *unschedulable]
    first = _starting_first(moving, surge, verdict, placeless, accept)
    budgets = budget_findings(how, moving, live, first)
    disruption = Disruption(snapshot, how, moving, starting_first=first, pending=verdict.pending)
    unmanaged = [_unmanaged(pod, evict_unmanaged) for pod in moving if not pod.managed]
    blockers = chain(
        stranded,
        () if evict_unmanaged else unmanaged,
        budgets.blockers,
        short,
        crowded,
        unschedulable,
        disruption.blockers(budgets.held(accept)),
    )
    standing, accepted = split_accepted(accept, blockers)
    warnings = chain(
        accepted,
        tight,
        snapshot.unseen,
        (finding for finding in limited if finding.object not in blocked),
        unmanaged if evict_unmanaged else (),
        budgets.warnings,
        cautions.about_unfinished_work(snapshot, moving, accept),
        cautions.about_tolerations(how, returning),
        cautions.about_daemon_sets(snapshot, leaving, new),
        cautions.about_platform(old, new),
        cautions.about_size(template, snapshot.nodes, returning) if template and planned else (),
        cautions.about_hand_edits(old, source, new) if source else (),
    )
    needed = fit.nodes_needed(longest) if template is target else None
    return Findings(
        [finding for kind in _by_code(standing) for finding in kind],
        [finding for kind in _by_code(warnings) for finding in first_few(kind, MOST_OF_A_KIND)],
        needed,
        disruption.counts(),
    )


def _once_for_replicas(how: Moving) -> Surge:
    known: dict[object, int] = {}

    def surge(pod: Pod) -> int:
        if not pod.replica_set or pod.node is None:
            return 0
        key = (pod.workload, pod.replica_set, pod.ready, pod.claims, *pod.labels.items())
        if key not in known:
            known[key] = how.surge_of(pod)
        return known[key]

    return surge


def _starting_first(
    moving: Sequence[Pod],
    surge: Surge,
    verdict: Verdict,
    placeless: Sequence[Finding],
    accept: Sequence[str],
) -> set[str]:
    """By UID. A pod with nowhere to go is evicted all the same, once that blocker is accepted."""
    evicted = {f.object for f in placeless if is_accepted(accept, f.code, f.object)}
    return {
        pod.uid
        for pod in moving
        if surge(pod) and pod.uid not in verdict.evicted_first
        if not (evicted and (pod.workload in evicted or pod.uid in verdict.left))
    }


def _will_open(node: Node) -> bool:
    return not node.cordoned or NodeMark.CORDON in our_marks(node)


def _place(
    move: Move, places: Places, new: Places, has_target: bool
) -> tuple[list[Finding], dict[Region, list[Pod]]]:
    """Sort pods into those that not even an empty node would take, and the rest by where."""
    stranded: dict[str, Finding] = {}
    regions: defaultdict[Region, list[Pod]] = defaultdict(list)
    for group in move.groups:
        pod, region = group.pods[0], places.admitting(group.needs)
        if pod.managed and pod.node and region.fits(group.needs):
            regions[region] += group.pods
        # One that tolerates the cordon returns to its old node, where the prune waits for it.
        elif group.must_land and pod.workload not in stranded:
            stranded[pod.workload] = _stranded(pod, move.volumes_of(pod), places, new, has_target)
    return list(stranded.values()), regions


def _stranded(
    pod: Pod, volumes: list[Volume], places: Places, new: Places, has_target: bool
) -> Finding:
    if volumes and places.fit(pod.needs):
        usable = places.admitting(pod.needs).places
        volume = next((v for v in volumes if not _reachable(v, usable)), volumes[0])
        where = " or ".join(" and ".join(map(str, term)) for term in volume.affinity[:3])
        return Finding(
            code="VolumeCannotFollow",
            object=pod.workload,
            message=f"Pod {pod.key} uses volume {volume.name} (claim {volume.claim}), which needs "
            f"a node with {where}, and no node that could take the pod has that; keep that zone "
            "in the pool, or move the data first.",
        )
    if has_target or new.all:
        nearest = next(iter(new.admitting(pod.needs).places or new.all), None)
        none = "the pool will have no open node; add one"
        reason = (
            f"no new node and no other pool: {why_not(pod.needs, nearest) if nearest else none}"
        )
    else:
        nearest = next(iter(places.admitting(pod.needs).places or places.all), None)
        why = why_not(pod.needs, nearest, "other") if nearest else "none is open; add a pool"
        reason = f"no node that stays: {why}"
    return Finding(
        code="PodCannotMove", object=pod.workload, message=f"Pod {pod.key} fits {reason}."
    )


def _reachable(volume: Volume, places: Iterable[Place]) -> bool:
    return any(matches(term, place.labels) for place in places for term in volume.affinity)


def _unmanaged(pod: Pod, allowed: bool) -> Finding:
    fix = (
        "it will be lost, as evictUnmanagedPods allows; give it a controller to keep it"
        if allowed
        else "nothing would recreate it; give it one, remove it, or set rollout.evictUnmanagedPods"
    )
    message = f"Pod {pod.key} has no controller, so {fix}."
    return Finding(code="UnmanagedPod", object=pod.workload, message=message)


def _usage(snapshot: Snapshot, staying: Iterable[Pod], planned: Iterable[Place]) -> Usage:
    tenants: defaultdict[str, list[Needs]] = defaultdict(list)
    for pod in staying:
        tenants[pod.node or ""].append(pod.needs)
    for place in planned:
        tenants[place.name] = [d.needs for d in snapshot.daemon_sets if not why_not(d.needs, place)]
    return defaultdict(Counter, {name: total(needs) for name, needs in tenants.items()})


def _by_code(findings: Iterable[Finding]) -> list[list[Finding]]:
    """One finding for each code and object."""
    by_code: defaultdict[str, dict[str, Finding]] = defaultdict(dict)
    for finding in findings:
        by_code[finding.code].setdefault(finding.object, finding)
    return [[found[name] for name in sorted(found)] for found in by_code.values()]
