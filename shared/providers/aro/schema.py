"""ARO HCP's bodies and routes. An unknown field is an error."""

from typing import Annotated, Literal

from pydantic import Field

from shared.domain.model import Input, Json
from shared.providers.arm_rules import TAGS, Count, Resource, Tags
from shared.providers.protocol import Lookup, Surface

MAX_DRAIN_MINUTES = 10080


class NodePoolVersion(Input):
    id: Annotated[str, Field(max_length=100)] | None = None
    channel_group: str | None = Field(None, description="stable or fast")


class OsDisk(Input):
    size_gib: Count | None = Field(None, alias="sizeGiB")
    disk_storage_account_type: Literal["Premium_LRS", "StandardSSD_LRS", "Standard_LRS"] | None = (
        None
    )
    disk_type: Literal["Managed", "Ephemeral"] | None = None
    encryption_set_id: str | None = None


class Platform(Input):
    vm_size: str | None = None
    subnet_id: str | None = None
    availability_zone: str | None = None
    enable_encryption_at_host: bool | None = None
    os_disk: OsDisk | None = None


class AutoScaling(Input):
    min: Count | None = None
    max: Count | None = None


class Label(Input):
    key: str
    value: str | None = None


class NodeTaint(Label):
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class NodePoolProperties(Input):
    version: NodePoolVersion | None = None
    platform: Platform | None = None
    replicas: Count | None = None
    auto_scaling: AutoScaling | None = None
    auto_repair: bool | None = None
    labels: list[Label] | None = None
    taints: list[NodeTaint] | None = None
    node_drain_timeout_minutes: Annotated[int, Field(ge=0, le=MAX_DRAIN_MINUTES)] | None = None
    # Read-only.
    provisioning_state: str | None = None
    status: Json | None = None


class NodePool(Resource):
    location: str | None = None
    identity: Json | None = Field(None, description="Accepted, and ignored.")
    tags: Tags | None = None
    properties: NodePoolProperties | None = None


class HcpOpenShiftCluster(Resource):
    location: str
    tags: Tags | None = None
    properties: Json


class VersionProperties(Input):
    channel_group: str
    enabled: bool
    end_of_life_timestamp: str | None = None


class HcpOpenShiftVersion(Resource):
    properties: VersionProperties


SURFACE = Surface(
    title="ARO HCP",
    cluster_type="Microsoft.RedHatOpenShift/hcpOpenShiftClusters",
    pool_type="nodePools",
    cluster_model=HcpOpenShiftCluster,
    pool_model=NodePool,
    lookups=[
        Lookup("location", "hcpOpenShiftVersions", "List versions", HcpOpenShiftVersion, item=True)
    ],
    kept=frozenset([TAGS]),
    has_etag=False,
    aliases={
        "vmSize": ("properties", "platform", "vmSize"),
        "orchestratorVersion": ("properties", "version", "id"),
        "count": ("properties", "replicas"),
        "nodeLabels": ("properties", "labels"),
    },
)
