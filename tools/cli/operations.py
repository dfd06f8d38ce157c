"""`poolwright operations` and `poolwright history`."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, Any

import typer
from rich.console import RenderableType
from rich.text import Text

from tools.cli.commands import CommonWithCsv, NoWait, command, group
from tools.cli.dialects import Cluster
from tools.cli.documents import Json
from tools.cli.failure import Failure, Misuse
from tools.cli.plans import change_line, change_text
from tools.cli.rollout_options import Accept, duration
from tools.cli.session import Session
from tools.cli.terminal import counted, hanging, plain, span, state, table, write_csv
from tools.cli.watch import SHORT_ID, details, disruption, event_line, follow, gate_line, title

app = group("Follow and steer the work that was accepted.")

UUID_LENGTH = 36
HISTORY_COLUMNS = (
    *("name", "startTime", "endTime", "resourceId", "kind", "status", "requestedBy", "reason"),
    *("fleetRollout", "changes", "error"),
)
Name = Annotated[str, typer.Argument(metavar="ID", help="Its name, or the start of it.")]


def _moment(text: str) -> str:
    """A length of time counts back from now. Anything else is for the API to read."""
    if not re.fullmatch(r"[0-9.]+ ?[smhd]", text.strip().lower()):
        return text
    now = datetime.now(UTC)
    return (now - timedelta(seconds=min(duration(text), now.timestamp()))).isoformat()


def _when(help: str) -> Any:
    return typer.Option(parser=_moment, metavar="WHEN", help=help)


@dataclass(frozen=True)
class Filters:
    pool: Annotated[str | None, typer.Option(help="Only this pool's.")] = None
    since: Annotated[str | None, _when("Started since: 30d, 2026-09-01 or 2026-09-01T08:00Z.")] = (
        None
    )
    until: Annotated[str | None, _when("Started before.")] = None
    status: Annotated[str | None, typer.Option(help="Such as Failed or Canceled.")] = None
    requested_by: Annotated[str | None, typer.Option(help="Only this caller's.")] = None
    limit: Annotated[int, typer.Option(min=1, help="At most this many.")] = 50

    async def find(self, session: Session, path: str, **more: str) -> list[Json]:
        """More than `limit`, if there are more."""
        stated = {
            "pool": self.pool,
            "since": self.since,
            "until": self.until,
            "status": self.status,
            "requestedBy": self.requested_by,
            "$top": str(min(self.limit + 1, 1000)),
        }
        query = {name: value for name, value in stated.items() if value} | more
        return await session.api.all(path, query, enough=self.limit + 1)


@partial(command, shared=CommonWithCsv)
async def history(session: Session, filters: Filters) -> None:
    """List finished operations and what they changed, however old, of one cluster or all."""
    found = await filters.find(session, await _path(session, "history"))
    shown, screen = found[: filters.limit], session.screen
    if screen.as_csv:
        write_csv(HISTORY_COLUMNS, map(_exported, shown))
    else:
        length = SHORT_ID if screen.console.is_terminal else None
        rows = [
            (
                op["name"][:length],
                f"{op['startTime'][:19]}Z",
                _subject(op),
                op["kind"],
                _state(op),
                span(op["startTime"], op["endTime"]),
                op["requestedBy"],
                (op.get("request") or {}).get("reason"),
                _changes(op),
            )
            for op in shown
        ]
        headers = "id", "started", "resource", "kind", "state", "took", "by", "reason", "changes"
        screen.result(shown, table(headers, rows) if rows else plain("No finished operations."))
    if len(found) > filters.limit:
        screen.say(f"These are the newest {filters.limit}. Raise --limit for more.", "dim")


def _exported(operation: Json) -> list[object]:
    error = operation.get("error")
    row = operation | {
        "reason": (operation.get("request") or {}).get("reason"),
        "changes": _changes(operation),
        "error": error and f"{error['code']}: {error['message']}",
    }
    return [row.get(name) for name in HISTORY_COLUMNS]


def _changes(operation: Json) -> str | None:
    request, progress = operation.get("request") or {}, operation.get("progress")
    parts = [change_text(change) for change in request.get("changes", ())]
    if omitted := request.get("changesOmitted"):
        parts.append(f"{omitted} more, too large to record")
    if progress and progress["nodesDone"]:
        parts.append(f"{counted(progress['nodesDone'], 'node')} drained")
    return "; ".join(parts) or None


@app.command("list")
@command
async def list_all(
    session: Session,
    filters: Filters,
    only_open: Annotated[bool, typer.Option("--open", help="Only unfinished ones.")] = False,
) -> None:
    """List operations, newest first, and what each open one waits for."""
    found = await filters.find(session, await _path(session), open=str(only_open).lower())
    limit = filters.limit
    shown, screen = found[:limit], session.screen
    if not shown:
        screen.result([], plain("No open operations." if only_open else "No operations."))
        return
    length = SHORT_ID if screen.console.is_terminal else None
    rows = [
        (op["name"][:length], _subject(op), op["kind"], _state(op), span(op["startTime"]))
        for op in shown
    ]
    reasons: list[RenderableType] = [
        hanging(plain(op["name"][:length], "yellow"), op["waitingFor"])
        for op in shown
        if op["waitingFor"]
    ]
    listing = table(("id", "resource", "kind", "state", "age"), rows)
    screen.result(shown, listing)
    if reasons and not screen.as_json:
        screen.show(Text(), *reasons)
    if len(found) > limit:
        screen.say(f"These are the newest {limit}. Raise --limit for more.", "dim")


@app.command()
@command
async def show(session: Session, name: Name) -> None:
    """Show an operation, with its events."""
    operation = await session.api.get(await _find(session, name))
    session.screen.result(operation, *_described(operation))


@app.command()
@command
async def wait(
    session: Session,
    name: Name,
    timeout: Annotated[  # noqa: ASYNC109
        float | None, typer.Option(parser=duration, metavar="TIME", help="Give up after this.")
    ] = None,
) -> None:
    """Watch an operation until it ends or pauses."""
    await follow(session, await _find(session, name), seconds=timeout)


@app.command()
@command
async def cancel(session: Session, name: Name, no_wait: NoWait = False) -> None:
    """Cancel an operation. A rollout moves its pods back."""
    id = await _find(session, name)
    await session.api.send("POST", f"{id}/cancel")
    await follow(session, id, no_wait=no_wait, hoped_for="Canceled")


@app.command()
@command
async def pause(session: Session, name: Name, no_wait: NoWait = False) -> None:
    """Pause an operation that moves pods. This never waits."""
    operation = (await session.api.send("POST", f"{await _find(session, name)}/pause")).body
    session.screen.result(operation, plain(f"{title(operation)} is paused."))
    session.screen.suggest("Go on", session.command("operations", "resume", name))


@app.command()
@command
async def resume(
    session: Session, name: Name, accept: Accept = None, no_wait: NoWait = False
) -> None:
    """Let a paused operation go on."""
    id = await _find(session, name)
    await session.api.send("POST", f"{id}/resume", {"accept": accept} if accept else None)
    await follow(session, id, no_wait=no_wait)


@app.command()
@command
async def approve(session: Session, name: Name, no_wait: NoWait = False) -> None:
    """Let another Operator's operation start, where a policy has secondApprover."""
    id = await _find(session, name)
    await session.api.send("POST", f"{id}/approve")
    await follow(session, id, no_wait=no_wait)


