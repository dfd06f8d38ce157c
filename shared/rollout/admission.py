"""Whether the cluster's admission control lets a drain mark its Nodes, tried in dry runs."""

from collections.abc import Sequence

from shared.domain.nodes import Finding
from shared.kubernetes.client import Kubernetes
from shared.kubernetes.errors import KubernetesUnavailable
from shared.workloads.marks import NodeMark
from shared.workloads.objects import Node

LOSSES = {
    NodeMark.NO_LOAD_BALANCER: (
        "Node labels",
        "emptied nodes stay in load balancers until they are deleted",
    ),
    NodeMark.AVOID: (
        "Node taints",
        "a rolling update may move a pod to another outdated node, and so move it twice",
    ),
}


async def try_marks(kubernetes: Kubernetes, nodes: Sequence[Node]) -> list[Finding]:
    """A warning for each mark that a move must do without. Raises if it could not even cordon."""
    node = min(nodes, key=lambda node: node.cordoned, default=None)
    if node is None:
        return []
    if denial := await kubernetes.denial_of(node, NodeMark.CORDON, NodeMark.NO_SCALE_DOWN):
        raise KubernetesUnavailable(
            f"Poolwright may not cordon and annotate node {node.name} ({denial}); "
            "exempt its identity from that policy.",
            refused=True,
        )
    return [
        Finding(
            code="NodeEditDenied",
            object=what,
            message=f"{what} may not be changed, so {loss}; nothing else is lost ({denial}).",
        )
        for mark, (what, loss) in LOSSES.items()
        if (denial := await kubernetes.denial_of(node, mark))
    ]
