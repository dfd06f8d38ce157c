"""Requests, lists and watches in plain JSON. Every failure becomes `KubernetesUnavailable`."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import quote, urlencode

import httpx2

from shared.domain.model import Json
from shared.kubernetes.connection import TokenSource
from shared.kubernetes.errors import KubernetesUnavailable

PAGE = 500
REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
LONGEST_MESSAGE = 300
DENIAL = re.compile(r'admission webhook ".*" denied the request|AdmissionPolicy .* denied request')
NO_RIGHT = re.compile(r"cannot \w+ resource|does not have access to the resource")  # Or Azure's.

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Resource(Generic[T_co]):
    group: str
    plural: str
    parse: Callable[[Json], T_co]

    @property
    def path(self) -> str:
        return f"/apis/{self.group}/v1/{self.plural}" if self.group else f"/api/v1/{self.plural}"


class Api:
    def __init__(
        self,
        client: httpx2.AsyncClient,
        token: TokenSource | None,
        timeout: float,
        only_reads: bool = False,
    ):
        if only_reads:
            client.event_hooks = {"request": [_refuse_a_write]}
        self.only_reads = only_reads
        self._client = client
        self._server = str(client.base_url).rstrip("/")
        self._token = token
        self._timeout = timeout

    async def aclose(self) -> None:
        await self._client.aclose()

    async def send(
        self, method: str, path: str, body: Json | None = None, query: Json | None = None
    ) -> httpx2.Response:
        """Any answer of the API server's own is returned, whatever its status."""
        response = await self._exchange(method, path, body, query)
        if not _is_own(response):
            raise _foreign(response)
        return response

    async def _exchange(
        self, method: str, path: str, body: Json | None = None, query: Json | None = None
    ) -> httpx2.Response:
        with self._reaching():
            async with asyncio.timeout(self._timeout):
                headers = await self._headers()
                if method == "PATCH":
                    headers["Content-Type"] = "application/merge-patch+json"
                url = self._url(path, query)
                return await self._client.request(method, url, json=body, headers=headers)

    def _url(self, path: str, query: Json | None) -> str:
        """Whole, or the client would parse it three times: a drain makes many small calls."""
        return self._server + path + (f"?{urlencode(query)}" if query else "")

    async def list(
        self, resource: Resource[T], fields: str = "", *, namespace: str = "", labels: str = ""
    ) -> tuple[list[T], str]:
        """Every object, and the version to watch from. Only one page is ever held as JSON."""
        found: list[T] = []
        selectors = {"fieldSelector": fields, "labelSelector": labels}
        query: Json = {"limit": PAGE} | {name: text for name, text in selectors.items() if text}
        root, _, plural = resource.path.rpartition("/")
        path = f"{root}/namespaces/{quote(namespace, '')}/{plural}" if namespace else resource.path
        doing = f"list {resource.plural}"
        while True:
            response = await self._exchange("GET", path, query=query)
            page = read(response, doing, lambda body: body)
            with understanding(doing):
                found.extend(resource.parse(item) for item in page["items"] or ())
                if not page["metadata"].get("continue"):
                    return found, page["metadata"]["resourceVersion"]
                if page["metadata"]["continue"] == query.get("continue"):
                    raise _foreign(response)
                query["continue"] = page["metadata"]["continue"]

    async def watch(self, resource: Resource[object], version: str) -> AsyncGenerator[Json]:
        """Events after `version`, until the server ends the stream."""
        doing = f"watch {resource.plural}"
        with self._reaching(), understanding(doing):
            async with self._client.stream(
                "GET",
                self._url(resource.path, {"watch": "true", "resourceVersion": version}),
                headers=await self._headers(),
                timeout=httpx2.Timeout(self._timeout, read=None),
            ) as response:
                if not response.is_success:
                    await response.aread()
                    raise failure(response, doing)
                if "json" not in response.headers.get("content-type", ""):
                    raise _foreign(response)  # An empty one would pass for "nothing has changed".
                # Split as bytes: as text, some characters in an annotation would end a line too.
                rest = b""
                async for chunk in response.aiter_bytes():
                    *lines, rest = (rest + chunk).split(b"\n")
                    for line in filter(None, lines):
                        yield json.loads(line)
                if rest:
                    yield json.loads(rest)

    async def _headers(self) -> dict[str, str]:
        headers = {"Accept": "application/json", "User-Agent": "poolwright"}
        if self._token:
            try:
                headers["Authorization"] = f"Bearer {(await self._token()).strip()}"
            except Exception as error:  # Any identity library's, and its text may hold a secret.
                raise KubernetesUnavailable(
                    f"No token could be had for the Kubernetes API ({type(error).__name__})."
                ) from None
        return headers

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        api = f"The Kubernetes API at {self._client.base_url.netloc.decode()}"
        try:
            yield
        except (TimeoutError, httpx2.TimeoutException):
            raise KubernetesUnavailable(f"{api} gave no answer in {self._timeout:g} s.") from None
        except (httpx2.HTTPError, OSError, UnicodeError) as error:
            # Only a failure to connect is sure not to quote a header.
            cause = str(error) if isinstance(error, httpx2.ConnectError) else ""
            raise KubernetesUnavailable(
                f"{api} cannot be reached ({cause or type(error).__name__})."
            ) from None


