"""This checkout and the last release, each creating ARO HCP pools in the same simulator."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from benchmarks import hosts
from benchmarks.figures import require
from tests.support.client import AroPools, Reply, eventually
from tests.support.programs import ROOT, installed
from tools.simulator import Simulator
from tools.simulator.aro.cluster import AroCluster

RELEASE = "484b792dba52f6cd120cea6811dde435f511f02b"
WARM_UP = 20
PATIENCE_SECONDS = 120


class Contender:
    def __init__(self, served: hosts.Served) -> None:
        self.process = served.process
        self._served = served
        self._replies: dict[str, Reply] = {}

    async def create(self, cluster: AroCluster, name: str) -> None:
        reply = self._replies[name] = await AroPools(self._served.client, cluster).create(name)
        require(reply.status == 201, f"Poolwright answered {reply.status}")

    async def succeeded_at(self, name: str) -> float:
        operation = await self._replies[name].succeeds(PATIENCE_SECONDS)
        return hosts.seconds_at(operation["endTime"])

    async def settle(self) -> None:
        data, count = self._served.data, len(self._replies)
        file = data / "announcements.jsonl"

        def all_announced() -> bool:
            lines = file.read_bytes().splitlines() if file.exists() else []
            return len(set(lines)) >= count  # An announcement may come twice.

        await eventually(all_announced, PATIENCE_SECONDS)
        archived = len(list(data.glob("archive/**/*.json")))
        require(archived == count, f"{archived} of {count} operations were archived")


Start = Callable[[str], AbstractAsyncContextManager[Contender]]


@asynccontextmanager
async def poolwright(backend: str) -> AsyncIterator[Contender]:
    async with hosts.poolwright(backend) as served:
        yield Contender(served)


@asynccontextmanager
async def released(backend: str) -> AsyncIterator[Contender]:
    """From git's history, on this checkout's libraries."""
    code = installed(
        "released",
        lambda folder: [
            ["git", "clone", "--quiet", "--shared", "--no-checkout", ROOT, folder],
            ["git", "-C", folder, "checkout", "--quiet", RELEASE],
        ],
    )
    async with hosts.poolwright(backend, code) as served:
        yield Contender(served)


@asynccontextmanager
async def warmed_up(start: Start) -> AsyncIterator[tuple[Contender, Simulator]]:
    """A fresh contender and backend. At the end, each pool must have been written just once."""
    simulator = hosts.instant_backend()
    async with simulator.serve() as backend, start(backend) as contender:
        cluster = simulator.aro.add_cluster("warm-up")
        for number in range(WARM_UP):
            await contender.create(cluster, f"warm{number}")
        for number in range(WARM_UP):
            await contender.succeeded_at(f"warm{number}")
        await contender.settle()
        yield contender, simulator
    sent = Counter(call.body["id"] for call in simulator.writes())
    made = Counter(name for each in simulator.aro.clusters.values() for name in each.created)
    require(sent == made, f"{sent.total()} backend writes made {made.total()} pools")
