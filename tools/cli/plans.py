"""A change, from its plan through consent to its operation."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from tools.cli.dialects import Cluster
from tools.cli.documents import Json
from tools.cli.failure import Exit, Failure, Refusal, as_flags
from tools.cli.session import Session
from tools.cli.terminal import Screen, counted, hanging, plain
from tools.cli.watch import finding, follow

PLAN = "Poolwright-Plan"
ONLY_IF_NEW = {"If-None-Match": "*"}
MOVES = {
    "startFirst": "will start first",
    "evicted": "will be evicted first",
    "down": "will be down while moving",
}
MOST_SHOWN = 4  # Of quotas and subnets.
UNITS = {"Quota": "vCPUs", "Addresses": "addresses"}


@dataclass(frozen=True)
class Change:
    cluster: Cluster
    name: str
    body: Json | None
    method: str = "PATCH"  # Or the name of an action.
    headers: dict[str, str] = field(default_factory=dict)  # Its plan is asked for with these too.
    etag: str | None = None  # Of the reading that the body was made from. The plan must be of that.
    query: dict[str, str] = field(default_factory=dict)
    source: str = ""  # The file that states it.
    reviewed: Json | None = None  # Its plan, if no other will do.

    @property
    def path(self) -> str:
        return self.cluster.pool(self.name)

    async def plan(self, session: Session) -> Json:
        if self.reviewed:
            return self.reviewed
        query = self.query | {"method" if self.method.isupper() else "action": self.method}
        headers = self.headers | ({"If-Match": self.etag} if self.etag else {})
        send = partial(session.api.send, query=query, headers=headers)
        try:
            return (await send("POST", f"{self.path}/plan", self.body)).body
        except Refusal as refusal:
            if refusal.status != 400 or not self.source:
                raise
            raise Failure(f"{self.source}: {refusal}") from None

    def with_body(self, body: Json) -> "Change":
        return replace(self, body=body)

    def held_to(self, digest: str) -> "Change":
        return replace(self, headers=self.headers | {PLAN: digest})

    async def carry_out(
        self, session: Session, *, yes: bool, no_wait: bool, dry_run: bool = False
    ) -> None:
        plan = await self.plan(session)
        if dry_run:
            session.screen.result(plan, *described(plan))
            require_no_blockers(plan)
        else:
            await self.as_planned(session, plan, yes=yes, no_wait=no_wait)

    async def as_planned(self, session: Session, plan: Json, *, yes: bool, no_wait: bool) -> None:
        """Show the plan, ask its question, and send the request, held to that plan."""
        screen = session.screen
        if plan["blockers"]:
            screen.result(plan, *described(plan))
            require_no_blockers(plan)
        screen.show(*described(plan), Text())
        screen.confirm(plan["question"], yes=yes or not plan["question"])
        warned = tuple(warning["message"] for warning in plan["warnings"])
        ended = await self.held_to(plan["digest"]).send(session, no_wait=no_wait, known=warned)
        if ended and plan["action"] in ("Replace", "Retire") and plan["reversible"]:
            screen.suggest("Undo it", session.command("pools", "rollback", self.name))

    async def send(
        self, session: Session, *, no_wait: bool, known: tuple[str, ...] = ()
    ) -> Json | None:
        to = (self.method, self.path)
        to = to if self.method.isupper() else ("POST", f"{self.path}/{self.method}")
        id = await session.api.start(*to, self.body, query=self.query, headers=self.headers)
        return await follow(session, id, no_wait=no_wait, known=known)


async def carry_out_all(
    session: Session, changes: Sequence[Change], *, yes: bool, no_wait: bool
) -> None:
    """In turn, and only if none is refused or blocked. The first that fails stops the rest."""
    plans = [await change.plan(session) for change in changes]
    if any(plan["blockers"] for plan in plans):
        show_plans(session, changes, plans, as_list=True)
        require_no_blockers(*plans)
    screen = Collecting(as_json=session.screen.as_json)
    try:
        for change in changes:
            await change.carry_out(replace(session, screen=screen), yes=yes, no_wait=no_wait)
            screen.show(Text())
    finally:
        session.screen.result(screen.results)


class Collecting(Screen):
    """Keeps results back, so that several make one JSON value."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__(as_json=as_json)
        self.results: list[object] = []

    def result(self, data: object, *views: RenderableType) -> None:
        self.results.append(data)
        self.show(*views)


def show_plans(
    session: Session, changes: Sequence[Change], plans: Sequence[Json], *, as_list: bool
) -> None:
    named = [{"name": change.name} | plan for change, plan in zip(changes, plans, strict=True)]
    views = [view for plan in named for view in (Text(), *described(plan))]
    session.screen.result(named if as_list else plans[0], *views[1:])


def require_no_blockers(*plans: Json) -> None:
    if blockers := sum(len(plan["blockers"]) for plan in plans):
        raise blocked(blockers, plans)


