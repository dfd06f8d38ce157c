"""The archive and the announcements, as files in the data folder."""

import asyncio
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

from shared.domain.model import Json
from shared.messaging.protocol import MessagingUnavailable

T = TypeVar("T")


class FolderArchive:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    async def keep(self, path: str, document: Json) -> None:
        file, content = self._folder / path, json.dumps(document).encode()

        def write() -> None:
            if not file.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                draft = file.with_name(f".{uuid4()}")
                _append(draft, content)
                draft.rename(file)

        await _in_thread(write)

    async def paths(self, folder: str) -> list[str]:
        files = await _in_thread(lambda: list((self._folder / folder).rglob("*.json")))
        return [file.relative_to(self._folder).as_posix() for file in files]

    async def read(self, path: str) -> bytes:
        return await _in_thread((self._folder / path).read_bytes)

    async def aclose(self) -> None:
        """Nothing is held open."""


class FileTopic:
    """One CloudEvent to a line. Those that arrive during a sync to disk share the next one."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._waiting: list[bytes] = []
        self._turn = asyncio.Lock()
        self._flusher: asyncio.Task[None] | None = None

    async def publish(self, event: Json) -> None:
        line = json.dumps(event).encode() + b"\n"
        if self._flusher is None or not self._waiting:
            self._flusher = asyncio.create_task(self._flush())
        self._waiting.append(line)
        await asyncio.shield(self._flusher)

    async def aclose(self) -> None:
        if self._flusher:
            await asyncio.gather(self._flusher, return_exceptions=True)

    async def _flush(self) -> None:
        async with self._turn:
            lines, self._waiting = self._waiting, []
            await _in_thread(lambda: _append(self._file, b"".join(lines)))


def _append(file: Path, content: bytes) -> None:
    with file.open("ab", buffering=0) as stream:
        stream.write(content)
        os.fsync(stream.fileno())


async def _in_thread(work: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(work)
    except OSError as error:
        raise MessagingUnavailable(str(error)) from None
