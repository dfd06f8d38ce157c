"""Sending a fleet's file, and its plan as one table."""

import asyncio
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from uuid import uuid4

from rich.console import RenderableType
from rich.text import Text

from tools.cli.documents import Json
from tools.cli.failure import Failure, NoAnswer, Refusal
from tools.cli.fleet.file import FleetFile
from tools.cli.fleet.watch import path_of, pool_of, targets_of, warnings, watch
from tools.cli.plans import blocked, change_text, forecast_lines
from tools.cli.session import Session
from tools.cli.terminal import counted, plain, state, table

POOLS_NAMED = 3
LOST_REPLIES = 2
ORDER = ("Machines", "Blocker", "Warning", "Skipped")  # After the changes.


@dataclass(frozen=True)
class Planned:
    fleet: Json
    targets: list[Json]

    def as_json(self) -> Json:
        return self.fleet | {"targets": self.targets}

    def require_no_blockers(self) -> None:
        if blockers := self.fleet["plan"]["blockers"]:
            raise blocked(blockers, [each["plan"] for each in self.targets if "plan" in each])

    def grouped(self) -> list[tuple[str, int, str, str]]:
        """Equal findings together: what, in how many pools, the detail, and where."""
        groups = defaultdict[tuple[str, str], dict[str, str]](dict)
        for target in self.targets:
            for row in _rows(target):
                groups[row][target["id"]] = pool_of(target)
        for kind in ("Blocker", "Warning"):
            for each in self.fleet["plan"][f"shared{kind}s"]:
                text = f"{each['code']} ({each['object']}): {each['message']}"
                groups[kind, text] = self._taking(each["object"])
        return [
            (kind, len(pools), text, _some(list(pools.values())))
            for (kind, text), pools in sorted(groups.items(), key=_place)
        ]

    def _taking(self, scarce: str) -> dict[str, str]:
        """The pools that a finding on the whole fleet is about."""
        return {
            target["id"]: pool_of(target)
            for target in self.targets
            for each in target.get("plan", {}).get("capacity", ())
            if scarce.lower() == f"{each['kind']} {each['name']} in {each['scope']}".lower()
        }

    def described(self) -> Iterator[RenderableType]:
        rows = [(state(kind), *rest) for kind, *rest in self.grouped()]
        yield table(("what", "pools", "detail", "where"), rows)
        yield Text()
        yield from warnings(self.fleet)
        sizes = (f"{w['name']} {sum(w['counts'].values())}" for w in self.fleet["waves"])
        yield Text.assemble(("Waves: ", "bold"), plain(", ".join(sizes)), ".")
        sums, changing = self.fleet["plan"], self.fleet["counts"]["Succeeded"]
        yield from map(plain, forecast_lines(sums))
        tally = [
            f"{changing} of {counted(len(self.targets), 'pool')} to change",
            counted(sums["extraNodes"], "extra node"),
            *(counted(sums[f"{noun}s"], noun) for noun in ("blocker", "warning")),
        ]
        yield Text.assemble(("Plan: ", "bold"), f"{', '.join(tally)}.")


async def put(
    session: Session, file: FleetFile, name: str, body: Json, headers: dict[str, str] | None = None
) -> Json:
    """The same body again is harmless, so it is sent until the clusters have all been read."""
    lost, said = 0, ""
    while True:
        try:
            return (await session.api.send("PUT", path_of(name), body, headers=headers)).body
        except NoAnswer as failure:
            if not failure.was_sent or (lost := lost + 1) > LOST_REPLIES:
                raise
        except Refusal as refusal:
            if refusal.status == 400:
                raise Failure(f"{file.label}: {refusal}") from None
            if refusal.code != "StillReading":
                raise
            if said != (said := str(refusal).partition(": ")[2].partition(",")[0]):
                session.screen.say(f"{said}.", "dim")
            await asyncio.sleep(refusal.retry_after or 1)


@asynccontextmanager
async def planned(session: Session, file: FleetFile, keep_as: str | None) -> AsyncIterator[Planned]:
    """The stored plan is deleted afterwards, unless it is to be kept."""
    name = keep_as or f"{file.name[:48]}.plan-{uuid4().hex[:8]}"
    body = {key: value for key, value in file.body.items() if key != "fromPlan"}
    await put(session, file, name, body | {"planOnly": True})
    try:
        fleet = await watch(session, name)
        if "plan" not in fleet or fleet["status"] == "Canceled":
            raise Failure(f"The plan {name} was stopped.")
        yield Planned(fleet, await targets_of(session, name))
    finally:
        if not keep_as:
            with suppress(Failure):  # One that is still running stays, and `fleet list` shows it.
                await session.api.send("DELETE", path_of(name))


def _rows(target: Json) -> Iterator[tuple[str, str]]:
    plan, error = target.get("plan"), target["error"]
    if plan is None:
        yield target["state"], error["message"] if error else ""
        return
    if target["state"] == "Unchanged":
        yield "Unchanged", "It has all of this already."
    elif plan["action"] != "None":
        yield plan["action"], ", ".join(map(change_text, plan["changes"])) or "Its nodes."
    if plan["instances"]:
        yield "Machines", _some(plan["instances"])
    cluster = re.compile(rf"\b{re.escape(pool_of(target).partition('/')[0])}\b", re.IGNORECASE)
    for kind, findings in (("Blocker", plan["blockers"]), ("Warning", plan["warnings"])):
        for each in findings:
            yield (
                kind,
                cluster.sub("CLUSTER", f"{each['code']} ({each['object']}): {each['message']}"),
            )


def _place(group: tuple[tuple[str, str], dict[str, str]]) -> tuple[int, int]:
    (kind, _), pools = group
    return ORDER.index(kind) if kind in ORDER else -1, -len(pools)


def _some(pools: list[str]) -> str:
    more = len(pools) - POOLS_NAMED
    return ", ".join(pools[:POOLS_NAMED]) + (f" and {more} more" if more > 0 else "")
