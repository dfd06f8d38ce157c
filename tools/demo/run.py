"""`poolwright demo`: starts everything in a temporary folder, gives the tour, and cleans up."""

import asyncio
import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from azure.core.exceptions import AzureError
from azure.mgmt.containerservice.aio import ContainerServiceClient
from azure.mgmt.redhatopenshifthcp.aio import RedHatOpenShiftHcpMgmtClient

from shared.engine.logs import logger
from shared.settings import Settings
from tools.demo import clients, gate, lives
from tools.demo.replacement import replace_and_roll_back
from tools.demo.screen import Screen, WrongOutcome
from tools.local.host import local_host
from tools.simulator import Simulator
from tools.simulator.samples import Samples, with_samples

BACKEND_SECONDS = 1
POLL_SECONDS = 0.1
PATIENCE_SECONDS = 150


async def run() -> None:
    # Whatever the shell is set up for, the demo touches only its own simulator.
    for name in [name for name in os.environ if name.upper().startswith("POOLWRIGHT_")]:
        del os.environ[name]
    # The tour tells of each operation's end itself, and one of them is meant to fail.
    logger.addFilter(lambda record: json.loads(record.getMessage())["event"] != "finished")
    simulator = Simulator(seconds=BACKEND_SECONDS, throttle=False)
    async with with_samples(simulator) as samples:
        complaint = await tour(simulator, samples)
    if complaint:
        sys.exit(f"The demo went wrong. {complaint}")


async def tour(simulator: Simulator, samples: Samples) -> str | None:
    """What went wrong, if anything did."""
    with TemporaryDirectory(prefix="poolwright-demo-") as data:
        async with simulator.serve() as backend, gate.error_ratio(samples.shop_kubernetes) as url:
            settings = Settings(
                aks_url=backend,
                cluster_service_url=backend,
                poll_seconds=POLL_SECONDS,
                endpoints={gate.ENDPOINT: {"url": url}},
            )
            async with local_host(settings, Path(data), tick_seconds=POLL_SECONDS) as host:
                try:
                    await asyncio.wait_for(_show(host.url, samples), PATIENCE_SECONDS)
                except (WrongOutcome, AzureError) as error:
                    return str(error)
                except TimeoutError:
                    return f"It had not ended after {PATIENCE_SECONDS} seconds."
    return None


async def _show(url: str, samples: Samples) -> None:
    screen = Screen()
    screen.say(
        f"Poolwright's functions are running at {url}. AKS, the Cluster Service and Kubernetes "
        f"are simulated, and take {BACKEND_SECONDS} s for what really takes minutes. The clients "
        "are Microsoft's own SDKs. Nothing reaches Azure."
    )
    async with (
        ContainerServiceClient(**clients.options(url)) as aks,
        RedHatOpenShiftHcpMgmtClient(**clients.options(url)) as aro,
    ):
        await lives.on_aks(screen, aks, samples.shop)
        await lives.on_aro(screen, aro, samples.bank)
        await replace_and_roll_back(screen, aks, samples.shop, samples.shop_kubernetes)
        await gate.catch_a_bad_change(screen, aks, samples.shop, samples.shop_kubernetes)
    screen.step("Every check passed. To try it yourself: poolwright serve")
