"""A step of a replacement or a rollback: take up the caller's orders, then run its phases."""

from collections.abc import Awaitable, Callable

from shared.domain.operations import Kind, Phase
from shared.domain.outcomes import GO_ON, LOST_REPLY, Finish, Outcome, Wait, canceled, succeeded
from shared.domain.pools import Size
from shared.rollout.replace import begin, finish, move
from shared.rollout.run import Run
from shared.rollout.sizes import INCREASE, apply_increase, resize


async def _begin(run: Run) -> Outcome | None:
    is_rollback = run.operation.kind is Kind.ROLLBACK
    return await (begin.begin_rollback(run) if is_rollback else begin.begin_replacement(run))


PHASES: dict[Phase, Callable[[Run], Awaitable[Outcome | None]]] = {
    Phase.PREFLIGHT: _begin,
    Phase.PROVISIONING: move.provision,
    Phase.AWAITING_NODES: move.await_nodes,
    Phase.DRAINING: move.drain_source,
    Phase.FINISHING: finish.finish,
    Phase.REMOVING: finish.remove_source,
}


async def step(run: Run) -> Outcome:
    operation, state = run.operation, run.state
    if (
        (why := operation.controls.cancel)
        and not state.undo
        and operation.phase is not Phase.REMOVING
    ):
        if operation.phase is Phase.PREFLIGHT:
            return finish.conclude(run, canceled(why))
        move.turn_back(run, canceled(why))
    increasing = await _increase(run)
    if operation.controls.paused:
        return run.paused(increasing)

    while True:
        # Two writes must not fight over the target's size.
        if increasing and operation.phase is not Phase.DRAINING and _receiving(run) == state.target:
            return increasing
        if outcome := await PHASES[operation.phase](run):
            return _sooner(outcome, increasing)
        if not await run.step.save():
            return GO_ON


async def give_up(run: Run, failure: Finish) -> Outcome:
    """Before the first cordon a failure is undone. After it, a person decides."""
    state, operation = run.state, run.operation
    if state.is_over:
        return failure
    if operation.phase is Phase.PREFLIGHT:
        return finish.conclude(run, failure)
    if state.has_cordoned or operation.kind is Kind.ROLLBACK:
        return run.pause(str(failure.error))
    if not state.undo:
        move.turn_back(run, failure)
        return GO_ON
    if operation.in_doubt(run.step.now):
        return LOST_REPLY
    run.edit_revision(run.target.number, size=None)
    finish.leave_to_prune(run, run.source)
    return finish.conclude(run)


def _receiving(run: Run) -> int:
    """The revision on which a new pod would land."""
    state = run.state
    if state.target and (state.has_cordoned or state.is_returning):
        return state.target
    return run.step.pool.active_revision.number


async def _increase(run: Run) -> Wait | None:
    record = run.step.pool
    revision = record.revision(_receiving(run))
    pool = record.target_of(revision) if revision else record.active

    async def apply(size: Size) -> Outcome:
        known = revision.size if revision else None
        if known is None and record.observed:
            known = run.rules.size_of(record.observed.body)
        size = (known or size).at_least(size)
        outcome = await resize(run, pool, size, slot=INCREASE, settle=True)
        if outcome == succeeded() and revision and revision.size:
            run.edit_revision(revision.number, size=size)  # A release restores this one.
        return outcome

    return await apply_increase(run, pool.name, apply)


def _sooner(outcome: Outcome, increasing: Wait | None) -> Outcome:
    """An increase is followed at its own pace, however long the rollout means to wait."""
    if increasing and isinstance(outcome, Wait) and outcome.seconds:
        return Wait(outcome.reason, outcome.progress, increasing.seconds, outcome.cause)
    return outcome
