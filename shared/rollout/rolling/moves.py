"""The phases of a rolling update that act: scale, drain, remove and finish."""

from dataclasses import replace

from shared.domain.goals import Apply
from shared.domain.operations import Phase
from shared.domain.outcomes import Finish, Outcome, Wait, succeeded
from shared.domain.pools import Size, State
from shared.engine.converge import converge
from shared.rollout.drain.step import await_turn, drain_a_while, spec_for
from shared.rollout.inventory import Member
from shared.rollout.rolling.run import RollingRun, some_of
from shared.rollout.sizes import INCREASE, resize
from shared.workloads.drain.spec import Stuck, Unhealthy


async def scale(run: RollingRun) -> Outcome | None:
    count = run.state.expected_nodes
    if count > run.size.count and not run.is_writing and run.closed_window():
        run.enter(Phase.AWAITING_NODES, "The window closed before the surge was ordered.")
        return None
    live = await run.read_active()
    if live and live.state is State.FAILED:
        # Its count may stand above its machines, and `resize` never lowers a count.
        size = Size(count=max(count, len(await run.members())))
        outcome = await converge(run.step, run.pool, Apply(edits=run.rules.resize(size)))
    else:
        outcome = await resize(run, run.pool, Size(count=count), settle=True)
    if outcome != succeeded():
        return outcome
    run.enter(Phase.AWAITING_NODES, "Waiting for the pool's nodes.")
    return None


async def drain(run: RollingRun) -> Outcome | None:
    names = {member.node.name for member in await _batch(run) if member.node}
    if names:  # An instance that never joined has nothing to drain.
        if waiting := await await_turn(run):
            return waiting
        in_pool = run.in_pool(run.pool.name)
        spec = spec_for(
            run, lambda n: n.name in names, lambda n: in_pool(n) and n.name not in names
        )
        # `pauseAfterCanary` is for the first batch that moves a pod.
        spec = replace(spec, one_batch=True, canary=not run.rolling.pods_moved)
        match await drain_a_while(run, spec):
            case Stuck(reason):
                return run.pause(reason)
            case Unhealthy(reason):
                return run.unhealthy("WorkloadUnhealthy", reason)
            case Wait() as waiting:
                return waiting
    run.enter(Phase.REMOVING, f"Removing {some_of(run.rolling.batch)}.")
    return None


async def remove(run: RollingRun) -> Outcome | None:
    rolling, goal = run.rolling, run.step.provider.surface.remove_machines
    assert goal
    if not run.is_writing:  # Every try needs fresh proof that the machines are empty.
        going, kubernetes = await _batch(run), await run.kubernetes()
        rolling.batch = [member.machine.id for member in going]
        nodes = [member.node for member in going if member.node]
        if any(not node.cordoned for node in nodes):
            run.enter(Phase.DRAINING, "A machine has joined, or been uncordoned, meanwhile.")
            return None
        if remains := await kubernetes.what_remains([node.name for node in nodes]):
            if not run.has_waited(run.state.settings.drain_timeout_seconds):
                return Wait(remains)
            run.enter(Phase.DRAINING, "The batch will be drained again on resume.")
            return run.pause(remains)
    if rolling.batch:
        outcome = await converge(run.step, run.pool, goal(rolling.batch))
        if outcome != succeeded():
            return outcome
    run.end_batch()
    run.enter(Phase.AWAITING_NODES, "The batch has been removed.")
    return None


async def finish(run: RollingRun) -> Outcome:
    await (await run.kubernetes()).unmark(await run.nodes_of(run.pool.name))
    if (outcome := await resize(run, run.pool, run.size, settle=True)) != succeeded():
        return outcome
    undo = run.state.undo
    return run.conclude(Finish(undo.status, undo.error) if undo else succeeded())


async def increase(run: RollingRun, wanted: Size) -> Outcome:
    """Once the update has begun, the surge comes on top and new bounds wait for its end."""
    if run.rolling.size:
        # A batch whose removal went unanswered may be gone already, and its surge with it.
        gone = run.rolling.batch if run.pool.name in run.operation.attempts else []
        surge = [id for id in run.rolling.detached if id not in gone]
        wanted = Size(count=run.size.at_least(wanted).count + len(surge))
    return await resize(run, run.pool, wanted, slot=INCREASE, settle=True)


async def _batch(run: RollingRun) -> list[Member]:
    return [member for member in await run.members() if member.machine.id in run.rolling.batch]
