"""The `poolwright pools` commands that take capacity away, through the drain."""

from typing import Annotated

import typer
from rich.text import Text

from tools.cli.commands import NoWait, PoolName, Yes, command
from tools.cli.documents import Json
from tools.cli.failure import Misuse
from tools.cli.plans import described, require_no_blockers
from tools.cli.rollout_options import RolloutOptions
from tools.cli.session import Session
from tools.cli.terminal import counted
from tools.cli.watch import follow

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
    plan = await _show_plan(session, name, "shrink", body, dry_run=dry_run)
    if not dry_run:
        machines = counted(len(plan["instances"]), "machine")
        question = f"Drain and delete {machines} of {name}?"
        # Behind other work, the plan may name none of those that will go.
        session.screen.confirm(question, yes=yes or not (plan["instances"] or plan["pending"]))
        await _carry_out(session, name, "shrink", body, plan, no_wait=no_wait)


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
    body = {"rollout": rollout.member()}
    plan = await _show_plan(session, name, "retire", body, dry_run=dry_run)
    if dry_run:
        return
    session.screen.confirm(f"Retire {name}?", yes=yes)
    if (
        await _carry_out(session, name, "retire", body, plan, no_wait=no_wait)
        and rollout.retain != 0
    ):
        session.screen.suggest("Undo it", session.command("pools", "rollback", name))


async def _show_plan(
    session: Session, name: str, action: str, body: Json, *, dry_run: bool
) -> Json:
    path = f"{(await session.cluster()).pool(name)}/plan"
    plan = (await session.api.send("POST", path, body, query={"action": action})).body
    if dry_run or plan["blockers"]:
        session.screen.result(plan, *described(name, plan))
        require_no_blockers(plan)
    else:
        session.screen.show(*described(name, plan), Text())
    return plan


async def _carry_out(
    session: Session, name: str, action: str, body: Json, plan: Json, *, no_wait: bool
) -> Json | None:
    id = await session.api.start("POST", f"{(await session.cluster()).pool(name)}/{action}", body)
    warned = tuple(warning["message"] for warning in plan["warnings"])
    return await follow(session, id, no_wait=no_wait, known=warned)
