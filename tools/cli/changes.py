"""The `poolwright pools` commands that state what a pool should be."""

from pathlib import Path
from typing import Annotated

import typer

from tools.cli.commands import NoWait, PoolName, Yes, command
from tools.cli.dialects import AKS, ARO, Cluster, Size
from tools.cli.documents import Json, merged
from tools.cli.failure import Failure, Misuse, Refusal
from tools.cli.plans import Change, described, require_no_blockers
from tools.cli.pool_options import PoolOptions, SizeOptions
from tools.cli.rollout_options import RolloutOptions
from tools.cli.session import Session
from tools.cli.watch import follow

app = typer.Typer()

DEFAULT_COUNT = 3
ONLY_IF_NEW = {"If-None-Match": "*"}
FILE = typer.Option("--file", "-f", metavar="FILE", help="JSON or YAML; - is standard input.")
NameOrFile = Annotated[str | None, typer.Argument(metavar="POOL", help="Else the file's name.")]
Replace = Annotated[bool, typer.Option("--replace", help="Use new nodes even if not needed.")]


@app.command()
@command
async def create(
    session: Session,
    name: PoolName,
    sizing: SizeOptions,
    pool: PoolOptions,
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
    body = _with_rollout(_patch(cluster, current.body, sizing, pool), rollout, replace)
    if not (body["properties"] or pool.edits_sets or replace):
        raise Misuse("Say what to change, such as --vm-size or --label. --help lists the options.")
    # A set is sent whole, which must not undo what someone else has added since the read.
    headers = {"If-Match": current.etag} if pool.edits_sets and current.etag else {}
    await Change(cluster, name, body, headers=headers).carry_out(session, yes=yes, no_wait=no_wait)


@app.command()
@command
async def scale(
    session: Session, name: PoolName, sizing: SizeOptions, no_wait: NoWait = False
) -> None:
    """Set a pool's node count, or its autoscaling range."""
    cluster = await session.cluster()
    path, dialect = cluster.pool(name), cluster.dialect
    current = dialect.size(await session.api.get(path))
    if (size := sizing.size(current)) is None:
        raise Misuse("Give --count, or --min-count and --max-count.")
    if dialect is AKS and not size.bounds and (size.count or 0) < (current.count or 0):
        safe = session.command("pools", "shrink", name, "--count", str(size.count))
        session.screen.suggest("AKS picks the machines, unchecked. To drain them first", safe)
    await follow(
        session, await session.api.start("PATCH", path, dialect.body(size=size)), no_wait=no_wait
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
        if cluster.dialect is not AKS or version or replace or rollout.member():
            raise Misuse("--node-image-only is for AKS, and takes no version or rollout option.")
        id = await session.api.start("POST", f"{cluster.pool(name)}/upgradeNodeImageVersion")
        await follow(session, id, no_wait=no_wait)
        return
    await session.api.get(cluster.pool(name))  # A plan would offer to create a missing pool.
    body = cluster.dialect.body(version=version or await _newest_version(session, cluster))
    change = Change(cluster, name, _with_rollout(body, rollout, replace))
    await change.carry_out(session, yes=yes, no_wait=no_wait)


@app.command()
@command
async def plan(
    session: Session,
    sizing: SizeOptions,
    pool: PoolOptions,
    rollout: RolloutOptions,
    name: NameOrFile = None,
    file: Annotated[Path | None, FILE] = None,
    replace: Replace = False,
) -> None:
    """Show what a file or some options would change, and what stands in the way."""
    cluster = await session.cluster()
    if file:
        if (sizing, pool) != (SizeOptions(), PoolOptions()):
            raise Misuse("Describe the pool by --file or by options, not by both.")
        name, body = _from_file(cluster, name, file)
    elif name is None:
        raise Misuse("Name a pool, or give --file.")
    elif current := await session.api.find(cluster.pool(name)):
        body = _patch(cluster, current, sizing, pool)
    else:
        body = await _new_pool(session, cluster, sizing, pool)
    change = Change(
        cluster, name, _with_rollout(body, rollout, replace), "PUT" if file else "PATCH"
    )
    planned = await change.plan(session)
    session.screen.result(planned, *described(name, planned))
    require_no_blockers(planned)


@app.command()
@command
async def apply(
    session: Session,
    file: Annotated[Path, FILE],
    rollout: RolloutOptions,
    name: NameOrFile = None,
    replace: Replace = False,
    yes: Yes = False,
    no_wait: NoWait = False,
) -> None:
    """Create or change a pool from an ARM body, or from `az aks nodepool show`'s output."""
    cluster = await session.cluster()
    name, body = _from_file(cluster, name, file)
    change = Change(cluster, name, _with_rollout(body, rollout, replace), "PUT")
    await change.carry_out(session, yes=yes, no_wait=no_wait)


def _from_file(cluster: Cluster, name: str | None, file: Path) -> tuple[str, Json]:
    from tools.cli import pool_file  # Only files need YAML.

    found = pool_file.read(file, cluster.dialect)
    if not (name := name or found.name):
        raise Misuse(f"{file} has no name for the pool, so give one as an argument.")
    return name, found.body


async def _new_pool(
    session: Session, cluster: Cluster, sizing: SizeOptions, pool: PoolOptions
) -> Json:
    settings = pool.settings(cluster.dialect, None)
    if cluster.dialect is ARO and not pool.version:  # AKS has this default itself.
        settings["version"] = await _newest_version(session, cluster)
    size = sizing.size(None) or Size(DEFAULT_COUNT)
    return pool.with_others(cluster.dialect.new_pool(size=size, **settings))


def _patch(cluster: Cluster, current: Json, sizing: SizeOptions, pool: PoolOptions) -> Json:
    dialect = cluster.dialect
    size = sizing.size(dialect.size(current))
    return pool.with_others(dialect.patch(current, size=size, **pool.settings(dialect, current)))


def _with_rollout(body: Json, rollout: RolloutOptions, replace: bool) -> Json:
    member = rollout.member() | ({"force": True} if replace else {})
    return merged(body, {"rollout": member}) if member else body


async def _newest_version(session: Session, cluster: Cluster) -> str:
    return str((await session.api.get(f"{cluster.id}/poolVersions"))["target"])
