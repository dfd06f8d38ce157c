"""Which of the nodes that pass its filters the scheduler would pick, by its default scores.

Chance stands in for the scores that are not modelled, such as preferences and cached images.
"""

import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence

from shared.workloads.objects import SCALED_KINDS
from shared.workloads.scheduling.move import Group, Move

MOST_SCORED = 16  # The scheduler, too, scores only a sample of a large cluster.
CHANCE = 5  # Each modelled score runs from 0 to 100.
SPREAD_WEIGHT = 2


class Scores:
    """For one trial."""

    def __init__(self, move: Move, chance: random.Random, *, spreads: bool) -> None:
        """Only with `spreads` do a controller's replicas prefer to be apart."""
        self._places, self._chance, self._spreads = move.hosts.places, chance, spreads
        self._landed: Counter[tuple[str, int]] = Counter()

    def pick(self, group: Group, hosts: Sequence[int], free: Mapping[str, Sequence[float]]) -> int:
        asked, workload = dict(group.demand), group.workload
        siblings = {host: self._landed[workload, host] for host in hosts}
        most = max(siblings.values()) if self._spreads and workload.startswith(SCALED_KINDS) else 0

        def score(host: int) -> float:
            cpu, memory = (self._used(name, host, free, asked) for name in ("cpu", "memory"))
            least_allocated, balanced = 1 - (cpu + memory) / 2, 1 - abs(cpu - memory) / 2
            apart = 1 - siblings[host] / most if most else 0
            modelled = least_allocated + balanced + SPREAD_WEIGHT * apart
            return 100 * modelled + self._chance.uniform(0, CHANCE)

        best = max(hosts, key=score)
        self._landed[workload, best] += 1
        return best

    def _used(
        self, name: str, host: int, free: Mapping[str, Sequence[float]], asked: Mapping[str, int]
    ) -> float:
        """The node's share that would be requested, with the pod on it."""
        size = self._places[host].allocatable.get(name, 0)
        if name not in free or not 0 < size < math.inf:
            return 0
        return 1 - (free[name][host] - asked.get(name, 0)) / size
