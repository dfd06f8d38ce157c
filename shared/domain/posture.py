"""What one revision should look like now, worked out from its pool's record and queue.

Nothing remembers how to undo a step. When an operation ends, turns back or is dropped, this gives
another answer, and `rollout/reconcile.py` makes that true.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from shared.domain.model import Json
from shared.domain.operation.document import Kind, Operation, Phase
from shared.domain.pool.backend import Size
from shared.domain.pool.edits import edited
from shared.domain.pool.records import PoolRecord, Revision, RevisionState
from shared.domain.rollout.state import MachinesState

AS_MANY_AS_IT_HAS = Size(count=0)  # With the autoscaler off.

SizeOf = Callable[[Json], Size]  # The provider's.


class Nodes(Enum):
    SERVING = auto()  # No mark of ours.
    RECEIVING = auto()  # Open, and kept from the autoscaler while they are still empty.
    OPEN = auto()  # Not cordoned, but still marked as outdated if they are.
    DRAINING = auto()  # As the drain has them.
    OUTDATED = auto()  # The same, but it takes only a batch. Pods avoid the rest if they can.
    CLOSED = auto()


@dataclass(frozen=True, slots=True)
class Posture:
    size: Size | None  # Its count is a floor: only a drain takes machines away. None is any size.
    marked: bool | None  # Whether the backend pool bears our tags. None is either.
    nodes: Nodes
    increase: Operation | None = None  # The open request that `size` includes.
    lowers_maximum: bool = False  # We raised it, or an increase states it. Never below the count.

    @property
    def is_interim(self) -> bool:
        """The pool may keep a raised minimum, which the same size will not allow at the end."""
        return bool(self.size and self.size.bounds and self.nodes is Nodes.RECEIVING)

    def size_for(self, has: Size) -> Size:
        """For a pool that has this size. It keeps every machine, as none of them is drained."""
        size = self.size or has
        count = max(has.count, size.count)
        if size.bounds is None:
            return Size(count=count)
        low, high = size.bounds
        has_low, has_high = has.bounds or (0, count)
        if self.lowers_maximum:
            has_high = count
        if self.nodes is Nodes.RECEIVING:  # A new pool may have a raised minimum until the end.
            low = max(low, min(has_low, count))
        return Size(count=count, bounds=(low, max(high, has_high)))


def posture(
    record: PoolRecord, revision: Revision, queue: Sequence[Operation], size_of: SizeOf
) -> Posture:
    head = queue[0] if queue and not queue[0].ending else None
    if head and head.kind is Kind.RELEASE:
        return Posture(_released(revision.size, head), False, Nodes.SERVING)
    if head and _is_being_left(revision, head):
        return Posture(AS_MANY_AS_IT_HAS, True, _while_it_is_left(head))
    is_target = bool(head and head.rollout and head.rollout.move.target == revision.number)
    if revision.state is not RevisionState.ACTIVE and not is_target:
        return Posture(AS_MANY_AS_IT_HAS, True, Nodes.CLOSED)

    size, increase = revision.size, None
    if revision.number == receiving(record, head).number and (increase := pending_increase(queue)):
        asked = size_asked_by(increase, size_of)
        size = size or (size_of(record.observed.body) if record.observed else asked)
        size = size.at_least(asked)
    if head and head.rollout and head.rollout.shrink and not (increase or head.rollout.keeps_size):
        if size and head.rollout.shrink.bounds and head.phase is Phase.FINISHING:
            size = Size(count=0, bounds=size.bounds)
            return Posture(size, _mark_of(record, revision), Nodes.SERVING, lowers_maximum=True)
        size = _while_it_shrinks(head.phase, head.rollout.shrink, size)
    if head and head.rollout and head.phase is not Phase.FINISHING:
        if head.rollout.machines and revision.size:
            return _losing_machines(head, head.rollout.machines, size, increase)
        move = head.rollout.move
        source = record.revision(move.source) if move.source != revision.number else None
        if is_target and source and source.state is not RevisionState.PRUNING:
            if size and (surge := move.surge):  # An autoscaler would own the count.
                size = Size(count=surge.count_for(size.count))
            elif size and move.defers_autoscaler and not move.is_source_stopped:
                size = Size(count=size.count)
            return Posture(size, None, Nodes.RECEIVING, increase, lowers_maximum=bool(increase))
    marked = _mark_of(record, revision)
    return Posture(size, marked, Nodes.SERVING, increase, lowers_maximum=bool(increase))


def _mark_of(record: PoolRecord, serving: Revision) -> bool | None:
    """Terraform would strip our tags from a pool under its own name."""
    return False if serving.name == record.name.lower() else None


def receiving(record: PoolRecord, head: Operation | None) -> Revision:
    """The revision on which a new pod would land."""
    move = head.rollout.move if head and head.rollout else None
    target = record.revision(move.target) if move and move.has_left else None
    return target or record.active_revision


def pending_increase(queue: Sequence[Operation]) -> Operation | None:
    """One that has overtaken the running rollout, which carries it out."""
    if not (queue and queue[0].rollout) or queue[0].ending:
        return None
    return next((each for each in queue[1:] if each.overtakes and each.is_open), None)


def size_asked_by(increase: Operation, size_of: SizeOf) -> Size:
    return size_of(edited({"properties": {}}, increase.edits))


def size_to_show(record: PoolRecord, head: Operation, shown: Size) -> Size:
    """What GET shows under a rollout: no surge, no stopped autoscaler, and no shrink in advance."""
    assert head.rollout
    if head.rollout.shrink and head.edits:  # A write has stated it, and is shown as any other.
        return shown
    move = head.rollout.move
    staying = (record.revision(move.target) if move.source else None) or record.active_revision
    return shown.at_least(staying.size) if head.rollout.shrink else staying.size or shown


def _is_being_left(revision: Revision, head: Operation) -> bool:
    if head.rollout and head.kind is Kind.DELETE:
        return head.rollout.move.has_cordoned
    if head.rollout is None or head.rollout.move.source != revision.number:
        return False
    move = head.rollout.move
    if move.target is None:  # A retirement, which goes back by serving again.
        return move.has_cordoned and not head.rollout.undo
    return move.has_left and not move.ends_retirement


def _released(size: Size | None, release: Operation) -> Size | None:
    """Halfway through a move with `maxSurge` there is no room for both pools at their size."""
    return Size(count=0, bounds=size.bounds) if size and release.dropped else size


def _while_it_shrinks(phase: Phase, shrink: MachinesState, wanted: Size | None) -> Size | None:
    if not shrink.stops_autoscaler:
        return None  # It has changed neither the count nor the autoscaler.
    return AS_MANY_AS_IT_HAS if phase in (Phase.DRAINING, Phase.REMOVING) else wanted


def _while_it_is_left(head: Operation) -> Nodes:
    if head.phase is Phase.FINISHING:
        return Nodes.CLOSED
    return Nodes.OUTDATED if head.rollout and head.rollout.move.open_surge else Nodes.DRAINING


def _losing_machines(
    head: Operation, machines: MachinesState, size: Size | None, increase: Operation | None
) -> Posture:
    assert head.rollout
    is_between_batches = head.rollout.undo and not machines.batch
    nodes = Nodes.OPEN if is_between_batches else Nodes.DRAINING
    if size and machines.update and head.phase is not Phase.PREFLIGHT:
        size = Size(count=size.count + machines.surge)  # An autoscaler would fight the surge.
    return Posture(size, None, nodes, increase, lowers_maximum=bool(increase))
