"""Advice for many clusters, against a tenth as many."""

import asyncio
import time
from dataclasses import dataclass

from benchmarks import hosts
from benchmarks.figures import Bar, Figure, ratio, require
from tests.support.advice import ask
from tests.support.world import running_world
from tools.simulator.sample_fleet import OLD_SIZE, with_fleet

POLL_SECONDS = 0.001  # On a simulator this lifts ARM's budget, which the bar leaves aside.
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 0.5


@dataclass(frozen=True)
class Size:
    clusters: int = 100
    rounds: int = 3


async def measure(size: Size) -> list[Figure]:
    counts = size.clusters, size.clusters // 10
    await _run(1)  # Imports and models, which would flatter the larger fleet.
    rounds = [[await _run(count) for count in counts] for _ in range(size.rounds)]
    figures = []
    for place, (label, unit) in enumerate((("Time", "ms"), ("Backend calls", ""))):
        many, few = ([each[side][place] for each in rounds] for side in (0, 1))
        figures += [
            Figure(f"{label} per cluster, of {counts[0]:,}", many, unit),
            ratio(f"{label} per cluster against {counts[1]:,}", many, few, Bar("at most", 1.3)),
        ]
    return figures


async def _run(count: int) -> tuple[float, float]:
    """From an empty store to the last entry, on the local host and over HTTP."""
    with hosts.scratch() as data:
        async with running_world(data) as world, with_fleet(world.simulator, count) as fleet:
            await world.start(
                kubeconfigs=fleet.kubeconfigs,
                prices_url=world.settings["aks_url"],
                poll_seconds=POLL_SECONDS,
                lease_seconds=60,
            )
            started, pause = time.perf_counter(), FIRST_PAUSE
            while not (page := (await ask(world.client, **{"$top": 1000})).body)["complete"]:
                await asyncio.sleep(pause)
                pause = min(1.1 * pause, LONGEST_PAUSE)
            seconds = time.perf_counter() - started
            old = sum(cluster.pools["web"].size.name == OLD_SIZE for cluster in fleet.clusters)
            advised = sum(entry["code"] == "SizeRetiring" for entry in page["value"])
            require(advised == old, f"{advised} of {old} old pools were advised")
            troubles = [each for each in page["warnings"] if each["code"] != "CapacityUnknown"]
            require(not troubles, f"not all was read: {troubles[:1]}")
            return 1000 * seconds / count, len(world.simulator.calls) / count
