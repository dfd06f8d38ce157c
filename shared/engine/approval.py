"""`secondApprover`: an operation that policies hold touches nothing until someone else agrees."""

from dataclasses import replace

from shared.domain.callers import Caller
from shared.domain.operation.document import Kind, Operation
from shared.domain.operation.outcomes import Status, Wait, WaitClock, WaitCode
from shared.domain.operation.request import with_reason
from shared.domain.pace import REMIND_EVERY
from shared.domain.problems import Rejected, conflict
from shared.engine.classify import classify
from shared.engine.policies import judged_as, policies_holding
from shared.engine.services import Services
from shared.engine.step import Step
from shared.engine.transaction import Transaction
from shared.engine.views import View
from shared.settings import Broken

WAITS_FOR_APPROVAL = "A policy has secondApprover, so it waits for another Operator to approve it."


def takes_approval(services: Services, kind: Kind, resource_id: str) -> bool:
    """While the policies cannot be read, it is the gates that stop the operation, and say why."""
    if isinstance(services.policies, Broken):
        return False
    return any(each.second_approver for each in policies_holding(services, kind, resource_id))


def lacks_approval(services: Services, operation: Operation) -> bool:
    is_approved = operation.controls.approved_by or (
        operation.fleet and operation.fleet.is_approved
    )
    # The one only restates another, and the other cleans up after one.
    if is_approved or operation.joined or operation.follows:
        return False
    return takes_approval(services, judged_as(operation), operation.resource_id)


def will_await_approval(services: Services, view: View, place: int) -> bool:
    """Of a queued operation. An update is judged only at its turn, so this is a forecast."""
    operation = view.queue[place]
    if lacks_approval(services, operation):
        return True
    if not lacks_approval(services, operation.model_copy(update={"disturbs": True})):
        return False
    before, after = (replace(view, queue=view.queue[:end]).shown for end in (place, place + 1))
    return bool(after and classify(view.provider, view.cluster, before, after))


def await_approval(step: Step) -> Wait | None:
    operation = step.operation
    if not lacks_approval(step.services, operation):
        return None
    if operation.waiting_code is not WaitCode.APPROVAL:
        operation.reminded_at = step.now
        operation.tell("approval", WAITS_FOR_APPROVAL)
    operation.remind(step.now, "stuck", WAITS_FOR_APPROVAL)
    seconds = REMIND_EVERY.total_seconds()
    return Wait(WAITS_FOR_APPROVAL, seconds=seconds, code=WaitCode.APPROVAL, clock=WaitClock.CHOSEN)


async def approve(
    transaction: Transaction, operation: Operation, caller: Caller, reason: str | None = None
) -> None:
    """Also one that is still queued, so that nobody need stay up for its turn."""
    is_waiting = operation.waiting_code is WaitCode.APPROVAL
    # Only at its turn can an update or a shrink tell whether it disturbs a pod.
    may_disturb = operation.status is Status.ACCEPTED and judged_as(operation) is Kind.UPDATE
    at_worst = operation.model_copy(update={"disturbs": True}) if may_disturb else operation
    if not (is_waiting or lacks_approval(transaction.services, at_worst)):
        raise conflict("The operation needs no approval, or has it already.")
    if _has_asked(caller, operation):
        raise own_approval(caller)
    operation.controls.approved_by = caller.name
    operation.note(transaction.now, "approved", with_reason(f"Approved by {caller.name}.", reason))
    if is_waiting:
        operation.unpause(transaction.now)
    operation.wake_if_running(transaction.now)
    transaction.put(operation)


def _has_asked(caller: Caller, operation: Operation) -> bool:
    if operation.requested_by_id is None:  # An older format has only the name.
        return caller.name == operation.requested_by
    fleet = operation.fleet
    return caller.id in (operation.requested_by_id, fleet and fleet.requester_id)


def own_approval(caller: Caller) -> Rejected:
    message = (
        f"{caller.name} asked for this change, so under a policy's secondApprover another "
        "Operator must approve it."
    )
    return Rejected(403, "SecondApproverRequired", message)
