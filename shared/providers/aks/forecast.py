"""Whether Azure will grant what a change takes, and what it will cost.

`catalogue.py` reads, `counting.py` and `offer.py` judge, and this asks them all at once, under one
deadline. Each source fails by itself, into a warning.
"""

import asyncio
from collections.abc import Awaitable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from shared.domain.pool.backend import Effect
from shared.domain.pool.capacity import (
    Cost,
    Demand,
    Forecast,
    Share,
    Supply,
    capacity_for,
    capacity_unknown,
    in_the_order_that_fits,
    shortages,
)
from shared.domain.pool.nodes import Finding
from shared.domain.pool.versions import satisfies
from shared.providers.aks import fields, offer
from shared.providers.aks.catalogue import Catalogue, Usage, VmSize, location_of, region_of
from shared.providers.aks.counting import (
    Addressing,
    is_spot,
    quota_supplies,
    size_name,
    upgrade_surge,
)
from shared.providers.aks.rules import AksRules
from shared.providers.errors import BackendError
from shared.providers.prices import Price, Prices
from shared.providers.protocol import Backend, Cluster, Question, Source
from shared.providers.readings import Look

SIZES, QUOTA, ADDRESSES, PRICES = "VM sizes", "Quota", "Addresses", "Prices"
ROLES = "Deploy infra/cluster-access.bicep, which grants"
FIXES = {
    SIZES: f"{ROLES} Microsoft.Compute/skus/read on the subscription.",
    QUOTA: f"{ROLES} Microsoft.Compute/locations/usages/read on the subscription.",
    ADDRESSES: (
        f"{ROLES} Microsoft.Network/virtualNetworks/usages/read, with the virtual network's "
        "resource group in linkedResourceGroups."
    ),
    PRICES: "Let the app reach POOLWRIGHT_PRICES_URL, or set that to off.",
}
ANY_SIZE = "Standard_D4s_v5"


@dataclass(frozen=True)
class Forecaster:
    backend: Backend
    catalogue: Catalogue
    prices: Prices | None

    async def forecast(self, question: Question) -> Forecast:
        readings = self.catalogue.readings
        look = readings.look(is_plan=question.is_plan)
        found = await _Inquiry(self, question, look).answer()
        # Azure would refuse an order that rests on room which has since been taken.
        takes_both = question.demand.has_two_orders and not found.defers_autoscaler
        must_be_sure = found.blockers or (takes_both and not question.is_plan)
        if must_be_sure and (second := readings.second_look(look)):
            return await _Inquiry(self, question, second).answer()
        return found

    async def sources(self, cluster: Cluster) -> list[Source]:
        look = self.catalogue.readings.look(is_afresh=True)

        async def tried(name: str, read: Awaitable[object]) -> Source:
            try:
                await read
            except BackendError as error:
                return Source(name, FIXES[name], str(error.problem))
            return Source(name, FIXES[name])

        reads: dict[str, Awaitable[object]] = {
            SIZES: self.catalogue.sizes(look, cluster),
            QUOTA: self.catalogue.quota(look, cluster),
            ADDRESSES: self.addresses(look, cluster),
        }
        if self.prices:
            reads[PRICES] = self.prices.of(look, location_of(cluster), ANY_SIZE)
        return await asyncio.gather(*(tried(name, read) for name, read in reads.items()))

    async def addresses(
        self, look: Look, cluster: Cluster
    ) -> tuple[Addressing, Mapping[str, Usage]]:
        addressing = Addressing(str(cluster.id), await self.catalogue.network(look, cluster))
        vnet = addressing.vnet
        return addressing, await self.catalogue.subnets(look, vnet) if vnet else {}


