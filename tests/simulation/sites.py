"""A cluster on either provider: how to word a request to it, and what its backend truly holds."""

import re

import httpx2

from tests.simulation.virtual_time import epoch
from tools.simulator.kubernetes import Kubernetes, manifests
from tools.simulator.kubernetes.facts import is_active, is_healthy, labels_of, node_of

SIZES = ("Standard_D4s_v5", "Standard_D8s_v5", "Standard_D16s_v5")
TIER = {"tier": "web"}
TERMINAL = ("Succeeded", "Failed", "Canceled")
STOPPED = {"code": "Stopped"}
MARK = "poolwright-pool"
SERIAL = "serial"  # The label in which each write carries its number.


class WatchedKubernetes(Kubernetes):
    """Tells an onlooker of every change, and of each machine before it goes."""

    def __init__(self, ready_after, identity=0):
        super().__init__(clock=epoch, ready_after=ready_after, identity=identity)
        self.before_removal, self.before_eviction = lambda name: None, []
        self.is_removing = self.is_outsiders_doing = False
        self.stand_in = None  # Another cluster, which answers at this one's address.

    def transport(self):
        own = super().transport()

        async def answer(request):
            if request.url.path.endswith("/eviction") and "dryRun" not in str(request.content):
                for listener in self.before_eviction:
                    listener(request.url.path.split("/")[-2])
            transport = self.stand_in.transport() if self.stand_in else own
            return await transport.handle_async_request(request)

        return httpx2.MockTransport(answer)

    def remove(self, name):
        self.before_removal(name)
        self.is_removing = True
        super().remove(name)
        self.is_removing = False

    def pods_on(self, node):
        return [p for p in self.objects("Pod") if node_of(p) == node and is_active(p)]

    def healthy(self, app):
        return sum(is_healthy(p) for p in self.objects("Pod") if labels_of(p)["app"] == app)

    def delete(self, manifest):
        """With the pods of its app, at once."""
        name = manifest["metadata"]["name"]
        found = [o for o in self.objects(manifest["kind"]) if o["metadata"]["name"] == name]
        found += [p for p in self.objects("Pod") if labels_of(p)["app"] == name and p not in found]
        for each in found:
            self._registry.delete(each, {"gracePeriodSeconds": 0})

    def delete_owner(self, manifest):
        """As kubectl does: what it owns is collected, and a released pod is not."""
        key = manifest["kind"], "default", manifest["metadata"]["name"]
        self._registry.delete(self._registry.require(key))

    def cordon(self, node, cordoned):
        self.is_outsiders_doing = True
        self.apply(manifests.ref("Node", node) | {"spec": {"unschedulable": cordoned or None}})
        self.is_outsiders_doing = False


class Site:
    def __init__(self, simulator, kubernetes):
        self.kubernetes = kubernetes
        self.is_cluster_gone = False  # With its pools, until it is made again.
        self.released = set()  # Former revisions, which are now pools in their own right.
        self.cluster = getattr(simulator, self.provider).add_cluster("shop", nodes=kubernetes)

    def path(self, name=""):
        return f"{self.cluster.id}/{self.collection}/{name}".rstrip("/")

    def family(self, name):
        """The backend pools that are, or were, revisions of one public pool."""
        pools = (pool for pool in self.cluster.pools if pool not in self.released)
        return [pool for pool in pools if public_name(pool) == name]

    def nodes_of(self, pool):
        machines = self.cluster.pools[pool].machines
        return [n for n in self.kubernetes.objects("Node") if n["metadata"]["name"] in machines]

    def add_pool(self, name, count, bounds=None):
        self.cluster.add_pool(name, **{self.count_field: count, self.labels_field: TIER})
        if bounds:
            self.cluster.edit_pool(name, **self.autoscaler(*bounds))

    def serial_of(self, pool):
        return int(self.cluster.pools[pool].fields.get(self.labels_field, {}).get(SERIAL, 0))

    def is_stopped(self, pool):
        return self.cluster.pools[pool].fields.get("powerState") == STOPPED

    def is_stop(self, request):
        return (request.json() or {}).get("properties", {}).get("powerState") == STOPPED

    def count(self, count):
        return {self.count_field: count}


