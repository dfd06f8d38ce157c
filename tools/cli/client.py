"""The HTTP API, as the commands use it.

Of a link in an answer only the path is used, and no redirect is followed, so a token goes to
the configured host and nowhere else.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from http.client import responses
from random import uniform
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from uuid import uuid4

import aiohttp
from yarl import URL

from tools.cli.documents import Json
from tools.cli.failure import Failure, NoAnswer, Refusal
from tools.cli.signin import Address, SignIn

API_VERSION = "2026-09-01"
TIMEOUT = aiohttp.ClientTimeout(total=90, sock_connect=10)
SENDS = 3
LONGEST_RETRY_SECONDS = 10

Strings = Mapping[str, str]


@dataclass(frozen=True)
class Reply:
    body: Json
    operation: str | None  # The id of the operation that the request started.
    etag: str | None


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Strings  # By name in any letter case.
    content: bytes


def reason_header(reason: str | None) -> dict[str, str]:
    """Encoded, so that any text fits in a header."""
    return {"Poolwright-Reason": f"UTF-8''{quote(reason, errors='replace')}"} if reason else {}


class Api:
    def __init__(
        self, address: Address, sign_in: SignIn, warn: Callable[[str], None] = lambda message: None
    ) -> None:
        self.address = address
        self.reason: str | None = None
        self.accept: Sequence[str] = ()  # Consent, for every write and plan.
        self.throttled_seconds: float = 0  # For how long one request waits out 429s.
        self.throttled_code: str | None = None  # Only those with this code, if it is set.
        self._sign_in = sign_in
        self._warn = warn
        self._warned = set[str]()
        self._http = aiohttp.ClientSession(timeout=TIMEOUT, trust_env=not address.is_local)

    async def aclose(self) -> None:
        await self._http.close()

    async def get(self, path: str) -> Json:
        return (await self.send("GET", path)).body

    async def find(self, path: str) -> Json | None:
        try:
            return await self.get(path)
        except Refusal as refusal:
            if refusal.status != 404:
                raise
            return None

    async def pages(
        self,
        path: str,
        query: Strings | None = None,
        search: Json | None = None,
        *,
        headers: Strings | None = None,
    ) -> AsyncIterator[Json]:
        method = "GET" if search is None else "POST"
        while True:
            page = (await self.send(method, path, search, query=query, headers=headers)).body
            if not isinstance(page.get("value"), list):
                raise self._stranger()
            yield page
            if not page.get("nextLink"):
                return
            query = dict(parse_qsl(urlsplit(page["nextLink"]).query))

    async def all(
        self,
        path: str,
        query: Strings | None = None,
        *,
        enough: int | None = None,
        search: Json | None = None,
    ) -> list[Json]:
        """A list's entries, up to the page that makes `enough`. Each warning is passed on once."""
        entries: list[Json] = []
        async for page in self.pages(path, query, search):
            entries += page["value"]
            for warning in page.get("warnings", ()):
                self._warn_once(warning["message"])
            if enough is not None and len(entries) >= enough:
                break
        return entries

    async def start(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        query: Strings | None = None,
        headers: Strings | None = None,
    ) -> str | None:
        """The operation's id, or None if there was nothing to do."""
        # With the same request id, a write that did arrive is not carried out twice.
        headers = {"x-ms-client-request-id": str(uuid4()), **(headers or {})}
        for _ in range(SENDS - 1):
            try:
                return (await self.send(method, path, body, query=query, headers=headers)).operation
            except NoAnswer as failure:
                if not failure.was_sent:
                    raise
            except Refusal as refusal:
                if refusal.retry_after is None or refusal.retry_after > LONGEST_RETRY_SECONDS:
                    raise
                await asyncio.sleep(refusal.retry_after)
        return (await self.send(method, path, body, query=query, headers=headers)).operation

    async def send(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        query: Strings | None = None,
        headers: Strings | None = None,
    ) -> Reply:
        left = self.throttled_seconds
        while True:
            try:
                return await self._send_once(method, path, body, query, headers)
            except Refusal as refusal:
                # Spread out, or all who were refused together would be again.
                seconds = (refusal.retry_after or 1) * uniform(1, 2)
                is_waited_out = refusal.status == 429 and self.throttled_code in (
                    None,
                    refusal.code,
                )
                if not is_waited_out or (left := left - seconds) < 0:
                    raise
                self._warn_once(f"Waiting: {refusal}")
                await asyncio.sleep(seconds)

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._warn(message)

    async def _send_once(
        self,
        method: str,
        path: str,
        body: Json | None,
        query: Strings | None,
        headers: Strings | None,
    ) -> Reply:
        url = URL(self.address.url).with_path(path)
        url = url.with_query({"api-version": API_VERSION, **(query or {})})
        headers = {**(headers or {}), **await self._sign_in.headers()}
        if method != "GET":
            headers |= reason_header(self.reason)
            headers |= {"Poolwright-Accept": ",".join(self.accept)} if self.accept else {}
        return self._read(await self._exchange(method, url, body, headers))

    async def _exchange(self, method: str, url: URL, body: Json | None, headers: Strings) -> Answer:
        try:
            async with self._http.request(
                method, url, json=body, headers=headers, allow_redirects=False
            ) as response:
                return Answer(response.status, response.headers, await response.read())
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            hint = "Start it with `poolwright serve`, or set" if self.address.is_local else "Check"
            cause = "" if self.address.is_local else f" ({error})"
            message = (
                f"Cannot reach Poolwright at {self.address.url}{cause}. {hint} POOLWRIGHT_URL."
            )
            raise NoAnswer(message, was_sent=False) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = type(error).__name__
            message = f"{self.address.url} did not answer {method} {url.path} ({cause})."
            raise NoAnswer(message, was_sent=True) from None

    def _read(self, response: Answer) -> Reply:
        body: Any
        try:
            body = json.loads(response.content or b"{}")
        except ValueError:
            body = None
        if response.status >= 300:
            reason = responses.get(response.status, "")
            message = f"{self.address.url} answered {response.status} {reason}".rstrip() + "."
            target = None
            if isinstance(body, dict) and isinstance(error := body.get("error"), dict):
                message = f"{error.get('code')}: {error.get('message')}"
                target = error.get("target")
            code = response.headers.get("x-ms-error-code")
            wait = response.headers.get("Retry-After", "")
            raise Refusal(
                response.status, code, message, int(wait) if wait.isdecimal() else None, target
            )
        if not isinstance(body, dict):
            raise self._stranger()
        link = response.headers.get("Azure-AsyncOperation")
        operation = unquote(urlsplit(link).path) if link else None
        return Reply(body, operation, response.headers.get("ETag"))

    def _stranger(self) -> Failure:
        return Failure(f"{self.address.url} does not answer as Poolwright. Check POOLWRIGHT_URL.")
