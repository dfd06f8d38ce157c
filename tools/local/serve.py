"""What `poolwright serve` and `poolwright simulate` run until they are stopped."""

import asyncio
import gc
import json
import logging
import secrets
import sys
from contextlib import AsyncExitStack
from logging.handlers import MemoryHandler
from pathlib import Path
from urllib.parse import urlsplit

from shared.credentials import azure_cli_identity
from shared.engine.logs import log, logger
from shared.loopback import is_loopback
from shared.settings import Broken, Settings
from tools.local import token_file
from tools.local.data_folder import Backends, claimed, forget_pools
from tools.local.host import local_host

LOG_EVERY_SECONDS, MOST_HELD_RECORDS = 0.05, 200


def new_event_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":  # uvloop has no build for it.
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


async def serve_forever(port: int, data: Path, *, azure: bool, fleet: int | None = None) -> None:
    settings = Settings()
    for value in (settings.aks_url, settings.poll_seconds, settings.lease_seconds):
        if isinstance(value, Broken):  # Someone is at the terminal to correct how the host runs.
            raise value
    _log_to_stdout()
    async with AsyncExitStack() as stack:
        for handler in logging.root.handlers:
            stack.callback(handler.flush)  # Ahead of any error that ends the command.
        backends = _backends(settings, azure=azure)
        if fleet and backends is not Backends.SIMULATOR:
            raise Broken(
                "--fleet", "simulates clusters, so it cannot go with --azure or a backend's URL"
            )
        stack.enter_context(claimed(data, backends))
        identity = azure_cli_identity() if azure else None
        simulated: list[str] = []
        if backends is Backends.SIMULATOR:
            settings, simulated = await _start_simulator(stack, settings, fleet)
        token = secrets.token_urlsafe(32) if azure or _is_remote(settings) else None
        host = await stack.enter_async_context(
            local_host(settings, data, port, identity=identity, token=token)
        )
        if token:
            path = stack.enter_context(token_file.published(token, urlsplit(host.url).port or 80))
            log("token", f"Requests need the bearer token in {path}.", file=str(path))
        for cluster_id in simulated:
            await forget_pools(host.app.services, cluster_id)
        _ = host.app.api  # So that the first request does not pay for it.
        gc.freeze()  # What start-up made lives for good, and need not be scanned again.
        log("listening", f"Poolwright is at {host.url}, with its data in {data}.", url=host.url)
        await asyncio.Event().wait()


async def simulate_forever(port: int, seconds: float, *, throttle: bool) -> None:
    from tools.simulator import Simulator
    from tools.simulator.samples import with_samples

    simulator = Simulator(seconds=seconds, throttle=throttle)
    async with with_samples(simulator) as samples, simulator.serve(port) as url:
        _log_to_stdout()
        log("listening", f"The simulator is at {url}.", url=url, clusters=samples.cluster_ids)
        await asyncio.Event().wait()


def _backends(settings: Settings, *, azure: bool) -> Backends:
    if azure:
        return Backends.AZURE
    return Backends.URLS if settings.aks_url or settings.cluster_service_url else Backends.SIMULATOR


def _is_remote(settings: Settings) -> bool:
    """A backend that is set by its URL may be as real as Azure."""
    urls = (url for url in (settings.aks_url, settings.cluster_service_url) if isinstance(url, str))
    return not all(is_loopback(urlsplit(url).hostname) for url in urls)


async def _start_simulator(
    stack: AsyncExitStack, settings: Settings, fleet: int | None
) -> tuple[Settings, list[str]]:
    """Returns the settings that point at it, and the ids of its clusters."""
    from tools.simulator import Simulator
    from tools.simulator.sample_fleet import SampleFleet, with_fleet
    from tools.simulator.samples import Samples, with_samples

    simulator = Simulator(throttle_speed=settings.pace.speed)
    samples: Samples | SampleFleet
    if fleet:
        samples = await stack.enter_async_context(with_fleet(simulator, fleet))
    else:
        samples = await stack.enter_async_context(with_samples(simulator))
    url = await stack.enter_async_context(simulator.serve())
    ids = samples.cluster_ids
    what = f"a fleet of {fleet}" if fleet else " and ".join(ids)
    log("simulating", f"Simulating {what}.", simulator=url, clusters=ids)
    given = settings.kubeconfigs
    kubeconfigs = given if isinstance(given, Broken) else samples.kubeconfigs | given
    backends = {"aks_url": url, "cluster_service_url": url, "kubeconfigs": kubeconfigs}
    backends |= {} if settings.prices_url else {"prices_url": url}
    return settings.model_copy(update=backends), list(ids)


def _log_to_stdout() -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(LogFormat(for_people=sys.stdout.isatty()))
    logging.basicConfig(level=logging.WARNING, handlers=[BatchedLog(handler)], force=True)
    logging.captureWarnings(True)
    logger.setLevel(logging.INFO)


class BatchedLog(MemoryHandler):
    """Keeps the terminal out of a request's way. A warning goes at once, with all before it."""

    def __init__(self, target: logging.Handler) -> None:
        super().__init__(MOST_HELD_RECORDS, logging.WARNING, target)
        self._loop = asyncio.get_running_loop()

    def emit(self, record: logging.LogRecord) -> None:
        super().emit(record)
        if len(self.buffer) == 1 and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._loop.call_later, LOG_EVERY_SECONDS, self.flush)


class LogFormat(logging.Formatter):
    """One line of JSON per record, or a short line for a person at a terminal."""

    def __init__(self, *, for_people: bool) -> None:
        super().__init__(datefmt="%H:%M:%S")
        self._for_people = for_people

    def format(self, record: logging.LogRecord) -> str:
        line = super().format(record)
        if record.name != logger.name:
            line = json.dumps({"event": record.name, "level": record.levelname, "message": line})
        if not self._for_people:
            return line
        fields = json.loads(line)
        words = [self.formatTime(record, self.datefmt)]
        if "kind" in fields:
            name = fields["resource"].rpartition("/")[2]
            words += [fields["operationId"][:8], fields["kind"], f"{name}:"]
        text = " ".join([*words, fields["message"]])
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
