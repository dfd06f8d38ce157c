"""A Kubernetes API that only lists, from pages made beforehand, so it takes next to no time.

Its pods have all that a real API server adds to a plain web server's manifest.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from itertools import count, cycle, islice

from aiohttp import web

from shared.domain.model import Json
from shared.kubernetes.api import PAGE
from tools.simulator.kubernetes import manifests
from tools.simulator.kubernetes.machines import node_for
from tools.simulator.kubernetes.manifests import DISK_DRIVER, ZONE
from tools.simulator.nodes import Machine

PODS_PER_NODE, DAEMON_SETS, REPLICAS = 30, 3, 9
NOW = "2026-01-01T00:00:00Z"
HASH = "5d9c7b6f48"


class ListedCluster:
    """To the simulator, it is the `Nodes` of a cluster."""

    def __init__(self) -> None:
        self._machines: dict[str, Machine] = {}
        self._pages: defaultdict[str, list[bytes]] = defaultdict(list)
        self._open: defaultdict[str, list[Json]] = defaultdict(list)
        self.url = ""
        self.listed: list[str] = []  # The path of each list that was asked for.
        self.pods = 0

    def put(self, machine: Machine) -> None:
        self._machines[machine.name] = machine

    def remove(self, name: str) -> None:
        del self._machines[name]

    def tick(self) -> None:
        """Nothing changes."""

    def kubeconfig(self) -> Json:
        return {
            "clusters": [{"name": "listed", "cluster": {"server": self.url}}],
            "users": [{"name": "listed", "user": {"token": "none"}}],
            "contexts": [{"name": "listed", "context": {"cluster": "listed", "user": "listed"}}],
            "current-context": "listed",
        }

    def load(self, selector: dict[str, str]) -> None:
        """List the nodes, and fill those that have these labels."""
        self._pages.clear()
        nodes = [m for m in self._machines.values() if selector.items() <= m.labels.items()]
        for plural, item in self._objects(nodes, selector):
            self.pods += plural == "pods"
            if len(self._open[plural]) == PAGE:
                self._close_page(plural, is_last=False)
            self._open[plural].append(item)
        for plural in list(self._open):
            self._close_page(plural, is_last=True)

    @asynccontextmanager
    async def serve(self) -> AsyncIterator[None]:
        runner = web.ServerRunner(web.Server(self._answer, access_log=None))
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
            yield
        finally:
            await runner.cleanup()

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        if request.method == "POST":
            review = await request.json() | {"status": {"allowed": True}}
            return web.json_response(review, status=201)
        if (plural := request.path.rpartition("/")[2]) == "kube-system":
            return web.json_response({"kind": "Namespace", "metadata": {"uid": "listed"}})
        if not (page := int(request.query.get("continue", 0))):
            self.listed.append(request.path)
        if not self._pages[plural]:
            self._close_page(plural, is_last=True)
        body = zlib.decompress(self._pages[plural][page])
        return web.Response(body=body, content_type="application/json")

    def _close_page(self, plural: str, *, is_last: bool) -> None:
        pages = self._pages[plural]
        metadata = {"resourceVersion": "1", "continue": "" if is_last else str(len(pages) + 1)}
        page = {"kind": "List", "metadata": metadata, "items": self._open.pop(plural, [])}
        pages.append(zlib.compress(json.dumps(page, separators=(",", ":")).encode(), 1))

    def _objects(self, nodes: list[Machine], selector: Json) -> Iterator[tuple[str, Json]]:
        for machine in self._machines.values():
            node = node_for(machine, NOW)
            node["metadata"]["resourceVersion"] = "1"
            yield "nodes", node
            drivers = [{"name": DISK_DRIVER, "allocatable": {"count": 16}}]
            yield "csinodes", {"metadata": {"name": machine.name}, "spec": {"drivers": drivers}}
        for number in range(DAEMON_SETS):
            daemon_set = manifests.daemon_set(f"agent{number}", cpu="100m")
            yield "daemonsets", daemon_set
            yield from (("pods", _pod(daemon_set, n, node)) for n, node in enumerate(nodes))
        apps, in_turn = len(nodes) * (PODS_PER_NODE - DAEMON_SETS) // REPLICAS, cycle(nodes)
        for number in range(apps):
            yield from _app(number, list(islice(in_turn, REPLICAS)), selector)


def _app(number: int, nodes: list[Machine], selector: Json) -> Iterator[tuple[str, Json]]:
    """A third spread over zones, a fifth keep their pods apart, and a tenth have disks."""
    app, namespace, has_disks = f"app{number}", f"team{number // 20}", number % 10 == 9
    workload = (manifests.stateful_set if has_disks else manifests.deployment)(
        app,
        REPLICAS,
        namespace=namespace,
        cpu=f"{50 + number * 37 % 600}m",
        memory=f"{128 + number * 101 % 2048}Mi",
        node_selector=selector,
        spec=(manifests.spread(app, ZONE) if number % 3 == 0 else {})
        | (manifests.apart_from(app) if number % 5 == 0 else {}),
    )
    yield f"{workload['kind'].lower()}s", workload
    if not has_disks:
        name = {"name": f"{app}-{HASH}", "namespace": namespace}
        yield "replicasets", workload | {"metadata": name}
    budget = manifests.budget(app, max_unavailable=1, namespace=namespace)
    yield "poddisruptionbudgets", budget | {"status": {"disruptionsAllowed": 1}}
    for replica, node in zip(count(), nodes):
        pod = _pod(workload, replica, node)
        if has_disks:
            name_of_disk = f"data-{app}-{replica}"
            disk, _ = manifests.zonal_volume(name_of_disk, node.labels[ZONE], namespace=namespace)
            claim = {"name": "data", "persistentVolumeClaim": {"claimName": name_of_disk}}
            pod["spec"]["volumes"].append(claim)
            yield "persistentvolumes", disk
        yield "pods", pod


def _pod(workload: Json, replica: int, node: Machine) -> Json:
    kind, owner, template = workload["kind"], workload["metadata"], workload["spec"]["template"]
    name, labels = owner["name"], dict(template["metadata"]["labels"])
    if kind == "Deployment":
        kind, name, labels["pod-template-hash"] = "ReplicaSet", f"{name}-{HASH}", HASH
    elif kind == "StatefulSet":
        labels["statefulset.kubernetes.io/pod-name"] = f"{name}-{replica}"
    container = template["spec"]["containers"][0] | _CONTAINER
    reference = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name}
    return {
        "metadata": {
            "name": f"{name}-{replica}",
            "generateName": f"{name}-",
            "namespace": owner["namespace"],
            "uid": f"{name}-{replica}".rjust(36, "0"),
            "resourceVersion": "1",
            "creationTimestamp": NOW,
            "labels": labels,
            "ownerReferences": [reference | {"controller": True, "blockOwnerDeletion": True}],
            "managedFields": _MANAGED_FIELDS,
        },
        "spec": template["spec"]
        | _SPEC
        | {"containers": [container], "nodeName": node.name, "volumes": [_TOKEN]},
        "status": _STATUS,
    }


def _owned(fields: Json) -> Json:
    """An object's fields, as `managedFields` lists them."""
    owned: Json = {}
    for name, value in fields.items():
        inner = _owned(value) if isinstance(value, dict) else {}
        if isinstance(value, list) and name in ("containers", "conditions", "ports"):
            inner = {f"k:{n}": {".": {}, **_owned(each)} for n, each in enumerate(value)}
        owned[f"f:{name}"] = inner
    return owned


