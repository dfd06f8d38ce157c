"""The proof that machines hold no pod and no volume. Nothing is removed without a fresh one.

It is taken with their Nodes cordoned, so that it stays true, and it fails where it cannot see.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import timedelta

from shared.domain.model import timestamp
from shared.domain.operation.goals import Remove
from shared.domain.operation.outcomes import Limit, Obstacle, Outcome, Wait, WaitCode
from shared.domain.pool.backend import Observed, State
from shared.domain.pool.records import Revision
from shared.engine.converge import converge
from shared.kubernetes import resources
from shared.kubernetes.errors import KubernetesUnavailable
from shared.rollout.inventory import (
    Member,
    lost_node,
    members,
    require_backends_cluster,
    with_deallocated,
)
from shared.rollout.run import Run
from shared.workloads.marks import NodeMark, bears, left_balancer_at, our_marks
from shared.workloads.objects import Node


def await_proof(run: Run, obstacle: Obstacle, seconds: float | None = None) -> Wait:
    limit = Limit(run.settings.drain_timeout_seconds)
    return Wait(obstacle.reason, seconds=seconds, code=obstacle.code, clock=limit)


async def remove(run: Run, revision: Revision) -> Outcome:
    """Delete a revision's pool. The proof is taken before every try."""

    async def proof() -> Wait | None:
        return await _await_joining(run, revision) or await await_empty(run, revision)

    outcome = await converge(run.step, run.backend_pool(revision), Remove(), proof=proof)
    if isinstance(outcome, Wait) and not revision.has_served and run.is_removing(revision.name):
        with suppress(KubernetesUnavailable):  # Its machines may join while the backend deletes.
            await (await run.kubernetes()).mark(await run.nodes_of(revision.name), NodeMark.CORDON)
    return outcome


async def _await_joining(run: Run, revision: Revision) -> Wait | None:
    """A Node that joined after the proof would be open to pods. A stuck create must still go."""
    live = None if revision.has_served else await run.read(run.backend_pool(revision))
    since, seconds = run.operation.waiting_since, run.settings.health_timeout_seconds
    is_stuck = since and run.step.now - since >= timedelta(seconds=seconds)
    if live is None or live.state is not State.BUSY or is_stuck:
        return None
    reason = f"Waiting for the machines of {live.name} to join, so that they can be proved empty."
    return Wait(reason, clock=Limit(seconds + run.settings.drain_timeout_seconds))


async def await_empty(run: Run, revision: Revision) -> Wait | None:
    obstacle = await what_remains(run, revision)
    if obstacle:
        return await_proof(run, obstacle)
    if not await _has_balancer(run) or await run.read(run.backend_pool(revision)) is None:
        return None
    return await _await_departure(run, await run.nodes_of(revision.name))


async def await_lost_pods(run: Run, drained: Revision) -> Wait | None:
    """A drain does not see a machine that has lost its Node. Kubernetes soon deletes its pods."""
    step, kubernetes = run.step, await run.kubernetes()
    if not (pods := [each for each in await kubernetes.pods_without_a_node() if not each.ends_at]):
        return None  # As is usual, so the backend's long list of machines is spared.
    if await run.has_lost(drained):
        return None
    # Where the backend lists no machines, any Node that has gone may have been this pool's.
    if (machines := await step.provider.backend.machines(step.cluster, drained.name)) is not None:
        ids = {machine.id for machine in machines}
        pods = [each for each in pods if each.node in ids]
    if (pod := next(iter(pods), None)) is None:
        return None
    reason = (
        f"Pod {pod.key} is bound to node {pod.node}, which has gone, so it may still run on "
        f"{drained.name}; bring the Node back, or delete the pod."
    )
    return await_proof(run, Obstacle(WaitCode.POD_REMAINS, reason))


async def await_balancer(run: Run, nodes: Sequence[Node]) -> Wait | None:
    """For nodes that are proved empty."""
    return await _await_departure(run, nodes) if await _has_balancer(run) else None


async def is_empty(run: Run, revision: Revision) -> bool:
    return await what_remains(run, revision) is None


