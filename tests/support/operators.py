"""Workloads that have a say in their own drain: operators, and a webhook on evictions."""

import asyncio
from contextlib import asynccontextmanager, suppress
from itertools import count

from tests.support.shop import TIER
from tools.simulator.kubernetes import facts
from tools.simulator.kubernetes.manifests import budget, pod

# The garbage collector leaves alone what is owned by a kind that it does not know.
OWNER = {"apiVersion": "example.com/v1", "kind": "Cluster", "uid": "1", "controller": True}


def owned(manifest, owner):
    manifest["metadata"]["ownerReferences"] = [OWNER | {"name": owner}]
    return manifest


def custom_pod(app, name, labels=None, **options):
    manifest = owned(pod(app, node_selector=TIER, **options), app)
    manifest["metadata"] |= {"name": name, "labels": {"app": app, **(labels or {})}}
    return manifest


def selecting(manifest, **labels):
    manifest["spec"]["selector"] = {"matchLabels": labels}
    return manifest


@asynccontextmanager
async def running(reconcile, every=0.2):
    async def loop():
        while True:
            await reconcile()
            await asyncio.sleep(every)

    task = asyncio.create_task(loop())
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def cordoned(kube):
    return {
        n["metadata"]["name"] for n in await kube.list_nodes() if n["spec"].get("unschedulable")
    }


class Database:
    """Moves its primary once that is cordoned and every replica is Ready on an open node."""

    def __init__(self, kube):
        self._kube, self._serial, self.switchovers = kube, count(), 0

    async def start(self, nodes):
        roles = ["primary", *["replica"] * (len(nodes) - 1)]
        await self._kube.apply(*(self._pod(r, node=n) for r, n in zip(roles, nodes, strict=True)))
        primary = selecting(budget("db", min_available=1), role="primary")
        await self._kube.apply(owned(primary, "db"))
        await self._kube.until_ready("db")

    async def reconcile(self):
        pods, shut = await self._kube.pods("db"), await cordoned(self._kube)
        (primary,) = [each for each in pods if each["metadata"]["labels"]["role"] == "primary"]
        replicas = [each for each in pods if each is not primary]
        if len(pods) < 3:
            await self._kube.apply(self._pod("replica"))
        elif facts.node_of(primary) in shut and all(
            facts.is_healthy(each) and facts.node_of(each) not in shut for each in replicas
        ):
            self.switchovers += 1
            for each, role in ((replicas[0], "primary"), (primary, "replica")):
                await self._kube.patch(each, {"metadata": {"labels": {"role": role}}})

    def _pod(self, role, **options):
        return custom_pod("db", f"db-{next(self._serial)}", {"role": role}, **options)
