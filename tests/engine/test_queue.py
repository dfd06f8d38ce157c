import asyncio

import pytest

from tests.engine.watching import followed, sizes_sent
from tests.support.timing import MINUTE

pytestmark = pytest.mark.virtual_time

ID = {"x-ms-client-request-id": "first"}


async def test_three_writes_to_one_pool_reach_the_backend_in_order(world, pools):
    pools.cluster.hold()
    first = await pools.create("web", 2)
    second = await pools.scale("web", 5)
    third = await pools.scale("web", 3)

    await second.waits_for("Queued", (await first.operation())["name"])
    await third.waits_for("Queued", (await second.operation())["name"])
    assert (await pools.properties("web"))[pools.size_field] == 3
    pools.cluster.release()
    await third.succeeds()

    assert sizes_sent(world, pools) == [2, 5, 3]


async def test_writes_sent_at_once_to_one_pool_each_get_their_turn(world, pools):
    pools.add_existing("web", 1)

    replies = await asyncio.gather(*(pools.scale("web", size) for size in range(2, 10)))
    for reply in replies:
        await reply.succeeds()

    assert sorted(sizes_sent(world, pools)) == list(range(2, 10))


async def test_a_failure_does_not_cancel_the_operations_behind_it(pools):
    pools.add_existing("web", 2)
    pools.cluster.hold()
    pools.cluster.fail_next("web", "AllocationFailed", "No capacity.")
    first, second = await pools.scale("web", 9), await pools.scale("web", 3)
    pools.cluster.release()

    await first.fails()
    await second.succeeds()
    assert len(pools.cluster.pools["web"].machines) == 3


async def test_five_creates_and_a_cluster_tag_update_sent_at_once_all_succeed(world, pools):
    world.simulator.seconds = 0.1
    names = [f"pool{number}" for number in range(5)]

    replies = await asyncio.gather(
        world.client.send("PATCH", pools.cluster.id, {"tags": {"run": "7"}}),
        *(pools.create(name) for name in names),
    )
    for reply in replies:
        await reply.succeeds()

    assert sorted(pools.cluster.created) == names
    assert (await world.client.get(pools.cluster.id)).body["tags"] == {"run": "7"}


@pytest.mark.parametrize("header", ["x-ms-client-request-id", "Repeatability-Request-ID"])
async def test_a_resent_write_makes_no_second_operation(world, aks, header):
    first, racing = await asyncio.gather(*(aks.create("web", headers={header: "a"}) for _ in "12"))
    await first.succeeds()
    late = await aks.create("web", headers={header: "a"})

    assert {(reply.status, reply.url) for reply in (first, racing, late)} == {(201, first.url)}
    assert len((await world.client.get("/operations")).body["value"]) == 1


async def test_a_resent_write_is_a_repeat_though_its_own_etag_is_stale_by_then(aks):
    aks.add_existing("web")
    headers = ID | {"If-Match": (await aks.get("web")).headers["ETag"]}

    first = await aks.scale("web", 3, headers=headers)

    assert (await aks.scale("web", 3, headers=headers)).url == first.url


async def test_a_resent_delete_finds_its_operation_after_the_pool_is_gone(aks):
    aks.add_existing("web")
    first = await aks.delete("web", headers=ID)
    await first.succeeds()

    assert (await aks.delete("web", headers=ID)).url == first.url


async def test_what_only_resembles_a_repeat_is_a_new_operation(world, aks):
    aks.add_existing("web")
    replies = [await aks.scale("web", 3), await aks.scale("web", 3)]  # With no id.
    replies += [await aks.scale("web", 3, headers=ID), await aks.scale("web", 4, headers=ID)]
    replies += [await aks.scale("web", 3, headers=ID)]  # After another write.
    await replies[-1].succeeds()
    await asyncio.sleep(5 * MINUTE + 1)
    replies += [await aks.scale("web", 3, headers=ID)]

    assert len({reply.url for reply in replies}) == len(replies)


async def test_the_twenty_first_open_operation_is_refused_but_a_delete_is_not(world, pools):
    pools.add_existing("web", 1)
    pools.cluster.hold()
    replies = [await pools.scale("web", size) for size in range(2, 22)]

    refused = await pools.scale("web", 30)
    deletion = await pools.delete("web")
    pools.cluster.release()
    await deletion.succeeds()

    assert (refused.status, "20" in refused.error["message"]) == (429, True)
    assert {(await reply.operation())["status"] for reply in replies} == {"Canceled"}
    assert len((await world.client.get("/operations")).body["value"]) == 21


async def test_a_pool_that_is_being_deleted_refuses_writes_and_repeats_its_delete(pools):
    pools.add_existing("web")
    pools.cluster.hold()
    deletion = await pools.delete("web")
    await followed(deletion)

    assert (await pools.create("web")).status == 409
    assert (await pools.scale("web", 3)).status == 409
    assert (await pools.delete("web")).url == deletion.url

    pools.cluster.release()
    await deletion.succeeds()
    assert (await pools.delete("web")).status == 204
    assert (await pools.create("web")).status == 201


async def test_a_put_does_not_bring_back_a_pool_that_someone_else_is_deleting(world, pools):
    pools.add_existing("web")
    pools.cluster.occupy("web", "Deleting" if pools.provider == "aks" else "uninstalling")

    for reply in (await pools.create("web", 3), await pools.scale("web", 3)):
        assert (reply.status, "being deleted" in str(reply.body)) == (409, True)
