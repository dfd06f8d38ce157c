"""A pool's instances: the backend's machines joined to the Nodes of the same cluster.

Another cluster shows none of a pool's pods, which would look just like an empty pool.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from shared.domain.model import Json
from shared.domain.operation.document import Kind
from shared.domain.pool.backend import Observed, State
from shared.domain.pool.instances import NEEDS_UPDATE_ANNOTATION, Instance, Reasons
from shared.domain.pool.nodes import Finding
from shared.domain.pool.records import PoolRecord, Revision
from shared.domain.problems import Problem, Rejected
from shared.engine.views import View
from shared.kubernetes.client import Kubernetes
from shared.kubernetes.errors import KubernetesUnavailable, WrongCluster
from shared.providers.errors import Refused, Throttled
from shared.providers.protocol import Cluster, Machine, Provider, Surface
from shared.workloads.objects import MACHINE_TYPE, ZONE, Node

NAMED_IN_A_MESSAGE = 3
NEW_POOL = 'PATCH the pool with {"rollout": {"force": true}} to replace it whole'


@dataclass(frozen=True, slots=True)
class Member:
    machine: Machine
    node: Node | None


@contextmanager
def reaching_kubernetes() -> Iterator[None]:
    """For a request that cannot be answered without it."""
    try:
        yield
    except KubernetesUnavailable as error:
        if isinstance(error.__cause__, Throttled):  # The kubeconfig is a call to the backend too.
            raise error.__cause__ from None
        raise Rejected(409 if error.refused else 503, "NoKubernetesAccess", str(error)) from None


async def members(
    provider: Provider, cluster: Cluster, pool: str, nodes: Sequence[Node]
) -> list[Member]:
    machines = await provider.backend.machines(cluster, pool)
    if machines is None:
        return _by_label(provider, cluster, pool, nodes)
    by_provider_id = {node.provider_id.lower(): node for node in nodes if node.provider_id}
    return [Member(m, by_provider_id.get(m.provider_id.lower())) for m in machines]


def _by_label(
    provider: Provider, cluster: Cluster, pool: str, nodes: Sequence[Node]
) -> list[Member]:
    label, value = provider.rules.node_selector(cluster, pool)
    ours = (node for node in nodes if node.labels.get(label) == value)
    return [Member(Machine(node.name, node.provider_id or ""), node) for node in ours]


def with_deallocated(provider: Provider, live: Observed, listed: Sequence[Member]) -> list[Member]:
    """All of a pool's members, with `deallocated` set on those that certainly are.

    A machine shows no power state. But when the Ready Nodes are just as many as the settled pool
    says are running, the rest are off. Otherwise any of them may be running.
    """
    running = provider.checks.running_machines(live.body)
    ready = {m.machine.id for m in listed if m.node and m.node.ready}
    if live.state not in (State.READY, State.LAGGING) or running != len(ready):
        return list(listed)
    return [
        Member(replace(m.machine, deallocated=m.machine.id not in ready), m.node) for m in listed
    ]


def deallocated_blockers(provider: Provider, live: Observed, machines: int) -> list[Finding]:
    """For work that counts on a new machine when it raises the count."""
    running = provider.checks.running_machines(live.body)
    if running is None or machines <= running:
        return []
    message = (
        f"{machines - running} of its {machines} machines are deallocated, and would be started "
        f"in place of new ones. Start them, or delete them, or {NEW_POOL}."
    )
    return [Finding(code="DeallocatedMachines", object=f"Pool {live.name}", message=message)]


def unknown_instances(everyone: Sequence[Member], named: Iterable[str]) -> list[Finding]:
    """A machine that was named when a request was accepted may be gone when its turn comes."""
    known = {member.machine.id.lower() for member in everyone}
    return [
        Finding(
            code="UnknownInstance",
            object=f"Machine {id}",
            message=f"Machine {id} is not in the pool; list its instances, and ask again.",
        )
        for id in named
        if id.lower() not in known
    ]


def lost_node(machine: str) -> Finding:
    message = (
        f"Machine {machine} has lost its Node, so it cannot be proved empty; "
        "bring the Node back, or remove that machine in the backend."
    )
    return Finding(code="NodeMissing", object=f"Machine {machine}", message=message)


def lost_nodes(record: PoolRecord, listed: Sequence[Member]) -> list[Member]:
    """Any other machine with no Node is taken never to have joined."""
    return [m for m in listed if m.node is None and m.machine.id in record.lost_nodes]


def some_of(ids: Sequence[str]) -> str:
    named, rest = ids[:NAMED_IN_A_MESSAGE], ids[NAMED_IN_A_MESSAGE:]
    return ", ".join(named) + (f" and {len(rest)} more" if rest else "")


def reasons_of(provider: Provider, pool: Json, node: Node | None) -> Reasons:
    """What the Node itself tells."""
    if node is None:
        return Reasons()
    version = node.kubelet_version or ""
    return Reasons(
        outdated=provider.rules.is_outdated(pool, version, node.labels),
        annotated=NEEDS_UPDATE_ANNOTATION in node.annotations,
    )


def instance_of(
    member: Member, reasons: Reasons, pool: str, revision: Revision, machine_type: str | None = None
) -> Instance:
    machine, node = member.machine, member.node
    known = node or Node("", ready=False)
    return Instance.of(
        reasons,
        node_name=node.name if node else None,
        id=machine.id,
        pool=pool,
        revision=revision.number,
        ready=known.ready,
        cordoned=known.cordoned,
        deallocated=machine.deallocated,
        machine_type=known.labels.get(MACHINE_TYPE, machine_type),
        zone=known.labels.get(ZONE, machine.zone),
        private_ip=known.internal_ip or machine.private_ip,
        version=known.kubelet_version,
    )


async def instances(
    view: View, nodes: Sequence[Node], *, asks_backend: bool = True
) -> list[Instance]:
    """Of every revision. Without the backend, only those that have a Node."""
    record, provider = view.pool, view.provider
    state = view.queue[0].rollout if view.queue else None
    active = record.active_revision
    staying = (
        state.move.target if state and state.move.source and state.move.target else active.number
    )
    detached = state.machines.detached if state and state.machines else []
    found = []
    for revision in record.revisions or [active]:
        if asks_backend:
            live = await provider.backend.read_pool(view.cluster, revision.name)
            if live is None or record.target_of(revision).disowns(live):
                continue
            listed = await members(provider, view.cluster, revision.name, nodes)
            pool, listed = live.body, with_deallocated(provider, live, listed)
            kind = provider.rules.node_template(view.cluster, revision.name, pool).machine_type
        else:
            pool, kind = view.shown or {}, None
            listed = _by_label(provider, view.cluster, revision.name, nodes)
        for member in listed:
            reasons = replace(
                reasons_of(provider, pool, member.node),
                outgoing=revision.number != staying,
                detached=member.machine.id in detached,
            )
            found.append(instance_of(member, reasons, record.name, revision, kind))
    return found


def unfit_for_rolling(surface: Surface, live: Observed) -> Problem | None:
    why = (
        f"The backend's last change to {live.name} is incomplete ({live.detail}), so a new "
        "machine could be just as outdated."
    )
    if live.state is State.FAILED:
        return _outdated(why, ["PUT the pool again to finish that change"])
    return new_machines_outdated(surface, why) if live.state is State.LAGGING else None


def new_machines_outdated(surface: Surface, why: str) -> Problem:
    upgrades = (action for action in surface.actions if action.kind is Kind.UPGRADE_NODE_IMAGE)
    return _outdated(why, [f"POST {action.name}" for action in upgrades])


def _outdated(why: str, remedies: list[str]) -> Problem:
    remedy = ", or ".join([*remedies, NEW_POOL])
    return Problem(code="NewMachinesOutdated", message=f"{why} {remedy}.")


FIX = "Correct its kubeconfig in POOLWRIGHT_KUBECONFIGS."


async def require_recorded_cluster(record: PoolRecord, kubernetes: Kubernetes) -> None:
    """A pool at rest, with one revision, has nothing that a new identity could endanger."""
    is_at_rest = len(record.revisions) < 2 and record.active_revision.size is None
    if is_at_rest or record.kubernetes_uid is None:
        return
    if (uid := await kubernetes.cluster_uid()) is None:
        raise WrongCluster(
            f"The Kubernetes API does not show the namespace kube-system, by which {record.name}'s "
            f"cluster is known. {FIX} Or else restore the right to get that namespace."
        )
    if uid != record.kubernetes_uid:
        raise WrongCluster(
            f"The Kubernetes API is not that of the cluster on which {record.name}'s rollout "
            f"began: its kube-system has the UID {uid}, not {record.kubernetes_uid}. {FIX}"
        )


async def require_backends_cluster(
    provider: Provider, cluster: Cluster, pool: str, nodes: Sequence[Node]
) -> None:
    """If the backend has machines, one at least must be among these Nodes. `pool` is a hint."""

    provider_ids = {node.provider_id.lower() for node in nodes if node.provider_id}

    def is_a_node(machine: Machine) -> bool:
        return machine.provider_id.lower() in provider_ids

    async def has_a_node(name: str) -> bool:
        try:
            machines = await provider.backend.machines(cluster, name, enough=is_a_node)
        except Refused as error:
            if error.status == 404:  # Someone has deleted that pool, and the others must tell.
                return False
            raise
        if machines is None:
            return bool(await members(provider, cluster, name, nodes))
        return any(map(is_a_node, machines))

    if await has_a_node(pool):
        return
    pools = await provider.backend.list_pools(cluster)
    running = [live for live in pools if provider.rules.size_of(live.body).count]
    for live in running:
        if await has_a_node(live.native.get("id", live.name)):  # Its Nodes bear its id.
            return
    if running:
        raise WrongCluster(
            f"None of the machines of {cluster.id.name} is a Node in the Kubernetes API. {FIX}"
        )
