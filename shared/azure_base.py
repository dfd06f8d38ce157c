"""As much of the app on Azure as Service Bus needs, so that it can connect before the rest."""

import logging
from functools import cache
from typing import TYPE_CHECKING

from shared.messaging.service_bus import ServiceBusQueue, ServiceBusTopic
from shared.settings.azure import AzureSettings

if TYPE_CHECKING:
    from azure.core.credentials_async import AsyncTokenCredential


class AzureBase:
    def __init__(self) -> None:
        logging.getLogger("azure").setLevel(logging.WARNING)  # Its SDKs log every request.
        self.settings = AzureSettings()
        self.credential = cache(self._managed_identity)
        self.queue = ServiceBusQueue(self.settings, self.credential)
        self.topic = ServiceBusTopic(self.settings, self.credential)

    def _managed_identity(self) -> "AsyncTokenCredential":
        from azure.identity.aio import ManagedIdentityCredential

        return ManagedIdentityCredential(client_id=self.settings.client_id)
