"""A cluster as a drain sees it, indexed so that each change costs only what it touches."""

from collections import defaultdict

from shared.workloads.budgets import Budgets
from shared.workloads.objects import SCALED_KINDS, Node, Pod, Scale
from shared.workloads.scopes import PodScope, scopes_selecting


class ClusterIndex:
    """Holds workload pods only, and of those only the ones that the drain has read."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.pods: dict[str, Pod] = {}
        self.budgets = Budgets()
        self.scales: dict[str, Scale] = {}
        self.on_node: defaultdict[str | None, dict[str, Pod]] = defaultdict(dict)
        self.live: defaultdict[str, dict[str, Pod]] = defaultdict(dict)  # By workload.
        self.healthy: defaultdict[str, dict[str, Pod]] = defaultdict(dict)  # By workload.

    def put_pod(self, pod: Pod) -> None:
        """Add a pod that is new, or has been dropped."""
        self.pods[pod.uid] = self.on_node[pod.node][pod.uid] = pod
        if pod.ends_at is None:
            self.live[pod.workload][pod.uid] = pod
        if self.is_healthy(pod):
            self.healthy[pod.workload][pod.uid] = pod

    def drop_pod(self, pod: Pod) -> None:
        del self.pods[pod.uid], self.on_node[pod.node][pod.uid]
        self.live[pod.workload].pop(pod.uid, None)
        self.healthy[pod.workload].pop(pod.uid, None)

    def is_healthy(self, pod: Pod) -> bool:
        # A pod goes on saying Ready for a minute or more after its node has failed or gone.
        node = self.nodes.get(pod.node or "")
        return pod.ready and pod.ends_at is None and node is not None and node.ready

    def desired(self, workload: str) -> int | None:
        """None for a controller that we do not read."""
        if workload in self.scales:
            return self.scales[workload].replicas
        deleted = workload.startswith(SCALED_KINDS) and not self.live[workload]
        return 0 if deleted else None

    def at_most_desired(self, workload: str, pods: int) -> int:
        desired = self.desired(workload)
        return pods if desired is None else min(pods, desired)

    def scopes_of(self, workload: str) -> list[PodScope]:
        """Where its pods are found. For a controller that we do not read, its whole namespace."""
        namespace, scale = workload.partition(" ")[2].partition("/")[0], self.scales.get(workload)
        return scopes_selecting(namespace, scale.selector if scale else ())
