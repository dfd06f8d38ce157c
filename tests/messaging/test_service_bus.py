"""The real Service Bus SDK, through our adapters, against the AMQP peer."""

import asyncio
import json
from contextlib import aclosing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from shared.domain.operation.document import OperationKey
from shared.messaging import service_bus
from shared.messaging.protocol import MessagingUnavailable, decode_work
from shared.messaging.service_bus import ServiceBusQueue, ServiceBusTopic
from shared.names import REJECTED_QUEUE
from shared.settings.azure import SERVICE_BUS_NAMESPACE, AzureSettings
from tests.support.amqp import amqp_peer, body_of

KEY = OperationKey("/subscriptions/s/resourcegroups/grüppe", "first")
EVENT = {
    "specversion": "1.0",
    "id": "first",
    "type": "example.finished",
    "source": "/clusters/main",
    "subject": "/clusters/main/pools/jobs",
    "data": {"kind": "Put", "status": "Failed", "error": {"message": "naïve\n'text'"}},
}


def no_credential():
    pytest.fail("a credential was made for a loopback connection")


@pytest.fixture
async def peer():
    async with amqp_peer() as peer:
        yield peer


@pytest.fixture
def settings(peer):
    return AzureSettings(service_bus=peer.connection_string)


@pytest.fixture
async def queue(settings):
    async with aclosing(ServiceBusQueue(settings, no_credential)) as queue:
        yield queue


@pytest.fixture
async def topic(settings):
    async with aclosing(ServiceBusTopic(settings, no_credential)) as topic:
        yield topic


async def queued(peer):
    return [decode_work(body_of(message)) for message in await peer.receive()]


async def test_more_work_than_fits_one_send_arrives_in_order(peer, queue):
    keys = [OperationKey("p" * 2000, str(number)) for number in range(150)]
    await queue.send(keys)
    assert await queued(peer) == keys


async def test_waking_one_operation_twice_makes_two_distinct_messages(peer, queue):
    await queue.send([KEY])
    await queue.send([KEY])
    assert len({message.message_id for message in await peer.receive()}) == 2


async def test_an_announcement_is_a_structured_cloud_event_that_can_be_filtered(peer, topic):
    await topic.publish(EVENT)

    (message,) = await peer.announcements()
    assert json.loads(body_of(message)) == EVENT
    assert message.content_type == "application/cloudevents+json; charset=utf-8"
    assert (message.message_id, message.subject) == (EVENT["id"], EVENT["subject"])
    assert message.application_properties == {
        b"type": b"example.finished",
        b"source": b"/clusters/main",
        b"kind": b"Put",
        b"status": b"Failed",
    }


async def test_announcements_made_at_once_all_arrive(peer, topic):
    ids = [str(number) for number in range(30)]
    await asyncio.gather(*(topic.publish({**EVENT, "id": id}) for id in ids))
    assert sorted(event["id"] for event in await peer.events()) == sorted(ids)


async def test_a_rejected_message_is_dead_lettered_with_its_reason(peer, queue):
    await queue.reject("bad", b"\xff not json", "it is not «JSON»")

    (dead,) = await peer.dead_letters()
    assert (dead.message_id, body_of(dead)) == ("bad", b"\xff not json")
    assert dead.dead_letter_reason == "MessageCannotBeHandled"
    assert dead.dead_letter_error_description == "it is not «JSON»"
    assert await peer.receive(REJECTED_QUEUE) == []


async def test_each_rejection_keeps_its_own_reason_across_workers_and_crashes(
    peer, queue, settings
):
    left_behind = {"message_id": "a", "application_properties": {"reason": "first"}}
    await peer.send(b"{", REJECTED_QUEUE, **left_behind)

    async with aclosing(ServiceBusQueue(settings, no_credential)) as other:
        await asyncio.gather(queue.reject("b", b"", "second"), other.reject("c", b"[]", "third"))

    reasons = {m.message_id: m.dead_letter_error_description for m in await peer.dead_letters()}
    assert reasons == {"a": "first", "b": "second", "c": "third"}


async def test_a_message_of_the_largest_size_can_still_be_rejected(peer, queue):
    await queue.reject("big", b"x" * 256 * 1024, "why " * 5000)
    assert [message.message_id for message in await peer.dead_letters()] == ["big"]


async def test_every_call_reports_an_outage_and_works_again_after_it(peer, queue, topic):
    await queue.send([KEY])
    await peer.stop()
    for call in (queue.send([KEY]), queue.reject("bad", b"", "empty"), topic.publish(EVENT)):
        with pytest.raises(MessagingUnavailable):
            await call

    await peer.start()
    await queue.send([KEY])
    await topic.publish(EVENT)
    assert await queued(peer) == [KEY, KEY]
    assert await peer.events() == [EVENT]


async def test_a_connection_that_was_dropped_while_idle_costs_no_failure(peer, topic):
    await topic.publish(EVENT)
    await peer.stop()
    await peer.start()
    await topic.publish({**EVENT, "id": "second"})
    assert [event["id"] for event in await peer.events()] == ["first", "second"]


async def test_a_service_that_hangs_holds_up_no_caller(peer, queue, topic, monkeypatch):
    await queue.send([KEY])
    with peer.frozen(), monkeypatch.context() as patch:
        patch.setattr(service_bus, "CALL_SECONDS", 0.5)
        calls = queue.send([KEY]), queue.send([KEY]), topic.publish(EVENT)
        errors = await asyncio.gather(*calls, return_exceptions=True)
    assert [type(error) for error in errors] == [MessagingUnavailable] * 3

    later = OperationKey(KEY.partition, "later")
    await queue.send([later])
    assert later in await queued(peer)


async def test_a_link_opens_without_the_sdks_sleeps(peer, queue, monkeypatch):
    slept, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: slept.append(seconds) or sleep(seconds))

    await queue.send([KEY])

    assert (0.05 in slept, await queued(peer)) == (False, [KEY])


async def test_a_missing_setting_is_named():
    queue = ServiceBusQueue(AzureSettings(), no_credential)
    with pytest.raises(MessagingUnavailable, match=SERVICE_BUS_NAMESPACE):
        await queue.send([KEY])


async def test_work_that_is_due_later_is_scheduled_for_then(peer, queue):
    due = datetime.now(UTC) + timedelta(seconds=1)
    await queue.send([replace(KEY, id="tomorrow", due_at=due + timedelta(days=1))])
    await queue.send([replace(KEY, id="soon", due_at=due), KEY])

    received = [decode_work(body_of(message)).id for message in await peer.receive(wait=1.5)]

    assert sorted(received) == ["first", "soon"]
