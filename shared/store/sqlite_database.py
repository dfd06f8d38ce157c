"""One SQLite file in WAL mode, with commits grouped across concurrent callers.

Statements run on the event loop, where they take microseconds. Only the sync to disk goes to a
thread, and whatever arrives meanwhile shares the next one.
"""

import asyncio
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from shared.domain.documents import NewerFormat
from shared.store.protocol import StoreUnavailable

FORMAT = 1
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS documents (
    version INTEGER PRIMARY KEY AUTOINCREMENT,
    partition TEXT NOT NULL, id TEXT NOT NULL, type TEXT NOT NULL, body TEXT NOT NULL,
    due_at TEXT, position TEXT, open INTEGER, pool TEXT, expires_at REAL,
    UNIQUE (partition, id)
);
CREATE INDEX IF NOT EXISTS records ON documents (type, partition) WHERE position IS NULL;
CREATE INDEX IF NOT EXISTS due ON documents (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS expiring ON documents (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS open_operations ON documents (position) WHERE open = 1;
CREATE INDEX IF NOT EXISTS operations ON documents (position) WHERE position IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_cluster ON documents (partition, position) WHERE position IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_pool ON documents (pool, position) WHERE pool IS NOT NULL;
CREATE TABLE IF NOT EXISTS dead_letters (message_id TEXT, body BLOB, reason TEXT);
PRAGMA user_version = {FORMAT};
COMMIT;
"""

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]


class Database:
    def __init__(self, path: Path | None) -> None:
        """With no path it is in memory, where a commit ends before anything else can run."""
        self._writer = sqlite3.connect(
            path or ":memory:", isolation_level=None, check_same_thread=False
        )
        (found,) = self._writer.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            self._writer.close()
            raise NewerFormat(str(path), found, FORMAT)
        self._writer.execute("PRAGMA journal_mode = WAL")
        self._writer.execute("PRAGMA synchronous = FULL")
        self._writer.execute("PRAGMA temp_store = MEMORY")  # For savepoints; no commit needs them.
        self._writer.executescript(SCHEMA)
        # A connection of its own never sees a write that is not yet on disk.
        self.reader = sqlite3.connect(path, isolation_level=None) if path else self._writer
        self._waiting: list[tuple[Work[Any], asyncio.Future[Any]]] = []
        self._flusher: asyncio.Task[None] | None = None

    async def write(self, work: Work[T]) -> T:
        """Run `work` all or nothing, and return once it is on disk."""
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((work, done))
        if self._flusher is None or self._flusher.done():
            self._flusher = asyncio.create_task(self._flush())
        return await done

    async def aclose(self) -> None:
        if self._flusher:
            await self._flusher
        self.reader.close()
        self._writer.close()

    async def _flush(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            try:
                self._writer.execute("BEGIN IMMEDIATE")
                results = [self._try(work) for work, _ in group]
                if self.reader is self._writer:
                    self._writer.commit()
                else:
                    await asyncio.to_thread(self._writer.commit)
            except sqlite3.Error as error:
                self._writer.rollback()
                results = [StoreUnavailable(str(error)) for _ in group]
            for (_, done), result in zip(group, results, strict=True):
                if done.cancelled():
                    continue
                if isinstance(result, Exception):
                    done.set_exception(result)
                else:
                    done.set_result(result)

    def _try(self, work: Work[Any]) -> Any:
        """One caller's failure must not undo the others in its group."""
        self._writer.execute("SAVEPOINT caller")
        try:
            result = work(self._writer)
        except sqlite3.OperationalError:
            raise
        except Exception as error:
            self._writer.execute("ROLLBACK TO caller")
            result = error
        self._writer.execute("RELEASE caller")
        return result
