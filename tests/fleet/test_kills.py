"""The local host, as a process on SQLite, killed at random in the middle of a fleet rollout."""

import asyncio
from contextlib import aclosing
from random import Random

from tests.support.client import Client
from tests.support.fleets import WEB, Rollout
from tests.support.process import running
from tools.simulator import Simulator

WAVES = [{"name": "first", "size": 3, "maxConcurrent": 1}, {"name": "rest", "maxConcurrent": 2}]
BODY = {"select": WEB, "change": {"properties": {"nodeLabels": {"a": "b"}}}, "waves": WAVES}
KILLS = 3


async def test_no_target_is_started_twice_or_skipped_or_early(tmp_path):
    simulator, random = Simulator(seconds=0.3, throttle=False), Random(1)
    clusters = [simulator.aks.add_cluster(f"c{number}") for number in range(9)]
    for cluster in clusters:
        cluster.add_pool("web")

    async with simulator.serve() as url:
        settings = {"aks_url": url, "poll_seconds": 0.05, "lease_seconds": 1}
        for life in range(KILLS + 1):
            async with (
                running("serve", "--data", tmp_path, **settings) as host,
                aclosing(Client(host.url)) as client,
            ):
                fleet = Rollout(client, "change")
                assert (await fleet.put(BODY)).body["counts"]["Succeeded"] < 9
                if life < KILLS:
                    await asyncio.sleep(random.uniform(0.1, 0.6))
                    continue
                await fleet.ends(seconds=120)
                listed = (await client.get("/operations")).body["value"]

    operations = sorted(listed, key=lambda operation: operation["resourceId"])
    assert [op["resourceId"] for op in operations] == [f"{c.id}/agentPools/web" for c in clusters]
    assert [len(simulator.writes(cluster)) for cluster in clusters] == [1] * 9
    assert max(op["endTime"] for op in operations[:3]) <= min(
        o["startTime"] for o in operations[3:]
    )
    together = [
        sum(o["startTime"] <= op["startTime"] < o["endTime"] for o in listed) for op in operations
    ]
    assert (max(together[:3]), max(together)) == (1, 2)
