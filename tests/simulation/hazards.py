"""What can come between a rollout and the safe removal of a machine."""

import asyncio

from tests.simulation.sites import WatchedKubernetes, is_deleting, is_paused, public_name
from tests.simulation.virtual_time import epoch, seconds
from tools.simulator import Fault
from tools.simulator.kubernetes import Kubernetes, manifests

SHARE_SLOW_TO_STOP = 0.5
SHARE_GROWN_UNDER_A_WRITE = 0.2


class Hazards:
    def __init__(self, world):
        self._world, self._random, self._site = world, world.random, world.site
        self._volumes, self._failed_deletes = [], set()

    def draw(self, caller):
        shares = {self._attach_volume: 0.2, self._answer_as_another_cluster: 0.15}
        shares |= {self._delete_a_pool: 0.1, self._delete_the_spare_pool: 0.6}
        for hazard, share in shares.items():
            if self._random.random() < share:
                yield hazard()
        if self._random.random() < 0.3:
            yield self._release_during_removal(caller)

    def clear(self):
        """As an operator would, once an operation has paused and said why."""
        while self._volumes:
            self._site.kubernetes.delete(self._volumes.pop())

    def before_write(self, pool, request):
        """Whether the backend is about to refuse it for good."""
        world, cluster = self._world, self._site.cluster
        live = cluster.pools.get(pool)
        if live and request.method == "DELETE":
            deletes = filter(is_deleting, world.open(public_name(pool)))
            return any(self._spoil_delete(operation, pool) for operation in deletes)
        is_unguarded = live and self._site.provider == "aro" and self._site.bounds_of(pool)
        if is_unguarded and self._random.random() < SHARE_GROWN_UNDER_A_WRITE:
            world.outsiders.add_machine(pool, "autoscaler adds a node under our write")
        is_stop = live and self._site.bounds_of(pool) and self._site.count_in(request) is not None
        can_lag = self._site.provider == "aro" and is_stop and not live.busy
        if can_lag and self._random.random() < SHARE_SLOW_TO_STOP:
            cluster.hold(pool)
            delay = self._random.uniform(30, 300)
            asyncio.get_running_loop().call_later(delay, cluster.release, pool)
            world.referee.shows_late_at[pool] = seconds() + delay
            self._did("an autoscaler is slow to stop", pool)
        return False

    def _spoil_delete(self, operation, pool):
        world, name = self._world, self._world.wish_of(operation).name
        if name == "refused delete":
            world.deployment.simulator.inject(Fault("DELETE", status=400))
            self._did("a delete is refused", pool)
        elif name == "failing delete" and operation["id"] not in self._failed_deletes:
            self._failed_deletes.add(operation["id"])
            self._site.cluster.fail_next(pool, "InternalOperationError", "An injected failure.")
            world.referee.expect_a_repeat()
            self._did("a delete fails", pool)
        return name == "refused delete"

    async def make_cluster_again(self):
        """Under the same id, with a pool `web` that owes nothing to the last."""
        world, site = self._world, self._site
        require, backend = world.referee.require, getattr(world.deployment.simulator, site.provider)
        site.kubernetes.before_removal, site.kubernetes.is_removing = lambda name: None, True
        backend.remove_cluster(site.cluster)
        world.referee.has_lost_the_cluster = site.is_cluster_gone = True
        self._did("cluster made again", site.cluster.name)
        await asyncio.sleep(self._random.choice((40, 300)))
        site.kubernetes.stand_in = again = WatchedKubernetes(0, identity=2)
        site.cluster = backend.add_cluster("shop", nodes=again)
        site.is_cluster_gone = False
        site.add_pool("web", 1)
        await asyncio.sleep(self._random.choice((40, 700)))
        reply = await world.deployment.send("GET", f"{site.path('web')}/revisions")
        names = [revision["name"] for revision in reply.body.get("value", ())]
        require(names == ["web"], "nothing inherited", f"web has the revisions {names}")
        require("web" in site.cluster.pools, "nothing inherited", "the new web was deleted")

    async def _attach_volume(self):
        node = self._random.choice(list(self._site.cluster.pools["web"].machines))
        self._volumes.append(manifests.volume_attachment("data", node))
        self._site.kubernetes.apply(self._volumes[-1])
        self._did("a volume is attached", node)
        if self._random.random() < 0.5:
            await asyncio.sleep(self._random.uniform(0, 300))
            self.clear()

    async def _answer_as_another_cluster(self):
        world, kubernetes = self._world, self._site.kubernetes
        if self._random.random() < 0.7:
            await world.deployment.until(lambda: self._has_revision("Retained"), 600)
        await asyncio.sleep(self._random.uniform(0, 60))
        kubernetes.stand_in = Kubernetes(clock=epoch, identity=1)
        self._did("wrong cluster", "its kubeconfig")
        await asyncio.sleep(self._random.uniform(30, 400))
        kubernetes.stand_in = None

    async def _delete_a_pool(self):
        world, cluster = self._world, self._site.cluster
        if self._random.random() < 0.5:
            await asyncio.sleep(self._random.uniform(0, 300))
        else:  # In mid-move, so that the rollout may be left with no way back.
            await world.deployment.until(lambda: any(map(is_paused, world.open("web"))), 300)
        world.deployment.simulator.tick()
        if idle := [name for name in self._site.family("web") if not cluster.pools[name].busy]:
            name = self._random.choice(idle)
            world.referee.deleted_from_outside(name)
            cluster.remove_pool(cluster.pools[name])
            self._did("pool deleted from outside", name)

    async def _release_during_removal(self, caller):
        def is_sent():
            record = self._world.deployment.database.find(self._site.cluster.id.lower(), "pool:web")
            attempts = record.body["attempts"].values() if record else ()
            return any(attempt["do"] == "remove" for attempt in attempts)

        if await self._world.deployment.until(is_sent, 900, every=3):
            await caller.release()

    async def _delete_the_spare_pool(self):
        """After a retirement that counted on it."""
        world, cluster = self._world, self._site.cluster

        def is_retired():
            return {revision["state"] for revision in world.revisions("web")} == {"Retained"}

        spare = cluster.pools.get("spare")
        if spare and await world.deployment.until(is_retired, 600, every=3) and not spare.busy:
            world.referee.deleted_from_outside("spare")
            cluster.remove_pool(spare)
            self._did("pool deleted from outside", "spare")

    def _has_revision(self, state):
        return any(revision["state"] == state for revision in self._world.revisions("web"))

    def _did(self, deed, to):
        self._world.outsiders.did(deed, to)
