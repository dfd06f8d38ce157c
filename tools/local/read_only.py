"""The function app for `--direct`: it can change nothing, and keeps nothing but in memory."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from shared.app import App
from shared.credentials import AzureIdentity
from shared.domain.callers import Caller, Grant
from shared.domain.model import Json, system_clock
from shared.names import TIMER_SECONDS
from shared.settings import Settings
from shared.store.sqlite import SqliteStore
from shared.wiring import Platform, assemble
from tools.local.host import trigger_loops, triggered
from tools.local.work_queue import MemoryQueue

READER = Caller("direct", "direct", "User", (Grant("Reader", ""),))


class _AsReader:
    async def identify(self, authorization: str | None) -> Caller:
        return READER

    def with_current_grants(self, caller: Caller) -> Caller:
        return READER


class _Nowhere:
    """The topic and the archive."""

    async def publish(self, event: Json) -> None: ...

    async def keep(self, path: str, document: Json) -> None: ...

    async def paths(self, folder: str) -> list[str]:
        return []

    async def read(self, path: str) -> bytes:
        raise FileNotFoundError(path)

    async def aclose(self) -> None: ...


@asynccontextmanager
async def read_only_app(settings: Settings, identity: AzureIdentity | None) -> AsyncIterator[App]:
    store = SqliteStore(None, system_clock)
    queue = MemoryQueue(store.database, system_clock, settings.pace.lease_seconds)
    platform = Platform(store, queue, _Nowhere(), _Nowhere(), _AsReader, identity, only_reads=True)
    async with (
        aclosing(assemble(settings.model_copy(update={"notify": []}), platform)) as app,
        triggered(app, trigger_loops(store, queue, TIMER_SECONDS)),
    ):
        yield app