_MOUNT = {
    "name": "kube-api-access",
    "readOnly": True,
    "mountPath": "/var/run/secrets/kubernetes.io",
}
_CONTAINER: Json = {
    "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
    "readinessProbe": {
        "httpGet": {"path": "/ready", "port": "http", "scheme": "HTTP"},
        "timeoutSeconds": 1,
        "periodSeconds": 10,
        "successThreshold": 1,
        "failureThreshold": 3,
    },
    "volumeMounts": [_MOUNT],
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "imagePullPolicy": "IfNotPresent",
}
_NAMESPACE = {
    "path": "namespace",
    "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"},
}
_SOURCES = [
    {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    {"downwardAPI": {"items": [_NAMESPACE]}},
]
_TOKEN = {"name": "kube-api-access", "projected": {"sources": _SOURCES, "defaultMode": 420}}
_TOLERATION = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
_SPEC: Json = {
    "restartPolicy": "Always",
    "terminationGracePeriodSeconds": 30,
    "dnsPolicy": "ClusterFirst",
    "serviceAccountName": "default",
    "securityContext": {},
    "schedulerName": "default-scheduler",
    "tolerations": [
        {"key": f"node.kubernetes.io/{state}", **_TOLERATION}
        for state in ("not-ready", "unreachable")
    ],
    "priority": 0,
    "enableServiceLinks": True,
    "preemptionPolicy": "PreemptLowerPriority",
}
_STAGES = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
_STATUS: Json = {
    "phase": "Running",
    "conditions": [
        {"type": stage, "status": "True", "lastProbeTime": None, "lastTransitionTime": NOW}
        for stage in _STAGES
    ],
    "hostIP": "10.224.0.4",
    "hostIPs": [{"ip": "10.224.0.4"}],
    "podIP": "10.244.0.9",
    "podIPs": [{"ip": "10.244.0.9"}],
    "startTime": NOW,
    "containerStatuses": [
        {
            "name": "main",
            "state": {"running": {"startedAt": NOW}},
            "lastState": {},
            "ready": True,
            "restartCount": 0,
            "image": "example.com/app:1",
            "imageID": f"example.com/app@sha256:{'0' * 64}",
            "containerID": f"containerd://{'0' * 64}",
            "started": True,
            "volumeMounts": [_MOUNT],
        }
    ],
    "qosClass": "Burstable",
}
_UPDATE = {"operation": "Update", "apiVersion": "v1", "time": NOW, "fieldsType": "FieldsV1"}
_MANAGED_FIELDS = [
    {"manager": manager, **_UPDATE, "fieldsV1": _owned(fields)}
    for manager, fields in (
        ("kube-controller-manager", {"spec": _SPEC | {"containers": [_CONTAINER]}}),
        ("kubelet", {"status": _STATUS}),
    )
]
