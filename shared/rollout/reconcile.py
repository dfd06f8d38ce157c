"""The one way to change a revision's size, autoscaler and marks: bring it to its posture.

A procedure changes the record, or its own state, and then calls `reconcile`. So does going back.
It runs only within operations, so a pool at rest stays as anyone leaves it.
"""

from dataclasses import dataclass, replace
from datetime import timedelta

from shared.domain.operation.document import Operation, Phase
from shared.domain.operation.goals import Apply
from shared.domain.operation.outcomes import (
    GO_ON,
    Finish,
    Outcome,
    Wait,
    failed,
    succeeded,
)
from shared.domain.pool.backend import BackendPool, Observed, Size, State
from shared.domain.pool.records import PoolRecord, Record, Revision, RevisionState
from shared.domain.posture import Nodes, Posture, posture, size_asked_by
from shared.domain.problems import Problem
from shared.engine import queues
from shared.engine.converge import converge
from shared.engine.setbacks import setback
from shared.engine.sizes import size_now
from shared.engine.transaction import Transaction
from shared.providers.errors import BackendError
from shared.providers.protocol import size_edits
from shared.rollout.run import Run
from shared.rollout.uncordon import open_nodes
from shared.workloads.marks import DRAIN_NOTE, NodeMark

CLOSING = (NodeMark.CORDON, NodeMark.NO_LOAD_BALANCER)
# The marks of ours to take off, and those to put on.
MARKS: dict[Nodes, tuple[tuple[NodeMark, ...], tuple[NodeMark, ...]]] = {
    Nodes.SERVING: (tuple(NodeMark), ()),
    Nodes.RECEIVING: ((*CLOSING, NodeMark.AVOID), (NodeMark.NO_SCALE_DOWN,)),
    Nodes.OPEN: (CLOSING, ()),
    Nodes.DRAINING: ((), ()),
    Nodes.OUTDATED: ((), (NodeMark.AVOID,)),
    Nodes.CLOSED: ((), (NodeMark.CORDON,)),
}
NOT_OURS = ("ResourceNotFound", "ForeignPool")


async def reconcile(run: Run, revision: Revision, *, settle: bool = False) -> Outcome | None:
    """None once it has its posture. Its Nodes do not wait for a backend that is slow or refuses.

    With `settle`, the backend must also have finished any work on the pool.
    """
    wanted = await posture_of(run, revision)
    outcome = await _reconcile_pool(run, revision, wanted, settle or bool(wanted.increase))
    if wanted.increase:  # It needs no Kubernetes, and fails alone.
        if isinstance(outcome, Wait):
            return outcome
        return await _end_increase(run, revision, wanted, outcome)
    if is_not_ours(outcome):
        return outcome
    if waiting := await reconcile_nodes(run, revision):
        return waiting
    if wanted.nodes is Nodes.CLOSED:
        await give_back(run, revision)
    return None if outcome == succeeded() else outcome


async def give_back(run: Run, revision: Revision) -> None:
    """An uncordon does this too. Nodes that stay closed may have been left in mid-drain."""
    drained = {n.name for n in await run.nodes_of(revision.name) if DRAIN_NOTE in n.annotations}
    if drained and (ownerless := await (await run.kubernetes()).give_back(drained)):
        run.note(ownerless.reason)


async def regrow(run: Run, revision: Revision) -> Outcome | None:
    """Before its autoscaler starts again, which would own the count: what `maxSurge` took."""
    size, live = revision.size, await run.read(run.backend_pool(revision))
    if not (size and size.bounds and live) or run.rules.size_of(live.body).bounds:
        return None
    machines = await run.step.provider.backend.machines(run.step.cluster, revision.name)
    if machines is None or len(machines) >= size.count:
        return None
    wanted = replace(await posture_of(run, revision), size=Size(count=size.count))
    outcome = await _reconcile_pool(run, revision, wanted, settle=True)
    return await reconcile_nodes(run, revision) or (None if outcome == succeeded() else outcome)


