"""A shop with quota for its pool and the surge, and no more.

Its watch knows the most and the fewest machines that the pools had together, and how far apart a
removal left the zones.
"""

from collections import Counter

from tests.support.shop import QUICK, TIER, Shop
from tools.simulator.kubernetes.manifests import deployment

OLD, NEW = "Standard_D4s_v5", "Standard_D4ds_v5"
SIZE, BOUNDS, ZONES = 4, (2, 6), ["1", "2", "3"]


class Machines:
    def __init__(self, shop):
        self._cluster, self.counts, self.zones_apart = shop.cluster, [], 0
        for name in ("resize", "remove_machines"):
            setattr(shop.cluster, name, self._watched(getattr(shop.cluster, name)))

    def _watched(self, change):
        def watched(*arguments):
            change(*arguments)
            pools = {id(p): p for p in (*self._cluster.pools.values(), arguments[0])}.values()
            pools = [pool for pool in pools if pool.name != "system"]
            zones = Counter(p.zone_of(machine) for p in pools for machine in p.machines.values())
            before = self.counts[-1] if self.counts else 0
            self.counts.append(zones.total())
            if zones.total() < before:
                self.zones_apart = max(self.zones_apart, max(zones.values()) - min(zones.values()))

        return watched

    @property
    def range(self):
        return min(self.counts), max(self.counts)


async def tight_shop(world, kube, size=SIZE, surge=1, **fields):
    shop = await Shop.open(world, kube)
    await shop.add_pool(size=size, **fields)
    kube.nodes.place(deployment("web", size, node_selector=TIER, ready_after=1), shop.machines())
    await kube.until_ready("web")
    allow(shop, size + surge)
    shop.watch = Machines(shop)
    return shop


def allow(shop, machines):
    shop.world.simulator.aks.vcpu_quota = shop.cluster.pools["system"].vcpus + 4 * machines


async def replace(shop, surge=1, rollout=None, **properties):
    rollout = QUICK | {"maxSurge": surge} | (rollout or {})
    return await shop.pools.patch("web", rollout=rollout, **{"vmSize": NEW} | properties)


async def assert_serves(shop, pool, vm_size, count=SIZE, bounds=None):
    await shop.assert_only(pool)
    shown, live = await shop.pools.properties("web"), shop.cluster.pools[pool]
    assert (shown["vmSize"], shown["count"]) == (vm_size, count)
    assert (live.size.name, len(live.machines), shop.bounds(pool)) == (vm_size, count, bounds)
    assert await shop.marks(pool) == set()
    assert await shop.operations("Prune") == []
