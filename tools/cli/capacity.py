"""The `poolwright pools` commands that take capacity away, through the drain."""

from typing import Annotated

import typer

from tools.cli.commands import NoWait, PoolName, Yes, command
from tools.cli.documents import Json
from tools.cli.failure import Misuse
from tools.cli.plans import Change
from tools.cli.rollout_options import RolloutOptions
from tools.cli.session import Session

app = typer.Typer()

DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")]


@app.command()
@command
async def shrink(
    session: Session,
    name: PoolName,
    rollout: RolloutOptions,
    count: Annotated[int | None, typer.Option(metavar="N", help="The nodes to keep.")] = None,
    instance: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Remove this one; repeatable.")
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    no_wait: NoWait = False,
) -> None:
    """Drain the nodes that are cheapest to empty, or those that you name, and delete them."""
    if (count is None) == (not instance):
        raise Misuse("Give --count, or one --instance for each machine to remove.")
    body: Json = {"instances": instance} if instance else {"count": count}
    body["rollout"] = rollout.member()
    change = Change(await session.cluster(), name, body, "shrink")
    await change.carry_out(session, yes=yes, no_wait=no_wait, dry_run=dry_run)


@app.command()
@command
async def retire(
    session: Session,
    name: PoolName,
    rollout: RolloutOptions,
    dry_run: DryRun = False,
    yes: Yes = False,
    no_wait: NoWait = False,
) -> None:
    """Drain a pool to the cluster's other pools, keep it for a while, and then delete it."""
    change = Change(await session.cluster(), name, {"rollout": rollout.member()}, "retire")
    await change.carry_out(session, yes=yes, no_wait=no_wait, dry_run=dry_run)
