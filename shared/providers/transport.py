"""Bytes to a backend and back. The fault simulation puts its own `Transport` here."""

import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import aiohttp
from yarl import URL

from shared.providers.errors import Refused, Unanswered, Unreachable

MOST_REPLY_BYTES = 32 * 2**20  # The largest real one, a region's VM sizes, has a few MB.
USER_CREDENTIAL = re.compile(r".*/managedClusters/[\w-]+/listClusterUserCredential", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class RawReply:
    status: int
    headers: Mapping[str, str]  # With lower-case names.
    body: bytes


class Transport(Protocol):
    async def exchange(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> RawReply:
        """Send a write at most once. Raises `Unreachable` or `Unanswered`."""

    async def aclose(self) -> None: ...


@dataclass(frozen=True, slots=True)
class DisabledTransport:
    """For a backend with a broken setting. Its operations wait, as someone can still correct it."""

    cause: str

    async def exchange(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> RawReply:
        raise Unreachable("InvalidSetting", self.cause)

    async def aclose(self) -> None:
        pass


@dataclass(frozen=True, slots=True)
class ReadOnlyTransport:
    """Whatever the code above it asks, and whatever the token may do, nothing is changed."""

    inner: Transport

    async def exchange(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> RawReply:
        path = URL(url, encoded=True).raw_path
        if method != "GET" and not (method == "POST" and USER_CREDENTIAL.fullmatch(path)):
            raise Refused("ReadOnly", f"This process only reads, so {method} {path} was not sent.")
        return await self.inner.exchange(method, url, headers, body)

    async def aclose(self) -> None:
        await self.inner.aclose()


class HttpTransport:
    """One kept pool of connections. It stops reading a reply once past `most_bytes`."""

    def __init__(self, most_bytes: int = MOST_REPLY_BYTES) -> None:
        self._most_bytes = most_bytes

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            # Unlimited, or calls that hang on one cluster would starve all the others.
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),  # Each caller has a limit of its own.
            cookie_jar=aiohttp.DummyCookieJar(),
            # Or a POST with no body would claim to hold application/octet-stream.
            skip_auto_headers=["Content-Type"],
            middlewares=[_never_resend_writes],
        )

    async def exchange(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> RawReply:
        try:
            async with self._session.request(
                method, URL(url, encoded=True), headers=headers, data=body, allow_redirects=False
            ) as reply:
                names = {name.lower(): value for name, value in reply.headers.items()}
                return RawReply(reply.status, names, await self._body_of(reply))
        except (aiohttp.ClientConnectorError, ssl.SSLError) as error:
            raise Unreachable("BackendUnreachable", str(error)) from None
        except aiohttp.ClientError:
            raise _cut() from None

    async def _body_of(self, reply: aiohttp.ClientResponse) -> bytes:
        body = bytearray()
        while len(body) <= self._most_bytes and (chunk := await reply.content.read(2**16)):
            body += chunk
        return bytes(body)

    async def aclose(self) -> None:
        if "_session" in vars(self):
            await self._session.close()


async def _never_resend_writes(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp would repeat a PUT or DELETE whose connection dropped, without looking first."""
    try:
        return await handler(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        if request.method == "GET" or isinstance(error, aiohttp.ClientConnectorError):
            raise
        raise _cut() from None


def _cut() -> Unanswered:
    return Unanswered("BackendUnreachable", "The connection ended without a reply.")
