"""What a change takes from the cloud at its peak, and what the cloud has left to give."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import Field

from shared.domain.model import Json, Model
from shared.domain.pool.backend import Size
from shared.domain.pool.nodes import Finding
from shared.domain.rollout.surge import SurgeState

CONTROL_PLANE = "Control plane"  # The object of a blocker that its upgrade would clear.

Scarce = Literal["Quota", "Addresses"]
SHORTAGES: dict[Scarce, str] = {"Quota": "NotEnoughQuota", "Addresses": "NotEnoughAddresses"}
UNITS: dict[Scarce, str] = {"Quota": "vCPUs", "Addresses": "addresses"}
CURES: dict[Scarce, str] = {
    "Quota": "Ask Azure for more quota, prune retained revisions, or choose another size",
    "Addresses": "Prune retained revisions, lower a pool's maxCount, or choose a larger subnet",
}


@dataclass(frozen=True, slots=True)
class Share:
    """One backend pool at one moment."""

    pool: Json
    count: int  # The machines that run.
    most: int  # As far as its autoscaler may go.
    held: int = 0  # Its machines, deallocated ones too. They start before any is made.

    @classmethod
    def of(cls, pool: Json, size: Size) -> "Share":
        low, high = size.bounds or (size.count, size.count)
        return cls(pool, max(low, min(size.count, high)), high)

    @property
    def machines(self) -> int:
        return max(self.count, self.held)

    def fixed_at(self, count: int) -> "Share":
        return replace(self, count=count, most=count)


Weigh = Callable[[Share], float]


@dataclass(frozen=True, slots=True)
class Demand:
    """A change, as the backend pools that exist while it runs.

    `extra` is its peak number of extra nodes. In place they come on top of `after`. In a
    replacement they are those with which the new pool starts.
    """

    before: Share | None
    after: Share
    extra: int = 0
    copies: int = 0  # The new pools that a replacement makes, one after another.
    reimages: bool = False  # The backend does, in place, with a surge of its own choosing.
    retakes: bool = False  # It gives up machines or its autoscaler's room, to ask for them again.
    defers_autoscaler: bool = False  # A new pool's starts only once the old one's has stopped.

    @property
    def is_new_pool(self) -> bool:
        return self.before is None or self.copies > 0

    @property
    def has_two_orders(self) -> bool:
        """Whether a new pool's autoscaler holds room that it could take later."""
        return self.copies > 0 and self.after.most > self.after.count

    @property
    def grows(self) -> bool:
        before, after = self.before, self.after
        if before is None or self.copies or self.extra or self.retakes:
            return True
        return after.count > before.count or after.most > before.most

    @property
    def shares(self) -> list[Share]:
        return [self.before, self.after] if self.before else [self.after]

    def today(self, weigh: Weigh) -> float:
        return weigh(self.before) if self.before else 0

    def peak(self, weigh: Weigh) -> float:
        return max(sum(map(weigh, moment)) for moment in self._moments())

    def _moments(self) -> Iterator[list[Share]]:
        """Between two of these every total moves in one direction, so one of them is the peak."""
        old, new = self.before, self.after
        if old is None or not self.copies:
            yield [new]
            yield [new.fixed_at(new.count + self.extra)]
            return
        for _ in range(self.copies):
            stages = SurgeState.at_start(self.extra, old.count, new.count).stages()
            first = new.fixed_at(stages[0].count_for(new.count))
            yield [old, first if self.defers_autoscaler or stages[1:] else new]
            for each in stages:
                grown = new if each.is_last else new.fixed_at(each.count_for(new.count))
                yield [old.fixed_at(each.left), grown]
            old = new


