"""The list of fleet rollouts, one as it runs, and the orders that it takes."""

from collections import Counter, defaultdict

from aiohttp import web

from tools.cli.documents import Json
from tools.cli.failure import Misuse, Refusal
from tools.cli.fleet.plan import Planned
from tools.cli.fleet.watch import COLLECTION, path_of, pool_of
from tools.cli.terminal import counted
from tools.console.page import Page, asking, see, together, view
from tools.console.question import Question

ONE = COLLECTION + "/{name:[A-Za-z0-9][A-Za-z0-9._-]*}"
PLAN = ".plan-"  # In a plan's name, after that of the fleet rollout that it is for.

routes = web.RouteTableDef()


def id_of(page: Page) -> str:
    return path_of(page.request.match_info["name"])


async def read(page: Page) -> tuple[Json, list[Json]]:
    fleet, targets = await together(page.get(id_of(page)), page.all(f"{id_of(page)}/targets"))
    return fleet, targets["value"]


async def started_from(page: Page) -> str | None:
    """Starting a plan deletes it, and the Back button then leads here."""
    name = page.request.match_info["name"]
    started = await page.api.find(path_of(name.rpartition(PLAN)[0])) if PLAN in name else None
    return started["id"] if started and started.get("request", {}).get("fromPlan") == name else None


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
    try:
        fleet, targets = await read(page)
    except Refusal as refusal:
        if refusal.status == 404 and (started := await started_from(page)):
            return see(page.url(started))
        raise
    by_wave, workloads = defaultdict[str, list[Json]](list), Counter[str]()
    for target in targets:
        by_wave[target["wave"]].append(target)
        workloads.update(target.get("plan", {}).get("workloads"))
    return page.render(
        "fleet",
        fleet=fleet,
        by_wave=by_wave,
        troubled=[each for each in targets if each["error"] or each["paused"] or _is_held(each)],
        workloads=workloads,
        findings=Planned(fleet, targets).grouped() if "plan" in fleet else None,
        why_not=why_not(page, fleet, targets),
    )


def _is_held(target: Json) -> bool:
    return target["state"] == "Pending" and "waitingFor" in target


@routes.get(f"{ONE}/resume")
@asking
async def ask_to_go_on(page: Page) -> web.Response:
    fleet, targets = await read(page)
    if fleet["waitingCode"] != "Failure":
        raise Misuse("The fleet rollout is no longer held by its failures.")
    counts = fleet["counts"]
    question = Question(
        f"Go on, though {counted(counts['Failed'], 'pool')} failed?",
        f"Change {counted(counts['Pending'], 'more pool')}",
        f"The change has succeeded on {counted(counts['Succeeded'], 'pool')} so far. "
        "It will go to each of these.",
        f"poolwright fleet resume {fleet['name']}",
        affects=[(each["id"], None) for each in targets if each["state"] == "Pending"],
    )
    return question.render(page, why_not=why_not(page, fleet, targets))


@routes.get(ONE + "/{order:cancel|rollback}")
@asking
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
    question = Question(title, button, effect, command, removes)
    return question.render(page, why_not=why_not(page, fleet, targets))


@routes.post(ONE + "/{order:pause|resume|approve|cancel|rollback|retry|skip}")
@view
async def give(page: Page) -> web.Response:
    async def write() -> str:
        wave, named = page.field("wave"), page.field("target").splitlines()
        if state := page.field("state"):
            found = await page.api.all(f"{id_of(page)}/targets", {"state": state})
            if not (named := [each["id"] for each in found]):
                raise Misuse(f"No target is {state} any more.")
        body = {"wave": wave} if wave else {"targets": named} if named else None
        path = f"{id_of(page)}/{page.request.match_info['order']}"
        await page.api.send("POST", path, body, headers=page.headers)
        return page.url(id_of(page))

    return await page.write(write)


@routes.post(f"{ONE}/delete")
@view
async def delete(page: Page) -> web.Response:
    async def write() -> str:
        if not (await page.api.get(id_of(page)))["planOnly"]:
            raise Misuse("Only a plan can be deleted here.")
        await page.api.send("DELETE", id_of(page))
        return page.url(COLLECTION)

    return await page.write(write)
