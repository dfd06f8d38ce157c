"""AKS's bodies and routes. `names.py` judges the properties that are not named here."""

import re
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from shared.domain.model import Input, Json
from shared.domain.operation.document import Kind
from shared.domain.operation.goals import Act
from shared.domain.pool.disturbance import Disturbance
from shared.providers.arm_rules import AnyResource, Count, Resource, Tags
from shared.providers.protocol import Action, Lookup, Surface

VERSION = r"^([0-9]{1,4}\.[0-9]{1,4}(\.[0-9]{1,4})?)?$"


def _check_version(text: str) -> str:
    if not re.fullmatch(VERSION, text):
        raise ValueError("must be a version such as 1.34 or 1.34.3")
    return text


Version = Annotated[
    str, AfterValidator(_check_version), Field(json_schema_extra={"pattern": VERSION})
]


class Open(Input):
    model_config = ConfigDict(extra="allow")


class UpgradeSettings(Open):
    max_surge: str | None = None
    max_unavailable: str | None = None
    drain_timeout_in_minutes: Count | None = None
    node_soak_duration_in_minutes: Count | None = None
    undrainable_node_behavior: str | None = None


class AgentPoolProperties(Open):
    count: Count | None = None
    enable_auto_scaling: bool | None = None
    min_count: Count | None = None
    max_count: Count | None = None
    scale_down_mode: str | None = None
    mode: str | None = None
    tags: Tags | None = None
    node_labels: dict[str, str] | None = None
    node_taints: list[str] | None = None
    upgrade_settings: UpgradeSettings | None = None
    orchestrator_version: Version | None = None
    node_image_version: str | None = None
    vm_size: str | None = None
    type: str | None = None
    os_type: str | None = None
    os_sku: str | None = Field(None, alias="osSKU")
    os_disk_size_gb: Count | None = Field(None, alias="osDiskSizeGB")
    os_disk_type: str | None = None
    kubelet_disk_type: str | None = None
    workload_runtime: str | None = None
    message_of_the_day: str | None = None
    max_pods: Count | None = None
    availability_zones: list[str] | None = None
    vnet_subnet_id: str | None = Field(None, alias="vnetSubnetID")
    pod_subnet_id: str | None = Field(None, alias="podSubnetID")
    pod_ip_allocation_mode: str | None = Field(None, alias="podIPAllocationMode")
    enable_node_public_ip: bool | None = Field(None, alias="enableNodePublicIP")
    node_public_ip_prefix_id: str | None = Field(None, alias="nodePublicIPPrefixID")
    proximity_placement_group_id: str | None = Field(None, alias="proximityPlacementGroupID")
    capacity_reservation_group_id: str | None = Field(None, alias="capacityReservationGroupID")
    host_group_id: str | None = Field(None, alias="hostGroupID")
    scale_set_priority: str | None = None
    scale_set_eviction_policy: str | None = None
    spot_max_price: float | None = None
    enable_encryption_at_host: bool | None = None
    enable_ultra_ssd: bool | None = Field(None, alias="enableUltraSSD")
    enable_fips: bool | None = Field(None, alias="enableFIPS")
    gpu_instance_profile: str | None = None
    power_state: Json | None = None
    kubelet_config: Json | None = None
    linux_os_config: Json | None = Field(None, alias="linuxOSConfig")
    local_dns_profile: Json | None = Field(None, alias="localDNSProfile")
    creation_data: Json | None = None
    network_profile: Json | None = None
    windows_profile: Json | None = None
    security_profile: Json | None = None
    gpu_profile: Json | None = None
    gateway_profile: Json | None = None
    artifact_streaming_profile: Json | None = None
    virtual_machines_profile: Json | None = None
    # Read-only.
    e_tag: str | None = None
    provisioning_state: str | None = None
    current_orchestrator_version: str | None = None
    status: Json | None = None
    virtual_machine_nodes_status: list[Json] | None = None


class AgentPool(Resource):
    properties: AgentPoolProperties | None = None


class ManagedCluster(AnyResource):
    location: str | None = None
    tags: dict[str, str] | None = None


class MachineNames(Input):
    machine_names: Annotated[
        list[Annotated[str, Field(min_length=1, max_length=253)]],
        Field(min_length=1, max_length=1000),
    ]


MACHINES = Lookup("pool", "machines", "List a pool's machines", AnyResource, item=True)
UPGRADE_PROFILE = Lookup("pool", "upgradeProfiles/default", "Show a pool's upgrades", AnyResource)
VERSIONS = Lookup("cluster", "availableAgentPoolVersions", "List pool versions", AnyResource)

SURFACE = Surface(
    title="AKS",
    cluster_type="Microsoft.ContainerService/managedClusters",
    pool_type="agentPools",
    cluster_model=ManagedCluster,
    pool_model=AgentPool,
    actions=[
        Action(
            "upgradeNodeImageVersion",
            Kind.UPGRADE_NODE_IMAGE,
            "Move to the newest node image",
            Disturbance.REIMAGES,
            as_replacement={"properties": {"creationData": None}},  # A snapshot fixes the image.
        ),
        Action(
            "deleteMachines",
            Kind.DELETE_MACHINES,
            "Drain some machines, and delete them",
            Disturbance.SHRINKS,
            MachineNames,
            machines=lambda arguments: arguments["machineNames"],
        ),
        Action("abort", Kind.ABORT, "Stop the pool's running operation", Disturbance.NONE),
    ],
    lookups=[MACHINES, UPGRADE_PROFILE, VERSIONS],
    can_abort=True,
    remove_machines=lambda ids: Act(action="deleteMachines", arguments={"machineNames": ids}),
)
