"""The Cluster Service as a `Backend`. A handle is the href of the pool or of its upgrade policy."""

import asyncio
from collections.abc import Callable, Collection
from itertools import count
from urllib.parse import quote, unquote, urlencode

from shared.domain.ids import ClusterId
from shared.domain.model import Json
from shared.domain.operation.goals import Act, Apply, Goal, Remove
from shared.domain.operation.next_move import (
    REPAIR,
    RESTATE,
    Attempt,
    Comparison,
    Write,
    needs_repair,
)
from shared.domain.operation.outcomes import Cause, Finish, Wait, failed
from shared.domain.pool.backend import BackendPool, Effect, Observed, State
from shared.domain.pool.edits import value_at
from shared.domain.pool.nodes import MachineSize
from shared.domain.pool.versions import numbers
from shared.domain.problems import Problem, clip
from shared.providers.arm_rules import describe
from shared.providers.aro import mapping
from shared.providers.aro.errors import GoesWithCluster, PoolFailed, with_status
from shared.providers.aro.rules import AroRules
from shared.providers.aro.validation import MAX_MINOR_SKEW
from shared.providers.client import Client, entries_of
from shared.providers.errors import Busy, Missed, Overtaken, PoolInError, Refused, Transient
from shared.providers.protocol import Cluster, Lookup, Machine, Tracked

ROOT = "/api/aro_hcp/v1alpha1"
POLICIES = "/upgrade_policies"
POLICY_ENDS = ("completed", "failed", "cancelled")
PAGE_SIZE = 100
UPGRADE = "upgrade"
RULES = AroRules()
TRUST_A_LIST_SECONDS = 5  # So that a create's two looks, or a burst of creates, share one.


