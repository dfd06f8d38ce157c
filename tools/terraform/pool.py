"""A pool as its backend has it, and the state that stands for it."""

import json
from copy import deepcopy
from dataclasses import dataclass, replace

from tools.cli.client import Api
from tools.cli.dialects import Cluster
from tools.cli.documents import Json, at, put
from tools.cli.failure import Misuse, Refusal
from tools.terraform.attributes import CLUSTER_IDS, NAMES, SETTINGS
from tools.terraform.blocks import BLOCKS
from tools.terraform.values import part_of

RETIRED = "Retired"


@dataclass(frozen=True)
class Pool:
    shown: Json  # By GET, with every open operation's changes.
    actual: Json  # Without them.
    open: list[Json]  # Newest first.
    revision: int | None = None  # The Active one, unless an open operation may change that.

    @property
    def cluster(self) -> Cluster:
        return split_id(self.shown["id"])[0]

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
    return Pool(shown, actual, [{key: each[key] for key in ("id", "kind")} for each in operations])


def blank_state(id: str) -> Json:
    cluster, name = split_id(id)
    place = {"id": cluster.pool(name), "name": name} | dict.fromkeys(CLUSTER_IDS, cluster.id)
    return dict.fromkeys(NAMES) | place


def state_of(pool: Pool, prior: Json) -> Json:
    """Where the pool has what `prior` says, it keeps that spelling."""
    dialect, state = pool.cluster.dialect, prior | dict.fromkeys(CLUSTER_IDS, prior["cluster_id"])
    for attribute in SETTINGS:
        was, has = prior[attribute.name], attribute.of(dialect, pool.actual)
        state[attribute.name] = was if was is not None and attribute.is_met(was, has) else has
    size = dialect.size(pool.actual)
    low, high = size.bounds or (None, None)
    state |= {"auto_scaling_enabled": bool(size.bounds), "min_count": low, "max_count": high}
    # ARO HCP does not show how many nodes an autoscaled pool has.
    counts = (size.count, prior["node_count"], low)
    state["node_count"] = next((count for count in counts if count is not None), None)
    is_new = pool.operation("Create") is not None
    state["provisioning_state"] = (
        "Creating" if is_new else at(pool.shown, "properties.provisioningState")
    )
    properties = pool.actual["properties"]
    if text := prior["properties_json"]:
        stated = json.loads(text)
        has = part_of(properties, stated)
        state["properties_json"] = text if has == stated else json.dumps(has, separators=(",", ":"))
    return state | {n: b.refreshed(prior[n], properties.get(b.key)) for n, b in BLOCKS.items()}


async def with_revision(api: Api, pool: Pool) -> tuple[Pool, bool]:
    """And whether it is retired, or being retired."""
    if pool.operation("Retire") or pool.operation("Rollback") or pool.operation("Create"):
        return pool, pool.operation("Retire") is not None
    revisions = await api.all(f"{pool.path}/revisions")
    active = next((each["number"] for each in revisions if each["state"] == "Active"), None)
    return replace(pool, revision=None if pool.open else active), active is None
