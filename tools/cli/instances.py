"""`poolwright instances`."""

from typing import Annotated

import typer
from rich.text import Text

from tools.cli.commands import NoWait, PoolName, Yes, command, group
from tools.cli.documents import Json
from tools.cli.plans import Change
from tools.cli.rollout_options import RolloutOptions
from tools.cli.session import Session
from tools.cli.terminal import plain, state, table

app = group("See a pool's machines, and replace those that are out of date.")

WIDE = 130


@app.command("list")
@command
async def list_all(
    session: Session,
    name: Annotated[str | None, typer.Argument(metavar="POOL", help="Else every pool.")] = None,
) -> None:
    """List instances. A wide terminal also shows their size, zone and address."""
    cluster = await session.cluster()
    instances = await session.api.all(f"{cluster.pool(name) if name else cluster.id}/instances")
    more = {"vm size": "machineType", "zone": "zone", "address": "privateIp"}
    more = more if session.screen.console.width >= WIDE else {}
    rows = [
        (
            instance["id"],
            f"{instance['pool']}/{instance['revision']}",
            state(instance["status"]),
            _node(instance),
            *(instance.get(member) for member in ("version", *more.values())),
        )
        for instance in instances
    ]
    listing = table(("id", "pool/rev", "status", "node", "version", *more), rows)
    session.screen.result(instances, listing if rows else plain("No instances."))


@app.command()
@command
async def update(
    session: Session,
    name: PoolName,
    rollout: RolloutOptions,
    max_unavailable: Annotated[
        str | None, typer.Option(metavar="N", help="Nodes that may be missing.")
    ] = None,
    instance: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this one; repeatable.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Up-to-date ones too.")] = False,
    yes: Yes = False,
    no_wait: NoWait = False,
) -> None:
    """Drain and replace the instances that need an update, inside the pool."""
    settings = rollout.member()
    stated = {
        "maxSurge": settings.pop("maxSurge", None),  # Here it is the request's own.
        "maxUnavailable": max_unavailable,
        "instances": instance,
        "force": force,
        "rollout": settings,
    }
    body = {member: value for member, value in stated.items() if value}
    change = Change(await session.cluster(), name, body, "rollingUpdate")
    await change.carry_out(session, yes=yes, no_wait=no_wait)


def _node(instance: Json) -> Text:
    if instance.get("deallocated"):
        return plain("Deallocated")
    if not instance["joined"]:
        return plain("None", "red")
    if not instance["ready"]:
        return plain("NotReady", "red")
    return plain("Cordoned", "yellow") if instance["cordoned"] else plain("Ready")
