"""The `Store` on Cosmos DB, at session consistency."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any

from azure.core.credentials_async import AsyncTokenCredential
from azure.core.exceptions import AzureError, HttpResponseError
from azure.core.pipeline import PipelineRequest, PipelineResponse
from azure.cosmos.aio import CosmosClient
from azure.cosmos.exceptions import CosmosBatchOperationError, CosmosResourceNotFoundError

from shared.domain.documents import Document
from shared.domain.model import Json
from shared.domain.operation.document import Operation, OperationKey
from shared.domain.problems import clip
from shared.names import CONTAINER, DATABASE
from shared.settings.azure import COSMOS_ENDPOINT, AzureSettings
from shared.store import cosmos_items as items
from shared.store import cosmos_queries as queries
from shared.store.protocol import Conflict, D, OperationQuery, Skipped, StoreUnavailable, load_each

CALL_SECONDS = 15  # With all its retries; well inside a lease.
THROTTLE_RETRIES = 5
CATCH_UP_SECONDS = (0.02, 0.06, 0.2)  # Pauses for a replica that is behind.
LOST_RACE = (404, 409, 412)  # Gone, already there, changed.
REPLICA_BEHIND_SESSION = 1002  # The sub-status of a 404 that does not mean "no such item".
SESSION_HEADER = "x-ms-session-token"


class CosmosStore:
    def __init__(
        self, settings: AzureSettings, credential: Callable[[], AsyncTokenCredential]
    ) -> None:
        self._client = _client(settings, credential)
        self._container = self._client.get_database_client(DATABASE).get_container_client(CONTAINER)

    async def read(self, kind: type[D], partition: str, id: str) -> D | None:
        if not items.is_address(partition, id):
            return None
        async with _call():
            # Whoever names an operation was told of it, perhaps by another instance just now.
            item = await self._item(partition, id, is_expected=kind is Operation)
        return items.load(kind, item) if item and item["type"] == kind.TYPE else None

    async def commit(self, puts: Sequence[Document], removes: Sequence[Document] = ()) -> None:
        if not (writes := items.batch(puts, removes)):
            return
        async with _call():
            try:
                # By default the SDK resends when the connection drops. A batch that had been
                # applied would then lose to itself, and pass for one that wrote nothing.
                results = await self._container.execute_item_batch(
                    writes, [*puts, *removes][0].partition, retry_connect=0, retry_read=0
                )
            except CosmosBatchOperationError as error:
                if error.status_code in LOST_RACE:
                    raise Conflict("A document changed since it was read.") from error
                raise
        for document, result in zip(puts, results, strict=False):
            document.etag = result["eTag"]

    async def all(
        self, kind: type[D], partition: str | None = None, skipped: list[Skipped] | None = None
    ) -> list[D]:
        found = await self._query(queries.of_type(kind.TYPE, partition))
        return load_each(kind, map(items.row, found), skipped)

    async def due(self, now: datetime, limit: int) -> list[OperationKey]:
        found = await self._query(queries.due(now, limit))
        return [OperationKey(item["partition"], items.document_id(item)) for item in found]

    async def operations(
        self, query: OperationQuery, skipped: list[Skipped] | None = None
    ) -> list[Operation]:
        found = await self._query(queries.operations(query))
        return load_each(Operation, map(items.row, found), skipped)

    async def aclose(self) -> None:
        await self._client.close()

    async def _item(self, partition: str, id: str, *, is_expected: bool) -> Json | None:
        pauses = list(CATCH_UP_SECONDS)
        while True:
            try:
                return await self._container.read_item(items.item_id(id), partition)
            except CosmosResourceNotFoundError as error:
                if pauses and (is_expected or error.sub_status == REPLICA_BEHIND_SESSION):
                    await asyncio.sleep(pauses.pop(0))
                elif error.sub_status:
                    raise
                else:
                    return None

    async def _query(self, query: queries.Query) -> list[Json]:
        if not items.is_partition(query.partition or ""):
            return []
        scope: Json = {} if query.partition is None else {"partition_key": query.partition}
        async with _call():
            found = self._container.query_items(query.text, parameters=query.parameters, **scope)
            return [item async for item in found]


def _client(
    settings: AzureSettings, credential: Callable[[], AsyncTokenCredential]
) -> CosmosClient:
    session = SessionTokens()
    options: Json = {
        "raw_request_hook": session.attach,
        "raw_response_hook": session.record,
        # The account has one region. With discovery on, the SDK resends a batch after a 503.
        "enable_endpoint_discovery": False,
        "retry_throttle_total": THROTTLE_RETRIES,
        "retry_connect": 1,
        "retry_read": 1,
    }
    if settings.cosmos:
        return CosmosClient.from_connection_string(settings.cosmos.get_secret_value(), **options)
    if not settings.cosmos_endpoint:
        raise ValueError(f"Set {COSMOS_ENDPOINT} to the Cosmos DB account's endpoint.")
    return CosmosClient(settings.cosmos_endpoint, credential(), **options)


@asynccontextmanager
async def _call() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(CALL_SECONDS):
            yield
    except TimeoutError as error:
        raise StoreUnavailable(f"Cosmos DB did not answer in {CALL_SECONDS} seconds.") from error
    except HttpResponseError as error:
        reason = clip(str(error.message), 500)
        raise StoreUnavailable(f"Cosmos DB answered {error.status_code}: {reason}") from error
    except AzureError as error:
        raise StoreUnavailable(f"Cosmos DB could not be reached: {error}") from error


class SessionTokens:
    """Two pipeline hooks, which keep this worker's reads from going back in time.

    The SDK does not take the token from the reply to a transactional batch, and we write in no
    other way. Left to it, a read could miss our own write, or return the very copy that a batch
    just lost to.
    """

    def __init__(self) -> None:
        self._newest: dict[str, str] = {}  # By physical partition.

    def attach(self, request: PipelineRequest[Any]) -> None:
        if self._newest and "/docs" in request.http_request.url:
            tokens = (f"{part}:{token}" for part, token in self._newest.items())
            request.http_request.headers[SESSION_HEADER] = ",".join(tokens)

    def record(self, response: PipelineResponse[Any, Any]) -> None:
        if "/docs" in response.http_request.url:
            header = response.http_response.headers.get(SESSION_HEADER, "")
            for part, token in re.findall(r"(\w+):([^,]+)", header):
                self._newest[part] = max(token, self._newest.get(part, token), key=_progress)


def _progress(token: str) -> list[int]:
    """A token starts `version#sequence number`."""
    return [int(number) for number in re.findall(r"-?\d+", token)[:2]]
