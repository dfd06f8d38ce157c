"""The app as Azure wires it, from settings, on stand-ins for every service that it uses.

The Functions host is missing, so small pumps fire the real trigger functions.
"""

import asyncio
import os
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import replace

import azure.functions as func
from azure.functions.servicebus import ServiceBusMessage
from azure.servicebus.exceptions import ServiceBusError

from shared.engine.pulse import PROBE
from shared.messaging.protocol import decode_work
from shared.wiring import on_azure
from tests.support.amqp import QUICK, amqp_peer, body_of
from tests.support.client import Client
from tests.support.cosmos import CosmosDouble, change_feed
from tests.support.issuer import USER, Issuer
from tests.support.world import BACKEND_TOKEN, LEASE_SECONDS
from tools.local import triggers
from tools.local.host import hosted
from tools.local.triggers import functions
from tools.simulator import SUBSCRIPTION, Simulator

POLL_SECONDS = 0.15
EVERYTHING = {"principal": USER, "role": "Operator", "scope": f"/subscriptions/{SUBSCRIPTION}"}
TRIGGERS = ("feed", "timer", "queue")


class AzureWorld:
    def __init__(self, stack, monkeypatch):
        self.simulator = Simulator(seconds=0.2, throttle=False, token=BACKEND_TOKEN)
        self.cosmos, self.issuer, self.bus = CosmosDouble(), Issuer(), None
        self.messages_handled = 0
        self.cut_next_message = False
        self._stack, self._monkeypatch = stack, monkeypatch

    def set(self, **settings):
        for name, value in settings.items():
            self._monkeypatch.setenv(name, str(value))

    def grant(self, *grants):
        self.set(**self.issuer.environment(grants))

    async def add_messaging(self, blobs):
        self.bus = await self._stack.enter_async_context(amqp_peer())
        self.set(
            POOLWRIGHT_SERVICE_BUS=self.bus.connection_string,
            POOLWRIGHT_ARCHIVE=blobs.connection_string,
        )

    async def add_instance(self, listens_to=TRIGGERS, copies=1):
        """Start one more instance, and give its URL. Each trigger fires `copies` times."""
        bound = {name: _repeated(function, copies) for name, function in functions().items()}
        pumps = {
            "feed": lambda: self._follow_feed(bound["cosmosDBTrigger"]),
            "timer": lambda: triggers.tick(bound["timerTrigger"], POLL_SECONDS),
            "queue": lambda: self._consume(bound["serviceBusTrigger"]),
        }
        app = await self._stack.enter_async_context(aclosing(on_azure()))
        loops = [pumps[name]() for name in listens_to]
        return await self._stack.enter_async_context(hosted(app, loops))

    def client(self, url, token=None):
        client = Client(url, {"Authorization": f"Bearer {token}"} if token else None)
        self._stack.push_async_callback(client.aclose)
        return client

    def stored_operations(self):
        return {item["id"]: item for item in self.cosmos.documents if item["type"] == "operation"}

    async def _follow_feed(self, function):
        async with aclosing(change_feed(self.cosmos.connection_string, 0.1)) as feed:
            async for batch in feed:
                await function.invoke(func.DocumentList(map(func.Document.from_dict, batch)))

    async def _consume(self, function):
        while True:
            with suppress(ServiceBusError):  # As the host does, connect again.
                await self._receive(function)
            await asyncio.sleep(POLL_SECONDS)

    async def _receive(self, function):
        queue = function.binding["queueName"]
        async with self.bus.client() as client, client.get_queue_receiver(queue, **QUICK) as link:
            while True:
                messages = await link.receive_messages(20, max_wait_time=0.05)
                await asyncio.gather(*(self._deliver(function, each) for each in messages))
                for message in messages:
                    await link.complete_message(message)

    async def _deliver(self, function, message):
        body = body_of(message)
        if self.cut_next_message and decode_work(body) != PROBE:
            self.cut_next_message, body = False, body[:-2]
        await function.invoke(
            ServiceBusMessage(
                body=body,
                message_id=message.message_id,
                application_properties={},
                user_properties={},
            )
        )
        self.messages_handled += 1


def _repeated(function, copies):
    async def code(**argument):
        await asyncio.gather(*(function.code(**argument) for _ in range(copies)))

    return replace(function, code=code)


@asynccontextmanager
async def azure_world(monkeypatch):
    """With no instance running yet, and with neither Service Bus nor the archive."""
    for name in [name for name in os.environ if name.upper().startswith("POOLWRIGHT_")]:
        monkeypatch.delenv(name)
    async with AsyncExitStack() as stack:
        world = AzureWorld(stack, monkeypatch)
        backend = await stack.enter_async_context(world.simulator.serve())
        await stack.enter_async_context(world.cosmos.serve())
        await stack.enter_async_context(world.issuer.serve())
        world.grant(EVERYTHING)
        world.set(
            POOLWRIGHT_COSMOS=world.cosmos.connection_string,
            POOLWRIGHT_AKS_URL=backend,
            POOLWRIGHT_CLUSTER_SERVICE_URL=backend,
            POOLWRIGHT_BACKEND_TOKEN=BACKEND_TOKEN,
            POOLWRIGHT_POLL_SECONDS=POLL_SECONDS,
            POOLWRIGHT_LEASE_SECONDS=LEASE_SECONDS,
        )
        yield world
