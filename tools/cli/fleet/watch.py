"""Following a fleet rollout: its waves live on a terminal, and as plain lines elsewhere."""

import asyncio
from contextlib import AsyncExitStack, aclosing

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tools.cli.documents import Json
from tools.cli.failure import Exit, Failure, Refusal
from tools.cli.session import Session
from tools.cli.terminal import STYLES, hanging, plain, span, state
from tools.cli.watch import ENDED, SHORT_ID, event_line, finding, readings

COLLECTION = "/fleetRollouts"
TROUBLES_LISTED = 20
# The waits that only a person ends, each with what they can type.
NEXT = {
    "Approval": {"Approve it": "approve", "Stop here": "cancel"},
    "Paused": {"Go on": "resume", "Undo it": "rollback"},
    "Failure": {"Try them again": "retry", "Go on without them": "skip", "Undo it": "rollback"},
    "TargetPaused": {"Then watch it": "wait", "Undo it": "rollback"},
}


def path_of(name: str) -> str:
    return f"{COLLECTION}/{name}"


def pool_of(target: Json) -> str:
    _, cluster, _, pool = target["id"].rsplit("/", 3)
    return f"{cluster}/{pool}"


def standing(fleet: Json) -> Text:
    return state(fleet["standing"])


def tally(counts: Json) -> Text:
    parts = (
        plain(f"{count} {name.replace('RolledBack', 'rolled back').lower()}", STYLES.get(name, ""))
        for name, count in counts.items()
        if count
    )
    return Text(", ").join(parts)


def waves(fleet: Json) -> Table:
    grid = Table.grid(padding=(0, 2))
    for wave in fleet["waves"]:
        counts, total = wave["counts"], sum(wave["counts"].values())
        done = total - counts["Pending"] - counts["Running"]
        bar = ProgressBar(total or 1, done, width=16)
        grid.add_row(plain(wave["name"], "bold"), bar, f"{done}/{total}", tally(counts))
    return grid


def warnings(fleet: Json) -> list[RenderableType]:
    return [
        hanging(plain(" ?", "yellow"), finding(each["code"], None, each["message"]))
        for each in fleet["warnings"]
    ]


async def targets_of(session: Session, name: str) -> list[Json]:
    return await session.api.all(f"{path_of(name)}/targets", {"$top": "1000"})


async def troubles(session: Session, name: str) -> list[RenderableType]:
    """Each target that has an error, or waits for something other than its operation."""
    lines: list[RenderableType] = []
    for target in await targets_of(session, name):
        if error := target["error"]:
            text = finding(error["code"], None, error["message"])
        elif target.get("waitingFor"):
            text = finding(target["waitingCode"], None, target["waitingFor"])
        else:
            continue
        if target["operation"]:
            text.append(f" Operation {target['operation'].rpartition('/')[2][:SHORT_ID]}.", "dim")
        head = Text.assemble(plain(pool_of(target), "bold"), " ", state(target["state"]))
        lines.append(hanging(head, text))
    more = len(lines) - TROUBLES_LISTED
    rest = plain(f"and {more} more: poolwright fleet show {name} --targets", "dim")
    return lines[:TROUBLES_LISTED] + [rest] * (more > 0)


async def follow(
    session: Session,
    fleet: Json,
    *,
    no_wait: bool = False,
    undoes: bool = False,
    seconds: float | None = None,
) -> Json | None:
    """Returns it, if it has waited. With `undoes` it is meant to end Canceled, or rolled back."""
    screen, name = session.screen, fleet["name"]
    if no_wait:
        screen.result(fleet, Text.assemble(plain(f"{name}: "), standing(fleet)))
        screen.suggest("Watch it", session.command("fleet", "wait", name))
        return None
    try:
        async with asyncio.timeout(seconds):
            fleet = await watch(session, name, fleet["events"][:-1])
    except (asyncio.CancelledError, TimeoutError, Failure) as error:
        if not (isinstance(error, Refusal) and error.status == 404):
            screen.say("Stopped watching. The fleet rollout goes on.", "yellow")
            _suggest(session, name, {"Watch it": "wait", "Cancel it": "cancel"})
        if isinstance(error, TimeoutError):
            raise Failure(f"The fleet rollout has not ended after {seconds:g} s.") from None
        raise
    took = f" after {span(fleet['startTime'], fleet.get('endTime'))}: "
    summary = Text.assemble(plain(f"{name}: "), standing(fleet), took, tally(fleet["counts"]), ".")
    shown = [waves(fleet)] if screen.console.is_interactive else []
    screen.result(fleet, *shown, *warnings(fleet), *await troubles(session, name), summary)
    if not _has_ended(fleet):
        verbs = dict(NEXT[fleet["waitingCode"]])
        if not fleet["reversible"] and "Undo it" in verbs:
            del verbs["Undo it"]
            verbs["Stop here"] = "cancel"
        _suggest(session, name, verbs)
        raise Failure(f"{name} waits for you. {fleet['waitingFor']}", Exit.BLOCKED)
    problem = fleet.get("error")
    if problem and not (undoes and problem["code"] in ("Canceled", "RolledBack")):
        raise Failure(f"{name}: {fleet['status']}. {problem['code']}: {problem['message']}")
    if fleet["counts"]["Succeeded"] and fleet["reversible"] and not fleet["rollingBack"]:
        _suggest(session, name, {"Undo it": "rollback"})
    return fleet


async def watch(session: Session, name: str, old: list[Json] | None = None) -> Json:
    """Until it ends or waits for a person. Without the `old` events, it tells of none."""
    screen, live, told, said = session.screen, None, list(old or ()), dict[str, str]()
    async with AsyncExitStack() as stack:
        if screen.console.is_interactive:
            live = stack.enter_context(Live(console=screen.console, transient=True))
        reading = await stack.enter_async_context(aclosing(readings(session.api, path_of(name))))
        async for fleet in reading:
            for event in fleet["events"] if old is not None else ():
                if event not in told and not event["message"].startswith(ENDED):
                    screen.show(event_line(event))
                    told.append(event)
            if live:
                live.update(Group(waves(fleet), plain(fleet["waitingFor"] or "", "yellow")))
            for wave in fleet["waves"] if old is not None and not live else ():
                counts = tally(wave["counts"]).plain
                if wave.get("startTime") and said.get(wave["name"]) != counts:
                    screen.say(f"Wave {wave['name']}: {counts}")
                    said[wave["name"]] = counts
            if fleet["waitingCode"] in NEXT:
                break
    return fleet


def _has_ended(fleet: Json) -> bool:
    return fleet["status"] in ENDED


def _suggest(session: Session, name: str, verbs: dict[str, str]) -> None:
    for purpose, verb in verbs.items():
        session.screen.suggest(purpose, session.command("fleet", verb, name))
