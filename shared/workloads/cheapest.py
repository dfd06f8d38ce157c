"""Which nodes of a pool to give up: those that are cheapest to empty, keeping its zones level."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from shared.workloads.budgets import Budgets, goes_free
from shared.workloads.marks import SCALE_DOWN_ANNOTATION
from shared.workloads.moving import local_data
from shared.workloads.objects import ZONE, Node, Pod, Snapshot
from shared.workloads.placement import Place, Places
from shared.workloads.selectors import both


class Cost(NamedTuple):
    """Of emptying a node. Each member outweighs all that follow."""

    held: bool  # It has a pod that would be lost or could not leave, or is marked to be kept.
    unfinished: int
    local_data: int
    takes_pods: bool
    pods: int
    cpu: int
    name: str


def cheapest(
    snapshot: Snapshot, nodes: Sequence[Node], count: int, *, beside: Sequence[Node] = ()
) -> list[Node]:
    """In the order chosen. A node that is not Ready adds nothing to its zone, so it goes first.

    The nodes `beside` them stay, and count in their zones. Of two zones that are level, the one
    where such a node is emptiest goes first: that is where a pod with a zonal disk finds room.
    """
    costs = _costs(snapshot, [*nodes, *beside])
    staying: defaultdict[str | None, list[int]] = defaultdict(list)
    for node in (node for node in beside if node.ready):
        staying[node.labels.get(ZONE)].append(costs[node.name].pods)
    chosen: list[Node] = []
    zones: defaultdict[str | None, list[Node]] = defaultdict(list)
    for node in sorted(nodes, key=lambda node: costs[node.name]):
        is_spare = not node.ready and not costs[node.name].held
        (chosen if is_spare else zones[node.labels.get(ZONE)]).append(node)

    def place_in_line(zone: str | None) -> tuple[int, float, Cost]:
        own, others = zones[zone], staying[zone]
        return -len(own) - len(others), min(others, default=math.inf), costs[own[0].name]

    while len(chosen) < min(count, len(nodes)):
        chosen.append(zones[min((z for z in zones if zones[z]), key=place_in_line)].pop(0))
    return chosen[:count]


def _costs(snapshot: Snapshot, nodes: Sequence[Node]) -> dict[str, Cost]:
    places = Places([Place.of(node) for node in snapshot.nodes if node.is_open])
    budgets = Budgets(snapshot.budgets)
    volumes = {volume.claim: volume for volume in snapshot.volumes}
    tenants: defaultdict[str | None, list[Pod]] = defaultdict(list)
    for pod in snapshot.pods:
        if pod.is_workload and pod.ends_at is None:
            tenants[pod.node].append(pod)

    def holds(pod: Pod) -> bool:
        needs = pod.needs
        for claim in filter(volumes.__contains__, pod.claims):
            needs = replace(needs, affinity=both(needs.affinity, volumes[claim].affinity))
        is_pinned = places.admitting(needs).names <= {pod.node}
        is_barred = any(not (b.allowed or goes_free(pod, b)) for b in budgets.covering(pod))
        return is_pinned or is_barred or not pod.managed

    def cost(node: Node, pods: list[Pod]) -> Cost:
        return Cost(
            held=node.annotations.get(SCALE_DOWN_ANNOTATION) == "true" or any(map(holds, pods)),
            unfinished=sum(pod.runs_to_completion for pod in pods),
            local_data=sum(bool(local_data(pod)) for pod in pods),
            takes_pods=node.is_open,
            pods=len(pods),
            cpu=sum(dict(pod.needs.requests).get("cpu", 0) for pod in pods),
            name=node.name,
        )

    return {node.name: cost(node, tenants[node.name]) for node in nodes}