class AroBackend:
    def __init__(self, client: Client) -> None:
        self._client = client
        # By cluster: the pools whose id is not their name, and until when that is trusted.
        self._misnamed: dict[str, tuple[float, Collection[str]]] = {}

    async def read_cluster(self, id: ClusterId) -> Observed | None:
        found = await self._search(id.subscription, id.group, id.name)
        if len(found) > 1:
            raise Refused("AmbiguousCluster", f"The Cluster Service has {len(found)} of {id}.")
        return found[0].observed if found else None

    async def list_clusters(
        self, subscription: str | None, group: str | None, missed: Missed | None = None
    ) -> list[Cluster]:
        return await self._search(subscription, group, None)

    async def _search(self, *values: str | None) -> list[Cluster]:
        names = ("subscription_id", "resource_group_name", "resource_name")
        wanted = {name: value.lower() for name, value in zip(names, values, strict=True) if value}
        terms = [f"azure.{name} = {_literal(value)}" for name, value in wanted.items()]
        query = {"search": " and ".join(terms)} if terms else {}
        return [
            mapping.cluster(answer)
            for answer in await self._list(f"{ROOT}/clusters", query)
            if (azure := answer.get("azure"))
            and all(str(azure.get(name)).lower() == value for name, value in wanted.items())
        ]

    async def read_pool(self, cluster: Cluster, name: str) -> Observed | None:
        """ARM makes a pool's id of its name. One that was made elsewhere may have any id."""
        answer = await self._find(_pool_path(cluster, name.lower()))
        if answer and mapping.pool_name(answer).lower() == name.lower():
            return mapping.pool(answer, cluster)
        until, misnamed = self._misnamed.get(cluster.id.key, (0, ()))
        if answer is None and name.lower() not in misnamed and _seconds() < until:
            return None
        try:
            answers = await self._pool_answers(cluster)
            named = [each for each in answers if mapping.pool_name(each).lower() == name.lower()]
        except Refused as error:
            if self._client.is_absence(error):  # The cluster has gone, and its pools with it.
                return None
            raise
        if len(named) > 1:
            message = f"The Cluster Service has {len(named)} pools named {name}."
            raise Refused("AmbiguousPool", message)
        return mapping.pool(named[0], cluster) if named else None

    async def list_pools(self, cluster: Cluster) -> list[Observed]:
        return [mapping.pool(answer, cluster) for answer in await self._pool_answers(cluster)]

    async def _pool_answers(self, cluster: Cluster) -> list[Json]:
        until = _seconds() + TRUST_A_LIST_SECONDS
        answers = await self._list(f"{_cluster_path(cluster)}/node_pools")
        names = ((mapping.pool_name(each).lower(), each["id"]) for each in answers)
        self._misnamed[cluster.id.key] = until, {name for name, id in names if name != id}
        return answers

    async def look(
        self,
        cluster: Cluster,
        target: BackendPool,
        live: Observed | None,
        goal: Goal,
        attempt: Attempt | None,
    ) -> Comparison:
        path = _pool_path(cluster, live.native["id"] if live else target.name.lower())
        assert not isinstance(goal, Act), "the Cluster Service has no actions"
        if isinstance(goal, Remove):
            write = Write("delete", "DELETE", path, lacking="it to go", preempts=True)
            return Comparison(live, write if live else None)
        desired = RULES.lay_over(live.body if live else None, goal.edits, cluster)
        mark = goal.mark_for(target, live)
        if live is None:
            RULES.check(target.name, None, desired, cluster)
            body = mapping.creation(target.name, desired, mark)
            pools = f"{_cluster_path(cluster)}/node_pools"
            return Comparison(
                None, Write("create", "POST", pools, body, lacking="the pool", note=path)
            )

        changes = [c for c in RULES.compare(live.body, desired) if c.effect is not Effect.NONE]
        updates = [change for change in changes if change.effect is not Effect.UPGRADE]
        if attempt and attempt.verb == UPGRADE:
            return await self._look_at_upgrade(path, live, desired, attempt)
        if attempt and attempt.handle and attempt.verb == "create" and changes:
            return Comparison(live, Write("create", "POST", path, lacking=describe(changes)))
        if updates or mark != live.mark:
            if not (attempt and attempt.handle):
                RULES.refuse_immutable(updates)
                RULES.check(target.name, live.body, desired, cluster)
            updates = [change for change in updates if change.effect is not Effect.REPLACE]
            body = mapping.update(desired, updates, mark, remark=mark != live.mark)
            lacking = describe(updates) or "the requested labels"
            bounds = RULES.size_of(live.body).bounds  # The autoscaler may grow it under this write.
            may_remove = bounds is not None and body.get("replicas", bounds[1]) < bounds[1]
            write = Write(
                "update", "PATCH", path, body, lacking=lacking, note=path, may_remove=may_remove
            )
            return Comparison(live, write)
        if changes:
            return await self._look_at_upgrade(path, live, desired, attempt)
        if goal.follows_unseen or (attempt and attempt.verb == RESTATE and not attempt.handle):
            # The service refuses this for as long as it has an update that it does not show yet.
            body = mapping.update(desired, [], mark, remark=True)
            return Comparison(
                live, Write(RESTATE, "PATCH", path, body, lacking="an earlier update", note=path)
            )
        if needs_repair(live, attempt):
            size = mapping.size(desired["properties"])
            return Comparison(
                live, Write(REPAIR, "PATCH", path, size, lacking="a repair", note=path)
            )
        return Comparison(live, None)

    async def _look_at_upgrade(
        self, path: str, live: Observed, desired: Json, attempt: Attempt | None
    ) -> Comparison:
        """The version is never patched: an upgrade policy asks for it."""
        version = RULES.version_of(desired)
        write = Write(UPGRADE, "POST", path + POLICIES, {"version": version}, lacking=str(version))
        if not (attempt and attempt.verb == UPGRADE and attempt.handle):
            for policy in await self._list(path + POLICIES, is_sortable=False):
                if value_at(policy, ("state", "value")) in POLICY_ENDS:
                    continue
                if policy.get("version") != version:
                    message = f"An upgrade of {live.name} to {policy.get('version')} is under way."
                    raise Busy("UpgradeInProgress", message)
                return Comparison(live, write, adopt=f"{write.path}/{quote(policy['id'])}")
        return Comparison(live, None if RULES.version_of(live.body) == version else write)

    async def look_at_cluster(
        self, cluster: Cluster, goal: Apply, attempt: Attempt | None
    ) -> Comparison:
        # Tags live in our record, so there is nothing to send and nothing to wait for.
        return Comparison(None, None)

    async def send(self, cluster: Cluster, write: Write) -> str:
        try:
            reply = await self._client.call(write.method, write.path, write.body)
        except (PoolInError, PoolFailed) as error:
            pool = await self._find(write.path.removesuffix(POLICIES))
            raise with_status(error, value_at(pool, ("status", "message"))) from None
        except Refused as error:
            if write.verb == "delete" and (
                error.status == 404 or isinstance(error, GoesWithCluster)
            ):
                return write.path
            # How the service words a duplicate is not known, so look.
            holder = await self._find(write.note) if write.verb == "create" else None
            if holder and mapping.pool_name(holder).lower() == holder["id"]:
                raise Overtaken(error.problem.code, error.problem.message) from None
            raise
        if not (reply.status == 202 or reply.body.keys() >= {"kind", "id"}):
            raise self._client.unexpected(f"the Cluster Service's acceptance of the {write.verb}")
        if write.verb == UPGRADE and reply.body.get("id"):
            return f"{write.path}/{quote(reply.body['id'])}"
        return write.note or write.path

    async def track(self, cluster: Cluster, handle: str) -> Wait | Finish | Tracked:
        policy = await self._find(handle) if f"{POLICIES}/" in handle else None
        state = value_at(policy, ("state", "value"))
        if policy is None or state == "completed":
            return Tracked.SILENT
        if state not in POLICY_ENDS:
            return Wait(f"The upgrade to {policy.get('version')} is {state}.", progress=state)
        message = value_at(policy, ("state", "description")) or f"The upgrade policy is {state}."
        code = "UpgradeFailed" if state == "failed" else "UpgradeCancelled"
        return failed(Problem(code=code, message=clip(message)), Cause(code))

    async def obstacle(self, cluster: Cluster, target: BackendPool | None) -> str | None:
        answer = await self._find(_cluster_path(cluster))
        live = mapping.cluster(answer).observed if answer else None
        if live and live.state is State.BUSY:
            return f"The cluster {live.name} is busy in the Cluster Service ({live.detail})."
        return None

    async def versions(self, cluster: Cluster, channel_group: str = "stable") -> list[str]:
        """A pool has a channel group of its own, which need not be its cluster's."""
        major, minor = numbers(RULES.control_plane_version(cluster))[:2]
        offered = [
            answer for answer in await self._list(f"{ROOT}/versions") if answer.get("enabled")
        ]
        return [
            release["id"]
            for release in map(mapping.version, offered)
            if release["channelGroup"] == channel_group
            and (major, minor - MAX_MINOR_SKEW) <= numbers(release["id"])[:2] <= (major, minor)
        ]

    async def lookup(self, lookup: Lookup, cluster: Cluster | None, pool: str | None) -> list[Json]:
        return [mapping.version_entry(answer) for answer in await self._list(f"{ROOT}/versions")]

    async def machines(
        self, cluster: Cluster, name: str, enough: Callable[[Machine], bool] | None = None
    ) -> list[Machine] | None:
        return None

    async def machine_size(self, cluster: Cluster, machine_type: str) -> MachineSize | None:
        return None

    async def kubeconfig(self, cluster: Cluster) -> str | None:
        return None

    async def _find(self, path: str) -> Json | None:
        id = unquote(path.rpartition("/")[2])
        return await self._client.find(path, lambda body: "kind" in body and body.get("id") == id)

    async def _list(
        self, path: str, query: dict[str, str] | None = None, *, is_sortable: bool = True
    ) -> list[Json]:
        """All of a list or none of it. Pages go by offset, so a change between two may hide one."""
        items: dict[str, Json] = {}
        totals = set[int]()
        query = (query or {}) | ({"order": "id asc"} if is_sortable else {})
        for page in count(1):
            parameters = urlencode({**query, "page": page, "size": PAGE_SIZE}, quote_via=quote)
            answer = (await self._client.call("GET", f"{path}?{parameters}")).body
            entries, total = entries_of(answer.get("items") or [], "id"), answer.get("total")
            if entries is None or not isinstance(total, int) or answer.get("page") != page:
                raise self._client.unexpected("a page of the list")
            before = len(items)
            items |= {entry["id"]: entry for entry in entries}
            totals.add(total)
            if len(totals) > 1 or before == len(items) < total:
                raise Transient("ListInterrupted", "The list changed between its pages.")
            if len(items) >= total:
                break
        return list(items.values())


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _cluster_path(cluster: Cluster) -> str:
    return f"{ROOT}/clusters/{quote(cluster.observed.native['id'], safe='')}"


def _pool_path(cluster: Cluster, id: str) -> str:
    return f"{_cluster_path(cluster)}/node_pools/{quote(id, safe='')}"


def _seconds() -> float:
    return asyncio.get_running_loop().time()
