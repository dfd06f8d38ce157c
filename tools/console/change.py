"""Changing a pool: the form, its plan, and the write that the plan showed."""

import shlex

from aiohttp import web

from tools.cli.changes import patch_of, with_rollout
from tools.cli.documents import Json
from tools.cli.failure import Failure
from tools.cli.pool_options import PoolOptions, SizeOptions
from tools.cli.rollout_options import RolloutOptions
from tools.console import fields
from tools.console.page import POOL, Page, view
from tools.console.pools import renewed
from tools.console.question import Shown, start_shown

routes = web.RouteTableDef()


@routes.get(f"{POOL}/change")
@view
async def show(page: Page) -> web.Response:
    current, dialect = await renewed(page), page.cluster.dialect
    size, words = dialect.size(current), list(fields.words(page.fields))
    low, high = size.bounds or (None, None)
    now = {field.name: dialect.get(current, field.name) for field in fields.NODES}
    try:
        preview = await _preview(page) if words else {}
    except Failure as failure:
        preview = {"mistake": str(failure)}
    command = ["poolwright", "pools", "update", page.pool_name, "--cluster", page.cluster.id]
    return page.render(
        "change",
        400 if "mistake" in preview else 200,
        groups=fields.GROUPS,
        now=now | {"count": size.count, "min_count": low, "max_count": high},
        command=shlex.join([*command, *words]),
        **preview,
    )


async def _preview(page: Page) -> Json:
    current = await page.api.get(page.pool_id)  # Labels and taints are merged into the newest.
    sizing, pool = (
        fields.options(SizeOptions, page.fields),
        fields.options(PoolOptions, page.fields),
    )
    rollout, replace = fields.options(RolloutOptions, page.fields), bool(page.field("replace"))
    body = with_rollout(patch_of(page.cluster, current, sizing, pool), rollout, replace)
    plan = await page.plan(body, method="PATCH")
    return {"plan": plan, "shown": Shown(body, plan["digest"]).as_field(page)}


@routes.post(f"{POOL}/change")
@view
async def confirm(page: Page) -> web.Response:
    return await start_shown(page, "PATCH", page.pool_id)
