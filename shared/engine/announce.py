"""Archives and announces a finished operation. It stays due until both are done."""

import logging
from contextlib import suppress
from datetime import timedelta

from shared.domain.ids import ClusterId
from shared.domain.model import Json
from shared.domain.operation_view import view_of
from shared.domain.operations import Operation
from shared.engine.logs import about, log
from shared.engine.services import Services
from shared.messaging.protocol import MessagingUnavailable, archive_folder
from shared.store.protocol import Conflict


async def announce(services: Services, operation: Operation) -> None:
    view = view_of(operation)
    request = operation.model_dump(mode="json", include={"goal"})
    try:
        await services.archive.keep(archive_path(operation), view | request)
        await services.topic.publish(cloud_event(view))
    except MessagingUnavailable as error:
        operation.setbacks += 1
        seconds = services.pace.back_off_seconds(operation.setbacks, services.random)
        operation.due_at = services.clock() + timedelta(seconds=seconds)
        log("announcement-delayed", str(error), logging.WARNING, **about(operation))
    else:
        operation.mark_announced()
    with suppress(Conflict):  # Another worker did the same.
        await services.store.commit([operation])


def archive_path(operation: Operation) -> str:
    folder = archive_folder(ClusterId.parse(operation.partition))
    return f"{folder}/{operation.end_time:%Y/%m/%d}/{operation.id}.json"


def cloud_event(view: Json) -> Json:
    return {
        "specversion": "1.0",
        "id": view["name"],
        "source": view["id"].rpartition("/operations/")[0],
        "type": f"poolwright.operation.{view['status'].lower()}",
        "subject": view["resourceId"],
        "time": view["endTime"],
        "datacontenttype": "application/json",
        "data": view,
    }
