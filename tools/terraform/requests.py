"""The one request that takes a pool from its prior state to its planned one, and asks no more."""

from typing import Any, Self

from pydantic import BaseModel

from shared.domain.pool.capacity import CONTROL_PLANE
from shared.domain.rollout.consent import ACCEPT_HEADER, UNDRAINED
from tools.cli.changes import DEFAULT_COUNT, newest_version
from tools.cli.client import Api
from tools.cli.dialects import ARO, Cluster, Dialect, Size, taint_parts
from tools.cli.documents import Json, at, merged, put
from tools.cli.plans import ONLY_IF_NEW, PLAN
from tools.terraform.attributes import SETTINGS, SIZE, Attribute
from tools.terraform.configuration import other_properties, rollout_of
from tools.terraform.planned_state import changed
from tools.terraform.pool import Pool
from tools.terraform.values import MAP, is_known, part_of


class Request(BaseModel):
    method: str
    path: str
    body: Json | None = None
    headers: dict[str, str]

    async def plan(self, api: Api, read: Pool | None = None) -> Json:
        """From now on, the API holds the request to this plan.

        The same apply may first upgrade the control plane, so only the write is blocked by that.
        """
        accept = [self.headers.get(ACCEPT_HEADER, ""), f"InvalidValue:{CONTROL_PLANE}"]
        query, headers = {"method": self.method}, self.headers | _accepting(accept)
        body = self.body
        if body and read:
            body = body | {"asRead": {"pool": read.shown, "revision": read.revision}}
        reply = await api.send("POST", f"{self.path}/plan", body, query=query, headers=headers)
        self.headers[PLAN] = reply.body["digest"]
        return reply.body

    async def start(self, api: Api) -> str | None:
        return await api.start(self.method, self.path, self.body, headers=self.headers)


class Private(BaseModel):
    """What Terraform carries for us, from the refresh to the plan and on to the apply."""

    read: Pool | None = None  # The pool that the state stands for.
    awaits: str | None = None  # An operation that is to succeed before the write.
    write: Request | None = None
    removal: Request | None = None

    @classmethod
    def of(cls, encoded: bytes) -> Self:
        return cls.model_validate_json(encoded or b"{}")

    def encoded(self) -> bytes:
        return self.model_dump_json(exclude_defaults=True).encode()


async def creation(api: Api, planned: Json) -> Request:
    values: Json = {name: value if is_known(value) else None for name, value in planned.items()}
    cluster = Cluster.parse(values["cluster_id"])
    settings, body = _split(
        cluster.dialect, {a: values[a.name] for a in SETTINGS if values[a.name]}
    )
    if cluster.dialect is ARO and "version" not in settings:
        settings["version"] = await newest_version(api, cluster)
    count, low, high = (values[name] for name in ("node_count", "min_count", "max_count"))
    size = Size(DEFAULT_COUNT if count is None else count)
    if values["auto_scaling_enabled"] and None not in (low, high):
        size = Size(count or low, (low, high))
    body = merged(cluster.dialect.new_pool(size=size, **settings), body)
    body = merged(body, {"properties": other_properties(values)})
    # A new pool disturbs no pod, so it waits for no window.
    body |= _rollout(planned, without=("force", "window"))
    headers = ONLY_IF_NEW | _accepting(values["accept"])
    return Request(method="PUT", path=cluster.pool(values["name"]), body=body, headers=headers)


def update(pool: Pool, prior: Json, planned: Json) -> Request:
    """What is not known yet is left out."""
    dialect, names = pool.cluster.dialect, changed(prior, planned)
    values = {
        a: _laid_over(a, a.of(dialect, pool.shown), prior[a.name], planned[a.name])
        for a in SETTINGS
        if a.name in names and not a.is_met(planned[a.name], prior[a.name])
    }
    settings, body = _split(dialect, values)
    after = prior | {name: planned[name] for name in names}
    size = _size(dialect.size(pool.shown), after, names)
    others = _difference(pool.actual["properties"], *map(other_properties, (prior, after)))
    sized = dialect.body(size=size)["properties"]
    if size and size.bounds and dialect.size(pool.actual).bounds:  # The other may be someone's.
        sized = _difference(pool.actual["properties"], {}, sized)
    body = merged(dialect.patch(pool.shown, **settings), body)
    body = merged(body, {"properties": others | sized})
    may_force = is_forced(prior, planned) and not pool.operation("Replace")
    body |= _rollout(planned, without=() if may_force else ("force",))
    headers = _accepting(planned["accept"] if is_known(planned["accept"]) else None)
    return Request(method="PATCH", path=pool.path, body=body, headers=headers)


def removal(state: Json) -> Request:
    drains = state["drain_on_destroy"] is not False
    accept = [*(state["accept"] or ()), *([] if drains else [UNDRAINED])]
    body = _rollout(state, without=()) if drains else {}
    return Request(method="DELETE", path=state["id"], body=body or None, headers=_accepting(accept))


def is_forced(prior: Json, planned: Json) -> bool:
    """`force` counts in the apply that adds it, or every later edit would replace the pool."""
    return bool(at(rollout_of(planned), "force")) and not at(rollout_of(prior), "force")


def asks_for_nothing(request: Request) -> bool:
    stated = {key: value for key, value in (request.body or {}).items() if key != "rollout"}
    return stated == {"properties": {}} and not at(request.body, "rollout.force")


def _rollout(planned: Json, *, without: tuple[str, ...]) -> Json:
    if (stated := rollout_of(planned)) is None:
        return {}
    return {"rollout": {key: value for key, value in stated.items() if key not in without}}


def _accepting(entries: list[str] | None) -> dict[str, str]:
    return {ACCEPT_HEADER: ",".join(filter(None, entries))} if entries else {}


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


def _laid_over(attribute: Attribute, shown: Any, was: Any, value: Any) -> Any:
    """A set is sent whole, so it must keep the keys that others' open operations bring."""
    if attribute.setting == "taints":
        sets = ({taint_parts(taint): taint for taint in each or ()} for each in (shown, was, value))
        return list(_merged_keys(*sets).values())
    if attribute.type == MAP:
        return _merged_keys(shown, was or {}, value)
    return value or attribute.empty if attribute.clears else value


def _merged_keys(shown: dict[Any, str], was: dict[Any, str], value: dict[Any, str]) -> Json:
    kept = {key: each for key, each in shown.items() if key in value or key not in was}
    return kept | {key: each for key, each in value.items() if was.get(key) != each}


def _size(shown: Size, after: Json, names: list[str]) -> Size | None:
    if not SIZE.keys() & names:
        return None
    if after["auto_scaling_enabled"]:
        bounds = zip(("min_count", "max_count"), shown.bounds or (None, None), strict=True)
        low, high = (after[name] if name in names or has is None else has for name, has in bounds)
        return Size(None, (low, high)) if None not in (low, high) else None
    # ARO HCP needs a count to turn its autoscaler off, and shows none.
    return Size(after["node_count"] if "node_count" in names or shown.count is None else None)


def _difference(has: Json, before: Json, stated: Json) -> Json:
    """A merge patch from what was stated to what is, less what the pool has already."""
    patch: Json = {}
    for key in before | stated:
        was, value, now = before.get(key), stated.get(key), has.get(key)
        if isinstance(now, dict) and (isinstance(value, dict) or isinstance(was, dict)):
            parts = [part if isinstance(part, dict) else {} for part in (was, value)]
            if inner := _difference(now, *parts):
                patch[key] = inner
        elif value != was and value != (None if now is None else part_of(now, value)):
            patch[key] = value
    return patch
