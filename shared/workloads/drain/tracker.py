"""Where a drain stands: which pods hold which nodes, kept current one change at a time.

It knows only the pods that it has asked for: those of the batch's nodes, and of their workloads.
"""

import math
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice

from shared.domain.model import Json, timestamp
from shared.domain.operation.outcomes import Obstacle, WaitCode
from shared.domain.rollout.drain import DrainState
from shared.workloads.drain.eviction_queue import EvictionQueue
from shared.workloads.drain.health import Dips, HealthGate
from shared.workloads.drain.holds import Holds
from shared.workloads.drain.index import ClusterIndex
from shared.workloads.drain.notes import Note, Refusal, note_on
from shared.workloads.drain.pace import Pace
from shared.workloads.drain.spec import DrainSpec
from shared.workloads.drain.successors import Successors
from shared.workloads.marks import NodeMark, marking
from shared.workloads.moving import BUDGET_NEVER_OPENS, LOCAL_DATA, Moving
from shared.workloads.objects import Budget, Change, Node, Pod, Scale, Snapshot, version_order
from shared.workloads.scopes import PodScope

EVICTIONS_PER_POD = 3
UNCOUNTED = ("Job ", "Pod ")  # No health is expected of these, so their other pods are not read.
TIME_TO_KILL = timedelta(seconds=5)  # What a kubelet gets beyond a pod's grace period.
ASSUMED_GRACE = timedelta(seconds=30)  # Until the watch tells us an evicted pod's own.
NOT_ASKED_GOING_BACK = (BUDGET_NEVER_OPENS, LOCAL_DATA)


