"""An ARO HCP cluster and its node pools: their state, and how they and their Nodes look."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from tools.simulator.aro import fields as pool_fields
from tools.simulator.aro import versions
from tools.simulator.aro.errors import API
from tools.simulator.fleet import Cluster, Instance, Pool, standard_labels
from tools.simulator.nodes import Machine, Nodes
from tools.simulator.sizes import DEFAULT_SIZE, LOCATION, SIZES, Size
from tools.simulator.timeline import Timeline
from tools.simulator.wire import Json

_TENANT = "00000000-0000-0000-0000-0000000000aa"


@dataclass(kw_only=True)
class AroPool(Pool):
    channel_group: str
    machine_set: str
    state_since: str
    message: str = ""
    policies: list[Json] = field(default_factory=list)

    @property
    def size(self) -> Size:
        return SIZES[self.fields["azure_node_pool"]["vm_size"].lower()]

    @property
    def wanted(self) -> int:
        return pool_fields.replicas_wanted(self.fields, len(self.machines))


class AroCluster(Cluster[AroPool]):
    RESOURCE_TYPE = "Microsoft.RedHatOpenShift/hcpOpenShiftClusters"
    BUSY_STATE = "updating"

    def __init__(
        self,
        timeline: Timeline,
        name: str,
        subscription: str,
        group: str,
        version: str,
        nodes: Nodes | None,
        location: str = LOCATION,
    ) -> None:
        super().__init__(timeline, name, subscription, group, version, nodes, location)
        self.service_id = timeline.guid().replace("-", "")
        self.path = f"{API}/clusters/{self.service_id}"
        self.domain_prefix = name.lower()
        self.managed_group = f"{name}-managed".lower()
        self.subnet = (
            f"/subscriptions/{subscription}/resourceGroups/{group}"
            f"/providers/Microsoft.Network/virtualNetworks/{name}-vnet/subnets/workers"
        )
        self.drain_minutes = 0.0
        self.channel_group = "stable"
        self.recovers_after: float | None = 120
        """The seconds after which a pool leaves `recoverable_error`; None is never."""
        self.last_pool_sticks = False
        """Accept the delete of the last pool and let it fail, as ARO HCP is known to."""
        self.version_as_link = False
        """Show a pool's version as a bare link, which takes a second GET to read."""
        self._created_at = timeline.timestamp()

    @property
    def state(self) -> str:
        return self.occupied or "ready"

    def add_pool(self, name: str, **fields: Any) -> AroPool:
        """A settled pool that was there before. `version` may be given as plain `4.20.8`."""
        asked = pool_fields.stated(_with_version_object(fields))
        usual = {"replicas": 2, "azure_node_pool": {"vm_size": DEFAULT_SIZE}}
        complete = pool_fields.overlay(self.with_defaults(name.lower(), usual), asked)
        pool = self.new_pool(name.lower(), complete, self.version_id_in(asked))
        self.resize(pool, pool.wanted)
        self.pools[pool.name] = pool
        return pool

    def edit_pool(self, name: str, **fields: Any) -> None:
        """Someone else's change, in effect at once."""
        pool = self.pools[name.lower()]
        asked = pool_fields.stated(_with_version_object(fields))
        pool.fields = pool_fields.overlay(pool.fields, asked)
        if "version" in asked:
            self.replace_machines(pool, versions.split_id(self.version_id_in(asked))[0])
        if not pool.working or asked.keys() & {"replicas", "autoscaling"}:
            self.resize(pool, pool.wanted)

    def add_machine(self, pool: str) -> str:
        """Grow a pool by one machine, as the autoscaler would, and give the machine's name."""
        owner = self.pools[pool.lower()]
        if "replicas" in owner.fields:
            owner.fields["replicas"] += 1
        self.resize(owner, len(owner.machines) + 1)
        return next(reversed(owner.machines))

    def version_id_in(self, asked: Json) -> str:
        return str(asked.get("version", versions.link(self.version, "stable")).get("id"))

    def with_defaults(self, name: str, asked: Json) -> Json:
        defaults = pool_fields.defaults(name, self.subnet, self.drain_minutes)
        return pool_fields.overlay(defaults, asked)

    def new_pool(self, name: str, fields: Json, version_id: str) -> AroPool:
        version, channel_group = versions.split_id(version_id)
        return AroPool(
            name=name,
            fields=fields,
            version=version,
            channel_group=channel_group,
            machine_set=f"{self.domain_prefix}-{name}-{self.timeline.serial():05x}",
            state="ready",
            state_since=self.timeline.timestamp(),
        )

    def show(self, pool: AroPool, state: str, message: str = "") -> None:
        pool.state, pool.message, pool.state_since = state, message, self.timeline.timestamp()

    def recover(self, name: str) -> None:
        """End a pool's `recoverable_error`, as when the service's own retry works."""
        pool = self.pools.get(name.lower())
        if pool and pool.state == "recoverable_error":
            self.resize(pool, pool.wanted)
            self.show(pool, "ready")

    def replace_machines(self, pool: AroPool, version: str) -> None:
        """Move a pool to a version. New machines come before the old ones go."""
        old = list(pool.machines)
        pool.version = version
        self.resize(pool, 2 * len(old))
        self.remove_machines(pool, old)

    def identity(self) -> Json:
        """The part of the cluster's body that can be searched."""
        return {
            "id": self.service_id,
            "name": self.name.lower(),
            "state": self.state,
            "creation_timestamp": self._created_at,
            "azure": {
                "subscription_id": self.subscription.lower(),
                "resource_group_name": self.group.lower(),
                "resource_name": self.name.lower(),
                "tenant_id": _TENANT,
                "managed_resource_group_name": self.managed_group,
                "subnet_resource_id": self.subnet,
            },
        }

    def body(self, offered: list[str]) -> Json:
        return {
            "kind": "Cluster",
            "href": self.path,
            **self.identity(),
            "domain_prefix": self.domain_prefix,
            "region": {"kind": "CloudRegionLink", "id": self.location},
            "hypershift": {"enabled": True},
            "version": versions.body(self.version, self.channel_group, offered),
            "node_drain_grace_period": {"value": self.drain_minutes, "unit": "minutes"},
            "status": self.status(),
        }

    def status(self) -> Json:
        return {
            "kind": "ClusterStatus",
            "id": self.service_id,
            "href": f"{self.path}/status",
            "state": self.state,
        }

    def path_of(self, pool: AroPool) -> str:
        return f"{self.path}/node_pools/{pool.name}"

    def render(self, pool: AroPool) -> Json:
        version = versions.link(pool.version, pool.channel_group)
        if not self.version_as_link:
            version.update(kind="Version", raw_id=pool.version, channel_group=pool.channel_group)
        return {
            "kind": "NodePool",
            "id": pool.name,
            "href": self.path_of(pool),
            **deepcopy(pool.fields),
            "version": version,
            "status": self.render_status(pool),
        }

    def render_status(self, pool: AroPool) -> Json:
        return {
            "kind": "NodePoolStatus",
            "id": pool.name,
            "href": f"{self.path_of(pool)}/status",
            "state": {
                "kind": "NodePoolState",
                "value": pool.occupied or pool.state,
                "last_updated_timestamp": pool.state_since,
            },
            "current_replicas": len(pool.machines),
            **({"message": pool.message} if pool.message else {}),
        }

    def machine_name(self, pool: AroPool, index: int) -> str:
        return f"{pool.machine_set}-{index:05x}"

    def describe(self, pool: AroPool, instance: Instance) -> Machine:
        zone = pool.fields["availability_zone"]
        return Machine(
            name=instance.name,
            provider_id=(
                f"azure:///subscriptions/{self.subscription}/resourceGroups/{self.managed_group}"
                f"/providers/Microsoft.Compute/virtualMachines/{instance.name}"
            ),
            labels={
                # A change of labels or taints reaches only the machines that are made after it.
                **instance.made_with.get("labels", {}),
                **standard_labels(instance.name, pool.size, "linux", zone, self.location),
                "node-role.kubernetes.io/worker": "",
                "hypershift.openshift.io/nodePool": f"{self.domain_prefix}-{pool.name}",
            },
            taints=[
                {key: value for key, value in taint.items() if value}
                for taint in instance.made_with.get("taints", [])
            ],
            cpu=pool.size.cpu,
            memory_gib=pool.size.memory_gib,
            max_pods=250,
            version=versions.kubelet_version(instance.version),
            private_ip=instance.private_ip,
            ready=instance.ready,
        )


def _with_version_object(fields: Json) -> Json:
    version = fields.get("version")
    return fields | {"version": {"id": version}} if isinstance(version, str) else fields
