"""Each pool's requests in the order accepted, and the size that they imply.

It is a model of what callers were promised, and shares nothing with the engine: it knows what each
request asked for, how its operation ended, and what the backend was sent meanwhile.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.simulation.callers import Wish
from tests.simulation.sites import is_paused
from tests.simulation.storm import LEASE_SECONDS
from tests.simulation.virtual_time import seconds
from tools.simulator.kubernetes.facts import node_of


class Size(NamedTuple):
    count: int
    bounds: tuple[int, int] | None

    def at_least(self, other):
        return Size(max(self.count, other.count), self.bounds and max(self.bounds, other.bounds))

    def grown_by(self, surge):
        """No maximum can be below the count."""
        count = self.count + surge
        return Size(count, self.bounds and (self.bounds[0], max(self.bounds[1], count)))


@dataclass(eq=False)
class Entry:
    operation: dict  # As it was last stored.
    wish: Wish
    behind: list["Entry"]  # What was open when it was accepted.
    superseded: Sequence["Entry"] = ()  # And what its acceptance ended.
    accepted_at: float = field(default_factory=seconds)
    ended_at: float = float("inf")
    has_begun: bool = False
    has_run: bool = False  # It was not canceled while still queued.
    served_before: str | None = None  # The backend pool, at its turn and at its end.
    served_after: str | None = None
    machines_at_start: frozenset = frozenset()  # Of the pool that served.
    placed_at_ending: set | None = None  # Pods and their nodes, if it then had to clean up.
    has_reopened: bool = False  # A rollback has begun to return a retired pool to service.
    was_sent: bool = False  # The backend has taken its size, or its removal of machines.
    yields_to: list["Entry"] = field(default_factory=list)  # Later requests that must cancel it.

    @property
    def kind(self):
        return self.operation["kind"]

    @property
    def succeeded(self):
        return self.operation["status"] == "Succeeded"

    @property
    def is_stopping(self):
        rollout = self.operation["rollout"]
        return bool(self.operation["controls"]["cancel"] or (rollout and rollout["undo"]))

    @property
    def moved(self):
        ends = {self.served_before, self.served_after}
        return self.kind in ("Replace", "Rollback") and len(ends - {None}) == 2

    @property
    def most(self):
        """The count that it states, or the autoscaler's maximum."""
        wish = self.wish
        return wish.bounds[1] if wish.bounds else wish.count or wish.at_most

    @property
    def may_be_an_increase(self):
        if self.wish.at_most is not None or not self.most:
            return False
        earlier = [*self.behind, *self.superseded]
        lower = (e.wish.machine or (e.most is not None and e.most < self.most) for e in earlier)
        return self.operation["overtakes"] or any(lower)

    def applied_to(self, size):
        wish = self.wish
        if wish.machine:
            return size._replace(count=size.count - 1)
        if wish.at_most is not None:
            return size._replace(count=min(size.count, wish.at_most))
        if wish.bounds:  # They bring the count within them.
            low, high = wish.bounds
            return Size(max(low, min(wish.count or size.count, high)), wish.bounds)
        return Size(wish.count or size.count, size.bounds)


