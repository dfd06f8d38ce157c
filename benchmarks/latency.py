"""One request on an idle host until the backend sees the write, against the last release."""

import asyncio
import statistics
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass

from benchmarks import contenders
from benchmarks.figures import Bar, Figure, ratio

IDLE_SECONDS = 0.06


@dataclass(frozen=True)
class Size:
    requests: int = 30
    rounds: int = 3


async def measure(size: Size) -> list[Figure]:
    sides = contenders.poolwright, contenders.released
    rounds = [await delays_ms(size, *sides) for _ in range(size.rounds)]
    ours, theirs = ([statistics.median(each[side]) for each in rounds] for side in (0, 1))
    return [
        Figure("Poolwright", ours, "ms"),
        Figure("The last release", theirs, "ms"),
        ratio("Against the last release", ours, theirs, Bar("at most", 1.1)),
    ]


async def delays_ms(size: Size, *starts: contenders.Start) -> list[list[float]]:
    """The sides take turns, request by request. A write can beat its request's answer home."""
    delays: list[list[float]] = [[] for _ in starts]
    async with AsyncExitStack() as stack:
        sides = [await stack.enter_async_context(contenders.warmed_up(each)) for each in starts]
        clusters = [simulator.aro.add_cluster("idle") for _, simulator in sides]
        for name in (f"pool{number}" for number in range(size.requests)):
            for (contender, simulator), cluster, found in zip(sides, clusters, delays, strict=True):
                sent_at = time.time()
                await contender.create(cluster, name)
                await asyncio.sleep(IDLE_SECONDS)  # So that no status read competes with the write.
                await contender.succeeded_at(name)
                found.append(1000 * (simulator.writes(cluster)[-1].time - sent_at))
                await asyncio.sleep(IDLE_SECONDS / 4)
    return delays
