"""The form that changes a pool. Its fields are the options of `poolwright pools update`."""

import json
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

    @property
    def flag(self) -> str:
        return "--set" if self.name == "other" else f"--{self.name.replace('_', '-')}"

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
PACE = (
    Field("batch_size", "Nodes at a time", "2, or 25%"),
    Field("soak", "Soak after each batch", "90s, or 10m", duration),
    Field("retain", "Keep the old nodes for", "1h, or forever", retention),
)
MOVING = (
    *PACE,
    Field("accept", "Blockers to accept", "CODE or CODE:OBJECT, one a line", kind="lines"),
    Field("pause_after_canary", "Pause after the first node", kind="check"),
    Field("replace", "Use new nodes even if none are needed", kind="check"),
)
GROUPS = {"Nodes": NODES, "Size": SIZE, "Labels and more": SETS, "When pods move": MOVING}
FIELDS = [field for group in GROUPS.values() for field in group]


def options(kind: type[T], form: Mapping[str, str]) -> T:
    own = {each.name for each in fields(kind)}
    stated = {field.name: field.value(form) for field in FIELDS if field.name in own}
    return kind(**{name: value for name, value in stated.items() if value is not None})


def words(form: Mapping[str, str]) -> Iterator[str]:
    for field in FIELDS:
        texts = field.texts(form)
        for text in texts if field.kind == "lines" else texts[:1]:
            yield from (field.flag,) if field.kind == "check" else (field.flag, text)


def as_field(body: object) -> str:
    """What was previewed travels in the confirming form, so that exactly that is sent."""
    return json.dumps(body)


def from_field(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise Misuse("The form is incomplete. Go back, and preview it again.") from None
