"""Rollback, shrink, retire and prune. Each asks first, and names what it will remove."""

import shlex
from collections.abc import Awaitable, Callable
from dataclasses import replace

from aiohttp import web

from tools.cli.documents import Json
from tools.cli.failure import Misuse
from tools.cli.terminal import counted
from tools.console.change_form import Field, from_field, whole_number
from tools.console.page import POOL, Page, view
from tools.console.question import Question

PATH = POOL + "/{order:rollback|shrink|retire|prune}"

routes = web.RouteTableDef()


@routes.get(PATH)
@view
async def ask(page: Page) -> web.Response:
    order, id = page.request.match_info["order"], page.pool_id
    etag = (await page.api.send("GET", id)).etag  # First, so that the plan is no older.
    question = await QUESTIONS[order](page, f"{page.cluster.name}/{page.pool_name}")
    words = ["poolwright", "pools", order, page.pool_name, "--cluster", page.cluster.id]
    asked = replace(question, command=shlex.join([*words, *question.options]), etag=etag)
    return asked.render(page, back=id, why_not=page.why_not(id))


@routes.post(PATH)
@view
async def give(page: Page) -> web.Response:
    async def write() -> str:
        path = f"{page.pool_id}/{page.request.match_info['order']}"
        body = from_field(page.field("body"))
        return await page.api.start("POST", path, body, headers=page.headers) or page.pool_id

    return await page.write(write)


async def _revisions(page: Page, *states: str) -> list[Json]:
    found = await page.api.all(f"{page.pool_id}/revisions")
    return [revision for revision in found if revision["state"] in states]


def named(revision: Json) -> str:
    return f"Revision {revision['number']}, the backend's pool {revision['name']}"


async def _rollback(page: Page, where: str) -> Question:
    plan, incoming = await page.plan({}, action="rollback"), await _revisions(page, "Incoming")
    left = [f"{named(each)}, once it is empty" for each in incoming] or [
        f"{named(each)}, after its retention" for each in await _revisions(page, "Active")
    ]
    effect = "Its pods return to the nodes that they left."
    return Question(f"Roll back {where}?", "Roll back", effect, left, plan=plan)


async def _shrink(page: Page, where: str) -> Question:
    if (count := Field("count", "Nodes to keep", read=whole_number).value(page.fields)) is None:
        raise Misuse("Say how many nodes to keep.")
    plan = await page.plan({"count": count}, action="shrink")
    machines = plan.get("instances") or []
    if not (machines or plan["blockers"]):
        raise Misuse(f"{where} has no machine to remove now, to come to {counted(count, 'node')}.")
    return Question(
        f"Shrink {where} to {counted(count, 'node')}?",
        f"Drain and delete {counted(len(machines), 'machine')}",
        "The machines are drained first. Once deleted, they cannot be brought back.",
        [f"Machine {id}" for id in machines],
        plan=plan,
        body={"instances": machines},  # Those that were named, and no others.
        options=("--count", str(count)),
    )


async def _retire(page: Page, where: str) -> Question:
    plan, active = await page.plan({}, action="retire"), await _revisions(page, "Active")
    effect = "Its pods move to the cluster's other pools. Until its prune, it can be rolled back."
    removes = [f"{named(each)}, after its retention" for each in active]
    return Question(f"Retire {where}?", "Retire", effect, removes, plan=plan)


async def _prune(page: Page, where: str) -> Question:
    asked, retained = page.field("revision"), await _revisions(page, "Retained")
    if not (revision := next((each for each in retained if str(each["number"]) == asked), None)):
        raise Misuse(f"{where} has no retained revision {asked}.")
    return Question(
        f"Prune revision {asked} of {where}?",
        f"Delete {revision['name']}",
        "There is no way back to it afterwards.",
        [f"{named(revision)}, with all its machines"],
        body={"revision": revision["number"]},
        options=("--revision", asked),
    )


QUESTIONS: dict[str, Callable[[Page, str], Awaitable[Question]]] = {
    "rollback": _rollback,
    "shrink": _shrink,
    "retire": _retire,
    "prune": _prune,
}
