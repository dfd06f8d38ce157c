"""Busy, refusing, throttling, silent and absent backends."""

import asyncio

import pytest

from shared.engine import catalog
from shared.engine.worker import Worker
from tests.engine.watching import followed, more_calls, sent, still_open, write_of
from tests.support.client import eventually
from tests.support.timing import MINUTE
from tools.simulator import Fault

pytestmark = pytest.mark.virtual_time


async def test_a_busy_answer_is_waited_out_by_reading(world, pools):
    pools.add_existing("web", 2)
    await pools.names()
    pools.cluster.occupy()
    reply = await pools.scale("web", 3)

    await reply.waits_for("BackendBusy", "cluster")
    assert await still_open(world, reply)
    pools.cluster.vacate()

    await reply.succeeds()
    statuses = [call.status for call in world.simulator.writes()]
    assert statuses == {"aks": [409, 200], "aro": [400, 202]}[pools.provider]


async def test_an_aks_refusal_with_the_busy_status_and_code_fails_at_once(world, aks):
    aks.add_existing("web", 2)
    aks.cluster.stopped = True

    error = await (await aks.scale("web", 3)).fails()

    assert (error["code"], "is stopped" in error["message"]) == ("OperationNotAllowed", True)
    assert [call.status for call in world.simulator.writes()] == [409]
    pool = await aks.properties("web")
    assert (pool["count"], pool["provisioningState"]) == (2, "Succeeded")


async def test_a_cluster_service_refusal_with_the_busy_status_and_code_fails_at_once(world, aro):
    error = await (await aro.create("web", version={"id": "4.20.99"})).fails()

    assert (error["code"], "4.20.99" in error["message"]) == ("CLUSTERS-MGMT-400", True)
    assert [call.status for call in world.simulator.writes()] == [400]
    assert (await aro.get("web")).status == 404
    assert await aro.names() == []


@pytest.mark.parametrize("status", [429, 503])
async def test_a_backends_retry_after_is_honoured(world, pools, status):
    pools.add_existing("other")
    fault = Fault(write_of(pools, "create"), status=status, headers={"Retry-After": "600"})
    world.simulator.inject(fault)
    reply = await pools.create("web")
    code = {429: "BackendThrottled", 503: "BackendUnavailable"}[status]
    await reply.waits_for(code, "An injected fault")

    await asyncio.sleep(540)
    await (await pools.scale("other", 3)).succeeds()  # Workers have had their chance.
    assert pools.cluster.created == []
    await asyncio.sleep(60)

    await reply.succeeds()


@pytest.mark.parametrize("loss", [{"drop": "reply"}, {"land_after": 0.2}])
async def test_a_create_whose_reply_was_lost_makes_one_pool(world, pools, loss):
    world.simulator.inject(Fault(write_of(pools, "create"), **loss))

    await (await pools.create("web")).succeeds()

    assert pools.cluster.created == ["web"]
    assert len(world.simulator.writes()) == 1


async def test_a_lost_delete_cannot_land_on_the_next_pool_of_that_name(world, pools):
    pools.add_existing("web")
    late = world.lease_seconds / 2
    world.simulator.inject(Fault("DELETE", land_after=late))
    reply = await pools.delete("web")
    await eventually(world.simulator.writes)
    pools.cluster.remove_pool(pools.cluster.pools["web"])

    await reply.succeeds()
    pools.add_existing("web")
    await asyncio.sleep(world.lease_seconds)

    assert "web" in pools.cluster.pools


async def test_a_lost_request_is_sent_again_only_after_a_lease(world, pools):
    world.simulator.inject(Fault(write_of(pools, "create"), drop="request"))
    reply = await pools.create("web")
    await reply.waits_for("LostReply")
    await more_calls(world)
    assert len(world.simulator.writes()) == 1

    await asyncio.sleep(world.lease_seconds)

    await reply.succeeds()
    assert pools.cluster.created == ["web"]


@pytest.mark.parametrize(
    "trouble",
    [{"status": 500}, {"status": 401}, {"status": 502, "body": "<html>Bad gateway</html>"}],
)
async def test_a_passing_error_is_retried(world, pools, trouble):
    world.simulator.inject(Fault(write_of(pools, "create"), times=2, **trouble))

    await (await pools.create("web")).succeeds()

    assert len(world.simulator.writes()) == 3


@pytest.mark.parametrize(("method", "status"), [("GET", 200), ("GET", 404), ("DELETE", 404)])
async def test_a_page_that_is_not_json_is_not_taken_for_a_missing_pool(
    world, pools, method, status
):
    pools.add_existing("web")
    await pools.names()
    world.simulator.inject(Fault(method, "/web$", times=2, status=status, body="<html>Oh</html>"))

    await (await pools.delete("web")).succeeds()

    assert "web" not in pools.cluster.pools


