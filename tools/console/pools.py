"""The list of every pool, and one pool."""

from dataclasses import asdict

from aiohttp import web

from tools.cli.documents import Json, leaves
from tools.cli.failure import Misuse, Refusal
from tools.console.page import EVERY_ENTRY, POOL, Page, together, view
from tools.console.paging import paged
from tools.console.pool_filter import CHOICES, PoolFilter, choices, sorted_by

HISTORY = 50

routes = web.RouteTableDef()


async def inventory(page: Page) -> Json:
    looked = await page.part(page.look("/pools", entries=1))  # Which renews the records.
    found = await page.all("/pools", max_age=3)
    unlisted = [each for each in looked["warnings"] if each["code"] == "NotListed"]
    return found | {
        "warnings": [*found["warnings"], *(w for w in unlisted if w not in found["warnings"])]
    }


async def renewed(page: Page) -> Json:
    """The pool, as the backend showed it when the page was opened, or as it has changed since."""
    looked = await page.part(page.look(page.pool_id))
    try:
        return await page.get(page.pool_id)
    except Refusal as refusal:  # With no answer from the backend, no record is no proof.
        if refusal.status == 404 and looked.get("unread", str(refusal)) != str(refusal):
            raise Misuse(looked["unread"]) from None
        raise


async def revisions(page: Page, pool_id: str) -> Json:
    return await page.part(page.get(f"{pool_id}/revisions"))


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
    pool, checked, listed = await together(
        renewed(page),
        page.part(page.look(f"{id}/revisions")),
        page.part(page.look(f"{id}/instances", entries=EVERY_ENTRY)),
    )
    kept, nodes, history = await together(
        revisions(page, id),
        page.part(page.all(f"{id}/instances", max_age=2)),
        page.part(page.get(f"{cluster.id}/operations", {"pool": page.pool_name}, entries=HISTORY)),
    )
    machines = _with_the_rest(nodes["value"], listed["value"])
    return page.render(
        "pool",
        id=id,
        pool=pool,
        size=cluster.dialect.size(pool),
        settings={name: cluster.dialect.get(pool, name) for name in cluster.dialect.paths},
        properties=list(leaves(pool["properties"])),
        revisions=kept,
        warnings=checked["warnings"],
        nodes=nodes,
        listed=listed,
        machines=paged(machines, page.field("page")),
        history=history,
    )


def _with_the_rest(nodes: list[Json], listed: list[Json]) -> list[Json]:
    """Only the backend knows of a machine that has no Node, and which are switched off."""
    names = {node["nodeName"] for node in nodes}
    off = {machine["nodeName"] for machine in listed if machine["deallocated"]}
    unjoined = [each for each in listed if not each["joined"] and each["id"] not in names]
    return [*(node | {"deallocated": node["nodeName"] in off} for node in nodes), *unjoined]
