"""What other people, the autoscaler and bad luck do to the cluster meanwhile."""

import asyncio
from collections import Counter

from tests.simulation.sites import SIZES, TIER, public_name
from tools.simulator.kubernetes import manifests


class Outsiders:
    def __init__(self, world):
        self.cordoned, self.machines_added = set(), Counter()
        self._world, self._random = world, world.random
        self._cluster, self._kubernetes = world.site.cluster, world.site.kubernetes

    async def meddle(self):
        deeds = [self._edit, self._occupy, self.break_next_operation]
        if self._kubernetes:
            deeds += [self._autoscale, self._cordon]
        for _ in range(self._random.choice((0, 0, 1, 3))):
            await asyncio.sleep(self._random.uniform(0, 120))
            self._world.deployment.simulator.tick()
            if pools := [name for name in self._cluster.pools if name != "system"]:
                await self._random.choice(deeds)(self._random.choice(pools))

    def spoil_new_nodes(self):
        """No pod starts on one of the sizes that a rollout may ask for."""
        self._kubernetes.never_ready_on = lambda labels: SIZES[1] in labels.values()
        self.did("pods never start", SIZES[1])

    async def reuse_retained_node(self):
        """Someone uncordons a node of a retained revision, and a pod lands on it."""
        world = self._world

        def retained():
            """Not once its prune has begun: nothing can stop a pod that comes after the proof."""
            prunes = [op for op in world.deployment.operations() if op["kind"] == "Prune"]
            if any(op["open"] for op in prunes):
                return None
            kept = (r["name"] for r in world.revisions("web") if r["state"] == "Retained")
            return next((name for name in kept if name in self._cluster.pools), None)

        if await world.deployment.until(retained, 900):
            for node in [each["metadata"]["name"] for each in world.site.nodes_of(retained())][:1]:
                self._kubernetes.cordon(node, False)
                self.cordoned.discard(node)
                self._kubernetes.place(manifests.deployment("stray", node_selector=TIER), [node])
                self.did("a pod comes back", node)

    async def _edit(self, pool):
        self._world.site.edit_from_outside(pool, self._random.randint(1, 1000))
        self._world.referee.edited_from_outside(pool)
        self.did("outside edit", pool)

    async def _occupy(self, pool):
        whom = self._random.choice((pool, None))
        if self._cluster.pools[pool].busy:  # No backend starts a second operation on a pool.
            whom = None
        self._cluster.occupy(whom)
        self.did("outside operation", whom or "the cluster")
        await asyncio.sleep(self._random.uniform(5, 100))
        if whom is None or whom in self._cluster.pools:
            self._cluster.vacate(whom)

    async def break_next_operation(self, pool):
        self._cluster.fail_next(None, "InternalOperationError", "An injected failure.")
        self._world.referee.expect_a_repeat()
        self.did("backend operation fails", "the next")

    async def _autoscale(self, pool):
        self.add_machine(pool, "autoscaler adds a node")

    def add_machine(self, pool, deed):
        bounds, live = self._world.site.bounds_of(pool), self._cluster.pools[pool]
        is_idle = not (live.busy or self._world.site.is_stopped(pool))
        if bounds and len(live.machines) < bounds[1] and is_idle:
            self.machines_added[public_name(pool)] += 1
            self.did(deed, self._cluster.add_machine(pool))

    async def _cordon(self, pool):
        nodes = self._world.site.nodes_of(pool)
        if len(nodes) > 1 and not self.cordoned and not _is_or_was_cordoned(nodes[0]):
            self.cordoned.add(name := nodes[0]["metadata"]["name"])
            self._kubernetes.cordon(name, True)
            self.did("outside cordon", name)

    def did(self, deed, to):
        self._world.storm.struck[deed] += 1
        self._world.deployment.note(f"outsider: {deed} ({to})")


def _is_or_was_cordoned(node):
    """Once someone has lifted our cordon, nothing could tell theirs from it."""
    ours = node["metadata"].get("annotations", {}).get("poolwright/marks", "")
    return node["spec"].get("unschedulable") or "cordon" in ours
