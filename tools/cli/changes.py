"""The `poolwright pools` commands that state what a pool should be."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tools.cli import change_sets
from tools.cli.commands import Direct, NoWait, PoolName, Yes, command
from tools.cli.dialects import AKS, ARO, Cluster, Size
from tools.cli.documents import Json, merged
from tools.cli.failure import Exit, Failure, Misuse, Refusal
from tools.cli.plans import ONLY_IF_NEW, Change, carry_out_all, require_no_blockers, show_plans
from tools.cli.pool_options import PoolOptions, SizeOptions
from tools.cli.rollout_options import Accept, RolloutOptions
from tools.cli.session import Session
from tools.cli.watch import follow

if TYPE_CHECKING:
    from tools.cli.client import Api

app = typer.Typer()

DEFAULT_COUNT = 3
FILE = typer.Option(
    "--file",
    "-f",
    metavar="FILE",
    help="JSON or YAML, or a folder of them; - is standard input. Repeat for more.",
)
NameOrFile = Annotated[str | None, typer.Argument(metavar="POOL", help="Else the file's name.")]
Replace = Annotated[bool, typer.Option("--replace", help="Use new nodes even if not needed.")]


@app.command()
@command
async def create(
    session: Session,
    name: PoolName,
    sizing: SizeOptions,
    pool: PoolOptions,
    accept: Accept = None,
    no_wait: NoWait = False,
) -> None:
    """Create a pool, of 3 nodes at the control plane's version unless you say otherwise."""
    cluster = await session.cluster()
    body = await _new_pool(session, cluster, sizing, pool)
    try:
        id = await session.api.start("PUT", cluster.pool(name), body, headers=ONLY_IF_NEW)
    except Refusal as refusal:
        if refusal.status != 412:
            raise
        raise Failure(f"{cluster.name} already has a pool {name}.") from None
    await follow(session, id, no_wait=no_wait)


@app.command()
@command
async def update(
    session: Session,
    name: PoolName,
    sizing: SizeOptions,
    pool: PoolOptions,
    rollout: RolloutOptions,
    replace: Replace = False,
    yes: Yes = False,
    no_wait: NoWait = False,
) -> None:
    """Change a pool. If that needs new nodes, show the plan and ask."""
    cluster = await session.cluster()
    current = await session.api.send("GET", cluster.pool(name))
    body = with_rollout(patch_of(cluster, current.body, sizing, pool), rollout, replace)
    if not (body["properties"] or pool.edits_sets or replace):
        raise Misuse("Say what to change, such as --vm-size or --label. --help lists the options.")
    # A set is sent whole, which must not undo what someone else has added since the read.
    change = Change(cluster, name, body, etag=current.etag if pool.edits_sets else None)
    await change.carry_out(session, yes=yes, no_wait=no_wait)


@app.command()
@command
async def scale(
    session: Session,
    name: PoolName,
    sizing: SizeOptions,
    accept: Accept = None,
    yes: Yes = False,
    no_wait: NoWait = False,
) -> None:
    """Set a pool's node count, or its autoscaling range. If machines go, show which and ask."""
    cluster = await session.cluster()
    path, dialect = cluster.pool(name), cluster.dialect
    now = dialect.size(await session.api.get(path))
    if now.bounds and sizing == SizeOptions(count=sizing.count) and sizing.count is not None:
        (low, high), count = now.bounds, sizing.count
        bounds = ["--min-count", str(count), "--max-count", str(max(high, count))]
        raise Misuse(
            f"The pool autoscales from {low} to {high} nodes. Add --no-autoscale to fix its count, "
            f"or for at least {count}, run: {session.command('pools', 'scale', name, *bounds)}"
        )
    size = sizing.size(now)
    if size is None:
        raise Misuse("Give --count, or --min-count and --max-count.")
    await Change(cluster, name, dialect.body(size=size)).carry_out(
        session, yes=yes, no_wait=no_wait
    )


@app.command()
@command
async def upgrade(
    session: Session,
    name: PoolName,
    rollout: RolloutOptions,
    version: Annotated[
        str | None, typer.Option(metavar="X.Y.Z", help="Else the control plane's.")
    ] = None,
    node_image_only: Annotated[
        bool, typer.Option("--node-image-only", help="Take AKS's newest image.")
    ] = False,
    replace: Replace = False,
    yes: Yes = False,
    no_wait: NoWait = False,
) -> None:
    """Upgrade a pool in place, or with --replace in a way that can be rolled back."""
    cluster = await session.cluster()
    if node_image_only:
        if version or cluster.dialect is not AKS:
            raise Misuse("--node-image-only is for AKS, and takes no --version.")
        body = {"rollout": rollout.member()} if replace or rollout.member() else None
        change = Change(cluster, name, body, "upgradeNodeImageVersion")
    else:
        body = cluster.dialect.body(version=version or await newest_version(session.api, cluster))
        change = Change(cluster, name, with_rollout(body, rollout, replace))
    await change.carry_out(session, yes=yes, no_wait=no_wait)


