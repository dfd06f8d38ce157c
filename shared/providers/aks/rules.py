"""How requests become agent pools. Sizes, quotas and versions are judged in `forecast.py`."""

import re
from collections.abc import Iterator, Mapping, Sequence

from shared.domain.model import Json
from shared.domain.operation.document import Kind, Operation
from shared.domain.pool.backend import Change, Effect, Size
from shared.domain.pool.edits import Edit, Path, edited, is_under, stated, value_at, without
from shared.domain.pool.nodes import LABEL_KEY, LABEL_NAME, NodeTemplate
from shared.domain.pool.versions import satisfies
from shared.domain.problems import Problem, Rejected, field_error, parse, reject_fields
from shared.providers import arm_rules
from shared.providers.aks import fields
from shared.providers.aks.fields import (
    COUNT,
    POWER,
    SNAPSHOT,
    SPOT_LABEL,
    SPOT_TAINT,
    has,
    is_stopped,
)
from shared.providers.aks.names import Reading
from shared.providers.aks.nodes import POOL_LABEL, node_template
from shared.providers.aks.schema import AgentPool
from shared.providers.protocol import Cluster

LINUX_NAME_LIMIT = 12
WINDOWS_NAME_LIMIT = 6
IMAGE_LABEL = "kubernetes.azure.com/node-image-version"
IMAGE = ("properties", "nodeImageVersion")
BOUNDS = ("minCount", "maxCount")
AUTOSCALES = ("properties", "enableAutoScaling")
LABELS = ("properties", "nodeLabels")
# AKS reads these values as "choose for me", so on an existing pool they change nothing.
UNSPECIFIED = {"osDiskSizeGB": 0, "maxPods": 0, "orchestratorVersion": "", "nodeImageVersion": ""}


class AksRules:
    compare = staticmethod(fields.compare)

    def check_name(self, name: str) -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", name) or len(name) > LINUX_NAME_LIMIT:
            raise Rejected(
                400,
                "InvalidParameter",
                f"The pool name {name[:80]!r} must be a letter followed by letters or digits, "
                f"at most {LINUX_NAME_LIMIT} in all.",
                "name",
            )

    def read(self, name: str, body: Json, shown: Json | None, *, merge: bool) -> list[Edit]:
        request = without(
            _respelled(body, shown), [*fields.READ_ONLY, *((key,) for key in arm_rules.ENVELOPE)]
        )
        edits = _stated(request, shown, merge=merge)
        properties = parse(AgentPool, edited({}, edits)).properties
        reject_fields(
            arm_rules.reserved_keys("properties.tags", (properties and properties.tags) or ())
        )
        if value_at(request, AUTOSCALES) is None and not value_at(shown, AUTOSCALES):
            idle = [name for name in BOUNDS if value_at(request, ("properties", name))]
            complaint = "has no effect unless enableAutoScaling is true"
            reject_fields([field_error(f"properties.{name}", complaint) for name in idle])
        if shown is None:
            return edits
        edits = [edit for edit in edits if not _is_unspecified(edit)]
        arm_rules.mark_restated(
            edits,
            fields.compare(shown, edited(shown, edits)),
            lambda path: (
                fields.effect_of(path, shown["properties"]) in (Effect.REPLACE, Effect.UPGRADE)
            ),
        )
        return _without_stale_count(edits, shown)

    def lay_over(self, pool: Json | None, edits: Sequence[Edit], cluster: Cluster) -> Json:
        if pool is None:
            edits = [e for e in edits if not (e.restated and e.path == IMAGE)]
        else:
            edits = [e for e in edits if not e.restated]
        after = edited(pool or {"properties": {}}, (e for e in edits if not _is_unspecified(e)))
        properties = after["properties"]
        if not properties.get("enableAutoScaling"):
            for bound in BOUNDS:
                properties.pop(bound, None)
        elif pool and "count" in pool["properties"]:
            properties["count"] = pool["properties"]["count"]  # The autoscaler owns it.
        if pool is None:
            return after
        _keep_spot_marks(properties, was_spot=has(pool["properties"], "scaleSetPriority", "spot"))
        if is_stopped(after) and _states(edits, POWER) and "count" in pool["properties"]:
            properties["count"] = pool["properties"]["count"]  # AKS shows 0 once it has stopped.
        if "creationData" in properties and _outgrows_snapshot(pool, after, edits):
            del properties["creationData"]
        return after

    def check(self, name: str, before: Json | None, after: Json, cluster: Cluster) -> None:
        if before is None and len(name) > self.name_limit(after):
            complaint = f"may have at most {WINDOWS_NAME_LIMIT} characters on a Windows pool"
            reject_fields([field_error("name", complaint, "WindowsAgentPoolNameTooLong")])
        had = (value_at(before, LABELS) or {}).items()
        added = [pair for pair in (value_at(after, LABELS) or {}).items() if pair not in had]
        reject_fields([error for key, value in added for error in _label_errors(key, value)])

    def refuse_immutable(self, changes: Sequence[Change]) -> None:
        reject_fields(arm_rules.immutable(changes, "PropertyChangeNotAllowed"))

    def settings_of(self, pool: Json) -> Json:
        return without(pool, [*fields.READ_ONLY, IMAGE])

    def state_during(self, operation: Operation, exists: bool) -> str:
        if not exists:
            return "Creating"
        return {
            Kind.UPGRADE: "Upgrading",
            Kind.UPGRADE_NODE_IMAGE: "UpgradingNodeImageVersion",
            Kind.ABORT: "Canceling",
        }.get(operation.kind, "Updating")

    def present(self, pool: Json, etag: str) -> Json:
        return pool | {"properties": pool["properties"] | {"eTag": etag}}

    def size_of(self, pool: Json) -> Size:
        properties = pool["properties"]
        bounds = (properties.get("minCount") or 0, properties.get("maxCount") or 0)
        autoscales = properties.get("enableAutoScaling")
        return Size(count=properties.get("count") or 0, bounds=bounds if autoscales else None)

    def resize(self, size: Size) -> list[Edit]:
        low, high = size.bounds or (None, None)
        values = {
            "count": size.count,
            "enableAutoScaling": size.bounds is not None,
            "minCount": low,
            "maxCount": high,
        }
        return [Edit(path=("properties", name), value=value) for name, value in values.items()]

    def version_of(self, pool: Json) -> str | None:
        version: str | None = pool["properties"].get("orchestratorVersion")
        return version

    def control_plane_version(self, cluster: Cluster) -> str:
        properties = cluster.observed.body["properties"]
        return str(properties.get("currentKubernetesVersion") or properties["kubernetesVersion"])

    def name_limit(self, pool: Json) -> int:
        windows = has(pool["properties"], "osType", "windows")
        return WINDOWS_NAME_LIMIT if windows else LINUX_NAME_LIMIT

    def node_selector(self, cluster: Cluster, name: str) -> tuple[str, str]:
        return POOL_LABEL, name.lower()

    def node_template(self, cluster: Cluster, name: str, pool: Json) -> NodeTemplate:
        size = self.size_of(pool)
        if is_stopped(pool):  # Its autoscaler adds nothing.
            size = Size(count=size.count)
        return node_template(cluster, name, pool["properties"], size)

    def is_outdated(self, pool: Json, kubelet: str, labels: Mapping[str, str]) -> bool:
        properties = pool["properties"]
        wanted, current = map(properties.get, ("orchestratorVersion", "currentOrchestratorVersion"))
        version = current if current and satisfies(current, wanted or "") else wanted
        image = properties.get("nodeImageVersion")
        return not satisfies(kubelet, version or "") or (
            bool(image) and labels.get(IMAGE_LABEL, image) != image
        )