class AksSite(Site):
    provider, collection = "aks", "agentPools"
    count_field, labels_field = "count", "nodeLabels"
    outsiders_field = "tags"
    required = {"vmSize": SIZES[0], "mode": "User"}

    def serial(self, number):
        return {"nodeLabels": TIER | {SERIAL: str(number)}}

    def vm_size(self, size):
        return {"vmSize": size}

    def tagged(self, tags):
        return {"properties": {"tags": tags}}

    def tags_in(self, pool):
        return pool["properties"].get("tags") or {}

    def autoscaler(self, low, high):
        return {"enableAutoScaling": True, "minCount": low, "maxCount": high}

    bounds = autoscaler

    def bounds_of(self, pool):
        fields = self.cluster.pools[pool].fields
        return (fields["minCount"], fields["maxCount"]) if fields.get("enableAutoScaling") else None

    def is_marked(self, pool):
        return MARK in (self.cluster.pools[pool].fields.get("tags") or {})

    def edit_from_outside(self, pool, number):
        tags = self.cluster.pools[pool].fields.get("tags") or {}
        self.cluster.edit_pool(pool, tags=tags | {"outsider": str(number)})

    def pool_named_in(self, request):
        found = re.search(r"/agentPools/([^/]+)", request.path)
        return found and found[1]

    def is_create(self, request):
        return request.header("if-none-match") == "*"

    def count_in(self, request):
        return (request.json() or {}).get("properties", {}).get("count")

    most_in = count_in


class AroSite(Site):
    provider, collection = "aro", "nodePools"
    count_field, labels_field = "replicas", "labels"
    outsiders_field = "node_drain_grace_period"
    required = {"version": {"id": "4.20.8"}, "platform": {"vmSize": SIZES[0]}}

    def serial(self, number):
        labels = TIER | {SERIAL: str(number)}
        return {"labels": [{"key": key, "value": value} for key, value in labels.items()]}

    def vm_size(self, size):
        return {"platform": {"vmSize": size}}

    def tagged(self, tags):
        return {"tags": tags}

    def tags_in(self, pool):
        return pool.get("tags") or {}

    def autoscaler(self, low, high):
        return {"autoscaling": {"min_replica": low, "max_replica": high}}

    def bounds(self, low, high):
        return {"autoScaling": {"min": low, "max": high}}

    def bounds_of(self, pool):
        scaling = self.cluster.pools[pool].fields.get("autoscaling")
        return (scaling["min_replica"], scaling["max_replica"]) if scaling else None

    def is_marked(self, pool):
        return MARK in (self.cluster.pools[pool].fields.get("labels") or {})

    def edit_from_outside(self, pool, number):
        self.cluster.edit_pool(pool, node_drain_grace_period={"value": number, "unit": "minutes"})

    def pool_named_in(self, request):
        found = re.search(r"/node_pools/([^/]+)", request.path)
        return request.json()["id"] if self.is_create(request) else found and found[1]

    def is_create(self, request):
        return request.method == "POST" and request.path.endswith("/node_pools")

    def count_in(self, request):
        return (request.json() or {}).get("replicas")

    def most_in(self, request):
        """The machines that the write lets the pool keep."""
        scaling = (request.json() or {}).get("autoscaling")
        return scaling["max_replica"] if scaling else self.count_in(request)


def public_name(pool):
    return re.sub(r"r\d+$", "", pool)


def is_paused(operation):
    """Of a stored operation: by a caller, or by its own step with no `resume` since."""
    controls = operation["controls"]
    is_halted = operation["halted"] and controls["resumedAt"] == operation["resumeSeen"]
    return controls["paused"] or is_halted


def is_deleting(operation):
    """Through its preflight a DELETE stands beside the queue, whose work may delete a revision."""
    return operation["kind"] == "Delete" and operation["phase"] not in ("Queued", "Preflight")