@app.command()
@command
async def plan(
    session: Session,
    sizing: SizeOptions,
    pool: PoolOptions,
    rollout: RolloutOptions,
    name: NameOrFile = None,
    file: Annotated[list[Path] | None, FILE] = None,
    replace: Replace = False,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit 4 on drift, or on a change still pending.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="Save it for apply --plan.")
    ] = None,
    direct: Direct = False,
) -> None:
    """Show what files or some options would change, and what stands in the way."""
    cluster = await session.cluster()
    if file:
        if (sizing, pool) != (SizeOptions(), PoolOptions()):
            raise Misuse("Describe the pool by --file or by options, not by both.")
        changes = await change_sets.from_files(session, cluster, name, file)
    elif name is None:
        raise Misuse("Name a pool, or give --file.")
    elif current := await session.api.find(cluster.pool(name)):
        changes = [Change(cluster, name, patch_of(cluster, current, sizing, pool))]
    else:
        changes = [Change(cluster, name, await _new_pool(session, cluster, sizing, pool), "PUT")]
    changes = [
        change.with_body(with_rollout(change.body or {}, rollout, replace)) for change in changes
    ]
    plans = [await change.plan(session) for change in changes]
    show_plans(
        session, changes, plans, as_list=len(changes) > 1 or not change_sets.is_one(file or ())
    )
    require_no_blockers(*plans)
    if out:
        change_sets.save(out, changes, plans, session.api.accept)
    pairs = zip(changes, plans, strict=True)
    differing = [c.name for c, p in pairs if p["action"] != "None" or p.get("pending")]
    if exit_code and differing:
        raise Failure(f"Differs, or has a change pending: {', '.join(differing)}.", Exit.DRIFT)


@app.command()
@command
async def apply(
    session: Session,
    rollout: RolloutOptions,
    name: NameOrFile = None,
    file: Annotated[list[Path] | None, FILE] = None,
    reviewed: Annotated[
        Path | None,
        typer.Option("--plan", metavar="FILE", help="Apply what plan --out saved, and no more."),
    ] = None,
    replace: Replace = False,
    yes: Yes = False,
    no_wait: NoWait = False,
) -> None:
    """Create or change pools from ARM bodies, or from `az aks nodepool show`'s output."""
    if reviewed:
        if file or name or replace or rollout != RolloutOptions():
            raise Misuse("--plan holds the whole request, so give no pool, file or rollout option.")
        changes = await change_sets.as_reviewed(session, reviewed)
    elif file:
        found = await change_sets.from_files(session, await session.cluster(), name, file)
        changes = [
            each.with_body(with_rollout(each.body or {}, rollout, replace)) for each in found
        ]
    else:
        raise Misuse("Give --file, or --plan.")
    yes = yes or reviewed is not None
    if len(changes) == 1 and change_sets.is_one(file or ()):
        await changes[0].carry_out(session, yes=yes, no_wait=no_wait)
    else:
        await carry_out_all(session, changes, yes=yes, no_wait=no_wait)


async def _new_pool(
    session: Session, cluster: Cluster, sizing: SizeOptions, pool: PoolOptions
) -> Json:
    settings = pool.settings(cluster.dialect, None)
    if cluster.dialect is ARO and not pool.version:  # AKS has this default itself.
        settings["version"] = await newest_version(session.api, cluster)
    size = sizing.size(None) or Size(DEFAULT_COUNT)
    return pool.with_others(cluster.dialect.new_pool(size=size, **settings))


def patch_of(cluster: Cluster, current: Json, sizing: SizeOptions, pool: PoolOptions) -> Json:
    dialect = cluster.dialect
    size = sizing.size(dialect.size(current))
    return pool.with_others(dialect.patch(current, size=size, **pool.settings(dialect, current)))


def with_rollout(body: Json, rollout: RolloutOptions, replace: bool) -> Json:
    member = rollout.member() | ({"force": True} if replace else {})
    return merged(body, {"rollout": member}) if member else body


async def newest_version(api: "Api", cluster: Cluster) -> str:
    return str((await api.get(f"{cluster.id}/poolVersions"))["target"])
