"""Stores what a target's step found, and tells the fleet rollout in the same commit."""

from datetime import datetime, timedelta

from shared.domain.fleet.rollout import Ending, FleetRollout, FleetTarget, FleetUndo
from shared.domain.fleet.roster import FAILURES, Stage
from shared.domain.operation.outcomes import Wait
from shared.domain.problems import clip
from shared.engine.transaction import Transaction
from shared.fleet.job import Job, Paused, Result
from shared.fleet.soak import has_gates

MOST_VERSIONS = 5  # Remembered of a wave.


async def report(job: Job, result: Result, transaction: Transaction, fleet: FleetRollout) -> None:
    now, number = transaction.now, job.target.number
    stored = await transaction.find(FleetTarget, job.target.id)
    if stored is None or stored.etag != job.target.etag:
        return
    target = job.target.model_copy(deep=True)
    transaction.put(target)
    if fleet.make_room_for(target):
        transaction.put(fleet)
    if fleet.roster.stage(number) is not job.stage:  # Its soak was called off.
        target.due_at = None
        return
    is_undoing = job.stage is Stage.UNDOING and fleet.cancel is None
    if is_undoing and isinstance(result, Ending) and result.is_by_cancel:
        target.try_again(now)
        return
    was_paused, is_paused = number in fleet.paused_targets, isinstance(result, Paused)
    fleet.paused_targets = [n for n in fleet.paused_targets if n != number] + [number] * is_paused
    if not is_paused and fleet.told_of_pause == number:
        fleet.told_of_pause = None
    if isinstance(result, Ending):
        target.due_at = target.waiting_for = target.waiting_code = None
        if job.stage is Stage.UNDOING and fleet.undo:
            _end_undo(fleet, fleet.undo, target, result)
        else:
            _end(job, fleet, target, result)
    else:
        target.due_at = now + timedelta(seconds=result.seconds or 0)
        target.waiting_for = clip(result.reason) or None
        target.waiting_code = result.code if result.reason else None
        if not _is_news(fleet, target, result, now, was_paused=was_paused):
            return
    fleet.wake(now)
    transaction.put(fleet)


def _is_news(
    fleet: FleetRollout,
    target: FleetTarget,
    wait: Wait | Paused,
    now: datetime,
    *,
    was_paused: bool,
) -> bool:
    """Of several targets in the same trouble, one is told of at a time."""
    wave, is_paused = fleet.wave_of(target.number), isinstance(wait, Paused)
    if is_paused and fleet.told_of_pause not in fleet.paused_targets:
        fleet.told_of_pause, fleet.latest_trouble = target.number, _trouble(target, wait.reason)
        fleet.announce(now, "paused", f"A target of wave {wave.name} has paused ({wait.code}).")
        return True
    if target.reminded_at and not wave.has_been_stuck:
        wave.has_been_stuck, fleet.latest_trouble = True, _trouble(target, wait.reason)
        fleet.announce(
            now, "stuck", f"A target of wave {wave.name} makes no progress ({wait.code})."
        )
        return True
    return is_paused != was_paused


def _trouble(target: FleetTarget, text: object) -> str:
    cluster = target.cluster_id.rpartition("/")[2]
    return clip(f"Pool {target.pool} in cluster {cluster}: {text}", 500)


def _end(job: Job, fleet: FleetRollout, target: FleetTarget, ending: Ending) -> None:
    stage, wave = ending.stage, fleet.wave_of(target.number)
    # An earlier try changed it and then failed, perhaps at a gate.
    if was_changed := bool(stage is Stage.UNCHANGED and target.changed_at and target.written):
        stage = Stage.SUCCEEDED
    target.error = ending.error
    fleet.is_reversible |= bool(target.changed_at and not target.irreversible)
    if stage is Stage.SUCCEEDED and job.stage is not Stage.SOAKING:
        got = " with ".join(filter(None, (target.version, target.node_image_version)))
        wave.got = list(dict.fromkeys(filter(None, [*wave.got, got])))[:MOST_VERSIONS]
        if (wave.soak_seconds or was_changed) and not fleet.plan_only and has_gates(job):
            stage = Stage.BEFORE_SOAK
    if stage in FAILURES:
        fleet.latest_trouble = _trouble(target, ending.error)
    fleet.roster.set([target.number], stage)
    if fleet.undo and fleet.undo.order is not None and target.changed_at and not fleet.cancel:
        fleet.undo.order = list(dict.fromkeys([target.number, *fleet.undo.order]))


def _end_undo(fleet: FleetRollout, undo: FleetUndo, target: FleetTarget, ending: Ending) -> None:
    stage, code = ending.stage, ending.error and ending.error.code
    if ending.is_left_alone:
        stage = stage if stage is Stage.ROLLED_BACK else target.stage_before_undo
        undo.has_left_alone = True
    elif code:
        stage, undo.has_failed = Stage.FAILED, True
        fleet.latest_trouble = _trouble(target, ending.error)
    if code or target.is_error_of_undo:  # Why its change failed is still worth knowing.
        target.error, target.is_error_of_undo = ending.error, bool(code)
    fleet.roster.set([target.number], stage)
