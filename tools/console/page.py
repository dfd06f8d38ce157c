"""What every view works with: the API's answers and their age, the caller's rights, templates."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import wraps
from typing import Any
from urllib.parse import quote, urlencode
from uuid import uuid4

from aiohttp import web
from aiohttp.typedefs import Handler

from shared.domain.callers import contains
from tools.cli.client import Api, reason_header
from tools.cli.dialects import Cluster
from tools.cli.documents import Json
from tools.cli.failure import Failure, Misuse, Refusal
from tools.console.readings import Readings
from tools.console.templating import TEMPLATES
from tools.console.writes import Writes

# A resource's page has its id for a path.
CLUSTER = "/{cluster:subscriptions/[^/]+/resource[Gg]roups/[^/]+/providers/[^/]+/[^/]+/[^/]+}"
POOL = CLUSTER + "/{kind:agent[Pp]ools|node[Pp]ools}/{pool}"
EVERY_ENTRY = 100_000


@dataclass(frozen=True)
class Console:
    root: str
    api: Api
    readings: Readings
    writes: Writes


CONSOLE = web.AppKey("console", Console)


@dataclass
class Page:
    request: web.Request
    fields: Mapping[str, str]  # Of the query, or of a posted form.
    trouble: Failure | None = None
    as_of: datetime | None = None  # Of the oldest answer that could not be renewed.
    caller: Json = field(default_factory=dict)

    @property
    def console(self) -> Console:
        return self.request.app[CONSOLE]

    @property
    def api(self) -> Api:
        return self.console.api

    @property
    def cluster(self) -> Cluster:
        return Cluster.parse(self.request.match_info["cluster"])

    @property
    def pool_name(self) -> str:
        return self.request.match_info["pool"]

    @property
    def pool_id(self) -> str:
        return self.cluster.pool(self.pool_name)

    def field(self, name: str) -> str:
        return self.fields.get(name, "").strip()

    async def get(
        self,
        path: str,
        query: Mapping[str, str] | None = None,
        *,
        entries: int | None = None,
        max_age: float = 0.5,
    ) -> Json:
        """While the API is away, its last answer, and the page then says so."""
        reading = await self.console.readings.read(path, query or {}, entries, max_age)
        if reading.body is None or reading.time is None:
            raise reading.trouble or Failure(f"{self.api.address.url} has not answered yet.")
        if reading.trouble and (self.as_of is None or reading.time < self.as_of):
            self.trouble, self.as_of = reading.trouble, reading.time
        return reading.body

    async def all(self, path: str, *, max_age: float = 0.5, **query: str) -> Json:
        return await self.get(path, query, entries=EVERY_ENTRY, max_age=max_age)

    async def part(self, reading: Awaitable[Json]) -> Json:
        """For a section that the rest of the page can do without."""
        try:
            return await reading
        except Failure as failure:
            return {"value": [], "warnings": [], "unread": str(failure)}

    async def plan(self, body: Json, **query: str) -> Json:
        return (await self.api.send("POST", f"{self.pool_id}/plan", body, query=query)).body

    def why_not(self, *ids: str) -> str | None:
        """Why the caller cannot change these."""
        scopes = [each["scope"] for each in self.caller["grants"] if each["role"] == "Operator"]
        if all(any(contains(scope, id) for scope in scopes) for id in ids):
            return None
        where = "this cluster" if len(ids) == 1 else "the cluster of every target"
        return f"{self.caller['name']} is a Reader here. Changes need the Operator role on {where}."

    @property
    def headers(self) -> dict[str, str]:
        """For a write: why, and that the pool is still what its preview showed."""
        etag = self.field("etag")
        is_sendable = etag.isascii() and etag.isprintable()
        condition = {"If-Match": etag if is_sendable else '""'} if etag else {}
        return reason_header(self.field("reason")) | condition

    async def write(self, write: Callable[[], Coroutine[Any, Any, str]]) -> web.Response:
        """`write` gives the path of the page to show next."""
        form = self.request.path, tuple(self.fields.items())
        path = await self.console.writes.once(form, write)
        return web.Response(status=303, headers={"Location": self.url(path)})

    def url(self, path: str, **query: object) -> str:
        stated = urlencode({name: value for name, value in query.items() if value})
        return self.console.root + quote(path) + (f"?{stated}" if stated else "")

    def url_with(self, **changes: object) -> str:
        path = self.request.path.removeprefix(self.console.root)
        return self.url(path, **{**self.fields, **changes})

    def render(self, template: str, status: int = 200, **values: object) -> web.Response:
        html = TEMPLATES.get_template(f"{template}.html").render(
            page=self, url=self.url, form_id=uuid4().hex, **values
        )
        body = html.encode(errors="backslashreplace")
        return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")


def view(show: Callable[[Page], Awaitable[web.Response]]) -> Handler:
    @wraps(show)
    async def handle(request: web.Request) -> web.Response:
        given = await request.post() if request.method == "POST" else request.query
        page = Page(request, {k: v for k, v in given.items() if isinstance(v, str)})
        try:
            page.caller = await page.get("/caller", max_age=60)
            return await show(page)
        except Failure as failure:
            return page.render("failure", _status_of(failure), failure=failure)

    return handle


def _status_of(failure: Failure) -> int:
    if isinstance(failure, Refusal) and 400 <= failure.status < 500:
        return failure.status
    return 400 if isinstance(failure, Misuse) else 503


async def together(*readings: Awaitable[Json]) -> list[Json]:
    return list(await asyncio.gather(*readings))
