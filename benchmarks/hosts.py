"""`poolwright serve` as a process of its own, and what a process costs."""

import tempfile
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import psutil

from benchmarks.figures import require
from tests.support.client import Client
from tests.support.process import running
from tests.support.programs import ROOT, TOOLS
from tools.simulator import Simulator

SAMPLE_SECONDS = 0.05


@dataclass(frozen=True)
class Served:
    client: Client
    process: psutil.Process
    data: Path


def instant_backend() -> Simulator:
    return Simulator(seconds=0, throttle=False)


@contextmanager
def scratch() -> Iterator[Path]:
    """Beside the code, since the system's temporary folder may be memory, where syncs are free."""
    TOOLS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=TOOLS) as folder:
        yield Path(folder)


@asynccontextmanager
async def poolwright(backend: str, code: Path = ROOT) -> AsyncIterator[Served]:
    """With the default poll and lease, an empty store, and its log on."""
    with scratch() as data:
        serve = running(
            "serve", "--data", data, code=code, aks_url=backend, cluster_service_url=backend
        )
        async with serve as host, aclosing(Client(host.url)) as client:
            yield Served(client, psutil.Process(host.pid), data)
            require(not host.records("fault"), f"Poolwright logged {host.records('fault')[:1]}")


def seconds_at(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


@contextmanager
def resident_mib(process: psutil.Process) -> Iterator[list[float]]:
    """Samples from a thread, since the simulator can hold up this process's event loop."""
    samples: list[float] = []
    stop = threading.Event()

    def sample() -> None:
        while True:
            is_last = stop.wait(SAMPLE_SECONDS)
            samples.append(process.memory_info().rss / 2**20)
            if is_last:
                return

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        stop.set()
        sampler.join()