class Capacity(Model):
    kind: Scarce
    name: str
    scope: str = Field(description="The id of the region, virtual network or cluster that has it.")
    needed: int = Field(description="At the change's peak, beyond today's use.")
    lasting: int = Field(description="What is left of that after the prune. Below 0 it is freed.")
    free: int

    @property
    def is_short(self) -> bool:
        return self.needed > self.free

    def shortage(self, who: str, cure: str = "") -> Finding:
        name = self.name.rpartition("/subnets/")[2]
        message = (
            f'{who} {self.needed} more {UNITS[self.kind]}, and "{name}" has {self.free} free. '
            f"{cure or CURES[self.kind]}."
        )
        return Finding(
            code=SHORTAGES[self.kind], object=f"{self.kind} {self.name}", message=message
        )


@dataclass(frozen=True, slots=True)
class Supply:
    """One limit, and how a pool counts against it."""

    kind: Scarce
    name: str
    scope: str
    free: int
    weigh: Weigh

    def against(self, demand: Demand) -> Capacity:
        today = demand.today(self.weigh)
        # What is held beyond a limit may be kept, but is not granted a second time.
        overdrawn = max(0, -self.free) if demand.retakes else 0
        return Capacity(
            kind=self.kind,
            name=self.name,
            scope=self.scope,
            needed=round(demand.peak(self.weigh) - today) + overdrawn,
            lasting=round(self.weigh(demand.after) - today),
            free=max(0, self.free),
        )


def capacity_for(demand: Demand, supplies: list[Supply]) -> list[Capacity]:
    """Where a cloud counts one thing in two ways, the way that leaves less."""
    needed = [each for supply in supplies if (each := supply.against(demand)).needed > 0]
    tightest: dict[str, Capacity] = {}
    for each in needed:
        other = tightest.get(each.name, each)
        tightest[each.name] = min(other, each, key=lambda entry: entry.free - entry.needed)
    return list(tightest.values())


def in_the_order_that_fits(demand: Demand, supplies: list[Supply], *, is_blind: bool) -> Demand:
    """Two autoscalers at once are quicker by a write, but each holds room for its maximum.

    `is_blind` says that some limit on that room could not be read.
    """
    deferred = replace(demand, defers_autoscaler=True)
    pairs = [(supply.against(demand), supply.against(deferred)) for supply in supplies]
    helps = any(both.is_short and one.needed < both.needed for both, one in pairs)
    return deferred if helps or (is_blind and demand.has_two_orders) else demand


def largest_surge(demand: Demand, supplies: list[Supply]) -> int:
    """Of a replacement that does not fit: the largest `maxSurge` with which it would, or 0."""

    def is_short(surge: int) -> bool:
        smaller = replace(demand, extra=surge, defers_autoscaler=True)
        return any(supply.against(smaller).is_short for supply in supplies)

    return bisect_left(range(1, demand.extra), True, key=is_short) if demand.copies else 0


def shortages(demand: Demand, supplies: list[Supply]) -> list[Finding]:
    short = [each for each in capacity_for(demand, supplies) if each.is_short]
    surge = largest_surge(demand, supplies) if short else 0
    cure = f"It fits with a rollout.maxSurge of {surge}, which deletes old machines as it goes"
    return [each.shortage("At its peak it needs", cure if surge else "") for each in short]


class Cost(Model):
    """Of the machines alone, at list prices."""

    currency: str
    hourly_before: float
    hourly_after: float
    hourly_peak: float = Field(description="While a pool is retained, it lasts until the prune.")

    @classmethod
    def of(cls, currency: str, before: float, after: float, peak: float) -> "Cost":
        return cls(
            currency=currency,
            hourly_before=round(before, 4),
            hourly_after=round(after, 4),
            hourly_peak=round(peak, 4),
        )


@dataclass(slots=True)
class Forecast:
    capacity: list[Capacity] = field(default_factory=list)
    cost: Cost | None = None
    blockers: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    defers_autoscaler: bool = False  # The order of a replacement that these figures are for.


def capacity_unknown(source: str, why: str) -> Finding:
    return Finding(code="CapacityUnknown", object=source, message=f"Not checked: {why}")
