"""The peer: a durable create on DBOS, behind the thinnest HTTP front. Prints its URL.

It commits before it answers, sends the create, polls until the pool is ready and commits the
result. It is tuned: SQLite in WAL mode, synced at each commit as Poolwright's is, and workflows
that start at once, since a DBOS queue would add a second of polling. It has the same event loop.
"""

import asyncio
import sqlite3
import sys
from contextlib import closing
from typing import Any

import aiohttp
import uvloop
from aiohttp import web
from dbos import DBOS, SetWorkflowID

DATABASE = "state.db"
POLL_SECONDS = 5
SYNCHRONOUS_FULL = 2


async def main(backend: str) -> None:
    with closing(sqlite3.connect(DATABASE)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        assert database.execute("PRAGMA synchronous").fetchone() == (SYNCHRONOUS_FULL,)
    DBOS(
        config={
            "name": "peer",
            "system_database_url": f"sqlite:///{DATABASE}",
            "application_version": "1",
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )

    @DBOS.step()
    async def send(pools: str, body: dict[str, Any]) -> None:
        async with http.post(pools, json=body) as reply:
            await reply.json()

    @DBOS.step()
    async def is_ready(pool: str) -> bool:
        async with http.get(pool) as reply:
            return bool((await reply.json())["status"]["state"]["value"] == "ready")

    @DBOS.workflow()
    async def create(pools: str, body: dict[str, Any]) -> None:
        await send(pools, body)
        while not await is_ready(f"{pools}/{body['id']}"):
            await DBOS.sleep_async(POLL_SECONDS)

    async def accept(request: web.Request) -> web.Response:
        wanted = await request.json()
        with SetWorkflowID(request.match_info["name"]):
            await DBOS.start_workflow_async(create, wanted["pools"], wanted["body"])
        return web.json_response({"status": "Accepted"}, status=201)

    async def show(request: web.Request) -> web.Response:
        found = await DBOS.get_workflow_status_async(request.match_info["name"])
        assert found
        return web.json_response({"status": found.status, "updatedAt": found.updated_at})

    DBOS.launch()
    app = web.Application()
    app.add_routes([web.put("/{name}", accept), web.get("/{name}", show)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    async with aiohttp.ClientSession(backend, raise_for_status=True) as http:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        print(f"http://127.0.0.1:{runner.addresses[0][1]}", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1]))
