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
from shared.domain.rollout.consent import ACCEPT_HEADER
from tools.cli.client import Api, reason_header
from tools.cli.dialects import Cluster
from tools.cli.documents import Json
from tools.cli.failure import Failure, Misuse, NoAnswer, Refusal
from tools.console.readings import Question, Reading, Readings
from tools.console.templating import TEMPLATES
from tools.console.writes import Refusals, Refused, Writes

# A resource's page has its id for a path.
CLUSTER = "/{cluster:subscriptions/[^/]+/resource[Gg]roups/[^/]+/providers/[^/]+/[^/]+/[^/]+}"
POOL = CLUSTER + "/{kind:agent[Pp]ools|node[Pp]ools}/{pool}"
EVERY_ENTRY = 100_000
RENEWAL = "Poolwright-Renewal"  # The header with which an open page asks for itself.
PATIENCE_SECONDS, FIRST_PATIENCE_SECONDS = 4, 15  # The longer if there is nothing else to show.
LOOK_LASTS = 3
NOT_TYPED = ("form", "shown", "back", "refused")


@dataclass(frozen=True)
class Console:
    root: str
    api: Api
    readings: Readings
    writes: Writes
    refusals: Refusals


CONSOLE = web.AppKey("console", Console)


@dataclass
class Page:
    request: web.Request
    fields: Mapping[str, str]  # Of the query, or of a posted form. Repeated ones make lines.
    trouble: Failure | None = None
    as_of: datetime | None = None  # Of the oldest answer that could not be renewed.
    looked_at: datetime | None = None  # When the backend was last asked for this page.
    caller: Json = field(default_factory=dict)

    @property
    def console(self) -> Console:
        return self.request.app[CONSOLE]

    @property
    def api(self) -> Api:
        return self.console.api

    @property
    def path(self) -> str:
        return self.request.path.removeprefix(self.console.root)

    @property
    def cluster(self) -> Cluster:
        return Cluster.parse(self.request.match_info["cluster"])

    @property
    def pool_name(self) -> str:
        return self.request.match_info["pool"]

    @property
    def pool_id(self) -> str:
        return self.cluster.pool(self.pool_name)

    @property
    def refusal(self) -> Refused | None:
        """Of what was last asked on this page."""
        return self.console.refusals.find(self.field("refused"))

    @property
    def typed(self) -> dict[str, str]:
        return {name: text for name, text in self.fields.items() if name not in NOT_TYPED}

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
        """From the API's records. While the API is away, its last answer, and the page says so."""
        question = Question(path, tuple((query or {}).items()), entries, asks_backend=False)
        reading = await self._read(question, max_age)
        body, time = self._answer(reading)
        if reading.trouble and (self.as_of is None or time < self.as_of):
            self.trouble, self.as_of = reading.trouble, time
        return body

    async def all(self, path: str, *, max_age: float = 0.5, **query: str) -> Json:
        return await self.get(path, query, entries=EVERY_ENTRY, max_age=max_age)

    async def look(self, path: str, *, entries: int | None = None) -> Json:
        """Costs the backend, so it is asked when a page is opened, and not while it stays open."""
        question = Question(path, (), entries, asks_backend=True)
        reading = self.console.readings.latest(question)
        was_answered = reading.body is not None or isinstance(reading.trouble, Refusal)
        if not (was_answered and RENEWAL in self.request.headers):
            reading = await self._read(question, LOOK_LASTS)
        body, time = self._answer(reading)
        self.looked_at = min(time, self.looked_at or time)
        return body

    async def _read(self, question: Question, max_age: float) -> Reading:
        """One request that hangs is enough to know."""
        patience = 0.2 if isinstance(self.trouble, NoAnswer) else PATIENCE_SECONDS
        is_first = self.console.readings.latest(question).body is None
        if is_first and not self.trouble and RENEWAL not in self.request.headers:
            patience = FIRST_PATIENCE_SECONDS
        return await self.console.readings.read(question, max_age, patience)

    def _answer(self, reading: Reading) -> tuple[Json, datetime]:
        if reading.body is None or reading.time is None:
            raise reading.trouble or Failure(f"{self.api.address.url} has not answered yet.")
        return reading.body, reading.time

    async def part(self, reading: Awaitable[Json]) -> Json:
        """For a section that the rest of the page can do without."""
        try:
            return await reading
        except Failure as failure:
            return {"value": [], "warnings": [], "unread": str(failure)}

    async def plan(self, body: Json, **query: str) -> Json:
        path = f"{self.pool_id}/plan"
        return (await self.api.send("POST", path, body, query=query, headers=self.headers)).body

    def why_not(self, *ids: str) -> str | None:
        """Why the caller cannot change these."""
        scopes = [each["scope"] for each in self.caller["grants"] if each["role"] == "Operator"]
        if all(any(contains(scope, id) for scope in scopes) for id in ids):
            return None
        where = "this cluster" if len(ids) == 1 else "the cluster of every target"
        return f"Changes need the Operator role on {where}, which {self.caller['name']} lacks."

    @property
    def headers(self) -> dict[str, str]:
        """For a write and its plan: why, and which blockers are accepted."""
        entries = ",".join(filter(None, map(str.strip, self.field("accept").splitlines())))
        if not (entries.isascii() and entries.isprintable()):
            raise Misuse(f"{entries!r} names no blocker.")
        return reason_header(self.field("reason")) | ({ACCEPT_HEADER: entries} if entries else {})

    async def write(self, write: Callable[[], Coroutine[Any, Any, str]]) -> web.Response:
        """`write` gives the address of the page to show next."""
        form = self.request.path, tuple(self.fields.items())
        return see(f"{await self.console.writes.once(form, write)}#heading")

    def url(self, path: str, /, **query: object) -> str:
        stated = urlencode({name: value for name, value in query.items() if value})
        return self.console.root + quote(path) + (f"?{stated}" if stated else "")

    def url_with(self, **changes: object) -> str:
        return self.url(self.path, **{**self.typed, **changes})

    def render(self, template: str, status: int = 200, **values: object) -> web.Response:
        html = TEMPLATES.get_template(f"{template}.html").render(
            page=self, url=self.url, form_id=uuid4().hex, **values
        )
        body = html.encode(errors="backslashreplace")
        return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")


