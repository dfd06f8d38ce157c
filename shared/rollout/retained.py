"""A retained revision's nodes should stay cordoned, but a backend's own upgrade can open them."""

from shared.domain.nodes import Finding
from shared.domain.records import PoolRecord, RevisionState
from shared.engine.kubernetes_access import KubernetesAccess
from shared.kubernetes.errors import KubernetesUnavailable
from shared.providers.protocol import Cluster, Provider
from shared.rollout.identity import require_recorded_cluster
from shared.rollout.survey import no_access


async def opened_revisions(
    provider: Provider, access: KubernetesAccess, cluster: Cluster, record: PoolRecord
) -> list[Finding]:
    retained = [r.name for r in record.revisions if r.state is RevisionState.RETAINED]
    if not retained:
        return []
    try:
        kubernetes = await access.of(cluster)
        await require_recorded_cluster(record, kubernetes)
        nodes = await kubernetes.nodes()
    except KubernetesUnavailable as error:
        return [no_access(cluster, error)]
    found = []
    for name in retained:
        label, value = provider.rules.node_selector(cluster, name)
        if count := sum(node.is_open and node.labels.get(label) == value for node in nodes):
            message = (
                f"{count} nodes of the retained revision {name} take pods again. If the backend "
                "has reimaged them, a rollback will not return to the old image. Cordon them, or "
                "prune it, which drains them first."
            )
            code = "RetainedNodesSchedulable"
            found.append(Finding(code=code, object=f"Pool {name}", message=message))
    return found
