"""The page that asks before something that cannot be undone. Its form posts to its own path."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from aiohttp import web

from tools.cli.documents import Json
from tools.console.change_form import as_field
from tools.console.page import Page


@dataclass(frozen=True)
class Question:
    title: str
    button: str
    effect: str
    removes: Sequence[str] = ()
    affects: Sequence[str] = ()
    plan: Json | None = None
    body: Json = field(default_factory=dict)
    options: Sequence[str] = ()
    command: str = ""
    etag: str | None = None

    def render(self, page: Page, *, back: str, why_not: str | None) -> web.Response:
        body = as_field(self.body)
        return page.render("question", question=self, body=body, back=back, why_not=why_not)
