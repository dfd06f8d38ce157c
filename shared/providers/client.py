"""JSON calls to one backend: its token, its time limit, and its table of errors.

Gateways and proxies answer too. So an error counts only in the backend's own words, and a success
only in the shape that its caller expects. Anything else is `Foreign`, and is waited out.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from pydantic_core import from_json, to_json

from shared.domain.model import Json
from shared.providers.errors import (
    BackendError,
    Foreign,
    NotConfigured,
    Refused,
    Throttled,
    Transient,
    Unanswered,
    Unreachable,
)
from shared.providers.transport import Transport

MAX_RETRY_AFTER = 3600
Token = Callable[[], Awaitable[str]]


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: Json

    @property
    def retry_after(self) -> float | None:
        seconds = self.headers.get("retry-after", "")
        return min(int(seconds), MAX_RETRY_AFTER) if seconds.isdecimal() else None


@dataclass(frozen=True, slots=True)
class Endpoint:
    setting: str  # Named in the error when `url` is not set.
    url: str | None
    token: Token | None
    transport: Transport
    timeout: float


def by_status(status: int) -> type[BackendError]:
    """What an error means when the provider's own table has no row for it."""
    if status == 429:
        return Throttled
    if status in (408, 504):
        return Unanswered
    # A 401 is a token that expired on its way, or one that someone is about to replace.
    return Transient if status >= 500 or status == 401 else Refused


class Client:
    def __init__(
        self,
        endpoint: Endpoint,
        error_of: Callable[[Reply], BackendError],
        is_own_error: Callable[[Reply], bool] = lambda reply: bool(reply.body),
    ) -> None:
        self._endpoint = endpoint
        self._error_of = error_of
        self._is_own_error = is_own_error

    async def call(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        """`path` is already percent-encoded. Raises a `BackendError` unless the answer is 2xx."""
        endpoint = self._endpoint
        if endpoint.url is None:
            message = f"This deployment has no backend for it: set {endpoint.setting}."
            raise NotConfigured("BackendNotConfigured", message, status=400)
        headers = {"Accept": "application/json", **(headers or {})}
        if body is not None:
            headers["Content-Type"] = "application/json"
        timed_out: type[BackendError] = Unreachable
        try:
            async with asyncio.timeout(endpoint.timeout):
                if endpoint.token:
                    headers["Authorization"] = f"Bearer {await endpoint.token()}"
                timed_out = Unanswered
                raw = await endpoint.transport.exchange(
                    method, endpoint.url + path, headers, None if body is None else to_json(body)
                )
        except TimeoutError:
            raise timed_out("BackendTimeout", f"No answer within {endpoint.timeout:g} s.") from None
        reply = Reply(raw.status, raw.headers, _object_in(raw.body))
        if not 200 <= reply.status < 300:
            is_own = reply.status >= 400 and self._is_own_error(reply)
            raise self._error_of(reply) if is_own else self._foreign_error(reply)
        if method == "GET" and not reply.body:
            raise self.unexpected("a JSON object")
        return reply

    async def find(self, path: str, is_expected: Callable[[Json], bool] = bool) -> Json | None:
        """None only when the backend itself says that there is no such resource."""
        try:
            body = (await self.call("GET", path)).body
        except Refused as error:
            if not self.is_absence(error):
                raise
            return None
        if not is_expected(body):
            raise self.unexpected("the resource that was asked for")
        return body

    def is_absence(self, error: Refused) -> bool:
        return error.status == 404

    def unexpected(self, what: str) -> Foreign:
        return Foreign("BackendUnreadable", f"The answer was not {what}. {self._advice}")

    def path_of(self, link: str) -> str:
        """A link from the backend, less its host: our token goes to the configured one alone."""
        parts = re.fullmatch(r"(?:https?://[^/?#]*)?(/[!-~]*)", link)
        if parts is None:
            raise self.unexpected("a link that can be followed")
        path = parts[1].removeprefix(urlsplit(self._endpoint.url or "").path)
        return path if path.startswith("/") else parts[1]

    def _foreign_error(self, reply: Reply) -> BackendError:
        """The body is not quoted, since a proxy may echo the request's headers in it."""
        message = f"The answer was a {reply.status} that is not the backend's. {self._advice}"
        if reply.status == 429:
            return Throttled("Http429", message, status=429, retry_after=reply.retry_after)
        return Foreign("BackendUnreadable", message, retry_after=reply.retry_after)

    @property
    def _advice(self) -> str:
        return f"Check {self._endpoint.setting}, and any gateway or proxy on the way."


def entries_of(value: object, key: str) -> list[Json] | None:
    """A page's entries, provided that each is an object that has this member as text."""
    if isinstance(value, list) and all(
        isinstance(entry, dict) and isinstance(entry.get(key), str) for entry in value
    ):
        return value
    return None


def _object_in(body: bytes) -> Json:
    try:
        parsed = from_json(body)
    except ValueError:  # Empty, or a gateway's HTML.
        return {}
    return parsed if isinstance(parsed, dict) else {}
