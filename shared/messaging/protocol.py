"""What the engine sends out. Any call may fail or be repeated: the store keeps what is owed."""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Protocol

from shared.domain.model import Json
from shared.domain.operation.document import OperationKey

CALL_SECONDS = 5.0  # The longest that one call to a service may hold up a step.


class MessagingUnavailable(Exception):
    """Try again later. The message may have arrived all the same."""


class WorkQueue(Protocol):
    async def send(self, keys: Sequence[OperationKey]) -> None:
        """Have `advance` called for each at its `due_at`, with the body from `encode_work`."""

    async def reject(self, message_id: str, body: bytes, reason: str) -> None:
        """Dead-letter a message that can never be handled, so that a person can see why."""

    async def aclose(self) -> None: ...


class Topic(Protocol):
    async def publish(self, event: Json) -> None:
        """Send a CloudEvent in structured form. Its `id` is the same on every repeat."""

    async def aclose(self) -> None: ...


class Archive(Protocol):
    async def keep(self, path: str, document: Json) -> None:
        """Store the document durably, unless something is at that path already."""

    async def paths(self, folder: str) -> list[str]:
        """Of every document below the folder, in no order. "" is the whole archive."""

    async def read(self, path: str) -> bytes: ...

    async def aclose(self) -> None: ...


def archive_folder(scope: str) -> str:
    """Of a cluster, resource group or subscription, by its id, or "" of everything.

    Below a cluster's, each operation is `YEAR/MONTH/DAY/ID.json`, by the day on which it ended.
    """
    parts = scope.lower().rstrip("/").split("/")
    return "/".join([*parts[2:5:2], *parts[7:]])


def encode_work(key: OperationKey) -> bytes:
    when = {"dueAt": key.due_at.isoformat()} if key.due_at else {}
    return json.dumps({"partition": key.partition, "operation": key.id} | when).encode()


def decode_work(body: bytes) -> OperationKey:
    """Raises `ValueError` for a message that can never be handled."""
    try:
        message = json.loads(body)
    except RecursionError:
        raise ValueError("the message is nested too deeply") from None
    match message:
        case {"partition": str(partition), "operation": str(id)} if partition and id:
            return OperationKey(partition, id, _time_in(message.get("dueAt")))
    raise ValueError("the message does not name a partition and an operation")


def _time_in(value: object) -> datetime | None:
    if value is None:
        return None
    with suppress(ValueError):
        if (time := datetime.fromisoformat(str(value))).tzinfo:
            return time
    raise ValueError("the message's dueAt is not a time with its offset")
