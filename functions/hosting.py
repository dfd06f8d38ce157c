"""The application that the triggers share. A host other than Azure's supplies its own."""

from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shared.app import App

supplied: "ContextVar[App | None]" = ContextVar("supplied", default=None)


def app() -> "App":
    return supplied.get() or _on_azure()


@cache
def _on_azure() -> "App":
    # Indexing the functions should import nothing more.
    from shared.wiring import on_azure

    return on_azure()
