"""All that Poolwright asks of a cluster. It has no way to delete a pod or a node."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from typing import Self, TypeVar
from urllib.parse import quote

import httpx2

from shared.domain.model import Json
from shared.domain.operation.outcomes import Obstacle, WaitCode
from shared.kubernetes import resources
from shared.kubernetes.answers import Denied, Eviction, EvictionRefused, verdict_of
from shared.kubernetes.api import (
    REVIEWS,
    Api,
    Resource,
    is_denied,
    lacks_right,
    message_of,
    read,
    together,
)
from shared.kubernetes.connection import TokenSource, open_client
from shared.kubernetes.errors import KubernetesUnavailable, WrongCluster
from shared.kubernetes.feed import Feed, list_pods, watching
from shared.kubernetes.resources import NODES, PODS, REPLICA_SETS
from shared.kubernetes.rights import CHECKS, Right, all_rights
from shared.workloads.marks import (
    DRAIN_NOTE,
    NodeMark,
    giving_back,
    marking,
    unmarking,
    without_dispensable,
)
from shared.workloads.moving import Moving
from shared.workloads.objects import RELEASED, Node, Pod, Scale, Snapshot, SpareFailures
from shared.workloads.scopes import PodScope

AT_ONCE = 16
PATCH_ATTEMPTS = 8
ADOPTION_WAITS = (0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)  # Seconds before each round of giving back.
FEW_NODES = 10  # Up to here, asking for each node's pods is cheaper than listing all pods.
UNIQUELY_NAMED = ("Deployment ", "ReplicaSet ", "Job ")

T = TypeVar("T")
Guard = Callable[[], Awaitable[None]]


class Kubernetes:
    """Every call raises `KubernetesUnavailable` if the API cannot be reached or used."""

    def __init__(self, api: Api, guard: Guard | None = None, confirm: Guard | None = None) -> None:
        self._api = api
        self._guard, self._confirm = guard, confirm

    @classmethod
    def connect(
        cls,
        kubeconfig: Json,
        *,
        token: TokenSource | None = None,
        timeout: float,
        transport: httpx2.AsyncBaseTransport | None = None,
        only_reads: bool = False,
    ) -> Self:
        """`token` is asked before each request, if the kubeconfig has no credential of its own."""
        client, bearer = open_client(kubeconfig, token, timeout, transport)
        return cls(Api(client, bearer, timeout, only_reads))

    @property
    def only_reads(self) -> bool:
        return self._api.only_reads

    def asking(self, guard: Guard, confirm: Guard) -> "Kubernetes":
        """The same connection, with checks that may raise.

        `guard` runs before marks are changed, and `confirm` before a Node is taken to have gone.
        """
        return Kubernetes(self._api, guard, confirm)

    async def aclose(self) -> None:
        await self._api.aclose()

    async def nodes(self) -> list[Node]:
        return (await self._api.list(NODES))[0]

    async def cluster_uid(self) -> str | None:
        """The UID of kube-system, which lasts as long as the cluster. None if it is not shown."""
        response = await self._api.send("GET", "/api/v1/namespaces/kube-system")
        if response.status_code in (403, 404):
            return None
        return read(response, "get namespace kube-system", lambda ns: str(ns["metadata"]["uid"]))

    async def require_still(self, uid: str | None) -> None:
        """What was read since `cluster_uid` gave that must not be another cluster's."""
        if await self.cluster_uid() != uid:
            raise WrongCluster("The Kubernetes API became another cluster's while it was read.")

    async def snapshot(self, without: Collection[str] = ()) -> Snapshot:
        """`without` are the plurals of resources to take for empty."""

        async def read_all(resource: Resource[T]) -> list[T]:
            return [] if resource.plural in without else await self.list_all(resource)

        return Snapshot(
            nodes=await self.nodes(),
            pods=await read_all(PODS),
            budgets=await read_all(resources.BUDGETS),
            scales=[scale for kind in resources.SCALES for scale in await read_all(kind)],
            daemon_sets=await read_all(resources.DAEMON_SETS),
            volumes=await read_all(resources.VOLUMES),
            services=await read_all(resources.SERVICES),
            claims=await read_all(resources.CLAIMS),
            quotas=await read_all(resources.QUOTAS),
            attach_limits=dict(await read_all(resources.CSI_NODES)),
            namespaces=dict(await read_all(resources.NAMESPACES)),
            spare_failures=dict(await read_all(resources.JOBS)),
        )

    async def unlistable(self) -> list[str]:
        """The plurals of what a snapshot holds, and this identity may not list."""
        rights = [r for r in all_rights() if r.verb == "list" and r.resource in CHECKS]
        allowed = await together(map(self._may, rights))
        return [right.resource for right, held in zip(rights, allowed, strict=True) if not held]

    async def spare_failures(self) -> dict[str, SpareFailures]:
        return dict(await self.list_all(resources.JOBS))

    async def pods_on(self, nodes: Iterable[Node]) -> list[Pod]:
        lists = await list_pods(self._api, [PodScope(node=node.name) for node in nodes])
        return [pod for each in lists for pod in each.pods]

    async def workload_pods(self, nodes: Collection[str]) -> list[Pod]:
        """Those on these nodes that a drain would move, read afresh."""
        few, found = [f"spec.nodeName={name}" for name in sorted(nodes)], list[Pod]()
        for fields in few if len(few) <= FEW_NODES else [""]:
            pods = (await self._api.list(PODS, fields))[0]
            found += [pod for pod in pods if pod.node in nodes and pod.is_workload]
        return found

    async def pods_without_a_node(self) -> list[Pod]:
        """Workload pods that are bound to a Node which has gone."""
        pods = await self.list_all(PODS)  # First, as a Node joins before its pods do.
        names = {None, *(node.name for node in await self.nodes())}
        await self.confirm_absence()
        return [pod for pod in pods if pod.node not in names and pod.is_workload]

    async def list_all(self, resource: Resource[T]) -> list[T]:
        return (await self._api.list(resource))[0]

    def watch(self) -> AbstractAsyncContextManager[tuple[Snapshot, Feed]]:
        """Nodes, budgets and replica counts, and every change to them. The feed reads pods."""
        return watching(self._api)

    async def missing_rights(self) -> list[str]:
        """What the ClusterRole grants and this identity lacks, such as `patch nodes`."""
        rights = list(all_rights())
        allowed = await together(map(self._may, rights))
        return [str(right) for right, held in zip(rights, allowed, strict=True) if not held]

    async def mark(
        self, nodes: Iterable[Node], *marks: NodeMark, now: datetime | None = None
    ) -> None:
        """Safe to repeat. A mark that someone else set stays theirs; a deleted node is skipped."""
        await self._change(nodes, lambda node: marking(node, marks, now=now))

    async def unmark(self, nodes: Iterable[Node], *marks: NodeMark) -> None:
        """Undo these marks, or all, where they are ours. Pass nodes that were just read.

        A pod is released only on a node that bears a drain's cordon and note, so it is given back
        before either goes. After a crash at any point, the node still shows that work is left.
        """
        nodes, marks = list(nodes), marks or tuple(NodeMark)
        if NodeMark.CORDON in marks or NodeMark.NO_SCALE_DOWN in marks:
            await self.give_back({node.name for node in nodes if DRAIN_NOTE in node.annotations})
        await self._change(nodes, lambda node: unmarking(node, marks))

    async def give_back(self, nodes: Collection[str]) -> Obstacle | None:
        """Return the released pods on these nodes to their ReplicaSets, or say which has no owner.

        One that no ReplicaSet will adopt is evicted. Safe to repeat.
        """
        pods, causes = await self._marked_pods(nodes), dict[str, str]()
        for seconds in ADOPTION_WAITS:
            if not (hopeful := [pod for pod in pods if pod.uid not in causes]):
                break
            exists = dict[tuple[str, str], bool]()
            for start in range(0, len(hopeful), AT_ONCE):
                if self._guard:
                    await self._guard()
                wave = hopeful[start : start + AT_ONCE]
                unasked = sorted({_owner_of(pod) for pod in wave if pod.released} - exists.keys())
                exists.update(zip(unasked, await together(map(self._exists, unasked)), strict=True))
                said = await together(self._give_back(p, exists.get(_owner_of(p))) for p in wave)
                causes |= {pod.uid: why for pod, why in zip(wave, said, strict=True) if why}
            await asyncio.sleep(seconds)
            pods = await self._marked_pods(nodes)
        if not (ownerless := [pod for pod in pods if pod.released]):
            return None
        pod, more = ownerless[0], f", like {len(ownerless) - 1} more" if ownerless[1:] else ""
        why = causes.get(pod.uid, f"ReplicaSet {pod.replica_set} has not adopted it")
        reason = (
            f"Pod {pod.key} on node {pod.node} has no owner{more}: {why}. Remove the cause, or "
            f"delete the pod; each has the label {RELEASED}."
        )
        return Obstacle(WaitCode.UNMANAGED_POD, reason)

    async def patch_pod(self, pod: Pod, patch: Json) -> Pod | Denied | None:
        """The pod as it now is: unpatched if it had changed meanwhile, None if it has gone."""
        response = await self._api.send("PATCH", _path_of_pod(pod), patch)
        if is_denied(response) or (
            response.status_code in (403, 422) and not lacks_right(response)
        ):
            return Denied(message_of(response))
        if response.status_code == 409:
            response = await self._api.send("GET", _path_of_pod(pod))
        if response.status_code == 404:
            return None
        latest = read(response, f"patch pod {pod.key}", PODS.parse)
        return latest if latest.uid == pod.uid else None

    async def patch_node(self, node: Node, patch: Json) -> Node | None:
        """The node as it now is: unpatched if it had changed meanwhile, None if it has gone."""
        path = _path_of(node)
        response = await self._api.send("PATCH", path, patch)
        if is_denied(response) and (rest := without_dispensable(patch)):
            response = await self._api.send("PATCH", path, rest)
        if response.status_code == 409:
            response = await self._api.send("GET", path)
        if response.status_code == 404:
            await self.confirm_absence()
            return None
        return read(response, f"patch node {node.name}", NODES.parse)

    async def denial_of(self, node: Node, *marks: NodeMark) -> str | None:
        """What admission control says against these marks, in a dry run."""
        if (patch := marking(node, marks)) is None:
            return None
        del patch["metadata"]["resourceVersion"]
        response = await self._api.send("PATCH", _path_of(node), patch, {"dryRun": "All"})
        return message_of(response) if is_denied(response) else None

    async def evict(self, pod: Pod) -> Eviction | EvictionRefused:
        """Evict this very pod, never a successor of the same name."""
        path = _path_of_pod(pod)
        if not pod.workload.startswith(UNIQUELY_NAMED):
            # An eviction that fails on its UID still shuts the budget for two minutes.
            response = await self._api.send("GET", path)
            if response.status_code == 404:
                return Eviction.GONE
            if read(response, f"read pod {pod.key}", PODS.parse).uid != pod.uid:
                return Eviction.GONE
        preconditions = {"uid": pod.uid}
        if pod.released:  # Once it has been given back, its successor may have been deleted.
            preconditions["resourceVersion"] = pod.resource_version
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": preconditions},
        }
        return verdict_of(await self._api.send("POST", f"{path}/eviction", eviction), pod)

    async def what_remains(self, nodes: Collection[str]) -> Obstacle | None:
        """A workload pod or a volume that is still on these nodes, read afresh."""
        names = frozenset(nodes)
        pods = await self.workload_pods(names)  # First, so that the Nodes prove whose they are.
        present = {node.name: node for node in await self.nodes() if node.name in names}
        if names - present.keys():
            await self.confirm_absence()
        scales = await self._scales() if any(map(_may_come_back, pods)) else []
        moving = Moving(Snapshot(scales=scales))
        for pod in pods:
            node = present.get(pod.node or "")
            is_dead = node is None or not node.ready
            # Nobody can keep the backend's own add-on from coming back to a cordoned node.
            goes_with_it = _may_come_back(pod) and moving.is_add_on(pod)
            # A terminating pod on a dead node goes only when the machine does.
            if not (is_dead and pod.ends_at) and not goes_with_it:
                reason = f"Pod {pod.key} is still on node {pod.node}{_why_still(pod)}."
                return Obstacle(WaitCode.POD_REMAINS, reason)
        attached = [(n.name, volume) for n in present.values() for volume in n.attached_volumes]
        for name, volume in (await self._api.list(resources.ATTACHMENTS))[0] + attached:
            if name in names:
                reason = f"Volume {volume} is still attached to node {name}."
                return Obstacle(WaitCode.VOLUME_ATTACHED, reason)
        return None

    async def confirm_absence(self) -> None:
        """Before a Node is taken to have gone: any other cluster would lack it too."""
        if self._confirm:
            await self._confirm()

    async def _scales(self) -> list[Scale]:
        return [scale for kind in resources.SCALES for scale in await self.list_all(kind)]

    async def _marked_pods(self, nodes: Collection[str]) -> list[Pod]:
        pods = (await self._api.list(PODS, labels=RELEASED))[0] if nodes else []
        return [pod for pod in pods if pod.node in nodes and not pod.ends_at]

    async def _give_back(self, pod: Pod, has_replica_set: bool | None) -> str | None:
        """Take the next step for one pod. Returns what stands in its way, as a clause."""
        if pod.released and (pod.finished or not has_replica_set):
            eviction = await self.evict(pod)
            if not isinstance(eviction, EvictionRefused):
                return None
            return f"its ReplicaSet has gone, and it may not be evicted ({eviction.message[:-1]})"
        patch = giving_back(pod)
        answer = await self.patch_pod(pod, patch) if patch else None
        return f"it may not be patched ({answer.message})" if isinstance(answer, Denied) else None

    async def _exists(self, replica_set: tuple[str, str]) -> bool:
        namespace, name = replica_set
        found, _ = await self._api.list(REPLICA_SETS, f"metadata.name={name}", namespace=namespace)
        return bool(found)

    async def _may(self, right: Right) -> bool:
        plural, _, part = right.resource.partition("/")
        asked = {
            "group": right.group,
            "resource": plural,
            "subresource": part,
            "verb": right.verb,
            "name": right.name,
        }
        review = {
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": asked},
        }
        response = await self._api.send("POST", REVIEWS, review)
        return read(response, "review its rights", lambda body: bool(body["status"]["allowed"]))

    async def _change(self, nodes: Iterable[Node], wanted: Callable[[Node], Json | None]) -> None:
        async def change(node: Node) -> None:
            for _ in range(PATCH_ATTEMPTS):
                patch = wanted(node)
                if patch is None or (latest := await self.patch_node(node, patch)) is None:
                    return
                node = latest
                if self._guard and wanted(node):  # Whoever changed it may have taken over.
                    await self._guard()
            raise KubernetesUnavailable(f"Node {node.name} changes too often to be patched.")

        pending = [node for node in nodes if wanted(node)]
        for start in range(0, len(pending), AT_ONCE):
            if self._guard:
                await self._guard()
            await together(map(change, pending[start : start + AT_ONCE]))


def _path_of(node: Node) -> str:
    return f"{NODES.path}/{quote(node.name, safe='')}"


def _owner_of(pod: Pod) -> tuple[str, str]:
    return pod.namespace, str(pod.replica_set)


def _path_of_pod(pod: Pod) -> str:
    return f"/api/v1/namespaces/{quote(pod.namespace, safe='')}/pods/{quote(pod.name, safe='')}"


def _may_come_back(pod: Pod) -> bool:
    return pod.managed and pod.needs.tolerates_cordon


def _why_still(pod: Pod) -> str:
    if pod.ends_at:
        return ", shutting down"
    if not pod.managed:
        return ", and has no controller; remove it yourself"
    if pod.needs.tolerates_cordon:
        return f", as it tolerates the cordon; narrow the tolerations of {pod.workload}"
    return ""
