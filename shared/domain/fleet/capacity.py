"""What a fleet's targets take together: those that run, or are retained, at the same time.

How long a target takes is unknown, so a retained revision counts until soaks alone have outlasted
its retention.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from shared.domain.fleet.rollout import FleetRollout
from shared.domain.model import Json
from shared.domain.pool.capacity import CURES, Capacity, Cost
from shared.domain.pool.nodes import Finding
from shared.domain.rollout.consent import split_accepted
from shared.domain.rollout.plans import Plan
from shared.domain.rollout.settings import RolloutSettings

FEWER_AT_ONCE = (
    "Have fewer at once: a lower maxConcurrent with maxSurge or retainSeconds 0, or smaller waves "
    "that soak for longer than retainSeconds"
)


@dataclass(frozen=True, slots=True)
class _Take:
    """One target's use of one thing, beyond today's."""

    number: int
    peak: float
    lasting: float


class Together:
    def __init__(self, fleet: FleetRollout, request: Json, plans: Mapping[int, Plan]) -> None:
        self._fleet, self._plans = fleet, plans
        stated = RolloutSettings.model_validate(request.get("rollout") or {})
        self._settings = stated.accepting(fleet.accept)
        seconds = self._settings.retain_seconds
        self._retention = math.inf if seconds is None or request.get("retainUntilEnd") else seconds
        self._wanted = defaultdict[tuple[str, str], dict[int, Capacity]](dict)
        for number, plan in sorted(plans.items()):
            for each in plan.capacity:
                self._wanted[each.scope.lower(), each.name.lower()][number] = each

    def capacity(self) -> list[Capacity]:
        """Each quota, and the addresses that targets share."""
        shared = (of for of in self._wanted.values() if len(of) > 1 or _first(of).kind == "Quota")
        return list(map(self._sum, shared))

    def shortages(self) -> tuple[list[Finding], list[Finding]]:
        """The blockers and the warnings that no target has by itself. Growth only warns."""
        blockers, warnings = list[Finding](), list[Finding]()
        for wanted in self._wanted.values():
            total = self._sum(wanted)
            if total.is_short and not all(each.is_short for each in wanted.values()):
                who = f"{len(wanted)} pools together need"
                cure = FEWER_AT_ONCE if total.lasting <= total.free else CURES[total.kind]
                only_grows = all(self._plans[number].action == "Update" for number in wanted)
                found = total.shortage(who, cure)
                found.object += f" in {total.scope}"
                (warnings if only_grows else blockers).append(found)
        blockers, accepted = split_accepted(self._settings.accept, blockers)
        return blockers, accepted + warnings

    def cost(self) -> Cost | None:
        """None unless every target that takes anything has a price, in one currency."""
        costs = {number: plan.cost for number, plan in self._plans.items() if plan.cost}
        currencies = {cost.currency for cost in costs.values()}
        if len(currencies) != 1 or any(map(_lacks_a_price, self._plans.values())):
            return None
        before = sum(cost.hourly_before for cost in costs.values())
        takes = [
            _Take(number, c.hourly_peak - c.hourly_before, c.hourly_after - c.hourly_before)
            for number, c in costs.items()
        ]
        after = before + sum(take.lasting for take in takes)
        return Cost.of(currencies.pop(), before, after, before + max(self._peaks(takes)))

    def _sum(self, wanted: Mapping[int, Capacity]) -> Capacity:
        takes = [_Take(number, each.needed, each.lasting) for number, each in wanted.items()]
        sums = {
            "needed": round(max(self._peaks(takes))),
            "lasting": sum(each.lasting for each in wanted.values()),
            "free": min(each.free for each in wanted.values()),
        }
        return _first(wanted).model_copy(update=sums)

    def _peaks(self, takes: Sequence[_Take]) -> Iterator[float]:
        """Of each wave. Within one, nothing is counted as freed, since the order is unknown."""
        by_wave = defaultdict[int, list[_Take]](list)
        for take in takes:
            by_wave[self._fleet.roster.wave(take.number)].append(take)
        done, soaked = list[tuple[_Take, float]](), 0.0  # Each with the time of its prune.
        for index, wave in enumerate(self._fleet.waves):
            earlier = sum(take.lasting if soaked > prune else take.peak for take, prune in done)
            retained = [self._retained_for(take) for take in by_wave[index]]
            pairs = list(zip(by_wave[index], retained, strict=True))
            stay = [take.peak if seconds > 0 else max(0, take.lasting) for take, seconds in pairs]
            passing = sorted(take.peak - s for (take, _), s in zip(pairs, stay, strict=True))
            # A target has ended, and the next has begun, while its prune still runs.
            at_once = wave.max_concurrent * (2 if 0 in retained else 1)
            yield earlier + sum(stay) + sum(passing[-at_once:])
            done += [(take, soaked + seconds) for take, seconds in pairs]
            if self._fleet.roster.has_targets(index):
                soaked += wave.soak_seconds

    def _retained_for(self, take: _Take) -> float:
        """Below 0 if it leaves nothing to prune."""
        retains = self._plans[take.number].action == "Replace" and self._settings.retains
        return self._retention if retains else -1


def _first(wanted: Mapping[int, Capacity]) -> Capacity:
    return next(iter(wanted.values()))


def _lacks_a_price(plan: Plan) -> bool:
    is_unknown = any(warning.code == "CapacityUnknown" for warning in plan.warnings)
    return plan.cost is None and bool(plan.capacity or is_unknown)
