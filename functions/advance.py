"""Service Bus queue: takes one step of the operation that the message names."""

import azure.functions as func

from functions.hosting import app
from shared import names

blueprint = func.Blueprint()


@blueprint.service_bus_queue_trigger(
    arg_name="message", queue_name=names.WORK_QUEUE, connection=names.SERVICE_BUS_CONNECTION
)
async def advance(message: func.ServiceBusMessage) -> None:
    await app().worker.on_message(message.message_id, message.get_body())
