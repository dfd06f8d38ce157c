"""The archive and the announcements, as files in the data folder."""

import asyncio
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Literal, TypeVar

from pydantic_core import to_json

from shared.domain.model import Json
from shared.messaging.protocol import MessagingUnavailable

T = TypeVar("T")


class FolderArchive:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    async def keep(self, path: str, document: Json) -> None:
        file, content = self._folder / path, to_json(document, ensure_ascii=True)

        def write() -> None:
            """With few system calls, as each takes the interpreter's lock from the event loop."""
            if not (folder := file.parent).is_dir():
                folder.mkdir(parents=True, exist_ok=True)
            elif file.exists():
                return
            draft = folder / f".{threading.get_ident()}"
            _write(draft, "wb", content)
            draft.replace(file)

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
        line = to_json(event, ensure_ascii=True) + b"\n"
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
            await _in_thread(lambda: _write(self._file, "ab", b"".join(lines)))


def _write(file: Path, mode: Literal["ab", "wb"], content: bytes) -> None:
    with file.open(mode, buffering=0) as stream:
        if (taken := stream.write(content)) < len(content):
            stream.truncate(stream.tell() - taken)  # Or the next line would join half of this one.
            raise OSError(f"{file} has no room for {len(content)} more bytes")
        os.fsync(stream.fileno())


async def _in_thread(work: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(work)
    except OSError as error:
        raise MessagingUnavailable(str(error)) from None
