"""How one pod moves, judged on objects as the API server gives them."""

from dataclasses import replace

import pytest

from shared.kubernetes.resources import BUDGETS, CLAIMS, PODS, QUOTAS, SCALES, SERVICES
from shared.workloads.moving import Moving, local_data, pace
from shared.workloads.objects import Snapshot

SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
KINDS = dict(zip(("Deployment", "ReplicaSet", "StatefulSet"), SCALES, strict=True))


def named(name="web", **more):
    return {"namespace": "shop", "name": name, **more}


def web(kind="Deployment", *, spec=None, **metadata):
    owner = ("ReplicaSet", "web-5f7") if kind == "Deployment" else (kind, "web")
    metadata = {
        "labels": {"app": "web", "pod-template-hash": "5f7"},
        "ownerReferences": [{"kind": owner[0], "name": owner[1], "controller": True}],
        **metadata,
    }
    container = {"name": "web", "resources": {"requests": {"cpu": "500m"}}}
    return PODS.parse(
        {
            "metadata": named("web-0", uid="1") | metadata,
            "spec": {"nodeName": "old-0", "containers": [container], **(spec or {})},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        }
    )


def scale(kind="Deployment", replicas=1, metadata=None, **spec):
    raw = {"metadata": named(**metadata or {}), "spec": {"replicas": replicas, **spec}}
    return KINDS[kind].parse(raw)


def budget(labels=None, **spec):
    spec["selector"] = {"matchLabels": labels or {"app": "web"}}
    return BUDGETS.parse({"metadata": named(), "spec": spec})


def claim(*modes):
    return CLAIMS.parse({"metadata": named("files"), "spec": {"accessModes": modes}})


def service(**selector):
    return SERVICES.parse({"metadata": named(), "spec": {"selector": selector}})


def quota(hard, used, **spec):
    return QUOTAS.parse({"metadata": named(), "spec": spec, "status": {"hard": hard, "used": used}})


def moving(accept=(), start_first=True, **cluster):
    snapshot = Snapshot(**{"scales": [scale()], **cluster})
    return Moving(snapshot, accept=accept, start_first=start_first)


def surging(amount, replicas=1):
    return scale(replicas=replicas, strategy={"rollingUpdate": {"maxSurge": amount}})


