"""The first page: what needs a person now."""

from datetime import UTC, datetime, timedelta

from aiohttp import web

from tools.cli.documents import Json
from tools.console.page import Page, together, view
from tools.console.pools import inventory

FAILED_WITHIN = timedelta(days=3)  # Over a weekend.
MOST_FAILURES = 100
FOR_A_PERSON = ("AwaitingApproval", "Paused")

routes = web.RouteTableDef()


@routes.get("/")
@view
async def show(page: Page) -> web.Response:
    opened, prunes, failed, fleets, pools = await together(
        page.all("/operations", open="true"),
        page.all("/operations", status="Scheduled", max_age=5),
        page.get("/operations", {"status": "Failed"}, entries=MOST_FAILURES),
        page.all("/fleetRollouts"),
        page.part(inventory(page)),
    )
    rollouts = [each for each in fleets["value"] if not each["planOnly"]]
    work = [*rollouts, *opened["value"], *prunes["value"]]
    waiting = {each["id"]: each for each in work if each["standing"] in FOR_A_PERSON}
    retained = [pool for pool in pools["value"] if pool["retainedRevisions"]]
    return page.render(
        "attention",
        waiting=list(waiting.values()),
        failed=list(filter(_is_recent_failure, failed["value"])),
        failed_fleets=list(filter(_is_recent_failure, rollouts)),
        retained=sorted(retained, key=lambda pool: (not pool["pruneAt"], pool["pruneAt"])),
        running=[each for each in opened["value"] if each["id"] not in waiting],
        running_fleets=[f for f in rollouts if "endTime" not in f and f["id"] not in waiting],
        pools=pools,
        warnings=[w for each in (opened, failed, fleets, pools) for w in each["warnings"]],
    )


def _is_recent_failure(work: Json) -> bool:
    since = datetime.now(UTC) - FAILED_WITHIN
    return work["status"] == "Failed" and datetime.fromisoformat(work["endTime"]) > since
