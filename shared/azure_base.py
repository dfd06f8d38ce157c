"""As much of the app on Azure as its queue needs, so that the queue can connect before the rest."""

import logging
from typing import TYPE_CHECKING

from shared.credentials import AzureIdentity
from shared.domain.model import system_clock
from shared.messaging.service_bus import ServiceBusQueue
from shared.settings.azure import AzureSettings

if TYPE_CHECKING:
    from azure.core.credentials_async import AsyncTokenCredential


class AzureBase:
    def __init__(self) -> None:
        logging.getLogger("azure").setLevel(logging.WARNING)  # Its SDKs log every request.
        self.settings = AzureSettings()
        self.identity = AzureIdentity(self._managed_identity, system_clock)
        self.queue = ServiceBusQueue(self.settings, self.identity.credential)

    def _managed_identity(self) -> "AsyncTokenCredential":
        from azure.identity.aio import ManagedIdentityCredential

        return ManagedIdentityCredential(client_id=self.settings.client_id)
