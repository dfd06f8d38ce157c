"""Change feed: sends the queue a message for each operation, for when it is due."""

import azure.functions as func

from functions.hosting import app
from shared import names

blueprint = func.Blueprint()


@blueprint.cosmos_db_trigger(
    arg_name="documents",
    connection=names.COSMOS_CONNECTION,
    database_name=names.DATABASE,
    container_name=names.CONTAINER,
    lease_container_name=names.LEASES,
    feed_poll_delay=500,
    max_items_per_invocation=200,
)
async def dispatch(documents: func.DocumentList) -> None:
    await app().worker.on_changes(document.data for document in documents)
