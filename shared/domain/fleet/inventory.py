"""What GET `/pools` answers, and the document of the work that keeps it up to date."""

from typing import ClassVar

from pydantic import Field

from shared.domain.documents import Document
from shared.domain.model import Model, Time
from shared.domain.pool.nodes import Finding


class InventoryRow(Model):
    id: str
    cluster: str = Field(description="The cluster's name. Its id is the start of `id`.")
    name: str
    location: str
    vm_size: str | None
    version: str | None
    node_image_version: str | None
    count: int
    provisioning_state: str | None
    standing: str | None = Field(description="Retiring, Retired, or else `provisioningState`.")
    open_operations: int
    retained_revisions: int
    prune_at: Time | None = Field(description="Of the retained revision that goes first.")
    tags: dict[str, str]
    cluster_tags: dict[str, str]
    observed_at: Time | None = Field(description="Null if its backend has not shown it yet.")


class InventoryRefresh(Document):
    """It is due only after someone has looked, so an idle deployment reads nothing."""

    TYPE = "inventory"
    ID: ClassVar[str] = "inventory"
    PARTITION: ClassVar[str] = "/inventory"

    id: str = ID
    partition: str = PARTITION
    due_at: Time | None = None
    asked_at: Time
    listed_at: Time | None = None  # When the backends last listed their clusters.
    unlisted: list[Finding] = []
