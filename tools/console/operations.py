"""The list of operations, one operation as it runs, and the orders that it takes."""

import shlex
from collections import defaultdict
from collections.abc import Sequence

from aiohttp import web

from tools.cli.documents import Json
from tools.cli.failure import Misuse
from tools.console.chart import chart_of
from tools.console.page import CLUSTER, Page, asking, together, view
from tools.console.paging import paged
from tools.console.pools import revisions
from tools.console.question import Question, Shown

ONE = CLUSTER + "/operations/{operation:[A-Za-z0-9-]+}"
LATEST = 500
STATUSES = ("Accepted", "InProgress", "Scheduled", "Succeeded", "Failed", "Canceled")
MOVE = ("Preflight", "Provisioning", "AwaitingNodes", "Draining", "Finishing")
PHASES = {
    "Replace": MOVE,
    "Rollback": MOVE,
    "RollingUpdate": (*MOVE[:-1], "Removing", "Finishing"),
    "Shrink": ("Preflight", "Draining", "Removing", "Finishing"),
    "Retire": ("Preflight", "Draining", "Finishing"),
    "Stop": ("Preflight", "Draining", "Removing", "Finishing"),
    "Prune": ("Preflight", "Draining", "Removing"),
    "Delete": ("Preflight", "Draining", "Removing"),
}
CANCEL_DOES = {
    "Replace": "Its old nodes are opened again, and any pods on the new ones return.",
    "Rollback": "The pods that have already returned go back to the newer nodes.",
    "RollingUpdate": "Machines that were replaced stay so. The others are opened again.",
    "Shrink": "Machines that were deleted stay so. The others are opened again.",
    "Retire": "Its nodes are opened again. Pods that have left stay where they are.",
    "Stop": "Its nodes are opened again. Pods that have left stay where they are.",
    "Delete": "The pool stays, and its nodes are opened again. Pods that have left stay away.",
    "Prune": "The revision is then kept, and paid for, until someone prunes it.",
}
CONSENT_COSTS = {
    "UnfinishedWork": "Every unfinished pod on the nodes that are drained. A Job may fail for it",
    "Downtime": "The last Ready pod of each such workload, which is down until the next is Ready",
    "LocalData": "The data that pods have left on the nodes that are deleted",
}
ENDED_BADLY = ("Failed", "Canceled")
FEW_NODES = 48  # Up to here, each node lists its pods. Beyond, it counts them.

routes = web.RouteTableDef()


def _id(page: Page) -> str:
    return f"{page.cluster.id}/operations/{page.request.match_info['operation']}"


@routes.get("/operations")
@view
async def show_all(page: Page) -> web.Response:
    query = {"status": page.field("status")} if page.field("status") else {}
    found = await page.get("/operations", query, entries=LATEST, max_age=3)
    rows = paged(found["value"], page.field("page"))
    return page.render("operations", operations=rows, statuses=STATUSES, warnings=found["warnings"])


@routes.get(ONE)
@view
async def show(page: Page) -> web.Response:
    operation = await page.get(_id(page))
    pool = operation["resourceId"]
    goes_on = not (operation["rollingBack"] or operation["standing"] == "Canceling")
    kept: Json = {"value": []}
    nodes = kept
    has_removed = operation["kind"] in ("Delete", "Prune") and operation["status"] == "Succeeded"
    if "progress" in operation and not has_removed:
        reading = page.all(f"{pool}/instances", pods="true", max_age=1.5)
        kept, nodes = await together(revisions(page, pool), page.part(reading))
    is_retained = any(revision["state"] == "Retained" for revision in kept["value"])
    can_undo = operation["kind"] in ("Replace", "Retire") and (
        (operation["status"] == "InProgress" and goes_on)
        or (operation["status"] == "Succeeded" and is_retained and await _is_last(page, operation))
    )
    return page.render(
        "operation",
        operation=operation,
        phases=_phases(operation),
        revisions=[(each, _by_zone(nodes["value"], each["number"])) for each in kept["value"]],
        unread=kept.get("unread") or nodes.get("unread"),
        lists_pods=len(nodes["value"]) <= FEW_NODES,
        chosen=next((each for each in nodes["value"] if each["id"] == page.field("node")), None),
        charts=[chart_of(gate) for gate in operation.get("gates", ())],
        goes_on=goes_on,
        can_roll_back=can_undo,
        consent=_consent_for(operation),
    )


