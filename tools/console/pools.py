"""The list of every pool, and one pool."""

from dataclasses import asdict

from aiohttp import web

from tools.cli.documents import Json, leaves
from tools.console.page import POOL, Page, together, view
from tools.console.paging import paged
from tools.console.pool_filter import CHOICES, PoolFilter, choices, sorted_by

HISTORY = 200  # Of the cluster's latest operations.

routes = web.RouteTableDef()


async def inventory(page: Page) -> Json:
    return await page.all("/pools", max_age=10)


async def revisions(page: Page, pool_id: str) -> Json:
    return await page.part(page.get(f"{pool_id}/revisions", max_age=3))


@routes.get("/pools")
@view
async def show_all(page: Page) -> web.Response:
    found, wanted = await inventory(page), PoolFilter.of(page.fields)
    order, rows = page.field("sort") or "cluster", found["value"]
    return page.render(
        "pools",
        pools=paged(sorted_by(filter(wanted.matches, rows), order), page.field("page")),
        known=len(rows),
        wanted=asdict(wanted),
        choices=[(name, label, choices(rows, name)) for name, label in CHOICES.items()],
        order=order,
        warnings=found["warnings"],
    )


@routes.get(POOL)
@view
async def show(page: Page) -> web.Response:
    id, cluster = page.pool_id, page.cluster
    pool, kept, machines, operations = await together(
        page.get(id, max_age=3),
        revisions(page, id),
        page.part(page.all(f"{id}/instances", max_age=10)),
        page.part(page.get(f"{cluster.id}/operations", entries=HISTORY)),
    )
    history = [each for each in operations["value"] if each["resourceId"].lower() == id.lower()]
    return page.render(
        "pool",
        id=id,
        pool=pool,
        size=cluster.dialect.size(pool),
        settings={name: cluster.dialect.get(pool, name) for name in cluster.dialect.paths},
        properties=list(leaves(pool["properties"])),
        revisions=kept,
        machines=machines,
        shown_machines=paged(machines["value"], page.field("page")),
        history=operations | {"value": history},
    )
