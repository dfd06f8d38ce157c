"""The requests that give a pool what a block states. What is not known yet is left out."""

from dataclasses import dataclass, replace
from typing import Any

from tools.cli.changes import DEFAULT_COUNT, newest_version
from tools.cli.client import Api
from tools.cli.dialects import ARO, Cluster, Dialect, Size
from tools.cli.documents import Json, at, merged, put
from tools.cli.failure import Refusal
from tools.terraform.attributes import SETTINGS, SIZE, Attribute
from tools.terraform.configuration import other_properties, rollout_of
from tools.terraform.pool import Pool, part_of
from tools.terraform.values import is_known

# A retirement makes no new pool, so these would only be warned of.
NOT_OF_A_RETIREMENT = ("force", "keepName", "strategy")


@dataclass(frozen=True)
class Update:
    patch: Json
    plan: Json  # The API's, of that patch.
    shrink: Json | None = None  # Sent once the patch has succeeded.
    joins: str | None = None  # An open replacement, which does what `force` asks for.

    @property
    def has_patch(self) -> bool:
        return bool(self.patch["properties"]) or "tags" in self.patch or _forces(self.patch)


async def creation(api: Api, cluster: Cluster, config: Json) -> Json:
    stated = {a: config[a.name] for a in SETTINGS if config[a.name] and is_known(config[a.name])}
    settings, body = _split(cluster.dialect, stated)
    if cluster.dialect is ARO and "version" not in settings:
        settings["version"] = await newest_version(api, cluster)
    size = _size(config, None) or Size(DEFAULT_COUNT)
    body = merged(cluster.dialect.new_pool(size=size, **settings), body)
    return merged(body, {"properties": other_properties(config)})


async def update(api: Api, pool: Pool, prior: Json, config: Json) -> Update:
    """It states what differs from the backend, so it joins an operation that already does that."""
    dialect = pool.cluster.dialect
    differing = {
        a: config[a.name] or a.empty if a.clears else config[a.name]
        for a in SETTINGS
        if (a.clears or config[a.name] is not None) and is_known(config[a.name])
        if not a.is_met(config[a.name], a.of(dialect, pool.actual))
    }
    settings, body = _split(dialect, differing)
    others = other_properties(config)
    gone = other_properties(prior) if is_known(config["properties_json"]) else {}
    body = merged(body, {"properties": _changed(pool.actual["properties"], gone, others)})
    now = dialect.size(pool.actual)
    size = _size(config, now)
    is_lower = bool(size and not size.bounds and (size.count or 0) < (now.count or 0))
    # ARO HCP has no other way to shrink with a drain.
    consent = _consent(config, may_force=not _was_forced(prior) or (is_lower and dialect is ARO))
    joins = None
    if _forces(consent) and (replacing := pool.operation("Replace")):
        consent, joins = _consent(config, may_force=False), replacing["id"]

    async def planned(size: Size | None) -> Update:
        is_same = size and (size.bounds or size.count) == (now.bounds or now.count)
        patch = merged(dialect.patch(pool.shown, size=None if is_same else size, **settings), body)
        patch |= consent if patch != {"properties": {}} or _forces(consent) else {}
        return await _planned(api, pool, patch, gone.keys() - others.keys())

    whole = await planned(size)
    replaces = whole.plan["action"] == "Replace" or any(
        each["joins"] and each["kind"] == "Replace" for each in whole.plan["pending"]
    )
    if not (size and is_lower and consent) or replaces:  # A new revision is made at the new size.
        return replace(whole, joins=joins)
    rest = await planned(Size(now.count))
    return Update(rest.patch, rest.plan, {"count": size.count} | consent, joins)


def _consent(config: Json, *, may_force: bool) -> Json:
    """`force` counts in the apply that adds it, or every later edit would replace the pool."""
    if config["rollout"] is None:
        return {}
    rollout = rollout_of(config)
    stated = rollout if rollout is not None and is_known(rollout) else {}
    return {"rollout": {key: v for key, v in stated.items() if may_force or key != "force"}}


def _was_forced(prior: Json) -> bool:
    return bool(at(rollout_of(prior) or {}, "force"))


def _forces(body: Json) -> bool:
    return bool(at(body, "rollout.force"))


async def _planned(api: Api, pool: Pool, patch: Json, dropped: set[str]) -> Update:
    """A property that is no longer stated, and cannot be cleared, keeps its value."""
    try:
        reply = await api.send("POST", f"{pool.path}/plan", patch, query={"method": "PATCH"})
    except Refusal as refusal:
        if (name := (refusal.target or "").removeprefix("properties.")) not in dropped:
            raise
        rest = {key: value for key, value in patch["properties"].items() if key != name}
        return await _planned(api, pool, patch | {"properties": rest}, dropped - {name})
    return Update(patch, reply.body)


def retirement(state: Json) -> Json:
    stated = (rollout_of(state) or {}).items()
    return {
        "rollout": {k: v for k, v in stated if k not in NOT_OF_A_RETIREMENT} | {"retainSeconds": 0}
    }


def _split(dialect: Dialect, values: dict[Attribute, Any]) -> tuple[Json, Json]:
    """Into the dialect's settings, and a body with the rest."""
    settings: Json = {}
    body: Json = {}
    for attribute, value in values.items():
        clears_the_zone = attribute.setting == "zones" and not value
        if attribute.setting and not clears_the_zone:
            settings[attribute.setting] = value
        elif path := attribute.path(dialect):
            put(body, path, None if clears_the_zone else value)
    return settings, body


def _size(config: Json, now: Size | None) -> Size | None:
    if not all(is_known(config[name]) for name in SIZE):
        return None
    count = config["node_count"]
    if config["auto_scaling_enabled"]:
        low, high = config["min_count"], config["max_count"]
        return Size(None if now else count or low, (low, high))
    if count is None and now and now.bounds:
        count = now.bounds[0] if now.count is None else now.count
    return None if count is None else Size(count)


def _changed(has: Json, before: Json, stated: Json) -> Json:
    """A merge patch that gives what is stated, and removes what is no longer stated."""
    patch: Json = {}
    for key in before | stated:
        was, value, now = before.get(key), stated.get(key), has.get(key)
        if isinstance(now, dict) and (isinstance(value, dict) or isinstance(was, dict)):
            parts = [part if isinstance(part, dict) else {} for part in (was, value)]
            if inner := _changed(now, *parts):
                patch[key] = inner
        elif part_of(now, value) != value:
            patch[key] = value
    return patch