async def _path(session: Session, collection: str = "operations") -> str:
    return f"{(await session.cluster()).id if session.named else ''}/{collection}"


async def _find(session: Session, name: str) -> str:
    """The id of the operation with this id, name or start of a name."""
    cluster, _, name = name.strip().rpartition("/operations/")
    session.named, name = cluster or session.named, name.lower()
    if not re.fullmatch(r"[0-9a-z-]+", name):
        raise Misuse(f"{name!r} is not an operation's id. `poolwright operations list` shows them.")
    path = await _path(session)
    if session.named and len(name) == UUID_LENGTH:
        return f"{path}/{name}"
    listed = await session.api.all(path, {"$top": "1000"})
    found: list[str] = [op["id"] for op in listed if op["name"].startswith(name)]
    if len(found) > 1:
        raise Failure(f"{len(found)} operations start with {name}. Give more of the id.")
    if not found:
        raise Failure(f"There is no operation {name}. `poolwright operations list` shows them.")
    return found[0]


def _subject(operation: Json) -> str:
    cluster = operation["id"].rpartition("/operations/")[0]
    name = Cluster.parse(cluster).name
    if operation["resourceId"].lower() == cluster.lower():
        return name
    return f"{name}/{operation['resourceId'].rpartition('/')[2]}"


def _state(operation: Json) -> Text:
    standing = operation.get("standing") or operation["status"]  # The archive outlives releases.
    return state(operation["phase"] if standing in ("Accepted", "InProgress") else standing)


def _described(operation: Json) -> list[RenderableType]:
    error, progress = operation.get("error"), operation.get("progress")
    request = operation.get("request") or {}
    facts = {
        "Operation": operation["name"],
        "Kind": operation["kind"],
        "Resource": _subject(operation),
        "State": _state(operation),
        "Requested by": operation["requestedBy"],
        "Approved by": operation.get("approvedBy"),
        "Reason": request.get("reason"),
        "Rollout": None if request.get("rollout") is None else json.dumps(request["rollout"]),
        "Joined": ", ".join(operation.get("joined", ())) or None,
        "Started": operation["startTime"],
        "Duration": span(operation["startTime"], operation.get("endTime")),
        "Nodes": progress and f"{progress['nodesDone']} of {progress['nodesTotal']}",
        "Pods moved": progress and progress["podsMoved"],
        "Waiting for": operation["waitingFor"],
        "Error": error and f"{error['code']}: {error['message']}",
    }
    rows = [(plain(label, "bold"), fact) for label, fact in facts.items() if fact is not None]
    changes = [change_line(change) for change in request.get("changes", ())]
    if omitted := request.get("changesOmitted"):
        changes.append(plain(f"  and {omitted} more, too large to record"))
    return [
        table((), rows),
        *([Text(), *changes] if changes else []),
        *map(gate_line, operation.get("gates", ())),
        *details(operation),
        *disruption(operation),
        Text(),
        *map(event_line, operation["events"]),
    ]
