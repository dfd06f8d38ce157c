"""The list of fleet rollouts, one as it runs, and the orders that it takes."""

from collections import Counter, defaultdict

from aiohttp import web

from tools.cli.documents import Json
from tools.cli.failure import Misuse, Refusal
from tools.cli.fleet.plan import Planned
from tools.cli.fleet.watch import COLLECTION, path_of
from tools.console.page import Page, asking, see, together, view
from tools.console.question import Question, Shown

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


async def _plan(page: Page, order: str) -> Json:
    return (await page.api.send("POST", f"{id_of(page)}/plan", query={"action": order})).body


@routes.get(ONE + "/{order:cancel|rollback|resume}")
@asking
async def ask(page: Page) -> web.Response:
    (fleet, targets), order = await read(page), page.request.match_info["order"]
    if not (plan := await _plan(page, order))["question"]:
        raise Misuse(plan["summary"])
    question = Question(
        plan["question"].removesuffix(plan["summary"]).strip(),
        {"cancel": "Stop it", "rollback": "Roll back", "resume": "Go on"}[order],
        plan["summary"],
        f"poolwright fleet {order} {fleet['name']}",
        affects=plan["targets"],
        shown=Shown(digest=plan["digest"]),
    )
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
        shown = Shown.on(page) if page.field("shown") else Shown()
        if (order := page.request.match_info["order"]) == "resume" and not shown.digest:
            if (plan := await _plan(page, order))["question"]:  # A target has failed meanwhile.
                return page.url(page.path)
            shown = Shown(digest=plan["digest"])
        await page.api.send("POST", page.path, body, headers=page.headers | shown.headers)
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
