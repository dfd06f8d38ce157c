"""Rules that ARM sets for every resource, whichever provider serves it."""

import re
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field

from shared.domain.model import Input, Json
from shared.domain.pool.backend import POOL_MARK, REVISION_MARK, Change, Effect
from shared.domain.pool.edits import Edit, Path, leaves, value_at
from shared.domain.pool.records import SystemData
from shared.domain.problems import Problem, field_error, parse, reject_fields

TAGS: Path = ("tags",)
STATE: Path = ("properties", "provisioningState")
ENVELOPE = ("id", "name", "type", "systemData", "etag", "standing", "eTag")
MAX_TAGS = 50
MAX_INT32 = 2**31 - 1

Count = Annotated[int, Field(ge=0, le=MAX_INT32)]


def _check_tags(tags: dict[str, str]) -> dict[str, str]:
    if len(tags) > MAX_TAGS:
        raise ValueError(f"may hold at most {MAX_TAGS} tags")
    for key, value in tags.items():
        if not re.fullmatch(r"[^<>%&\\?/\x00-\x1f\x7f]{1,512}", key):
            raise ValueError(
                "needs keys of 1 to 512 characters, without < > % & \\ ? / or control "
                f"characters, unlike {key[:80]!r}"
            )
        if len(value) > 256:
            raise ValueError(f"needs values of at most 256 characters, unlike that of {key!r}")
    return tags


Tags = Annotated[dict[str, str], AfterValidator(_check_tags)]


class Resource(Input):
    """The members around `properties`. They are shown by GET, and ignored when sent back."""

    id: str | None = None
    name: str | None = None
    type: str | None = None
    system_data: SystemData | None = None
    etag: str | None = None
    standing: str | None = None  # Only of a pool that is Retiring or Retired.


class AnyResource(Resource):
    """As its provider shows it."""

    model_config = ConfigDict(extra="allow")

    properties: Json


class ClusterPatch(Input):
    tags: Tags | None = None


def read_cluster_patch(body: Json) -> list[Edit]:
    stated = {key: value for key, value in body.items() if key not in (*ENVELOPE, "location")}
    complaint = "cannot be changed here: Poolwright changes only a cluster's tags"
    others = {key: value for key, value in stated.items() if key != "tags" and value}
    reject_fields([field_error(".".join(path), complaint) for path, _ in leaves(others, ())])
    if "tags" not in stated:
        return []
    tags = stated["tags"]
    if isinstance(tags, dict):
        tags = {key: value for key, value in tags.items() if value is not None}
    return [Edit(path=TAGS, value=parse(ClusterPatch, {"tags": tags}).tags or {})]


def reserved_keys(target: str, keys: Iterable[str]) -> list[Problem]:
    return [
        field_error(target, f"may not use {key}, with which Poolwright marks its revisions")
        for key in keys
        if key.lower() in (POOL_MARK, REVISION_MARK)
    ]


def differences(
    before: Json,
    after: Json,
    whole: Container[Path],
    canonical: Callable[[Path, Any], Any],
    effect: Callable[[Path], Effect],
) -> list[Change]:
    """Compare leaf by leaf. `canonical` maps the spellings of one value to one."""
    paths = dict.fromkeys(path for pool in (after, before) for path, _ in leaves(pool, whole))
    changes = []
    for path in paths:
        old, new = value_at(before, path), value_at(after, path)
        if path not in whole and isinstance(old, dict) and isinstance(new, dict):
            continue  # One is empty, and the other's members are compared by themselves.
        if canonical(path, old) != canonical(path, new):
            changes.append(Change(path, old, new, effect(path)))
    return changes


def mark_restated(
    edits: Sequence[Edit], changes: Sequence[Change], paths: Callable[[Path], bool]
) -> None:
    """Flag the edits, among `paths`, that change nothing of what GET shows."""
    for edit in edits:
        depth = len(edit.path)
        if paths(edit.path) and not any(change.path[:depth] == edit.path for change in changes):
            edit.restated = True


def immutable(changes: Sequence[Change], code: str) -> list[Problem]:
    complaint = (
        'cannot be changed on an existing pool. Add "rollout": {} to the request to replace '
        "the pool's nodes"
    )
    return [field_error(c.field, complaint, code) for c in changes if c.effect is Effect.REPLACE]


def describe(changes: Sequence[Change]) -> str:
    return ", ".join(f"the requested {change.field}" for change in changes[:5])
