"""Turns what has happened into notifications, to be stored with it. `deliver.py` sends them."""

import shlex
from datetime import datetime
from typing import TYPE_CHECKING

from shared.domain.ids import ClusterId
from shared.domain.notifications import Happening, Notice, Notification
from shared.domain.operation.document import Operation
from shared.domain.operation.outcomes import WaitCode
from shared.domain.operation.request import with_reason
from shared.domain.operation.view import view_of
from shared.domain.operation.work import Work
from shared.domain.rollout.drain import worst_first
from shared.endpoints.notices import render
from shared.engine.services import Services

if TYPE_CHECKING:  # Every step comes here, and most start without a fleet's models.
    from shared.domain.fleet.rollout import FleetRollout

VERBS = {
    "started": "has started",
    "paused": "is paused",
    "stuck": "is stuck",
    "succeeded": "has succeeded",
    "failed": "has failed",
    "canceled": "was canceled",
    "approval": "waits for approval",
    "wave": "has finished a wave",
}
NEXT_FOR_FLEET: dict[WaitCode | None, tuple[str, ...]] = {
    WaitCode.APPROVAL: ("approve", "cancel"),
    WaitCode.PAUSED: ("resume", "rollback"),
    WaitCode.FAILURE: ("show", "retry", "rollback"),
}


def notifications_of(
    services: Services, work: Work, event: Happening, why: str, now: datetime
) -> list[Notification]:
    """One for each endpoint that wants it. Commit them with the change that they tell of."""
    if not any(event in subscription.on for subscription in services.subscriptions):
        return []
    from shared.domain.fleet.rollout import FleetRollout

    if isinstance(work, Operation) and not work.fleet:  # A fleet tells of its targets together.
        id = f"{work.id}-{event}" if work.end_time else services.new_id()
        notice = _of_operation(id, work, event, why, now)
    elif isinstance(work, FleetRollout) and not work.plan_only:
        notice = _of_fleet(services.new_id(), work, event, why, now)
    else:
        return []
    wanting = dict.fromkeys(
        (each.endpoint, each.format)
        for each in services.subscriptions
        if notice.event in each.on and services.endpoints.get(each.endpoint, *notice.clusters)
    )
    return [
        Notification(
            id=f"{Notification.PREFIX}{notice.id}-{endpoint}-{format}",
            partition=work.partition,
            endpoint=endpoint,
            format=format,
            body=render(notice, format),
            subject=notice.subject,
            clusters=list(notice.clusters),
            made_at=notice.time,
            due_at=services.clock(),
        )
        for endpoint, format in wanting
    ]


def _of_operation(
    id: str, operation: Operation, event: Happening, why: str, now: datetime
) -> Notice:
    view, cluster = view_of(operation), ClusterId.parse(operation.cluster_id)
    pool = f"pool {operation.resource_id.rpartition('/')[2]} in " if operation.pool else ""
    reason = operation.request.reason if operation.request else None
    asked = with_reason(f"Asked for by {operation.requested_by}.", reason)
    return Notice(
        id=id,
        about="operation",
        event=event,
        time=operation.end_time or now,
        source=operation.cluster_id,
        subject=operation.resource_id,
        clusters=(operation.resource_id,),
        what=f"{operation.kind} of {pool}cluster {cluster.name} {VERBS[event]}.",
        why=" ".join(filter(None, [why, _disruption_of(operation), asked])),
        commands=tuple(
            shlex.join(["poolwright", "operations", verb, operation.id, "--cluster", str(cluster)])
            for verb in _next_verbs(operation, event)
        ),
        data=view,
    )


def _disruption_of(operation: Operation) -> str:
    if not (fallen := worst_first(operation.dips)):
        return ""
    worst = fallen[0]
    down = f", for {worst.seconds_down:g} s" if not worst.lowest_ready else ""
    others = f" {len(fallen) - 1} more fell too." if fallen[1:] else ""
    return f"{worst.workload} fell to {worst.lowest_ready} of {worst.wanted} Ready{down}.{others}"


def _next_verbs(operation: Operation, event: Happening) -> tuple[str, ...]:
    if event == "approval":
        return ("show", "approve", "cancel")
    if event != "paused":
        return ("wait",) if event == "started" else ("show",)
    is_chosen = operation.waiting_code in (WaitCode.CANARY, WaitCode.PAUSED)
    return ("resume", "cancel") if is_chosen else ("show", "resume", "cancel")


def _of_fleet(id: str, fleet: "FleetRollout", event: Happening, why: str, now: datetime) -> Notice:
    from shared.domain.fleet.view import view_of_fleet

    view = view_of_fleet(fleet)
    counts = ", ".join(f"{count} {state}" for state, count in view["counts"].items() if count)
    why += f" Targets: {counts}."
    if event in ("paused", "stuck", "failed") and fleet.latest_trouble:
        why += f" {fleet.latest_trouble}"
    waits = fleet.waiting_code if event in ("paused", "approval") else None
    return Notice(
        id=id,
        about="fleetRollout",
        event=event,
        time=now,
        source=fleet.resource_id,
        subject=fleet.resource_id,
        clusters=(fleet.scope,),
        what=f"Fleet rollout {fleet.name} {VERBS[event]}.",
        why=f"{why} Asked for by {fleet.requested_by}.",
        commands=tuple(
            f"poolwright fleet {verb} {fleet.name}" for verb in NEXT_FOR_FLEET.get(waits, ("show",))
        ),
        data=view,
    )
