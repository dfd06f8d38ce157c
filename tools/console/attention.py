"""The first page: what needs a person now."""

from datetime import UTC, datetime, timedelta

from aiohttp import web

from tools.cli.documents import Json
from tools.console.page import Page, together, view
from tools.console.pools import inventory

FAILED_WITHIN = timedelta(days=3)  # Over a weekend.
MOST_FAILURES = 100
FOR_A_PERSON = ("Approval", "TargetPaused")

routes = web.RouteTableDef()


@routes.get("/")
@view
async def show(page: Page) -> web.Response:
    opened, failed, fleets, pools = await together(
        page.all("/operations", open="true"),
        page.get("/operations", {"status": "Failed"}, entries=MOST_FAILURES),
        page.all("/fleetRollouts"),
        page.part(inventory(page)),
    )
    rollouts = [each for each in fleets["value"] if not each["planOnly"]]
    waiting = [each for each in rollouts if each["paused"] or each["waitingCode"] in FOR_A_PERSON]
    retained = [pool for pool in pools["value"] if pool["retainedRevisions"]]
    return page.render(
        "attention",
        paused=[each for each in opened["value"] if each["paused"]],
        waiting_fleets=waiting,
        failed=list(filter(_is_recent_failure, failed["value"])),
        failed_fleets=list(filter(_is_recent_failure, rollouts)),
        retained=sorted(retained, key=lambda pool: (not pool["pruneAt"], pool["pruneAt"])),
        running=[each for each in opened["value"] if not each["paused"]],
        running_fleets=[each for each in rollouts if "endTime" not in each and each not in waiting],
        pools=pools,
        warnings=[w for each in (opened, failed, fleets, pools) for w in each["warnings"]],
    )


def _is_recent_failure(work: Json) -> bool:
    since = datetime.now(UTC) - FAILED_WITHIN
    return work["status"] == "Failed" and datetime.fromisoformat(work["endTime"]) > since
