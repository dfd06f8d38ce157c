"""A fleet rollout's own step. It asks no backend anything, so no cluster can hold it up.

It takes no lease either: all that it decides is one commit, under the etag that it read. Read on in
this order:

    domain/fleet/schedule.py  which targets go next, in pure code
    target.py                 a target's step, which reports its end here
    job.py                    how a target becomes an operation, exactly once
    change.py, undo.py        which operation that is
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from shared.domain.callers import SignIn
from shared.domain.documents import Document
from shared.domain.fleet.advice import AdviceRefresh
from shared.domain.fleet.inventory import InventoryRefresh
from shared.domain.fleet.rollout import (
    PAUSES,
    FleetOrder,
    FleetRollout,
    FleetTarget,
    FleetUndo,
    TargetPage,
)
from shared.domain.fleet.roster import HOLD_A_PLACE, Stage
from shared.domain.fleet.schedule import Schedule
from shared.domain.fleet.view import sums_of
from shared.domain.notifications import Happening
from shared.domain.operation.document import Kind, Operation, OperationKey
from shared.domain.operation.outcomes import GO_ON, Finish, Outcome, Status, Wait, WaitCode
from shared.domain.pace import REMIND_EVERY
from shared.domain.pool.records import PoolRecord, RevisionState
from shared.domain.rollout.settings import RolloutSettings
from shared.engine.catalog import Catalog
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.queues import restore_prunes
from shared.engine.services import Services
from shared.engine.transaction import Transaction, read_latest, transact
from shared.fleet.advice import take_advice_step
from shared.fleet.documents import Gone, change_fleet
from shared.fleet.inventory import take_refresh_step
from shared.fleet.target import take_target_step
from shared.store.protocol import MAX_BATCH, Conflict

HAPPENINGS: dict[WaitCode, Happening] = {WaitCode.FAILURE: "paused", WaitCode.APPROVAL: "approval"}
RETENTIONS_PER_STEP = 50
NOT_WORTH_AN_EVENT = (WaitCode.WORKER, WaitCode.TARGETS, WaitCode.PAUSED)


async def take_step(
    services: Services,
    catalog: Catalog,
    kubernetes: KubernetesAccess,
    sign_in: Callable[[], SignIn],
    key: OperationKey,
) -> None:
    """What the step function runs for each document that spans clusters."""
    match key.id:
        case InventoryRefresh.ID:
            await take_refresh_step(services, catalog)
        case AdviceRefresh.ID:
            await take_advice_step(services, catalog, kubernetes)
        case FleetRollout.ID:
            await take_fleet_step(services, key.partition)
        case _:
            await take_target_step(services, catalog, kubernetes, sign_in, key)


async def take_fleet_step(services: Services, partition: str) -> None:
    fleet = await services.store.read(FleetRollout, partition, FleetRollout.ID)
    if fleet is None or not fleet.is_due(services.clock()):
        return
    if fleet.is_deleted:
        await remove(services, fleet)
        return
    started = None
    if (first := fleet.retentions_started) is not None:
        started = range(first, await start_retentions(services, fleet, first))
    with suppress(Gone):
        await change_fleet(services, fleet, partial(_decide, started))


async def _decide(started: range | None, transaction: Transaction, fleet: FleetRollout) -> None:
    now = transaction.now
    if fleet.status.is_terminal:
        return
    if fleet.status is Status.ACCEPTED:
        fleet.status = Status.IN_PROGRESS
        fleet.announce(now, "started", "Started.")
    if started is not None and fleet.retentions_started == started.start:
        fleet.retentions_started = started.stop
    if fleet.undo and fleet.undo.order is None:
        await _order_undo(transaction, fleet, fleet.undo)
    schedule = Schedule(fleet, now)
    outcome = _after_retentions(fleet, schedule.decide())
    for number, was in schedule.woken.items():
        transaction.put(await _woken(transaction, fleet, number, was))
    if isinstance(outcome, Finish):
        fleet.has_blockers = fleet.plan_only and await _has_blockers(transaction, fleet)
        fleet.finish(now, outcome)
    else:
        _come_back_later(fleet, now, outcome)
    transaction.put(fleet)


async def _has_blockers(transaction: Transaction, fleet: FleetRollout) -> bool:
    order = await transaction.get(FleetOrder, FleetOrder.ID)
    targets = await transaction.services.store.all(FleetTarget, fleet.partition)
    return sums_of(fleet, order.body, {t.number: t.plan for t in targets if t.plan}).blockers > 0


async def _order_undo(transaction: Transaction, fleet: FleetRollout, undo: FleetUndo) -> None:
    """One that is still running joins when it ends."""
    targets = await transaction.services.store.all(FleetTarget, fleet.partition)
    for target in targets:  # An older format has not done so.
        fleet.make_room_for(target)
    changed = [
        (target.changed_at, target.number)
        for target in targets
        if target.changed_at
        and fleet.roster.stage(target.number) not in (*HOLD_A_PLACE, Stage.ROLLED_BACK)
    ]
    undo.order = [number for _, number in sorted(changed, reverse=True)]


def _after_retentions(fleet: FleetRollout, outcome: Outcome) -> Outcome:
    if not (isinstance(outcome, Finish) and fleet.retain_until_end):
        fleet.retentions_started = None
        return outcome
    fleet.retentions_started = fleet.retentions_started or 0
    return GO_ON if fleet.retentions_started < fleet.roster.size else outcome


async def _woken(
    transaction: Transaction, fleet: FleetRollout, number: int, was: Stage
) -> FleetTarget:
    id, stage = FleetTarget.id_of(number), fleet.roster.stage(number)
    target = await transaction.find(FleetTarget, id)
    target = target or FleetTarget(id=id, partition=fleet.partition, number=number)
    target.due_at = transaction.now
    if stage is was:  # Only to see a cancel.
        return target
    if stage is not Stage.STOPPING:
        target.try_again(transaction.now)
    if stage is Stage.RUNNING:
        target.error = None
    if stage is Stage.SOAKING and target.judged:
        target.judged.gates.records = {}
    if stage is Stage.UNDOING:
        target.stage_before_undo = was
    return target


def _come_back_later(fleet: FleetRollout, now: datetime, wait: Wait) -> None:
    """With no time set, a target's end or a caller's order is what wakes it."""
    is_news = (wait.code, wait.reason) != (fleet.waiting_code, fleet.waiting_for)
    fleet.waiting_code, fleet.waiting_for = wait.code, wait.reason
    if is_news and wait.code in HAPPENINGS:
        fleet.announce(now, HAPPENINGS[wait.code], wait.reason)
    elif is_news and wait.code not in NOT_WORTH_AN_EVENT:
        fleet.note(now, "waiting", wait.reason)
    fleet.due_at = None if wait.seconds is None else now + timedelta(seconds=wait.seconds)
    if wait.code not in (*PAUSES, WaitCode.TARGET_PAUSED):
        fleet.reminded_at = None
        return
    fleet.reminded_at = fleet.reminded_at or now
    fleet.remind(now, "stuck", wait.reason)
    fleet.due_at = fleet.reminded_at + REMIND_EVERY


async def remove(services: Services, fleet: FleetRollout) -> None:
    """Its own document goes last, and stays due until then."""
    store, parts = services.store, list[Document]()
    for kind in (FleetTarget, TargetPage, FleetOrder):
        parts += await store.all(kind, fleet.partition)
    with suppress(Conflict):
        for start in range(0, len(parts), MAX_BATCH - 1):
            # Under its etag, so that a slow worker removes nothing of a later one of this name.
            await store.commit([fleet], parts[start : start + MAX_BATCH - 1])
        await store.commit([], [fleet])


async def start_retentions(services: Services, fleet: FleetRollout, first: int) -> int:
    """With `retainUntilEnd` no target schedules its prune, so this does, from that number on.

    Returns the number to go on from. Safe to repeat.
    """
    store, last = services.store, min(first + RETENTIONS_PER_STEP, fleet.roster.size)
    order = await store.read(FleetOrder, fleet.partition, FleetOrder.ID)
    seconds = RolloutSettings.model_validate((order and order.rollout) or {}).retain_seconds
    if seconds is None:
        return fleet.roster.size

    async def start(number: int) -> None:
        target = await store.read(FleetTarget, fleet.partition, FleetTarget.id_of(number))
        if target and target.held_revisions:
            partition = target.cluster_id.lower()
            record = await read_latest(
                services, PoolRecord, partition, PoolRecord.id_of(target.pool)
            )
            change = partial(_schedule, fleet, target, timedelta(seconds=seconds))
            await transact(services, partition, change, [record] if record else [])

    await asyncio.gather(*map(start, range(first, last)))
    return last


async def _schedule(
    fleet: FleetRollout, target: FleetTarget, retention: timedelta, transaction: Transaction
) -> None:
    if (record := await transaction.find(PoolRecord, PoolRecord.id_of(target.pool))) is None:
        return
    for revision in filter(None, map(record.revision, target.held_revisions)):
        if revision.state is RevisionState.RETAINED and not revision.prune_at:
            revision.prune_at = transaction.now + retention
            transaction.put(record)
    # The target's operation may be older than any that is still stored.
    by = Operation(
        id=target.operation or fleet.name,
        partition=record.partition,
        kind=Kind.REPLACE,
        cluster_id=target.cluster_id,
        resource_id=target.resource_id,
        pool=target.pool.lower(),
        requested_by=fleet.requested_by,
        correlation_id=fleet.correlation_id,
        start_time=transaction.now,
    )
    await restore_prunes(transaction, record, by)
