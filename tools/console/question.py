"""The page that asks first, and the request that it has shown. Its form posts to its own path."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self
from uuid import uuid4

from aiohttp import web

from shared.domain.rollout.plans import PLAN_HEADER
from tools.cli.documents import Json
from tools.cli.failure import Misuse
from tools.console import fields
from tools.console.page import Page


@dataclass(frozen=True)
class Shown:
    """It travels in the confirming button, so that exactly this is sent."""

    body: Json = field(default_factory=dict)
    digest: str = ""

    def as_field(self, page: Page) -> str:
        """The last part tells a second click from a later order."""
        return json.dumps([self.body, self.digest, list(fields.words(page.fields)), uuid4().hex])

    @classmethod
    def on(cls, page: Page) -> Self:
        match _parsed(page.field("shown")):
            case [dict(body), str(digest), typed, _] if digest.isascii() and digest.isprintable():
                if typed != list(fields.words(page.fields)):
                    raise Misuse("The form was edited after its preview. This is its plan now.")
                return cls(body, digest)
        raise Misuse("The form was incomplete. This is its plan now.")

    @property
    def headers(self) -> dict[str, str]:
        return {PLAN_HEADER: self.digest} if self.digest else {}


async def start_shown(page: Page, method: str, path: str) -> web.Response:
    """A write to the page's pool, held to the plan that the page showed."""

    async def write() -> str:
        shown = Shown.on(page)
        headers = page.headers | shown.headers
        started = await page.api.start(method, path, shown.body, headers=headers)
        return page.url(started or page.pool_id)

    return await page.write(write)


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return None


@dataclass(frozen=True)
class Question:
    title: str
    button: str
    effect: str
    command: str
    removes: Sequence[str] = ()
    affects: Sequence[Json] = ()  # Targets, each with its `plan` or its `fate`.
    plan: Json | None = None
    shown: Shown = field(default_factory=Shown)
    given: Json = field(default_factory=dict)  # The fields that say what is asked about.

    def render(self, page: Page, *, why_not: str | None) -> web.Response:
        shown = self.shown.as_field(page)
        return page.render("question", question=self, shown=shown, why_not=why_not)
