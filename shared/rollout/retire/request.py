"""Accepting a retirement. Any `accept` can decide with `partial(retire, request=...)`."""

from shared.domain.goals import Apply
from shared.domain.model import Input
from shared.domain.operations import Kind, Operation
from shared.domain.rollout_settings import RolloutSettings
from shared.domain.rollout_state import RolloutState
from shared.engine import queues
from shared.engine.accept import Acceptance


class RetireRequest(Input):
    rollout: RolloutSettings | None = None


async def retire(acceptance: Acceptance, request: RetireRequest) -> Operation:
    acceptance.require_ours()
    acceptance.require_existing()
    acceptance.require_staying()
    acceptance.require_preconditions()
    earlier = acceptance.view.open(Kind.RETIRE)
    if earlier and earlier.rollout and not (earlier.controls.cancel or earlier.rollout.undo):
        return acceptance.repeating(earlier, request.rollout)
    acceptance.view.require_serving()
    acceptance.require_not_vanishing()
    acceptance.require_room()
    operation = acceptance.operation(Kind.RETIRE, Apply(), rollout=request.rollout)
    operation.rollout = RolloutState(settings=request.rollout or RolloutSettings())
    await queues.join(acceptance.transaction, acceptance.pool, operation)
    return operation
