"""What we put on a Node, and the patches that put it there and take it off.

The patch that sets a mark also lists it in an annotation, unless the Node had it already. So the
Node itself says which marks are ours, and no crash can part the mark from that record.

An admission policy, such as Azure's Deployment Safeguards, may forbid changing a Node's labels and
taints. A move is safe without ours, so such a mark is then only listed.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import assert_never

from shared.domain.model import Json
from shared.workloads.objects import Node

OUR_MARKS = "poolwright/marks"
DRAIN_NOTE = "poolwright/drain"
EXCLUDE_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers"
SCALE_DOWN_ANNOTATION = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
AVOID_TAINT = "poolwright/outdated"


class NodeMark(StrEnum):
    CORDON = "cordon"
    NO_LOAD_BALANCER = "no-load-balancer"
    NO_SCALE_DOWN = "no-scale-down"
    AVOID = "avoid"  # A `PreferNoSchedule` taint.


DISPENSABLE = (NodeMark.NO_LOAD_BALANCER, NodeMark.AVOID)


def our_marks(node: Node) -> list[NodeMark]:
    listed = node.annotations.get(OUR_MARKS, "").split(",")
    return [mark for mark in NodeMark if mark in listed]


def bears(node: Node, mark: NodeMark) -> bool:
    """Whether the node has the mark, whoever set it."""
    match mark:
        case NodeMark.CORDON:
            return node.cordoned
        case NodeMark.NO_LOAD_BALANCER:
            return EXCLUDE_LABEL in node.labels
        case NodeMark.NO_SCALE_DOWN:
            return SCALE_DOWN_ANNOTATION in node.annotations
        case NodeMark.AVOID:
            return any(taint.key == AVOID_TAINT for taint in node.taints)
        case _:
            assert_never(mark)


def marking(node: Node, marks: Iterable[NodeMark], note: str | None = None) -> Json | None:
    """The merge patch that adds the marks and a drain's note, or None if all are there."""
    missing = [mark for mark in marks if _lacks(node, mark)]
    if not missing and note in (None, node.annotations.get(DRAIN_NOTE)):
        return None
    patch = _patch(node, missing, on=True, ours=[*our_marks(node), *missing])
    if note is not None:
        patch["metadata"]["annotations"][DRAIN_NOTE] = note
    return patch


def unmarking(node: Node, marks: Iterable[NodeMark]) -> Json | None:
    """The merge patch that removes those of the marks that are ours, or None if none is.

    A drain's note goes with the last of a drain's marks, so it outlasts a lifted cordon.
    """
    marks, ours = list(marks), our_marks(node)
    going = [mark for mark in ours if mark in marks]
    drop_note = NodeMark.NO_SCALE_DOWN in marks and DRAIN_NOTE in node.annotations
    if not going and not drop_note:
        return None
    patch = _patch(node, going, on=False, ours=[mark for mark in ours if mark not in going])
    if drop_note:
        patch["metadata"]["annotations"][DRAIN_NOTE] = None
    return patch


def without_dispensable(patch: Json) -> Json | None:
    """What is left of a patch that admission has denied, or None if it has nothing to spare.

    Taking our label off is never spared: a node that kept it would serve pods, but get no traffic.
    """
    metadata, spec = dict(patch["metadata"]), dict(patch["spec"])
    if metadata.get("labels", {}).get(EXCLUDE_LABEL):
        del metadata["labels"]
    spec.pop("taints", None)
    rest = {"metadata": metadata, "spec": spec}
    return None if rest == patch else rest


def _lacks(node: Node, mark: NodeMark) -> bool:
    if mark in DISPENSABLE and mark in our_marks(node):
        return False
    return mark is NodeMark.AVOID or not bears(node, mark)  # That taint is nobody else's.


def _patch(node: Node, marks: list[NodeMark], *, on: bool, ours: list[NodeMark]) -> Json:
    annotations = {OUR_MARKS: ",".join(mark for mark in NodeMark if mark in ours) or None}
    # The version makes the patch fail if anyone has changed the node since we read it.
    metadata: Json = {"resourceVersion": node.resource_version, "annotations": annotations}
    spec: Json = {}
    if NodeMark.CORDON in marks:
        spec["unschedulable"] = True if on else None
    changing = [mark for mark in marks if bears(node, mark) != on]
    if NodeMark.NO_LOAD_BALANCER in changing:
        metadata["labels"] = {EXCLUDE_LABEL: "true" if on else None}
    if NodeMark.NO_SCALE_DOWN in marks:
        annotations[SCALE_DOWN_ANNOTATION] = "true" if on else None
    if NodeMark.AVOID in changing:
        others = [taint for taint in node.taints_as_stored if taint["key"] != AVOID_TAINT]
        added = [{"key": AVOID_TAINT, "effect": "PreferNoSchedule"}] if on else []
        spec["taints"] = others + added or None
    return {"metadata": metadata, "spec": spec}
