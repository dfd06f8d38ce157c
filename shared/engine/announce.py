"""Tells of, archives and announces a finished operation. It stays due until all are done."""

import logging
from contextlib import suppress
from datetime import timedelta

from shared.domain.model import Json
from shared.domain.notifications import Notification
from shared.domain.operation.document import Operation
from shared.domain.operation.view import view_of
from shared.domain.operation.work import ENDINGS
from shared.engine.deliver import TRY_FOR
from shared.engine.fleet_link import wake_target
from shared.engine.logs import log
from shared.engine.notices import notifications_of
from shared.engine.services import Services
from shared.engine.transaction import Transaction, transact
from shared.messaging.protocol import MessagingUnavailable, archive_folder
from shared.store.protocol import Conflict


async def announce(services: Services, operation: Operation) -> None:
    await _notify(services, operation)
    await wake_target(services, operation)
    view = view_of(operation)
    request = operation.model_dump(mode="json", include={"goal"})
    try:
        await services.archive.keep(archive_path(operation), view | request)
        await services.topic.publish(cloud_event(view))
    except MessagingUnavailable as error:
        operation.setbacks += 1
        seconds = services.pace.back_off_seconds(operation.setbacks, services.random)
        operation.due_at = services.clock() + timedelta(seconds=seconds)
        log("announcement-delayed", str(error), logging.WARNING, **operation.about)
    else:
        operation.mark_announced()
    with suppress(Conflict):  # Another worker did the same.
        await services.store.commit([operation])


async def _notify(services: Services, operation: Operation) -> None:
    """First, so that an archive that is down keeps no one from hearing of a failure."""
    now = services.clock()

    async def store_once(transaction: Transaction) -> None:
        ending, why = ENDINGS[operation.status], str(operation.error or "")
        for owed in notifications_of(services, operation, ending, why, now):
            if not await transaction.find(Notification, owed.id):
                transaction.put(owed)

    if operation.end_time and now - operation.end_time < TRY_FOR:
        await transact(services, operation.partition, store_once)


def archive_path(operation: Operation) -> str:
    folder = archive_folder(operation.partition)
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
