"""Finds the functions of `function_app.py` by their triggers, and fires them, as Azure would."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import azure.functions as func
from azure.functions.servicebus import ServiceBusMessage
from azure.functions.timer import TimerRequest

from shared.domain.model import Json
from shared.engine.logs import log_fault
from shared.store.sqlite import SqliteStore
from tools.local.work_queue import MemoryQueue, Message

MAX_DELIVERIES = 10
PAUSE_AFTER_FAULT_SECONDS = 1


@dataclass(frozen=True)
class Function:
    binding: Json
    options: Json  # Its extension's section of host.json.
    code: Callable[..., Awaitable[Any]]

    async def invoke(self, argument: object) -> Any:
        return await self.code(**{self.binding["name"]: argument})


@cache  # The SDK refuses to list its functions twice.
def functions() -> dict[str, Function]:
    """By the type of their trigger."""
    import function_app

    host = json.loads(Path(function_app.__file__).with_name("host.json").read_bytes())
    found = {}
    for function in function_app.app.get_functions():
        for binding in json.loads(function.get_function_json())["bindings"]:
            if binding["type"].endswith("Trigger"):
                options = host["extensions"].get(binding["type"].removesuffix("Trigger"), {})
                found[binding["type"]] = Function(binding, options, function.get_user_function())
    return found


async def follow_feed(function: Function, store: SqliteStore) -> None:
    """One batch at a time. A batch that fails is not delivered again."""
    binding = function.binding
    feed = store.changes(binding["maxItemsPerInvocation"], binding["feedPollDelay"] / 1000)
    async for batch in feed:
        await _survive(function.invoke(func.DocumentList(map(_document, batch))))


def _document(stored: Json) -> func.Document:
    document = func.Document()
    document.data = stored  # `from_dict` would copy it twice, member by member.
    return document


async def tick(function: Function, period: float) -> None:
    """Runs never overlap."""
    loop = asyncio.get_running_loop()
    while True:
        await _survive(function.invoke(TimerRequest(past_due=False)))
        await asyncio.sleep(period - loop.time() % period)


async def consume(function: Function, queue: MemoryQueue) -> None:
    """Returning completes a message, and raising leaves it to be delivered again."""

    async def deliver(message: Message) -> None:
        if message.deliveries > MAX_DELIVERIES:
            await queue.reject(str(message.id), message.body, "MaxDeliveryCountExceeded")
        else:
            await function.invoke(
                ServiceBusMessage(
                    body=message.body,
                    message_id=str(message.id),
                    delivery_count=message.deliveries,
                    application_properties={},
                    user_properties={},
                )
            )
        await queue.complete(message)

    async def take_more() -> None:
        for message in await queue.receive(limit - len(running)):
            running.add(task := group.create_task(_survive(deliver(message))))
            task.add_done_callback(running.discard)

    limit = function.options["maxConcurrentCalls"]
    running: set[asyncio.Task[bool]] = set()
    async with asyncio.TaskGroup() as group:
        while True:
            if len(running) >= limit:
                await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            elif not await _survive(take_more()):
                await asyncio.sleep(PAUSE_AFTER_FAULT_SECONDS)


async def _survive(invocation: Awaitable[object]) -> bool:
    try:
        await invocation
    except Exception as error:
        log_fault("fault", error)
        return False
    return True
