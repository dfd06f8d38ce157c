"""Rebuilds a pool's record, after the store was lost, from our marks on pools and Nodes.

The record is written as a dropped rollout would have left it: one revision Active and disturbed,
the others Incoming. So the operation is `restore`, which opens the one and closes the others.
Halfway through a move with `maxSurge` no revision is whole, so the others stay as they are.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from shared.domain.operation.document import Kind, Operation
from shared.domain.operation.outcomes import Outcome, Status, failed, succeeded
from shared.domain.pool.backend import Observed, Size, State
from shared.domain.pool.nodes import Finding
from shared.domain.pool.records import PoolRecord, Revision, RevisionState
from shared.domain.problems import Problem, Rejected, conflict, not_found
from shared.engine import queues
from shared.engine.accept import Acceptance
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.step import Step
from shared.engine.views import View
from shared.kubernetes.errors import KubernetesUnavailable
from shared.rollout.inventory import reaching_kubernetes, require_backends_cluster
from shared.rollout.reconcile import give_back
from shared.rollout.release import restore
from shared.rollout.requests import AdoptRequest
from shared.rollout.run import POOL_GONE, Run
from shared.workloads.marks import NodeMark, our_marks
from shared.workloads.objects import Node


@dataclass(frozen=True, slots=True)
class Found:
    """A backend pool that is a revision of the pool."""

    number: int
    live: Observed
    size: Size
    nodes: list[Node]

    @property
    def name(self) -> str:
        return self.live.name.lower()

    @property
    def ready(self) -> int:
        return sum(node.ready for node in self.nodes)

    @property
    def is_empty(self) -> bool:
        """By intent, and not because its machines failed to come."""
        return not (self.nodes or self.size.count or self.live.state is State.FAILED)

    @property
    def can_serve(self) -> bool:
        return bool(self.ready or (self.is_empty and self.size.bounds))

    @property
    def is_open(self) -> bool:
        return any(node.is_open for node in self.nodes)

    def revision(self, state: RevisionState, now: datetime) -> Revision:
        return Revision(
            name=self.name,
            number=self.number,
            state=state,
            is_marked=self.live.mark is not None,
            size=self.size,
            retired_at=None if state is RevisionState.ACTIVE else now,
        )

    def as_choice(self) -> Problem:
        closed = sum(NodeMark.CORDON in our_marks(node) for node in self.nodes)
        message = (
            f"Revision {self.number} ({self.name}) has {self.ready} Ready nodes of "
            f"{len(self.nodes)}; Poolwright had cordoned {closed}."
        )
        return Problem(code="Revision", message=message, target=str(self.number))


async def accept_adoption(
    acceptance: Acceptance, access: KubernetesAccess, request: AdoptRequest
) -> Operation:
    view, transaction, record = acceptance.view, acceptance.transaction, acceptance.pool
    if earlier := view.open(Kind.ADOPT):
        if request.revision not in (None, record.active_revision.number):
            raise conflict(f"Operation {earlier.id} is adopting another revision; wait for it.")
        return earlier
    _require_unknown(view, is_retry=await _follows_a_failed_one(acceptance))
    acceptance.require_preconditions()
    found, uid = await _look(access, view)
    serving = _choose(found, request.revision)

    states = {each.number: RevisionState.INCOMING for each in found}
    states |= {each.number: RevisionState.RETAINED for each in _still_needed(record, found)}
    states[serving.number] = RevisionState.ACTIVE
    record.revisions = [each.revision(states[each.number], transaction.now) for each in found]
    record.last_revision = max(record.last_revision, found[-1].number)
    record.kubernetes_uid = uid
    record.observe(serving.live, transaction.now)
    for each in found:
        await _reserve(acceptance, each.name)
    operation = acceptance.operation(Kind.ADOPT)
    operation.note(transaction.now, "note", f"Revision {serving.number} ({serving.name}) serves.")
    for loss in _not_recovered(view, serving, found):
        operation.warn(transaction.now, loss)
    await queues.join(transaction, record, operation)
    return operation


async def adopt(access: KubernetesAccess, step: Step) -> Outcome:
    run = Run(step, access)
    if await run.read_active() is None:
        return POOL_GONE
    try:
        for revision in step.pool.revisions:
            if revision.state is RevisionState.RETAINED:
                await give_back(run, revision)
    except KubernetesUnavailable as error:
        return run.await_kubernetes(error)
    outcome = await restore(access, step)
    if outcome == succeeded() and (names := step.operation.not_put_back):
        message = f"The record is rebuilt, but the backend refused a write to {', '.join(names)}."
        return failed(Problem(code="ChangeNotApplied", message=message))
    return outcome


async def _follows_a_failed_one(acceptance: Acceptance) -> bool:
    last = max(acceptance.pool.last_writes.values(), key=lambda write: write.at, default=None)
    earlier = await acceptance.transaction.find(Operation, last.operation) if last else None
    return bool(earlier and earlier.kind is Kind.ADOPT and earlier.status is Status.FAILED)


def _require_unknown(view: View, *, is_retry: bool) -> None:
    record = view.pool
    mark = record.observed.mark if record.observed else None
    owner = mark.pool if mark else record.revision_of
    if owner and owner != record.name.lower():
        raise conflict(
            f"{record.name} is a revision of {owner}: adopt that pool.", view.resource_id
        )
    has_prunes = any(revision.prune_operation for revision in record.revisions)
    if view.queue or has_prunes or (record.revisions and not (is_retry or record.has_loose_ends)):
        message = f"Poolwright has a record of {record.name}, so there is nothing to adopt."
        raise conflict(message, view.resource_id)


async def _look(access: KubernetesAccess, view: View) -> tuple[list[Found], str | None]:
    """Its revisions, oldest first, and the identity of their Kubernetes cluster."""
    provider, cluster, name = view.provider, view.cluster, view.pool.name.lower()
    pools = [
        live
        for live in await provider.backend.list_pools(cluster)
        if (live.mark.pool if live.mark else live.name.lower()) == name
        and live.state is not State.DELETING
    ]
    if not pools:
        raise not_found(view.resource_id)
    numbers = Counter(live.mark.revision for live in pools if live.mark)
    bad = {0} | {number for number, count in numbers.items() if count > 1}
    if unclear := [live.name for live in pools if live.mark and live.mark.revision in bad]:
        message = f"The marks of {', '.join(unclear)} give no number of their own; release those."
        raise conflict(message, view.resource_id)
    with reaching_kubernetes():
        kubernetes = await access.of(cluster)
        uid, everything = await kubernetes.cluster_uid(), await kubernetes.nodes()
        await require_backends_cluster(provider, cluster, pools[0].name, everything)
        await kubernetes.require_still(uid)

    def found(live: Observed) -> Found:
        label, value = provider.rules.node_selector(cluster, live.name)
        nodes = [node for node in everything if node.labels.get(label) == value]
        # A pool under its own name loses its mark, and with it its number, whenever it serves.
        number = live.mark.revision if live.mark else max(numbers) + 1 if 1 in numbers else 1
        size = provider.rules.size_of(live.body)
        if live.state is State.FAILED:  # It may never have reached its count.
            size = Size(count=min(size.count, len(nodes)), bounds=size.bounds)
        return Found(number, live, size, nodes)

    return sorted(map(found, pools), key=lambda each: each.number), uid


def _choose(found: Sequence[Found], number: int | None) -> Found:
    """While a revision serves undisturbed, no mark of ours is on its Nodes."""
    if number is not None:
        chosen = next((each for each in found if each.number == number), None)
        if chosen is None:
            known = ", ".join(str(each.number) for each in found)
            raise conflict(f"The backend has no revision {number}, only {known}.")
        takes_nothing_away = chosen.is_empty and not any(each.is_open for each in found)
        if not (chosen.can_serve or takes_nothing_away) and any(each.ready for each in found):
            raise conflict(
                f"{chosen.name} has no Ready node, so the pods would have nowhere to go."
            )
        return chosen
    if len(found) == 1 and found[0].live.mark is None:
        return found[0]
    can_serve = [each for each in found if each.can_serve] or found
    unmarked = [each for each in can_serve if not any(map(our_marks, each.nodes))]
    if len(unmarked) == 1:
        return unmarked[0]
    choices = [each.as_choice() for each in found]
    message = "The marks do not tell which revision serves; name it with revision, or --revision."
    message = " ".join([message, *(choice.message for choice in choices)])
    raise Rejected(409, "RevisionNeeded", message, "revision", choices)


def _still_needed(record: PoolRecord, found: Sequence[Found]) -> list[Found]:
    """Those that hold a part of the pool's capacity, or that an earlier try has left open."""
    is_by_batch = any(NodeMark.AVOID in our_marks(node) for each in found for node in each.nodes)
    left = {each.number for each in record.revisions if each.state is RevisionState.RETAINED}
    return [each for each in found if each.is_open and (is_by_batch or each.number in left)]


