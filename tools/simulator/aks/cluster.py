"""An AKS cluster and its agent pools: their state, and how they and their Nodes look."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from tools.simulator.aks import properties, versions
from tools.simulator.aks.operations import Operation
from tools.simulator.aks.snapshots import Snapshot
from tools.simulator.fleet import Cluster, Failure, Instance, Pool, standard_labels
from tools.simulator.nodes import Machine, Nodes
from tools.simulator.sizes import LOCATION, SIZES, Size
from tools.simulator.syntax import numbers
from tools.simulator.timeline import Timeline
from tools.simulator.wire import Json

OVERLAY = {"networkPlugin": "azure", "networkPluginMode": "overlay"}
_IMAGE_FAMILIES = {
    "Ubuntu": "AKSUbuntu-2204gen2containerd",
    "Ubuntu2404": "AKSUbuntu-2404gen2containerd",
    "AzureLinux": "AKSAzureLinux-V3gen2",
    "AzureLinux3": "AKSAzureLinux-V3gen2",
}


@dataclass(kw_only=True)
class AksPool(Pool):
    etag: str
    scale_set: str
    operation: Operation | None = None
    failure: Failure | None = None
    deletion_began: bool = False
    recently_used: list[Json] = field(default_factory=list)

    @property
    def size(self) -> Size:
        return SIZES[self.fields["vmSize"].lower()]

    @property
    def wanted(self) -> int:
        return 0 if properties.is_stopped(self.fields) else self.fields["count"]

    def zone_of(self, instance: Instance) -> str | None:
        zones = sorted(self.fields.get("availabilityZones", []))
        return zones[instance.index % len(zones)] if zones else None


class AksCluster(Cluster[AksPool]):
    RESOURCE_TYPE = "Microsoft.ContainerService/managedClusters"
    BUSY_STATE = "Upgrading"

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
        self.versions = list(versions.VERSIONS)
        """The versions on offer; take one out to retire it."""
        self.tags: dict[str, str] = {}
        self.auto_upgrade: dict[str, str] = {}
        self.node_provisioning = {"mode": "Manual"}  # It is only shown, and adds no node.
        """Its `autoUpgradeProfile`. See `run_node_image_channel`."""
        self.network = OVERLAY | {"podCidr": "10.0.0.0/8"}
        """Its `networkProfile`. Without a `podCidr`, pods take their addresses from a subnet."""
        self.snapshots: dict[str, Snapshot] = {}
        """By lower-case id."""
        self.ignored: set[str] = set()
        """Properties that it does not know, and drops from a write without a word."""
        self.stopped = False
        self.state = "Succeeded"
        self.etag = timeline.guid()
        self.uid = self.etag.replace("-", "")[:24]
        """A cluster that is made again under the same name has another."""
        self.node_group = f"MC_{group}_{name}_{location}"
        self.shown_id = self.id.replace("/resourceGroups/", "/resourcegroups/", 1)
        self._image_release = 1

    def add_pool(self, name: str, **fields: Any) -> AksPool:
        """A settled pool that was there before. AKS's rules are not applied to it."""
        asked = properties.stated(fields)
        image = asked.pop("nodeImageVersion", None)
        complete = self.with_defaults(asked)
        pool = self.new_pool(name.lower(), complete, self._full(complete["orchestratorVersion"]))
        pool.image = image or pool.image
        self.resize(pool, pool.wanted)
        self.pools[pool.name] = pool
        return pool

    def edit_pool(self, name: str, **fields: Any) -> None:
        """Someone else's change, in effect at once. None removes a property."""
        pool = self.pools[name.lower()]
        asked = properties.stated(fields)
        image = asked.pop("nodeImageVersion", pool.image)
        kept = {key: value for key, value in pool.fields.items() if key not in fields}
        pool.fields = properties.overlay(kept, asked)
        if fields.keys() & {"orchestratorVersion", "nodeImageVersion"}:
            self.reimage(pool, self._full(asked.get("orchestratorVersion", pool.version)), image)
        self.resize(pool, pool.wanted)
        self.touch(pool)

    def add_machine(self, pool: str) -> str:
        """Grow a pool by one machine, as the autoscaler would, and give the machine's name."""
        owner = self.pools[pool.lower()]
        owner.fields["count"] += 1
        self.resize(owner, len(owner.running) + 1)
        self.touch(owner)
        return owner.running[-1]

    def resize(self, pool: AksPool, count: int) -> None:
        """With `Deallocate`, spare machines are switched off, and are the first to start."""
        if pool.fields.get("scaleDownMode") == "Deallocate":
            order = sorted(pool.machines.values(), key=lambda instance: instance.deallocated)
            for place, instance in enumerate(order):
                pool.machines[instance.name] = replace(instance, deallocated=place >= count)
            count = max(count, len(order))
        else:
            self.remove_machines(pool, sorted(pool.machines.keys() - pool.running))
        super().resize(pool, count)

    def add_snapshot(self, pool: str) -> str:
        """Take a snapshot of a pool, and give its id."""
        source, group = self.pools[pool.lower()], self.id.partition("/managedClusters/")[0]
        id = f"{group}/snapshots/snapshot{self.timeline.serial()}"
        self.snapshots[id.lower()] = Snapshot.of(source.fields, source.version, source.image)
        return id

    def run_node_image_channel(self) -> None:
        """The weekly upgrade: every pool gets a new image, and so Nodes that bear no cordon."""
        self.publish_node_image()
        for pool in self.pools.values():
            for name in pool.machines:
                self._remove_node(name)
            self.reimage(pool, pool.version, self.latest_image(pool.fields))
            self.touch(pool)

    def publish_node_image(self) -> None:
        self._image_release += 1

    def latest_image(self, fields: Json) -> str:
        family = _IMAGE_FAMILIES.get(fields["osSKU"], f"AKS{fields['osSKU']}")
        return f"{family}-202608.{self._image_release:02}.0"

    def with_defaults(self, asked: Json) -> Json:
        inherited: Json = {"orchestratorVersion": self.version}
        if self.network == {"networkPlugin": "azure"} and "podSubnetID" not in asked:
            inherited["maxPods"] = 30
        first = next(iter(self.pools.values()), None)
        if first and "vnetSubnetID" in first.fields:
            inherited["vnetSubnetID"] = first.fields["vnetSubnetID"]
        source = str(asked.get("creationData", {}).get("sourceResourceId"))
        if snapshot := self.snapshots.get(source.lower()):
            inherited |= {"orchestratorVersion": snapshot.version, "osSKU": snapshot.os_sku}
        return properties.overlay(properties.defaults(asked) | inherited, asked)

    def new_pool(self, name: str, fields: Json, version: str) -> AksPool:
        return AksPool(
            name=name,
            fields=fields,
            version=version,
            image=self.latest_image(fields),
            state="Succeeded",
            etag=self.timeline.guid(),
            scale_set=f"aks-{name}-{12345678 + self.timeline.serial()}-vmss",
        )

    def touch(self, pool: AksPool) -> None:
        pool.etag = self.timeline.guid()

    def reimage(self, pool: AksPool, version: str, image: str) -> None:
        """Move the pool to a version and an image. Its machines keep their names."""
        if (version, image) != (pool.version, pool.image):
            previous = {"orchestratorVersion": pool.version, "nodeImageVersion": pool.image}
            pool.recently_used = [previous | {"timestamp": self.timeline.timestamp()}]
        pool.version, pool.image = version, image
        for name, instance in pool.machines.items():
            pool.machines[name] = replace(instance, version=version, image=image)
        self.mirror(pool)

    def _full(self, version: str) -> str:
        if len(numbers(version)) == 3:
            return version
        return versions.resolve(version, self.versions, self.version, None)

    def body(self) -> Json:
        return {
            "id": self.shown_id,
            "name": self.name,
            "type": "Microsoft.ContainerService/ManagedClusters",
            "location": self.location,
            "eTag": self.etag,
            **({"tags": dict(self.tags)} if self.tags else {}),
            "sku": {"name": "Base", "tier": "Standard"},
            "properties": {
                "provisioningState": self.occupied or self.state,
                "powerState": {"code": "Stopped" if self.stopped else "Running"},
                "kubernetesVersion": self.version,
                "currentKubernetesVersion": self.version,
                "dnsPrefix": self.name,
                "nodeResourceGroup": self.node_group,
                "maxAgentPools": 100,
                "resourceUID": self.uid,
                "networkProfile": dict(self.network),
                **({"autoUpgradeProfile": dict(self.auto_upgrade)} if self.auto_upgrade else {}),
                "nodeProvisioningProfile": dict(self.node_provisioning),
                "agentPoolProfiles": [
                    {"name": pool.name, **self.render(pool)["properties"]}
                    for pool in self.pools.values()
                ],
            },
        }

    def render(self, pool: AksPool) -> Json:
        shown = deepcopy(pool.fields) | {
            "provisioningState": pool.occupied or pool.state,
            "currentOrchestratorVersion": pool.version,
            "nodeImageVersion": pool.image,
            "eTag": pool.etag,
        }
        if properties.is_stopped(pool.fields):
            shown["count"] = 0
        if pool.failure:
            shown["status"] = {"provisioningError": pool.failure._asdict()}
        return {
            "id": f"{self.shown_id}/agentPools/{pool.name}",
            "name": pool.name,
            "type": f"{self.RESOURCE_TYPE}/agentPools",
            "properties": shown,
        }

    def render_machine(self, pool: AksPool, instance: Instance) -> Json:
        zone = pool.zone_of(instance)
        return {
            "id": f"{self.shown_id}/agentPools/{pool.name}/machines/{instance.name}",
            "name": instance.name,
            "type": f"{self.RESOURCE_TYPE}/agentPools/machines",
            **({"zones": [zone]} if zone else {}),
            "properties": {
                "resourceId": self._vm_id(self.node_group, pool, instance),
                "network": {"ipAddresses": [{"family": "IPv4", "ip": instance.private_ip}]},
            },
        }

    def machine_name(self, pool: AksPool, index: int) -> str:
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"
        return pool.scale_set + "".join(digits[index // 36**n % 36] for n in range(5, -1, -1))

    def describe(self, pool: AksPool, instance: Instance) -> Machine:
        fields = pool.fields
        system = fields["osType"].lower()
        return Machine(
            name=instance.name,
            # A Node has the resource group in lower case; ARM's list of machines does not.
            provider_id=f"azure://{self._vm_id(self.node_group.lower(), pool, instance)}",
            labels={
                **fields.get("nodeLabels", {}),
                **standard_labels(
                    instance.name, pool.size, system, pool.zone_of(instance), self.location
                ),
                "agentpool": pool.name,
                "kubernetes.azure.com/agentpool": pool.name,
                "kubernetes.azure.com/mode": fields["mode"].lower(),
                "kubernetes.azure.com/os-sku": (
                    fields["osSKU"].rstrip("0123456789") if system == "linux" else fields["osSKU"]
                ),
                "kubernetes.azure.com/os-sku-requested": fields["osSKU"],
                **({"accelerator": "nvidia"} if pool.size.gpus else {}),
                "kubernetes.azure.com/node-image-version": instance.image,
            },
            taints=[properties.parse_taint(taint) for taint in fields.get("nodeTaints", [])],
            cpu=pool.size.cpu,
            memory_gib=pool.size.memory_gib,
            max_pods=fields["maxPods"],
            version=instance.version,
            private_ip=instance.private_ip,
            ready=instance.ready and not instance.deallocated,
        )

    def _vm_id(self, group: str, pool: AksPool, instance: Instance) -> str:
        return (
            f"/subscriptions/{self.subscription}/resourceGroups/{group}/providers/Microsoft.Compute"
            f"/virtualMachineScaleSets/{pool.scale_set}/virtualMachines/{instance.index}"
        )
