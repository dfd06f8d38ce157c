"""What one simple operation costs the store and the backend, and what each further poll adds."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from benchmarks import hosts
from benchmarks.figures import Bar, Figure, require
from shared.domain.coordination import Pulse
from shared.domain.documents import Document
from shared.domain.operation.document import Operation
from shared.engine.services import Services
from shared.engine.step import Step
from shared.settings import Settings
from tests.support.client import Pools, Reply, eventually
from tests.support.world import World, running_world

QUICK_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Size:
    pools: int = 4  # Each is created, scaled and deleted. Together they use up ARM's burst.
    polls: int = 30


@dataclass(frozen=True)
class Cost:
    store_writes: float
    backend_writes: float
    backend_reads: float


class Meter:
    """Counts every batch that is sent to the store, but for the timer's own pulse."""

    def __init__(self, world: Any) -> None:
        self.batches = 0
        self.announced = 0
        self.steps: list[Cost] = []  # The totals as each step began.
        self._world = world
        store = world.host.app.services.store
        self._commit, store.commit = store.commit, self._counted

    def totals(self) -> Cost:
        simulator = self._world.simulator
        writes = len(simulator.writes())  # Asking for a kubeconfig is a POST, and a read.
        return Cost(self.batches, writes, len(simulator.calls) - writes)

    async def cost_of(self, request: Callable[[], Awaitable[Reply]]) -> Cost:
        before, announced = self.totals(), self.announced
        reply = await request()
        await eventually(lambda: self.announced > announced)
        await reply.succeeds()
        return _between(before, self.totals())

    async def _counted(self, puts: Sequence[Document], removes: Sequence[Document] = ()) -> None:
        self.batches += not any(isinstance(document, Pulse) for document in puts)
        await self._commit(puts, removes)
        for operation in (document for document in puts if isinstance(document, Operation)):
            self.announced += operation.status.is_terminal and operation.due_at is None

    def watching_steps(self) -> AbstractContextManager[object]:
        claim = Step.claim

        async def noted(services: Services, operation: Operation) -> Step | None:
            self.steps.append(self.totals())
            return await claim(services, operation)

        return patch.object(Step, "claim", noted)


async def measure(size: Size) -> list[Figure]:
    figures = []
    for title, add in (("AKS", World.add_aks), ("ARO HCP", World.add_aro)):
        costs, poll = await _operations(add, size), await _further_poll(add, size)
        # Now and then, a poll on AKS also borrows more calls from ARM's shared budget.
        polling = Bar("at most", 2 if title == "AKS" else 1, every_time=True)
        require(all(cost.backend_writes for cost in costs), "an operation wrote nothing")
        seven, one = Bar("at most", 7, every_time=True), Bar("at most", 1, every_time=True)
        figures += [
            Figure(f"{title}: store writes", [cost.store_writes for cost in costs], bar=seven),
            Figure(f"{title}: backend writes", [cost.backend_writes for cost in costs], bar=one),
            Figure(f"{title}: backend reads", [cost.backend_reads for cost in costs]),
            Figure(
                f"{title}: store writes of a further poll",
                [p.store_writes for p in poll],
                bar=polling,
            ),
            Figure(f"{title}: backend reads of a further poll", [p.backend_reads for p in poll]),
        ]
    return figures


async def _operations(add: Callable[[World, str], Pools], size: Size) -> list[Cost]:
    defaults = {
        name: Settings.model_fields[name].default for name in ("poll_seconds", "lease_seconds")
    }
    with hosts.scratch() as data:
        async with running_world(data, **defaults) as world:
            pools, meter = add(world, "shop"), Meter(world)
            await pools.names()  # Meeting a cluster is paid for once, not by each operation.
            return [cost for n in range(size.pools) for cost in await _life(meter, pools, f"p{n}")]


async def _life(meter: Meter, pools: Pools, name: str) -> list[Cost]:
    return [
        await meter.cost_of(lambda: pools.create(name)),
        await meter.cost_of(lambda: pools.scale(name, 3)),
        await meter.cost_of(lambda: pools.delete(name)),
    ]


async def _further_poll(add: Callable[[World, str], Pools], size: Size) -> list[Cost]:
    with hosts.scratch() as data:
        async with running_world(data, poll_seconds=QUICK_POLL_SECONDS) as world:
            pools, meter = add(world, "shop"), Meter(world)
            pools.cluster.hold()
            with meter.watching_steps():
                reply = await pools.create("web")
                await eventually(lambda: len(meter.steps) >= size.polls + 2, 120)
            pools.cluster.release()
            await reply.succeeds()
            require(len(world.simulator.writes()) == 1, "a poll wrote to the backend")
    return [_between(*meter.steps[n : n + 2]) for n in range(1, size.polls + 1)]


def _between(before: Cost, after: Cost) -> Cost:
    return Cost(
        after.store_writes - before.store_writes,
        after.backend_writes - before.backend_writes,
        after.backend_reads - before.backend_reads,
    )
