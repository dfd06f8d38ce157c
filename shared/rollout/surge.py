"""A rolling update's choices: which machines are to go, and then each batch and its surge."""

from typing import assert_never

from shared.domain.operation.document import Phase
from shared.domain.operation.next_move import await_idle
from shared.domain.operation.outcomes import GO_ON, LOST_REPLY, Finish, Outcome, failed, succeeded
from shared.domain.pool.backend import Observed, Size, State
from shared.domain.pool.instances import Instance, InstanceStatus, Reasons
from shared.domain.rollout.machines import (
    Await,
    Detach,
    Done,
    Grow,
    Move,
    Replace,
    Rest,
    RollingUpdate,
    next_rolling_move,
    next_rolling_move_back,
)
from shared.engine.findings import blocked
from shared.rollout.drain.step import await_turn
from shared.rollout.inventory import (
    Member,
    instance_of,
    new_machines_outdated,
    reasons_of,
    some_of,
    unfit_for_rolling,
)
from shared.rollout.plan.rolling import choose_outdated
from shared.rollout.plan.survey import unsized
from shared.rollout.preflight import (
    await_daemon_sets,
    note_findings,
    record_cluster,
    survey_of,
)
from shared.rollout.reconcile import reconcile_nodes
from shared.rollout.run import POOL_GONE, Run
from shared.workloads.marks import NodeMark, our_marks
from shared.workloads.objects import Snapshot
from shared.workloads.unfinished import why_unfinished

MOST_LAST = 100  # They are stored with the operation.


def why_not_replaceable(run: Run, live: Observed) -> Finish | None:
    """What needs no look at Kubernetes."""
    if problem := unfit_for_rolling(run.step.provider.surface, live):
        return failed(problem)
    template = run.rules.node_template(run.step.cluster, live.name, live.body)
    blockers = unsized(template, run.step.pool)
    return blocked(blockers) if blockers else None


async def choose(run: Run, live: Observed, snapshot: Snapshot) -> Outcome | None:
    step, machines = run.step, run.machines
    chosen = await choose_outdated(survey_of(run), live, snapshot, _request(run))
    if blockers := chosen.findings.blockers + chosen.forecast.blockers:
        return blocked(blockers)
    everyone, going, kubernetes = chosen.everyone, chosen.going, await run.kubernetes()
    # A taint that an earlier try left behind would put its Node on this list.
    ids = {member.machine.id for member in going}
    staying = [member.node for member in everyone if member.node and member.machine.id not in ids]
    await kubernetes.unmark(staying, NodeMark.AVOID)
    if not going:
        run.note("No instance needs an update.")
        if not step.pool.is_mid_move:
            return succeeded()
        run.enter(Phase.FINISHING, "An earlier try has left marks.")
        return None
    note_findings(run, chosen.forecast.warnings + chosen.findings.warnings)

    await record_cluster(run)
    size = Size(count=len(everyone), bounds=run.rules.size_of(live.body).bounds)
    run.step.edit_record(lambda record: record.want_size(size))
    if not await step.save():  # From here on there are taints to undo.
        return GO_ON
    await kubernetes.mark([member.node for member in going if member.node], NodeMark.AVOID)
    machines.unjoined = [member.machine.id for member in going if member.node is None]
    busy = {pod.node for pod in snapshot.pods if pod.is_workload and why_unfinished(pod)}
    machines.last = [m.machine.id for m in going if m.node and m.node.name in busy][:MOST_LAST]
    machines.to_replace = len(going)
    run.enter(Phase.AWAITING_NODES, f"Replacing {len(going)} of {len(everyone)} instances.")
    return None


def _request(run: Run) -> RollingUpdate:
    assert run.machines.update
    return run.machines.update


def _wanted(run: Run) -> int:
    size = run.step.pool.active_revision.size
    assert size
    return size.count


async def decide(run: Run) -> Outcome | None:
    machines = run.machines
    if run.step.in_doubt:
        return LOST_REPLY
    if (live := await run.read_active()) is None:
        run.step.edit_record(lambda record: record.want_size(None))
        return run.conclude(POOL_GONE)
    if live.state.is_moving:  # Its machines may be coming or going.
        run.state.turn = None
        return await_idle(live)

    everyone = await run.members()
    instances = [_as_this_update_sees(run, member) for member in everyone]
    present = {instance.id for instance in instances}
    machines.detached = [id for id in machines.detached if id in present]
    machines.unjoined = [id for id in machines.unjoined if id in present]
    if run.state.undo:
        if waiting := await reconcile_nodes(run, run.step.pool.active_revision):
            return waiting
    else:
        left = sum(instance.status is not InstanceStatus.UP_TO_DATE for instance in instances)
        machines.replaced = machines.to_replace - left
        if stale := _stale_newcomer(run, live, everyone, instances):
            why = f"The new machine {stale} is just as outdated."
            return failed(new_machines_outdated(run.step.provider.surface, why))
    move = _choose(run, live, instances)
    if isinstance(move, Replace) and (late := await _await_daemon_sets(run, everyone)):
        return late
    return await _start(run, move, live, len(instances))


