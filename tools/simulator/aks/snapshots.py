"""Node pool snapshots, each of which fixes an image, its version and OS, and a VM family."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from tools.simulator.aks.errors import invalid
from tools.simulator.wire import Json


@dataclass(frozen=True)
class Snapshot:
    version: str
    image: str
    os_sku: str
    family: str

    @classmethod
    def of(cls, fields: Json, version: str, image: str) -> "Snapshot":
        family = re.split(r"\d", fields["vmSize"].lower())[0]
        return cls(version, image, fields["osSKU"], family)


def image_for(snapshots: Mapping[str, Snapshot], fields: Json, version: str) -> str | None:
    """The image of the snapshot that a pool names, if it names one."""
    id = fields.get("creationData", {}).get("sourceResourceId")
    if not id:
        return None
    snapshot = snapshots.get(str(id).lower())
    if snapshot is None:
        raise invalid("creationData", f"The snapshot {id} was not found.")
    if snapshot != Snapshot.of(fields, version, snapshot.image):
        message = "The pool's version, OS or VM family is not that of its snapshot."
        raise invalid("creationData", message)
    return snapshot.image
