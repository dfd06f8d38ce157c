"""Accepting a shrink. Any `accept` can decide with `partial(shrink, request=...)`."""

from shared.domain.edits import edited
from shared.domain.goals import Apply
from shared.domain.model import Json
from shared.domain.operations import Kind, Operation
from shared.domain.pools import Change, Size
from shared.domain.problems import field_error, reject_fields
from shared.domain.rollout_settings import RolloutSettings
from shared.domain.rollout_state import RolloutState, ShrinkState
from shared.domain.shrink import ShrinkRequest
from shared.engine import queues
from shared.engine.accept import Acceptance
from shared.engine.views import View
from shared.providers.protocol import Rules


async def shrink(acceptance: Acceptance, request: ShrinkRequest) -> Operation:
    """GET shows the lower count only once it is true.

    Otherwise a queued PUT could repeat it, and would scale down undrained if the shrink failed.
    """
    acceptance.require_ours()
    acceptance.require_existing()
    acceptance.require_staying()
    acceptance.view.require_serving()
    acceptance.require_not_vanishing()
    acceptance.require_preconditions()
    if first := _already_asked(acceptance.view, request):
        return acceptance.repeating(first, request.rollout)
    changes = changes_by(acceptance.view, request)
    acceptance.require_room()
    operation = acceptance.operation(Kind.SHRINK, Apply(), changes=changes, rollout=request.rollout)
    state = ShrinkState(count=request.count, named=request.instances or [])
    operation.rollout = RolloutState(settings=request.rollout or RolloutSettings(), shrink=state)
    await queues.join(acceptance.transaction, acceptance.pool, operation)
    return operation


def _already_asked(view: View, request: ShrinkRequest) -> Operation | None:
    """A second one would outlive a cancel of the first, and so defeat it."""
    last = next((each for each in reversed(view.queue) if not each.joined), None)
    state = last and last.rollout and not last.controls.cancel and last.rollout.shrink
    asked = request.count, sorted(request.instances or ())
    return last if state and (state.count, sorted(state.named)) == asked else None


def changes_by(view: View, request: ShrinkRequest) -> list[Change]:
    """To the pool that GET shows. Raises `Rejected` for a count that would be an increase."""
    rules, pool = view.provider.rules, view.shown
    assert pool
    size = rules.size_of(pool)
    if request.count is None:
        named = {id.lower() for id in request.instances or ()}
        return count_change(rules, pool, max(0, size.count - len(named)))
    # What an autoscaler has made of the count is only known when the shrink starts.
    if request.count > (most := size.bounds[1] if size.bounds else size.count):
        complaint = f"is above the pool's size of {most}; to grow the pool, PATCH it"
        reject_fields([field_error("count", complaint)])
    return count_change(rules, pool, min(request.count, size.count))


def count_change(rules: Rules, pool: Json, count: int) -> list[Change]:
    before = edited(pool, rules.resize(Size(count=rules.size_of(pool).count)))
    return rules.compare(before, edited(pool, rules.resize(Size(count=count))))