async def reconcile_nodes(run: Run, revision: Revision) -> Wait | None:
    """The half that a drain repeats at each step, for nodes that join late."""
    off, on = MARKS[(await posture_of(run, revision)).nodes]
    if off and (waiting := await open_nodes(run, revision, *off)):
        return waiting
    if on:
        await (await run.kubernetes()).mark(await run.nodes_of(revision.name), *on)
    return None


async def posture_of(run: Run, revision: Revision) -> Posture:
    record = run.step.pool
    latest = record.revision(revision.number) or revision
    return posture(record, latest, await run.queue(), run.rules.size_of)


def is_not_ours(outcome: Outcome | None) -> bool:
    """Whether the pool has gone, or someone else's has taken its name."""
    return isinstance(outcome, Finish) and bool(outcome.error and outcome.error.code in NOT_OURS)


async def stop_source(run: Run) -> Wait | None:
    """A drain goes on beside it, and so must not pester a backend at rest.

    So it is done once for each move, and again at the end where the stop awaits an empty pool.
    """
    move, source, now = run.move, run.source, run.step.now
    had_to_wait = source.size and source.size.bounds and not run.step.provider.surface.has_etag
    if move.is_source_stopped and not (had_to_wait and run.operation.phase is Phase.FINISHING):
        return None
    if move.stop_after and now < move.stop_after:
        reason = f"Waiting to mark {source.name}, and to stop its autoscaler."
        return Wait(reason, seconds=(move.stop_after - now).total_seconds())
    outcome = await reconcile(run, source)
    if isinstance(outcome, Wait):
        move.stop_after = run.step.now + timedelta(seconds=outcome.seconds or 0)
        return outcome
    move.is_source_stopped = True
    if outcome:
        run.note(f"Going on with {source.name} unmarked and as it is: {outcome.error}")
    return None


async def _reconcile_pool(run: Run, revision: Revision, wanted: Posture, settle: bool) -> Outcome:
    pool = run.backend_pool(revision)
    if wanted.marked is False and pool.is_marked and await run.read(pool):
        # Saved before the mark goes, and only now that the pool has been seen to be ours.
        run.edit_revision(revision.number, is_marked=False)
        pool = BackendPool(pool.name, pool.mark)
    if not run.step.provider.surface.has_etag:
        try:
            wanted = await _safe_without_etag(run, revision, wanted)
        except BackendError as error:
            return setback(run.step, error)

    fit = _Fit(run, pool.name, wanted, settle)
    outcome = await converge(
        run.step,
        pool,
        Apply(edits=run.rules.resize(wanted.size) if wanted.size else [], marked=wanted.marked),
        refine=fit.refine,
        proof=fit.proof,
        operation=wanted.increase.id if wanted.increase else None,
        is_interim=wanted.is_interim,
        settle=lambda: fit.must_settle,
    )
    if outcome == succeeded() and wanted.marked and not pool.is_marked:
        run.edit_revision(revision.number, is_marked=True)
    return outcome


@dataclass(slots=True)
class _Fit:
    """What a posture asks of the pool, as that was last read."""

    run: Run
    name: str
    wanted: Posture
    must_settle: bool
    would_lower: bool = False

    async def refine(self, live: Observed) -> Apply:
        rules, has = self.run.rules, await _size_to_keep(self.run, live, self.wanted)
        size, stated = self.wanted.size_for(has), rules.size_of(live.body)
        # Its count may be right, with machines that it failed to make.
        made = has.count if live.machines is None else live.machines
        self.must_settle |= live.state is State.FAILED and made < size.count
        # With an autoscaler on, a write cannot mend the count that a failed scale-down has left.
        self.would_lower = bool(size.bounds and max(size.bounds[0], stated.count) < has.count)
        return Apply(edits=[] if size == stated else rules.resize(size), marked=self.wanted.marked)

    async def proof(self) -> Finish | None:
        message = (
            f"The last scale-down of {self.name} failed, and this write would finish it with no "
            "drain. Send any write once no rollout is running, and it will drain first."
        )
        problem = Problem(code="ChangeNotApplied", message=message)
        return failed(problem) if self.would_lower else None


