"""Where adapters meet the engine. The only module that knows every provider by name."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from random import Random, SystemRandom
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pydantic import SecretStr

from shared.app import App
from shared.credentials import (
    ARM_SCOPE,
    KUBERNETES_SCOPE,
    AzureIdentity,
    client_credentials,
    fixed_token,
    token_of,
)
from shared.domain.callers import SignIn
from shared.domain.model import Clock, system_clock
from shared.endpoints.client import MAX_REPLY_BYTES, Endpoints, NamedEndpoint
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.logs import log
from shared.engine.services import Services
from shared.loopback import is_loopback
from shared.messaging.protocol import Archive, Topic, WorkQueue
from shared.providers import aks, aro
from shared.providers.client import Endpoint, Token
from shared.providers.client_credentials import OAuthClient
from shared.providers.pacer import Pacer
from shared.providers.prices import Prices
from shared.providers.protocol import Cluster
from shared.providers.readings import Readings
from shared.providers.transport import (
    DisabledTransport,
    HttpTransport,
    ReadOnlyTransport,
    Transport,
)
from shared.settings import ARM_URL, OFF, PRICES_URL, Broken, Settings
from shared.settings.endpoints import SETTING, EndpointSetting, read_endpoints
from shared.store.protocol import Store

if TYPE_CHECKING:
    from azure.core.credentials_async import AsyncTokenCredential


@dataclass(frozen=True)
class Platform:
    """What differs between Azure, the local host and the tests."""

    store: Store
    queue: WorkQueue
    topic: Topic
    archive: Archive
    sign_in: Callable[[], SignIn]
    identity: AzureIdentity | None = None
    clock: Clock = system_clock
    random: Callable[[], Random] = SystemRandom
    transport: Callable[[], Transport] = HttpTransport
    endpoint_transport: Callable[[], Transport] = lambda: HttpTransport(MAX_REPLY_BYTES)
    kubernetes_transport: Callable[[Cluster], Any] = lambda cluster: None
    broken_settings: Sequence[Broken] = ()
    has_many_users: bool = False  # They sign in, and each has rights of their own.
    only_reads: bool = False  # Every transport then refuses to send a write.

    def guarded(self, transport: Transport) -> Transport:
        return ReadOnlyTransport(transport) if self.only_reads else transport


def assemble(settings: Settings, platform: Platform) -> App:
    pace = settings.pace
    broken = [*settings.broken, *platform.broken_settings]
    identity = None if settings.backend_token else platform.identity
    resources = AsyncExitStack()
    for part in (
        platform.identity,
        platform.store,
        platform.queue,
        platform.topic,
        platform.archive,
    ):
        if part:
            resources.push_async_callback(part.aclose)

    def endpoint(
        setting: str,
        url: str | Broken | None,
        secret: SecretStr | OAuthClient | Broken | Token | None,
    ) -> Endpoint:
        if isinstance(url, Broken):
            return disabled(setting, url)
        if isinstance(secret, Broken):
            return disabled(setting, secret) if url else endpoint(setting, None, None)
        transport = platform.guarded(platform.transport())
        resources.push_async_callback(transport.aclose)
        try:
            token = token_of(secret, url, transport, platform.clock)
        except ValueError as error:
            broken.append(Broken(setting, str(error)))
            return disabled(setting, broken[-1])
        return Endpoint(setting, url, token, transport, pace.call_seconds)

    def disabled(setting: str, cause: Broken) -> Endpoint:
        return Endpoint(setting, "", None, DisabledTransport(str(cause)), pace.call_seconds)

    aks_url = settings.aks_url or (ARM_URL if identity else None)
    aks_secret: SecretStr | Broken | Token | None = settings.backend_token
    if identity and isinstance(aks_url, str) and urlsplit(aks_url).scheme == "https":
        aks_secret = identity.token_for(ARM_SCOPE)
    aro_url = settings.cluster_service_url
    aro_client = client_credentials(settings)
    broken += [aro_client] if isinstance(aro_client, Broken) and aro_client not in broken else []
    aro_secret = aro_client or settings.cluster_service_token or settings.backend_token
    # A short poll speeds up a simulator's limits too, but never ARM's.
    is_simulated = isinstance(aks_url, str) and is_loopback(urlsplit(aks_url).hostname)
    pacer = Pacer(platform.store, platform.clock, pace.speed if is_simulated else 1)
    readings = Readings(platform.clock, pace.poll_seconds)
    prices_url = settings.prices_url or (PRICES_URL if aks_url == ARM_URL else OFF)
    price_list = endpoint("POOLWRIGHT_PRICES_URL", prices_url, None)
    prices = None if prices_url == OFF else Prices(price_list, readings)
    arm = endpoint("POOLWRIGHT_AKS_URL", aks_url, aks_secret)
    providers = [
        aks.provider(arm, pacer, platform.store, readings, prices),
        aro.provider(endpoint("POOLWRIGHT_CLUSTER_SERVICE_URL", aro_url, aro_secret)),
    ]
    resources.push_async_callback(readings.aclose)  # Before the transports that it reads with.

    endpoints = _named_endpoints(settings, platform, resources)
    broken += endpoints.broken
    services = Services(
        store=platform.store,
        queue=platform.queue,
        topic=platform.topic,
        archive=platform.archive,
        providers={provider.surface.cluster_type.lower(): provider for provider in providers},
        pace=pace,
        clock=platform.clock,
        random=platform.random(),
        endpoints=endpoints,
        policies=settings.policies,
        notify=settings.notify,
    )
    token = identity.token_for(KUBERNETES_SCOPE) if identity else None
    kubernetes = KubernetesAccess(
        services, settings.kubeconfigs, token, platform.kubernetes_transport, platform.only_reads
    )
    resources.push_async_callback(kubernetes.aclose)
    for each in broken:
        log("bad-setting", str(each), logging.ERROR, setting=each.setting)
    subnet = None if isinstance(settings.subnet_id, Broken) else settings.subnet_id
    return App(services, kubernetes, platform.sign_in, resources, broken, subnet)


def _named_endpoints(
    settings: Settings, platform: Platform, resources: AsyncExitStack
) -> Endpoints:
    if isinstance(settings.endpoints, Broken):
        return Endpoints(settings.endpoints)
    transport = platform.guarded(platform.endpoint_transport())
    resources.push_async_callback(transport.aclose)

    def named(name: str, entry: EndpointSetting | Broken) -> NamedEndpoint | Broken:
        if isinstance(entry, Broken):
            return entry
        url = entry.url.get_secret_value()
        token = fixed_token(entry.token, url)
        if entry.audience:
            if platform.identity is None:
                return Broken(
                    SETTING, f"{name}: an audience needs an Azure identity; there is none"
                )
            resource = entry.audience.removesuffix("/.default").rstrip("/")
            token = platform.identity.token_for(f"{resource}/.default")
        serves_callers = entry.scope is not None or not platform.has_many_users
        return NamedEndpoint(name, url, token, entry.scope or "/", transport, serves_callers)

    entries = read_endpoints(settings.endpoints)
    return Endpoints({name: named(name, entry) for name, entry in entries.items()})


def on_azure() -> App:
    """Everything from the app's settings, under its managed identity."""
    from shared.messaging.blob import BlobArchive
    from shared.messaging.service_bus import ServiceBusQueue, ServiceBusTopic
    from shared.settings.azure import AzureSettings
    from shared.store.cosmos import CosmosStore

    azure = AzureSettings()
    logging.getLogger("azure").setLevel(logging.WARNING)  # Its SDKs log every request.

    def managed_identity() -> "AsyncTokenCredential":
        from azure.identity.aio import ManagedIdentityCredential

        return ManagedIdentityCredential(client_id=azure.client_id)

    def sign_in() -> SignIn:
        from shared.settings.signin import SignInSettings
        from shared.signin.entra import EntraSignIn

        entra = EntraSignIn(SignInSettings(), system_clock)
        app.resources.push_async_callback(entra.aclose)
        return entra

    identity = AzureIdentity(managed_identity, system_clock)
    platform = Platform(
        store=CosmosStore(azure, identity.credential),
        queue=ServiceBusQueue(azure, identity.credential),
        topic=ServiceBusTopic(azure, identity.credential),
        archive=BlobArchive(azure, identity.credential),
        sign_in=sign_in,
        identity=identity,
        broken_settings=azure.broken,
        has_many_users=True,
    )
    app = assemble(Settings(), platform)
    return app
