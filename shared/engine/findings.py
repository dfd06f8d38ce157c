"""Findings in an operation: a blocker fails it, and a warning becomes an event."""

from collections.abc import Sequence
from contextlib import suppress

from shared.domain.operation.document import Kind
from shared.domain.operation.goals import Apply
from shared.domain.operation.outcomes import Finish, WaitCode, failed
from shared.domain.pool.nodes import Finding, first_few
from shared.domain.pool.records import PoolRecord
from shared.domain.problems import MAX_DETAILS, Problem, Rejected, clip
from shared.domain.rollout.consent import BLOCKED, split_accepted
from shared.engine.forecast import Forecasts
from shared.engine.step import Step
from shared.providers.errors import BackendError
from shared.providers.protocol import PoolChange

MAX_NOTED_WARNINGS = 10


def blocked(blockers: Sequence[Finding]) -> Finish:
    """An operation's size is bounded, so only `plan` is sure to list them all."""
    listed = first_few(blockers, MAX_DETAILS - 1)
    details = [Problem(code=b.code, message=clip(b.message), target=b.object) for b in listed]
    more = f" That is the first of {len(blockers)} blockers; see details." if blockers[1:] else ""
    message = clip(blockers[0].message + more)
    return failed(Problem(code=BLOCKED, message=message, details=details))


def note_warnings(step: Step, warnings: Sequence[Finding]) -> None:
    for warning in first_few(warnings, MAX_NOTED_WARNINGS):
        step.operation.warn(step.now, warning)


async def check_write(step: Step) -> Finish | None:
    """The provider's `Checks`, on the pool as it was last seen, so that it is not read again."""
    goal, record, provider = step.operation.goal, step.record, step.provider
    if not (isinstance(record, PoolRecord) and _is_starting(step)):
        return None
    before, accept = record.observed.body if record.observed else None, step.operation.accepted
    forecasts = Forecasts(
        provider, step.cluster, record.active.name, accept, is_undo=step.operation.is_undo
    )
    if before and step.operation.kind is Kind.UPGRADE_NODE_IMAGE:
        forecast = await forecasts.new_image(before)
        if forecast.blockers:
            return blocked(forecast.blockers)
        note_new(step, forecast.warnings)
    if not isinstance(goal, Apply) or (before is None and goal.create == "never"):
        return None
    goal = goal if before else goal.for_a_new_pool()
    try:
        after = provider.rules.lay_over(before, goal.edits, step.cluster)
    except Rejected:  # The write itself judges that, on the live pool.
        return None
    change = PoolChange(step.cluster, record.name, before, after, goal.edits, live=record.observed)
    forecast = await forecasts.write(before, after)
    blockers, accepted = split_accepted(accept, await provider.checks.blockers(change))
    if blockers := blockers + forecast.blockers:
        return blocked(blockers)
    note_new(step, accepted + await provider.checks.warnings(change) + forecast.warnings)
    return None


async def warn_of_delete(step: Step) -> None:
    """For one that has no preflight. Not even a pool that the cluster needs holds it back."""
    if step.operation.rollout or not _is_starting(step):
        return
    record = step.pool
    ours = {revision.name for revision in record.every_revision}
    with suppress(BackendError):
        pools = await step.provider.backend.list_pools(step.cluster)
        live = next((pool for pool in pools if pool.name.lower() == record.active.name), None)
        others = [pool for pool in pools if pool.name.lower() not in ours]
        if live and (why := step.provider.checks.why_not_removable(live, others)):
            note_new(step, [why])


def _is_starting(step: Step) -> bool:
    operation = step.operation
    has_waited = operation.setbacks or operation.waiting_code is WaitCode.BACKEND_BUSY
    return not (step.has_sent or has_waited or operation.controls.cancel)


def note_new(step: Step, warnings: Sequence[Finding]) -> None:
    noted = {event.message for event in step.operation.events}
    note_warnings(
        step, [warning for warning in warnings if clip(warning.as_warning()) not in noted]
    )