WITH_CLAIM = web(spec={"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "files"}}]})
HASHED = {"app": "web", "pod-template-hash": "5f7"}
SYNC = "argocd.argoproj.io/sync-options"
STARTS_FIRST = {
    "Argo CD would not prune it": (web(annotations={SYNC: "Replace=true,Prune=false"}), {}),
    "the default strategy": (web(), {}),
    "paused, as its ReplicaSet still works": (web(), {"scales": [scale(paused=True)]}),
    "a claim that nodes share": (WITH_CLAIM, {"claims": [claim("ReadWriteMany")]}),
    "a Service on its app": (web(), {"services": [service(app="web")]}),
    "a Service on another's hash": (web(), {"services": [service(**{"pod-template-hash": "9"})]}),
    "minAvailable of all": (web(), {"budgets": [budget(minAvailable=1)]}),
    "never evict, accepted": (
        web(),
        {"budgets": [budget(maxUnavailable=0)], "accept": ["BudgetNeverOpens:shop/web"]},
    ),
    "quota for one more": (web(), {"quotas": [quota({"cpu": "1"}, {"cpu": "500m"})]}),
    "a full quota of others": (
        web(),
        {"quotas": [quota({"pods": "1"}, {"pods": "1"}, scopes=["BestEffort"])]},
    ),
}
EVICTED_FIRST = {
    "Argo CD would prune it": (web(annotations={SYNC: "Replace=true"}), {}),
    "Recreate": (web(), {"scales": [scale(strategy={"type": "Recreate"})]}),
    "no surge": (web(), {"scales": [surging("0%")]}),
    "turned off": (web(), {"start_first": False}),
    "a StatefulSet": (web("StatefulSet"), {"scales": [scale("StatefulSet")]}),
    "its Deployment has gone": (web(), {"scales": []}),
    "ReadWriteOnce": (WITH_CLAIM, {"claims": [claim("ReadWriteOnce")]}),
    "ReadWriteOncePod": (WITH_CLAIM, {"claims": [claim("ReadWriteOncePod")]}),
    "a claim that was not seen": (WITH_CLAIM, {}),
    "a Service on its hash": (web(), {"services": [service(**HASHED)]}),
    "a budget on its hash": (web(), {"budgets": [budget(HASHED, minAvailable=1)]}),
    "maxUnavailable 0": (web(), {"budgets": [budget(maxUnavailable=0)]}),
    "minAvailable 100%": (web(), {"budgets": [budget(minAvailable="100%")]}),
    "no quota of pods": (web(), {"quotas": [quota({"count/pods": "1"}, {"count/pods": "1"})]}),
    "no quota of CPU": (
        web(),
        {"quotas": [quota({"requests.cpu": "1"}, {"requests.cpu": "600m"})]},
    ),
}


@pytest.mark.parametrize("case", STARTS_FIRST)
def test_a_pod_starts_first(case):
    pod, cluster = STARTS_FIRST[case]
    assert moving(**cluster).why_not_first(pod) is None


@pytest.mark.parametrize("case", EVICTED_FIRST)
def test_a_lone_pod_that_is_evicted_first_is_downtime(case):
    pod, cluster = EVICTED_FIRST[case]
    why = moving(**cluster).why_not_first(pod)
    assert why
    assert why in moving(**cluster).downtime(pod, ready=1).message
    assert moving(**cluster).downtime(pod, ready=2) is None


def test_an_unready_pod_gets_no_successor_first_and_is_no_downtime():
    pod = replace(web(), ready=False)
    assert moving().why_not_first(pod)
    assert moving().downtime(pod, ready=1) is None


@pytest.mark.parametrize(
    ("amount", "replicas", "at_once"), [("25%", 1, 1), ("25%", 50, 13), (3, 50, 3), (0, 50, 0)]
)
def test_a_surge_is_rounded_up_as_in_a_deploy(amount, replicas, at_once):
    assert moving(scales=[surging(amount, replicas)]).surge(web()) == at_once


def test_without_a_budget_a_stateful_set_loses_one_pod_and_anything_else_a_quarter():
    assert pace("StatefulSet shop/db", 12) == 1
    assert [pace("Deployment shop/web", n) for n in (1, 7, 12)] == [1, 1, 3]


def test_a_released_pod_still_belongs_to_its_deployment():
    marks = {"poolwright/released": "web-5f7"}
    pod = web(labels={"app": "web"}, ownerReferences=[], annotations=marks)
    assert (pod.workload, pod.template_hash, pod.released) == ("Deployment shop/web", "5f7", True)
    assert not web(annotations=marks).released


ACCEPTS = {"annotations": {"poolwright/accept": "LocalData, downtime"}}
AKS = {"kubernetes.azure.com/managedby": "aks"}
CONSENT = {
    "the code": (web(), {"accept": ["Downtime"]}),
    "the code and workload": (web(), {"accept": ["Downtime:Deployment shop/web"]}),
    "on the pod": (web(**ACCEPTS), {}),
    "on the workload": (web(), {"scales": [scale(metadata=ACCEPTS)]}),
    "maxUnavailable 1": (web(), {"budgets": [budget(maxUnavailable=1)]}),
    "minAvailable 0": (web(), {"budgets": [budget(minAvailable=0)]}),
    "an add-on's pod": (web(labels=HASHED | AKS), {}),
    "an add-on": (web(), {"scales": [scale(metadata={"labels": AKS})]}),
    "OpenShift's": (web(namespace="openshift-console"), {}),
    "a placeholder": (web(spec={"priority": -11}), {}),
}
NO_CONSENT = {
    "another workload": (web(), {"accept": ["Downtime:shop/api"]}),
    "another code": (web(annotations={"poolwright/accept": "LocalData"}), {}),
    "a budget of several workloads": (
        web(),
        {"budgets": [replace(budget(maxUnavailable=1), expected=2)]},
    ),
    "a low priority": (web(spec={"priority": -10}), {}),
}


@pytest.mark.parametrize("case", CONSENT | NO_CONSENT)
def test_downtime_needs_consent(case):
    pod, cluster = (CONSENT | NO_CONSENT)[case]
    assert (moving(**cluster).downtime(pod, ready=1) is None) == (case in CONSENT)


def mounting(source, path="/mnt", *, kind="Deployment", read_only=False, more=(), **metadata):
    mount = {"name": "v", "mountPath": path, "readOnly": read_only}
    volumes = [{"name": "v", **source}, *more]
    return web(
        kind, spec={"volumes": volumes, "containers": [{"volumeMounts": [mount]}]}, **metadata
    )


def host(path, **more):
    return {"hostPath": {"path": path, **more}}


DISK, A_CLAIM = {"emptyDir": {}}, {"name": "c", "persistentVolumeClaim": {"claimName": "files"}}
DATA = {
    "a hostPath": mounting(host("/mnt/disks/pg")),
    "a name that only begins like /run": mounting(host("/runners")),
    "a way out of /tmp": mounting(host("/tmp/../srv")),
    "below /var/lib": mounting(DISK, "/var/lib/grafana"),
    "at /data": mounting(DISK, "/data/"),
    "a StatefulSet with no claim": mounting(DISK, "/prometheus", kind="StatefulSet"),
    "another volume is marked": mounting(DISK, "/data", annotations={f"{SAFE}-local-volumes": "w"}),
}
SCRATCH = {
    "read only": mounting(host("/mnt/disks/pg"), read_only=True),
    "a socket": mounting(host("/var/lib/agent", type="Socket")),
    "a device": mounting(host("/mnt/sda", type="BlockDevice")),
    "logs": mounting(host("/var/log/pods")),
    "/tmp": mounting(DISK, "/tmp"),
    "a home": mounting(DISK, "/home/argocd"),
    "a name that only begins like /data": mounting(DISK, "/database-plugins"),
    "Istio's": mounting(DISK, "/var/lib/istio/data"),
    "in memory": mounting({"emptyDir": {"medium": "Memory"}}, "/data"),
    "a StatefulSet's /tmp": mounting(DISK, "/tmp", kind="StatefulSet"),
    "a StatefulSet with a claim": mounting(DISK, "/cache", kind="StatefulSet", more=[A_CLAIM]),
    "safe to evict": mounting(DISK, "/data", annotations={SAFE: "true"}),
    "marked": mounting(host("/srv"), annotations={f"{SAFE}-local-volumes": "w,v"}),
    "a DaemonSet's": mounting(host("/srv"), kind="DaemonSet"),
}


@pytest.mark.parametrize("case", DATA | SCRATCH)
def test_only_data_is_a_loss(case):
    pod = (DATA | SCRATCH)[case]
    assert bool(local_data(pod)) == bool(moving().data_loss(pod)) == (case in DATA)
    assert moving(accept=["LocalData"]).data_loss(pod) is None