def blocked(blockers: int, plans: Sequence[Json]) -> Failure:
    consents = [plan["consent"] for plan in plans if plan["blockers"]]
    way = as_flags([each for consent in consents for each in consent]) if all(consents) else ""
    return Failure(f"Blocked by {counted(blockers, 'finding')}.{way}", Exit.BLOCKED)


def described(plan: Json) -> Iterator[RenderableType]:
    pending = plan["pending"]
    yield plain(plan["summary"], "bold")
    if plan["changes"]:
        yield Text()
        yield from (change_line(change, plan["action"]) for change in plan["changes"])
    yield from _going(plan)
    if pending:
        yield Text("\nPending", "cyan")
    for operation in pending:
        standing = "paused" if operation["paused"] else operation["status"]
        line = f"{operation['kind']} {operation['name']}, {standing}: {operation['waitingFor']}"
        yield hanging(plain("  >", "cyan"), line)
    for sign, style, label, findings in (
        ("!", "bold red", "Blockers", plan["blockers"]),
        ("?", "yellow", "Warnings", plan["warnings"]),
    ):
        if findings:
            yield Text(f"\n{label}", style)
        for found in findings:
            text = finding(found["code"], found.get("object"), found["message"])
            yield hanging(plain(f"  {sign}", style), text)
    if lines := remarks(plan):
        yield Text()
        yield from map(plain, lines)
    if plan["action"] == "Replace":
        tally = [counted(plan["extraNodes"], "extra node") + " while both revisions exist"]
        if plan.get("nodesNeeded") is not None:
            tally.append(f"{plan['nodesNeeded']} needed for the pods")
        tally += [counted(len(plan[f"{noun}s"]), noun) for noun in ("blocker", "warning")]
        yield Text.assemble(("\nPlan: ", "bold"), f"{', '.join(tally)}.")
    if plan.get("nextOpening"):
        yield plain(f"It waits for the window, which opens at {plan['nextOpening']}.")


def _going(plan: Json) -> Iterator[RenderableType]:
    going = {"Machines": plan["instances"] or []}
    if plan["action"] != "Replace":  # Its notes say how long the old one is kept.
        going["Revisions"] = [
            f"{r['number']} {r['name'] or ''}" for r in plan["removes"]["revisions"]
        ]
    for kind, names in going.items():
        if names:
            yield Text(f"\n{kind} to delete")
            yield from (hanging(plain("  -", "red"), name) for name in names)
    if plan["instances"] is None and (number := plan["removes"]["machines"]):
        yield Text(f"\n{counted(number, 'machine')} will go. Which, is decided at its turn.")


def remarks(plan: Json) -> list[str]:
    """How its workloads will move, its notes, and its capacity and cost."""
    counts = plan.get("workloads") or {}
    moves = ", ".join(f"{counts[way]} {words}" for way, words in MOVES.items() if counts.get(way))
    workloads = [f"Workloads: {moves}."] if moves else []
    return [*workloads, *plan.get("notes", ()), *forecast_lines(plan)]


def forecast_lines(plan: Json) -> list[str]:
    """Of a pool's plan, or of a fleet's sums. What is tightest comes first."""
    entries = sorted(plan.get("capacity") or (), key=lambda e: e["free"] / max(1, e["needed"]))
    names_scope = len({each["scope"] for each in entries if each["kind"] == "Quota"}) > 1
    lines = [_capacity(each, names_scope=names_scope) for each in entries[:MOST_SHOWN]]
    if more := len(entries[MOST_SHOWN:]):
        lines.append(f"{more} more, with more to spare.")
    if cost := plan.get("cost"):
        before, after, peak = (f"{cost[f'hourly{n}']:,.2f}" for n in ("Before", "After", "Peak"))
        at_peak = f", and {peak} at the peak" if peak != after else ""
        lines.append(
            f"Cost: {before} -> {after} {cost['currency']} an hour at list prices{at_peak}."
        )
    return lines


def _capacity(entry: Json, *, names_scope: bool) -> str:
    name = entry["name"].rpartition("/subnets/")[2]
    where = f" in {entry['scope']}" if names_scope else ""
    return (
        f"{entry['kind']} of {name}{where}: {entry['needed']:,} more {UNITS[entry['kind']]}, "
        f"with {entry['free']:,} free."
    )


def change_line(change: Json, action: str = "") -> RenderableType:
    before, after = change.get("from"), change.get("to")
    if before is None:
        sign, style, values = "+", "green", _literal(after)
    elif after is None:
        sign, style, values = "-", "red", _literal(before)
    else:
        sign, style, values = "~", "yellow", f"{_literal(before)} -> {_literal(after)}"
    line = plain(f"{change['path'].removeprefix('properties.')} = {values}")
    if change.get("needsNewNodes") and action != "Rollback":
        line.append("  # needs new nodes" if action == "Replace" else "  # restarts nodes", "red")
    return hanging(plain(f"  {sign}", style), line)


def change_text(change: Json) -> str:
    before, after = (_literal(change.get(end)) for end in ("from", "to"))
    return f"{change['path'].removeprefix('properties.')} {before} -> {after}"


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
