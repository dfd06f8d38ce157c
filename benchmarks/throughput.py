"""A burst of ARO HCP creates through `poolwright serve`, against the last release."""

import asyncio
import time
from dataclasses import dataclass

from benchmarks import contenders, hosts
from benchmarks.figures import Bar, Figure, ratio, require
from tests.support.client import eventually


@dataclass(frozen=True)
class Size:
    creates: int = 500
    clusters: int = 50
    at_a_time: int = 16
    rounds: int = 9  # One round's ratio varies by about as much as the guard allows.


@dataclass(frozen=True)
class Burst:
    per_second: float
    cpu_ms_each: float
    peak_mib: float


async def measure(size: Size) -> list[Figure]:
    ours, theirs = [], []
    for _ in range(size.rounds):
        ours.append(await burst(contenders.poolwright, size))
        theirs.append(await burst(contenders.released, size))
    our_rate, their_rate = ([run.per_second for run in side] for side in (ours, theirs))
    little = Bar("under", 150, every_time=True)
    return [
        Figure("Poolwright", our_rate, "operations/s"),
        Figure("The last release", their_rate, "operations/s"),
        ratio("Against the last release", our_rate, their_rate, Bar("at least", 0.9)),
        Figure("Poolwright's CPU for one operation", [run.cpu_ms_each for run in ours], "ms"),
        Figure(
            "The last release's CPU for one operation", [run.cpu_ms_each for run in theirs], "ms"
        ),
        Figure("Poolwright's peak memory", [run.peak_mib for run in ours], "MiB", little),
        Figure("The last release's peak memory", [run.peak_mib for run in theirs], "MiB"),
    ]


async def burst(start: contenders.Start, size: Size) -> Burst:
    """From the first request to the last success, on clusters that it has not met before."""
    async with contenders.warmed_up(start) as (contender, simulator):
        clusters = [simulator.aro.add_cluster(f"cluster{n}") for n in range(size.clusters)]
        names = [f"pool{number}" for number in range(size.creates)]
        unsent = enumerate(names)

        async def lane() -> None:
            for number, name in unsent:
                await contender.create(clusters[number % size.clusters], name)

        def created() -> int:
            return sum(len(cluster.created) for cluster in clusters)

        with hosts.resident_mib(contender.process) as memory:
            cpu_before, started = hosts.cpu_seconds(contender.process), time.time()
            await asyncio.gather(*(lane() for _ in range(size.at_a_time)))
            # Reading statuses would compete with the work, so that comes afterwards.
            await eventually(lambda: created() >= size.creates, contenders.PATIENCE_SECONDS)
            await contender.settle()
            cpu = hosts.cpu_seconds(contender.process) - cpu_before
        finished = max([await contender.succeeded_at(name) for name in names])
        require(created() == size.creates, f"{created()} pools were made, not {size.creates}")
    return Burst(size.creates / (finished - started), 1000 * cpu / size.creates, max(memory))
