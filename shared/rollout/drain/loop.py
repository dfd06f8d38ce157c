"""The one drain, for rollouts, rollbacks, prunes and rolling updates.

A step reads what its batch needs, watches that, and does what `DrainPlan` decides. It may be killed
between any two effects: the next step finds its place from the saved state and the Nodes' notes.
"""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime, timedelta

from shared.domain.model import Clock, Json
from shared.domain.pool.nodes import NodeTemplate
from shared.domain.rollout.drain import DrainState
from shared.kubernetes import resources
from shared.kubernetes.answers import Denied, Eviction, EvictionRefused
from shared.kubernetes.api import together
from shared.kubernetes.client import Kubernetes
from shared.kubernetes.feed import Feed
from shared.rollout.drain.fit import Autoscaled, BatchFit
from shared.workloads.drain.actions import (
    Effect,
    EvictPods,
    GiveBackPods,
    JudgeFit,
    PatchNodes,
    Read,
    ReadClaims,
    ReadJobs,
    ReadPods,
    ReadServices,
    ReleasePods,
    Watch,
)
from shared.workloads.drain.plan import DrainPlan
from shared.workloads.drain.spec import BetweenBatches, Draining, DrainOutcome, DrainSpec
from shared.workloads.marks import giving_back, marking_pod, releasing
from shared.workloads.objects import RELEASED, Change, Node, Pod

SAVE_EVERY = timedelta(seconds=3)
HEED_CONTROLS_WITHIN = timedelta(seconds=0.5)  # A pause or a cancel is only seen by a save.
LEAST_WORK = timedelta(seconds=1)  # Even if listing a large cluster used up the whole step.
SOAK_LOOK = timedelta(seconds=10)  # A longer soak or wait for a Job is checked this often.
SHORTEST_WAIT = 0.001

SaveState = Callable[[DrainState], Awaitable[bool]]
MayStart = Callable[[Sequence[str]], Awaitable[bool]]


async def _always(nodes: Sequence[str]) -> bool:
    return True


async def _no_autoscalers(nodes: Sequence[Node]) -> Sequence[NodeTemplate]:
    return ()


async def drain(
    kubernetes: Kubernetes,
    spec: DrainSpec,
    state: DrainState,
    *,
    clock: Clock,
    until: datetime,
    save: SaveState,
    may_start: MayStart = _always,
    autoscaled: Autoscaled = _no_autoscalers,
) -> DrainOutcome:
    """Work until there is an outcome, or until `until`. Raises `KubernetesUnavailable`.

    The last state has been given to `save` by the time this returns. When `save` answers False,
    nothing more is done and the outcome is `Draining`. `may_start` is asked before each batch.
    """
    async with kubernetes.watch() as (snapshot, feed):
        plan = DrainPlan(spec, state, snapshot, clock())
        fit = BatchFit(kubernetes, feed, spec, plan.tracker, autoscaled)
        step = _Step(kubernetes, plan, feed, fit, clock, save, state)
        try:
            outcome = await step.run(until, may_start)
            await step.save_if_changed()
        except _Stopped:
            return _draining(plan)
        return outcome


def _draining(plan: DrainPlan, come_back_at: datetime | None = None) -> Draining:
    obstacle = plan.waiting_for()
    return Draining(obstacle.reason, come_back_at, obstacle.code)


class _Stopped(Exception):
    """The caller wants no further effect."""


