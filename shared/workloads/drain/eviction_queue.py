"""The pods that wait to be released or evicted, and which of them may be now.

Pods that would get the same answer share a lane. A lane is looked at again only when its workload
or its budget changes, so an event costs the same however many pods wait.
"""

import math
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from shared.domain.operation.outcomes import Obstacle, WaitCode
from shared.domain.rollout.consent import is_accepted
from shared.domain.rollout.settings import RolloutSettings
from shared.workloads.budgets import goes_free, why_closed, why_overlapping
from shared.workloads.drain.index import ClusterIndex
from shared.workloads.drain.pace import Pace
from shared.workloads.drain.successors import Successors
from shared.workloads.objects import TEMPLATE_HASH, Budget, Pod


class Lane(NamedTuple):
    rank: float  # Higher priorities get the room first. A released pod needs none.
    workload: str
    budgets: tuple[str, ...]
    traits: tuple[object, ...]


class EvictionQueue:
    def __init__(
        self, index: ClusterIndex, pace: Pace, successors: Successors, settings: RolloutSettings
    ) -> None:
        self._index = index
        self._pace = pace
        self._successors = successors
        self._settings = settings
        self._lanes: defaultdict[Lane, OrderedDict[str, Pod]] = defaultdict(OrderedDict)
        self._lane_of: dict[str, Lane] = {}
        self._followers: defaultdict[str, dict[Lane, None]] = defaultdict(dict)
        self._awake: defaultdict[float, OrderedDict[Lane, None]] = defaultdict(OrderedDict)
        self._spent: Counter[str] = Counter()  # By budget, since we last heard from it.
        self._shut: set[str] = set()  # Budgets that have refused since then.
        self.refusals: dict[str, str] = {}  # By pod: the last, unless it was its budget's.
        self._resting: dict[str, None] = {}  # Refused pods, out of their lanes until `retry`.

    def add(self, pod: Pod) -> None:
        if pod.uid in self._resting:
            return
        budgets = tuple(budget.key for budget in self._budgets(pod))
        rank = math.inf if pod.released else pod.needs.priority
        health = pod.pending, pod.ready, self._index.is_healthy(pod)
        ownership = pod.replica_set, pod.released, TEMPLATE_HASH in pod.labels
        has_place = pod.uid not in self._successors.no_place
        lane = Lane(rank, pod.workload, budgets, (health, ownership, has_place, pod.accepts))
        self._lanes[lane][pod.uid] = pod
        self._lane_of[pod.uid] = lane
        self._wake([lane])
        for subject in (pod.workload, *budgets):
            self._followers[subject][lane] = None

    def remove(self, pod: Pod) -> None:
        if lane := self._lane_of.pop(pod.uid, None):
            del self._lanes[lane][pod.uid]

    def wake(self, workload_or_budget: str) -> None:
        self._spent.pop(workload_or_budget, None)
        self._shut.discard(workload_or_budget)
        self._wake(self._followers.get(workload_or_budget, {}))

    def take(self, most: int, *, only_released: bool = False) -> list[Pod]:
        """Pods of one rank that may all go at once. They stay queued until they are removed."""
        for rank in [math.inf] if only_released else sorted(self._awake, reverse=True):
            if chosen := self._take_from(self._awake[rank], most):
                return chosen
        return []

    def spend(self, pod: Pod) -> None:
        """Count an eviction against the pod's budget, until the budget itself reports."""
        for budget in self._budgets(pod):
            if not goes_free(pod, budget):
                self._spent[budget.key] += 1

    def refused(self, pod: Pod, message: str, *, by_budget: bool) -> None:
        """A budget is tried again the moment that it changes; anything else on `retry`."""
        budgets = self._budgets(pod)
        if by_budget and budgets:
            self._shut.add(budgets[0].key)
            self.refusals.pop(pod.uid, None)
        else:
            self.refusals[pod.uid] = message
            self.remove(pod)
            self._resting[pod.uid] = None

    def retry(self) -> list[str]:
        """Forget refusals that no event has lifted. Returns the pods to add again."""
        self._spent.clear()
        self._shut.clear()
        self._wake(lane for lane, pods in self._lanes.items() if pods)
        rested, self._resting = list(self._resting), {}
        return rested

    def obstacle(self, pod: Pod) -> Obstacle | None:
        """Why the pod may not go now."""
        budgets = self._budgets(pod)
        where = f"Pod {pod.key} on node {pod.node}"
        if not self._may_be_evicted(pod):
            return Obstacle(
                WaitCode.UNMANAGED_POD,
                f"{where} has no controller to recreate it; "
                "remove it yourself, or use rollout.evictUnmanagedPods.",
            )
        if len(budgets) > 1:
            return Obstacle(WaitCode.DISRUPTION_BUDGET, why_overlapping(pod, budgets))
        if refusal := self.refusals.get(pod.uid):
            return Obstacle(WaitCode.EVICTION_REFUSED, f"{where} was refused eviction: {refusal}")
        if unasked := self._successors.lack_of_consent(pod):
            return unasked
        if self.is_behind_budget(pod):
            return Obstacle(WaitCode.DISRUPTION_BUDGET, why_closed(pod, budgets[0]))
        return self._pace.obstacle(pod) if self.is_behind_workload(pod) else None

    def is_behind_budget(self, pod: Pod) -> bool:
        """Whether the pod would be evicted, if its one budget were open."""
        if not self._can_go(pod) or self._successors.is_to_release(pod):
            return False
        room = self._in_budget(pod)
        return room is not None and room <= 0 < self._pace.room(pod, in_budget=1)

    def is_behind_workload(self, pod: Pod) -> bool:
        """Whether the pod waits for its workload to have one to spare."""
        return self._can_go(pod) and not self.is_behind_budget(pod) and not self._has_room(pod)

    def _wake(self, lanes: Iterable[Lane]) -> None:
        for lane in lanes:
            self._awake[lane.rank][lane] = None

    def _take_from(self, lanes: OrderedDict[Lane, None], most: int) -> list[Pod]:
        chosen: list[Pod] = []
        claimed: Counter[str] = Counter()
        idle = []
        for lane in lanes:
            pods = self._lanes[lane].values()
            if not pods or not self._has_room(next(iter(pods))):
                idle.append(lane)
                continue
            for pod in pods:
                rooms = self._rooms(pod)
                if len(chosen) == most or any(rooms[limit] <= claimed[limit] for limit in rooms):
                    break
                claimed.update(rooms.keys())
                chosen.append(pod)
            if len(chosen) == most:
                break
        for lane in idle:
            del lanes[lane]
        return chosen

    def _budgets(self, pod: Pod) -> list[Budget]:
        return [] if pod.pending else self._index.budgets.covering(pod)

    def _can_go(self, pod: Pod) -> bool:
        return self._may_be_evicted(pod) and len(self._budgets(pod)) <= 1

    def _may_be_evicted(self, pod: Pod) -> bool:
        settings = self._settings
        is_allowed = pod.managed or settings.evict_unmanaged_pods
        return is_allowed or is_accepted(settings.accept, WaitCode.UNMANAGED_POD, pod.workload)

    def _has_room(self, pod: Pod) -> bool:
        return min(self._rooms(pod).values()) > 0

    def _rooms(self, pod: Pod) -> dict[str, float]:
        """Each thing that limits moves such as this pod's next, and how many it allows now."""
        if not self._can_go(pod):
            return {pod.uid: 0}
        if self._successors.is_to_release(pod):
            return {f"surge of {pod.workload}": self._successors.may_release(pod)}
        in_budget = self._in_budget(pod)
        rooms = {pod.workload: self._pace.room(pod, in_budget)}
        return rooms if in_budget is None else rooms | {self._budgets(pod)[0].key: in_budget}

    def _in_budget(self, pod: Pod) -> int | None:
        """None if no budget limits it."""
        for budget in self._budgets(pod):
            if budget.key in self._shut:
                return 0
            if not goes_free(pod, budget):
                return budget.allowed - self._spent[budget.key] if budget.observed else 0
        return None
