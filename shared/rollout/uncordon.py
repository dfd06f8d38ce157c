"""Opens nodes to pods again, unless their machines may be going."""

from shared.domain.operation.next_move import STOP
from shared.domain.operation.outcomes import Wait, WaitCode
from shared.domain.pool.backend import Observed, State
from shared.domain.pool.records import Revision
from shared.rollout.inventory import members
from shared.rollout.run import Run
from shared.workloads.marks import NodeMark, our_marks, unmarking


async def open_nodes(run: Run, revision: Revision, *marks: NodeMark) -> Wait | None:
    """Take these marks of ours off a revision's nodes. This is the only way to uncordon.

    A node whose removal has been sent stays as it is: a pod that landed there would die with it.
    """
    step, kubernetes = run.step, await run.kubernetes()
    if not (nodes := await run.nodes_of(revision.name)):
        await kubernetes.confirm_absence()
    nodes = [node for node in nodes if unmarking(node, marks)]
    if any(NodeMark.CORDON in our_marks(node) for node in nodes):
        live = await step.provider.backend.read_pool(step.cluster, revision.name)
        if live is None:
            return None
        if is_being_removed(run, live) or _is_losing_machines(run, live):
            return await_removal(revision.name)
        # A Node outlasts its machine for a while, and looks Ready.
        listed = await members(step.provider, step.cluster, revision.name, nodes)
        nodes = [member.node for member in listed if member.node]
    await kubernetes.unmark(nodes, *marks)
    return None


def is_being_removed(run: Run, live: Observed) -> bool:
    """Whichever operation has sent that."""
    attempt, now = run.step.attempts.get(live.name.lower()), run.step.now
    is_sent = attempt and attempt.do == "remove" and attempt.is_under_way(now)
    return live.state is State.DELETING or bool(attempt and is_sent and not attempt.is_stale(now))


def _is_losing_machines(run: Run, live: Observed) -> bool:
    attempt, now = run.step.attempts.get(live.name.lower()), run.step.now
    if attempt is None:
        return False
    if attempt.do == "act" or attempt.verb == STOP:
        return attempt.in_doubt(now) or live.state.is_moving
    # A stop of the autoscaler takes back what that added meanwhile, whenever it shows.
    stop = attempt if attempt.was_taken or attempt.may_remove else attempt.displaced
    if not (stop and stop.may_remove) or stop.is_stale(now):
        return False
    size = run.rules.size_of(live.body)
    return not stop.confirmed if size.bounds else (live.machines or 0) > size.count


def await_removal(name: str) -> Wait:
    reason = f"Machines of {name} are being deleted, so its nodes stay cordoned until that is over."
    return Wait(reason, code=WaitCode.REMOVAL_UNDER_WAY)