class _Step:
    def __init__(
        self,
        kubernetes: Kubernetes,
        plan: DrainPlan,
        feed: Feed,
        fit: BatchFit,
        clock: Clock,
        save: SaveState,
        saved: DrainState,
    ) -> None:
        self._kubernetes = kubernetes
        self._plan = plan
        self._feed = feed
        self._fit = fit
        self._clock = clock
        self._store = save
        self._saved = saved
        self._saved_at: datetime | None = None
        self._tick_at = clock() + SAVE_EVERY
        self._is_idle = True  # It has changed nothing yet, so reading does not use up its time.

    async def run(self, until: datetime, may_start: MayStart) -> DrainOutcome:
        plan = self._plan
        work_until = max(until, self._clock() + LEAST_WORK)
        while True:
            now = self._catch_up()
            match plan.next_action(now):
                case step if isinstance(step, Read):
                    await self._read(step)
                    work_until += self._clock() - now if self._is_idle else timedelta()
                case step if isinstance(step, Effect | BetweenBatches) and now >= work_until:
                    return _draining(plan)
                case BetweenBatches(nodes) if await may_start(nodes):
                    plan.start_batch(nodes)
                    await self._save()
                case step if isinstance(step, Effect | Watch) and self._save_is_due(step, now):
                    # Also how a worker that has stalled past its lease finds out before it acts.
                    await self._save()
                case step if isinstance(step, Effect):
                    await self._act(step)
                case Watch(idle_until) if idle_until and idle_until - now > SOAK_LOOK:
                    return _draining(plan, come_back_at=now + SOAK_LOOK)
                case Watch() if now >= until:
                    return _draining(plan)
                case Watch(idle_until):
                    wake_at = min(until, self._tick_at, idle_until or until)
                    await self._feed.wait(max(SHORTEST_WAIT, (wake_at - now).total_seconds()))
                case outcome:
                    return outcome

    async def save_if_changed(self) -> None:
        if self._plan.state() != self._saved:
            await self._save()

    def _catch_up(self) -> datetime:
        tracker = self._plan.tracker
        now = tracker.index.now = self._clock()
        for change in self._feed.take():
            tracker.apply(change)
        if now >= self._tick_at:
            tracker.tick()
            self._tick_at = now + SAVE_EVERY
        return now

    def _save_is_due(self, step: Effect | Watch, now: datetime) -> bool:
        limit = HEED_CONTROLS_WITHIN if isinstance(step, EvictPods) else SAVE_EVERY
        return self._saved_at is None or now - self._saved_at >= limit

    async def _save(self, state: DrainState | None = None) -> None:
        self._saved = state or self._plan.state()
        if not await self._store(self._saved):
            raise _Stopped
        self._saved_at = self._clock()

    async def _read(self, step: Read) -> None:
        match step:
            case ReadPods(scopes):
                self._plan.tracker.learn(scopes, await self._feed.read(scopes))
            case ReadJobs():
                self._plan.learn_jobs(await self._kubernetes.spare_failures())
            case ReadServices():
                self._plan.learn_services(await self._kubernetes.list_all(resources.SERVICES))
            case ReadClaims():
                self._plan.learn_claims(await self._kubernetes.list_all(resources.CLAIMS))
            case JudgeFit(pods):
                self._plan.learn_fit(await self._fit.judge(pods))

    async def _act(self, step: Effect) -> None:
        self._is_idle = False
        match step:
            case PatchNodes():
                await self._patch(step)
            case ReleasePods(pods) | EvictPods(pods) if self._has_old_clocks(pods):
                await self._forget_clocks(pods)  # The plan then chooses its pods afresh.
            case ReleasePods(pods):
                await self._release(pods)
            case EvictPods(pods):
                await self._evict(pods)
            case GiveBackPods(pods):
                await self._give_back(pods)

    async def _patch(self, step: PatchNodes) -> None:
        answers = await together(self._kubernetes.patch_node(*each) for each in step.patches)
        for (node, _), latest in zip(step.patches, answers, strict=True):
            self._plan.tracker.apply(Change(latest or node, deleted=latest is None))

    def _has_old_clocks(self, pods: list[Pod]) -> bool:
        """After a crash, a stored health clock would be held against the pods that move now."""
        return any(pod.workload in self._saved.short_since for pod in pods)

    async def _forget_clocks(self, pods: list[Pod]) -> None:
        stored, going = self._saved.short_since, {pod.workload for pod in pods}
        others = {name: since for name, since in stored.items() if name not in going}
        await self._save(self._saved.model_copy(update={"short_since": others}))

    async def _release(self, pods: list[Pod]) -> None:
        tracker = self._plan.tracker
        denials = await self._patch_pods(pods, marking_pod)
        await self._save()  # Whoever takes over after this will find the marks.
        marked = (tracker.index.pods.get(pod.uid) for pod in pods)
        going = [p for p in marked if p and RELEASED in p.labels and p.ready and not p.ends_at]
        for pod, message in denials + await self._patch_pods(going, releasing):
            tracker.successors.refuse(pod, f"it may not be released ({message})")
        self._plan.released()

    async def _give_back(self, pods: list[Pod]) -> None:
        tracker = self._plan.tracker
        # Why they go back is on their Nodes first, or the next step would release them again.
        await self._write_notes(len(pods))
        for pod, _ in await self._patch_pods(pods, giving_back):
            tracker.cannot_give_back(pod)

    async def _patch_pods(
        self, pods: list[Pod], patch_for: Callable[[Pod], Json | None]
    ) -> list[tuple[Pod, str]]:
        """Returns those that admission has denied, with its words."""
        patches = [(pod, patch) for pod in pods if (patch := patch_for(pod))]
        answers = await together(self._kubernetes.patch_pod(*each) for each in patches)
        denials = []
        for (pod, _), answer in zip(patches, answers, strict=True):
            if isinstance(answer, Denied):
                denials.append((pod, answer.message))
            else:
                self._plan.tracker.apply(Change(answer or pod, deleted=answer is None))
        return denials

    async def _evict(self, pods: list[Pod]) -> None:
        tracker = self._plan.tracker
        answers = await together(map(self._kubernetes.evict, pods))
        for pod, answer in zip(pods, answers, strict=True):
            match answer:
                case Eviction.ACCEPTED:
                    self._plan.evicted(pod)
                case Eviction.GONE:
                    tracker.apply(Change(pod, deleted=True))
                case EvictionRefused(message, by_budget):
                    self._plan.refused(pod, message, by_budget=by_budget)
        # At once: a step that ended here would forget how often a returning pod was evicted.
        await self._write_notes(len(pods))

    async def _write_notes(self, most: int) -> None:
        """A second try is for a Node that had changed meanwhile."""
        for _ in range(2):
            await self._patch(PatchNodes(self._plan.tracker.patches(most)))
