"""A pool as its backend has it, and the state that stands for it."""

import json
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from pydantic.alias_generators import to_camel

from tools.cli.client import Api
from tools.cli.dialects import Cluster
from tools.cli.documents import Json, at, put
from tools.cli.failure import Misuse, Refusal
from tools.terraform.attributes import NAMES, SETTINGS, any_case


@dataclass(frozen=True)
class Pool:
    cluster: Cluster
    shown: Json  # By GET, with every open operation's changes.
    actual: Json  # Without them.
    open: list[Json]  # Newest first.

    @property
    def path(self) -> str:
        return self.cluster.pool(self.shown["name"])

    def operation(self, kind: str) -> Json | None:
        return next((operation for operation in self.open if operation["kind"] == kind), None)


def split_id(id: str) -> tuple[Cluster, str]:
    cluster_id, kind, name = ["", "", *id.strip().rstrip("/").rsplit("/", 2)][-3:]
    if not kind.lower().endswith("pools"):
        raise Misuse(f"{id} is not a pool's id, which ends in /agentPools/NAME or /nodePools/NAME.")
    return Cluster.parse(cluster_id), name


async def read(api: Api, cluster: Cluster, name: str) -> Pool | None:
    """None only on Poolwright's own word, since Terraform then forgets the pool."""
    try:
        # First, so that one that ends between the two reads counts as not yet done.
        query = {"pool": name, "open": "true"}
        operations = await api.all(f"{cluster.id}/operations", query)
        shown = await api.get(cluster.pool(name))
    except Refusal as refusal:
        if refusal.status == 404 and refusal.code:
            return None
        raise
    operations = [each for each in operations if each["kind"] != "Prune"]
    actual = deepcopy(shown)
    for operation in operations:
        changes = at(operation, "request.changes") if operation["kind"] != "Create" else None
        for change in changes or ():
            put(actual, change["path"], change["from"])
    return Pool(cluster, shown, actual, operations)


def blank_state(id: str) -> Json:
    cluster, name = split_id(id)
    return dict.fromkeys(NAMES) | {"id": cluster.pool(name), "cluster_id": cluster.id, "name": name}


def state_of(pool: Pool, prior: Json) -> Json:
    """Where the pool has what `prior` says, it keeps that spelling."""
    dialect, state = pool.cluster.dialect, dict(prior)
    for attribute in SETTINGS:
        was, has = prior[attribute.name], attribute.of(dialect, pool.actual)
        state[attribute.name] = was if was is not None and attribute.is_met(was, has) else has
    size = dialect.size(pool.actual)
    low, high = size.bounds or (None, None)
    state |= {"auto_scaling_enabled": bool(size.bounds), "min_count": low, "max_count": high}
    if size.bounds is None or prior["node_count"] is None:  # The autoscaler's work is no drift.
        state["node_count"] = low if size.count is None else size.count
    is_new = pool.operation("Create") is not None
    state["provisioning_state"] = (
        "Creating" if is_new else at(pool.shown, "properties.provisioningState")
    )
    properties = pool.actual["properties"]
    if text := prior["properties_json"]:
        stated = json.loads(text)
        has = part_of(properties, stated)
        state["properties_json"] = text if has == stated else json.dumps(has, separators=(",", ":"))
    if block := prior["upgrade_settings"]:
        has = properties.get("upgradeSettings") or {}
        state["upgrade_settings"] = {
            key: None if was is None else part_of(has.get(to_camel(key)), was)
            for key, was in block.items()
        }
    return state


def part_of(has: Any, stated: Any) -> Any:
    """What the pool has of the members that were stated, spelt as they were if equal."""
    if isinstance(stated, dict):
        members = has if isinstance(has, dict) else {}
        return {key: part_of(members.get(key), value) for key, value in stated.items()}
    if isinstance(stated, list) and isinstance(has, list) and len(stated) == len(has):
        return list(map(part_of, has, stated))
    is_id = isinstance(stated, str) and stated.lower().startswith("/subscriptions/")
    is_same = any_case(stated, str(has)) if is_id else has is None and not stated
    return stated if is_same else has


async def is_serving(api: Api, pool: Pool) -> bool:
    return any(each["state"] == "Active" for each in await revisions(api, pool))


async def revisions(api: Api, pool: Pool) -> list[Json]:
    try:
        return await api.all(f"{pool.path}/revisions")
    except Refusal as refusal:
        if refusal.status == 404 and refusal.code:
            return []
        raise
