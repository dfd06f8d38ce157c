"""The archive, on Blob Storage: one JSON blob for each finished operation, written once.

The SDK is imported on first use: a function that archives nothing does not pay for it.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from shared.domain.model import Json
from shared.messaging.protocol import CALL_SECONDS, MessagingUnavailable
from shared.names import ARCHIVE_CONTAINER
from shared.settings import Broken
from shared.settings.azure import ARCHIVE_ENDPOINT, AzureSettings

if TYPE_CHECKING:
    from azure.core.credentials_async import AsyncTokenCredential
    from azure.storage.blob.aio import ContainerClient

LIST_SECONDS = 30.0  # Only a caller waits for it, never a step.


class BlobArchive:
    def __init__(
        self, settings: AzureSettings, credential: Callable[[], "AsyncTokenCredential"]
    ) -> None:
        self._settings = settings
        self._credential = credential
        self._container: ContainerClient | None = None

    async def keep(self, path: str, document: Json) -> None:
        from azure.core.exceptions import ResourceExistsError
        from azure.storage.blob import ContentSettings

        async with self._call() as container:
            try:
                await container.upload_blob(
                    path,
                    json.dumps(document, indent=2).encode(),
                    overwrite=False,
                    content_settings=ContentSettings(content_type="application/json"),
                )
            except ResourceExistsError as error:
                # Not any 409: a container that is being deleted answers with one too.
                if getattr(error, "error_code", None) != "BlobAlreadyExists":
                    raise

    async def paths(self, folder: str) -> list[str]:
        async with self._call(LIST_SECONDS) as container:
            prefix = f"{folder}/" if folder else None
            return [name async for name in container.list_blob_names(name_starts_with=prefix)]

    async def read(self, path: str) -> bytes:
        async with self._call() as container:
            return await (await container.download_blob(path)).readall()

    @asynccontextmanager
    async def _call(self, seconds: float | None = None) -> AsyncIterator["ContainerClient"]:
        from azure.core.exceptions import AzureError

        seconds = seconds or CALL_SECONDS
        container = self._container = self._container or self._new_client()
        try:
            async with asyncio.timeout(seconds):
                yield container
        except TimeoutError as error:
            raise MessagingUnavailable(f"The archive did not answer in {seconds} s") from error
        except AzureError as error:
            raise MessagingUnavailable(f"The archive: {error}") from error

    async def aclose(self) -> None:
        if self._container:
            await self._container.close()

    def _new_client(self) -> "ContainerClient":
        from azure.storage.blob.aio import ContainerClient

        # The SDK's first retry would wait 15 s. The timer tries again sooner.
        if self._settings.archive:
            secret = self._settings.archive.get_secret_value()
            return ContainerClient.from_connection_string(secret, ARCHIVE_CONTAINER, retry_total=0)
        if isinstance(endpoint := self._settings.archive_endpoint, Broken):
            raise MessagingUnavailable(str(endpoint))
        if endpoint:
            return ContainerClient(endpoint, ARCHIVE_CONTAINER, self._credential(), retry_total=0)
        raise MessagingUnavailable(f"{ARCHIVE_ENDPOINT} is not set")
