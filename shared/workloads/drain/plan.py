"""A drain's decisions: given the tracker and the time, the one thing to do next."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from shared.domain.drain_state import DrainState
from shared.domain.model import Json, timestamp
from shared.domain.waits import Obstacle, WaitCode
from shared.workloads.drain.spec import (
    BetweenBatches,
    CanaryDone,
    Drained,
    DrainOutcome,
    DrainSpec,
    Stuck,
    Unhealthy,
)
from shared.workloads.drain.tracker import DrainTracker
from shared.workloads.objects import Node, Pod, Snapshot
from shared.workloads.placement import Place, Places

AT_ONCE = 16  # Calls in flight. Events are read between waves, so this also bounds staleness.
MOST_RELAPSES = 3
AFTER_CANARY = "The canary has moved; check its workloads, then resume."


@dataclass(frozen=True, slots=True)
class PatchNodes:
    patches: list[tuple[Node, Json]]


@dataclass(frozen=True, slots=True)
class EvictPods:
    pods: list[Pod]


@dataclass(frozen=True, slots=True)
class Watch:
    soak_until: datetime | None = None  # Set when nothing but the soak is left.


DrainAction = PatchNodes | EvictPods | Watch | DrainOutcome


class DrainPlan:
    def __init__(
        self, spec: DrainSpec, state: DrainState, snapshot: Snapshot, now: datetime
    ) -> None:
        self._spec = spec
        self._settings = spec.settings
        self._state = state.model_copy()
        self._state.started_at = state.started_at or now
        self._progress_at = state.progress_at or now
        self.tracker = DrainTracker(spec, self._state, snapshot, now)

    def next_action(self, now: datetime) -> DrainAction:
        tracker, state = self.tracker, self._state
        tracker.now = now
        tracker.settle()
        if not state.batch_open:
            return self._between_batches()
        # Every cordon comes before any eviction, so that no pod moves twice.
        if patches := tracker.patches(AT_ONCE):
            return PatchNodes(patches)
        if unhealthy := self._unhealthy(now):
            return unhealthy
        if tracker.batch and (pods := tracker.queue.take(AT_ONCE)):
            tracker.note_baselines(pods)
            patches = tracker.patches(AT_ONCE)
            return PatchNodes(patches) if patches else EvictPods(pods)
        if tracker.batch_pods or tracker.gate.short:
            return self._wait(now)
        return self._soak(now)

    def evicted(self, pod: Pod) -> None:
        self.tracker.queue.spend(pod)
        self.tracker.evicted(pod)
        self._state.pods_moved += 1
        self._state.soak_until = None
        self._progress_at = self.tracker.now

    def state(self) -> DrainState:
        """A copy, to be stored."""
        tracker = self.tracker
        tracker.settle()
        obstacle = self.waiting_for() if self._state.batch_open else None
        return self._state.model_copy(
            update={
                "progress_at": self._progress_at,
                "short_since": tracker.gate.clocks(),
                "nodes_total": len(tracker.leaving),
                "nodes_done": len(tracker.leaving) - len(tracker.holding),
                "waiting_for": obstacle and obstacle.reason,
                "waiting_code": obstacle.code if obstacle else WaitCode.DRAINING,
            }
        )

    def start_batch(self, nodes: list[str]) -> None:
        """Save before acting on it: a crash from then on can only make the batch smaller."""
        self._state.batch += 1
        self._state.batch_open = True
        self._progress_at = self.tracker.now
        self.tracker.open_batch(self._state.batch, nodes)

    def waiting_for(self) -> Obstacle:
        tracker = self.tracker
        if obstacle := next(tracker.obstacles(), None):
            return obstacle
        if workload := next(iter(tracker.gate.short), None):
            return Obstacle(WaitCode.WORKLOAD_NOT_READY, f"{tracker.gate.describe(workload)}.")
        if self._state.soak_until:
            return Obstacle(
                WaitCode.SOAK,
                f"The workloads moved off node {next(iter(tracker.batch), 'that has gone')}"
                f"{f' and {len(tracker.batch) - 1} more' if len(tracker.batch) > 1 else ''} "
                f"must stay healthy until {timestamp(self._state.soak_until)}.",
            )
        reason = f"{len(tracker.holding)} of {len(tracker.leaving)} nodes are still to be drained."
        return Obstacle(WaitCode.DRAINING, reason)

    def _between_batches(self) -> DrainAction:
        tracker, state = self.tracker, self._state
        if state.awaiting_resume:
            return CanaryDone(AFTER_CANARY)
        is_untouched = tracker.holding and not state.batch  # Nothing is cordoned before its checks.
        if not is_untouched and (patches := tracker.patches(AT_ONCE)):
            return PatchNodes(patches)
        return BetweenBatches(self._next_batch()) if tracker.holding else Drained()

    def _next_batch(self) -> list[str]:
        tracker = self.tracker
        if self._spec.one_batch:
            return sorted(tracker.holding)
        if self._spec.canary and not self._state.canary_done:
            return [min(self._telling_nodes() or tracker.holding, key=self._cost_as_canary)]
        # Pods on a dead node serve nobody, and keep their budgets shut.
        names = sorted(tracker.holding, key=lambda name: (tracker.index.nodes[name].ready, name))
        return names[: self._settings.nodes_per_batch(len(tracker.leaving))]

    def _telling_nodes(self) -> list[str]:
        """Nodes with a working pod that could land on the target, and so would test it."""
        index = self.tracker.index
        target = Places([Place.of(n) for n in index.nodes.values() if self._spec.receiving(n)])
        return [
            name
            for name, pods in self.tracker.holding.items()
            if any(
                pod.managed
                and not pod.runs_to_completion
                and index.is_healthy(pod)
                and target.fit(pod.needs)
                for pod in pods.values()
            )
        ]

    def _cost_as_canary(self, name: str) -> tuple[bool, int, str]:
        pods = self.tracker.holding[name].values()
        return any(self.tracker.queue.obstacle(pod) for pod in pods), len(pods), name

    def _unhealthy(self, now: datetime) -> Unhealthy | None:
        limit = self._settings.health_timeout_seconds
        for workload, since in self.tracker.gate.clocks(most=1).items():
            if (now - since).total_seconds() >= limit:
                return Unhealthy(f"After {limit:g} s, {self.tracker.gate.describe(workload)}.")
        return None

    def _wait(self, now: datetime) -> Watch | Stuck:
        state, limit = self._state, self._settings.drain_timeout_seconds
        if state.soak_until:
            state.soak_until = None
            state.relapses += 1
        if (now - self._progress_at).total_seconds() >= limit:
            obstacle = self.waiting_for()
            if self.tracker.batch_pods:
                return Stuck(obstacle.reason, obstacle.code)
            # A workload that keeps recovering in time would otherwise restart the soak for ever.
            if state.relapses >= MOST_RELAPSES:
                reason = f"The soak has broken {state.relapses} times: {obstacle.reason}"
                return Stuck(reason, obstacle.code)
        return Watch()

    def _soak(self, now: datetime) -> DrainAction:
        tracker, state = self.tracker, self._state
        moved = tracker.gate.ready_before
        if moved and not self._spec.rollback:
            soak = timedelta(seconds=self._settings.batch_soak_seconds)
            state.soak_until = state.soak_until or now + soak
            if now < state.soak_until:
                return Watch(state.soak_until)
        if moved and self._spec.canary and not state.canary_done:
            state.canary_done = self._target_proven() or not self._telling_nodes()
            pauses = self._settings.pause_after_canary and not self._spec.rollback
            state.awaiting_resume = state.canary_done and pauses
        state.batch_open, state.soak_until, state.relapses = False, None, 0
        self._progress_at = now
        tracker.close_batch()
        return self._between_batches()

    def _target_proven(self) -> bool:
        index = self.tracker.index
        return any(
            self._spec.receiving(index.nodes[pod.node or ""])
            for workload in self.tracker.gate.ready_before
            for pod in index.healthy[workload].values()
        )
