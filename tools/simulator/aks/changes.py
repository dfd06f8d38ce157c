"""The writes that AKS takes: when each is refused, and what it does as time passes."""

from collections.abc import Callable, Iterable
from functools import partial

from tools.simulator.aks import properties, rules, snapshots, versions
from tools.simulator.aks.cluster import AksCluster, AksPool
from tools.simulator.aks.errors import invalid, not_allowed, refusal
from tools.simulator.aks.limits import Limits
from tools.simulator.aks.operations import Operation, Operations
from tools.simulator.fleet import Failure
from tools.simulator.syntax import numbers
from tools.simulator.timeline import Timeline
from tools.simulator.wire import Json

MOST_POOLS = 100
_PREEMPTED = Failure("AKSOperationPreemptedByDelete", "The operation was preempted by a delete.")
_ABORTED = Failure("OperationCanceled", "The operation was aborted.")


class Changes(Limits):
    def __init__(self, timeline: Timeline) -> None:
        super().__init__()
        self.timeline = timeline
        self.operations = Operations(timeline)

    def create(self, cluster: AksCluster, name: str, asked: Json) -> Operation:
        _require_idle(cluster)
        if "nodeImageVersion" in asked:
            raise invalid("nodeImageVersion", "nodeImageVersion cannot be set on a new pool.")
        fields = cluster.with_defaults(asked)
        if properties.is_stopped(fields):
            raise invalid("powerState", "A pool cannot be created in the Stopped state.")
        rules.check(name, fields)
        self.check_offer(fields)
        wanted = fields["orchestratorVersion"]
        version = versions.resolve(wanted, cluster.versions, cluster.version, None)
        if len(cluster.pools) >= MOST_POOLS:
            message = f"A cluster can have at most {MOST_POOLS} agent pools."
            raise refusal(400, "MaxAgentPoolCountReached", message)
        image = snapshots.image_for(cluster.snapshots, fields, version)
        failure = self.check_room(cluster, None, fields)
        pool = cluster.pools[name] = cluster.new_pool(name, fields, version)
        pool.image = image or pool.image
        cluster.created.append(name)
        return self._run(
            cluster, pool, "Creating", lambda: cluster.resize(pool, pool.wanted), failure
        )

    def update(self, cluster: AksCluster, pool: AksPool, asked: Json) -> Operation:
        _require_idle(cluster, pool)
        properties.refuse_immutable_changes(pool.fields, asked)
        asked_image = asked.pop("nodeImageVersion", pool.image)
        if properties.is_stopped(pool.fields) or properties.is_stopped(pool.fields | asked):
            asked.pop("count", None)  # AKS remembers the size, and a start brings it back.
        fields = properties.overlay(pool.fields, asked)
        if "creationData" not in asked:
            fields.pop("creationData", None)
        rules.check(pool.name, fields)
        if fields["mode"] != "System" and _is_last_system_pool(cluster, pool):
            message = "A cluster must have at least one System pool."
            raise refusal(400, "MustDefineAtLeastOneSystemPool", message, "properties.mode")
        release = _release_after(cluster, pool, fields, asked_image)
        scales = fields["count"] != pool.fields["count"]
        if scales and release:
            message = "Upgrading and scaling an agent pool are mutually exclusive operations."
            raise refusal(400, "OperationNotAllowed", message)
        failure = self.check_room(cluster, pool, fields, surges=release is not None)
        pool.fields = fields

        def settle() -> None:
            if release:
                cluster.reimage(pool, *release)
            cluster.resize(pool, pool.wanted)

        state = "Upgrading" if release else "Scaling" if scales else "Updating"
        return self._run(cluster, pool, state, settle, failure)

    def upgrade_image(self, cluster: AksCluster, pool: AksPool) -> Operation:
        _require_idle(cluster, pool)
        image = cluster.latest_image(pool.fields)
        failure = self.check_room(cluster, pool, pool.fields, surges=True)
        reimage = partial(cluster.reimage, pool, pool.version, image)
        return self._run(cluster, pool, "UpgradingNodeImageVersion", reimage, failure)

    def delete_machines(
        self, cluster: AksCluster, pool: AksPool, names: Iterable[str]
    ) -> Operation:
        _require_idle(cluster, pool)
        doomed = sorted({name.lower() for name in names})
        if unknown := [name for name in doomed if name not in pool.machines]:
            message = f"Agent pool {pool.name} has no machine named {', '.join(unknown)}."
            raise refusal(400, "InvalidParameter", message, "machineNames")
        if pool.fields["mode"] == "System" and len(doomed) == len(pool.machines):
            raise invalid("count", "A System pool must have at least 1 node.")

        def remove() -> None:
            cluster.remove_machines(pool, doomed)
            pool.fields["count"] = len(pool.running)

        return self._run(cluster, pool, "DeletingMachines", remove)

    def delete(self, cluster: AksCluster, pool: AksPool) -> Operation:
        _require_idle(cluster)
        if pool.state == "Deleting" and pool.operation:
            return pool.operation
        if _is_last_system_pool(cluster, pool):
            raise not_allowed("There has to be at least one system agent pool.")
        self._interrupt(pool, _PREEMPTED)
        pool.deletion_began = True
        return self._run(cluster, pool, "Deleting", lambda: cluster.remove_pool(pool))

    def abort(self, cluster: AksCluster, pool: AksPool) -> Operation:
        """Stop the running operation, whoever began it, and undo nothing."""
        if pool.state == "Canceling" and pool.operation:
            return pool.operation
        if not pool.busy or pool.deletion_began:
            raise not_allowed(f"Agent pool {pool.name} has no operation that can be aborted.")
        self._interrupt(pool, _ABORTED)
        operation = pool.operation = self.operations.open(cluster.subscription)
        _show(cluster, pool, "Canceling")

        def finish() -> None:
            _show(cluster, pool, "Canceled")
            operation.end("Succeeded", self.timeline.timestamp())

        cluster.start(pool, [(0.25, finish)], can_be_held=False)
        return operation

    def set_tags(self, cluster: AksCluster, tags: dict[str, str]) -> Operation:
        _require_idle(cluster)
        for pool in cluster.pools.values():
            _require_no_operation(pool)
        operation = self.operations.open(cluster.subscription)

        def show(state: str) -> None:
            cluster.state, cluster.etag = state, self.timeline.guid()
            for pool in cluster.pools.values():
                cluster.touch(pool)

        def finish() -> None:
            show("Succeeded")
            operation.end("Succeeded", self.timeline.timestamp())

        cluster.tags = tags
        show("Updating")
        self.timeline.start(cluster.pace, [(1, finish)])
        return operation

    def _run(
        self,
        cluster: AksCluster,
        pool: AksPool,
        state: str,
        effect: Callable[[], None],
        failure: Failure | None = None,
    ) -> Operation:
        failure = failure or cluster.take_failure(pool)
        operation = pool.operation = self.operations.open(cluster.subscription)
        _show(cluster, pool, state)

        def finish() -> None:
            if not failure:
                effect()
            outcome = "Failed" if failure else "Succeeded"
            _show(cluster, pool, outcome, failure)
            operation.end(outcome, self.timeline.timestamp(), failure)

        cluster.start(pool, [(1, finish)])
        return operation

    def _interrupt(self, pool: AksPool, reason: Failure) -> None:
        pool.occupied = None
        if pool.working and pool.operation:
            pool.operation.end("Canceled", self.timeline.timestamp(), reason)


