"""The changes that several files describe, and a plan of them that is saved to be applied later."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tools.cli.dialects import Cluster
from tools.cli.documents import Json
from tools.cli.failure import Failure, Misuse, Refusal
from tools.cli.plans import Change
from tools.cli.session import Session

SUFFIXES = (".json", ".yaml", ".yml")
SAVED_PLAN = "poolwrightPlan"


def is_one(paths: Sequence[Path]) -> bool:
    return len(paths) <= 1 and not any(path.is_dir() for path in paths)


async def from_files(
    session: Session, cluster: Cluster, name: str | None, paths: Sequence[Path]
) -> list[Change]:
    from tools.cli import pool_file  # Only files need YAML.

    pools = [
        (path, each) for path in _files(paths) for each in pool_file.read(path, cluster.dialect)
    ]
    is_alone = is_one(paths) and len(pools) == 1
    if name and not is_alone:
        raise Misuse("With a folder, or several files or pools, each pool states its own name.")
    changes, sources = list[Change](), dict[str, Path]()
    for path, found in pools:
        if not (pool := name or found.name):
            advice = "so give one as an argument" if is_alone else "so add a name to it"
            raise Misuse(f"{path} has no name for the pool, {advice}.")
        if earlier := sources.get(pool.lower()):
            raise Misuse(f"{earlier} and {path} both describe the pool {pool}.")
        sources[pool.lower()] = path
        changes.append(Change(cluster, pool, found.body, "PUT", source=str(path)))
    return changes


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        inside = [each for each in path.glob("[!.]*") if each.suffix.lower() in SUFFIXES]
        if not inside:
            raise Failure(f"{path} has no file that ends in {', '.join(SUFFIXES)}.")
        yield from sorted(inside)


def save(
    path: Path, changes: Sequence[Change], plans: Sequence[Json], accept: Sequence[str]
) -> None:
    saved = [
        {"cluster": c.cluster.id, "name": c.name, "method": c.method, "body": c.body, "plan": plan}
        for c, plan in zip(changes, plans, strict=True)
    ]
    try:
        path.write_text(json.dumps({SAVED_PLAN: saved, "accept": accept}, indent=2) + "\n")
    except OSError as error:
        raise Failure(f"{path}: {error.strerror}.") from None


async def as_reviewed(session: Session, path: Path) -> list[Change]:
    """Each held to its saved plan, once all of those stand. One that is done is no obstacle."""
    held = []
    saved, session.api.accept = _load(path)
    for change, digest in saved:
        try:
            plan = await change.held_to(digest).plan(session)
        except Refusal as refusal:
            if refusal.code != "PlanOutdated":
                raise
            plan = {}
            with suppress(Refusal):
                plan = await change.plan(session)
            if plan.get("action") != "None":
                raise Failure(f"{path}, {change.name}: {refusal}", refusal.exit) from None
        held.append(replace(change, reviewed=plan))
    return held


def _load(path: Path) -> tuple[list[tuple[Change, str]], list[str]]:
    try:
        saved = json.loads(path.read_bytes())
        changes = [
            (
                Change(Cluster.parse(e["cluster"]), e["name"], dict(e["body"]), _text(e["method"])),
                _text(e["plan"]["digest"]),
            )
            for e in saved[SAVED_PLAN]
        ]
        return changes, list(map(_text, saved["accept"]))
    except OSError as error:
        raise Failure(f"{path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise Failure(
            f"{path} is not a plan that this version's `pools plan --out` wrote."
        ) from None


def _text(value: object) -> str:
    """For a header or a URL."""
    if not (isinstance(value, str) and value.isascii() and value.isprintable()):
        raise ValueError
    return value