Show = Callable[[Page], Awaitable[web.Response]]


def view(show: Show) -> Handler:
    """What a form is refused goes back to that form, or to the page that it names as `back`."""

    @wraps(show)
    async def handle(request: web.Request) -> web.Response:
        given = await request.post() if request.method == "POST" else request.query
        texts = {name: [v for v in given.getall(name) if isinstance(v, str)] for name in given}
        page = Page(request, {name: "\n".join(values) for name, values in texts.items()})
        try:
            page.caller = await page.get("/caller", max_age=60)
            return await show(page)
        except Failure as failure:
            if request.method == "POST":
                return _back_to(page.field("back") or page.path, page, failure)
            return page.render("failure", _status_of(failure), failure=failure)

    return handle


def asking(show: Show) -> Handler:
    """For a question. If it cannot be asked, the page above it says why."""

    @wraps(show)
    async def ask(page: Page) -> web.Response:
        try:
            return await show(page)
        except Failure as failure:
            return _back_to(page.path.rpartition("/")[0], page, failure)

    return view(ask)


def see(url: str) -> web.Response:
    return web.Response(status=303, headers={"Location": url})


def _back_to(path: str, page: Page, failure: Failure) -> web.Response:
    """By a redirect, so that the page can be renewed, reloaded and returned to."""
    key = page.field("refused")  # An earlier one says what became of the request, so it stays.
    key = key or page.console.refusals.add(failure, page.request.method)
    return see(f"{page.url(path, **page.typed, refused=key)}#refusal")


def _status_of(failure: Failure) -> int:
    if isinstance(failure, Refusal) and 400 <= failure.status < 500:
        return failure.status
    return 400 if isinstance(failure, Misuse) else 503


async def together(*readings: Awaitable[Json]) -> list[Json]:
    return list(await asyncio.gather(*readings))
