"""The double refuses what Cosmos DB refuses, or the store's tests would prove little."""

from contextlib import aclosing

import pytest
from azure.core.exceptions import HttpResponseError

from tests.store.samples import BANK, SHOP, operation, pool, save_each
from tests.support.cosmos import change_feed, sdk_container
from tests.support.cosmos_data import range_of
from tests.support.cosmos_store import cosmos_store


@pytest.fixture
async def container(double):
    async with sdk_container(double.connection_string) as container:
        yield container


def create(id, **fields):
    return ("create", ({"id": id, "partition": SHOP} | fields,))


def test_the_sample_clusters_live_in_different_physical_partitions():
    assert range_of(SHOP) != range_of(BANK)


@pytest.mark.parametrize(
    ("writes", "status"),
    [
        ([create("a/b")], 400),
        ([create("x" * 1024)], 400),
        ([create("foreign", partition=BANK)], 400),
        ([create("timeless", ttl=0)], 400),
        ([create(f"item{number}") for number in range(100)], 400),
        ([create("large", text="x" * 2 * 1024 * 1024)], 413),
        ([create("good")], 409),
        ([("delete", ("missing",))], 404),
        ([("delete", ("good",), {"if_match_etag": '"stale"'})], 412),
    ],
)
async def test_a_bad_write_fails_its_whole_batch(double, container, writes, status):
    with pytest.raises(HttpResponseError) as refusal:
        await container.execute_item_batch([create("good"), *writes], SHOP)

    assert refusal.value.status_code == status
    assert double.documents == []


@pytest.mark.parametrize(
    "clause", ["WHERE c.phase = @value", "ORDER BY c.kind ASC", "ORDER BY c.type ASC, c.pool ASC"]
)
async def test_a_query_that_no_index_covers_is_refused(container, clause):
    parameters = [{"name": "@value", "value": "Failed"}]

    with pytest.raises(HttpResponseError, match="indexing policy lacks"):
        await anext(container.query_items(f"SELECT * FROM c {clause}", parameters=parameters))


async def test_a_partition_key_scopes_a_query(container):
    await container.execute_item_batch([create("mine")], SHOP)
    neighbour = next(name for name in "abcdefgh" if range_of(name) == range_of(SHOP))
    await container.execute_item_batch([create("theirs", partition=neighbour)], neighbour)

    found = container.query_items("SELECT c.id FROM c", partition_key=SHOP)

    assert [item async for item in found] == [{"id": "mine"}]


async def test_the_change_feed_gives_each_latest_version_once_and_no_deletion(double):
    async with (
        cosmos_store(double.connection_string) as store,
        aclosing(change_feed(double.connection_string)) as feed,
    ):
        await save_each(store, web := pool(), web, vault := operation("vault", BANK))
        assert {item["_etag"] for item in await anext(feed)} == {web.etag, vault.etag}

        for _ in range(3):
            await store.commit([vault])
            assert [item["_etag"] for item in await anext(feed)] == [vault.etag]

        await store.commit([jobs := pool("jobs")], [web])
        assert [item["_etag"] for item in await anext(feed)] == [jobs.etag]
