"""A target's step: start its operation, follow it, and report its end to the fleet rollout.

Each target is due by itself, so a cluster that hangs holds up no other. Its operation wakes it
when it pauses or ends. A step that finds the target changed under it stores nothing: whatever
changed it has made it due again.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

from shared.domain.callers import SignIn
from shared.domain.documents import NewerFormat
from shared.domain.fleet.rollout import (
    IDS_PER_PAGE,
    Ending,
    FleetOrder,
    FleetRollout,
    FleetTarget,
    Judged,
    TargetPage,
    TargetStart,
)
from shared.domain.fleet.roster import HOLD_A_PLACE, Stage
from shared.domain.gate.readings import GateState
from shared.domain.operation.document import Kind, Operation, OperationKey
from shared.domain.operation.outcomes import GO_ON, Status, Wait, WaitCode
from shared.domain.pace import DEADLINE, REMIND_EVERY, STUCK_AFTER
from shared.domain.pool.edits import key_by_key, value_at
from shared.domain.pool.records import PoolRecord
from shared.domain.problems import Problem, Rejected, clip
from shared.domain.rollout.plans import PLAN_OUTDATED
from shared.engine import controls
from shared.engine.catalog import Catalog
from shared.engine.clocks import DEADLINE_EXCEEDED
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.logs import fault_reason, log
from shared.engine.policies import judged_as
from shared.engine.services import Services, cluster_of
from shared.engine.transaction import read_latest
from shared.fleet.documents import Gone, change_fleet
from shared.fleet.held import choose_as_shown
from shared.fleet.job import (
    Job,
    Later,
    Paused,
    Result,
    earlier_start,
    ending_of,
    require_present,
    settle,
    start,
)
from shared.fleet.plan import plan_target, unplanned
from shared.fleet.report import report
from shared.fleet.soak import read_gates
from shared.fleet.undo import choose_undo
from shared.providers.errors import BackendError, Paced, Throttled
from shared.providers.pacer import spending_for
from shared.providers.protocol import size_edits
from shared.providers.sharing import Purpose, Spender, account
from shared.store.protocol import Conflict, StoreUnavailable

PLAN_DEADLINE = timedelta(minutes=2)  # Someone is waiting for a plan.
ASLEEP = Wait("", seconds=REMIND_EVERY.total_seconds())  # In case a wake-up is lost.


async def take_target_step(
    services: Services,
    catalog: Catalog,
    kubernetes: KubernetesAccess,
    sign_in: Callable[[], SignIn],
    key: OperationKey,
) -> None:
    store = services.store
    target = await store.read(FleetTarget, key.partition, key.id)
    if target is None or not target.is_due(services.clock()):
        return
    fleet = await store.read(FleetRollout, key.partition, FleetRollout.ID)
    order = await store.read(FleetOrder, key.partition, FleetOrder.ID)
    if fleet is None or order is None or fleet.is_deleted:
        return
    if (stage := fleet.roster.stage(target.number)) not in (*HOLD_A_PLACE, Stage.SOAKING):
        target.due_at = None
        with suppress(Conflict):
            await store.commit([target])
        return
    if not target.resource_id:
        if not (
            page := await store.read(TargetPage, key.partition, TargetPage.id_of(target.number))
        ):
            return
        target.resource_id = page.ids[target.number % IDS_PER_PAGE]
        target.digest = page.digests[target.number % IDS_PER_PAGE] if page.digests else None
    job = Job(services, catalog, kubernetes, sign_in, fleet, order, target, stage)
    has_waited = target.waiting_code is WaitCode.BACKEND_THROTTLED
    with spending_for(Spender(Purpose.STEP, (account(job.cluster.key),), has_waited)):
        result = await _run(job)
    with suppress(Gone):
        await change_fleet(services, fleet, partial(report, job, result))


async def _run(job: Job) -> Result:
    """An error becomes a wait, which has a deadline."""
    target, pace = job.target, job.services.pace
    try:
        if job.stage is Stage.SOAKING:
            return await read_gates(job)
        return await (_plan(job) if job.fleet.plan_only else _carry_out(job))
    except Paced as error:  # Our own budget is no fault of the cluster's, so it has no deadline.
        target.since = job.now
        seconds = error.retry_after or pace.poll_seconds
        return Wait(error.problem.message, seconds=seconds, code=WaitCode.BACKEND_THROTTLED)
    except BackendError as error:
        is_throttled = isinstance(error, Throttled)
        code = WaitCode.BACKEND_THROTTLED if is_throttled else WaitCode.BACKEND_UNAVAILABLE
        reason, least = str(error), error.retry_after or 0
    except Later as later:
        code, reason, least = WaitCode.QUEUED, str(later), 0
    except (Conflict, StoreUnavailable):
        raise
    except NewerFormat as error:
        code, reason, least = WaitCode.FAULT, str(error), 0
    except Exception as error:
        reason = fault_reason(error, **job.fleet.about, target=target.resource_id)
        code, least = WaitCode.FAULT, 0
    target.setbacks += 1
    seconds = max(least, pace.back_off_seconds(target.setbacks, job.services.random))
    return await _timed(job, Wait(reason, seconds=seconds, code=code))


async def _timed(job: Job, wait: Wait) -> Result:
    target, plans = job.target, job.fleet.plan_only
    waited = job.now - (target.since or job.now)
    if waited >= (PLAN_DEADLINE if plans else DEADLINE) and job.stage is not Stage.SOAKING:
        problem = Problem(code=DEADLINE_EXCEEDED, message=clip(f"It did not start. {wait.reason}"))
        ending = Ending(stage=Stage.FAILED, error=problem)
        if plans:
            return unplanned(job, ending)
        if (await settle(job, ending)).ending:
            return GO_ON
    if waited >= STUCK_AFTER and target.is_reminder_due(job.now):
        target.reminded_at = job.now
        log("stuck", wait.reason, logging.WARNING, **job.fleet.about, target=target.resource_id)
    return wait


async def _plan(job: Job) -> Result:
    return Ending(stage=Stage.CANCELED) if job.stage is Stage.STOPPING else await plan_target(job)


async def _carry_out(job: Job) -> Result:
    target, is_undo = job.target, job.stage is Stage.UNDOING
    is_stopping = job.stage is Stage.STOPPING or (is_undo and job.fleet.cancel is not None)
    if not target.is_begun:
        begun = await earlier_start(job)
        if begun is None and is_stopping and not (is_undo and target.is_half_undone):
            stage = target.stage_before_undo if is_undo else Stage.CANCELED
            begun = await settle(job, Ending(stage=stage, is_by_cancel=True))
        begun = begun or await _start(job, is_stopping=is_stopping)
        if begun.ending:
            return begun.ending
        _take_up(target, begun)
    operation = await read_latest(job.services, Operation, job.cluster.key, target.operation or "")
    if operation is None:
        message = "Its operation is no longer stored, so how it ended is unknown."
        target.changed_at = job.now
        if not is_undo:  # It may have changed the pool, and a rollback must not pass that over.
            target.has_succeeded = True
            target.irreversible = "What its operation replaced is no longer stored."
        return Ending(stage=Stage.FAILED, error=Problem(code="OperationGone", message=message))
    if operation.status.is_terminal:
        return await (_undone(job, operation) if is_undo else _changed(job, operation))
    if is_stopping and _may_cancel(job, operation) and await _cancel(job, operation):
        return ASLEEP
    if operation.needs_a_person:
        return Paused(operation.waiting_code or WaitCode.PAUSED, operation.waiting_for or "Paused.")
    if operation.progress_at and job.now - operation.progress_at >= STUCK_AFTER:
        target.reminded_at = job.now  # The operation raises the alert itself.
        code = operation.waiting_code or WaitCode.WORKER
        return replace(ASLEEP, reason=operation.waiting_for or "", code=code)
    return ASLEEP


async def _start(job: Job, *, is_stopping: bool) -> TargetStart:
    try:
        return await start(job, choose_undo if job.stage is Stage.UNDOING else choose_as_shown)
    except (Later, BackendError) as why:
        if not is_stopping or isinstance(why, Paced):
            raise
        message = clip(f"Its pods have gone back; roll back again for whatever is left. {why}")
        error = Problem(code="Canceled", message=message)
        return await settle(job, Ending(stage=Stage.FAILED, error=error, is_by_cancel=True))


def _take_up(target: FleetTarget, begun: TargetStart) -> None:
    target.operation, target.is_begun, target.has_more = begun.operation, True, begun.has_more
    target.kept = begun.kept
    target.written = key_by_key([*target.written, *begun.written])
    target.irreversible = target.irreversible or begun.irreversible


def _may_cancel(job: Job, operation: Operation) -> bool:
    """The write that follows a rollback puts back what others had set. A resize may drain."""
    if operation.controls.cancel:
        return False
    rules = job.services.provider_of(job.cluster).rules
    resizes = any(not edit.restated for edit in size_edits(rules, operation.edits))
    is_last_write = (
        job.target.is_half_undone and operation.is_undo and operation.kind is Kind.UPDATE
    )
    return resizes or not is_last_write


async def _cancel(job: Job, operation: Operation) -> bool:
    fleet = job.fleet
    caller = replace(fleet.actor.without_grants, name=f"fleet rollout {fleet.name}")
    cancel = partial(
        controls.cancel, reason=fleet.cancel or (fleet.undo.error.message if fleet.undo else None)
    )
    with suppress(Rejected):  # It has ended, or cannot be stopped, and is then waited for.
        await controls.give(job.services, operation.key, cancel, caller)
        return True
    return False


async def _changed(job: Job, operation: Operation) -> Result:
    target = job.target
    if operation.error and operation.error.code == PLAN_OUTDATED:  # It has touched nothing.
        return await _gone_meanwhile(job) or Ending(stage=Stage.FAILED, error=operation.error)
    target.changed_at, target.digest, target.is_half_undone = operation.end_time, None, False
    if not (operation.rollout and operation.rollout.undo):  # Which has put all back itself.
        target.written = key_by_key([*target.written, *operation.replaced])
    record = await job.services.store.read(
        PoolRecord, job.cluster.key, PoolRecord.id_of(target.pool)
    )
    if operation.status is not Status.SUCCEEDED:
        if job.stage is Stage.RUNNING and (gone := await _gone_meanwhile(job)):
            return gone
        if record:  # A change in place stays, and a retry must then judge it.
            _note_judged(target, operation, record)
        stopped = Stage.CANCELED if job.stage is Stage.STOPPING else Stage.CANCELED_ALONE
        stage = Stage.FAILED if operation.status is Status.FAILED else stopped
        return Ending(stage=stage, error=operation.error)
    target.has_succeeded = True
    move = operation.rollout.move if operation.rollout and operation.kind is Kind.REPLACE else None
    if move and move.source and move.target:
        target.revisions = move.source, move.target
        target.held_revisions += [move.source] if job.fleet.retain_until_end else []
    if record:
        _note_judged(target, operation, record)
        _note_result(job, record)
    return _next_try(job) if target.has_more else Ending(stage=Stage.SUCCEEDED)


async def _gone_meanwhile(job: Job) -> Ending | None:
    """A DELETE or a retirement ends the target's operation, which is no failure of the change."""
    try:
        cluster = cluster_of(await job.catalog.cluster(job.cluster))
        reading = await job.catalog.read_pool(cluster, job.target.pool, force=True)
        view = await job.catalog.view(cluster, reading.record)
        if view.shown or not reading.failure:
            require_present(view)
    except Rejected as refusal:
        return ending_of(refusal) if refusal.status == 404 else None
    except BackendError:
        return None
    return None


