"""Service Bus queue: takes one step of the operation that the message names."""

import azure.functions as func

from functions.hosting import app, app_that_sends
from shared import names

blueprint = func.Blueprint()


@blueprint.service_bus_queue_trigger(
    arg_name="message", queue_name=names.WORK_QUEUE, connection=names.SERVICE_BUS_CONNECTION
)
async def advance(message: func.ServiceBusMessage) -> None:
    from shared.messaging.protocol import is_for_an_announcement  # Not at indexing.

    body = message.get_body()
    ready = await app_that_sends(announces=True) if is_for_an_announcement(body) else app()
    await ready.worker.on_message(message.message_id, body)