def _label_errors(key: str, value: str) -> Iterator[Problem]:
    rule = "up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"
    target = f"properties.nodeLabels[{key[:80]}]"
    if not re.fullmatch(LABEL_KEY, key):
        yield field_error(target, f"needs a key of {rule}, after any prefix such as example.com/")
    if value and not re.fullmatch(LABEL_NAME, value):
        yield field_error(target, f"needs a value of {rule}")


def _stated(request: Json, shown: Json | None, *, merge: bool) -> list[Edit]:
    if request.get("properties") is None:
        request.pop("properties", None)
    edits = stated(request, shown, whole=fields.COLLECTIONS, merge=merge)
    for edit in edits:
        # An empty object asks for nothing, so it must not wipe one that the pool has by dispatch.
        edit.restated = edit.value == {} and edit.path not in fields.COLLECTIONS
    labels = value_at(request, LABELS)
    if merge and labels and isinstance(labels, dict):  # In a merge patch, only tags go as a set.
        edits = [edit for edit in edits if edit.path != LABELS]
        edits += [Edit(path=(*LABELS, key), value=value) for key, value in labels.items()]
    return edits


def _states(edits: Sequence[Edit], path: Path) -> bool:
    return any(is_under(edit.path, [path]) for edit in edits)


def _without_stale_count(edits: list[Edit], shown: Json) -> list[Edit]:
    """A stop or a start changes `count`, so the one that GET showed before it asks for nothing."""
    count = next((edit for edit in edits if edit.path == COUNT), None)
    if count is None or count.value != value_at(shown, COUNT) or not _states(edits, POWER):
        return edits
    if is_stopped(shown) != is_stopped(edited(shown, edits)):
        return [edit for edit in edits if edit is not count]
    count.restated = count.value == 0  # GET goes on showing 0 while a start is queued.
    return edits


def _outgrows_snapshot(pool: Json, after: Json, edits: Sequence[Edit]) -> bool:
    """As in AKS's own upgrade, a change that names no snapshot leaves the old one behind."""
    changed = (change.path for change in fields.compare(pool, after))
    return not _states(edits, SNAPSHOT) and not fields.FIXED_BY_SNAPSHOT.isdisjoint(changed)


def _respelled(body: Json, shown: Json | None) -> Json:
    if not isinstance(body.get("properties"), dict):
        return body
    reading = Reading()
    properties = reading.respelled(body["properties"], value_at(shown, ("properties",)))
    reject_fields(reading.mistakes)
    if isinstance(zones := properties.get("availabilityZones"), list):  # YAML's [1, 2] is numbers.
        properties["availabilityZones"] = [str(z) if type(z) is int else z for z in zones]
    return body | {"properties": properties}


def _is_unspecified(edit: Edit) -> bool:
    return len(edit.path) == 2 and (edit.path[1], edit.value) in UNSPECIFIED.items()


def _keep_spot_marks(properties: Json, *, was_spot: bool) -> None:
    """AKS adds a label and a taint to Spot pools, whatever sets a caller sends."""
    is_spot = has(properties, "scaleSetPriority", "spot")
    if not is_spot and not was_spot:
        return
    labels = {k: v for k, v in (properties.get("nodeLabels") or {}).items() if k != SPOT_LABEL}
    taints = [taint for taint in properties.get("nodeTaints") or () if taint != SPOT_TAINT]
    properties["nodeLabels"] = labels | ({SPOT_LABEL: "spot"} if is_spot else {})
    properties["nodeTaints"] = taints + ([SPOT_TAINT] if is_spot else [])
    if is_spot != was_spot:  # Each kind of pool refuses some of the other's settings.
        for name in ("upgradeSettings",) if is_spot else ("spotMaxPrice", "scaleSetEvictionPolicy"):
            properties.pop(name, None)
