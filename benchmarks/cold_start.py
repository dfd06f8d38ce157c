"""Each function's first answer in a fresh process, against a bare one with the same Azure SDKs.

One create passes through all four, on the Azure adapters and stand-ins on loopback: `api` accepts
it, `dispatch` queues it, `advance` carries it out, `poll` finds its announcement overdue, and
`advance` archives and sends that.
"""

import asyncio
import json
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from benchmarks import hosts
from benchmarks.figures import Bar, Figure, ratio, require
from shared.domain.model import Json
from tests.support.amqp import amqp_peer, body_of
from tests.support.azure_world import EVERYTHING
from tests.support.azurite import azurite
from tests.support.client import API_VERSION, AksPools
from tests.support.cosmos import CosmosDouble
from tests.support.issuer import Issuer
from tests.support.programs import ROOT

# The stand-ins need no credential. Deployed, every function imports this, so both sides do here.
IDENTITY = "azure.identity.aio"
COMMON = (IDENTITY, "azure.cosmos.aio", "aiohttp")
SDKS = {
    "api": COMMON,
    "dispatch": (*COMMON, "azure.servicebus.aio"),
    "advance": COMMON,
    "poll": (*COMMON, "azure.servicebus.aio"),
    "advance, announcing": (*COMMON, "azure.servicebus.aio", "azure.storage.blob.aio"),
}


@dataclass(frozen=True)
class Size:
    rounds: int = 5
    warm_ups: int = 1  # So that both sides find their files cached and compiled.


@dataclass
class Starter:
    settings: dict[str, str]
    ours: defaultdict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))
    bare: defaultdict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))

    @asynccontextmanager
    async def cold(self, function: str, payload: object = None) -> AsyncIterator[Json]:
        """Time both sides. The real function's process lives until the block ends."""
        order = {"function": function.partition(",")[0], "payload": payload}
        async with self._process(order | {"bare": True, "imports": SDKS[function]}) as bare:
            self.bare[function].append(bare)
        async with self._process(order | {"bare": False, "imports": [IDENTITY]}) as ours:
            self.ours[function].append(ours)
            theirs, mine = ({name.split(".")[1] for name in s["loaded"]} for s in (bare, ours))
            require(theirs == mine, f"{function}: only one side imports {theirs ^ mine}")
            yield ours

    async def advance_untimed(self, message: str) -> None:
        order = {"function": "advance", "payload": message, "bare": False, "imports": []}
        async with self._process(order):
            pass

    def figures(self, function: str, rounds: int) -> list[Figure]:
        sides = self.ours[function][-rounds:], self.bare[function][-rounds:]
        ours, bare = ([run["ms"] for run in side] for side in sides)
        our_cpu, bare_cpu = ([run["cpu"] for run in side] for side in sides)
        return [
            Figure(function, ours, "ms"),
            ratio(f"{function} against a bare function", ours, bare, Bar("at most", 2)),
            ratio(f"{function} against a bare function, in CPU time", our_cpu, bare_cpu),
        ]

    @asynccontextmanager
    async def _process(self, order: Json) -> AsyncIterator[Json]:
        started = time.perf_counter()
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "benchmarks.cold_function"),
            cwd=ROOT,
            env=self.settings,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
        )
        try:
            assert process.stdin
            assert process.stdout
            process.stdin.write(json.dumps(order).encode() + b"\n")
            line = await process.stdout.readline()
            milliseconds = 1000 * (time.perf_counter() - started)
            require(line, f"{order['function']} gave no answer")
            yield json.loads(line) | {"ms": milliseconds}
        finally:
            if process.returncode is None:
                process.kill()
            await process.wait()


async def measure(size: Size) -> list[Figure]:
    simulator, creates = hosts.instant_backend(), size.warm_ups + size.rounds
    cluster = simulator.aks.add_cluster("shop")
    async with (
        simulator.serve() as backend,
        CosmosDouble().serve() as cosmos,
        Issuer().serve() as issuer,
        amqp_peer() as bus,
        azurite() as blobs,
    ):
        starter = Starter(
            issuer.environment([EVERYTHING])
            | {
                "POOLWRIGHT_COSMOS": cosmos.connection_string,
                "POOLWRIGHT_SERVICE_BUS": bus.connection_string,
                "POOLWRIGHT_ARCHIVE": blobs.connection_string,
                "POOLWRIGHT_AKS_URL": backend,
                "POOLWRIGHT_POLL_SECONDS": "1",
                "POOLWRIGHT_BACKEND_TOKEN": "backend",  # So that no Azure credential is made.
            }
        )

        def all_succeeded() -> bool:
            operations = [item for item in cosmos.documents if item["type"] == "operation"]
            return all(operation["status"] == "Succeeded" for operation in operations)

        for number in range(creates):
            request = _create(f"{cluster.id}/agentPools/pool{number}", issuer.token())
            async with starter.cold("api", request) as answer:
                require(answer["status"] == 201, f"api answered {answer['status']}")
            due = [item for item in cosmos.documents if item.get("dueAt")]
            async with starter.cold("dispatch", due):
                message, _ = await _message_for(bus, due[0]["id"])
            async with starter.cold("advance", message):
                require(all_succeeded(), "advance did not finish the create")
            await asyncio.sleep(1)  # Until then, the timer leaves it to the feed.
            async with starter.cold("poll"):
                message, probes = await _message_for(bus, due[0]["id"])
            for probe in probes:  # Left unanswered, it would make the timer take the steps itself.
                await starter.advance_untimed(probe)
            async with starter.cold("advance, announcing", message):
                require(len(await bus.events()) == 1, "advance announced nothing")
        require(len(await blobs.archived()) == creates, "an operation was not archived")
        require(len(simulator.writes()) == len(cluster.created) == creates, "not one write each")

    return [figure for name in SDKS for figure in starter.figures(name, size.rounds)]


async def _message_for(bus: Any, operation: str) -> tuple[str, list[str]]:
    """And the others: the timer may send its probe too."""
    bodies: list[str] = []
    async with asyncio.timeout(30):
        while not (found := [body for body in bodies if operation in body]):
            bodies += [body_of(message).decode() for message in await bus.receive()]
    return found[0], [body for body in bodies if body not in found]


def _create(pool: str, token: str) -> Json:
    return {
        "method": "PUT",
        "url": f"https://poolwright.example{pool}?api-version={API_VERSION}",
        "headers": {
            "host": "poolwright.example",
            "authorization": f"Bearer {token}",
            "content-type": "application/json",
        },
        "body": json.dumps({"properties": AksPools.required | {"count": 1}}),
    }
