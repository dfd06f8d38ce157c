"""A cluster whose pool `web` runs the app `web`, for tests that move pods."""

import json

import pytest

from shared.workloads.objects import RELEASED
from tests.simulation.audit import marks_on
from tests.support.client import eventually
from tests.support.timing import HOUR
from tools.simulator import Fault
from tools.simulator.kubernetes import facts
from tools.simulator.kubernetes.manifests import budget, deployment, volume_attachment

QUICK = {"batchSoakSeconds": 0}
BIGGER = "Standard_D8s_v5"
TIER = {"tier": "web"}


class Shop:
    def __init__(self, world, kube, pools):
        self.world, self.kube, self.pools, self.cluster = world, kube, pools, pools.cluster

    @classmethod
    async def open(cls, world, kube, provider="aks"):
        """With no pool yet but AKS's System pool."""
        pools = getattr(world, f"add_{provider}")("shop", nodes=kube.nodes)
        if provider == "aro":
            await world.start(kubeconfigs={pools.cluster.id: kube.kubeconfig})
        return cls(world, kube, pools)

    async def add_pool(self, name="web", size=3, **fields):
        self.pools.add_existing(name, size, **self.labelled() | fields)

        async def schedulable():
            nodes = await self.nodes_of(name)
            taints = [t["key"] for node in nodes for t in node["spec"].get("taints", [])]
            return len(nodes) == size and "node.kubernetes.io/not-ready" not in taints

        await self.kube.until(schedulable, f"the nodes of {name}")

    def labelled(self):
        """The fields of a pool that the app can run on."""
        return {"nodeLabels" if self.pools.provider == "aks" else "labels": TIER}

    async def run_app(self, app="web", replicas=6, *, max_unavailable=1, **pod):
        budgets = [budget(app, max_unavailable=max_unavailable)] if max_unavailable else []
        await self.kube.apply(deployment(app, replicas, node_selector=TIER, **pod), *budgets)
        await self.kube.until_ready(app)

    async def replace(self, name="web", **settings):
        return await self.pools.patch(name, rollout=QUICK | settings, **self.pools.vm_size(BIGGER))

    async def pause_at_canary(self, name="web", **settings):
        """A replacement that has moved its first batch, and waits for `resume`."""
        rollout = await self.replace(name, pauseAfterCanary=True, **settings)
        await rollout.until(lambda operation: operation["paused"])
        return rollout

    async def post(self, action, rollout=None, **request):
        """An action on `web` that moves pods: `shrink`, `rollingUpdate` or `retire`."""
        return await self.pools.post("web", action, request | {"rollout": QUICK | (rollout or {})})

    async def label(self, value="blue"):
        """A plain write, which changes `web` in place."""
        labels = TIER | {"colour": value}
        if self.pools.provider == "aks":
            return await self.pools.patch("web", nodeLabels=labels)
        pairs = [{"key": key, "value": value} for key, value in labels.items()]
        return await self.pools.patch("web", labels=pairs)

    def refuse_deletes(self):
        self.world.simulator.inject(Fault("DELETE", status=403, times=None))

    def sent(self, method):
        """The writes of that method that the backend has had."""
        return [c for c in self.world.simulator.writes(self.cluster) if c.method == method]

    def machines(self, pool="web"):
        return list(self.cluster.pools[pool].machines)

    def break_new_nodes(self):
        """No pod becomes Ready on the size that `replace` asks for."""
        self.kube.never_ready_on = lambda labels: BIGGER in labels.values()

    async def attach_volume(self, pool="web"):
        attachment = volume_attachment("data", (await self.node_names(pool))[0])
        await self.kube.apply(attachment)
        return attachment

    def backend_pools(self):
        return sorted(set(self.cluster.pools) - {"system"})

    def autoscaling(self, low, high):
        """The properties of a request for these bounds."""
        if self.pools.provider == "aks":
            return {"enableAutoScaling": True, "minCount": low, "maxCount": high}
        return {"autoScaling": {"min": low, "max": high}, "replicas": None}

    def autoscale(self, low, high, pool="web"):
        """In the backend, keeping the machines that it has."""
        hosted = {"autoscaling": {"min_replica": low, "max_replica": high}}
        is_aks = self.pools.provider == "aks"
        self.cluster.edit_pool(pool, **self.autoscaling(low, high) if is_aks else hosted)

    def bounds(self, pool):
        """The backend's, or None while its autoscaler is off."""
        fields = self.cluster.pools[pool].fields
        if scaling := fields.get("autoscaling"):
            return scaling["min_replica"], scaling["max_replica"]
        return (fields["minCount"], fields["maxCount"]) if fields.get("enableAutoScaling") else None

    async def operations(self, kind):
        listed = (await self.world.client.get(f"{self.cluster.id}/operations")).body["value"]
        return [operation for operation in listed if operation["kind"] == kind]

    async def all_ended(self, seconds=HOUR):
        """Every operation, once each has ended, but for prunes that are not yet due."""
        listed, running = [], []

        async def none_is_running():
            listed[:] = (await self.world.client.get(f"{self.cluster.id}/operations")).body["value"]
            running[:] = [op for op in listed if op["status"] in ("Accepted", "InProgress")]
            return not running

        try:
            await eventually(none_is_running, seconds)
        except TimeoutError:
            raise AssertionError(f"still running: {json.dumps(running, indent=1)}") from None
        return listed

    async def marks(self, pool):
        """Every cordon, and every mark of ours, that any of the pool's Nodes bears."""
        return {mark for node in await self.nodes_of(pool) for mark in marks_on(node)}

    async def assert_only(self, pool):
        """That one backend pool serves, and nothing of a rollout is left."""
        assert self.backend_pools() == [pool]
        assert await self.states() == {pool: "Active"}
        assert await self.pools_running() == {pool}
        assert await self.marked_nodes() == []

    async def released_pods(self):
        """Those that bear our mark, and have not been evicted."""
        pods = filter(facts.is_active, await self.kube.pods())
        return [pod for pod in pods if RELEASED in facts.labels_of(pod)]

    async def assert_every_pod_is_owned(self):
        assert await self.released_pods() == []
        assert all(map(facts.controller_of, filter(facts.is_active, await self.kube.pods())))

    async def node_names(self, pool):
        return sorted(node["metadata"]["name"] for node in await self.nodes_of(pool))

    async def nodes_of(self, pool):
        return [node for node in await self.kube.list_nodes() if pool_of(node) == pool]

    async def pools_running(self, app="web"):
        """The backend pools that hold the app's pods."""
        pools = {node["metadata"]["name"]: pool_of(node) for node in await self.kube.list_nodes()}
        pods = [p for p in await self.kube.pods(app) if "deletionTimestamp" not in p["metadata"]]
        return {pools.get(pod["spec"].get("nodeName")) for pod in pods}

    async def states(self, name="web"):
        return {
            revision["name"]: revision["state"] for revision in await self.pools.revisions(name)
        }

    async def marked_nodes(self):
        """Those that are cordoned, or bear any other mark of ours."""
        return [
            node["metadata"]["name"]
            for node in await self.kube.list_nodes()
            if node["spec"].get("unschedulable")
            or {"poolwright/marks", "poolwright/drain"}
            & set(node["metadata"].get("annotations", {}))
        ]


