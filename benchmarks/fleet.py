"""One change in place to a pool in each of many clusters, against a tenth as many."""

import asyncio
import statistics
import time
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

from benchmarks import hosts
from benchmarks.figures import Bar, Figure, ratio, require
from shared.fleet.inventory import READ_ON_THE_SPOT
from tests.simulation import virtual_time
from tests.simulation.deployment import Deployment
from tests.simulation.weather import Weather
from tests.support.client import TERMINAL
from tests.support.fleets import WEB, Rollout, inventory
from tests.support.world import running_world
from tools.simulator import Simulator
from tools.simulator.faults import Fault

PATH = "/fleetRollouts/bench"
STORE_CALLS = ("read", "all", "commit")
POLL_SECONDS = 0.1
TRIGGER_SECONDS = 0.25  # A feed's wake-up is two triggers, and so takes its whole `feedPollDelay`.


@dataclass(frozen=True)
class Size:
    clusters: int = 1000
    per_subscription: int = 100
    rounds: int = 2


@dataclass(frozen=True)
class Run:
    ms: float
    store_calls: float
    backend_calls: float
    document_bytes: int
    first_page_ms: float


async def measure(size: Size) -> list[Figure]:
    counts = size.clusters, size.clusters // 10
    rounds = [[await _on_sqlite(count, size) for count in counts] for _ in range(size.rounds)]
    large, small = ([each[side] for each in rounds] for side in (0, 1))
    figures = []
    for label, member, unit in (
        ("Time", "ms", "ms"),
        ("Store calls", "store_calls", ""),
        ("Backend calls", "backend_calls", ""),
    ):
        many, few = ([getattr(run, member) for run in runs] for runs in (large, small))
        figures += [
            Figure(f"{label} per target, of {counts[0]:,}", many, unit),
            ratio(f"{label} per target against {counts[1]:,}", many, few, Bar("at most", 1.3)),
        ]
    # A virtual clock needs an event loop of its own, and so a thread.
    refused, minutes, _ = await asyncio.to_thread(virtual_time.run, _paced(counts[0], size, 50))
    *_, gaps = await asyncio.to_thread(virtual_time.run, _paced(counts[1], size, 1))
    return [
        *figures,
        Figure("The fleet rollout's document", [run.document_bytes for run in large], "bytes"),
        Figure("Inventory's first page, backends silent", [r.first_page_ms for r in large], "ms"),
        Figure("From a free place to the next start", gaps, "polls", Bar("at most", 1, True)),
        Figure("Calls that AKS throttled", [refused], bar=Bar("at most", 0, True)),
        Figure("Under AKS's throttles, 50 at once", [minutes], "virtual minutes"),
    ]


def _add_clusters(simulator: Simulator, count: int, size: Size) -> None:
    for number in range(count):
        subscription = f"subscription{number % max(1, count // size.per_subscription)}"
        simulator.aks.add_cluster(f"c{number:04}", subscription=subscription).add_pool(
            "web", count=1
        )


def _body(at_once: int) -> dict[str, Any]:
    waves = [{"name": "all", "maxConcurrent": at_once}]
    return {"select": WEB, "change": {"properties": {"nodeLabels": {"a": "b"}}}, "waves": waves}


def _require_changed_once(simulator: Simulator, count: int) -> None:
    changed = sum("nodeLabels" in c.pools["web"].fields for c in simulator.aks.clusters.values())
    writes = len(simulator.writes())
    require(changed == writes == count, f"{writes} writes changed {changed} pools of {count}")


async def _on_sqlite(count: int, size: Size) -> Run:
    """From the request to the end, on the local host and over HTTP."""
    with hosts.scratch() as data:
        async with running_world(data, poll_seconds=POLL_SECONDS, lease_seconds=60) as world:
            _add_clusters(world.simulator, count, size)
            store, calls = world.host.app.services.store, Counter[str]()
            for name in STORE_CALLS:
                setattr(store, name, _counted(getattr(store, name), calls))
            started = time.perf_counter()
            fleet = await Rollout(world.client, "bench").start(_body(10))
            while (shown := await fleet.get())["status"] not in TERMINAL:
                await asyncio.sleep(POLL_SECONDS * 2)
            seconds, store_calls = time.perf_counter() - started, calls.total()
            backend_calls = len(world.simulator.calls)
            require(shown["status"] == "Succeeded", f"it ended as {shown['status']}")
            _require_changed_once(world.simulator, count)
            query = "SELECT length(body) FROM documents WHERE id = 'fleet'"
            (length,) = store.database.reader.execute(query).fetchone()
            ms = 1000 * seconds / count
            return Run(
                ms,
                store_calls / count,
                backend_calls / count,
                length,
                await _first_page_ms(world, count),
            )


def _counted(method: Any, calls: Counter[str]) -> Any:
    def count(*given: Any) -> Any:
        calls[method.__name__] += 1
        return method(*given)

    return count


async def _first_page_ms(world: Any, count: int) -> float:
    """Of many clusters, any request to a backend would take longer than the whole benchmark."""
    store, samples = world.host.app.services.store, []
    await inventory(world.client)
    while await store.due(world.clock() + timedelta(hours=1), 1):
        await asyncio.sleep(POLL_SECONDS)
    if count > READ_ON_THE_SPOT:
        world.simulator.inject(Fault(delay=3600, times=None))
        world.skip(hours=1)
    for _ in range(5):
        started = time.perf_counter()
        page = (await inventory(world.client)).body
        samples.append(1000 * (time.perf_counter() - started))
        rows = [row for row in page["value"] if row["observedAt"]]
        require(len(rows) == min(100, 2 * count), "the first page lacks rows, or their age")
    return statistics.median(samples)


class _SlowTriggers(Weather):
    def deliveries(self) -> list[float]:
        return [TRIGGER_SECONDS]


async def _paced(count: int, size: Size, at_once: int) -> tuple[int, float, list[float]]:
    """At the deployed pace, on three instances. The gaps mean something only one at a time."""
    simulator = Simulator(seconds=60, throttle=True, clock=virtual_time.epoch)
    _add_clusters(simulator, count, size)
    deployment = Deployment(simulator, weather=_SlowTriggers())
    deployment.start()
    while (reply := await deployment.send("PUT", PATH, _body(at_once))).status == 429:
        await asyncio.sleep(int(reply.headers["retry-after"]))
    require(reply.status == 201, f"the request was answered with {reply.body}")

    def has_ended() -> bool:
        return bool(deployment.database.find(PATH.lower(), "fleet").body["endTime"])

    require(await deployment.until(has_ended, 200 * count), "it did not end")
    _require_changed_once(simulator, count)
    times = [
        [datetime.fromisoformat(operation[end]) for end in ("startTime", "endTime")]
        for operation in deployment.operations()
    ]
    gaps = [
        (start - end).total_seconds() / deployment.settings.pace.poll_seconds
        for (_, end), (start, _) in pairwise(times)
    ]
    return sum(call.status == 429 for call in simulator.calls), virtual_time.seconds() / 60, gaps
