"""Every node that a placement may meet, real or planned, numbered so that an int is a set of them.

A filter is then one `&` for a whole cluster, which keeps large placements quick.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from shared.workloads.objects import HOSTNAME, Needs, Node
from shared.workloads.placement import Place, Places, Region
from shared.workloads.selectors import CORDON_TAINT

HostSet = int


def members(hosts: HostSet) -> Iterator[int]:
    return (host for host, bit in enumerate(reversed(f"{hosts:b}")) if bit == "1")


def first(hosts: HostSet) -> int:
    return (hosts & -hosts).bit_length() - 1


@dataclass(frozen=True, slots=True)
class PlannedPool:
    """Nodes that do not exist yet. They fill the pool's zones in turn."""

    zones: Sequence[Place]
    count: int  # Those that will be there before any pod moves.
    most: int  # Those, and all that its autoscaler can add.


@dataclass(frozen=True, slots=True)
class Supply:
    present: HostSet
    spare: HostSet  # An autoscaler adds one of these when a pod fits nowhere else.


@dataclass(frozen=True, slots=True)
class Topology:
    """The domains of one topology key."""

    domain_of: list[int]  # By host; -1 where it lacks the label.
    hosts_of: list[HostSet]
    labelled: HostSet


class Hosts:
    def __init__(
        self,
        nodes: Sequence[Node],
        opened: Sequence[Place],
        leaving: Collection[str],
        pools: Sequence[PlannedPool],
        longest: int = 0,
    ) -> None:
        """Of the `nodes`, only those `opened` take pods. `supply` can size the first pool to
        anything up to `longest`."""
        names = {place.name for place in opened}
        self.places = [*opened, *(_closed(n, leaving) for n in nodes if n.name not in names)]
        self.real = {place.name: host for host, place in enumerate(self.places)}
        self.leaving = sum(1 << self.real[name] for name in leaving if name in self.real)
        self.pools = pools
        self._named = {name: 1 << host for name, host in self.real.items()}
        self._starts: list[int] = []
        for index, pool in enumerate(pools):
            start, zones = len(self.places), len(pool.zones)
            length = max(pool.most, 0 if index else longest) + zones - 1
            self._starts.append(start)
            self.places += (pool.zones[n % zones] for n in range(length))
            for zone, place in enumerate(pool.zones):
                self._named[place.name] = sum(1 << start + n for n in range(zone, length, zones))
        self.all = (1 << len(self.places)) - 1
        self._existing = (1 << len(self.real)) - 1
        self.open = self.all & ~self._existing | (1 << len(opened)) - 1
        self.distinct = Places(list({place.name: place for place in self.places}.values()))
        self._sets: dict[Region, HostSet] = {}
        self._topologies: dict[str, Topology] = {}

    def admitting(self, needs: Needs) -> HostSet:
        """By labels and taints alone."""
        region = self.distinct.admitting(needs)
        if region not in self._sets:
            self._sets[region] = sum(self._named[name] for name in region.names)
        return self._sets[region]

    def at(self, place: Place) -> HostSet:
        return self._named[place.name]

    def topology(self, key: str) -> Topology:
        if key not in self._topologies:
            domains: dict[object, int] = {}
            domain_of: list[int] = []
            hosts_of: list[HostSet] = []
            for host, place in enumerate(self.places):
                value = host if key == HOSTNAME and key in place.labels else place.labels.get(key)
                domain = -1 if value is None else domains.setdefault(value, len(domains))
                domain_of.append(domain)
                if domain == len(hosts_of):
                    hosts_of.append(0)
                if domain >= 0:
                    hosts_of[domain] |= 1 << host
            self._topologies[key] = Topology(domain_of, hosts_of, sum(hosts_of))
        return self._topologies[key]

    def supplies(self) -> list[Supply]:
        """One for each zone that may get the first new node, which only the backend knows."""
        uneven = [p for p in self.pools if p.count % len(p.zones) or p.most % len(p.zones)]
        return [self.supply(zone) for zone in range(max((len(p.zones) for p in uneven), default=1))]

    def supply(self, zone: int = 0, size: tuple[int, int] | None = None) -> Supply:
        """With a `size`, the first pool has that count and most."""
        present, spare = self._existing, 0
        for index, pool in enumerate(self.pools):
            count, most = size if size and not index else (pool.count, pool.most)
            start = self._starts[index] + zone % len(pool.zones)
            present |= (1 << count) - 1 << start
            spare |= (1 << most - count) - 1 << start + count
        return Supply(present, spare)

    def of_pool(self, index: int, hosts: HostSet) -> HostSet:
        """Those of the hosts that are in a planned pool, numbered from its first."""
        return (hosts & sum(map(self.at, self.pools[index].zones))) >> self._starts[index]


def _closed(node: Node, leaving: Collection[str]) -> Place:
    """It takes no pod, but its taints decide whether a topology spread counts it."""
    cordon = (CORDON_TAINT,) if node.cordoned or node.name in leaving else ()
    return replace(Place.of(node), taints=node.taints + cordon)
