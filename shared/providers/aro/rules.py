"""How requests become ARO HCP node pools."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from shared.domain.model import Json
from shared.domain.operation.document import Operation
from shared.domain.operation.outcomes import Status
from shared.domain.pool.backend import Change, Effect, Size
from shared.domain.pool.edits import (
    Edit,
    Path,
    edited,
    is_under,
    leaves,
    stated,
    value_at,
    with_values,
    without,
)
from shared.domain.pool.nodes import NodeTemplate, Taint
from shared.domain.problems import Rejected, conflict, field_error, parse, reject_fields
from shared.providers import arm_rules
from shared.providers.aro.schema import NodePool
from shared.providers.aro.validation import pool_errors, version_change_errors
from shared.providers.protocol import Cluster


def _path(dotted: str) -> Path:
    return ("properties", *dotted.split("."))


NAME_LIMIT = 15
POOL_LABEL = "hypershift.openshift.io/nodePool"
VERSION, REPLICAS, SCALING = _path("version.id"), _path("replicas"), _path("autoScaling")
LABELS, TAINTS, SUBNET = _path("labels"), _path("taints"), _path("platform.subnetId")
DRAIN, AUTO_REPAIR = _path("nodeDrainTimeoutMinutes"), _path("autoRepair")
READ_ONLY = frozenset([arm_rules.STATE, _path("status"), ("location",), ("identity",)])
IMMUTABLE = frozenset([_path("platform"), _path("version.channelGroup"), AUTO_REPAIR])
ANY_CASE = (SUBNET, _path("platform.vmSize"), _path("platform.osDisk.encryptionSetId"))
DEFAULTS: Json = {
    "version": {"channelGroup": "stable"},
    "replicas": 0,
    "platform": {
        "enableEncryptionAtHost": False,
        "osDisk": {"sizeGiB": 64, "diskStorageAccountType": "Premium_LRS", "diskType": "Managed"},
    },
}
_DEFAULT_VALUES = dict(leaves(DEFAULTS, (), ("properties",)))


class AroRules:
    def check_name(self, name: str) -> None:
        if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9-]*[A-Za-z0-9])?", name) or len(name) > NAME_LIMIT:
            raise Rejected(
                400,
                "InvalidRequestContent",
                f"The pool name {name[:80]!r} must be 1 to {NAME_LIMIT} letters, digits or "
                "hyphens, start with a letter, and not end in a hyphen.",
                "id",
            )

    def read(self, name: str, body: Json, shown: Json | None, *, merge: bool) -> list[Edit]:
        if body.get("name") is not None and str(body["name"]).lower() != name.lower():
            reject_fields([field_error("name", f"must be {name}, as in the URL")])
        request = without(body, [*READ_ONLY, *((key,) for key in arm_rules.ENVELOPE)])
        if request.get("properties") is None:
            request.pop("properties", None)
        edits = stated(request, shown, whole=[arm_rules.TAGS], merge=merge)
        # With its nulls, so that removing a misspelt field is an error too. Tags have shed theirs.
        parse(NodePool, edited(request, (edit for edit in edits if edit.path == arm_rules.TAGS)))
        # Any other empty object asks for nothing, and must not wipe what the pool has by dispatch.
        edits = [
            edit for edit in edits if edit.value != {} or edit.path in (arm_rules.TAGS, SCALING)
        ]
        if not merge:
            edits += _mode_switch(request.get("properties") or {})
        if shown:
            arm_rules.mark_restated(
                edits,
                self.compare(shown, edited(shown, edits)),
                lambda path: _effect(path) in (Effect.REPLACE, Effect.UPGRADE),
            )
        return edits

    def lay_over(self, pool: Json | None, edits: Sequence[Edit], cluster: Cluster) -> Json:
        new = {"location": cluster.observed.body["location"], "properties": {"autoRepair": True}}
        # The Cluster Service cannot clear a drain timeout.
        kept = (
            e for e in edits if not (pool and e.restated) and (e.path, e.value) != (DRAIN, None)
        )
        after = edited(pool or new, kept)
        defaults = _DEFAULT_VALUES | {SUBNET: cluster.observed.native["subnet"] or None}
        if value_at(after, SCALING) is not None:
            defaults |= {(*SCALING, "min"): 0, (*SCALING, "max"): 0}
        missing = [path for path in defaults if value_at(after, path) in (None, "")]
        after = with_values(after, [(path, defaults[path]) for path in missing])
        if labels := value_at(after, LABELS):
            after["properties"]["labels"] = label_list(label_map(labels))
        return after

    def check(self, name: str, before: Json | None, after: Json, cluster: Cluster) -> None:
        state = value_at(cluster.observed.body, arm_rules.STATE)
        if state in ("Accepted", "Provisioning", "Deleting"):
            raise conflict(f"The cluster is {state}, so its pools cannot change.", str(cluster.id))
        subnet = cluster.observed.native["subnet"]
        errors = list(pool_errors(after["properties"], subnet))
        if before and errors:  # What was made elsewhere need not meet our rules to be changed.
            inherited = {(e.target, e.message) for e in pool_errors(before["properties"], subnet)}
            errors = [error for error in errors if (error.target, error.message) not in inherited]
        if before and (wanted := self.version_of(after)) and wanted != self.version_of(before):
            active = value_at(before, _path("status.activeVersions")) or []
            running = [entry["version"] for entry in active]
            errors += version_change_errors(wanted, running, cluster.observed.native["version"])
        reject_fields(errors)

    def compare(self, before: Json, after: Json) -> list[Change]:
        changes = arm_rules.differences(before, after, [arm_rules.TAGS], _canonical, _effect)
        return [change for change in changes if not is_under(change.path, READ_ONLY)]

    def refuse_immutable(self, changes: Sequence[Change]) -> None:
        reject_fields(arm_rules.immutable(changes, "InvalidRequestContent"))

    def settings_of(self, pool: Json) -> Json:
        return without(pool, [*READ_ONLY, arm_rules.TAGS])

    def state_during(self, operation: Operation, exists: bool) -> str:
        if operation.status is Status.ACCEPTED:
            return "Accepted"
        return "Updating" if exists else "Provisioning"

    def present(self, pool: Json, etag: str) -> Json:
        return pool

    def size_of(self, pool: Json) -> Size:
        if scaling := value_at(pool, SCALING):
            return Size(count=scaling["min"], bounds=(scaling["min"], scaling["max"]))
        return Size(count=value_at(pool, REPLICAS) or 0)

    def resize(self, size: Size) -> list[Edit]:
        if size.bounds is None:
            return [Edit(path=SCALING), Edit(path=REPLICAS, value=size.count)]
        scaling = {"min": size.bounds[0], "max": size.bounds[1]}
        return [Edit(path=SCALING, value=scaling), Edit(path=REPLICAS, value=0)]

    def version_of(self, pool: Json) -> str | None:
        version: str | None = value_at(pool, VERSION)
        return version

    def control_plane_version(self, cluster: Cluster) -> str:
        return cluster.observed.native["version"]

    def name_limit(self, pool: Json) -> int:
        return NAME_LIMIT

    def node_selector(self, cluster: Cluster, name: str) -> tuple[str, str]:
        return POOL_LABEL, f"{cluster.observed.native['domainPrefix']}-{name.lower()}"

    def node_template(self, cluster: Cluster, name: str, pool: Json) -> NodeTemplate:
        properties, size = pool["properties"], self.size_of(pool)
        zone = properties["platform"].get("availabilityZone")
        labels = {"kubernetes.io/os": "linux", "node-role.kubernetes.io/worker": ""}
        labels |= [self.node_selector(cluster, name)]
        return NodeTemplate(
            labels=labels | label_map(properties.get("labels") or []),
            taints=tuple(Taint(*taint) for taint in _canonical(TAINTS, value_at(pool, TAINTS))),
            zones=(f"{cluster.observed.body['location']}-{zone}",) if zone else (),
            machine_type=properties["platform"].get("vmSize", ""),
            size=None,
            max_pods=None,
            count=size.count,
            max_count=size.bounds[1] if size.bounds else size.count,
            pool_label=self.node_selector(cluster, name)[0],
            platform_prefixes=(
                "hypershift.openshift.io/",
                "node.openshift.io/",
                "machine.openshift.io/",
                "topology.disk.csi.azure.com/",
                "poolwright-",
            ),
        )

    def is_outdated(self, pool: Json, kubelet: str, labels: Mapping[str, str]) -> bool:
        return False  # A Node shows its Kubernetes version, which does not tell OpenShift's.


def label_map(labels: list[Json]) -> dict[str, str]:
    return {label["key"]: label.get("value") or "" for label in labels}


def label_list(labels: dict[str, str]) -> list[Json]:
    return [{"key": key, "value": value} for key, value in labels.items()]


def _mode_switch(properties: Json) -> list[Edit]:
    """A PUT that states one way of sizing the pool, and not the other, switches to it."""
    if properties.get("autoScaling") is not None:
        return [Edit(path=REPLICAS, value=0)] if properties.get("replicas") is None else []
    return [Edit(path=SCALING)] if properties.get("replicas") or "autoScaling" in properties else []


def _effect(path: Path) -> Effect:
    if is_under(path, IMMUTABLE):
        return Effect.REPLACE
    if is_under(path, (REPLICAS, SCALING)):
        return Effect.RESIZE
    return {VERSION: Effect.UPGRADE, arm_rules.TAGS: Effect.NONE}.get(path, Effect.UPDATE)


def _canonical(path: Path, value: Any) -> Any:
    if path == LABELS:
        return label_map(value or [])
    if path == TAINTS:
        return [(taint["key"], taint.get("value") or "", taint["effect"]) for taint in value or []]
    if value in ("", {}):
        return None
    return value.lower() if value and path in ANY_CASE else value
