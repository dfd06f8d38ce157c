"""Runs the function app in this process, with its data in one folder."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from functions import hosting
from shared.app import App
from shared.credentials import AzureIdentity
from shared.domain.callers import Caller, Grant
from shared.domain.model import Clock, system_clock
from shared.domain.problems import Rejected
from shared.names import TIMER_SECONDS
from shared.settings import Settings
from shared.store.sqlite import SqliteStore
from shared.wiring import Platform, assemble
from tools.local import triggers
from tools.local.files import FileTopic, FolderArchive
from tools.local.listener import listen
from tools.local.triggers import functions
from tools.local.work_queue import MemoryQueue

DATABASE = "poolwright.db"
EVERYTHING = (Grant("Operator", ""),)
Loops = Iterable[Coroutine[Any, Any, None]]


class OpenDoor:
    """Whoever can reach loopback is the operator."""

    async def identify(self, authorization: str | None) -> Caller:
        return Caller("local", "local", "User", EVERYTHING)

    def with_current_grants(self, caller: Caller) -> Caller:
        return replace(caller, grants=EVERYTHING)


@dataclass(frozen=True)
class TokenDoor(OpenDoor):
    """Whoever has the token is the operator."""

    token: str = field(repr=False)

    async def identify(self, authorization: str | None) -> Caller:
        scheme, _, given = (authorization or "").partition(" ")
        is_ours = secrets.compare_digest(
            given.strip().encode(errors="replace"), self.token.encode()
        )
        if not (is_ours and scheme.lower() == "bearer"):
            message = (
                "This host reaches real clusters, so it needs the token in the file that it named "
                "when it started. The command line of the same user finds that by itself, unless "
                "POOLWRIGHT_TOKEN is set."
            )
            raise Rejected(401, "InvalidAuthenticationToken", message)
        return await super().identify(authorization)


@dataclass(frozen=True)
class Host:
    url: str
    app: App


@asynccontextmanager
async def local_host(
    settings: Settings,
    data: Path,
    port: int = 0,
    *,
    identity: AzureIdentity | None = None,
    token: str | None = None,
    clock: Clock = system_clock,
    tick_seconds: float = TIMER_SECONDS,
) -> AsyncIterator[Host]:
    await asyncio.to_thread(data.mkdir, parents=True, exist_ok=True)
    store = SqliteStore(data / DATABASE, clock)
    queue = MemoryQueue(store.database, clock, settings.pace.lease_seconds)
    platform = Platform(
        store=store,
        queue=queue,
        topic=FileTopic(data / "announcements.jsonl"),
        archive=FolderArchive(data / "archive"),
        sign_in=partial(TokenDoor, token) if token else OpenDoor,
        identity=identity,
        clock=clock,
    )
    async with (
        aclosing(assemble(settings, platform)) as app,
        hosted(app, trigger_loops(store, queue, tick_seconds), port) as url,
    ):
        yield Host(url, app)


def trigger_loops(store: SqliteStore, queue: MemoryQueue, tick_seconds: float) -> Loops:
    bound = functions()
    return [
        triggers.follow_feed(bound["cosmosDBTrigger"], store),
        triggers.tick(bound["timerTrigger"], tick_seconds),
        triggers.consume(bound["serviceBusTrigger"], queue),
    ]


@asynccontextmanager
async def hosted(app: App, loops: Loops, port: int = 0) -> AsyncIterator[str]:
    async with triggered(app, loops), listen(functions()["httpTrigger"], port) as url:
        yield url


@asynccontextmanager
async def triggered(app: App, loops: Loops) -> AsyncIterator[None]:
    """Run the trigger loops, with `app` behind every function that is fired."""
    hosting.supplied.set(app)  # Tasks and connections started from here on inherit it.
    tasks = [asyncio.create_task(loop) for loop in loops]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
