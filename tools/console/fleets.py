"""The list of fleet rollouts, one as it runs, and the orders that it takes."""

from collections import defaultdict

from aiohttp import web

from tools.cli.documents import Json
from tools.cli.fleet.plan import Planned
from tools.cli.fleet.watch import COLLECTION, path_of, pool_of
from tools.cli.terminal import counted
from tools.console.page import Page, together, view
from tools.console.question import Question

ONE = COLLECTION + "/{name:[A-Za-z0-9][A-Za-z0-9._-]*}"

routes = web.RouteTableDef()


def id_of(page: Page) -> str:
    return path_of(page.request.match_info["name"])


async def read(page: Page) -> tuple[Json, list[Json]]:
    fleet, targets = await together(page.get(id_of(page)), page.all(f"{id_of(page)}/targets"))
    return fleet, targets["value"]


def why_not(page: Page, fleet: Json, targets: list[Json]) -> str | None:
    # Only a reader of every target is shown the request.
    return page.why_not(*(each["id"] for each in targets), *([] if "request" in fleet else ["/"]))


@routes.get(COLLECTION)
@view
async def show_all(page: Page) -> web.Response:
    found = await page.all(COLLECTION)
    return page.render("fleets", fleets=found["value"], warnings=found["warnings"])


@routes.get(ONE)
@view
async def show(page: Page) -> web.Response:
    fleet, targets = await read(page)
    by_wave = defaultdict[str, list[Json]](list)
    for target in targets:
        by_wave[target["wave"]].append(target)
    return page.render(
        "fleet",
        fleet=fleet,
        by_wave=by_wave,
        troubled=[each for each in targets if each["error"] or each["paused"]],
        findings=Planned(fleet, targets).grouped() if "plan" in fleet else None,
        why_not=why_not(page, fleet, targets),
    )


@routes.get(ONE + "/{order:cancel|rollback}")
@view
async def ask(page: Page) -> web.Response:
    (fleet, targets), order = await read(page), page.request.match_info["order"]
    states = ("Running",) if order == "cancel" else ("Running", "Succeeded", "Failed")
    pools = [pool_of(each) for each in targets if each["state"] in states and each["operation"]]
    name, count = fleet["name"], counted(len(pools), "pool")
    title, button, effect = {
        "cancel": (
            f"Cancel {name}?",
            "Cancel the fleet rollout",
            f"Nothing more starts, and the change to {count} is canceled. Changed pools stay so.",
        ),
        "rollback": (
            f"Roll back {name}?",
            f"Roll back {count}",
            "Changed pools are undone, newest first. It cannot be resumed afterwards.",
        ),
    }[order]
    removes = ["Any new nodes of the pools below, once they are empty"] if pools else []
    command = f"poolwright fleet {order} {name}"
    question = Question(title, button, effect, removes, pools, command=command)
    return question.render(page, back=fleet["id"], why_not=why_not(page, fleet, targets))


@routes.post(ONE + "/{order:pause|resume|approve|cancel|rollback|retry|skip}")
@view
async def give(page: Page) -> web.Response:
    async def write() -> str:
        wave, target = page.field("wave"), page.field("target")
        body = {"wave": wave} if wave else {"targets": [target]} if target else None
        path = f"{id_of(page)}/{page.request.match_info['order']}"
        await page.api.send("POST", path, body, headers=page.headers)
        return id_of(page)

    return await page.write(write)
