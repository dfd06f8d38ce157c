"""Tries every way to pack the hardest pods of a small move. If they fail, so does the move."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from shared.workloads.scheduling.hosts import HostSet, members
from shared.workloads.scheduling.move import Group, Move
from shared.workloads.scheduling.rules import Filter

MOST_PODS, MOST_HOSTS, MOST_STEPS = 40, 64, 20_000

Limit = tuple[Sequence[int], Mapping[int, int]]  # Each host's domain, and what each may gain.
Confinement = Callable[[Group], tuple[HostSet, list[Limit]]]


def cannot_be_packed(
    move: Move, usable: HostSet, suspects: Sequence[Group], confinement: Confinement
) -> bool:
    """False also when the search gives up."""
    groups = [
        g for g in move.groups if g.must_land and (g.reach & usable).bit_count() <= MOST_HOSTS
    ]
    if not any(group in groups for group in suspects):
        return False
    roomiest = {r: max(1, *(free[h] for h in members(usable))) for r, free in move.free.items()}

    def hardness(group: Group) -> float:
        return max(amount / roomiest[r] for r, amount in group.demand) + len(group.rules) / 2

    groups.sort(key=lambda group: (group not in suspects, -hardness(group)))
    pods = [group for group in groups for _ in group.pods][:MOST_PODS]
    return not _Search(move, pods, confinement).may_pack(0, 0, 0)


class _Search:
    def __init__(self, move: Move, pods: Sequence[Group], confinement: Confinement) -> None:
        self._pods, self._places, self._steps = pods, move.hosts.places, 0
        self._confined = {group: confinement(group) for group in dict.fromkeys(pods)}
        self._free = {resource: free.copy() for resource, free in move.free.items()}
        self._tallies = [tally.copy() for tally in move.emptied]
        self._gained: Counter[tuple[Group, int, int]] = Counter()

    def may_pack(self, done: int, last: int, used: HostSet) -> bool:
        self._steps += 1
        if done == len(self._pods) or self._steps > MOST_STEPS:
            return True
        group = self._pods[done]
        hosts, limits = self._confined[group]
        if done and self._pods[done - 1] is group:
            hosts = hosts >> last << last  # Replicas are alike, so one order of them will do.
        for rule in group.rules:
            if rule.filter in (Filter.ANTI_AFFINITY, Filter.OTHERS_ANTI_AFFINITY):
                hosts &= rule.allows(self._tallies, 0)
        tried = set()
        for host in members(hosts):
            # Planned nodes of one zone are alike too, until one is used.
            likeness = host if used >> host & 1 else self._places[host].name
            if likeness in tried or any(self._free[r][host] < n for r, n in group.demand):
                continue
            if any(
                self._gained[group, index, domain_of[host]] >= most.get(domain_of[host], 0)
                for index, (domain_of, most) in enumerate(limits)
            ):
                continue
            tried.add(likeness)
            self._add(group, host, 1)
            if self.may_pack(done + 1, host, used | 1 << host):
                return True
            self._add(group, host, -1)
        return False

    def _add(self, group: Group, host: int, pods: int) -> None:
        for resource, amount in group.demand:
            self._free[resource][host] -= amount * pods
        for tally in group.counted_in:
            self._tallies[tally].add(host, pods)
        for index, (domain_of, _) in enumerate(self._confined[group][1]):
            self._gained[group, index, domain_of[host]] += pods
