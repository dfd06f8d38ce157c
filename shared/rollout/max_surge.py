"""What `maxSurge` adds to a move: until its last batch, it goes round these phases.

    AwaitingNodes -> Draining -> Removing -> AwaitingNodes

Only the batch is cordoned, so the rest of the source keeps serving. The last batch is an ordinary
move, whose source is not retained. The sizes are in `domain/rollout/surge.py`.
"""

from dataclasses import replace

from shared.domain.operation.document import Operation, Phase
from shared.domain.operation.next_move import await_idle
from shared.domain.operation.outcomes import LOST_REPLY, Finish, Outcome, Wait, failed
from shared.domain.pool.backend import Observed
from shared.domain.problems import Problem
from shared.domain.rollout.drain import DrainState
from shared.domain.rollout.surge import SurgeState
from shared.engine.sizes import size_now
from shared.rollout.batch import batch_of, remove_batch
from shared.rollout.drain.step import drain_nodes, spec_for
from shared.rollout.inventory import Member, members, some_of
from shared.rollout.reconcile import reconcile_nodes, stop_source
from shared.rollout.run import POOL_GONE, Run
from shared.workloads.cheapest import cheapest
from shared.workloads.objects import Node, Snapshot


async def count_source(run: Run, surge: SurgeState) -> Outcome | None:
    """Before the target may grow. A machine that is on order takes quota too."""
    if run.move.has_left and (
        waiting := await reconcile_nodes(run, run.target) or await stop_source(run)
    ):
        return waiting
    return await _count(run, surge)


async def count_increase(run: Run, surge: SurgeState, increase: Operation) -> Wait | None:
    """One that was sent before the move turned back has grown what is now the source."""
    attempt = run.step.attempts.get(run.source.name)
    if not (run.move.has_left and attempt and attempt.operation == increase.id):
        return None
    return LOST_REPLY if attempt.in_doubt(run.step.now) else await _count(run, surge)


async def _count(run: Run, surge: SurgeState) -> Wait | None:
    live = await run.read(run.backend_pool(run.source))
    if live and live.state.is_moving:
        return await_idle(live)
    if live:
        machines = await run.step.provider.backend.machines(run.step.cluster, live.name)
        surge.left = max(len(machines or ()), (await size_now(run.step, live)).count)
    else:
        surge.left = 0
    if not run.move.has_left and run.target.size:  # Either may have grown since the preflight.
        surge.old, surge.new = surge.left, run.target.size.count
    elif run.target.size:  # Going back, what its autoscaler had added is not made again.
        surge.new = min(surge.new, run.target.size.count)
    return None


async def drain(run: Run, surge: SurgeState) -> Outcome | None:
    """Call it only with the turn, so that no batch rests on a look from before a long wait."""
    step, source, kubernetes = run.step, run.source, await run.kubernetes()
    if waiting := await stop_source(run) or await reconcile_nodes(run, source):
        return waiting
    if await run.read(run.backend_pool(source)) is None:
        return _end_batch(run, surge, f"{source.name} has been deleted.")
    everyone = await members(step.provider, step.cluster, source.name, await kubernetes.nodes())
    if not surge.batch:
        chosen = _choose(run, await kubernetes.snapshot(), everyone, surge.batch_size())
        surge.batch = [member.machine.id for member in chosen]
    if names := {member.node.name for member in batch_of(surge, everyone) if member.node}:
        at_once = run.settings.nodes_per_batch(surge.old)  # A percentage is of the whole pool.
        settings = run.settings.model_copy(update={"batch_size": at_once})
        receiving = run.in_pool(run.target.name)
        spec = spec_for(run, lambda node: node.name in names, receiving, settings=settings)
        if outcome := await drain_nodes(run, replace(spec, may_leave_pods=False)):
            return outcome
    if not surge.batch:
        return run.await_nodes(f"{source.name} lists none of its {surge.left} machines.")
    surge.has_removed = True
    run.enter(Phase.REMOVING, f"Removing {some_of(surge.batch)}.")
    return None


def _choose(run: Run, snapshot: Snapshot, everyone: list[Member], count: int) -> list[Member]:
    joined = {member.node.name: member for member in everyone if member.node}
    nodes = [member.node for member in everyone if member.node]
    first = _first_in_line(run, snapshot, nodes) or nodes
    names, in_target = {node.name for node in first}, run.in_pool(run.target.name)
    beside = [
        n for n in snapshot.nodes if in_target(n) or (n.name in joined and n.name not in names)
    ]
    going = [joined[node.name] for node in cheapest(snapshot, first, count, beside=beside)]
    # One that never joined a new pool serves nobody. One that has lost its Node may still.
    unjoined = [member for member in everyone if member.node is None]
    return ((going or unjoined) if run.source.has_served else [*unjoined, *going])[:count]


def _first_in_line(run: Run, snapshot: Snapshot, nodes: list[Node]) -> list[Node]:
    """Going back, broken pods keep budgets shut. Going forward, a canary needs a pod to move."""
    pods = [pod for pod in snapshot.pods if pod.is_workload and not (pod.ends_at or pod.finished)]
    if run.is_going_back:
        wanted = {pod.node for pod in pods if not (pod.ready or pod.runs_to_completion)}
    elif not run.state.drain.canary_done:
        wanted = {pod.node for pod in pods if pod.ready and not pod.runs_to_completion}
    else:
        return []
    return [node for node in nodes if node.name in wanted or not node.ready]


async def remove(run: Run, surge: SurgeState) -> Outcome | None:
    source = run.source
    if not is_deleting(run) and (waiting := await stop_source(run)):
        return waiting

    def still_going(live: Observed, everyone: list[Member]) -> list[Member] | Finish:
        if run.rules.size_of(live.body).bounds is None:
            return batch_of(surge, everyone)
        run.move.is_source_stopped = False
        message = (
            f"The autoscaler of {source.name} is on, and would make the batch's machines again. "
            "A resume tries to stop it."
        )
        return failed(Problem(code="ChangeNotApplied", message=message))

    pool = run.backend_pool(source)
    outcome = await remove_batch(
        run, pool, surge, needs_nodes=source.has_served, still_going=still_going
    )
    if outcome and outcome != POOL_GONE:
        return outcome
    return _end_batch(run, surge, f"The machines have been removed; growing {run.target.name}.")


def is_deleting(run: Run) -> bool:
    """The batch's delete has been sent, and is seen to its end."""
    surge = run.move.surge
    return bool(surge and surge.batch) and run.is_removing(run.source.name)


def _end_batch(run: Run, surge: SurgeState, message: str) -> Outcome | None:
    drained = run.state.drain
    surge.left, surge.batch = max(0, surge.left - len(surge.batch)), []
    run.state.drain = DrainState(canary_done=drained.canary_done, pods_moved=drained.pods_moved)
    run.enter(Phase.AWAITING_NODES, message)
    return None