def _note_judged(target: FleetTarget, operation: Operation, record: PoolRecord) -> None:
    active = record.active.name
    left = record.revision(target.revisions[0]) if target.revisions else None
    target.judged = Judged(
        kind=judged_as(operation),
        source=left.name if left else active,
        target=active,
        gates=GateState(batch=max(1, operation.gates.batch)),
    )


def _note_result(job: Job, record: PoolRecord) -> None:
    target = job.target
    if record.observed:
        body, rules = record.observed.body, job.services.provider_of(job.cluster).rules
        running = body["properties"].get("currentOrchestratorVersion")
        target.version = running or rules.version_of(body)
        target.node_image_version = body["properties"].get("nodeImageVersion")
        for each in target.written:
            if each.after is None and not each.is_key:  # The backend may have chosen a value.
                each.after = value_at(body, each.path)


async def _undone(job: Job, operation: Operation) -> Result:
    target, error = job.target, operation.error
    if operation.kind is Kind.ROLLBACK and error and error.code == "RevisionGone":
        target.revisions = None  # The prune was quicker, so the values are written back.
        return _next_try(job)
    if error:
        return await _gone_meanwhile(job) or Ending(stage=Stage.FAILED, error=error)
    target.has_succeeded = True  # There was something to undo, however the change had ended.
    target.is_half_undone = target.has_more
    if target.has_more:
        return _next_try(job)
    return Ending(stage=Stage.ROLLED_BACK, error=target.kept, is_left_alone=bool(target.kept))


def _next_try(job: Job) -> Wait:
    job.target.try_again(job.now)
    return GO_ON
