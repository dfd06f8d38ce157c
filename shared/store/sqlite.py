"""The `Store` of the local host. A row's version is its etag and its place in the change feed."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from shared.domain.documents import Document
from shared.domain.model import Clock, Json, timestamp
from shared.domain.operation.document import Operation, OperationKey
from shared.store.protocol import (
    MAX_BATCH,
    MAX_BATCH_BYTES,
    Conflict,
    D,
    OperationQuery,
    Skipped,
    load_each,
)
from shared.store.sqlite_database import Database

ALIVE = "(expires_at IS NULL OR expires_at > ?)"
IS_WITHIN = "EXISTS (SELECT 1 FROM json_each(?) WHERE instr(partition || '/', value || '/') = 1)"
PURGED_PER_COMMIT = 2  # More than a commit can leave to expire, so the file stops growing.


class SqliteStore:
    def __init__(self, path: Path | None, clock: Clock) -> None:
        self.database = Database(path)
        self._clock = clock
        self._changed = asyncio.Event()

    async def read(self, kind: type[D], partition: str, id: str) -> D | None:
        found = self._select(
            kind, "partition = ? AND id = ? AND type = ?", partition, id, kind.TYPE
        )
        return found[0] if found else None

    async def all(
        self, kind: type[D], partition: str | None = None, skipped: list[Skipped] | None = None
    ) -> list[D]:
        where = "type = ?" if kind is Operation else "type = ? AND position IS NULL"
        if partition is None:
            return self._select(kind, where, kind.TYPE, skipped=skipped)
        return self._select(
            kind, f"{where} AND partition = ?", kind.TYPE, partition, skipped=skipped
        )

    async def due(self, now: datetime, limit: int) -> list[OperationKey]:
        rows = self.database.reader.execute(
            f"SELECT partition, id FROM documents WHERE due_at <= ? AND {ALIVE} "
            "ORDER BY due_at LIMIT ?",
            (timestamp(now), self._clock().timestamp(), limit),
        )
        return [OperationKey(*row) for row in rows]

    async def operations(
        self, query: OperationQuery, skipped: list[Skipped] | None = None
    ) -> list[Operation]:
        filters = {
            "partition = ?": query.partition,
            "pool = ?": query.pool,
            "position < ?": query.position_limit,
            "position >= ?": query.lowest_position,
            "json_extract(body, '$.status') = ?": query.status,
            "json_extract(body, '$.requestedBy') = ? COLLATE NOCASE": query.requested_by,
            IS_WITHIN: to_json(query.within).decode() if query.within else None,
        }
        given = {clause: value for clause, value in filters.items() if value is not None}
        where = ["open = 1" if query.only_open else "position IS NOT NULL", *given]
        return self._select(
            Operation,
            " AND ".join(where),
            *given.values(),
            index="INDEXED BY open_operations" if query.only_open else "",
            order=f"ORDER BY position DESC LIMIT {query.limit:d}",
            skipped=skipped,
        )

    async def commit(self, puts: Sequence[Document], removes: Sequence[Document] = ()) -> None:
        now = self._clock().timestamp()
        rows = [_row(document.stored(), now) for document in puts]
        touched = [*puts, *removes]
        if len({document.partition for document in touched}) > 1:
            raise ValueError("a commit must stay within one partition")
        if len(touched) > MAX_BATCH or sum(len(row[3].encode()) for row in rows) > MAX_BATCH_BYTES:
            raise ValueError("the commit is too large")
        expected = [(document.partition, document.id, document.etag) for document in touched]

        def write(connection: sqlite3.Connection) -> list[int | None]:
            for partition, id, etag in expected:
                _take(connection, partition, id, etag, now)
            if any(row[-1] for row in rows):
                _purge(connection, now)
            insert = "INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            return [connection.execute(insert, row).lastrowid for row in rows]

        for document, version in zip(puts, await self.database.write(write), strict=True):
            document.etag = str(version)
        self._changed.set()

    async def changes(self, batch_size: int, poll_seconds: float) -> AsyncIterator[list[Json]]:
        """As Cosmos DB's feed: from now on, each document's latest version, and no deletes.

        It gives only the members that `dispatch` reads, and so parses no body.
        """
        reader = self.database.reader
        (seen,) = reader.execute("SELECT coalesce(max(version), 0) FROM documents").fetchone()
        while True:
            self._changed.clear()
            rows = reader.execute(
                "SELECT version, partition, id, due_at FROM documents WHERE version > ? "
                "ORDER BY version LIMIT ?",
                (seen, batch_size),
            ).fetchall()
            if rows:
                seen = rows[-1][0]
                yield [{"partition": part, "id": id, "dueAt": at} for _, part, id, at in rows]
            if len(rows) < batch_size:
                with suppress(TimeoutError):  # Another process may write too.
                    async with asyncio.timeout(poll_seconds):
                        await self._changed.wait()

    async def aclose(self) -> None:
        await self.database.aclose()

    def _select(
        self,
        kind: type[D],
        where: str,
        *values: str,
        index: str = "",
        order: str = "",
        skipped: list[Skipped] | None = None,
    ) -> list[D]:
        rows = self.database.reader.execute(
            f"SELECT body, version FROM documents {index} WHERE {where} AND {ALIVE} {order}",
            (*values, self._clock().timestamp()),
        ).fetchall()
        return load_each(kind, ((from_json(body), str(version)) for body, version in rows), skipped)


def _row(stored: Json, now: float) -> tuple[Any, ...]:
    return (
        stored["partition"],
        stored["id"],
        stored["type"],
        to_json(stored).decode(),
        *(stored.get(name) for name in ("dueAt", "position", "open", "pool")),
        now + stored["ttl"] if stored["ttl"] > 0 else None,
    )


def _take(
    connection: sqlite3.Connection, partition: str, id: str, etag: str | None, now: float
) -> None:
    """Remove the row, provided that it is the version that the caller read."""
    rows = connection.execute(
        f"DELETE FROM documents WHERE partition = ? AND id = ? RETURNING version, {ALIVE}",
        (partition, id, now),
    ).fetchall()
    if etag != next((str(version) for version, alive in rows if alive), None):
        raise Conflict(id)


def _purge(connection: sqlite3.Connection, now: float) -> None:
    connection.execute(
        "DELETE FROM documents WHERE version IN "
        "(SELECT version FROM documents WHERE expires_at <= ? LIMIT ?)",
        (now, PURGED_PER_COMMIT),
    )
