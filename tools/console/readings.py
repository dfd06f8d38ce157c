"""The API's latest answers. They outlive an outage, and several tabs share one request."""

import asyncio
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from tools.cli.client import Api
from tools.cli.documents import Json
from tools.cli.failure import Failure, Refusal

MOST_KEPT = 200
PATIENCE_SECONDS = 4  # Then an earlier answer is shown, and the request goes on.
REST_FACTOR = 4  # What took a second to answer is not asked again for four.


@dataclass(frozen=True)
class Question:
    path: str
    query: tuple[tuple[str, str], ...]
    entries: int | None  # How many of a list's are enough. None for what is no list.


@dataclass
class Reading:
    body: Json | None = None
    time: datetime | None = None
    trouble: Failure | None = None  # Why the latest request brought nothing newer.
    asked_at: float = -math.inf
    took: float = 0
    asking: asyncio.Task[None] | None = None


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

    async def read(
        self, path: str, query: Mapping[str, str], entries: int | None, max_age: float
    ) -> Reading:
        question = Question(path, tuple(query.items()), entries)
        reading = self._kept.pop(question, Reading())
        self._kept[question] = reading  # Last, so that the least used goes first.
        if len(self._kept) > MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        rest = 0 if reading.trouble else max(max_age, reading.took * REST_FACTOR)
        is_old = reading.asking is None and time.monotonic() - reading.asked_at >= rest
        if is_old or reading.asked_at < self._written_at:
            reading.asked_at = time.monotonic()
            reading.asking = task = asyncio.create_task(self._ask(question, reading))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        if reading.asking:
            patience = None if reading.body is None else PATIENCE_SECONDS
            if not (await asyncio.wait([reading.asking], timeout=patience))[0]:
                slow = Failure(f"{self._api.address.url} is slow to answer.")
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
            reading.body, reading.time = body, datetime.now(UTC)

    async def _fetch(self, question: Question) -> Json:
        query = dict(question.query)
        if question.entries is None:
            return (await self._api.send("GET", question.path, query=query)).body
        entries, warnings = list[Json](), dict[str, Json]()
        query["$top"] = str(question.entries)
        async for page in self._api.pages(question.path, query):
            entries += page["value"]
            warnings |= {each["message"]: each for each in page.get("warnings", ())}
            if len(entries) >= question.entries:
                break
        return {"value": entries, "warnings": list(warnings.values())}