def pool_of(node):
    labels = node["metadata"]["labels"]
    hosted = labels.get("hypershift.openshift.io/nodePool", "").rpartition("-")[2]
    return labels.get("kubernetes.azure.com/agentpool", hosted)


@pytest.fixture
async def shop(real_kube, world):
    """On AKS and the real control plane."""
    shop = await Shop.open(world, real_kube)
    await shop.add_pool()
    return shop


@pytest.fixture(params=["aks", "aro"])
async def either_shop(request, real_kube, world):
    shop = await Shop.open(world, real_kube, request.param)
    await shop.add_pool()
    return shop


async def running_shop(world, kube, provider, size=2):
    shop = await Shop.open(world, kube, provider)
    await shop.add_pool(size=size)
    await shop.run_app(replicas=size, ready_after=0)
    return shop


@pytest.fixture
async def small_shop(small_kube, world):
    """On AKS and the simulator's Kubernetes API, with a pod on each of two nodes."""
    return await running_shop(world, small_kube, "aks")


@pytest.fixture(params=["aks", "aro"])
async def either_small_shop(request, small_kube, world):
    return await running_shop(world, small_kube, request.param)


async def open_racing_shop(world, kube, provider):
    """A small shop for races: two workers, a backend that takes 10 s, and pods that take 1 s."""
    await world.start(workers=2)
    shop = await Shop.open(world, kube, provider)
    await shop.add_pool(size=2)
    kube.nodes.place(deployment("web", 2, node_selector=TIER, ready_after=1), shop.machines())
    await kube.apply(budget("web", max_unavailable=1))
    await kube.until_ready("web")
    world.simulator.seconds = 10
    return shop


@pytest.fixture
async def racing_shop(small_kube, world):
    return await open_racing_shop(world, small_kube, "aks")


@pytest.fixture(params=["aks", "aro"])
async def either_racing_shop(request, small_kube, world):
    return await open_racing_shop(world, small_kube, request.param)
