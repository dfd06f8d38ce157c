"""The local host's archive and announcements."""

import asyncio
import json
import resource
from contextlib import contextmanager

import pytest

from shared.messaging.protocol import MessagingUnavailable
from tools.local.files import FileTopic, FolderArchive

ROOM = 2**23  # The limit holds for the test runner's own files too.
LARGE = {"reason": "x" * ROOM}


@contextmanager
def full_disk():
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))


async def test_the_first_document_at_a_path_stays_whoever_else_writes_it(tmp_path):
    archive, first = FolderArchive(tmp_path), {"reason": "Ünï\u2028code"}

    await asyncio.gather(*(archive.keep("a/b/c.json", first) for _ in range(20)))
    await archive.keep("a/b/c.json", {"reason": "another"})

    assert json.loads(await archive.read("a/b/c.json")) == first
    assert [file.name for file in (tmp_path / "a/b").iterdir()] == ["c.json"]


async def test_a_document_that_the_disk_takes_a_part_of_is_kept_whole_at_a_later_try(tmp_path):
    archive = FolderArchive(tmp_path)

    with full_disk(), pytest.raises(MessagingUnavailable, match="no room"):
        await archive.keep("a.json", LARGE)

    assert await archive.paths("") == []
    await archive.keep("a.json", LARGE)
    assert json.loads(await archive.read("a.json")) == LARGE


async def test_and_so_is_an_announcement(tmp_path):
    topic = FileTopic(file := tmp_path / "announcements.jsonl")
    await topic.publish({"id": "first"})

    with full_disk(), pytest.raises(MessagingUnavailable, match="no room"):
        await topic.publish(LARGE)

    await topic.publish(LARGE)
    assert [json.loads(line) for line in file.read_bytes().splitlines()] == [{"id": "first"}, LARGE]
