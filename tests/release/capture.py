"""Makes a release's fixtures: `python -m tests.release.capture tests/release/format_N`.

It plays the scenes, and saves the database, its documents, the pools that the backends had, and the
format's fixed words. Fixtures of a released format are never made again.
"""

import asyncio
import json
import sqlite3
import sys
import tempfile
from contextlib import AsyncExitStack, closing
from pathlib import Path

from shared.domain.model import timestamp
from tests.gates.endpoints import Endpoints
from tests.release.backends import NOTIFY, describe, with_app
from tests.release.scenes import SCENES
from tests.release.stored_words import stored_words
from tests.support.client import eventually
from tests.support.shop import TIER, Shop
from tests.support.world import running_world
from tools.local.host import DATABASE
from tools.simulator import Fault


async def capture(folder, data):
    async with running_world(data) as world, AsyncExitStack() as stack:
        endpoints = await stack.enter_async_context(Endpoints(world.clock).serve())
        endpoints.answers["bus"] = 503
        await world.start(endpoints=endpoints.setting, notify=NOTIFY)
        bank = world.add_aro("bank")
        await (await bank.create("workers", 2)).succeeds()
        tags = {"tags": {"team": "bank"}}  # The Cluster Service cannot hold these, so we do.
        await (await world.client.send("PATCH", bank.path("workers"), tags)).succeeds()

        async def is_advised():
            return (await world.client.get("/advice")).body["complete"]

        await eventually(is_advised)
        world.simulator.down = True
        await (await bank.scale("workers", 3)).waits_for("BackendUnavailable")
        world.simulator.inject(Fault(path="/api/", times=None, status=503))
        world.simulator.down = False

        clusters = []
        for scene in SCENES:
            kubernetes = await stack.enter_async_context(with_app())
            pools = world.add_aks(scene.__name__, nodes=kubernetes)
            pools.add_existing("web", 2, nodeLabels=TIER)
            await scene(Shop(world, None, pools))
            clusters.append(pools.cluster)
        await world.stop()
        backends = {"time": timestamp(world.clock()), "aks": dict(map(describe, clusters))}
        backends["uids"] = {cluster.name: cluster.uid for cluster in clusters}

    folder.mkdir()
    with closing(sqlite3.connect(data / DATABASE)) as database:
        database.execute("VACUUM INTO ?", (str(folder / DATABASE),))
        rows = database.execute("SELECT body FROM documents ORDER BY type, partition, id")
        (folder / "documents.jsonl").write_text("".join(f"{body}\n" for (body,) in rows))
    (folder / "backends.json").write_text(json.dumps(backends) + "\n")
    (folder / "words.txt").write_text("".join(f"{word}\n" for word in sorted(stored_words())))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(capture(Path(sys.argv[1]), Path(scratch)))
