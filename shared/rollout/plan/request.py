"""The plan of any request. The route, fleets, and both checks of `Poolwright-Plan` come here."""

from dataclasses import replace

from shared.domain.operation.document import Kind
from shared.domain.operation.request import Ask
from shared.domain.pool.edits import keeping_tags
from shared.domain.problems import Rejected, not_found, parse
from shared.domain.rollout.machines import RollingUpdate, ShrinkRequest
from shared.domain.rollout.plans import Plan
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.services import Services
from shared.engine.views import View
from shared.engine.writes import ActionRequest, read_write
from shared.providers.protocol import Action, Surface
from shared.rollout import requests
from shared.rollout.plan.actions import plan_action
from shared.rollout.plan.consequences import complete, plan_prune, plan_release
from shared.rollout.plan.removals import plan_delete, plan_retire, plan_shrink
from shared.rollout.plan.rollback import course_of
from shared.rollout.plan.rolling import plan_rolling_update
from shared.rollout.plan.writes import plan, plan_rollback, shown_changes, with_pending
from shared.rollout.requests import PruneRequest, RetireRequest
from shared.rollout.rollback import RollbackRequest

OUR_ACTIONS = ("shrink", "retire", "rollback", "prune", "release", "rollingUpdate")


def planned_actions(surface: Surface) -> list[str]:
    return [*OUR_ACTIONS, *_actions_of(surface)]


def _actions_of(surface: Surface) -> dict[str, Action]:
    return {action.name: action for action in surface.actions if action.kind is not Kind.ABORT}


async def plan_request(services: Services, access: KubernetesAccess, view: View, ask: Ask) -> Plan:
    """Against the pool as its open operations will leave it. Raises what its route would."""
    view = replace(view, foresees=True)
    if ask.verb != "DELETE" and not (ask.verb == "release" and view.open(Kind.RELEASE)):
        view.require_staying()
    if ask.verb == "shrink":
        return await _plan_shrink(services, access, view, ask)
    return complete(await _plan(services, access, view, ask), view, ask)


async def _plan(services: Services, access: KubernetesAccess, view: View, ask: Ask) -> Plan:
    body, accept = ask.body, ask.accept
    if ask.verb in ("PUT", "PATCH"):
        if ask.verb == "PATCH" and view.shown is None:
            raise not_found(view.resource_id)
        view.require_serving()
        body = keeping_tags(view.shown, body) if ask.keeps_tags else body
        proposal, joined = read_write(view, body, merge=ask.verb == "PATCH")
        return await plan(services, access, view, proposal, joined, accept)
    if view.shown is None and not view.pool.revisions:
        raise not_found(view.resource_id)
    match ask.verb:
        case "DELETE":
            rollout = parse(ActionRequest, body).rollout
            return await plan_delete(services, access, view, rollout, accept)
        case "rollback":
            back = parse(RollbackRequest, body)
            planned = await plan_rollback(services, access, view, back, accept)
            if planned.action != "None":
                target = course_of(view, back.revision).target or view.pool.active_revision
                planned.revision = target.number
            return planned
        case "prune":
            return with_pending(plan_prune(view, parse(PruneRequest, body)), view)
        case "release":
            return with_pending(plan_release(view), view)
        case "retire":
            rollout = parse(RetireRequest, body).rollout
            _require_serving(view, is_repeat=view.open(Kind.RETIRE) is not None)
            return await plan_retire(services, access, view, rollout, accept)
        case "rollingUpdate":
            request = parse(RollingUpdate, body)
            _require_serving(view)
            await requests.require_rollable(access, view, request)
            return await plan_rolling_update(services, access, view, request, accept)
    if (action := _actions_of(view.provider.surface).get(ask.verb)) is None:
        message = f"{view.provider.surface.title} has no action {ask.verb} that can be planned."
        raise Rejected(400, "OperationNotSupported", message)
    _require_serving(view)
    return await plan_action(services, access, view, action, body, accept)


async def _plan_shrink(services: Services, access: KubernetesAccess, view: View, ask: Ask) -> Plan:
    request = parse(ShrinkRequest, ask.body)
    _require_serving(view)
    await requests.require_instances(access, view, request.instances)
    # Asking again joins the first, so that one does not count as having run.
    first = requests.already_asked(view, request)
    before = replace(view, queue=[each for each in view.queue if each is not first])
    planned = await plan_shrink(services, access, before, request, ask.accept)
    if before.queue:  # The preflight has looked at the machines of today.
        planned.changes = shown_changes(requests.changes_by(before, request))
    return complete(with_pending(planned, view, [first] if first else ()), before, ask)


def _require_serving(view: View, *, is_repeat: bool = False) -> None:
    if view.shown is None:
        raise not_found(view.resource_id)
    if not is_repeat:
        view.require_serving()