async def test_writes_to_a_known_cluster_are_accepted_while_its_backend_is_down(world, pools):
    pools.add_existing("web", 2)
    pools.add_existing("old")
    await world.client.get(pools.cluster.id)
    await asyncio.sleep(10 * MINUTE)
    world.simulator.down = True

    replies = [await pools.scale("web", 3), await pools.create("new"), await pools.delete("old")]
    for reply in replies:
        await reply.waits_for("BackendUnavailable")
    assert {"web", "new", "old"} <= set(await pools.names())
    world.simulator.down = False

    for reply in replies:
        await reply.succeeds()
    assert (pools.backend_size("web"), pools.cluster.created) == (3, ["new"])
    assert "old" not in pools.cluster.pools


async def test_an_unknown_cluster_is_503_not_404_while_its_backend_is_down(world, pools):
    world.simulator.down = True

    for reply in (await pools.create("web"), await pools.delete("web"), await pools.get("web")):
        assert (reply.status, reply.headers["Retry-After"]) == (503, "5")


async def test_a_cluster_whose_calls_hang_holds_up_no_other(world, aks):
    await world.start(lease_seconds=600)
    other = world.add_aks("other")
    names = [f"pool{number}" for number in range(70)]  # More than an instance handles at once.
    for name in names:
        aks.add_existing(name)
    await aks.names()
    world.simulator.inject(Fault(path="/shop/", times=None, delay=600))
    stuck = [await aks.scale(name, 3) for name in names]

    await (await other.create("web")).succeeds()

    assert not any(["endTime" in await reply.operation() for reply in stuck])


async def test_nor_do_its_messages_multiply_while_it_hangs(world, aks, monkeypatch):
    messages, send = [], Worker._send

    async def counting(worker, keys):
        messages.extend(keys)
        return await send(worker, keys)

    async def sent_in(seconds):
        messages.clear()
        await asyncio.sleep(seconds)
        return len(messages)

    monkeypatch.setattr(Worker, "_send", counting)
    await world.start(poll_seconds=5, lease_seconds=600)
    names = [f"pool{number}" for number in range(60)]
    for name in names:
        aks.add_existing(name)
    await aks.names()
    world.simulator.inject(Fault(path="/shop/", times=None, delay=600))
    for name in names:
        await aks.scale(name, 3)

    counts = [await sent_in(MINUTE) for _ in range(25)]

    assert 0 < max(counts) <= len(names) * MINUTE / 5  # One for each operation at each poll.


async def test_a_slow_backend_is_waited_for_when_there_is_no_record_to_serve(
    world, pools, monkeypatch
):
    monkeypatch.setattr(catalog, "PATIENCE_SECONDS", 0.01)
    pools.add_existing("web")
    world.simulator.inject(Fault("GET", times=None, delay=0.05))

    assert "web" in await pools.names()


async def test_a_restart_follows_the_write_that_was_sent_and_does_not_repeat_it(world, pools):
    pools.cluster.hold()
    reply = await pools.create("web")
    await followed(reply)

    await world.start()
    await asyncio.sleep(world.lease_seconds)
    pools.cluster.release()

    await reply.succeeds()
    assert len(world.simulator.writes()) == 1


async def test_a_crash_between_the_write_and_its_reply_makes_one_pool(world, pools):
    world.simulator.inject(Fault(write_of(pools, "create"), delay=0.3))
    reply = await pools.create("web")
    await eventually(world.simulator.writes)

    await world.start()
    await sent(world)
    await asyncio.sleep(world.lease_seconds)

    await reply.succeeds()
    assert len(world.simulator.writes()) == 1


async def test_an_aks_write_that_was_preempted_is_decided_again(world, aks):
    aks.add_existing("web", 2)
    aks.cluster.hold()
    aks.cluster.fail_next("web", "AKSOperationPreempted", "Another operation came first.")
    reply = await aks.scale("web", 3)
    await followed(reply)

    aks.cluster.edit_pool("web", count=2)
    aks.cluster.release()

    await reply.succeeds()
    assert len(aks.cluster.pools["web"].machines) == 3


async def test_the_retry_after_of_a_status_url_is_honoured(world, aks):
    aks.add_existing("other")
    aks.cluster.hold("web")
    world.simulator.inject(Fault("GET", "/operations/", headers={"Retry-After": "600"}))
    reply = await aks.create("web")
    await reply.waits_for("BackendWorking", "AKS")
    aks.cluster.release()

    await (await aks.scale("other", 3)).succeeds()
    assert (await reply.operation())["status"] == "InProgress"
    await asyncio.sleep(600)

    await reply.succeeds()
