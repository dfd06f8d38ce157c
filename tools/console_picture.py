"""Makes the README's picture: the console, on a simulated rollout that a gate has paused.

python -m tools.console_picture docs/console.png
"""

import asyncio
import sys
from contextlib import AsyncExitStack, aclosing
from pathlib import Path
from tempfile import TemporaryDirectory

from shared.settings import Settings
from tools.chromium import chromium
from tools.cli.client import Api, reason_header
from tools.cli.signin import Address, SignIn
from tools.console.server import listening
from tools.demo import gate
from tools.local.host import local_host
from tools.simulator import Simulator
from tools.simulator.kubernetes import Kubernetes, manifests
from tools.simulator.samples import APP

TIER = {"tier": "web"}
ERRORS = {
    "name": "errors",
    "prometheus": {"endpoint": gate.ENDPOINT, "query": gate.QUERY, "max": 0.25},
    "intervalSeconds": 1,
    "failures": 3,
}
CHANGE = {
    "properties": {"vmSize": gate.BAD_SIZE},
    "rollout": {"batchSoakSeconds": 3, "onFailure": "pause", "gates": [ERRORS]},
}


async def make(target: Path) -> None:
    simulator, kubernetes = Simulator(seconds=1, throttle=False), Kubernetes()
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        await enter(kubernetes.serve())
        cluster = simulator.aks.add_cluster("shop", nodes=kubernetes)
        cluster.add_pool("web", count=4, nodeLabels=TIER, availabilityZones=["1", "2"])
        app = manifests.deployment(APP, 8, node_selector=TIER)
        kubernetes.place(app, list(cluster.pools["web"].machines))
        settings = Settings(
            aks_url=await enter(simulator.serve()),
            poll_seconds=0.2,
            endpoints={gate.ENDPOINT: {"url": await enter(gate.error_ratio(kubernetes))}},
        )
        host = await enter(local_host(settings, Path(stack.enter_context(TemporaryDirectory()))))
        address = Address.of({"POOLWRIGHT_URL": host.url})
        api = await enter(aclosing(Api(address, SignIn(address))))
        why = reason_header("Move to larger nodes")
        id = await api.start("PATCH", f"{cluster.id}/agentPools/web", CHANGE, headers=why)

        page = await (await enter(chromium())).new_page(viewport={"width": 1280, "height": 1040})
        await page.goto(f"{await enter(listening(api, 0))}{str(id)[1:]}")
        await page.get_by_role("button", name="Resume").wait_for()
        await page.screenshot(path=target)


if __name__ == "__main__":
    (target,) = sys.argv[1:]
    asyncio.run(make(Path(target)))
