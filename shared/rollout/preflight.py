"""The checks of a running operation: at its start, and again on the real new nodes."""

from collections import Counter
from collections.abc import Sequence

from shared.domain.operation.outcomes import Wait
from shared.domain.pool.backend import Size
from shared.domain.pool.edits import edited
from shared.domain.pool.nodes import Finding, NodeTemplate
from shared.domain.pool.records import PoolRecord, Revision
from shared.domain.rollout.consent import is_accepted
from shared.engine.findings import note_warnings
from shared.kubernetes.errors import KubernetesUnavailable, WrongCluster
from shared.kubernetes.resources import DAEMON_SETS
from shared.providers.errors import BackendError
from shared.rollout.inventory import some_of
from shared.rollout.plan.survey import Survey, no_access, read_cluster
from shared.rollout.run import Run
from shared.workloads.moving import ALREADY_DEGRADED
from shared.workloads.objects import Node, Snapshot
from shared.workloads.placement import Place, Places

TRIES_TO_REACH_KUBERNETES = 3


def survey_of(run: Run) -> Survey:
    step, is_undo = run.step, run.operation.is_undo
    return Survey(step.services, step.cluster, step.pool, run.settings, is_undo=is_undo)


async def snapshot_or_blocker(run: Run) -> Snapshot | Finding:
    """Raises `KubernetesUnavailable` while it may be only a passing outage."""
    try:
        kubernetes = await run.kubernetes()
        run.cluster_uid = await kubernetes.cluster_uid()  # First, so that the snapshot proves it.
        return await read_cluster(run.step.provider, run.step.cluster, run.step.pool, kubernetes)
    except WrongCluster as error:
        return no_access(run.step.cluster, error)
    except KubernetesUnavailable as error:
        is_backends = isinstance(error.__cause__, BackendError)  # It gave no kubeconfig just now.
        patient = is_backends or run.operation.setbacks < TRIES_TO_REACH_KUBERNETES
        if patient and not error.refused:
            raise
        return no_access(run.step.cluster, error)


async def record_cluster(run: Run) -> None:
    """From here to the last prune, no step acts on any other cluster."""
    kubernetes = await run.kubernetes()
    if uid := run.cluster_uid:
        await kubernetes.require_still(uid)
    else:
        uid = await kubernetes.cluster_uid()

    def record_uid(record: PoolRecord) -> None:
        record.kubernetes_uid = uid

    run.step.edit_record(record_uid)


async def what_has_left(run: Run, source: Revision) -> str:
    """For the end of a drain. A pod that tolerates the cordon may have come back."""
    names = {node.name for node in await run.nodes_of(source.name)}
    pods = await (await run.kubernetes()).workload_pods(names)
    staying = sorted({pod.workload for pod in pods if not pod.ends_at})
    for workload in staying:
        if workload not in run.state.drain.staying:  # The drain has said why those stay.
            message = (
                f"{workload} has pods on {source.name} again, as they tolerate its cordon or are "
                "bound to its nodes; change that, or they will hold up the prune."
            )
            note_findings(run, [Finding(code="PodsLeftBehind", object=workload, message=message)])
    if staying:
        return f"{source.name} is drained, but for pods of {some_of(staying)}."
    return f"The pods have left {source.name}."


def note_findings(run: Run, findings: list[Finding]) -> None:
    note_warnings(run.step, findings)


async def blockers_now(run: Run, source: str, target: str) -> list[Finding]:
    """What would strand a pod of one backend pool, given the Ready nodes of another."""
    step, survey = run.step, survey_of(run)
    snapshot = await (await run.kubernetes()).snapshot()
    live = await step.provider.backend.read_pool(step.cluster, target)
    pool = live and live.body
    if pool and run.move.defers_autoscaler and (size := run.target.size):
        pool = edited(pool, run.rules.resize(Size(count=size.count) if run.move.surge else size))
    rolling = run.move.open_surge is not None
    growth = run.rules.node_template(step.cluster, target, pool) if pool else None
    real = [node for node in survey.nodes_of(snapshot.nodes, target) if node.ready]
    blockers = survey.fit(snapshot, source, None, real, growth, rolling=rolling).blockers
    # By now that may be one pod's restart, which the drain waits for by itself.
    return [blocker for blocker in blockers if blocker.code != ALREADY_DEGRADED]


async def autoscaled_pools(run: Run, nodes: Sequence[Node]) -> list[NodeTemplate]:
    """The cluster's pools whose autoscalers can still add nodes, and its auto-provisioning."""
    step, survey = run.step, survey_of(run)
    pools = await step.provider.backend.list_pools(step.cluster)
    scaling = [pool for pool in pools if run.rules.size_of(pool.body).bounds]
    templates = [await survey.template(pool.name, pool.body, nodes) for pool in scaling]
    templates += survey.provisioned(nodes)
    return [each for each in templates if each.machine_type and each.max_count > each.count]


OLD_NODES_READ = 32


async def await_daemon_sets(run: Run, old: Sequence[Node], new: Sequence[Node]) -> Wait | None:
    """One works on the old nodes if at least half of its pods there are Ready."""
    old, new = [n for n in old if n.ready][:OLD_NODES_READ], [n for n in new if n.ready]
    kubernetes = await run.kubernetes()
    daemon_sets = await kubernetes.list_all(DAEMON_SETS) if old and new else []
    if not daemon_sets:
        return None
    before = [pod for pod in await kubernetes.pods_on(old) if pod.part_of_node]
    pods, ready = (
        Counter(p.workload for p in before),
        Counter(p.workload for p in before if p.ready),
    )
    working = {(p.workload, p.node) for p in await kubernetes.pods_on(new) if p.ready}
    places = Places([Place.of(node) for node in new])
    for daemon_set in daemon_sets:
        name = daemon_set.workload
        if not ready[name] or 2 * ready[name] < pods[name]:
            continue
        late = sorted(
            n for n in places.admitting(daemon_set.needs).names if (name, n) not in working
        )
        if late and not is_accepted(run.settings.accept, "DaemonSetNotReady", name):
            return run.await_nodes(
                f"{name} works on the old nodes, but has no Ready pod on new node {late[0]}"
                f"{f' or {len(late) - 1} more' if late[1:] else ''}."
            )
    return None