async def what_remains(
    run: Run, revision: Revision, *, unjoined: Collection[str] | None = None
) -> Obstacle | None:
    """Of a whole revision. Every machine needs a Node, but those that are known as `unjoined`."""
    step, live = run.step, await run.read_staying(revision)
    if live is None:
        return None  # Nothing is left for us to remove.
    kubernetes = await run.kubernetes()
    everything = await kubernetes.nodes()
    machines = await members(step.provider, step.cluster, revision.name, everything)
    nodes = {node.name: node for node in filter(run.in_pool(revision.name), everything)}
    nodes |= {member.node.name: member.node for member in machines if member.node}
    if missing := _without_a_node(run, live, machines):
        await require_backends_cluster(step.provider, step.cluster, revision.name, everything)
    await kubernetes.mark(nodes.values(), NodeMark.CORDON)
    nodeless = [member.machine.id for member in machines if member.node is None]
    if obstacle := await kubernetes.what_remains([*nodes, *nodeless]):
        return obstacle
    if not revision.has_served:  # One that never joined a new pool has run nothing.
        return None
    return missing if unjoined is None else note_lost_node(run, machines, unjoined)


def note_lost_node(
    run: Run, machines: Sequence[Member], unjoined: Collection[str]
) -> Obstacle | None:
    """A machine that has lost its Node may still run its pods. Later preflights must know of it."""
    nodeless = (member.machine.id for member in machines if member.node is None)
    if (lost := next((id for id in nodeless if id not in unjoined), None)) is None:
        return None
    if lost not in run.step.pool.lost_nodes:
        run.step.edit_record(lambda record: record.note_lost_node(lost))
    return Obstacle(WaitCode.NODE_MISSING, lost_node(lost).message)


async def what_remains_on(run: Run, pool: str, machines: Sequence[Member]) -> Obstacle | None:
    """Of some machines of a pool. Those that have a Node must be cordoned already."""
    step, kubernetes = run.step, await run.kubernetes()
    if any(member.node is None for member in machines):
        await require_backends_cluster(step.provider, step.cluster, pool, await kubernetes.nodes())
    names = [member.node.name if member.node else member.machine.id for member in machines]
    return await kubernetes.what_remains(names)


async def _has_balancer(run: Run) -> bool:
    if not run.settings.load_balancer_seconds:
        return False
    services = await (await run.kubernetes()).list_all(resources.SERVICES)
    return any(service.is_load_balancer for service in services)


async def _await_departure(run: Run, nodes: Sequence[Node]) -> Wait | None:
    """A balancer goes on sending to a node for a while after it was told not to."""
    now, seconds = run.step.now, run.settings.load_balancer_seconds
    # One that is not Ready has failed its probes, and someone else's label is older than we are.
    out = NodeMark.NO_LOAD_BALANCER
    nodes = [n for n in nodes if n.ready and (out in our_marks(n) or not bears(n, out))]
    await (await run.kubernetes()).mark(nodes, out, now=now)
    left_at, name = max(((left_balancer_at(n) or now, n.name) for n in nodes), default=(None, ""))
    if left_at is None or (until := left_at + timedelta(seconds=seconds)) <= now:
        return None
    return Wait(
        f"Node {name} has left the load balancers, and stays until {timestamp(until)}.",
        seconds=min(seconds, (until - now).total_seconds()),
        code=WaitCode.LOAD_BALANCER,
        clock=Limit(seconds + run.settings.drain_timeout_seconds),
    )


def _without_a_node(run: Run, live: Observed, machines: Sequence[Member]) -> Obstacle | None:
    known = with_deallocated(run.step.provider, live, machines)  # Those run nothing.
    unjoined = [m.machine.id for m in known if m.node is None and not m.machine.deallocated]
    count = run.rules.size_of(live.body).count
    if unjoined:
        lack = f"Machine {unjoined[0]} of {live.name} has no Node"
    elif len(machines) < count:  # From a backend that lists no machines, only the count tells.
        lack = f"{live.name} has {count} machines, but Kubernetes shows {len(machines)} Nodes"
    else:
        return None
    reason = (
        f"{lack}, so it cannot be proved empty; bring the Node back, or remove that machine in "
        "the backend."
    )
    return Obstacle(WaitCode.NODE_MISSING, reason)
