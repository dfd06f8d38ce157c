"""The API's latest answers. They outlive an outage, and several tabs share one request."""

import asyncio
import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tools.cli.client import Api
from tools.cli.documents import Json
from tools.cli.failure import Failure, NoAnswer, Refusal

MOST_KEPT = 200
REST_FACTOR = 4  # What took a second to answer is not asked again for four,
LONGEST_REST = 8  # but one slow answer must not leave a page old.
NO_ACCESS_REST = 60  # Each try asks the backend for a kubeconfig.
FROM_RECORDS = {"Cache-Control": "max-stale"}


@dataclass(frozen=True)
class Question:
    path: str
    query: tuple[tuple[str, str], ...]
    entries: int | None  # How many of a list's are enough. None for what is no list.
    asks_backend: bool


@dataclass
class Reading:
    body: Json | None = None
    time: datetime | None = None
    trouble: Failure | None = None  # Why the latest request brought nothing newer.
    asked_at: float = -math.inf
    took: float = 0
    asking: asyncio.Task[None] | None = None

    def is_due(self, max_age: float) -> bool:
        rest = max(max_age, min(self.took * REST_FACTOR, LONGEST_REST))
        refusal = self.trouble if isinstance(self.trouble, Refusal) else None
        if refusal and (refusal.status, refusal.code) == (409, "NoKubernetesAccess"):
            rest = max(rest, NO_ACCESS_REST)
        elif self.trouble:
            rest = 0
        return self.asking is None and time.monotonic() - self.asked_at >= rest


class Readings:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._kept: dict[Question, Reading] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._written_at = -math.inf

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def outdate(self) -> None:
        """After a write, which the next page must show."""
        self._written_at = time.monotonic()

    def latest(self, question: Question) -> Reading:
        return self._kept.get(question, Reading())

    async def read(self, question: Question, max_age: float, patience: float) -> Reading:
        """After `patience`, any earlier answer is given, and the request goes on."""
        reading = self._kept.pop(question, Reading())
        self._kept[question] = reading  # Last, so that the least used goes first.
        if len(self._kept) > MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        if reading.is_due(max_age) or reading.asked_at < self._written_at:
            reading.asked_at = time.monotonic()
            reading.asking = task = asyncio.create_task(self._ask(question, reading))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        if reading.asking and not (await asyncio.wait([reading.asking], timeout=patience))[0]:
            slow = NoAnswer(f"{self._api.address.url} is slow to answer.", was_sent=True)
            return Reading(reading.body, reading.time, slow)
        return reading

    async def _ask(self, question: Question, reading: Reading) -> None:
        began, body, trouble = time.monotonic(), None, None
        try:
            body = await self._fetch(question)
        except Failure as failure:
            trouble = failure
        if reading.asking is not asyncio.current_task():  # A later request has taken over.
            return
        reading.asking, reading.trouble, reading.took = None, trouble, time.monotonic() - began
        if trouble is None or (isinstance(trouble, Refusal) and trouble.status in (403, 404)):
            reading.body, reading.time = body, datetime.now(UTC) - timedelta(seconds=reading.took)

    async def _fetch(self, question: Question) -> Json:
        query, headers = dict(question.query), {} if question.asks_backend else FROM_RECORDS
        if question.entries is None:
            return (await self._api.send("GET", question.path, query=query, headers=headers)).body
        entries, warnings = list[Json](), dict[str, Json]()
        query["$top"] = str(question.entries)
        async for page in self._api.pages(question.path, query, headers=headers):
            entries += page["value"]
            warnings |= {each["message"]: each for each in page.get("warnings", ())}
            if len(entries) >= question.entries:
                break
        return page | {"value": entries, "warnings": list(warnings.values())}
