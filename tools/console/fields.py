"""The forms' fields. Those for one pool are the options of `poolwright pools update`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeVar

import typer

from tools.cli.failure import Misuse
from tools.cli.pool_options import PoolOptions, SizeOptions
from tools.cli.rollout_options import RolloutOptions, duration, retention

T = TypeVar("T", SizeOptions, PoolOptions, RolloutOptions)


def whole_number(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 10):
        raise typer.BadParameter(f"{text!r} is not a whole number.")
    return int(text)


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    hint: str = ""
    read: Callable[[str], Any] = str
    kind: Literal["line", "lines", "check"] = "line"
    member: str = ""  # Of `rollout`, or a path below a fleet rollout's `waves`.

    @property
    def flag(self) -> str:
        return "--set" if self.name == "other" else f"--{self.name.replace('_', '-')}"

    @property
    def other_names(self) -> list[str]:
        """What the command line and the API call it."""
        if self.member.startswith("waves"):
            return [self.member, self.member.replace("[0]", "[1]")]
        return [self.flag, *([f"rollout.{self.member}"] if self.member else [])]

    def texts(self, form: Mapping[str, str]) -> list[str]:
        return [line.strip() for line in form.get(self.name, "").splitlines() if line.strip()]

    def value(self, form: Mapping[str, str]) -> Any:
        """None if it was left empty."""
        if not (texts := self.texts(form)):
            return None
        try:
            return {"check": True, "lines": texts}.get(self.kind) or self.read(texts[0])
        except typer.BadParameter as error:
            raise Misuse(f"{self.label}: {error.message}") from None


NODES = (
    Field("vm_size", "VM size"),
    Field("version", "Version"),
    Field("os_disk_size", "OS disk, GiB", read=whole_number),
)
SIZE = (
    Field("count", "Nodes", read=whole_number),
    Field("min_count", "Autoscale from", read=whole_number),
    Field("max_count", "Autoscale up to", read=whole_number),
    Field("no_autoscale", "Turn autoscaling off", kind="check"),
)
OTHER = Field("other", "Other properties", "PATH=VALUE, one a line", kind="lines")
SETS = (
    Field("label", "Labels", "KEY=VALUE, one a line. KEY- removes it", kind="lines"),
    Field("taint", "Taints", "KEY=VALUE:EFFECT. KEY- removes it", kind="lines"),
    Field("tag", "Tags", "KEY=VALUE. KEY- removes it", kind="lines"),
    OTHER,
)
ACCEPT = Field(
    "accept", "Blockers to accept", "CODE or CODE:OBJECT, one a line", kind="lines", member="accept"
)
REPLACE = Field("replace", "Use new nodes even if none are needed", kind="check", member="force")
MOVING = (
    Field("batch_size", "Nodes at a time", "2, or 25%", member="batchSize"),
    Field("soak", "Soak after each batch", "90s, or 10m", duration, member="batchSoakSeconds"),
    Field("retain", "Keep the old nodes for", "1h, or forever", retention, member="retainSeconds"),
    Field("max_surge", "Extra nodes at most", "1, or 25%. Else all", member="maxSurge"),
    ACCEPT,
    Field("keep_name", "End on the same backend name", kind="check", member="keepName"),
    Field("no_start_first", "Evict before a successor starts", kind="check"),
    Field("evict_unmanaged_pods", "Evict bare pods", kind="check", member="evictUnmanagedPods"),
)
CANARY = Field(
    "pause_after_canary", "Pause after the first node", kind="check", member="pauseAfterCanary"
)
GROUPS = {
    "Nodes": NODES,
    "Size": SIZE,
    "Labels and more": SETS,
    "When pods move": (*MOVING, CANARY, REPLACE),
}
FIELDS = [field for group in GROUPS.values() for field in group]

NAME = Field("name", "Name", "For the fleet rollout")
FIRST_CLUSTERS = Field(
    "first_clusters",
    "Clusters that go first",
    "Such as staging-*, dev",
    member="waves[0].select.clusters",
)
FIRST = Field(
    "first",
    "Pools in the first wave",
    "Else 1, or all of those clusters",
    whole_number,
    member="waves[0].size",
)
SOAK = Field(
    "wave_soak", "Soak after the first wave", "10m, or 1h", duration, member="waves[0].soakSeconds"
)
AT_ONCE = Field(
    "at_once", "Pools at a time", "5 if empty", whole_number, member="waves[0].maxConcurrent"
)
APPROVAL = Field("approval", "Wait for approval after the first wave", kind="check")
UNDO = Field("undo", "Roll everything back if a pool fails", kind="check")
# A fleet's PATCH has no one pool to merge labels and taints into.
FLEET_GROUPS = {
    "Change": (NAME, *NODES, OTHER),
    "Waves": (FIRST_CLUSTERS, FIRST, SOAK, AT_ONCE, APPROVAL, UNDO),
    "When pods move": MOVING,
}
EVERY_FIELD = [*FIELDS, *FLEET_GROUPS["Waves"]]


def options(kind: type[T], form: Mapping[str, str]) -> T:
    own = {each.name for each in fields(kind)}
    stated = {field.name: field.value(form) for field in FIELDS if field.name in own}
    return kind(**{name: value for name, value in stated.items() if value is not None})


def words(form: Mapping[str, str]) -> Iterator[str]:
    for field in FIELDS:
        texts = field.texts(form)
        for text in texts if field.kind == "lines" else texts[:1]:
            yield from (field.flag,) if field.kind == "check" else (field.flag, text)
