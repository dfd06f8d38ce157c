"""Whether the Kubernetes API that we read is the backend's cluster, and is still the same one.

Another cluster shows none of a pool's pods, which would look just like an empty pool.
"""

from collections.abc import Sequence

from shared.domain.records import PoolRecord
from shared.kubernetes.client import Kubernetes
from shared.kubernetes.errors import WrongCluster
from shared.providers.protocol import Cluster, Provider
from shared.rollout.inventory import members
from shared.workloads.objects import Node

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

    async def has_a_node(name: str) -> bool:
        return any(member.node for member in await members(provider, cluster, name, nodes))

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
