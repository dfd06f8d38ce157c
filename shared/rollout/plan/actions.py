"""What one of a provider's own actions would do, found without changing anything."""

from collections.abc import Sequence

from shared.domain.model import Json
from shared.domain.operation.document import Kind
from shared.domain.pool.nodes import Finding
from shared.domain.problems import parse
from shared.domain.rollout.plans import Plan
from shared.domain.rollout.settings import RolloutSettings
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.services import Services
from shared.engine.views import View
from shared.providers.protocol import Action
from shared.rollout.plan.writes import with_gates, with_pending


async def plan_action(
    services: Services,
    access: KubernetesAccess,
    view: View,
    action: Action,
    body: Json,
    accept: Sequence[str] = (),
) -> Plan:
    stated = body.get("rollout")
    rollout = None if stated is None else parse(RolloutSettings, stated, "rollout")
    planned = Plan(action="Upgrade", changes=[])
    if action.kind is Kind.DELETE_MACHINES and action.body:
        planned.action = "Shrink"
        planned.instances = parse(action.body, body).model_dump()["machineNames"]
    message = "This plan has not looked at the pool's pods and budgets: the backend does the work."
    about = f"Pool {view.record.name}"
    planned.warnings = [Finding(code="WorkloadsNotChecked", object=about, message=message)]
    return with_pending(await with_gates(planned, services, view, action.kind, rollout), view)
