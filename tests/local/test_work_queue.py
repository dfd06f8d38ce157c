"""The local host's queue, and the change feed that fills it."""

import asyncio
from contextlib import aclosing
from datetime import timedelta

import pytest

from shared.domain.operation.document import OperationKey
from shared.messaging.protocol import decode_work
from shared.store.sqlite import SqliteStore
from tests.simulation.virtual_time import clock, seconds
from tests.store.samples import SHOP, operation, pool
from tools.local.work_queue import MemoryQueue

pytestmark = pytest.mark.virtual_time

LOCK_SECONDS = 30


@pytest.fixture
async def store():
    async with aclosing(SqliteStore(None, clock)) as store:
        yield store


@pytest.fixture
def queue(store):
    return MemoryQueue(store.database, clock, LOCK_SECONDS)


def after(wait):
    return clock() + timedelta(seconds=wait)


def names(messages):
    return [decode_work(message.body).id for message in messages]


async def stays_quiet(awaitable, wait=10 * LOCK_SECONDS):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(awaitable, wait)


async def test_messages_come_at_their_times_the_longest_overdue_first(queue):
    began = seconds()
    waits = {"later": 2.5, "recent": -1, "old": -9}
    await queue.send([OperationKey(SHOP, id, after(wait)) for id, wait in waits.items()])
    await queue.send([OperationKey(SHOP, "now")])

    assert names(await queue.receive(2)) == ["now", "old"]
    assert names(await queue.receive(2)) == ["recent"]
    assert names(await queue.receive(2)) == ["later"]
    assert seconds() - began == pytest.approx(2.5, abs=0.01)


async def test_a_message_comes_again_after_its_lock_until_it_is_completed(queue):
    began = seconds()
    await queue.send([OperationKey(SHOP, "a")])
    await queue.receive(9)

    (again,) = await queue.receive(9)

    assert (again.deliveries, round(seconds() - began)) == (2, LOCK_SECONDS)
    await queue.complete(again)
    await stays_quiet(queue.receive(9))


async def test_a_repeat_adds_nothing_until_the_first_is_completed(queue):
    key = OperationKey(SHOP, "a")
    await queue.send([key, key])
    (first,) = await queue.receive(9)
    await queue.send([key])
    await stays_quiet(queue.receive(9), LOCK_SECONDS / 2)
    await queue.complete(first)

    await queue.send([key])

    (second,) = await queue.receive(9)
    assert second.deliveries == 1
    assert await queue.receive(9) == [second]  # The first's lock has run out before its own.


async def test_a_new_host_has_a_message_for_whatever_is_due(store):
    await store.commit([operation("due", due_at=after(5)), operation("queued"), pool()])

    queue = MemoryQueue(store.database, clock, LOCK_SECONDS)

    (message,) = await queue.receive(9)
    assert names([message]) == ["due"]
    await queue.complete(message)
    await stays_quiet(queue.receive(9))


async def test_the_feed_gives_every_change_at_once_also_past_a_full_batch(store):
    began, due = seconds(), operation("a", due_at=after(5))
    async with aclosing(store.changes(batch_size=2, poll_seconds=60)) as feed:
        first = asyncio.ensure_future(anext(feed))
        await asyncio.sleep(0)
        await store.commit([due, operation("b"), operation("c")])
        batches = [await first, await anext(feed)]
        await store.commit([operation("d")])  # While the last batch is being handled.
        batches.append(await anext(feed))

        assert [[each["id"] for each in batch] for batch in batches] == [["a", "b"], ["c"], ["d"]]
        assert batches[0][0].items() <= due.stored().items()
        assert seconds() - began < 1
        await stays_quiet(anext(feed))
