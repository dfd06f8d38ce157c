"""Deletes a batch of drained machines, on fresh proof that they are empty."""

from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from shared.domain.operation.document import Phase
from shared.domain.operation.next_move import await_idle
from shared.domain.operation.outcomes import GO_ON, Finish, Outcome, WaitCode, succeeded
from shared.domain.pool.backend import BackendPool, Observed
from shared.engine.converge import converge
from shared.rollout.inventory import Member, members
from shared.rollout.proof import await_balancer, await_proof, note_lost_node, what_remains_on
from shared.rollout.run import POOL_GONE, Run


class Batch(Protocol):
    """Both hold machine ids."""

    batch: list[str]
    removing: list[str]  # Those of them that the delete names.


# Given the pool and all its members: those that are still to go, or why none may.
StillGoing = Callable[[Observed, list[Member]], list[Member] | Finish]


def batch_of(state: Batch, everyone: Sequence[Member]) -> list[Member]:
    """In the order chosen."""
    by_id = {member.machine.id: member for member in everyone}
    return [by_id[id] for id in state.batch if id in by_id]


async def remove_batch(
    run: Run,
    pool: BackendPool,
    state: Batch,
    *,
    needs_nodes: bool,
    unjoined: Collection[str] = (),
    still_going: StillGoing | None = None,
) -> Outcome | None:
    """None once they have gone. It may send the operation back to Draining.

    With `needs_nodes`, a machine that has no Node may have lost it, and so is never proved empty,
    unless it is one of those that were `unjoined` from the start.
    """
    step = run.step
    if is_new_try := not run.is_removing(pool.name):
        if (live := await run.read(pool)) is None:
            return POOL_GONE
        if live.state.is_moving:  # Its machines may be coming or going.
            return await_idle(live)
        nodes = await (await run.kubernetes()).nodes()
        everyone = await members(step.provider, step.cluster, pool.name, nodes)
        going = still_going(live, everyone) if still_going else batch_of(state, everyone)
        if isinstance(going, Finish):
            return going
        if needs_nodes and (lost := note_lost_node(run, going, unjoined)):
            return await_proof(run, lost)
        if outcome := await await_removable(run, pool.name, going):
            return outcome
        state.removing = [member.machine.id for member in going]

    async def is_proved() -> Outcome | None:
        return None if is_new_try else GO_ON  # The try that it was following has lapsed.

    goal = step.provider.surface.remove_machines
    assert goal
    if state.removing:
        outcome = await converge(step, pool, goal(state.removing), proof=is_proved)
        if outcome != succeeded():
            return outcome
    state.removing = []
    return None


async def await_removable(run: Run, pool: str, going: Sequence[Member]) -> Outcome | None:
    """None on fresh proof that the machines are empty, which every try needs."""
    if any(member.node and not member.node.cordoned for member in going):
        run.enter(Phase.DRAINING, "A machine has joined, or been uncordoned, meanwhile.")
        return GO_ON
    obstacle = await what_remains_on(run, pool, going)
    if obstacle and obstacle.code is WaitCode.POD_REMAINS and run.step.is_resumed:
        run.enter(Phase.DRAINING, "Draining the batch again.")
        return GO_ON
    nodes = [member.node for member in going if member.node]
    return await_proof(run, obstacle) if obstacle else await await_balancer(run, nodes)
