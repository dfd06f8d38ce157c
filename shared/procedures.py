"""The table of procedures: what the step function runs for each kind of operation.

What moves pods is imported on first use, so that a plain write starts without it.
"""

from functools import partial
from typing import assert_never

from shared.domain.model import Json
from shared.domain.operation.document import Kind
from shared.domain.operation.outcomes import Outcome, succeeded
from shared.domain.pool.backend import Observed
from shared.domain.pool.disturbance import Disturbance
from shared.domain.pool.records import PoolRecord
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.procedures import Procedure, delete, write_and_watch_nodes
from shared.engine.step import Step


def procedure_of(access: KubernetesAccess, kind: Kind) -> Procedure:
    match kind:
        case (
            Kind.CREATE
            | Kind.UPDATE
            | Kind.UPGRADE
            | Kind.UPDATE_CLUSTER
            | Kind.UPGRADE_NODE_IMAGE
            | Kind.DELETE_MACHINES
            | Kind.ABORT
        ):
            return Procedure(partial(_write, access))
        case Kind.DELETE:
            return Procedure(partial(_delete, access), clean_up=partial(_after_delete, access))
        case Kind.REPLACE:
            from shared.rollout.replace import REPLACEMENT

            return REPLACEMENT.procedure(access)
        case Kind.ROLLBACK:
            return Procedure(
                lambda step: _rollback(access, step).run(step),
                lambda step, failure: _rollback(access, step).give_up(step, failure),
                lambda step: _rollback(access, step).clean_up(step),
            )
        case Kind.SHRINK | Kind.STOP | Kind.ROLLING_UPDATE:
            from shared.rollout.machines import MACHINES

            return MACHINES.procedure(access)
        case Kind.RETIRE:
            from shared.rollout.retire import RETIREMENT

            return RETIREMENT.procedure(access)
        case Kind.PRUNE:
            from shared.rollout.prune import PRUNE

            return PRUNE.procedure(access)
        case Kind.RELEASE:
            from shared.rollout.release import release

            return Procedure(partial(release, access), clean_up=partial(_restore, access))
        case Kind.ADOPT:
            from shared.rollout.adopt import adopt

            return Procedure(partial(adopt, access))
        case _:
            assert_never(kind)


def _rollback(access: KubernetesAccess, step: Step) -> Procedure:
    """Only its start can tell what it undoes: a retirement may end before it sees a cancel."""
    from shared.rollout.replace import REPLACEMENT
    from shared.rollout.retire import RETURN_TO_SERVICE

    state = step.operation.rollout
    ends_retirement = step.pool.is_retired or (state and state.move.ends_retirement)
    return (RETURN_TO_SERVICE if ends_retirement else REPLACEMENT).procedure(access)


async def _write(access: KubernetesAccess, step: Step) -> Outcome:
    if _was_dropped(step):
        from shared.rollout.release import restore_ahead_of_release

        if waiting := await restore_ahead_of_release(access, step):
            return waiting

    async def guard(live: Observed, after: Json, disturbance: Disturbance) -> Outcome | None:
        from shared.rollout.guard import guard

        return await guard(access, step, live, after, disturbance)

    return await write_and_watch_nodes(access, step, guard)


async def _delete(access: KubernetesAccess, step: Step) -> Outcome:
    if step.operation.rollout:
        from shared.rollout.delete import DELETION

        return await DELETION.procedure(access).run(step)
    if (step.pool.revisions or _was_dropped(step)) and not step.has_sent:
        from shared.rollout.drain.released import before_deleting
        from shared.rollout.run import Run

        await before_deleting(Run(step, access))
    return await delete(step)


async def _after_delete(access: KubernetesAccess, step: Step) -> Outcome:
    """An uncordon gives released pods back, but a retained revision stays cordoned."""
    restored, ending = await _restore(access, step), step.operation.ending
    if restored != succeeded() or not (step.operation.rollout and ending and ending.error):
        return restored
    from shared.rollout.delete import DELETION

    return await DELETION.procedure(access).clean_up(step)


async def _restore(access: KubernetesAccess, step: Step) -> Outcome:
    ending = step.operation.ending
    is_dropped = step.operation.controls.abandon  # Whatever has dropped it owes that now.
    # A DELETE that ends beside the queue has dropped nothing, and the rollout goes on.
    is_beside = step.operation.id not in step.record.queue
    if is_dropped or is_beside or not (ending and ending.error and _was_dropped(step)):
        return succeeded()
    from shared.rollout.release import restore

    return await restore(access, step)


def _was_dropped(step: Step) -> bool:
    return isinstance(step.record, PoolRecord) and step.record.has_loose_ends
