"""Fixtures that give a test an empty Kubernetes cluster, real or simulated, as a `Kube`.

from tools.simulator.kubernetes.manifests import budget, deployment

async def test_a_drain_keeps_the_budget(any_kube):  # Or real_kube, or small_kube.
    await any_kube.add_node("old-0", {"agentpool": "old"})
    await any_kube.apply(deployment("web", 3), budget("web", max_unavailable=1))
    await any_kube.until_ready("web")
    await any_kube.add_node("new-0", {"agentpool": "new"})

    async with any_kube.watch() as seen:
        await drain(any_kube.kubeconfig, "old-0")

    assert seen.fewest_ready("web") == 2
    assert [pod.node for pod in seen.created("web")] == ["new-0"] * 3
    assert all(pod.evicted for pod in seen.removed("web"))
    assert seen.cordoned == {"old-0"}
    assert seen.lost_with_node == []
"""

import asyncio
import itertools
from contextlib import asynccontextmanager

import httpx
import httpx2
import pytest

from tests.simulation.virtual_time import epoch
from tests.support.control_plane import MERGE_PATCH, connection, control_plane, tolerate
from tests.support.kube_observer import observe
from tests.support.kubelet import FakeKubelet
from tests.support.timing import is_virtual
from tools.simulator.kubernetes import Kubernetes, facts
from tools.simulator.kubernetes.kinds import KINDS, collection_of, path_of
from tools.simulator.kubernetes.manifests import ref
from tools.simulator.nodes import Machine

WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet")


class Kube:
    """The test's own hands on a cluster. They are an administrator's; `kubeconfig` is not."""

    def __init__(self, nodes, api):
        self.nodes = nodes
        self.kubeconfig = nodes.kubeconfig()
        self.api = api
        self._addresses = (f"10.224.{n // 250}.{n % 250 + 4}" for n in itertools.count())

    @property
    def never_ready_on(self):
        """A predicate on a node's labels, or None. Pods do not become Ready where it is true."""
        return self.nodes.never_ready_on

    @never_ready_on.setter
    def never_ready_on(self, predicate):
        self.nodes.never_ready_on = predicate

    def watch(self):
        return observe(self.api)

    async def apply(self, *manifests):
        """Create each object, and its namespace, or merge it into the one that exists."""
        for manifest in manifests:
            if (namespace := manifest["metadata"].get("namespace", "default")) != "default":
                await self.apply(ref("Namespace", namespace))
            answer = await self._create(manifest)
            if answer.status_code == 409 or "status" in manifest:
                await self.patch(manifest, manifest)

    async def patch(self, target, body):
        """Merge `body`, status too, into a manifest, a listed object or a `manifests.ref`."""
        path = path_of(target)
        answer = tolerate(await self.api.patch(path, json=body, headers=MERGE_PATCH))
        if "status" in body:
            status = {"status": body["status"]}
            answer = await self.api.patch(f"{path}/status", json=status, headers=MERGE_PATCH)
        return tolerate(answer).json()

    async def delete(self, target):
        options = {"propagationPolicy": "Background"}
        tolerate(await self.api.request("DELETE", path_of(target), json=options))

    async def get(self, target):
        """The object as it is now, or None."""
        answer = tolerate(await self.api.get(path_of(target)), 404)
        return answer.json() if answer.is_success else None

    async def objects(self, kind, app=None):
        query = {"labelSelector": f"app={app}"} if app else {}
        listed = tolerate(await self.api.get(KINDS[kind].collection(), params=query)).json()
        return [item | {"kind": kind} for item in listed["items"]]

    async def pods(self, app=None):
        return await self.objects("Pod", app)

    async def list_nodes(self):
        return await self.objects("Node")

    async def add_node(self, name, labels=None, **fields):
        """Put a `Machine` with these fields, wait for its Node to be usable, and return it."""
        defaults = {
            "provider_id": f"fake:///{name}",
            "taints": (),
            "cpu": 8,
            "memory_gib": 32,
            "max_pods": 110,
            "version": "1.34.3",
            "private_ip": next(self._addresses),
            "ready": True,
        }
        machine = Machine(name=name, labels=labels or {}, **defaults | fields)
        self.nodes.put(machine)

        async def has_joined():
            node = await self.get(ref("Node", name))
            keys = node and [taint["key"] for taint in node["spec"].get("taints", [])]
            return node and ("node.kubernetes.io/not-ready" in keys) != machine.ready

        await self.until(has_joined, f"node {name}")
        return machine

    async def until_ready(self, app):
        """Wait until all the app's pods are Ready, and its workload and budget show it."""

        async def ready_pods():
            pods = [pod for pod in await self.pods(app) if facts.is_active(pod)]
            if not pods or not all(map(facts.is_ready, pods)):
                return None
            owners = [owner for kind in WORKLOADS for owner in await self.objects(kind, app)]
            budgets = [
                budget
                for budget in await self.objects("PodDisruptionBudget")
                if budget["spec"].get("selector") == {"matchLabels": {"app": app}}
            ]
            # Of two budgets on one pod, the real controller keeps only one up to date.
            counted = owners + budgets if len(budgets) == 1 else owners
            settled = all(_shows_ready(item, len(pods)) for item in counted)
            return pods if settled else None

        return await self.until(ready_pods, f"the pods of {app} to be Ready")

    async def until(self, check, what="the cluster", seconds=60):
        """Poll the async `check` until it returns something true, and return that."""
        now = asyncio.get_running_loop().time
        deadline = now() + seconds
        while not (result := await check()):
            self.nodes.tick()
            if now() > deadline:
                raise TimeoutError(f"waited {seconds} s for {what}")
            await asyncio.sleep(0.05)
        return result

    async def _create(self, manifest):
        async def accepted():
            answer = await self.api.post(collection_of(manifest), json=manifest)
            # A new namespace refuses pods until it has its ServiceAccount.
            early = answer.status_code == 403 and "service account" in answer.text
            return None if early else tolerate(answer, 409)

        return await self.until(accepted, "the namespace's ServiceAccount")


