"""What an order would do to a fleet rollout, and the question to ask first. Pure."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from pydantic import Field

from shared.domain.fleet.rollout import FleetRollout, FleetTarget
from shared.domain.fleet.roster import FAILURES, Stage
from shared.domain.model import Model
from shared.domain.operation.outcomes import WaitCode
from shared.domain.rollout.plans import PLAN_HEADER
from shared.domain.rollout.wording import counted

PLANNED_ORDERS = ("rollback", "cancel", "resume")
Fate = Literal["Undone", "Canceled", "NotStarted", "StaysChanged", "StaysFailed"]


class Affected(Model):
    id: str
    fate: Fate
    why: str | None = None


class OrderPlan(Model):
    action: str
    summary: str
    question: str | None = Field(description="What to ask first. Null if it needs no asking.")
    digest: str = Field(description=f"Send it as `{PLAN_HEADER}` to hold the order to this.")
    targets: list[Affected] = Field(description="Only those for which the order means something.")


def plan_order(
    order: str, fleet: FleetRollout, ids: Sequence[str], targets: Mapping[int, FleetTarget]
) -> OrderPlan:
    affected = list(_affected(order, fleet, ids, targets))
    words = {"rollback": _of_rollback, "cancel": _of_cancel, "resume": _of_resume}[order]
    summary, question = words(fleet, [each.fate for each in affected])
    # While targets come and go, the words cover those that start meanwhile.
    is_fixed = fleet.status.is_terminal or order == "resume"
    fates = [(each.id, each.fate) for each in affected] if is_fixed else None
    content = json.dumps([order, fleet.uid, fleet.undo is not None, fates])
    return OrderPlan(
        action=order,
        summary=summary,
        question=question and f"{question} {summary}",
        digest=hashlib.sha256(content.encode()).hexdigest()[:32],
        targets=affected,
    )


def _affected(
    order: str, fleet: FleetRollout, ids: Sequence[str], targets: Mapping[int, FleetTarget]
) -> Iterator[Affected]:
    for number, id in enumerate(ids):
        stage, target = fleet.roster.stage(number), targets.get(number)
        why = target and target.irreversible
        if order == "resume":
            if stage in FAILURES and fleet.waiting_code is WaitCode.FAILURE:
                yield Affected(id=id, fate="StaysFailed")
        elif stage is Stage.PENDING:
            yield Affected(id=id, fate="NotStarted")
        elif stage in (Stage.RUNNING, Stage.STOPPING):
            yield Affected(id=id, fate="Canceled", why=why)
        elif stage is Stage.UNDOING:
            yield Affected(id=id, fate="Canceled" if order == "cancel" else "Undone")
        elif stage is not Stage.ROLLED_BACK and target and _has_changed(target):
            is_undone = order == "rollback" and not why
            yield Affected(id=id, fate="Undone" if is_undone else "StaysChanged", why=why)


def _has_changed(target: FleetTarget) -> bool:
    """An operation may also have ended before it touched its pool, or have put all back itself."""
    is_beyond_record = target.irreversible and target.has_succeeded
    return bool(target.written or target.revisions or is_beyond_record)


def _of_rollback(fleet: FleetRollout, fates: list[Fate]) -> tuple[str, str | None]:
    if fleet.undo and not (fleet.status.is_terminal or fleet.cancel):
        return "It is rolling back already.", None
    summary = _told(
        fates,
        Undone="It undoes the change in {}, but for what others have changed since.",
        Canceled="It cancels the change that runs in {}, and undoes what it can of that.",
        StaysChanged="The change in {} cannot be undone, and stays.",
        NotStarted="It does not start {}, and undoes any that starts meanwhile.",
    )
    return summary or "No pool has a change to undo.", f"Roll back {fleet.name}?"


def _of_cancel(fleet: FleetRollout, fates: list[Fate]) -> tuple[str, str | None]:
    if fleet.cancel:
        return "It is being canceled already.", None
    if fleet.plan_only:
        return "It is only a plan, and has changed nothing.", None
    if fleet.undo:
        summary = _told(
            fates,
            Canceled="It cancels the rollback that runs in {}.",
            StaysChanged="The change stays in {}.",
        )
        return summary or "Nothing more is undone.", f"Stop the rollback of {fleet.name}?"
    summary = _told(
        fates,
        Canceled="It cancels the change that runs in {}.",
        NotStarted="It does not start {}.",
        StaysChanged="The change stays in {}.",
    )
    return summary or "Nothing more is started.", f"Cancel {fleet.name}?"


def _of_resume(fleet: FleetRollout, fates: list[Fate]) -> tuple[str, str | None]:
    summary = _told(fates, StaysFailed="The change has failed in {}, and goes on to the rest.")
    return summary or "It goes on.", f"Resume {fleet.name} all the same?" if fates else None


def _told(fates: list[Fate], **sentences: str) -> str:
    numbers = {fate: sum(each == fate for each in fates) for fate in sentences}
    return " ".join(sentences[f].format(counted(n, "pool")) for f, n in numbers.items() if n)
