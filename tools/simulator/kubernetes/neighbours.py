"""The scheduler's filters that look at other pods: topology spread, and a pod's anti-affinity.

Both see only the pod's own namespace.
"""

from collections import Counter
from collections.abc import Callable

from tools.simulator.kubernetes.facts import is_active, labels_of, node_of
from tools.simulator.kubernetes.kinds import Json
from tools.simulator.kubernetes.registry import Registry
from tools.simulator.kubernetes.selectors import selects

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def minds_neighbours(pod: Json) -> bool:
    return bool(_spreads(pod) or _shunned(pod))


def allowed_by_neighbours(
    registry: Registry, pod: Json, nodes: list[Json], is_domain: Callable[[Json, Json], bool]
) -> list[Json]:
    """`is_domain` says whether a spread constraint counts a node."""
    for term in _shunned(pod):
        key, taken = term["topologyKey"], _count(registry, pod, term, registry.all("Node"))
        nodes = [node for node in nodes if not taken[labels_of(node).get(key, "")]]
    for spread in _spreads(pod):
        key = spread["topologyKey"]
        counts = _count(
            registry, pod, spread, [n for n in registry.all("Node") if is_domain(spread, n)]
        )
        least = min(counts.values()) if len(counts) >= spread.get("minDomains", 1) else 0
        most = least + spread["maxSkew"] - selects(spread.get("labelSelector"), labels_of(pod))
        nodes = [n for n in nodes if key in labels_of(n) and counts[labels_of(n)[key]] <= most]
    return nodes


def _spreads(pod: Json) -> list[Json]:
    constraints = pod["spec"].get("topologySpreadConstraints", [])
    return [each for each in constraints if each["whenUnsatisfiable"] == "DoNotSchedule"]


def _shunned(pod: Json) -> list[Json]:
    return list(pod["spec"].get("affinity", {}).get("podAntiAffinity", {}).get(REQUIRED, []))


def _count(registry: Registry, pod: Json, term: Json, nodes: list[Json]) -> Counter[str]:
    """The term's pods in each domain of these nodes, the empty ones included."""
    key = term["topologyKey"]
    domains = {n["metadata"]["name"]: labels_of(n)[key] for n in nodes if key in labels_of(n)}
    counts = Counter(dict.fromkeys(domains.values(), 0))
    counts.update(
        domains[node_of(other)]
        for other in registry.all("Pod", pod["metadata"]["namespace"])
        if node_of(other) in domains and is_active(other)
        if selects(term.get("labelSelector"), labels_of(other))
    )
    return counts