def _show(cluster: AksCluster, pool: AksPool, state: str, failure: Failure | None = None) -> None:
    pool.state, pool.failure = state, failure
    cluster.touch(pool)


def _require_idle(cluster: AksCluster, pool: AksPool | None = None) -> None:
    if cluster.stopped:
        raise not_allowed("Operations are not allowed while the managed cluster is stopped.")
    if cluster.occupied or cluster.state != "Succeeded":
        raise not_allowed(
            "Operation is not allowed because there's an in progress "
            f"{cluster.occupied or cluster.state} operation on managed cluster {cluster.name}."
        )
    if pool and pool.deletion_began:
        raise not_allowed(f"Deletion of {pool.name} has started. Only another delete is allowed.")
    if pool:
        _require_no_operation(pool)


def _require_no_operation(pool: AksPool) -> None:
    if pool.busy:
        raise not_allowed(
            f"Operation is not allowed: Another operation ({pool.name} - "
            f"{pool.occupied or pool.state}) is in progress, please wait for it to finish."
        )


def _is_last_system_pool(cluster: AksCluster, pool: AksPool) -> bool:
    return [pool.name] == [
        other.name
        for other in cluster.pools.values()
        if other.fields["mode"] == "System" and not other.deletion_began
    ]


def _release_after(
    cluster: AksCluster, pool: AksPool, fields: Json, asked_image: str
) -> tuple[str, str] | None:
    """The version and image that a PUT moves the machines to, or None if it leaves them be."""
    asked = fields["orchestratorVersion"]
    if asked_image != pool.image:
        for used in pool.recently_used:
            version = used["orchestratorVersion"]
            if used["nodeImageVersion"] == asked_image and f"{version}.".startswith(f"{asked}."):
                return version, asked_image
        message = f"The pool can only roll back to what it last ran, not to {asked_image}."
        raise invalid("nodeImageVersion", message)
    version = versions.resolve(asked, cluster.versions, cluster.version, pool.version)
    if numbers(version) < numbers(pool.version):
        message = f"Downgrading from {pool.version} to {version} is not allowed."
        raise invalid("orchestratorVersion", message)
    if version != pool.version or properties.needs_reimage(pool.fields, fields):
        image = snapshots.image_for(cluster.snapshots, fields, version)
        return version, image or cluster.latest_image(fields)
    return None