async def _await_daemon_sets(run: Run, everyone: list[Member]) -> Outcome | None:
    if run.state.undo:
        return None
    nodes = [member.node for member in everyone if member.node]
    old = [node for node in nodes if NodeMark.AVOID in our_marks(node)]
    # Of the others, some were there before, and are none of this update's doing.
    began = run.operation.start_time.replace(microsecond=0)
    others = (node for node in nodes if NodeMark.AVOID not in our_marks(node))
    new = [node for node in others if node.ready_since and node.ready_since >= began]
    return await await_daemon_sets(run, old, new)


def _as_this_update_sees(run: Run, member: Member) -> Instance:
    """Outdated here means chosen by the preflight, and nothing else.

    So the list is fixed at the start, and a replacement is never replaced in its turn. Our taint
    holds a Node's place on it; only a machine with no Node is stored.
    """
    id, node, record = member.machine.id, member.node, run.step.pool
    is_chosen = id in run.machines.unjoined or (
        node is not None and NodeMark.AVOID in our_marks(node)
    )
    reasons = Reasons(outdated=is_chosen, detached=id in run.machines.detached)
    return instance_of(member, reasons, record.name, record.active_revision)


def _stale_newcomer(
    run: Run, live: Observed, everyone: list[Member], instances: list[Instance]
) -> str | None:
    if _request(run).instances:  # Those that were not named may be outdated too.
        return None
    for member, instance in zip(everyone, instances, strict=True):
        is_new = instance.status is InstanceStatus.UP_TO_DATE
        if is_new and reasons_of(run.step.provider, live.body, member.node).outdated:
            return instance.id
    return None


def _choose(run: Run, live: Observed, instances: list[Instance]) -> Move:
    size, ordered = _wanted(run), run.rules.size_of(live.body)
    if live.state is State.FAILED and ordered.count > len(instances) and not ordered.bounds:
        return Grow(len(instances))  # Withdraws the order that the backend could not fill.
    if run.state.undo:
        return Done() if ordered.bounds else next_rolling_move_back(instances, size)
    if ordered.bounds:
        return Grow(len(instances))  # Stops the autoscaler, which would fight the surge.
    allowance = _request(run).allowance(size)
    may_start = run.await_window() is None
    return next_rolling_move(
        instances, size, allowance, may_start=may_start, last=run.machines.last
    )


async def _start(run: Run, move: Move, live: Observed, machines: int) -> Outcome | None:
    if isinstance(move, Replace):
        return await _start_batch(run, move.ids)
    run.state.turn = None
    match move:
        case Grow(count) if _is_on_order(run, live, count):
            return run.await_nodes(f"{live.name} does not list all of its {count} machines.")
        case Grow(count):
            run.machines.surge = max(0, count - _wanted(run)) if count > machines else 0
            run.enter(Phase.PROVISIONING, f"Setting the pool to {count} machines.")
        case Await(instance):
            lack = "is not Ready" if instance.joined else "has not joined"
            return run.await_nodes(f"Instance {instance.id} {lack}.")
        case Detach(ids):
            run.machines.detached = [*run.machines.detached, *ids]
            run.enter(Phase.AWAITING_NODES, f"Ordering surge nodes in place of {some_of(ids)}.")
        case Rest():
            run.operation.waiting_since = None
            return run.await_window()
        case Done():
            run.enter(Phase.FINISHING, "Restoring the pool's size and autoscaler.")
        case _:
            assert_never(move)
    return None


async def _start_batch(run: Run, ids: list[str]) -> Outcome | None:
    """The turn comes first, so that no batch rests on a look from before a long wait."""
    run.operation.waiting_since = None
    if waiting := await await_turn(run):
        return waiting
    run.machines.batch = ids
    run.enter(Phase.DRAINING, f"Draining {some_of(ids)}.")
    run.state.turn = "held"
    return None


def _is_on_order(run: Run, live: Observed, count: int) -> bool:
    ordered = run.rules.size_of(live.body)
    return live.state is not State.FAILED and not ordered.bounds and ordered.count >= count
