"""The one way to an endpoint, within a limit of time and size.

A URL may itself be a secret, so nothing that leaves here quotes one, nor a library's error.
"""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from urllib.parse import unquote, urlsplit

from shared.domain.callers import contains
from shared.domain.problems import clip
from shared.providers.client import Token
from shared.providers.errors import BackendError, Unreachable
from shared.providers.transport import RawReply, Transport
from shared.settings import Broken

MAX_REPLY_BYTES = 1024 * 1024
MAX_QUOTE = 500
SHORTEST_SECRET = 12  # Of a part of a URL. Shorter ones are words, such as `services`.


class NoReply(Exception):
    """Its text is a sentence that anyone may see."""


@dataclass(frozen=True, slots=True)
class NamedEndpoint:
    name: str
    url: str = field(repr=False)
    token: Token | None
    scope: str
    transport: Transport
    serves_callers: bool = True  # Or else only policies and notifications.

    @property
    def fingerprint(self) -> str:
        return sha256(self.url.encode()).hexdigest()[:16]

    async def post(self, body: bytes, content_type: str, seconds: float, path: str = "") -> "Reply":
        """For an answer that is read. Raises `NoReply`."""
        reply = await self.tell(body, content_type, seconds, path)
        if len(reply.raw.body) > MAX_REPLY_BYTES:
            raise NoReply(f"Endpoint {self.name} answered with more than 1 MiB.")
        return reply

    async def tell(self, body: bytes, content_type: str, seconds: float, path: str = "") -> "Reply":
        """The reply's body may be cut. `path` is added to the URL's own, unless that ends so."""
        parts, token = urlsplit(self.url), ""
        if path:
            parts = parts._replace(path=parts.path.rstrip("/").removesuffix(path) + path)
        headers = {"Content-Type": content_type, "Accept": "application/json"}
        try:
            async with asyncio.timeout(seconds):
                if token := await self.bearer():
                    headers["Authorization"] = f"Bearer {token}"
                raw = await self.transport.exchange("POST", parts.geturl(), headers, body)
        except TimeoutError:
            raise NoReply(f"Endpoint {self.name} did not answer within {seconds:g} s.") from None
        except Unreachable:
            trouble = "could not be reached: see to its name, its certificate and the network"
            raise NoReply(f"Endpoint {self.name} {trouble}.") from None
        except (BackendError, ValueError):
            raise NoReply(f"Endpoint {self.name} gave no whole HTTP answer.") from None
        return Reply(self, raw, token)

    async def bearer(self) -> str:
        try:
            return await self.token() if self.token else ""
        except BackendError:
            message = f"Poolwright's identity got no token for the audience of {self.name}."
            raise NoReply(message) from None


@dataclass(frozen=True, slots=True)
class Reply:
    endpoint: NamedEndpoint
    raw: RawReply = field(repr=False)
    token: str = field(repr=False)

    @property
    def status(self) -> int:
        return self.raw.status

    def describe(self) -> str:
        note = ", and redirects are not followed" if 300 <= self.status < 400 else ""
        return f"Endpoint {self.endpoint.name} answered {self.status}{note}."

    def quote(self, text: str) -> str:
        """The endpoint's own words as one short line, less whatever it echoes of our request."""
        url, parts = self.endpoint.url, urlsplit(self.endpoint.url)
        pieces = [parts.path, parts.query, *re.split(r"[/&=]", f"{parts.path}/{parts.query}")]
        secrets = {url, parts.netloc, self.token, parts.password or ""}
        secrets |= {piece for piece in pieces if len(piece) >= SHORTEST_SECRET}
        for secret in sorted({*secrets, *map(unquote, secrets)} - {""}, key=len, reverse=True):
            text = text.replace(secret, "[hidden]")
        printable = "".join(c if c.isprintable() else " " for c in text[: 2 * MAX_QUOTE])
        return clip(" ".join(printable.split()), MAX_QUOTE)


@dataclass(frozen=True, slots=True)
class Endpoints:
    named: Mapping[str, NamedEndpoint | Broken] | Broken = field(default_factory=dict)

    @property
    def broken(self) -> list[Broken]:
        """The entries that are wrong, in a setting that is otherwise right."""
        entries = () if isinstance(self.named, Broken) else self.named.values()
        return [entry for entry in entries if isinstance(entry, Broken)]

    def get(self, name: str, *clusters: str) -> NamedEndpoint | Broken | None:
        """None also when its scope leaves out one of the clusters."""
        found = self.named if isinstance(self.named, Broken) else self.named.get(name)
        is_barred = isinstance(found, NamedEndpoint) and not all(
            contains(found.scope, cluster) for cluster in clusters
        )
        return None if is_barred else found

    def require(self, name: str, *clusters: str) -> NamedEndpoint:
        """Raises `NoReply`."""
        found = self.get(name, *clusters)
        if isinstance(found, Broken):
            raise NoReply(f"Endpoint {name} cannot be used. {found}.")
        if found is None:
            whose = " for this cluster" if clusters else ""
            raise NoReply(f"POOLWRIGHT_ENDPOINTS has no endpoint {name}{whose}.")
        return found

    def names_for(self, cluster: str) -> list[str]:
        names = () if isinstance(self.named, Broken) else self.named
        return [name for name in names if isinstance(self.get(name, cluster), NamedEndpoint)]

    def names_for_callers(self, cluster: str) -> set[str]:
        return {name for name in self.names_for(cluster) if self.require(name).serves_callers}
