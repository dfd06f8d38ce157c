"""Where requests go, and which token they carry."""

import asyncio
import logging
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from shared.loopback import HOST, is_loopback
from tools.cli.failure import Misuse, SignInFailed
from tools.local import token_file

if TYPE_CHECKING:
    from azure.core.credentials import AccessToken
    from azure.core.credentials_async import AsyncTokenCredential

LOCAL_URL = "http://127.0.0.1:7071"
RENEW_SECONDS_EARLY = 120


@dataclass(frozen=True)
class Address:
    url: str
    is_local: bool
    token: str | None = field(default=None, repr=False)
    scope: str | None = None  # To sign in for, when there is no ready-made token.

    @classmethod
    def of(cls, environment: Mapping[str, str]) -> "Address":
        url, token, audience = (
            environment.get(f"POOLWRIGHT_{name}", "").strip()
            for name in ("URL", "TOKEN", "AUDIENCE")
        )
        scheme, host, url = _origin(url or LOCAL_URL)
        is_local = is_loopback(host)
        if scheme == "http" and not is_local:
            raise Misuse(
                f"POOLWRIGHT_URL must use https, or a token would travel openly to {host}."
            )
        if token and not re.fullmatch(r"[!-~]+", token):
            raise Misuse("POOLWRIGHT_TOKEN must be the token alone, without spaces or 'Bearer'.")
        port = urlsplit(url).port or 80
        if (scheme, host) == ("http", "localhost") and token_file.read(port):
            url = f"http://{HOST}:{port}"  # Another user might be listening on that port of ::1.
        if token or is_local:
            return cls(url, is_local, token or None)
        if not audience:
            raise Misuse(f"To sign in to {host}, set POOLWRIGHT_AUDIENCE to its application id.")
        return cls(url, is_local, scope=f"api://{audience.removeprefix('api://')}/.default")

    def local_token(self) -> str | None:
        """Of a `serve` that reaches real clusters. Each start makes another, so none is kept."""
        parts = urlsplit(self.url)
        is_serve = (parts.scheme, parts.hostname) == ("http", HOST)
        return token_file.read(parts.port or 80) if is_serve else None


def _origin(url: str) -> tuple[str, str, str]:
    complaint = Misuse(f"POOLWRIGHT_URL must be a scheme and a host alone, such as {LOCAL_URL}.")
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        raise complaint from None
    has_more = parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc
    if parts.scheme not in ("http", "https") or not parts.hostname or has_more:
        raise complaint
    return parts.scheme, parts.hostname, f"{parts.scheme}://{parts.netloc}"


def _azure_credential() -> "AsyncTokenCredential":
    from azure.identity.aio import DefaultAzureCredential

    logging.getLogger("azure").setLevel(logging.CRITICAL)  # It would log what it then raises.
    # On an Azure machine, that identity would otherwise win over the person at the keyboard.
    return DefaultAzureCredential(exclude_managed_identity_credential=True)


class SignIn:
    def __init__(
        self, address: Address, credential: Callable[[], "AsyncTokenCredential"] = _azure_credential
    ) -> None:
        self._address = address
        self._make_credential = credential
        self._kept: AccessToken | None = None
        self._turn = asyncio.Lock()  # Each renewal may start `az`, so requests share one.

    async def headers(self) -> dict[str, str]:
        scope = self._address.scope
        async with self._turn:
            token = await self._token_for(scope) if scope else self._address.token
        token = token or self._address.local_token()
        return {"Authorization": f"Bearer {token}"} if token else {}

    async def _token_for(self, scope: str) -> str:
        from azure.core.exceptions import AzureError

        if self._kept is None or self._kept.expires_on - time.time() < RENEW_SECONDS_EARLY:
            try:
                async with self._make_credential() as credential:
                    self._kept = await credential.get_token(scope)
            except (AzureError, ValueError) as error:
                cause = " ".join(str(error).split())
                raise SignInFailed(f"Cannot sign in for {scope}; try az login. {cause}") from None
        return self._kept.token
