"""The writes that the Cluster Service takes: when each is refused, and what it then does."""

from functools import partial

from tools.simulator.aro import fields as pool_fields
from tools.simulator.aro import versions
from tools.simulator.aro.cluster import AroCluster, AroPool
from tools.simulator.aro.errors import refusal
from tools.simulator.fleet import Failure, quota_shortfall
from tools.simulator.sizes import SIZES
from tools.simulator.syntax import numbers
from tools.simulator.timeline import Stage, Timeline
from tools.simulator.wire import Json

STALE_SHARE = 0.3
"""The share of an update's time for which the pool still says `ready`."""


class Changes:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.clusters: dict[str, AroCluster] = {}
        """By the Cluster Service's own id."""
        self.versions = list(versions.VERSIONS)
        """The versions on offer; take one out to retire it."""
        self.only_fast: list[str] = []
        """Those of them that have not reached the stable channel group."""
        self.vcpu_quota: int | None = None
        """For each subscription. A write that is over it is accepted, and then fails."""

    def create(self, cluster: AroCluster, asked: Json) -> AroPool:
        _require_ready_cluster(cluster, "created")
        name, version_id = asked.get("id", ""), cluster.version_id_in(asked)
        if name in cluster.pools:
            raise refusal(f"Node pool '{name}' already exists", 409)
        fields = cluster.with_defaults(name, asked)
        pool_fields.check(name, fields)
        self._check_version(cluster, version_id)
        pool = cluster.new_pool(name, fields, version_id)
        failure = self._failure(cluster, pool, fields)
        cluster.pools[name] = pool
        cluster.created.append(name)
        cluster.show(pool, "validating")
        stages: list[Stage] = [
            (0.1, partial(cluster.show, pool, "pending")),
            (0.2, partial(cluster.show, pool, "installing")),
            (1, partial(_settle, cluster, pool, failure, "error")),
        ]
        cluster.start(pool, stages)
        return pool

    def update(self, cluster: AroCluster, pool: AroPool, asked: Json) -> Json:
        """Gives the fields that the pool will have. For a moment, reads still show the old."""
        _require_ready_cluster(cluster, "updated")
        _require_ready_pool(pool)
        pool_fields.refuse_immutable_changes(asked, pool.name)
        fields = pool_fields.overlay(pool.fields, asked)
        pool_fields.check(pool.name, fields)
        failure = self._failure(cluster, pool, fields)
        resizes = pool_fields.replicas_wanted(fields, len(pool.machines)) != len(pool.machines)

        def take_fields() -> None:
            pool.fields = pool_fields.overlay(pool.fields, asked)

        stages: list[Stage] = [
            # New fields beside a stale `ready`, where `current_replicas` can give it away.
            (STALE_SHARE / 2 if resizes else STALE_SHARE, take_fields),
            (STALE_SHARE, partial(cluster.show, pool, "updating")),
            (1, partial(_settle, cluster, pool, failure, "recoverable_error")),
        ]
        cluster.start(pool, stages)
        return fields

    def upgrade(self, cluster: AroCluster, pool: AroPool, version: str) -> Json:
        """Gives the new upgrade policy."""
        _require_ready_cluster(cluster, "upgraded")
        _require_ready_pool(pool)
        self._check_version(cluster, versions.link(version, pool.channel_group)["id"])
        if version not in self.versions or version == pool.version:
            raise refusal(f"Node pool '{pool.name}' cannot be upgraded to version '{version}'")
        failure = cluster.take_failure(pool)
        policy_id, now = self.timeline.guid(), self.timeline.timestamp()
        policy: Json = {
            "kind": "NodePoolUpgradePolicy",
            "id": policy_id,
            "href": f"{cluster.path_of(pool)}/upgrade_policies/{policy_id}",
            "cluster_id": cluster.service_id,
            "node_pool_id": pool.name,
            "version": version,
            "creation_timestamp": now,
        }
        pool.policies.append(policy)

        def report(value: str, description: str = "") -> None:
            policy["last_update_timestamp"] = self.timeline.timestamp()
            policy["state"] = {"value": value, "description": description or f"Upgrade {value}."}

        def begin() -> None:
            report("started")
            cluster.show(pool, "updating")

        def finish() -> None:
            if failure:
                report("failed", _words(failure))
            else:
                cluster.replace_machines(pool, version)
                report("completed")
            cluster.show(pool, "ready")

        report("pending")
        scheduled = (STALE_SHARE / 2, partial(report, "scheduled"))
        cluster.start(pool, [scheduled, (STALE_SHARE, begin), (1, finish)])
        return policy

    def delete(self, cluster: AroCluster, pool: AroPool) -> None:
        if cluster.state not in ("ready", "updating", "error"):
            raise refusal(
                "Cannot delete node pool: its parent cluster must be in a deletable state. "
                f"Parent cluster state: '{cluster.state}'"
            )
        if pool.state == "uninstalling":
            return
        failure = cluster.take_failure(pool)
        if list(cluster.pools) == [pool.name] and cluster.last_pool_sticks:
            failure = Failure("DeletionStuck", "The cluster's last node pool could not be drained.")
        pool.occupied = None
        cluster.show(pool, "uninstalling")
        if failure:
            cluster.start(pool, [(1, partial(cluster.show, pool, "error", _words(failure)))])
        else:
            cluster.start(pool, [(1, partial(cluster.remove_pool, pool))])

    def _check_version(self, cluster: AroCluster, version_id: str) -> None:
        if not versions.is_offered(version_id, [*self.versions, cluster.version]):
            raise refusal(f"Version '{version_id}' is not supported")
        version, group = versions.split_id(version_id)
        if group == "stable" and version in self.only_fast:
            raise refusal(f"Version '{version_id}' is not supported")
        behind = numbers(cluster.version)[1] - numbers(version)[1]
        if not 0 <= behind <= versions.MOST_MINORS_BEHIND:
            raise refusal(
                f"Node pool version '{version}' is not compatible with "
                f"control plane version '{cluster.version}'"
            )

    def _failure(self, cluster: AroCluster, pool: AroPool, fields: Json) -> Failure | None:
        machines = len(pool.machines)
        cpu = SIZES[fields["azure_node_pool"]["vm_size"].lower()].cpu
        more = (pool_fields.replicas_wanted(fields, machines) - machines) * cpu
        why = quota_shortfall(self.vcpu_quota, self.clusters.values(), cluster.subscription, more)
        return Failure("QuotaExceeded", why) if why else cluster.take_failure(pool)


def _words(failure: Failure) -> str:
    """A status has no place for a code but its message."""
    return f"{failure.code}: {failure.message}"


def _settle(cluster: AroCluster, pool: AroPool, failure: Failure | None, failed: str) -> None:
    if failure:
        cluster.show(pool, failed, _words(failure))
        cluster.timeline.start(
            lambda: cluster.recovers_after, [(1, partial(cluster.recover, pool.name))]
        )
    else:
        cluster.resize(pool, pool.wanted)
        cluster.show(pool, "ready")


def _require_ready_cluster(cluster: AroCluster, verb: str) -> None:
    if cluster.state != "ready":
        raise refusal(
            f"Node pools can only be {verb} on clusters in an updatable state, "
            f"cluster requested is in '{cluster.state}' state."
        )


def _require_ready_pool(pool: AroPool) -> None:
    state = pool.occupied or pool.state
    if pool.busy or state != "ready":
        raise refusal(
            "Node pool can only be updated in 'ready' state, the node pool requested is in "
            f"'{'pending_update' if state == 'ready' else state}' state."
        )
