"""The application that the triggers share. A host other than Azure's supplies its own.

Indexing the functions should import nothing more, so each import is where it is first needed.
"""

import asyncio
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shared.app import App
    from shared.azure_base import AzureBase

REST = ("shared.wiring", "shared.store.cosmos")
FOR_THE_ARCHIVE = ("azure.storage.blob.aio",)

supplied: "ContextVar[App | None]" = ContextVar("supplied", default=None)


def app() -> "App":
    return supplied.get() or _on_azure()


async def app_that_sends(*, announces: bool = False) -> "App":
    """At a cold start its link opens, which is mostly waiting, while the rest is imported."""
    if not (supplied.get() or _on_azure.cache_info().currsize):
        (_base().topic if announces else _base().queue).open_soon()
        for module in (*REST, *(FOR_THE_ARCHIVE if announces else ())):
            await asyncio.to_thread(import_module, module)
    return app()


@cache
def _base() -> "AzureBase":
    from shared.azure_base import AzureBase

    return AzureBase()


@cache
def _on_azure() -> "App":
    from shared.wiring import on_azure

    return on_azure(_base())
