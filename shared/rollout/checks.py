"""The preflight as a running operation uses it: at its start, and again on real nodes."""

from collections.abc import Sequence

from shared.domain.nodes import Finding, NodeTemplate
from shared.domain.records import PoolRecord
from shared.engine.findings import note_warnings
from shared.kubernetes.errors import KubernetesUnavailable, WrongCluster
from shared.rollout.run import Run
from shared.rollout.survey import Survey, no_access, read_cluster
from shared.workloads.objects import Node, Snapshot

TRIES_TO_REACH_KUBERNETES = 3


def survey_of(run: Run) -> Survey:
    return Survey(run.step.services, run.step.cluster, run.step.pool, run.settings)


async def snapshot_or_blocker(run: Run) -> Snapshot | Finding:
    """Raises `KubernetesUnavailable` while it may be only a passing outage."""
    kubernetes = None
    try:
        kubernetes = await run.kubernetes()
        run.cluster_uid = await kubernetes.cluster_uid()  # First, so that the snapshot proves it.
        return await read_cluster(run.step.provider, run.step.cluster, run.step.pool, kubernetes)
    except WrongCluster as error:
        return no_access(run.step.cluster, error)
    except KubernetesUnavailable as error:
        patient = kubernetes is None or run.operation.setbacks < TRIES_TO_REACH_KUBERNETES
        if patient and not error.refused:
            raise
        return no_access(run.step.cluster, error)


async def record_cluster(run: Run) -> None:
    """From here to the last prune, no step acts on any other cluster."""
    uid = run.cluster_uid or await (await run.kubernetes()).cluster_uid()

    def record_uid(record: PoolRecord) -> None:
        record.kubernetes_uid = uid

    run.edit_record(record_uid)


def note_findings(run: Run, findings: list[Finding]) -> None:
    note_warnings(run.step, findings)


async def blockers_now(run: Run, source: str, target: str) -> list[Finding]:
    """What would strand a pod of one backend pool, given the Ready nodes of another."""
    step, survey = run.step, survey_of(run)
    snapshot = await (await run.kubernetes()).snapshot()
    live = await step.provider.backend.read_pool(step.cluster, target)
    growth = run.rules.node_template(step.cluster, target, live.body) if live else None
    real = [node for node in survey.nodes_of(snapshot.nodes, target) if node.ready]
    return survey.fit(snapshot, source, None, real, growth).blockers


async def autoscaled_pools(run: Run, nodes: Sequence[Node]) -> list[NodeTemplate]:
    """The cluster's pools whose autoscalers can still add nodes."""
    step, survey = run.step, survey_of(run)
    pools = await step.provider.backend.list_pools(step.cluster)
    scaling = [pool for pool in pools if run.rules.size_of(pool.body).bounds]
    templates = [await survey.template(pool.name, pool.body, nodes) for pool in scaling]
    return [each for each in templates if each.machine_type and each.max_count > each.count]
