"""Rollback, shrink, retire and prune. Each asks its plan's question, and is held to that plan."""

import shlex

from aiohttp import web

from tools.cli.failure import Misuse
from tools.console.fields import ACCEPT, Field, whole_number
from tools.console.page import POOL, Page, asking, view
from tools.console.question import Question, Shown, start_shown

PATH = POOL + "/{order:rollback|shrink|retire|prune}"
# Each is a member of the order's body, and an option of its command.
NEEDS = {
    "shrink": [Field("count", "Nodes to keep", read=whole_number)],
    "prune": [Field("revision", "Revision", read=whole_number)],
}

routes = web.RouteTableDef()


@routes.get(PATH)
@asking
async def ask(page: Page) -> web.Response:
    order, body = page.request.match_info["order"], {}
    words = ["poolwright", "pools", order, page.pool_name, "--cluster", page.cluster.id]
    for field in NEEDS.get(order, ()):
        if (value := field.value(page.fields)) is None:
            raise Misuse(f"{field.label}: give a number.")
        body[field.name] = value
        words += [field.flag, str(value)]
    plan = await page.plan(body, action=order)
    if not (plan["question"] or plan["blockers"]):
        raise Misuse(plan["summary"])
    words += [word for entry in ACCEPT.texts(page.fields) for word in (ACCEPT.flag, entry)]
    question = Question(
        plan["question"] or f"{order.title()} {page.pool_name}?",
        "Roll back" if order == "rollback" else order.title(),
        plan["summary"],
        shlex.join(words),
        plan=plan,
        shown=Shown(body, plan["digest"]),
        given={name: str(value) for name, value in body.items()},
    )
    return question.render(page, why_not=page.why_not(page.pool_id))


@routes.post(PATH)
@view
async def give(page: Page) -> web.Response:
    order = page.request.match_info["order"]
    return await start_shown(page, "POST", f"{page.pool_id}/{order}")
