"""The work queue and the announcements, on Service Bus.

The SDK is imported on first use: a function that sends nothing does not pay for it at cold start.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

from shared.domain.model import Json, system_clock
from shared.domain.operation.document import OperationKey
from shared.messaging.protocol import CALL_SECONDS, MessagingUnavailable, encode_work
from shared.names import REJECTED_QUEUE, TOPIC, WORK_QUEUE
from shared.settings import Broken
from shared.settings.azure import SERVICE_BUS_NAMESPACE, AzureSettings

if TYPE_CHECKING:
    from azure.core.credentials_async import AsyncTokenCredential
    from azure.servicebus import ServiceBusReceivedMessage
    from azure.servicebus.aio import ServiceBusClient, ServiceBusReceiver, ServiceBusSender

Credential = Callable[[], "AsyncTokenCredential"]

# A send holds 256 KB. A partition key is at most 2 KB, and a rejected body gains our reason.
KEYS_PER_SEND = 100
REJECTED_BODY_BYTES = 240_000
REASON_CHARACTERS = 1000
DEAD_LETTER_REASON = "MessageCannotBeHandled"


class ServiceBusQueue:
    def __init__(self, settings: AzureSettings, credential: Credential) -> None:
        self._work = _Channel(settings, credential, WORK_QUEUE)
        self._rejected = _Channel(settings, credential, REJECTED_QUEUE)

    async def send(self, keys: Sequence[OperationKey]) -> None:
        if not keys:
            return
        from azure.servicebus import ServiceBusMessage

        now = system_clock()
        for start in range(0, len(keys), KEYS_PER_SEND):
            # Each gets a new message id: one operation is woken many times.
            messages = [
                ServiceBusMessage(
                    encode_work(key),
                    content_type="application/json",
                    scheduled_enqueue_time_utc=due if (due := key.due_at) and due > now else None,
                )
                for key in keys[start : start + KEYS_PER_SEND]
            ]
            async with self._work.sender() as sender:
                await sender.send_messages(messages)

    async def reject(self, message_id: str, body: bytes, reason: str) -> None:
        """Put a copy in the dead-letter queue of `rejected`.

        Only the holder of a message's lock can dead-letter it, and for a trigger that is the
        Functions host, which gives no reason of ours. So we make a copy that we can lock.
        """
        from azure.servicebus import ServiceBusMessage

        copy = ServiceBusMessage(
            body[:REJECTED_BODY_BYTES],
            message_id=message_id,
            application_properties={"reason": reason[:REASON_CHARACTERS]},
        )
        async with self._rejected.sender() as sender:
            await sender.send_messages(copy)
        async with self._rejected.receiver() as receiver:
            # Copies that a crash left behind come first, and another worker may take ours.
            while received := await receiver.receive_messages(max_wait_time=1):
                (message,) = received
                await receiver.dead_letter_message(message, DEAD_LETTER_REASON, _reason(message))
                if message.message_id == copy.message_id:
                    break

    async def aclose(self) -> None:
        await asyncio.gather(self._work.aclose(), self._rejected.aclose())


class ServiceBusTopic:
    def __init__(self, settings: AzureSettings, credential: Credential) -> None:
        self._channel = _Channel(settings, credential, TOPIC)

    async def publish(self, event: Json) -> None:
        from azure.servicebus import ServiceBusMessage

        # A subscription's filter cannot look into the body.
        data = event.get("data", {})
        message = ServiceBusMessage(
            json.dumps(event),
            content_type="application/cloudevents+json; charset=utf-8",
            message_id=event["id"],
            subject=event.get("subject"),
            application_properties={
                "type": event["type"],
                "source": event["source"],
                **{name: data[name] for name in ("kind", "status") if name in data},
            },
        )
        async with self._channel.sender() as sender:
            await sender.send_messages(message)

    async def aclose(self) -> None:
        await self._channel.aclose()


class _Channel:
    """One queue or topic, for one caller at a time: the SDK's links are not safe to share."""

    def __init__(self, settings: AzureSettings, credential: Credential, name: str) -> None:
        self._settings = settings
        self._credential = credential
        self._name = name
        self._turn = asyncio.Lock()
        self._client: ServiceBusClient | None = None
        self._sender: ServiceBusSender | None = None
        self._closing: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def sender(self) -> AsyncIterator["ServiceBusSender"]:
        async with self._call() as client:
            # On the wire a topic's sender and a queue's are the same.
            sender = self._sender = self._sender or _hurried(client.get_queue_sender(self._name))
            try:
                yield sender
            except BaseException:
                self._sender = None  # It may have stopped halfway through a frame.
                self._retire(sender)
                raise

    @asynccontextmanager
    async def receiver(self) -> AsyncIterator["ServiceBusReceiver"]:
        async with self._call() as client:
            receiver = client.get_queue_receiver(self._name)
            try:
                # Open it now, or signing in would use up the first wait for a message.
                yield await receiver.__aenter__()
            finally:
                self._retire(receiver)

    async def aclose(self) -> None:
        if self._sender:
            self._retire(self._sender)
            self._sender = None
        await asyncio.gather(*self._closing)

    @asynccontextmanager
    async def _call(self) -> AsyncIterator["ServiceBusClient"]:
        client = self._client = self._client or self._new_client()
        try:
            async with asyncio.timeout(CALL_SECONDS), self._turn:
                yield client
        except TimeoutError as error:
            message = f"Service Bus ({self._name}) did not answer in {CALL_SECONDS} s"
            raise MessagingUnavailable(message) from error
        except Exception as error:  # A broken link also raises the AMQP layer's private errors.
            raise MessagingUnavailable(f"Service Bus ({self._name}): {error}") from error

    def _new_client(self) -> "ServiceBusClient":
        from azure.servicebus.aio import ServiceBusClient

        # The one quick retry replaces a link that the service closed while it was idle.
        if self._settings.service_bus:
            secret = self._settings.service_bus.get_secret_value()
            return ServiceBusClient.from_connection_string(
                secret, retry_total=1, retry_backoff_factor=0.05
            )
        if isinstance(namespace := self._settings.service_bus_namespace, Broken):
            raise MessagingUnavailable(str(namespace))
        if namespace:
            return ServiceBusClient(
                namespace, self._credential(), retry_total=1, retry_backoff_factor=0.05
            )
        raise MessagingUnavailable(f"{SERVICE_BUS_NAMESPACE} is not set")

    def _retire(self, link: "ServiceBusSender | ServiceBusReceiver") -> None:
        """Close it without making the caller wait: that takes up to a second, or hangs."""

        async def close() -> None:
            with suppress(Exception):
                await asyncio.wait_for(link.close(), CALL_SECONDS)

        task = asyncio.create_task(close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)


def _hurried(sender: "ServiceBusSender") -> "ServiceBusSender":
    """The SDK sleeps 50 ms after each frame that opens a link, half a second in all.

    It has no option for that, so this reaches inside it, and pyproject.toml holds its version.
    """
    inside: Any = sender
    create_handler = inside._create_handler

    def create_hurried_handler(auth: object) -> None:
        create_handler(auth)
        read_a_frame = inside._handler.client_ready_async

        async def read_until_ready() -> bool:
            while not await read_a_frame():  # noqa: ASYNC110
                await asyncio.sleep(0.001)
            return True

        inside._handler.client_ready_async = read_until_ready

    inside._create_handler = create_hurried_handler
    return sender


def _reason(message: "ServiceBusReceivedMessage") -> str | None:
    reason = (message.application_properties or {}).get(b"reason")
    return reason.decode() if isinstance(reason, bytes) else None
