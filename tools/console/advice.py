"""What needs doing, with the pools that need the same change together."""

import hashlib
import json
from collections import defaultdict
from datetime import UTC, datetime

from aiohttp import web

from tools.cli.documents import Json
from tools.cli.failure import Misuse
from tools.console.page import Page, view

routes = web.RouteTableDef()


@routes.get("/advice")
@view
async def show(page: Page) -> web.Response:
    found = await page.all("/advice")
    as_of = min(
        (each["observedAt"] for each in found["value"]), default=datetime.now(UTC).isoformat()
    )
    return page.render("advice", found=found, groups=_grouped(found["value"]), as_of=as_of)


@routes.post("/advice")
@view
async def read_again(page: Page) -> web.Response:
    async def write() -> str:
        await page.api.send("GET", "/advice", query={"refresh": "true", "$top": "1"})
        return page.url("/advice")

    return await page.write(write)


def _grouped(entries: list[Json]) -> dict[str, list[Json]]:
    groups = defaultdict[str, list[Json]](list)
    for entry in entries:
        advised = json.dumps([entry["code"], entry["change"]], sort_keys=True)
        groups[hashlib.sha256(advised.encode()).hexdigest()[:12]].append(entry)
    return groups


async def group(page: Page, key: str) -> list[Json]:
    found = await page.all("/advice")
    if not (found["complete"] and (entries := _grouped(found["value"]).get(key))):
        raise Misuse("That advice no longer holds, or is being read again. Look at Advice.")
    return entries
