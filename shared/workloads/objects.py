"""The little that we keep of a cluster's objects.

A workload is named `Kind namespace/name` after its controller; a pod with none is its own.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from shared.domain.model import Json
from shared.domain.pool.nodes import Finding, Taint
from shared.workloads.selectors import (
    ANYWHERE,
    CORDON_TAINT,
    Affinity,
    Selector,
    Toleration,
    repelling,
)

ZONE = "topology.kubernetes.io/zone"
MACHINE_TYPE = "node.kubernetes.io/instance-type"
ARCHITECTURE = "kubernetes.io/arch"
OPERATING_SYSTEM = "kubernetes.io/os"
HOSTNAME = "kubernetes.io/hostname"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
TEMPLATE_HASH = "pod-template-hash"  # By this label a Deployment's ReplicaSet holds its pods.
RELEASED = "poolwright/released"  # On a pod that we took that label from: its ReplicaSet's name.
ACCEPT = "poolwright/accept"
# Argo CD, tracking by label, prunes a pod that has no owner. It ignores the second option in each
# list, by which we know the annotation for ours.
ARGO_OPTIONS = {
    "argocd.argoproj.io/sync-options": "Prune=false,Poolwright=released",
    "argocd.argoproj.io/compare-options": "IgnoreExtraneous,Poolwright=released",
}

SCALED_KINDS = ("Deployment ", "ReplicaSet ", "StatefulSet ")  # Those whose replicas we read.


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    ready: bool = True
    ready_since: datetime | None = None
    cordoned: bool = False
    provider_id: str | None = None
    kubelet_version: str | None = None
    internal_ip: str | None = None
    allocatable: Mapping[str, int] = field(default_factory=dict)  # In thousandths, as are requests.
    attached_volumes: tuple[str, ...] = ()
    resource_version: str = ""
    taints_as_stored: tuple[Json, ...] = ()  # A patch replaces the list, so it must lose no field.

    @property
    def is_open(self) -> bool:
        return self.ready and not self.cordoned


@dataclass(frozen=True, slots=True)
class PodTerm:
    """A term of a required pod affinity or anti-affinity."""

    topology_key: str
    selector: Selector | None  # None selects no pod.
    namespaces: tuple[str, ...] = ()  # With neither this nor the next, the pod's own.
    namespace_selector: Selector | None = None


@dataclass(frozen=True, slots=True)
class Spread:
    """A `DoNotSchedule` topology spread constraint."""

    topology_key: str
    selector: Selector | None
    max_skew: int = 1
    min_domains: int = 1
    honors_affinity: bool = True
    honors_taints: bool = False


@dataclass(frozen=True, slots=True)
class HostPort:
    number: int
    protocol: str = "TCP"
    address: str = ""  # Empty for all of the node's addresses.


@dataclass(frozen=True, slots=True)
class Needs:
    """What a pod asks of a node. Replicas share one."""

    affinity: Affinity = ANYWHERE  # Includes the node selector.
    tolerations: tuple[Toleration, ...] = ()
    requests: tuple[tuple[str, int], ...] = (("pods", 1000),)
    one_per_node: bool = False  # By a host port, or by anti-affinity to its own kind.
    host_ports: tuple[HostPort, ...] = ()
    pod_affinity: tuple[PodTerm, ...] = ()
    pod_anti_affinity: tuple[PodTerm, ...] = ()
    spreads: tuple[Spread, ...] = ()
    priority: int = 0
    preempts: bool = True

    @property
    def tolerates_cordon(self) -> bool:
        return repelling([CORDON_TAINT], self.tolerations) is None


@dataclass(frozen=True, slots=True)
class LocalVolume:
    """A `hostPath` that is not a socket or a device, or an `emptyDir` on disk."""

    name: str
    written_at: tuple[str, ...]  # Where containers mount it writable.
    host_path: str | None = None
    is_expendable: bool = False  # By the cluster autoscaler's annotations.


@dataclass(frozen=True, slots=True)
class Pod:
    uid: str
    namespace: str
    name: str
    workload: str
    node: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    needs: Needs = Needs()
    ready: bool = True
    pending: bool = False
    finished: bool = False  # Nothing of it runs, or will.
    ends_at: datetime | None = None  # When a terminating pod's grace period is over.
    part_of_node: bool = False  # A DaemonSet's pod or a mirror pod.
    runs_to_completion: bool = False
    claims: tuple[str, ...] = ()  # As `namespace/name`.
    local_volumes: tuple[LocalVolume, ...] = ()
    ephemeral_claims: tuple[str, ...] = ()  # Its successor gets new ones, wherever it lands.
    unschedulable: bool = False  # The scheduler has tried, and found no node.
    of_custom_resource: bool = False
    of_backend: bool = False  # An add-on of the backend's, which a user cannot edit.
    made_with_node: bool = False  # By its custom resource's operator, and not by the scheduler.
    protection: str = ""  # The annotation with which it asks not to be evicted.
    accepts: tuple[str, ...] = ()  # The codes in its `poolwright/accept`, in lower case.
    replica_set: str = ""  # The name of the one that holds it for a Deployment, or held it.
    released: bool = False  # From that ReplicaSet, by us. Its workload is still the Deployment.
    argo_options: tuple[tuple[str, str], ...] = ()  # Those annotations, whoever set them.
    ready_since: datetime | None = None
    resource_version: str = ""
    index_failures: int = 0  # Of its own index in an Indexed Job, so far.

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def template_hash(self) -> str:
        return self.replica_set.rpartition("-")[2]

    @property
    def managed(self) -> bool:
        return not self.workload.startswith("Pod ")

    @property
    def of_job(self) -> bool:
        return self.workload.startswith("Job ") and not self.of_custom_resource

    @property
    def is_workload(self) -> bool:
        return not (self.finished or self.part_of_node)


@dataclass(frozen=True, slots=True)
class Budget:
    namespace: str
    name: str
    selector: Selector | None  # None selects no pod; an empty one selects all in the namespace.
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    always_allows_unready: bool = False
    observed: bool = True  # Whether the figures below belong to this spec.
    allowed: int = 0
    healthy: int = 0
    needed: int = 0
    expected: int = 0
    failure: str | None = None  # Why its controller cannot work the figures out.
    of_custom_resource: bool = False

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class Scale:
    workload: str
    replicas: int
    selector: Selector = ()
    max_surge: int | str = 0  # Only a Deployment has any.
    recreates: bool = False
    min_ready_seconds: int = 0
    failure: str = ""  # Why a ReplicaSet cannot make a pod,
    failing_since: datetime | None = None  # and since when.
    accepts: tuple[str, ...] = ()  # As a pod's.
    of_backend: bool = False


@dataclass(frozen=True, slots=True)
class Service:
    namespace: str
    name: str
    selector: Selector | None  # None selects no pod.
    is_load_balancer: bool = False


@dataclass(frozen=True, slots=True)
class Claim:
    key: str  # As `namespace/name`.
    is_shared: bool  # Whether two nodes may have it mounted at once.


@dataclass(frozen=True, slots=True)
class Quota:
    """A ResourceQuota that has no scopes, and so counts every pod of its namespace."""

    namespace: str
    name: str
    free: Mapping[str, int]  # In thousandths, by the resource's name in a pod's requests.


@dataclass(frozen=True, slots=True)
class SpareFailures:
    """How many evictions a Job can take without failing."""

    in_all: float = 0
    of_an_index: float = math.inf  # Less each pod's own `index_failures`.


@dataclass(frozen=True, slots=True)
class DaemonSet:
    workload: str
    needs: Needs
    labels: Mapping[str, str] = field(default_factory=dict)  # Of its pods.

    @property
    def namespace(self) -> str:
        return self.workload.partition(" ")[2].partition("/")[0]


@dataclass(frozen=True, slots=True)
class Volume:
    name: str
    claim: str | None
    affinity: Affinity = ANYWHERE
    driver: str | None = None  # The CSI driver whose attach limit it counts against.


@dataclass(frozen=True, slots=True)
class Snapshot:
    nodes: Sequence[Node] = ()
    pods: Sequence[Pod] = ()
    budgets: Sequence[Budget] = ()
    scales: Sequence[Scale] = ()
    daemon_sets: Sequence[DaemonSet] = ()
    volumes: Sequence[Volume] = ()
    services: Sequence[Service] = ()
    claims: Sequence[Claim] = ()
    quotas: Sequence[Quota] = ()
    # By node, then by CSI driver.
    attach_limits: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    namespaces: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # Their labels.
    spare_failures: Mapping[str, SpareFailures] = field(default_factory=dict)  # By Job.
    unseen: Sequence[Finding] = ()  # A warning for each mark or list that we are denied.


Watched = Node | Pod | Budget | Scale


@dataclass(frozen=True, slots=True)
class Change:
    subject: Watched
    deleted: bool = False
    version: str = ""  # Of the event.


def version_order(version: str) -> tuple[int, str]:
    """Resource versions are decimal numbers, so the shorter is the older."""
    return len(version), version