def _shows_ready(item, count):
    status = item.get("status", {})
    fields = {
        "PodDisruptionBudget": [status.get("currentHealthy")],
        "DaemonSet": [status.get("numberReady"), status.get("desiredNumberScheduled")],
    }.get(item["kind"], [status.get("readyReplicas"), item["spec"].get("replicas")])
    current = status.get("observedGeneration") == item["metadata"]["generation"]
    return current and set(fields) == {count}


@pytest.fixture(scope="session")
def real_control_plane():
    with control_plane(fast_controllers=True) as plane:
        yield plane


@pytest.fixture
async def real_kube(real_control_plane):
    await asyncio.to_thread(real_control_plane.reset)
    with FakeKubelet(real_control_plane) as kubelet:
        async with httpx.AsyncClient(**connection(real_control_plane.admin)) as api:
            yield Kube(kubelet, api)


@asynccontextmanager
async def simulated_kube():
    """Its `nodes` is the simulator's `Kubernetes`, which also has `down` and `denied`."""
    if is_virtual():
        cluster = Kubernetes(clock=epoch)
        admin = connection(cluster.kubeconfig(admin=True))
        async with httpx2.AsyncClient(**admin, transport=cluster.transport()) as api:
            yield Kube(cluster, api)
    else:
        cluster = Kubernetes()
        async with (
            cluster.serve(),
            httpx.AsyncClient(**connection(cluster.kubeconfig(admin=True))) as api,
        ):
            yield Kube(cluster, api)


@pytest.fixture
async def small_kube():
    async with simulated_kube() as kube:
        yield kube


@pytest.fixture(params=["small", "real"])
def any_kube(request):
    return request.getfixturevalue(f"{request.param}_kube")
