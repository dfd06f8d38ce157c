"""The step function. Every trigger ends here, and may do so late, twice or not at all.

A step claims the operation, runs its procedure, and saves the outcome: `Wait` or `Finish`.
Read on in this order:

    step.py              the lease, and saving while callers cancel, pause and resume
    ../procedures.py     which procedure each kind of operation gets
    procedures.py        what each kind of operation asks of the backend
    converge.py          one backend pool: look, save the intent, send
    next_move.py         whether to send, wait or finish: pure, in domain/operation/
    clocks.py            how long each wait may last
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from shared.domain.documents import NewerFormat
from shared.domain.notifications import Notification
from shared.domain.operation.document import Operation, OperationKey
from shared.domain.operation.outcomes import (
    LOST_REPLY,
    Ending,
    Finish,
    Outcome,
    Status,
    Wait,
    WaitCode,
    canceled,
    failed,
)
from shared.domain.pool.records import lost_revisions
from shared.engine.announce import announce
from shared.engine.clocks import timed
from shared.engine.deliver import deliver
from shared.engine.fleet_link import wake_target
from shared.engine.logs import fault_reason
from shared.engine.procedures import Procedure, Procedures
from shared.engine.services import Services
from shared.engine.setbacks import setback
from shared.engine.step import LeaseLost, Step
from shared.providers.errors import BackendError
from shared.providers.pacer import spending_for
from shared.providers.sharing import Purpose, Spender, account
from shared.store.protocol import Conflict, StoreUnavailable

# After these, what is in memory may not match the store. The lease runs out, and a step restarts.
CANNOT_SAVE = (LeaseLost, Conflict, StoreUnavailable, NewerFormat)


# Takes the step of a document that spans clusters: see ../fleet/step.py.
FleetStep = Callable[[OperationKey], Awaitable[None]]


async def advance(
    services: Services, procedures: Procedures, key: OperationKey, fleets: FleetStep | None = None
) -> None:
    if key.id.startswith(Notification.PREFIX):
        await deliver(services, key)
        return
    if fleets and key.spans_clusters:
        await fleets(key)
        return
    operation = await services.store.read(Operation, key.partition, key.id)
    if operation is None or not operation.is_due(services.clock()):
        return
    if operation.status.is_terminal:
        await announce(services, operation)
    elif step := await Step.claim(services, operation):
        has_waited = operation.waiting_code is WaitCode.BACKEND_THROTTLED
        spender = Spender(Purpose.STEP, (account(operation.partition),), has_waited)
        with suppress(LeaseLost), spending_for(spender):
            await step.release(await _decide(step, procedures(operation.kind)))
            if operation.needs_a_person or step.is_resumed:
                await wake_target(services, operation)


async def _decide(step: Step, procedure: Procedure) -> Outcome:
    """Once an ending is decided it is stored, so that no later step does the work again."""
    operation = step.operation
    if operation.controls.abandon and not operation.ending:
        operation.ending = Ending.of(canceled(operation.controls.cancel or "Canceled."))
    if operation.ending:
        outcome: Outcome = operation.ending.finish
    else:
        outcome = await _run(step, partial(_unless_lost, procedure.run))
        if isinstance(outcome, Finish) and outcome.status is Status.FAILED and not operation.ending:
            outcome = await procedure.give_up(step, outcome)
        if isinstance(outcome, Wait):
            return outcome
        operation.ending = Ending.of(outcome)
        operation.progress_at, operation.waiting_since = step.now, None
    if isinstance(cleaning := await _run(step, procedure.clean_up), Wait):
        return cleaning
    if cleaning.error:
        operation.note(step.now, "note", f"The pool could not be put back: {cleaning.error}")
    # The next operation must not start while a write could still land.
    return LOST_REPLY if step.in_doubt else outcome


async def _unless_lost(run: Callable[[Step], Awaitable[Outcome]], step: Step) -> Outcome:
    if step.operation.may_be_lost and not step.operation.controls.cancel:
        pools = await step.provider.backend.list_pools(step.cluster)
        if not step.pool.revisions and (problem := lost_revisions(pools, step.pool.name)):
            return failed(problem)
        step.operation.may_be_lost = False
    return await run(step)


async def _run(step: Step, work: Callable[[Step], Awaitable[Outcome]]) -> Outcome:
    outcome = await _without_errors(step, work)
    return timed(step, outcome) if isinstance(outcome, Wait) else outcome


async def _without_errors(step: Step, work: Callable[[Step], Awaitable[Outcome]]) -> Outcome:
    """An error becomes an outcome too, so that the operation says what is wrong."""
    try:
        return await work(step)
    except BackendError as error:
        return setback(step, error)
    except CANNOT_SAVE:
        raise
    except Exception as error:
        reason = fault_reason(error, **step.operation.about)
        return Wait(reason, seconds=step.back_off(), code=WaitCode.FAULT)