class DrainTracker:
    def __init__(
        self, spec: DrainSpec, state: DrainState, snapshot: Snapshot, now: datetime
    ) -> None:
        self._spec, self._state = spec, state
        settings, started_at = spec.settings, state.started_at or now
        self._id = timestamp(started_at)
        self.index = index = ClusterIndex(now)
        self.gate = HealthGate(index, state.short_since)
        self.moving = Moving(
            Snapshot(),
            accept=[*settings.accept, *(NOT_ASKED_GOING_BACK if spec.rollback else ())],
            start_first=settings.start_first,
            scales=index.scales,
            budgets=index.budgets,
        )
        self.successors = Successors(index, self.gate, self.moving, self._keep_refusal)
        pace = Pace(spec, started_at, index, self.gate, self.moving, self.successors)
        self.queue = EvictionQueue(index, pace, self.successors, settings)
        self.dips = Dips(spec.dips, index, self.gate)
        self.queue.refusals = dict(state.refusals)
        self.holds = Holds(spec, index, self.moving)
        self.leaving: dict[str, None] = {}
        self.batch: dict[str, None] = {}
        self.holding: dict[str, dict[str, Pod]] = {}  # By leaving node that is not yet done.
        self.batch_pods: dict[str, Pod] = {}  # Those of them that are on the batch's nodes.
        self.unfinished: dict[str, Pod] = {}  # Those of the batch's that are left to run on.
        self.terminating: dict[str, datetime] = {}  # Those on their way, and their grace's end.
        self.unread: dict[PodScope, None] = {}  # Nothing may be concluded until these are read.
        self._read: set[PodScope] = set()
        self._followed: set[str] = set()
        self.unmarked: OrderedDict[str, None] = OrderedDict()  # Nodes that may need a patch.
        self.has_deployments = self.has_claims = False  # Among the pods that are to move.
        self._repels = False  # One of them tolerates the cordon.
        self._may_give_back: dict[str, None] = {}  # Workloads with released pods and some news.
        self._notes: dict[str, Note] = {}
        self._evictions_left: dict[str, int] = {}
        self._evicted: set[str] = set()
        self._touched: dict[str, None] = dict.fromkeys(state.short_since)

        self.index.scales |= {scale.workload: scale for scale in snapshot.scales}
        for budget in snapshot.budgets:
            self.index.budgets.put(budget)
        for node in snapshot.nodes:
            self._node_changed(node, deleted=False)
            if node.name in self.leaving and (note := note_on(node, self._id)):
                self._recall(node.name, note, state.batch if state.batch_open else None)
        for workload in (*state.opened_for, *self.dips.down()):
            self._follow(workload)
            self._touched[workload] = None

    def learn(self, scopes: Iterable[PodScope], pods: Iterable[Pod]) -> None:
        for scope in scopes:
            self._read.add(scope)
            self.unread.pop(scope, None)
            if scope.node in self.leaving:
                self.unmarked[scope.node] = None
        self._refresh(pods)

    def has_read(self, node: str) -> bool:
        return PodScope(node=node) in self._read

    def is_done(self, node: str) -> bool:
        was_done = node in self._notes and self._notes[node].done
        return node not in self.holding and (was_done or self.has_read(node))

    def was_in_batch(self, node: str) -> bool:
        return node in self._notes and self._notes[node].batch > 0

    def reconsider(self) -> None:
        """After a change in which pods are held back, or in which marks are wanted."""
        self.unmarked.update(self.leaving)
        self._refresh(pod for name in self.leaving for pod in self.index.on_node[name].values())

    def apply(self, change: Change) -> None:
        match change.subject:
            case Node() as node:
                self._node_changed(node, change.deleted)
            case Pod() as pod if change.deleted or not _is_older(pod, self.index.pods.get(pod.uid)):
                self._notice_return(pod)
                self._pod_changed(pod, change.deleted)
            case Budget() as budget:
                self._budget_changed(budget, change.deleted)
            case Scale() as scale:
                self._scale_changed(scale, change.deleted)

    def settle(self) -> None:
        """Draw the conclusions from the changes so far, once for each workload."""
        if self.unread:
            return
        for workload in self._touched:
            self.gate.review(workload)
            self.dips.review(workload)
            self.queue.wake(workload)
            if self.index.released[workload]:
                self._may_give_back[workload] = None
        self._touched = {}

    def to_give_back(self, most: int) -> list[Pod]:
        """The next few released pods that should be their ReplicaSet's again."""
        for workload in list(self._may_give_back):
            if pods := self.successors.to_give_back(workload, self._may_leave):
                return pods[:most]
            del self._may_give_back[workload]
        return []

    def cannot_give_back(self, pod: Pod) -> None:
        """It is tried again at the next tick."""
        self._may_give_back.pop(pod.workload, None)

    def tick(self) -> None:
        """Catch up with what only time changes."""
        pods = self.index.pods
        self._refresh([pods[uid] for uid in self.queue.retry() if uid in pods])
        for waiting in (self.index.ending, self.index.warming, self.index.released):
            self._refresh(pod for each in waiting.values() for pod in each.values())
        self._touched |= dict.fromkeys(self.dips.down())

    def open_batch(self, number: int, nodes: Iterable[str]) -> None:
        for name in nodes:
            note = self._note(name)
            note.batch, released = number, self.index.released
            note.ready_before = {w: n for w, n in note.ready_before.items() if released[w]}
            self.batch[name] = None
            self._refresh(self.index.on_node[name].values())

    def close_batch(self) -> None:
        self.batch = {}
        self.gate.ready_before = {}
        self._refresh(self.batch_pods.values())

    def patches(self, most: int) -> list[tuple[Node, Json]]:
        """The next few patches that leaving nodes need."""
        found: list[tuple[Node, Json]] = []
        while self.unmarked and not found:
            for name in list(islice(self.unmarked, most)):
                if patch := self._patch_for(name):
                    found.append((self.index.nodes[name], patch))
                else:
                    del self.unmarked[name]
        return found

    def note_baselines(self, pods: Iterable[Pod]) -> None:
        """Note how ready these pods' workloads are. That must be on a Node before they go."""
        for pod in pods:
            baseline = self.gate.baseline(pod)
            # A released pod must not outlast the figure, so that is on its own Node.
            is_new = self.gate.ready_before.get(pod.workload) != baseline
            if is_new or self.successors.is_to_release(pod):
                keeper = pod.node if pod.node in self.batch else next(iter(self.batch))
                self._note(keeper).ready_before[pod.workload] = baseline
                self.gate.ready_before[pod.workload] = baseline

    def evicted(self, pod: Pod) -> None:
        """Treat the pod as terminating from now on, whatever older events still arrive."""
        self._evicted.add(pod.uid)
        self.gate.restart_clock(pod.workload)
        self._pod_changed(pod, deleted=False)
        if pod.node and self._may_come_back(pod):
            left = self._count_evictions(pod, 1)
            if left <= len(self.index.released[pod.workload]):
                self._refresh(self.index.live[pod.workload].values())
        self.dips.review(pod.workload)  # Its successor may be Ready before the next look.

    def obstacles(self) -> Iterator[Obstacle]:
        """What keeps the batch's pods on their nodes. Broken pods first: they close budgets.

        Unfinished work is named once nothing else moves, as an operator may be waiting for it.
        A refusal comes before a closed budget, which alone would not hold up the other nodes.
        """
        if not self.is_moving:
            yield from filter(None, map(self.holds.obstacle, self.unfinished.values()))
        others = [pod for uid, pod in self.batch_pods.items() if uid not in self.unfinished]
        staying = [pod for pod in others if not pod.ends_at]
        is_healthy, refused = self.index.is_healthy, self.queue.refusals
        staying.sort(key=lambda pod: (is_healthy(pod), pod.uid not in refused, not pod.released))
        for pod in staying:
            if pod.released and pod.workload in self.gate.short:
                yield Obstacle(WaitCode.WORKLOAD_NOT_READY, f"{self.gate.describe(pod.workload)}.")
            elif obstacle := self.holds.obstacle(pod) or self.queue.obstacle(pod):
                yield obstacle
        for pod in others:
            state = "shutting down" if pod.ends_at else "about to be evicted"
            yield Obstacle(WaitCode.DRAINING, f"Pod {pod.key} on node {pod.node} is {state}.")

    @property
    def is_moving(self) -> bool:
        return bool(self.terminating or self.gate.short)

    def _want(self, *scopes: PodScope) -> None:
        self.unread |= {scope: None for scope in scopes if scope not in self._read}

    def _follow(self, workload: str) -> None:
        if workload not in self._followed:
            self._followed.add(workload)
            self._want(*self.index.scopes_of(workload))

    def _recall(self, name: str, note: Note, batch: int | None) -> None:
        self._notes[name] = note
        for workload, left in note.evictions_left.items():
            self._evictions_left[workload] = min(left, self._evictions_left.get(workload, left))
        refusals = self.successors.refusals
        for workload, refusal in note.refusals.items():
            if refusal.until >= refusals.get(workload, refusal).until:
                refusals[workload] = refusal
        if note.batch == batch:
            self.batch[name] = None
            self._want(PodScope(node=name))
            for workload, ready in note.ready_before.items():
                self.gate.hold(workload, ready)
                self._touched[workload] = None
                if not workload.startswith(UNCOUNTED):
                    self._follow(workload)

    def _note(self, name: str) -> Note:
        """The node's note, to be changed."""
        self.unmarked[name] = None
        return self._notes.setdefault(name, Note(drain=self._id))

    def _keep_refusal(self, pod: Pod, refusal: Refusal) -> None:
        self._note(pod.node or "").refusals[pod.workload] = refusal
        self._touched[pod.workload] = None

    def _may_leave(self, pod: Pod) -> bool:
        """Whether this drain would still evict the released pod."""
        is_ours = pod.node in self.leaving and self.was_in_batch(pod.node or "")
        is_held = pod.uid in self.unfinished or self.moving.data_loss(pod)
        return is_ours and not (pod.workload in self._state.staying or is_held)

    def _patch_for(self, name: str) -> Json | None:
        if name not in self.leaving or self._state.opened_for:
            return None
        is_done = self.is_done(name)
        if is_done or name in self._notes:
            self._notes.setdefault(name, Note(drain=self._id)).done = is_done
        node, note = self.index.nodes[name], self._notes.get(name)
        # An autoscaler that removed an emptied node would take its note, and the way back, along.
        marks = [NodeMark.CORDON, NodeMark.NO_SCALE_DOWN]
        if self._repels:
            marks.append(NodeMark.REPEL)
        pods = self.index.on_node[name].values()
        if is_done and self.has_read(name) and all(pod.ends_at for pod in pods):
            marks.append(NodeMark.NO_LOAD_BALANCER)
        return marking(node, marks, note.model_dump_json() if note else None, now=self.index.now)

    def _node_changed(self, node: Node, deleted: bool) -> None:
        name, known = node.name, self.index.nodes.get(node.name)
        if not deleted and _is_older(node, known):
            return
        before = (known and known.ready, name in self.leaving)
        if deleted:
            self.index.nodes.pop(name, None)
        else:
            self.index.nodes[name] = node
        if not deleted and self._spec.leaving(node):
            self.leaving[name] = self.unmarked[name] = None
            if self._spec.rollback:
                self._want(PodScope(node=name))
        else:
            self.leaving.pop(name, None)
            self.batch.pop(name, None)
        if before != (not deleted and node.ready, name in self.leaving):
            self._refresh(self.index.on_node[name].values())

    def _scale_changed(self, scale: Scale, deleted: bool) -> None:
        workload = scale.workload
        min_ready, known = self.index.min_ready(workload), self.index.scales.get(workload)
        self.index.scales[workload] = scale
        if deleted:
            del self.index.scales[workload]
        if min_ready != self.index.min_ready(workload):
            self._refresh(self.index.healthy[workload].values())
        if scale.accepts != (known.accepts if known else ()):
            self._refresh(self.index.live[workload].values())
        self._touched[workload] = None
        kind, _, name = workload.partition(" ")
        if kind == "ReplicaSet":  # A Deployment's is named after it, with a hash.
            self._touched[f"Deployment {name.rpartition('-')[0]}"] = None

    def _budget_changed(self, budget: Budget, deleted: bool) -> None:
        known = self.index.budgets.by_key.get(budget.key)
        if deleted:
            self.index.budgets.drop(budget.key)
        else:
            self.index.budgets.put(budget)
        self.queue.wake(budget.key)
        if deleted or known is None or _terms(known) != _terms(budget):
            held = (pod for pods in self.holding.values() for pod in pods.values())
            self._refresh(pod for pod in held if pod.namespace == budget.namespace)

    def _notice_return(self, pod: Pod) -> None:
        """A pod that names its node gets past a cordon without tolerating it."""
        if pod.uid not in self.index.pods and pod.ends_at is None and pod.is_workload:
            node = self.index.nodes.get(pod.node or "")
            if node and node.cordoned and node.name in self.leaving and pod.managed:
                self._count_evictions(pod, 0)

    def _may_come_back(self, pod: Pod) -> bool:
        return pod.managed and (pod.workload in self._evictions_left or pod.needs.tolerates_cordon)

    def _count_evictions(self, pod: Pod, made: int) -> int:
        """Of a workload that comes back. Returns how many more it gets."""
        workload = pod.workload
        if (left := self._evictions_left.get(workload)) is None:
            pods = sum(each.node in self.leaving for each in self.index.live[workload].values())
            left = EVICTIONS_PER_POD * max(1, self.index.at_most_desired(workload, pods))
        self._evictions_left[workload] = left - made
        self._note(pod.node or "").evictions_left[workload] = left - made
        return left - made

    def _refresh(self, pods: Iterable[Pod]) -> None:
        for pod in list(pods):
            self._pod_changed(pod, deleted=False)

    def _pod_changed(self, pod: Pod, deleted: bool) -> None:
        if known := self.index.pods.get(pod.uid):
            self._forget(known)
        if deleted or not pod.is_workload:
            return
        if pod.uid in self._evicted and pod.ends_at is None:
            pod = replace(pod, ends_at=self.index.now + ASSUMED_GRACE)
        self.index.put_pod(pod)
        self._touched[pod.workload] = None
        if pod.released and not pod.ends_at:
            self._follow_released(pod)
        if pod.node not in self.leaving or not self._holds_its_node(pod):
            return
        self.holding.setdefault(pod.node, {})[pod.uid] = pod
        # A broken pod outside the batch can hold a budget shut for the healthy ones inside it.
        urgent = self._spec.rollback and not self.index.is_healthy(pod)
        is_unfinished = self.holds.is_unfinished(pod)
        if pod.node in self.batch:
            self.batch_pods[pod.uid] = pod
            if pod.ends_at:
                self.terminating[pod.uid] = pod.ends_at
            elif is_unfinished:
                self.unfinished[pod.uid] = pod
        if pod.ends_at:
            self.index.ending[pod.workload][pod.uid] = pod
        elif pod.node in self.batch or urgent:
            self._read_about(pod)
            if not self.holds.keeps(pod):
                self.queue.add(pod)

    def _follow_released(self, pod: Pod) -> None:
        """It may outlast its batch. Its workload is held to the noted figure until it has gone."""
        self._read_about(pod)
        if note := self._notes.get(pod.node or ""):
            self.gate.hold(pod.workload, note.ready_before.get(pod.workload, 0))

    def _read_about(self, pod: Pod) -> None:
        if not pod.workload.startswith(UNCOUNTED) or self._may_come_back(pod):
            self._follow(pod.workload)
        if pod.replica_set and self._spec.settings.start_first:
            self.has_deployments = True
            self.has_claims |= bool(pod.claims)
        if pod.managed and pod.needs.tolerates_cordon and not self._repels:
            self._repels = True
            self.unmarked.update(self.leaving)

    def _forget(self, pod: Pod) -> None:
        self.index.drop_pod(pod)
        self.queue.remove(pod)
        for pods in (self.batch_pods, self.unfinished, self.terminating):
            pods.pop(pod.uid, None)
        self._touched[pod.workload] = None
        if pod.node in self.holding:
            self.holding[pod.node].pop(pod.uid, None)
            if not self.holding[pod.node]:
                del self.holding[pod.node]
                self.unmarked[pod.node] = None

    def _holds_its_node(self, pod: Pod) -> bool:
        if pod.ends_at is None:
            stays = pod.workload in self._state.staying
            # A released pod must go in any case, so an eviction is kept for it.
            left = self._evictions_left.get(pod.workload, math.inf)
            return pod.released or (not stays and left > len(self.index.released[pod.workload]))
        # No kubelet will confirm the end of a pod on a dead node.
        is_alive = self.index.nodes[pod.node or ""].ready
        return is_alive and self.index.now < pod.ends_at + TIME_TO_KILL


def _is_older(subject: Node | Pod, known: Node | Pod | None) -> bool:
    """We may have the answer to our own patch, while the watch is behind it."""
    version = version_order(subject.resource_version)
    return known is not None and version < version_order(known.resource_version)


def _terms(budget: Budget) -> tuple[object, ...]:
    return budget.selector, budget.min_available, budget.max_unavailable