async def _safe_without_etag(run: Run, revision: Revision, wanted: Posture) -> Posture:
    """An autoscaler may add a machine while our write is on its way, and nothing would refuse it.

    Any count or maximum below the present maximum could then cost a machine, and the backend
    chooses which. So until the pool is closed and empty, we only keep it from shrinking.
    """
    wanted = replace(wanted, lowers_maximum=False)
    if wanted.size is None or wanted.size.bounds:
        return wanted
    if (live := await run.read(run.backend_pool(revision))) is None:
        return wanted
    has = await _size_to_keep(run, live, wanted)
    count = max(has.count, wanted.size.count)
    # The same goal before the stop shows and after, so that our write is known to have landed.
    stopped = replace(wanted, size=Size(count=count))
    if has.bounds is None or count >= (most := has.bounds[1]):
        return stopped
    if wanted.nodes is Nodes.CLOSED:
        await reconcile_nodes(run, revision)
        names = [node.name for node in await run.nodes_of(revision.name)]
        if len(names) >= count and not await (await run.kubernetes()).what_remains(names):
            return stopped
    return replace(wanted, size=Size(count=count, bounds=(count, most)))


async def _size_to_keep(run: Run, live: Observed, wanted: Posture) -> Size:
    has = await size_now(run.step, live)
    if has.bounds and wanted.size and not wanted.size.bounds and live.machines is not None:
        # It shows no count while it autoscales, and either side may know of more.
        count = max(has.count, live.machines, len(await run.nodes_of(live.name)))
        return Size(count=count, bounds=has.bounds)
    return has


async def _end_increase(run: Run, revision: Revision, wanted: Posture, outcome: Finish) -> Wait:
    """From here on the size that it has reached is the wanted size."""
    assert wanted.increase
    step, head = run.step, run.operation
    goal, keeps_size, live = head.goal, run.state.keeps_size, step.seen.get(revision.name)
    id, edits = wanted.increase.id, wanted.increase.edits
    reached = None if outcome.error else size_asked_by(wanted.increase, run.rules.size_of)
    if reached and live and (larger := _overshoot(run, wanted, reached, live)):
        # GET shows it from now on, so that the same request is then a decrease, and waits its turn.
        reached, edits, outcome = larger, run.rules.resize(larger), _already_larger(larger)

    async def end(transaction: Transaction, record: Record) -> None:
        assert isinstance(record, PoolRecord)
        head.goal, run.state.keeps_size = goal, keeps_size
        increase = await transaction.get(Operation, id)
        if not increase.is_open:  # It was canceled, with nothing sent.
            return
        if reached:
            record.raise_size(reached)
            if isinstance(goal, Apply) and size_edits(run.rules, goal.edits):
                head.goal = goal.model_copy(update={"edits": [*goal.edits, *edits]})
            if live and revision.state is RevisionState.ACTIVE:
                record.observe(live, transaction.now)
        await queues.end(transaction, record, increase, outcome)

    step.amend(end)
    await step.save()
    return GO_ON


def _overshoot(run: Run, wanted: Posture, asked: Size, live: Observed) -> Size | None:
    """What the pool has, if that is more than anyone wants: say, after an increase that failed."""
    if wanted.size is None or (run.state.machines and run.state.machines.update):
        return None  # A rolling update drains whatever is above the wanted size.
    has = run.rules.size_of(live.body)
    if asked.bounds and has.bounds and wanted.size.bounds:
        larger = Size(count=asked.count, bounds=(asked.bounds[0], has.bounds[1]))
        return larger if has.bounds[1] > wanted.size.bounds[1] else None
    is_fixed = not (asked.bounds or has.bounds or wanted.size.bounds)
    return has if is_fixed and has.count > wanted.size.count else None


def _already_larger(size: Size) -> Finish:
    has = f"a maximum of {size.bounds[1]}" if size.bounds else f"{size.count} machines"
    message = (
        f"The pool already has {has}, so this would be a decrease, which cannot go ahead of a "
        "rollout. Send it again, and it will wait its turn."
    )
    return failed(Problem(code="ChangeNotApplied", message=message))
