"""From a filtered list of pools to a stored plan, and from that to a fleet rollout."""

import json
import re
from contextlib import suppress
from dataclasses import asdict
from uuid import uuid4

from aiohttp import web

from tools.cli.advise import fleet_request
from tools.cli.dialects import Dialect
from tools.cli.documents import Json
from tools.cli.failure import Failure, Misuse
from tools.cli.fleet.file import NAME_RULE
from tools.cli.fleet.watch import path_of
from tools.cli.pool_options import PoolOptions
from tools.cli.rollout_options import RolloutOptions
from tools.console import advice, fields, fleets
from tools.console.fleets import PLAN
from tools.console.page import Page, asking, see, view
from tools.console.pool_filter import PoolFilter, dialect_of
from tools.console.pools import inventory
from tools.console.question import Question

routes = web.RouteTableDef()


async def _chosen(page: Page) -> tuple[list[Json], list[Dialect]]:
    if key := page.field("advice"):
        pools = await advice.group(page, key)
    else:
        pools = list(filter(PoolFilter.of(page.fields).matches, (await inventory(page))["value"]))
    return pools, list(dict.fromkeys(map(dialect_of, pools)))


@routes.get("/plan")
@view
async def show(page: Page) -> web.Response:
    (pools, dialects), wanted = await _chosen(page), asdict(PoolFilter.of(page.fields))
    groups = fields.FLEET_GROUPS | ({"Change": (fields.NAME,)} if page.field("advice") else {})
    return page.render("fleet_form", pools=pools, dialects=dialects, wanted=wanted, groups=groups)


@routes.post("/plan")
@view
async def plan(page: Page) -> web.Response:
    async def write() -> str:
        pools, dialects = await _chosen(page)
        if len(dialects) != 1:
            raise Misuse("Choose pools of one provider.")
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,47}", name := _stated(page)["name"]):
            raise Misuse(f"Name: give {NAME_RULE.replace('63', '48')}")
        what = fleet_request(pools) if page.field("advice") else _what(page, dialects[0])
        body = what | _how(page) | {"planOnly": True}
        await _require_free(page, name)
        await page.api.send("PUT", id := path_of(f"{name}{PLAN}{uuid4().hex[:8]}"), body)
        return page.url(id, **page.typed)  # For planning again.

    return await page.write(write)


async def _require_free(page: Page, name: str) -> None:
    if await page.api.find(path_of(name)):
        raise Misuse(f"Name: there already is a fleet rollout {name}. Plan under another name.")


def _stated(page: Page) -> dict[str, str]:
    """The form's own fields have a prefix, as the filter has a `version` too."""
    return {
        f.name: page.field(f"new_{f.name}") for group in fields.FLEET_GROUPS.values() for f in group
    }


def _what(page: Page, dialect: Dialect) -> Json:
    pool = fields.options(PoolOptions, _stated(page))
    change = pool.with_others(dialect.body(**pool.settings(dialect, None)))
    if not change["properties"]:
        raise Misuse("Say what to change, such as the VM size.")
    return {"select": PoolFilter.of(page.fields).selector(dialect), "change": change}


def _how(page: Page) -> Json:
    stated = _stated(page)
    first: Json = {"name": "first", "size": _or(fields.FIRST.value(stated), 1)}
    if clusters := fields.FIRST_CLUSTERS.value(stated):
        first["select"] = {"clusters": clusters.replace(",", " ").split()}
        if fields.FIRST.value(stated) is None:
            del first["size"]
    rest = {"name": "rest", "approval": bool(fields.APPROVAL.value(stated))}
    rollout = fields.options(RolloutOptions, stated)  # Its consent must last until the start.
    pace = {"maxConcurrent": _or(fields.AT_ONCE.value(stated), 5)}
    return {
        "rollout": rollout.member() | ({"accept": rollout.accept} if rollout.accept else {}),
        "waves": [first | pace | {"soakSeconds": _or(fields.SOAK.value(stated), 0)}, rest | pace],
        "onFailure": "rollback" if fields.UNDO.value(stated) else "pause",
    }


def _or(value: float | None, default: int) -> float:
    return default if value is None else value


def _to_start(plan: Json) -> tuple[str, Json]:
    if not (plan["standing"] == "Planned" and "request" in plan):
        raise Misuse(f"{plan['name']} is {plan['standing']}, and not a plan that you may start.")
    body = {name: value for name, value in plan["request"].items() if name != "planOnly"}
    name = plan["name"].rpartition(PLAN)[0] or f"{plan['name'][:59]}.run"
    return name, body | {"fromPlan": plan["name"]}


@routes.get(f"{fleets.ONE}/start")
@asking
async def ask(page: Page) -> web.Response:
    if started := await fleets.started_from(page):
        return see(page.url(started))
    fleet, targets = await fleets.read(page)
    name, body = _to_start(fleet)
    if not fleet["plan"]["question"]:
        raise Misuse("The plan changes no pool, so there is nothing to start.")
    await _require_free(page, name)
    changing = [each for each in targets if each["standing"] == "Planned"]
    file = json.dumps({"name": name} | body)
    question = Question(
        fleet["plan"]["question"],
        f"Start {name}",
        "Each pool is changed only as it was planned.",
        f"poolwright fleet apply -f - <<'EOF'\n{file}\nEOF",
        affects=changing,
    )
    return question.render(page, why_not=fleets.why_not(page, fleet, targets))


@routes.post(f"{fleets.ONE}/start")
@view
async def start(page: Page) -> web.Response:
    async def write() -> str:
        name, body = _to_start(await page.api.get(fleets.id_of(page)))
        await page.api.send("PUT", path_of(name), body, headers=page.headers)
        if PLAN in body["fromPlan"]:  # One that was saved under a name of its own stays.
            with suppress(Failure):
                await page.api.send("DELETE", fleets.id_of(page))
        return page.url(path_of(name))

    return await page.write(write)