@dataclass
class _Inquiry:
    """One look at one question."""

    sources: Forecaster
    question: Question
    look: Look
    found: Forecast = field(default_factory=Forecast)
    supplies: list[Supply] = field(default_factory=list)
    held: int = 0

    @property
    def cluster(self) -> Cluster:
        return self.question.cluster

    async def answer(self) -> Forecast:
        demand = _as_aks_runs_it(self.question.demand)
        self.found.blockers += offer.values_out_of_range(demand)
        parts = {"Versions": self._versions(demand)}
        if demand.before and _starts(demand):
            self._unknown("Pool", "only AKS remembers the size at which a stopped pool starts.")
        if demand.grows and not size_name(demand.after.pool):
            self._unknown("Pool", "the pool does not state one vmSize.")
        elif demand.grows:
            parts |= {
                SIZES: self._sizes(demand),
                QUOTA: self._quota(demand),
                ADDRESSES: self._addresses(demand),
                "Machines": self._deallocated(demand),
                PRICES: self._cost(demand),
            }
        await asyncio.gather(*(self._or_unknown(name, part) for name, part in parts.items()))
        self._judge(_holding(demand, self.held))
        for findings in (self.found.blockers, self.found.warnings):  # Not by who answered first.
            findings.sort(key=lambda finding: (finding.code, finding.object))
        return self.found

    def _judge(self, demand: Demand) -> None:
        found, after = self.found, demand.after
        supplies = sorted(self.supplies, key=lambda supply: supply.kind != "Quota")
        is_blind = any(warning.object == ADDRESSES for warning in found.warnings)
        demand = in_the_order_that_fits(demand, supplies, is_blind=is_blind)
        found.defers_autoscaler = demand.defers_autoscaler
        found.capacity = capacity_for(demand, supplies)
        found.blockers += shortages(demand, supplies)
        # AKS takes a maxCount that quota cannot fill. The autoscaler then fails when it is needed.
        grown = Demand(demand.before, after.fixed_at(after.most))
        quota = [s for s in supplies if s.kind == "Quota" and not s.against(demand).is_short]
        who = f"To reach its maxCount of {after.most} it would need"
        found.warnings += [e.shortage(who) for e in capacity_for(grown, quota) if e.is_short]

    async def _or_unknown(self, name: str, part: Awaitable[None]) -> None:
        try:
            await part
        except BackendError as error:
            fix = FIXES.get(name, "") if name == PRICES or error.status == 403 else ""
            self._unknown(name, f"{name} could not be read ({error.problem}). {fix}".rstrip())

    def _unknown(self, source: str, why: str) -> None:
        self.found.warnings.append(capacity_unknown(source, why))

    def _count(self, source: str, supplies: Iterable[Supply | str]) -> None:
        for each in supplies:
            if isinstance(each, str):
                self._unknown(source, each)
            else:
                self.supplies.append(each)

    async def _versions(self, demand: Demand) -> None:
        if (wanted := offer.version_asked(demand)) is None:
            return
        control_plane = AksRules().control_plane_version(self.cluster)
        refusals: list[Finding] = list(offer.version_above(wanted, control_plane))
        if refusals:  # The cluster was last read a while ago, and may have been upgraded since.
            network = await self.sources.catalogue.network(self.look, self.cluster)
            control_plane = network.current_kubernetes_version or control_plane
            refusals = list(offer.version_above(wanted, control_plane))
        if not refusals and not satisfies(control_plane, wanted):
            key, read = ("versions", self.cluster.id.key), self.sources.backend.versions
            readings = self.sources.catalogue.readings
            offered = await readings.get(self.look, key, partial(read, self.cluster))
            refusals += offer.version_not_offered(wanted, offered)
        self.found.blockers += refusals

    async def _sizes(self, demand: Demand) -> None:
        sizes = await self.sources.catalogue.sizes(self.look, self.cluster)
        if demand.is_new_pool:
            location = location_of(self.cluster)
            self.found.blockers += offer.size_unavailable(demand.after.pool, location, sizes)

    async def _sizes_if_known(self) -> Mapping[str, VmSize | None]:
        with suppress(BackendError):  # `_sizes` says so.
            return await self.sources.catalogue.sizes(self.look, self.cluster)
        return {}

    async def _quota(self, demand: Demand) -> None:
        quota = await self.sources.catalogue.quota(self.look, self.cluster)
        sizes = await self._sizes_if_known()
        is_refused = demand.is_new_pool and size_name(demand.after.pool).lower() not in sizes
        if sizes and not is_refused:
            self._count(QUOTA, quota_supplies(demand, region_of(self.cluster), sizes, quota))

    async def _addresses(self, demand: Demand) -> None:
        addressing, subnets = await self.sources.addresses(self.look, self.cluster)
        self._count(ADDRESSES, addressing.supplies(demand, subnets))

    async def _deallocated(self, demand: Demand) -> None:
        before = demand.before
        if before and fields.has(before.pool["properties"], "scaleDownMode", "deallocate"):
            name, readings = self.question.name, self.sources.catalogue.readings

            async def count() -> int:
                return len(await self.sources.backend.machines(self.cluster, name) or ())

            key = ("machines", self.cluster.id.key, name.lower())
            self.held = await readings.get(self.look, key, count)

    async def _cost(self, demand: Demand) -> None:
        if not (self.question.is_plan and (prices := self.sources.prices)):
            return
        sizes = await self._sizes_if_known()  # For Azure's own spelling.
        kinds = dict.fromkeys(map(_price_kind, demand.shares))
        if not all(sizes.get(name) for name, _, _ in kinds):
            return
        location, known = location_of(self.cluster), dict[tuple[str, bool, bool], Price]()
        for kind in kinds:
            name, windows, spot = kind
            size = sizes[name]
            assert size
            price = await prices.of(self.look, location, size.name, windows=windows, spot=spot)
            if price is None:
                self._unknown(PRICES, f"Azure lists no price for {size.name} in {location}.")
                return
            known[kind] = price

        def hourly(share: Share) -> float:
            return share.count * known[_price_kind(share)].hourly

        currency = known[_price_kind(demand.after)].currency
        today, peak = demand.today(hourly), demand.peak(hourly)
        self.found.cost = Cost.of(currency, today, hourly(demand.after), peak)


def _price_kind(share: Share) -> tuple[str, bool, bool]:
    windows = fields.has(share.pool["properties"], "osType", "windows")
    return size_name(share.pool).lower(), windows, is_spot(share.pool)


def _starts(demand: Demand) -> bool:
    was_stopped = demand.before is not None and fields.is_stopped(demand.before.pool)
    return was_stopped and not (demand.copies or fields.is_stopped(demand.after.pool))


def _as_aks_runs_it(demand: Demand) -> Demand:
    before, after = demand.before, demand.after
    if before is None:
        is_sized = after.most or "count" in after.pool["properties"]
        return demand if is_sized else replace(demand, after=after.fixed_at(1))
    if demand.copies:
        return demand
    if fields.is_stopped(after.pool):  # It makes no machine, whatever its count.
        return replace(demand, after=replace(before, pool=after.pool))
    changes = fields.compare(before.pool, after.pool)
    if demand.reimages or any(each.effect is Effect.UPGRADE for each in changes):
        return replace(demand, extra=upgrade_surge(after))
    return demand


def _holding(demand: Demand, machines: int) -> Demand:
    """With the deallocated machines of the pool, which a copy of it does not get."""
    if demand.before is None:
        return demand
    after = demand.after if demand.copies else replace(demand.after, held=machines)
    return replace(demand, before=replace(demand.before, held=machines), after=after)
