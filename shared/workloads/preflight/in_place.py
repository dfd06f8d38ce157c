"""What a change that we do not drain for would do to pods: new labels and taints on the nodes that
they run on, or a backend's own drain."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from shared.domain.pool.nodes import Finding, NodeTemplate
from shared.workloads.moving import DOWNTIME, Moving, downtime_finding, is_placeholder
from shared.workloads.objects import Node, Pod, Snapshot
from shared.workloads.placement import Place, Places, why_not
from shared.workloads.preflight.planned_nodes import autoscaled_pools
from shared.workloads.preflight.room import total
from shared.workloads.selectors import both, spell

EVICTED_BY_TAINT = "EvictedByTaint"


def reselecting(
    snapshot: Snapshot,
    nodes: Sequence[Node],
    before: NodeTemplate,
    after: NodeTemplate,
    *,
    autoscaled: Sequence[NodeTemplate] = (),
) -> list[Finding]:
    """A blocker for each workload on these nodes that the change evicts, or leaves no node."""
    were = {node.name: Place.of(node) for node in nodes}
    become = {name: _changed(place, before, after) for name, place in were.items()}
    pods = [pod for pod in _running(snapshot) if pod.node in were]
    others = [Place.of(node) for node in snapshot.nodes if node.is_open and node.name not in were]
    pools = autoscaled_pools(autoscaled, snapshot, total(pod.needs for pod in pods))
    others += [place for pool in pools for place in pool.zones]
    had, has = Places([*were.values(), *others]), Places([*become.values(), *others])
    evicting = [t for t in after.taints if t.effect == "NoExecute" and t not in before.taints]
    volumes = {volume.claim: volume for volume in snapshot.volumes}
    found: dict[str, Finding] = {}
    for pod in pods:
        needs = pod.needs
        for claim in filter(volumes.__contains__, pod.claims):
            needs = replace(needs, affinity=both(needs.affinity, volumes[claim].affinity))
        lasting = [each for each in needs.tolerations if not each.expires]
        if taint := next((t for t in evicting if not any(x.covers(t) for x in lasting)), None):
            code = EVICTED_BY_TAINT
            message = (
                f"The taint {spell(taint)} evicts pod {pod.key}, whatever its budget. Give it the "
                'toleration first, or add "rollout": {"force": true} to move it with care.'
            )
        elif pod.managed and had.fit(needs) and not has.fit(needs):
            code = "Unschedulable"
            why = why_not(needs, become[pod.node or ""], "changed")
            message = f"Pod {pod.key} runs on, but no node could take it again: {why}."
        else:
            continue
        found.setdefault(pod.workload, Finding(code=code, object=pod.workload, message=message))
    return [found[workload] for workload in sorted(found)]


def _changed(place: Place, before: NodeTemplate, after: NodeTemplate) -> Place:
    kept = {key: value for key, value in place.labels.items() if key not in before.labels}
    taints = (*(taint for taint in place.taints if taint not in before.taints), *after.taints)
    return replace(place, labels={**kept, **after.labels}, taints=taints)


def going_together(
    snapshot: Snapshot, nodes: Collection[str], at_once: int, accept: Sequence[str], *, drains: bool
) -> Iterator[Finding]:
    """A backend evicts all that no budget holds, from `at_once` of these nodes together.

    Where it `drains` nothing, no budget holds."""
    how, serving = Moving(snapshot, accept=accept), defaultdict[str, list[Pod]](list)
    for pod in _running(snapshot):
        if pod.ready:
            serving[pod.workload].append(pod)
    for pod, *more in serving.values():
        hosts = {each.node for each in (pod, *more)}
        is_exposed = more and len(hosts) <= at_once and all(host in nodes for host in hosts)
        if is_exposed and how.is_last(pod, 1) and not (drains and how.budgets.covering(pod)):
            why = (
                "no PodDisruptionBudget keeps the backend from evicting all its pods at once"
                if drains
                else "the backend upgrades this pool with no drain, and so heeds no budget"
            )
            if not how.consents(DOWNTIME, pod):
                yield downtime_finding(pod, why)


def _running(snapshot: Snapshot) -> Iterator[Pod]:
    live = (pod for pod in snapshot.pods if pod.is_workload and pod.ends_at is None)
    return (pod for pod in live if not is_placeholder(pod))
