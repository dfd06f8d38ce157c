"""Following an operation to its end: live on a terminal, and as plain lines elsewhere."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tools.cli.documents import Json
from tools.cli.failure import EXITS, Exit, Failure, NoAnswer, Refusal, as_flags
from tools.cli.session import Session
from tools.cli.terminal import counted, hanging, plain, span, state

if TYPE_CHECKING:
    from tools.cli.client import Api

ENDED = ("Succeeded", "Failed", "Canceled")
OUTAGE_SECONDS = 120
SHORT_ID = 8
MOST_FALLEN = 5
# The pause between reads is this share of the time so far, within these bounds.
PAUSE_SHARE, SHORTEST_PAUSE, LONGEST_PAUSE = 0.05, 0.05, 2


class NotSucceeded(Failure):
    """The operation has ended otherwise, or has paused."""

    def __init__(self, operation: Json, message: str, exit: Exit) -> None:
        super().__init__(message, exit)
        self.operation = operation


async def readings(api: "Api", id: str) -> AsyncGenerator[Json, None]:
    """The operation, again and again, until it has ended or paused. Rides out a restart.

    While it only restates another, that one is shown in its place.
    """
    start, answered = time.monotonic(), None
    while True:
        try:
            operation = await _at_work(api, await api.get(id))
        except (NoAnswer, Refusal) as failure:
            passing = not isinstance(failure, Refusal) or failure.status in (429, 502, 503, 504)
            if not passing or answered is None or time.monotonic() - answered > OUTAGE_SECONDS:
                raise
        else:
            answered = time.monotonic()
            yield operation
            if operation["status"] in ENDED or operation["paused"]:
                return
        pause = (time.monotonic() - start) * PAUSE_SHARE
        await asyncio.sleep(min(max(pause, SHORTEST_PAUSE), LONGEST_PAUSE))


async def _at_work(api: "Api", operation: Json) -> Json:
    joined = () if operation["status"] in ENDED else operation.get("joined") or ()
    for name in joined:
        other = await api.get(f"{operation['id'].rpartition('/')[0]}/{name}")
        if other["status"] not in ENDED:
            return other
    return operation


async def succeed(api: "Api", id: str | None) -> None:
    """Wait without output. None, for a request that had nothing to do, has succeeded."""
    if id is not None:
        async for operation in readings(api, id):
            if operation["status"] in ("Failed", "Canceled") or operation["paused"]:
                raise _failure(operation)


async def follow(
    session: Session,
    id: str | None,
    *,
    no_wait: bool = False,
    hoped_for: str = "Succeeded",
    seconds: float | None = None,
    known: tuple[str, ...] = (),
) -> Json | None:
    """Show the operation, and return it if it ended as hoped. `known` texts are not told again."""
    screen = session.screen
    if id is None:
        screen.result(None, plain("There was nothing to do."))
        return None
    name = id.rpartition("/")[2]
    if no_wait:
        operation = await session.api.get(id)
        screen.result(operation, plain(f"{title(operation)}: operation {name}"))
        screen.suggest("Watch it", session.command("operations", "wait", name[:SHORT_ID]))
        return None
    try:
        async with asyncio.timeout(seconds):
            operation = await _watch(session, id, known)
    except (asyncio.CancelledError, TimeoutError, Failure) as error:
        if not (isinstance(error, Refusal) and error.status == 404):
            screen.say("Stopped watching. The operation goes on.", "yellow")
            _suggest(session, name, {"Watch it": "wait", "Cancel it": "cancel"})
        if isinstance(error, TimeoutError):
            raise Failure(f"The operation has not ended after {seconds:g} s.") from None
        raise
    if operation["status"] == hoped_for:
        took = span(operation["startTime"], operation.get("endTime"))
        ending = Text.assemble(plain(title(operation)), ": ", state(hoped_for), f" in {took}")
        screen.result(
            operation, Text.assemble(ending, _moved(operation, ", "), "."), *disruption(operation)
        )
        return operation
    screen.result(operation, *details(operation), *disruption(operation))
    if operation["paused"]:
        _suggest(session, operation["name"], {"Go on": "resume", "Undo it": "cancel"})
    elif _awaits_approval(operation):
        _suggest(
            session, operation["name"], {"Another Operator runs": "approve", "Watch it": "wait"}
        )
    raise _failure(operation)


def _awaits_approval(operation: Json) -> bool:
    return operation.get("waitingCode") == "Approval"


def title(operation: Json) -> str:
    return f"{operation['kind']} {operation['resourceId'].rpartition('/')[2]}"


def event_line(event: Json) -> RenderableType:
    return hanging(plain(event["time"][11:19], "dim"), event["message"])


def gate_line(gate: Json) -> Text:
    style = {"Passing": "green", "Failing": "red"}.get(gate["state"], "yellow")
    return Text.assemble(
        plain(f"Gate {gate['name']}: "), plain(gate["state"], style), plain(f". {gate['message']}")
    )


def details(operation: Json) -> list[RenderableType]:
    """The parts of its error, such as each blocker."""
    return [
        hanging(plain(" !", "bold red"), finding(part["code"], part.get("target"), part["message"]))
        for part in (operation.get("error") or {}).get("details") or ()
    ]


def disruption(operation: Json) -> list[RenderableType]:
    """The workloads that fell, worst first."""
    fallen = operation.get("disruption") or []
    lines = [_fall(each) for each in fallen[:MOST_FALLEN]]
    if left_out := len(fallen) - len(lines):
        lines.append(plain(f"{left_out} more fell; -o json lists them.", "dim"))
    return list(lines)


def _fall(seen: Json) -> Text:
    text = f"{seen['workload']} fell to {seen['lowestReady']} of {seen['wanted']} Ready"
    if seen["lowestReady"]:
        return plain(f"{text}.", "yellow")
    return plain(f"{text}, for {seen['secondsDown']:g} s.", "red")


def finding(code: str, subject: str | None, message: str) -> Text:
    about = plain(f" ({subject})" if subject else "")
    return Text.assemble(plain(code, "bold"), about, ": ", plain(message))


def _suggest(session: Session, name: str, verbs: dict[str, str]) -> None:
    for purpose, verb in verbs.items():
        session.screen.suggest(purpose, session.command("operations", verb, name[:SHORT_ID]))


def _failure(operation: Json) -> Failure:
    if operation["paused"]:
        message = f"{title(operation)} is paused. {operation['waitingFor']}"
        return NotSucceeded(operation, message, Exit.BLOCKED)
    if _awaits_approval(operation):
        message = f"{title(operation)} has not started. {operation['waitingFor']}"
        return NotSucceeded(operation, message, Exit.BLOCKED)
    message = f"{title(operation)}: {operation['status']}."
    if operation["status"] == "Succeeded":
        message += " It was too late to cancel."
    if error := operation.get("error"):
        message += f" {error['code']}: {_in_flags(error['message'], operation.get('consent'))}"
    return NotSucceeded(operation, message, EXITS.get(error["code"] if error else "", Exit.FAILED))


def _in_flags(message: str, consent: list[str] | None) -> str:
    if not consent:
        return message
    from shared.domain.rollout.consent import as_header  # It is slow to import.

    return message.removesuffix(as_header(consent)) + as_flags(consent)


async def _watch(session: Session, id: str, known: tuple[str, ...]) -> Json:
    screen, told = session.screen, set[tuple[str, str]]()
    live, standing, gates = None, None, list[Text]()
    async with AsyncExitStack() as stack:
        if screen.console.is_interactive:
            live = stack.enter_context(Live(console=screen.console, transient=True))
        async for operation in await stack.enter_async_context(aclosing(readings(session.api, id))):
            if not told:
                screen.say(f"{title(operation)}: operation {operation['name']}", "bold")
            ended = operation["status"] in ENDED
            # The live display has the present wait, and `follow` says how it ended.
            waits = live and operation["waitingFor"]
            for event in operation["events"]:
                text = event["message"]
                is_ending = ended and text.startswith(operation["status"])
                is_news = (event["time"], text) not in told and not text.endswith(known)
                if is_news and not is_ending and text != waits:
                    screen.show(event_line(event))
                told.add((event["time"], text))
            now = f"{_stage(operation)}{_moved(operation, ': ')}"
            if live:
                live.update(_status(operation))
            elif not ended and now != standing:
                screen.say(standing := now)
            before, gates = gates, [gate_line(gate) for gate in operation.get("gates", ())]
            if not live:
                screen.show(*(line for line in gates if line not in before))
            if _awaits_approval(operation):
                break
    return operation


def _stage(operation: Json) -> str:
    standing, phase = operation["standing"], str(operation["phase"])
    return phase if standing == operation["status"] else f"{standing}, {phase}"


def _moved(operation: Json, lead: str) -> str:
    progress = operation.get("progress")
    if not progress or not progress["nodesTotal"]:
        return ""
    nodes = f"{progress['nodesDone']} of {counted(progress['nodesTotal'], 'node')}"
    return f"{lead}{nodes}, {counted(progress['podsMoved'], 'pod')} moved"


def _status(operation: Json) -> RenderableType:
    line = Table.grid(padding=(0, 2))
    line.add_row(
        ProgressBar(completed=operation["percentComplete"], width=16),
        Text.assemble(plain(_stage(operation), "bold cyan"), _moved(operation, "  ")),
        plain(span(operation["startTime"]), "dim"),
    )
    gates = map(gate_line, operation.get("gates", ()))
    return Group(line, *gates, plain(operation["waitingFor"] or "", "yellow"))
