"""Which token goes to which backend. An Azure credential is made only when one is needed."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic import SecretStr

from shared.domain.model import Clock, system_clock
from shared.loopback import is_loopback
from shared.providers.client import Token
from shared.providers.client_credentials import OAuthClient, RenewedToken
from shared.providers.errors import Unreachable
from shared.providers.transport import Transport
from shared.settings import ARM_URL, Broken, Settings

if TYPE_CHECKING:
    from azure.core.credentials import AccessToken
    from azure.core.credentials_async import AsyncTokenCredential

ARM_SCOPE = f"{ARM_URL}/.default"
KUBERNETES_SCOPE = "6dae42f8-4368-4678-94ff-3960e28e3630/.default"  # AKS's API servers.
RENEW_SECONDS_EARLY = 300


class AzureIdentity:
    def __init__(self, make: Callable[[], "AsyncTokenCredential"], clock: Clock) -> None:
        self._make = make
        self._clock = clock
        self._credential: AsyncTokenCredential | None = None
        self._tokens: dict[str, AccessToken] = {}
        self._renewing = defaultdict[str, asyncio.Lock](asyncio.Lock)

    def credential(self) -> "AsyncTokenCredential":
        self._credential = self._credential or self._make()
        return self._credential

    def token_for(self, scope: str) -> Token:
        return partial(self._token, scope)

    async def _token(self, scope: str) -> str:
        from azure.core.exceptions import AzureError

        # The Azure CLI's credential starts a process for every token that it is asked for.
        async with self._renewing[scope]:
            kept = self._tokens.get(scope)
            if kept is None or kept.expires_on - self._clock().timestamp() < RENEW_SECONDS_EARLY:
                try:
                    kept = self._tokens[scope] = await self.credential().get_token(scope)
                except AzureError as error:
                    raise Unreachable("SignInFailed", str(error)) from None
        return kept.token

    async def aclose(self) -> None:
        if self._credential:
            await self._credential.close()


def azure_cli_identity() -> AzureIdentity:
    from azure.identity.aio import AzureCliCredential

    return AzureIdentity(AzureCliCredential, system_clock)


def require_private(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme != "https" and not is_loopback(parts.hostname):
        raise ValueError(f"A token is sent over plain http only on loopback, so not to {url}.")


def client_credentials(settings: Settings) -> OAuthClient | Broken | None:
    """The Cluster Service's OAuth client, if any of its three settings is made."""
    names = [f"cluster_service_{name}" for name in ("token_url", "client_id", "client_secret")]
    url, id, secret = values = [getattr(settings, name) for name in names]
    if not any(values):
        return None
    for name, value in zip(names, values, strict=True):
        if isinstance(value, Broken):
            return value
        if value is None:
            cause = "is needed too: a client has a token URL, an id and a secret"
            return Broken(f"POOLWRIGHT_{name.upper()}", cause)
    try:
        require_private(url)
    except ValueError as error:
        return Broken("POOLWRIGHT_CLUSTER_SERVICE_TOKEN_URL", str(error))
    return OAuthClient(url, id.strip(), secret)


def token_of(
    secret: SecretStr | OAuthClient | Token | None,
    url: str | None,
    transport: Transport,
    clock: Clock,
) -> Token | None:
    if not isinstance(secret, OAuthClient):
        return fixed_token(secret, url) if isinstance(secret, SecretStr) else secret
    if url:
        require_private(url)
    return RenewedToken(secret, transport, clock)


def fixed_token(secret: SecretStr | None, url: str | None) -> Token | None:
    if secret is None or url is None:
        return None
    require_private(url)

    async def token() -> str:
        return secret.get_secret_value().strip()

    return token
