"""Operations on healthy clusters while another hangs, or its subscription is throttled."""

import asyncio
import statistics
from dataclasses import dataclass
from typing import Any

from benchmarks import hosts
from benchmarks.figures import Bar, Figure, ratio, require
from tests.support.client import AksPools
from tests.support.world import running_world
from tools.simulator.faults import Fault

POLL_SECONDS = 0.25
TROUBLED = "/subscriptions/troubled/"
THROTTLED = {"error": {"code": "SubscriptionRequestsThrottled", "message": "Too many requests."}}
TROUBLES = {
    "A cluster hangs": Fault(path=TROUBLED, times=None, delay=3600),
    "A subscription is throttled": Fault(
        path=TROUBLED, times=None, status=429, headers={"Retry-After": "1"}, body=THROTTLED
    ),
}


@dataclass(frozen=True)
class Size:
    healthy: int = 20  # Clusters, in each of which a pool is scaled.
    stuck: int = 99  # Operations in the troubled cluster: one for each pool that AKS allows it.
    backend_seconds: float = 2
    rounds: int = 3


async def measure(size: Size) -> list[Figure]:
    faults = [None, *TROUBLES.values()]
    rounds = [[await _seconds(size, fault) for fault in faults] for _ in range(size.rounds)]
    alone, *beside = zip(*rounds, strict=True)
    figures = [Figure("An operation with no trouble anywhere", alone, "s")]
    for name, seconds in zip(TROUBLES, beside, strict=True):
        figures.append(ratio(f"{name}: operations elsewhere", seconds, alone, Bar("under", 1.1)))
    return figures


async def _seconds(size: Size, fault: Fault | None) -> float:
    """The mean, from acceptance to success."""
    with hosts.scratch() as data:
        async with running_world(data, poll_seconds=POLL_SECONDS, lease_seconds=60) as world:
            troubled = world.add_aks("troubled", subscription="troubled")
            healthy = [world.add_aks(f"c{n}") for n in range(size.healthy)]
            names = [f"p{number}" for number in range(size.stuck)]
            for pools, its_names in ((troubled, names), *((each, ["web"]) for each in healthy)):
                for name in its_names:
                    pools.add_existing(name, 1)
                await pools.names()
                pools.cluster.seconds = size.backend_seconds
            stuck = []
            if fault:
                world.simulator.inject(fault)
                stuck = await asyncio.gather(*(troubled.scale(name, 2) for name in names))
                await asyncio.sleep(4 * POLL_SECONDS)
            seconds = await asyncio.gather(*(_scale(each, size) for each in healthy))
            left: list[Any] = [await reply.operation() for reply in stuck]
            require(all("endTime" not in each for each in left), "the trouble held nothing up")
    return statistics.mean(seconds)


async def _scale(pools: AksPools, size: Size) -> float:
    reply = await pools.scale("web", 2)
    await asyncio.sleep(2 * size.backend_seconds)  # So that no status read competes with the work.
    operation = await reply.succeeds(120)
    return hosts.seconds_at(operation["endTime"]) - hosts.seconds_at(operation["startTime"])