async def _reserve(acceptance: Acceptance, name: str) -> None:
    transaction, owner = acceptance.transaction, acceptance.pool
    if name == owner.name.lower():
        return
    reserved = await transaction.find(PoolRecord, PoolRecord.id_of(name))
    reserved = reserved or PoolRecord.blank(owner.cluster_id, name)
    if reserved.queue or reserved.revisions:
        raise conflict(f"{name} is being used as a pool of its own; wait for its operations.")
    reserved.revision_of, reserved.observed = owner.name.lower(), None
    transaction.put(reserved)


def _not_recovered(view: View, serving: Found, found: Sequence[Found]) -> Iterator[Finding]:
    def lost(what: str, message: str) -> Finding:
        return Finding(code="NotRecovered", object=what, message=message)

    yield lost(
        "Operations",
        "Earlier operations, their rollout settings and scheduled prunes are lost. Sizes are as "
        "the backend has them, with any surge, and no pod is moved.",
    )
    if view.provider.surface.kept:
        names = ", ".join(sorted(".".join(path) for path in view.provider.surface.kept))
        yield lost(f"Pool {view.pool.name}", f"Only the store held its {names}; set them again.")
    if left := [r.name for r in view.pool.revisions if r.state is RevisionState.RETAINED]:
        yield lost(
            "Count",
            f"The pool was half replaced, and its count is lost, so {', '.join(left)} still "
            f"takes pods. Raise the count from {serving.size.count} before a prune or a rollback.",
        )
    for each in found:
        if each.live.mark or any(map(our_marks, each.nodes)):
            bounds = each.size.bounds
            has = f"runs from {bounds[0]} to {bounds[1]}" if bounds else "is off"
            fate = "serves" if each is serving else "is retained until you prune it"
            yield lost(
                f"Pool {each.name}",
                f"{each.name} {fate}. Its autoscaler {has}; a rollout may have stopped it, or "
                "raised its minimum.",
            )
