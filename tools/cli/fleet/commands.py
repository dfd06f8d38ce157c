"""The commands that plan, start, show and steer a fleet rollout."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.console import RenderableType
from rich.text import Text

from tools.cli.commands import AcrossClusters, Direct, NoWait, WithCsv, Yes, command, group
from tools.cli.documents import Json, at
from tools.cli.failure import Failure, Misuse, Refusal
from tools.cli.fleet import file as fleet_file
from tools.cli.fleet import watch
from tools.cli.fleet.plan import planned, put
from tools.cli.fleet.pools import pools
from tools.cli.fleet.watch import COLLECTION, follow, path_of, pool_of, standing, tally
from tools.cli.plans import PLAN
from tools.cli.rollout_options import Accept, duration
from tools.cli.session import Session
from tools.cli.terminal import plain, span, state, table
from tools.cli.watch import SHORT_ID, event_line

app = group("Find pools in every cluster, and change them in waves.")
app.command("pools")(command(pools, WithCsv))
fleet_command = partial(command, shared=AcrossClusters)


def _name(text: str) -> str:
    if not re.fullmatch(fleet_file.NAME, name := text.strip().removeprefix(f"{COLLECTION}/")):
        raise typer.BadParameter(f"a fleet rollout's name is {fleet_file.NAME_RULE}")
    return name


Name = Annotated[str, typer.Argument(metavar="NAME", parser=_name, help="The fleet rollout.")]
File = Annotated[Path, typer.Option("--file", "-f", help="YAML or JSON; - is standard input.")]
Targets = Annotated[
    list[str] | None,
    typer.Argument(metavar="[TARGET]...", help="CLUSTER, CLUSTER/POOL or an id. Else the failed."),
]


@app.command()
@fleet_command
async def plan(
    session: Session,
    file: File,
    save: Annotated[
        str | None, typer.Option(metavar="NAME", parser=_name, help="Keep it, for --from-plan.")
    ] = None,
    accept: Accept = None,
    direct: Direct = False,
) -> None:
    """Show what the file would do to each pool. Exits with 3 if anything blocks it."""
    if save and direct:
        raise Misuse("--direct stores nothing, so it cannot go with --save.")
    async with planned(session, fleet_file.read(file), save) as found:
        session.screen.result(found.as_json(), *found.described())
        found.require_no_blockers()


@app.command()
@fleet_command
async def apply(
    session: Session,
    file: File,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", parser=_name, help="In place of the file's."),
    ] = None,
    from_plan: Annotated[
        str | None, typer.Option(metavar="NAME", parser=_name, help="A saved plan, to hold it to.")
    ] = None,
    accept: Accept = None,
    yes: Yes = False,
    no_wait: NoWait = False,
) -> None:
    """Plan the file, ask, and carry it out. Run again, it goes on watching."""
    read, screen = fleet_file.read(file, name), session.screen
    body = read.body | ({"fromPlan": from_plan} if from_plan else {})
    if fleet := await _started_before(session, read, body):
        if fleet.get("endTime"):
            ended = f"{read.name} ended on {fleet['endTime'][:10]}. For a new run, give a --name."
            if body.get("action") or at(body, "rollout.force"):  # No pool ever has it.
                raise Failure(f"{read.label}: {ended}")
            screen.say(ended, "yellow")
    elif body.get("fromPlan") or body.get("planOnly"):
        fleet = await put(session, read, read.name, body)
    else:
        async with planned(session, read, None) as found:
            if found.fleet["plan"]["blockers"]:
                screen.result(found.as_json(), *found.described())
                found.require_no_blockers()
            screen.show(*found.described(), Text())
            question = found.fleet["plan"]["question"]
            screen.confirm(question, yes=yes or not question)
            fleet = await put(session, read, read.name, body | {"fromPlan": found.fleet["name"]})
    if (last := await follow(session, fleet, no_wait=no_wait)) and not _done(last):
        raise Failure(f"{read.name}: every target was skipped.")


@app.command("list")
@fleet_command
async def list_all(session: Session) -> None:
    """List fleet rollouts, newest first."""
    found = await session.api.all(COLLECTION)
    rows = [
        (
            each["name"],
            "plan" if each["planOnly"] else "rollout",
            standing(each),
            each["waitingCode"],
            tally(each["counts"]),
            span(each["startTime"]),
            each["requestedBy"],
        )
        for each in found
    ]
    headers = "name", "kind", "state", "waiting", "targets", "age", "by"
    session.screen.result(found, table(headers, rows) if rows else plain("No fleet rollouts."))


@app.command()
@fleet_command
async def show(
    session: Session,
    name: Name,
    targets: Annotated[bool, typer.Option("--targets", help="List every target.")] = False,
) -> None:
    """Show a fleet rollout: its waves, its targets in trouble, and its events."""
    fleet = await session.api.get(path_of(name))
    if targets:
        found = await watch.targets_of(session, name)
        headers = "pool", "wave", "state", "version", "operation", "detail"
        session.screen.result(fleet | {"targets": found}, table(headers, map(_row, found)))
        return
    error = fleet.get("error")
    facts = {
        "Fleet rollout": fleet["name"],
        "State": standing(fleet),
        "Requested by": fleet["requestedBy"],
        "Duration": span(fleet["startTime"], fleet.get("endTime")),
        "Waiting for": fleet["waitingFor"],
        "Error": error and f"{error['code']}: {error['message']}",
    }
    views: list[RenderableType] = [
        table((), [(plain(label, "bold"), fact) for label, fact in facts.items() if fact]),
        Text(),
        watch.waves(fleet),
        *watch.warnings(fleet),
        *await watch.troubles(session, name),
        Text(),
    ]
    session.screen.result(fleet, *views, *map(event_line, fleet["events"]))


@app.command()
@fleet_command
async def wait(
    session: Session,
    name: Name,
    timeout: Annotated[  # noqa: ASYNC109
        float | None, typer.Option(parser=duration, metavar="TIME", help="Give up after this.")
    ] = None,
) -> None:
    """Watch it until it ends, or waits for a person."""
    await follow(session, await session.api.get(path_of(name)), seconds=timeout)


@app.command()
@fleet_command
async def pause(session: Session, name: Name, no_wait: NoWait = False) -> None:
    """Start no more targets. Those that are running go on. This never waits."""
    session.screen.result(await _give(session, name, "pause"), plain(f"{name} is paused."))
    session.screen.suggest("Go on", session.command("fleet", "resume", name))


@app.command()
@fleet_command
async def resume(session: Session, name: Name, no_wait: NoWait = False) -> None:
    """Go on after a pause, in spite of the failures so far."""
    await follow(session, await _give(session, name, "resume"), no_wait=no_wait)


@app.command()
@fleet_command
async def approve(
    session: Session,
    name: Name,
    wave: Annotated[str | None, typer.Option(help="Only if this is the wave that waits.")] = None,
    no_wait: NoWait = False,
) -> None:
    """Let the wave that waits for approval start."""
    await follow(session, await _give(session, name, "approve", {"wave": wave}), no_wait=no_wait)


@app.command()
@fleet_command
async def cancel(session: Session, name: Name, no_wait: NoWait = False) -> None:
    """Start nothing more, and cancel what runs. Pools that have changed stay so."""
    await follow(session, await _give(session, name, "cancel"), no_wait=no_wait, undoes=True)


@app.command()
@fleet_command
async def rollback(session: Session, name: Name, yes: Yes = False, no_wait: NoWait = False) -> None:
    """Undo every changed pool, newest first. It also works after the end."""
    path, query = path_of(name), {"action": "rollback"}
    found = (await session.api.send("POST", f"{path}/plan", query=query)).body
    if rows := [(pool_of(each), each["fate"], each["why"] or "") for each in found["targets"]]:
        session.screen.show(table(("pool", "its change", ""), rows), Text())
    session.screen.confirm(found["question"], yes=yes or not found["question"])
    given = await session.api.send("POST", f"{path}/rollback", headers={PLAN: found["digest"]})
    ended = await follow(session, given.body, no_wait=no_wait, undoes=True)
    if ended and ended["counts"]["Succeeded"] and not ended["counts"]["RolledBack"]:
        raise Failure(f"{name}: no pool was rolled back.")


@app.command()
@fleet_command
async def retry(
    session: Session, name: Name, targets: Targets = None, no_wait: NoWait = False
) -> None:
    """Try failed or skipped targets again. It also works after the end."""
    given = await _give(session, name, "retry", {"targets": targets or None})
    ended = await follow(session, given, no_wait=no_wait)
    if ended and _done(ended) == _done(given):
        raise Failure(f"{name}: no target that was retried has been changed.")


@app.command()
@fleet_command
async def skip(
    session: Session, name: Name, targets: Targets = None, no_wait: NoWait = False
) -> None:
    """Go on without failed or pending targets."""
    given = await _give(session, name, "skip", {"targets": targets or None})
    await follow(session, given, no_wait=no_wait)


@app.command()
@fleet_command
async def delete(session: Session, name: Name, yes: Yes = False) -> None:
    """Forget a fleet rollout that has ended. It can then no longer be rolled back."""
    fleet = await session.api.get(path_of(name))
    question = f"Forget {name}, and with it the way to roll it back?"
    session.screen.confirm(question, yes=yes or fleet["planOnly"])
    await session.api.send("DELETE", path_of(name))
    session.screen.result(None, plain(f"{name} is deleted."))


async def _started_before(session: Session, file: fleet_file.FleetFile, body: Json) -> Json | None:
    try:
        return await put(session, file, file.name, body, {"If-Match": "*"})
    except Refusal as refusal:
        if refusal.status != 412:
            raise
        return None


def _done(fleet: Json) -> int:
    return int(fleet["counts"]["Succeeded"] + fleet["counts"]["Unchanged"])


async def _give(session: Session, name: str, order: str, body: Json | None = None) -> Json:
    return (await session.api.send("POST", f"{path_of(name)}/{order}", body)).body


def _row(target: Json) -> tuple[object, ...]:
    error, operation = target["error"], target["operation"]
    return (
        pool_of(target),
        target["wave"],
        state("Paused" if target["paused"] else target["state"]),
        target.get("version"),
        operation and operation.rpartition("/")[2][:SHORT_ID],
        f"{error['code']}: {error['message']}" if error else target.get("waitingFor"),
    )
