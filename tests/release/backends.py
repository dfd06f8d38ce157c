"""The backends around a release's database: saved with it, and set up again to open it."""

from contextlib import asynccontextmanager

from tests.support.shop import TIER
from tools.simulator.kubernetes import Kubernetes
from tools.simulator.kubernetes.manifests import deployment

NOTIFY = [{"endpoint": "bus", "format": "cloudevents"}]


@asynccontextmanager
async def with_app(node_selector=TIER):
    kubernetes = Kubernetes(ready_after=0)
    async with kubernetes.serve():
        # An upgrade in place that was left open finds both its pods on one node.
        consent = {"poolwright/accept": "Downtime"}
        kubernetes.apply(deployment("web", 2, node_selector=node_selector, annotations=consent))
        yield kubernetes


def describe(cluster):
    pools = [pool for pool in cluster.pools.values() if pool.name != "system"]
    return cluster.name, {p.name: {"scaleSet": p.scale_set, "fields": p.fields} for p in pools}


def restore(cluster, pools):
    for name, saved in pools.items():
        pool = cluster.add_pool(name, **saved["fields"] | {"count": 0})
        pool.scale_set = saved["scaleSet"]  # It begins the machines' names, which operations hold.
        cluster.edit_pool(name, count=saved["fields"]["count"])
