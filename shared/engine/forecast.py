"""Asking a provider whether the cloud will grant a change, for each way in which a pool grows.

A forecast can be wrong, so its blockers can be accepted, and they never hold up a size increase or
a way back.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shared.domain.model import Json
from shared.domain.pool.backend import Effect, Size
from shared.domain.pool.capacity import Demand, Forecast, Share
from shared.domain.rollout.consent import split_accepted
from shared.providers.protocol import Cluster, Provider, Question


@dataclass(frozen=True, slots=True)
class Forecasts:
    provider: Provider
    cluster: Cluster
    name: str  # The backend pool's.
    accept: Sequence[str] = ()
    is_plan: bool = False
    is_undo: bool = False  # A fleet's way back, which may be any kind of write.

    async def write(self, before: Json | None, after: Json) -> Forecast:
        """A create, or a change in place."""
        rules = self.provider.rules
        if before is None:
            return await self._ask(Demand(None, self._share(after)))
        only_resizes = all(each.effect is Effect.RESIZE for each in rules.compare(before, after))
        is_increase = only_resizes and rules.size_of(after).exceeds(rules.size_of(before))
        demand = Demand(self._share(before), self._share(after))
        return await self._ask(demand, only_warns=is_increase)

    async def replacement(
        self, before: Json, after: Json, size: Size, *, surge: int, copies: int
    ) -> Forecast:
        return await self._ask(Demand(self._share(before), Share.of(after, size), surge, copies))

    async def surge(self, pool: Json, nodes: int) -> Forecast:
        """Machines on top of the pool's own, with its autoscaler stopped."""
        return await self._ask(Demand(self._share(pool), self._share(pool), nodes, retakes=True))

    async def new_image(self, pool: Json) -> Forecast:
        """The backend's own upgrade to the newest node image."""
        return await self._ask(Demand(self._share(pool), self._share(pool), reimages=True))

    async def way_back(self, retained: Json, size: Size) -> Forecast:
        """A retained revision grows to this count. Its cost is not the pool's, so it has none.

        Its autoscaler takes the room that the other's gives up.
        """
        demand = Demand(self._share(retained), Share.of(retained, Size(count=size.count)))
        return replace(await self._ask(demand, only_warns=True), cost=None)

    def _share(self, pool: Json) -> Share:
        return Share.of(pool, self.provider.rules.size_of(pool))

    async def _ask(self, demand: Demand, *, only_warns: bool = False) -> Forecast:
        question = Question(self.cluster, self.name, demand, self.is_plan)
        found = await self.provider.checks.forecast(question)
        blockers, waived = split_accepted(self.accept, found.blockers)
        if only_warns or self.is_undo:
            blockers, waived = [], blockers + waived
        return replace(found, blockers=blockers, warnings=waived + found.warnings)
