"""Seeds whose replacements have a `maxSurge`, and the peak that those must keep to."""

import math
from random import Random
from typing import NamedTuple

from tests.simulation.sites import public_name
from tests.simulation.stacks import LARGEST_POOL

SHARE = 0.35  # Of the seeds with pods on AKS.


class Start(NamedTuple):
    others: set  # The backend pools that have no part in the move.
    had: int
    wanted: int
    surge: int | str


def _count(surge, size):
    return surge if isinstance(surge, int) else math.ceil(size * int(surge[:-1]) / 100)


class Surges:
    def __init__(self, world):
        self._world, self._random = world, Random(f"surges {world.seed}")
        site = world.site
        self.are_drawn = (
            site.provider == "aks" and site.kubernetes and self._random.random() < SHARE
        )
        if self.are_drawn:  # So that it takes several batches.
            world.first_size = self._random.randint(3, LARGEST_POOL)
        self._starts = {}  # By operation, if it has a surge.
        self._left = {}  # By pool: the old size, surge and new size of a move that removed one.
        self._moves = {}  # By pool: its latest move, and what has followed to take that back.

    def draw(self):
        return self._random.choice((1, 1, 1, 2, "25%", None)) if self.are_drawn else None

    def before_write(self, pool):
        """The first write of a move shows what it starts from."""
        site, entry = self._world.site, self._moving(public_name(pool))
        if entry and entry.operation["id"] not in self._starts:
            live, name = site.cluster.pools.get(entry.served_before), entry.operation["pool"]
            had = len(live.machines if live else entry.machines_at_start)  # Someone may delete it.
            others = set(site.family(name)) - {entry.served_before}
            if entry.operation["follows"]:  # It is held to the peak of the move that it takes back.
                dropped = self._moves[name][0].operation["id"]
                self._starts[entry.operation["id"]] = self._starts[dropped]
                self._moves[name].append(entry)
                return
            self._moves[name] = [entry]
            if entry.kind == "Replace":
                # An increase that has failed leaves its count in the pool, without the machines.
                shown = live.wanted if live and live.state == "Failed" else 0
                wanted, surge = entry.wish.count or max(had, shown), entry.wish.max_surge
                self._left[name] = surge and (had, _count(surge, max(wanted, had)), wanted)
            else:  # Only a rollback that makes its pool is held to a surge.
                left = pool not in site.cluster.pools and self._left.get(name)
                wanted, surge, became = left or (0, 0, 0)
                # In the proportion of the move, whatever the pool has grown to since.
                surge = surge and max(surge, surge * wanted // max(1, min(had, became)))
            self._starts[entry.operation["id"]] = surge and Start(others, had, wanted, surge)

    def after_write(self, pool, request):
        world, site = self._world, self._world.site
        entry = self._moving(name := public_name(pool))
        if not (entry and (start := self._starts.get(entry.operation["id"]))):
            return
        others, had, wanted, surge = start
        pools = [site.cluster.pools[each] for each in site.family(name) if each not in others]
        # A pool that is being deleted has nothing on order, whatever a failed growth left wanted.
        machines = sum(len(each.machines) if each.deletion_began else each.held for each in pools)
        fewer = min(had, wanted)
        # An increase adds to the smaller of the two what that lacks.
        later = (e for move in self._moves[name] for e in world.ledger.later_sizes(move))
        raised = [e.wish.count or 0 for e in later]
        more = max([fewer, *raised]) - fewer + world.outsiders.machines_added[name]
        size = max(had, wanted) + more
        most = size + _count(surge, size)  # `keepName` moves again, at the size that it then has.
        world.referee.require(machines <= most, "peak", f"{name} has {machines}, not {most}")
        if going := (request.json() or {}).get("machineNames"):
            world.storm.struck["a batch goes under maxSurge"] += 1
            left = sum(len(each.machines.keys() - going) for each in pools)
            holds = left >= fewer or bool(world.referee.lost)
            world.referee.require(holds, "wanted capacity", f"{name} is left {left} of {fewer}")

    def serves_beside(self, operation):
        """Whether the pool's machines are those of two revisions, while this increase ends."""
        behind = self._world.ledger[operation].behind
        return any(self._starts.get(each.operation["id"]) for each in behind)

    def size_split_by(self, entry):
        """The size of a pool whose machines this move has spread over two revisions, or 0."""
        start = self._starts.get(entry.operation["id"])
        return max(start.had, start.wanted) if start else 0

    def _moving(self, pool):
        running = (
            e for e in self._world.ledger.open(pool) if e.operation["status"] == "InProgress"
        )
        return next((e for e in running if e.kind in ("Replace", "Rollback")), None)
