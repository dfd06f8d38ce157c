"""Pods and nodes that stand in a drain's way, and the promise that such a pod is not evicted."""

import asyncio
from contextlib import suppress
from functools import partial

from tests.simulation.sites import TIER
from tools.simulator.kubernetes import manifests

UNTOUCHABLE = ("trainer", "bare")
MOVING = ("Provisioning", "Draining")


class Obstacles:
    def __init__(self, world):
        self._world, self._random, self._site = world, world.random, world.site
        self._kubernetes, self._cluster = world.site.kubernetes, world.site.cluster
        self._mends = []
        self.evicted = set()  # The apps that we have tried to move.

    def draw(self):
        self._kubernetes.before_eviction.append(self._evicts)
        shares = {
            self._unfinished_work: 0.08,
            self._bare_pod: 0.08,
            self._second_budget: 0.08,
            self._no_room: 0.05,
            self._pod_that_returns: 0.08,
            self._nodes_not_ready: 0.15,
            self._node_missing: 0.5,
            self._pod_on_a_retained_node: 0.5,
            self._retired_pool_needed: 0.7,
        }
        for obstacle, share in shares.items():
            if self._random.random() < share:
                yield self._for_a_while(obstacle)

    def clear(self):
        """As an operator would, once an operation has paused and said why."""
        while self._mends:
            self._mends.pop()()

    async def _for_a_while(self, obstacle):
        if deed := await obstacle():
            self._world.outsiders.did(*deed)
            if self._random.random() < 0.5:
                await asyncio.sleep(self._random.uniform(10, 200))
                self.clear()

    async def _unfinished_work(self):
        notes = {"karpenter.sh/do-not-disrupt": "true"}
        app = manifests.deployment("trainer", node_selector=TIER, annotations=notes)
        self._kubernetes.place(app, [node := self._machines("web")[-1]])
        self._mends.append(partial(self._kubernetes.delete, app))
        return "unfinished work", node

    async def _bare_pod(self):
        """Mostly once the drain has begun: the check of the new nodes finds an earlier one."""
        phases = ("Draining",) if self._random.random() < 0.7 else MOVING
        if node := await self._past_preflight(phases):
            self._add(manifests.pod("bare", node=node))
            return "a bare pod", node
        return None

    async def _second_budget(self):
        if await self._past_preflight():
            for name in ("one", "other"):
                self._add(manifests.budget("shop", max_unavailable=1, name=name))
            return "two budgets on a pod", "shop"
        return None

    async def _no_room(self):
        """It needs all of its node, which is as large as any that it could go to."""
        if node := await self._past_preflight():
            app = manifests.deployment("giant", node_selector=TIER, cpu="64")
            self._kubernetes.place(app, [node])
            self._mends.append(partial(self._kubernetes.delete, app))
            return "a pod that fits nowhere", node
        return None

    async def _pod_that_returns(self):
        """It tolerates every taint, and can run nowhere else."""
        node = self._machines("web")[0]
        place = {
            "node_selector": {manifests.HOSTNAME: node},
            "tolerations": [{"operator": "Exists"}],
        }
        await self._when(lambda body: body.get("phase") in MOVING)
        if not self._kubernetes.pods_on(node):
            return None
        self._kubernetes.place(app := manifests.deployment("agent", **place), [node])
        self._mends.append(partial(self._kubernetes.delete, app))
        return "a pod returns to its node", node

    async def _nodes_not_ready(self):
        return await self._spoil("Incoming", "ready", "a new node is not Ready")

    async def _node_missing(self):
        return await self._spoil("Retained", "joined", "a machine loses its Node")

    async def _pod_on_a_retained_node(self):
        """Before its prune: nothing can stop a pod that comes after the proof."""
        if found := await self._machine_of("Retained"):
            self._add(manifests.pod("bare", node=found[1]))
            return "a bare pod comes back", found[1]
        return None

    async def _retired_pool_needed(self):
        def is_retired(body):
            return body.get("kind") == "Retire" and body["status"] == "Succeeded"

        def make_system(pool, other):
            if {pool, other} <= self._cluster.pools.keys():
                self._cluster.edit_pool(pool, mode="System")
                self._cluster.edit_pool(other, mode="User")

        can_retire = self._site.provider == "aks" and "spare" in self._cluster.pools
        if not can_retire or not await self._when(is_retired):
            return None
        make_system("web", "system")
        self._mends.append(partial(make_system, "system", "web"))
        return "a retired pool becomes the last System pool", "web"

    async def _spoil(self, state, field, deed):
        if not (found := await self._machine_of(state)) or self._kubernetes.pods_on(found[1]):
            return None

        def set_to(value):
            if found[1] in self._machines(found[0]):
                self._kubernetes.is_outsiders_doing = True
                self._cluster.edit_machine(*found, **{field: value})
                self._kubernetes.is_outsiders_doing = False

        set_to(False)
        if field == "joined":  # Its cordon has gone with it.
            self._world.outsiders.cordoned.discard(found[1])
        self._mends.append(partial(set_to, True))
        return deed, found[1]

    async def _machine_of(self, state):
        def is_there(body):
            if state == "Incoming":
                return body.get("phase") == "AwaitingNodes"
            return any(revision["state"] == state for revision in body.get("revisions", ()))

        await self._when(is_there)
        pools = (r["name"] for r in self._world.revisions("web") if r["state"] == state)
        return next(((pool, node) for pool in pools for node in self._machines(pool)), None)

    async def _past_preflight(self, phases=MOVING):
        """A node that still has a pod, so that no proof of emptiness can have been taken."""
        await self._when(lambda body: body.get("phase") in phases)
        return next(filter(self._kubernetes.pods_on, reversed(self._machines("web"))), None)

    async def _when(self, is_awaited):
        """Returns just after such a document is stored, or gives up and returns False."""
        stored, listeners = asyncio.Event(), self._world.deployment.database.listeners
        listeners.append(lambda bodies: any(map(is_awaited, bodies)) and stored.set())
        with suppress(TimeoutError):
            await asyncio.wait_for(stored.wait(), 600)
        return stored.is_set()

    def _machines(self, pool):
        return list(self._cluster.pools[pool].machines) if pool in self._cluster.pools else []

    def _add(self, manifest):
        self._kubernetes.apply(manifest)
        self._mends.append(partial(self._kubernetes.delete, manifest))

    def _evicts(self, pod):
        self.evicted.add(pod.partition("-")[0])
        self._world.referee.require(not pod.startswith(UNTOUCHABLE), "no pod lost", f"{pod} goes")
