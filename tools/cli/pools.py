"""`poolwright pools`: reading pools and their revisions, going back, and removing."""

import sys
from typing import Annotated

import typer

from tools.cli import capacity, changes
from tools.cli.commands import NoWait, PoolName, Yes, command, group
from tools.cli.documents import Json, at, leaves
from tools.cli.export import export
from tools.cli.failure import Refusal
from tools.cli.plans import Change
from tools.cli.rollout_options import Accept, RolloutOptions
from tools.cli.session import Session
from tools.cli.terminal import hanging, plain, state, table
from tools.cli.watch import finding, follow

app = group("See and change a cluster's node pools.")
app.add_typer(changes.app)
app.add_typer(capacity.app)
app.command()(export)


@app.command("list")
@command
async def list_all(session: Session) -> None:
    """List a cluster's pools."""
    cluster = await session.cluster()
    pools, dialect = await session.api.all(cluster.pools), cluster.dialect
    rows = [
        (
            pool["name"],
            dialect.size(pool),
            dialect.get(pool, "vm_size"),
            dialect.get(pool, "version"),
            state(pool.get("standing") or at(pool, "properties.provisioningState")),
        )
        for pool in pools
    ]
    listing = table(("name", "nodes", "vm size", "version", "state"), rows)
    session.screen.result(pools, listing if rows else plain("No pools."))


@app.command()
@command
async def show(session: Session, name: PoolName) -> None:
    """Show a pool."""
    cluster = await session.cluster()
    pool = await session.api.get(cluster.pool(name))
    rows = [
        (plain(path.removeprefix("properties."), "bold"), _cell(value))
        for path, value in leaves(pool)
        if path not in ("id", "type")
    ]
    session.screen.result(pool, table((), rows))


@app.command()
@command
async def revisions(session: Session, name: PoolName) -> None:
    """List the backend pools that stand behind a pool."""
    answer = await session.api.get(f"{(await session.cluster()).pool(name)}/revisions")
    rows = [(r["number"], r["name"], state(r["state"]), r.get("pruneAt")) for r in answer["value"]]
    session.screen.result(answer["value"], table(("revision", "name", "state", "prune at"), rows))
    for found in answer.get("warnings") or ():
        text = finding(found["code"], found.get("object"), found["message"])
        session.screen.show(hanging(plain("?", "yellow"), text))


@app.command()
@command
async def rollback(
    session: Session,
    name: PoolName,
    rollout: RolloutOptions,
    to_revision: Annotated[
        int | None, typer.Option(metavar="N", help="Go to this retained revision instead.")
    ] = None,
    yes: Yes = False,
    no_wait: NoWait = False,
) -> None:
    """Undo the last rollout, unless it has gone back already. On a terminal, ask first."""
    member = rollout.member()
    body: Json = {"rollout": member} if member else {}
    if to_revision is not None:
        body["revision"] = to_revision
    change = Change(await session.cluster(), name, body, "rollback")
    if sys.stdin.isatty() and not yes:  # Scripts are not asked.
        try:
            plan = await change.plan(session)
        except Refusal as refusal:
            if refusal.status < 429:
                raise
            session.screen.say(f"What it would change cannot be read now. {refusal}", "yellow")
            session.screen.confirm(f"Roll {name} back all the same?", yes=False)
        else:
            await change.as_planned(session, plan, yes=False, no_wait=no_wait)
            return
    await change.send(session, no_wait=no_wait)


@app.command()
@command
async def prune(
    session: Session,
    name: PoolName,
    revision: Annotated[
        int | None, typer.Option(metavar="N", help="Else the oldest retained one.")
    ] = None,
    accept: Accept = None,
    yes: Yes = False,
    no_wait: NoWait = False,
) -> None:
    """Delete a retained revision now, and with it the way back."""
    change = Change(await session.cluster(), name, {"revision": revision}, "prune")
    await change.carry_out(session, yes=yes, no_wait=no_wait)


@app.command()
@command
async def release(
    session: Session,
    name: PoolName,
    accept: Accept = None,
    yes: Yes = False,
    no_wait: NoWait = False,
) -> None:
    """Turn every revision into an ordinary pool, under its backend name."""
    change = Change(await session.cluster(), name, None, "release")
    await change.carry_out(session, yes=yes, no_wait=no_wait)


@app.command()
@command
async def adopt(
    session: Session,
    name: PoolName,
    revision: Annotated[
        int | None, typer.Option(metavar="N", help="The one to serve, if the marks do not tell.")
    ] = None,
    no_wait: NoWait = False,
) -> None:
    """Rebuild a pool's record from the backend, after the store was lost. Removes nothing."""
    path = (await session.cluster()).pool(name)
    id = await session.api.start("POST", f"{path}/adopt", {"revision": revision})
    await follow(session, id, no_wait=no_wait)


@app.command()
@command
async def delete(
    session: Session,
    name: PoolName,
    ignore_budgets: Annotated[
        bool, typer.Option("--ignore-budgets", help="The same as --accept Undrained.")
    ] = False,
    accept: Accept = None,
    yes: Yes = False,
    no_wait: NoWait = False,
) -> None:
    """Drain a pool, delete it with all its revisions, and cancel its open operations."""
    cluster = await session.cluster()
    await session.api.get(cluster.id)  # Under a mistyped cluster, any pool would be missing.
    query = {"ignore-pod-disruption-budget": "true"} if ignore_budgets else {}
    change = Change(cluster, name, None, "DELETE", query=query)
    try:
        plan = await change.plan(session)
    except Refusal as refusal:
        if refusal.status != 404:
            raise
        session.screen.result(None, plain(f"{cluster.name} has no pool {name} to delete."))
    else:
        await change.as_planned(session, plan, yes=yes, no_wait=no_wait)


def _cell(value: object) -> object:
    def entry(member: Json | object) -> str:
        if isinstance(member, dict):
            return " ".join(f"{path}={leaf}" for path, leaf in leaves(member))
        return str(member)

    return ", ".join(map(entry, value)) if isinstance(value, list) else value
