"""The warnings and errors of one call, in Terraform's words."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from pydantic.alias_generators import to_camel, to_snake

from shared.domain.rollout.settings import RolloutSettings
from tools.cli.dialects import DIALECTS
from tools.cli.documents import Json
from tools.cli.terminal import plain
from tools.terraform.attributes import SETTINGS
from tools.terraform.blocks import BLOCKS, OLDER_NAMES, Block, Member
from tools.terraform.hcl import literal


def _paths(members: Mapping[str, Member | Block], api: str, ours: str) -> Iterator[tuple[str, str]]:
    for name, member in members.items():
        if name not in OLDER_NAMES:
            yield api + member.key, ours + name
        if isinstance(member, Block):
            yield from _paths(member.members, f"{api}{member.key}.", f"{ours}{name}.")


ATTRIBUTES = {
    **{path: a.name for a in SETTINGS for d in DIALECTS.values() if (path := a.path(d))},
    **dict(_paths(BLOCKS, "properties.", "")),
    **dict.fromkeys(("properties.count", "properties.replicas"), "node_count"),
    **dict.fromkeys(("properties.minCount", "properties.autoScaling.min"), "min_count"),
    **dict.fromkeys(("properties.maxCount", "properties.autoScaling.max"), "max_count"),
    "properties.enableAutoScaling": "auto_scaling_enabled",
}
# Only names that can be nothing else: `count` is a word, and a Deployment has a `maxSurge` too.
BARE = [name for name in RolloutSettings.model_fields if "_" in name and name != "max_surge"]
WORDS = {
    **ATTRIBUTES,
    **{p.removeprefix("properties."): name for p, name in ATTRIBUTES.items() if not p.islower()},
    **{to_camel(name): f"rollout.{name}" for name in BARE},
    **{f"POST {verb}": f"run poolwright pools {verb}" for verb in ("rollback", "prune", "adopt")},
}
NAMES = "|".join(map(re.escape, sorted(WORDS, key=len, reverse=True)))
API_WORDS = re.compile(rf"(?<![\w./-])(?:rollout(?:\.\w+|\[\d+\])+|{NAMES})(?![\w/-])")


def reworded(text: str) -> str:
    """With attributes in place of the API's names."""
    return API_WORDS.sub(lambda name: WORDS.get(name[0]) or to_snake(name[0]), text)


def import_hint(id: str) -> str:
    return f'To manage it here, import it: add an import block with id = "{id}".'


@dataclass(frozen=True)
class Diagnostic:
    is_error: bool
    summary: str
    detail: str
    attribute: str | None = None


@dataclass
class Diagnostics:
    """With a pool's attributes, each summary starts with its cluster and name.

    Terraform folds warnings of one summary into one, so those of two pools must differ.
    """

    pool: Json | None = None
    found: list[Diagnostic] = field(default_factory=list)

    def warn(self, summary: str, *lines: str) -> None:
        self._add(False, summary, lines)

    def fail(self, summary: str, detail: str, attribute: str | None = None) -> None:
        self._add(True, summary, (detail,), attribute)

    def block(self, blockers: list[Json], consent: list[str] | None, *, destroys: bool) -> None:
        """A plan's findings, or an error's details; and the API's word on what gets past them."""
        for each in blockers:
            about = each.get("object") or each.get("target")
            self.fail(f"is blocked by {each['code']} ({about})", each["message"])
        if consent:
            ways = [] if destroys and consent == ["Undrained"] else [f"accept = {literal(consent)}"]
            ways += ["drain_on_destroy = false, which skips the drain"] if destroys else []
            first = "A destroy reads the state, so first apply" if destroys else "State"
            self.fail("needs consent to go ahead all the same", f"{first} {'; or '.join(ways)}")

    def command(self, *words: str) -> str:
        return " ".join(["poolwright", *words, "--cluster", self._named("cluster_id")])

    def _named(self, attribute: str) -> str:
        value = (self.pool or {}).get(attribute)
        return value.rstrip("/").rpartition("/")[2] if isinstance(value, str) else "?"

    def _add(
        self, is_error: bool, summary: str, lines: tuple[str, ...], attribute: str | None = None
    ) -> None:
        if self.pool:
            summary = f"{self._named('cluster_id')}/{self._named('name')} {reworded(summary)}"
            lines = tuple(map(reworded, lines))
        detail = "\n".join(plain(line).plain for line in lines)
        diagnostic = Diagnostic(is_error, plain(summary).plain, detail, attribute)
        if diagnostic not in self.found:
            self.found.append(diagnostic)