async def _refuse_a_write(request: httpx2.Request) -> None:
    """Every request passes here on its way to the connection. A dry run counts as a write."""
    method, path = request.method, request.url.path
    if method != "GET" and not (method == "POST" and path.endswith(REVIEWS)):
        message = f"This process only reads, so {method} {path} was not sent."
        raise KubernetesUnavailable(message, refused=True)


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Run calls at once. If one fails, the others still end before it is raised."""
    results: list[T] = []
    for result in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


@contextmanager
def understanding(doing: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError):
        raise KubernetesUnavailable(
            f"The Kubernetes API's answer to a request to {doing} could not be understood."
        ) from None


def read(response: httpx2.Response, doing: str, parse: Callable[[Json], T]) -> T:
    if not response.is_success:
        raise failure(response, doing)
    with understanding(doing):
        return parse(response.json())


def message_of(response: httpx2.Response) -> str:
    """What the server said, on one bounded line."""
    try:
        status = response.json()
        causes = (status.get("details") or {}).get("causes") or ()
        text = " ".join([status["message"], *(cause.get("message", "") for cause in causes)])
    except (ValueError, LookupError, TypeError, AttributeError):
        text = response.reason_phrase
    return " ".join(text.split())[:LONGEST_MESSAGE].rstrip(".")


def is_denied(response: httpx2.Response) -> bool:
    """Whether an admission webhook or policy refused the request. It chooses its own status."""
    return _says(response, DENIAL)


def lacks_right(response: httpx2.Response) -> bool:
    return response.status_code == 403 and _says(response, NO_RIGHT) and not is_denied(response)


def _says(response: httpx2.Response, words: re.Pattern[str]) -> bool:
    with suppress(ValueError):
        match response.is_success or response.json():
            case {"kind": "Status", "message": str(message)}:
                return words.search(message) is not None
    return False


def _is_own(response: httpx2.Response) -> bool:
    """Whether the API server gave this answer, and not a gateway or proxy before it."""
    if response.status_code == 429:  # Its own rate limiter answers in plain text too.
        return True
    if is_denied(response):
        return True
    try:
        body = response.json()
    except ValueError:
        return False
    match response.status_code, body:
        case 404, {"kind": "Status", "reason": "NotFound", "details": {"name": str()}}:
            return True
        case 404, _:  # One that names no object is about the route.
            return False
        case _, {"kind": str(kind)}:
            return response.is_success or kind == "Status"
    return False


def _foreign(response: httpx2.Response) -> KubernetesUnavailable:
    return KubernetesUnavailable(
        f"The answer was a {response.status_code} that is not the Kubernetes API's; "
        "check the kubeconfig's server, and any gateway or proxy on the way."
    )


def failure(response: httpx2.Response, doing: str) -> KubernetesUnavailable:
    if not _is_own(response):
        return _foreign(response)
    if is_denied(response):
        return KubernetesUnavailable(
            f"The cluster's admission control does not let Poolwright {doing} "
            f"({message_of(response)}); exempt its identity from that policy.",
            refused=True,
        )
    if response.status_code == 401:
        return KubernetesUnavailable(
            "The Kubernetes API does not accept Poolwright's credential (401).", refused=True
        )
    if response.status_code == 403:
        fix = "; bind the ClusterRole poolwright to its identity" if lacks_right(response) else ""
        message = f"Poolwright may not {doing} ({message_of(response)}){fix}."
        return KubernetesUnavailable(message, refused=True)
    return KubernetesUnavailable(
        f"The Kubernetes API answered {response.status_code} to a request to {doing}: "
        f"{message_of(response)}."
    )