async def _is_last(page: Page, operation: Json) -> bool:
    """A rollback is the pool's, and undoes its latest move, whichever page it is asked for on."""
    query = {"pool": operation["resourceId"].rpartition("/")[2]}
    reading = page.get(f"{page.cluster.id}/operations", query, entries=LATEST, max_age=3)
    moves = (
        each["name"]
        for each in (await page.part(reading))["value"]
        if each["kind"] in ("Replace", "Retire", "Rollback") and each["status"] not in ENDED_BADLY
    )
    return bool(next(moves, None) == operation["name"])


def _phases(operation: Json) -> list[tuple[str, str]]:
    """Each with `done`, `now` or `ahead`. None for one that will not reach their end."""
    if operation["status"] in ENDED_BADLY or operation["rollingBack"]:
        return []
    current = operation["phase"]
    first = "Scheduled" if current == "Scheduled" else "Queued"
    own = PHASES.get(operation["kind"]) if "progress" in operation else None
    phases = [first, *(own or ("Applying",))]
    phases += [current] if current not in (*phases, "Done") else []
    place = [*phases, "Done"].index(current)
    return [
        (
            phase,
            "done" if index < place or current == "Done" else "ahead" if index > place else "now",
        )
        for index, phase in enumerate([*phases, "Done"])
    ]


def _by_zone(nodes: Sequence[Json], revision: int) -> list[tuple[str, list[Json]]]:
    zones = defaultdict[str, list[Json]](list)
    for node in nodes:
        if node["revision"] == revision:
            zones[node.get("zone") or ""].append(node)
    return sorted(zones.items())


@routes.get(f"{ONE}/cancel")
@asking
async def ask_to_cancel(page: Page) -> web.Response:
    operation = await _open_operation(page)
    kind, pool = operation["kind"], operation["resourceId"]
    effect = CANCEL_DOES.get(kind) if "progress" in operation else None
    effect = effect or "What the backend has already done stays."
    if operation["status"] == "Accepted":
        effect = "It has not started, so nothing is undone."
    is_running = kind == "Replace" and operation["status"] == "InProgress"
    kept = (await revisions(page, pool))["value"] if is_running else []
    question = Question(
        f"Cancel the {kind} of {pool.rpartition('/')[2]} in {page.cluster.name}?",
        f"Cancel the {kind}",
        f"{effect} It cannot be resumed afterwards.",
        _command(page, "cancel"),
        [
            f"Revision {each['number']} ({each['name']}), once it is empty"
            for each in kept
            if each["state"] == "Incoming"
        ],
    )
    return question.render(page, why_not=page.why_not(_id(page)))


@routes.get(f"{ONE}/resume")
@asking
async def ask_to_accept(page: Page) -> web.Response:
    operation = await _open_operation(page)
    if not (code := _consent_for(operation)):
        raise Misuse("The operation no longer waits for anything that can be accepted.")
    question = Question(
        f"Go on, and accept {code}?",
        f"Accept {code}",
        operation["waitingFor"],
        _command(page, "resume", "--accept", code),
        [CONSENT_COSTS[code]],
        shown=Shown({"accept": [code]}),
    )
    return question.render(page, why_not=page.why_not(_id(page)))


def _consent_for(operation: Json) -> str | None:
    return None if "endTime" in operation else next(iter(operation.get("consent", ())), None)


async def _open_operation(page: Page) -> Json:
    operation = await page.api.get(_id(page))
    if "endTime" in operation:
        raise Misuse(f"The operation has already ended as {operation['status']}.")
    return operation


def _command(page: Page, order: str, *options: str) -> str:
    words = ["poolwright", "operations", order, page.request.match_info["operation"]]
    return shlex.join([*words, "--cluster", page.cluster.id, *options])


@routes.post(ONE + "/{order:pause|resume|approve|cancel}")
@view
async def give(page: Page) -> web.Response:
    async def write() -> str:
        path = f"{_id(page)}/{page.request.match_info['order']}"
        body = Shown.on(page).body if page.field("shown") else None
        await page.api.send("POST", path, body, headers=page.headers)
        return page.url(_id(page))

    return await page.write(write)
