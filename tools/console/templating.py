"""The templates, and the little formatting that they share. Every value is escaped."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from tools.cli.documents import Json
from tools.cli.plans import remarks
from tools.cli.terminal import counted, plain, span
from tools.console.waits import ADVICE
from tools.console.wording import in_our_words, local_time

# Each state has a sign and a word as well as a colour.
LOOKS = {
    "good": ("✓", ("Succeeded", "Passing", "Active", "Ready", "UpToDate")),
    "bad": ("✕", ("Failed", "Failing", "Blocked", "Blocker", "NotReady", "Down", "StaysFailed")),
    "held": (
        "!",
        (
            "Paused",
            "AwaitingApproval",
            "Warning",
            "NoAnswer",
            "NeedsUpdate",
            "Cordoned",
            "Fell",
            "StaysChanged",
        ),
    ),
    "undone": (
        "↩",
        (
            "Canceling",
            "Canceled",
            "RollingBack",
            "RolledBack",
            "Retained",
            "Undone",
            "Retiring",
            "Retired",
        ),
    ),
    "idle": (
        "○",
        (
            "Pending",
            "NotStarted",
            "Planned",
            "Skipped",
            "Unchanged",
            "Scheduled",
            "Accepted",
            "Off",
            "Detached",
        ),
    ),
}
LOOK_OF = {state: (look, sign) for look, (sign, states) in LOOKS.items() for state in states}


def _look(state: str) -> tuple[str, str]:
    return LOOK_OF.get(state, ("busy", "▸"))


def _node_state(instance: Json) -> str:
    if not instance["ready"]:
        return "Off" if instance["deallocated"] else "NotReady" if instance["joined"] else "Joining"
    return "Cordoned" if instance["cordoned"] else "Ready"


def _removals(plan: Json) -> list[str]:
    removes = plan["removes"]
    when = ", after its retention" if plan["reversible"] else ""
    machines = [f"Machine {id}" for id in plan.get("instances") or ()]
    if removes["machines"] and not machines:
        machines = [f"{counted(removes['machines'], 'machine')}, chosen when its turn comes"]
    revisions = [
        f"Revision {each['number']} ({each['name'] or 'yet to be made'}){when}"
        for each in removes["revisions"]
    ]
    return [*machines, *revisions, *(["The pool itself"] if removes["pool"] else [])]


def _relative(text: str) -> str:
    now = datetime.now(UTC)
    is_ahead = datetime.fromisoformat(text) > now
    return f"in {span(now.isoformat(), text)}" if is_ahead else f"{span(text)} ago"


def _where(id: str) -> str:
    """`cluster/pool`, or the cluster alone."""
    return "/".join(id.split("/")[8::2])


def _literal(value: Any) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def _visible(value: Any) -> Any:
    """Control characters, such as those that reverse text, are spelled out."""
    return plain(value).plain if type(value) is str and not value.isprintable() else value


TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: "" if value is None else _visible(value),
)
TEMPLATES.filters |= {
    "counted": counted,
    "literal": _literal,
    "local_time": local_time,
    "look": _look,
    "node_state": _node_state,
    "relative": _relative,
    "remarks": remarks,
    "removals": _removals,
    "said": in_our_words,
    "span": span,
    "where": _where,
}
TEMPLATES.globals["ADVICE"] = ADVICE