class Ledger:
    def __init__(self, world):
        self._world, self._site = world, world.site
        self._entries = {}  # By operation.
        self._since_start = defaultdict(list)  # By pool: since it was last deleted or released.
        self._first_size, self._served = {}, {}

    def __getitem__(self, operation):
        return self._entries[operation["id"]]

    def open(self, pool):
        return [entry for entry in self._since_start[pool] if entry.operation["open"]]

    def serving(self, pool):
        """The name of its backend pool, or None if it is retired."""
        revisions = self._world.revisions(pool)
        active = (revision["name"] for revision in revisions if revision["state"] == "Active")
        return next(active, None) if revisions else pool

    def start(self, pool):
        """Take the pool as it now is."""
        live = self._site.cluster.pools.get(pool)
        self._since_start[pool], self._served[pool] = self.open(pool), pool
        self._first_size[pool] = (
            {Size(n, self._site.bounds_of(pool)) for n in (len(live.machines), live.wanted)}
            if live
            else {Size(0, None)}
        )

    def record(self, operations):
        known = (self._entries[each["id"]] for each in operations if each["id"] in self._entries)
        were_open = [entry for entry in known if entry.operation["open"]]
        for operation in (each for each in operations if each["kind"] != "Prune"):
            pool = operation["pool"]
            if (entry := self._entries.get(operation["id"])) is None:
                entry = self._accept(operation)
                entry.superseded = [each for each in were_open if not each.operation["open"]]
            entry.operation = operation
            entry.has_run |= operation["status"] == "InProgress"
            is_returning = (operation["kind"], operation["phase"]) == ("Rollback", "AwaitingNodes")
            entry.has_reopened |= is_returning and entry.served_before is None
            if operation["status"] != "Accepted" and not entry.has_begun:
                entry.has_begun, entry.served_before = True, self._served[pool]
                live = self._site.cluster.pools.get(entry.served_before)
                entry.machines_at_start = frozenset(live.machines if live else ())
            if operation["ending"] and self._site.kubernetes and entry.placed_at_ending is None:
                pods = self._site.kubernetes.objects("Pod")
                entry.placed_at_ending = {(pod["metadata"]["name"], node_of(pod)) for pod in pods}
            if not operation["open"] and entry.ended_at > seconds():
                entry.ended_at, entry.served_after = seconds(), self.serving(pool)
        self._served = {pool: self.serving(pool) for pool in self._served}

    def sent(self, pool, request):
        count, body = self._site.count_in(request), request.json() or {}
        most, named = self._site.most_in(request), body.get("machineNames")
        sizes = most, body.get("properties", {}).get("maxCount", most)
        late = [e for e in self.just_dropped(pool) if e.most in sizes or [e.wish.machine] == named]
        for entry in self.open(pool) + late:
            if entry.operation["overtakes"]:  # It may come on top of a surge.
                entry.was_sent |= bool(entry.wish.bounds) or (count or 0) >= entry.most
            elif entry.kind == "Shrink" and entry.operation["rollout"]:
                entry.was_sent |= entry.has_begun and bool(named)
            else:
                entry.was_sent |= entry.has_begun and not entry.operation["rollout"]

    def just_dropped(self, pool):
        """A write may land up to a lease after a DELETE has taken its operation's place."""
        recent = (e for e in self._since_start[pool] if e.ended_at > seconds() - LEASE_SECONDS)
        return [e for e in recent if e.operation["status"] == "Canceled"]

    def rollback_accepted(self, operation):
        """Also when the answer is a rollback that was already open."""
        for entry in self.open(operation["pool"]):
            if entry.kind == "Retire" and not entry.has_begun:
                entry.yields_to.append(self[operation])

    def later_sizes(self, entry):
        """Of the requests that came while it was open, those that may have superseded its size."""
        entries = self._since_start[entry.operation["pool"]]
        return [later for later in entries if entry in later.behind and later.may_be_an_increase]

    def is_retired(self, pool):
        last = [e for e in self._since_start[pool] if e.kind in ("Retire", "Rollback")]
        # A return to service that has left its preflight stays so, even if a DELETE drops it.
        done = [entry for entry in last if entry.succeeded or entry.has_reopened]
        return [entry.kind for entry in done][-1:] == ["Retire"]

    def may_be_stopped(self, pool):
        """No start has succeeded since the last stop that had its turn."""
        last = [e for e in self._since_start[pool] if e.wish.power and e.has_run]
        last = [e for e in last if e.wish.power == "Stopped" or e.succeeded]
        return [entry.wish.power for entry in last][-1:] == ["Stopped"]

    def has_failed(self, pool):
        return any(entry.operation["status"] == "Failed" for entry in self._since_start[pool])

    def sizes(self, pool):
        """Each size that the pool may have once nothing is open. Mostly there is just one."""
        entries = self._since_start[pool]
        # An increase that a rollback has passed may have been applied on either side of it.
        orders = {_in_effect(entries, passes_increases=each) for each in (True, False)}
        return {size for order in orders for size in self._fold(self._first_size[pool], order)}

    def _accept(self, operation):
        pool = operation["pool"]
        entry = Entry(operation, self._world.wish_of(operation), self.open(pool))
        if entry.wish.count and not entry.wish.is_more_than_a_size:
            for shrink in self._shrinks_below(entry):
                shrink.yields_to.append(entry)
        self._entries[operation["id"]] = entry
        self._since_start[pool].append(entry)
        return entry

    def _shrinks_below(self, entry):
        """If it is an increase: the shrinks by count that are sure not to be sending a removal."""
        ahead = [each for each in entry.behind if not each.is_stopping]
        # Below what the pool has, or is to have before a shrink, it is a decrease, and waits.
        family = map(self._site.cluster.pools.get, self._site.family(entry.operation["pool"]))
        present = [max(len(pool.machines), pool.wanted) for pool in family]
        present += map(self._world.surges.size_split_by, entry.behind)
        if entry.wish.count < max([0, *present, *(each.wish.count or 0 for each in entry.behind)]):
            return []
        ahead = [each for each in ahead if (each.wish.at_most or 0) < entry.wish.count]
        shrinks = [each for each in ahead if each.wish.at_most is not None and not each.was_sent]
        return [each for each in shrinks if not each.has_begun or _has_stopped(each.operation)]

    def _fold(self, sizes, entries):
        left = {}  # By backend pool: the sizes that it was left with, and what the move made them.
        for entry in entries:
            before = sizes
            if entry.kind == "Rollback" and entry.moved:
                sizes = self._rolled_back(entry, sizes, *left[entry.served_after])
            else:
                sizes = self._after(entry, sizes)
            if entry.moved:
                # An increase that came in mid-move may count as the old revision's too.
                beside = [e for e in entries if entry in e.behind and e.operation["overtakes"]]
                grown = {e.applied_to(size).at_least(size) for e in beside for size in before}
                left[entry.served_before] = (before | grown, sizes if sizes != before else None)
        return sizes

    def _after(self, entry, sizes):
        applied = {entry.applied_to(size) for size in sizes}
        if entry.operation["follows"] and not entry.succeeded:  # It was to take a surge back.
            return {size.grown_by(n) for size in sizes for n in range(3)}
        if not entry.succeeded:
            # A shrink writes its bounds last, and a failed DELETE puts back those that it saw.
            if entry.wish.bounds and (
                entry.kind == "Shrink" or entry.operation["status"] == "Canceled"
            ):
                applied |= {entry.applied_to(size)._replace(bounds=size.bounds) for size in sizes}
            is_aborted = (entry.operation["error"] or {}).get("code") == "OperationCanceled"
            is_cut_short = is_aborted or entry.operation["status"] == "Failed"
            if entry.wish.bounds and is_cut_short and entry.kind != "Replace":
                applied |= {size._replace(bounds=entry.wish.bounds) for size in sizes}
            keeps_name = entry.kind == "Replace" and entry.wish.keeps_name and entry.has_begun
            return sizes | applied if entry.was_sent or entry.moved or keeps_name else sizes
        if entry.wish.is_more_than_a_size and self.later_sizes(entry):
            return sizes | applied
        # Above the count of a replacement that was undone, it may be below the old pool's.
        undone = [e for e in entry.behind if e.kind == "Replace" and e.most and not e.succeeded]
        if undone and entry.operation["overtakes"]:
            return applied | {entry.applied_to(size).at_least(size) for size in sizes}
        return applied

    def _rolled_back(self, entry, sizes, old, resized_to):
        kept = {then.at_least(now) for then in old for now in sizes}
        if resized_to == sizes and len(sizes) == 1:
            return old
        is_lost = entry.served_before in self._world.referee.lost
        return old | kept if resized_to or is_lost else kept


def _has_stopped(operation):
    """Paused by its own step, and in a phase that comes before any removal."""
    is_early = operation["phase"] in ("Preflight", "Draining")
    return is_early and operation["halted"] and is_paused(operation)


def _in_effect(entries, *, passes_increases):
    """The order of acceptance, except that a rollback, or an increase, goes ahead of others."""
    order = []
    for entry in entries:
        passed = [
            place
            for place, earlier in enumerate(order)
            if entry.kind == "Rollback"
            and earlier.ended_at > entry.ended_at
            and (passes_increases or not earlier.operation["overtakes"])
        ]
        is_increase = entry.operation["isIncrease"] and not entry.operation["overtakes"]
        if is_increase and entry.succeeded and not passes_increases:
            waiting = (e for e in order if e.kind == "Rollback" and e.ended_at > entry.ended_at)
            passed = list(map(order.index, waiting))
        order.insert(passed[0] if passed else len(order), entry)
    return tuple(order)
