"""What one of a provider's own actions would do, found without changing anything."""

from collections.abc import Sequence

from shared.domain.model import Json
from shared.domain.operation.document import Kind
from shared.domain.operation.goals import Act
from shared.domain.problems import parse
from shared.domain.rollout.plans import Plan
from shared.domain.rollout.settings import RolloutSettings
from shared.engine.classify import classify
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.services import Services
from shared.engine.views import View
from shared.engine.writes import ActionRequest, already_replacing, as_patch, propose
from shared.providers.protocol import Action
from shared.rollout.plan.survey import Survey
from shared.rollout.plan.writes import look_at_pods, plan, with_gates, with_pending


async def plan_action(
    services: Services,
    access: KubernetesAccess,
    view: View,
    action: Action,
    body: Json,
    accept: Sequence[str] = (),
) -> Plan:
    rollout = parse(ActionRequest, body).rollout if action.as_replacement else None
    if (patch := await as_patch(view, action, rollout)) is not None:
        if first := already_replacing(view):
            return with_pending(Plan(action="None", changes=[]), view, [first])
        return await plan(services, access, view, propose(view, patch, merge=True), (), accept)
    arguments = parse(action.body, body).model_dump(mode="json") if action.body else {}
    named, pool = action.machines(arguments), view.shown
    assert pool
    planned = Plan(action="Shrink" if named else "Upgrade", changes=[], instances=named or None)
    settings = (rollout or RolloutSettings()).accepting(accept)
    survey = Survey(services, view.cluster, view.pool, settings, is_plan=True)
    disturbance = classify(view.provider, view.cluster, pool, Act(action=action.name))
    _, kind = await look_at_pods(planned, access, view, survey, pool, disturbance, named=named)
    if action.kind is Kind.UPGRADE_NODE_IMAGE:
        planned.add_forecast(await survey.forecasts(view.pool.active.name).new_image(pool))
    if rollout and rollout.window:
        planned.next_opening = rollout.window.next_opening(services.clock())
    return with_pending(await with_gates(planned, services, view, kind, rollout), view)
