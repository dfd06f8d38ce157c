"""Which policies hold a change, and which gates judge it.

Policies are read at each step and never stored, so that no request can hold an older set.
Those that cannot be read are taken to forbid: a check that cannot see must not pass.
"""

from collections.abc import Sequence

from shared.domain.gate.definition import Gate, reads_metrics
from shared.domain.gate.policies import Policy, covering, with_policy_gates
from shared.domain.operation.document import Kind, Operation
from shared.domain.problems import Problem, Rejected, field_error, reject_fields
from shared.domain.rollout.settings import RolloutSettings
from shared.engine.services import Services
from shared.settings import Broken

METRICS_SOAK_SECONDS = 300
# Any other kind is gated, so that a new one cannot be forgotten.
UNGATED = (
    Kind.CREATE,
    Kind.UPDATE_CLUSTER,
    Kind.ABORT,
    Kind.ROLLBACK,
    Kind.PRUNE,
    Kind.RELEASE,
    Kind.ADOPT,
)


def policies_of(services: Services, resource_id: str) -> list[Policy]:
    """Raises `Rejected` while the setting is broken."""
    if isinstance(services.policies, Broken):
        message = f"No pod is moved and no node upgraded until this is mended. {services.policies}."
        raise Rejected(503, "InvalidSetting", message, services.policies.setting)
    return covering(services.policies, resource_id)


def judged_as(operation: Operation) -> Kind:
    if operation.is_undo:
        return Kind.ROLLBACK
    if operation.disturbs is not None:
        return Kind.UPGRADE if operation.disturbs else Kind.UPDATE
    # A replacement that turned out to need no new nodes is a plain update.
    is_plain = operation.kind is Kind.REPLACE and not operation.rollout
    return Kind.UPDATE if is_plain else operation.kind


def comes_under_policies(services: Services, operation: Operation) -> bool:
    """It has been found to disturb a pod. True if policies now hold it that did not before."""
    was_held = judged_as(operation) not in (*UNGATED, Kind.UPDATE) and not operation.only_adds
    operation.disturbs = True
    if was_held or operation.is_undo:
        return False
    policies = services.policies
    return isinstance(policies, Broken) or bool(covering(policies, operation.resource_id))


def policies_holding(services: Services, kind: Kind, resource_id: str) -> list[Policy]:
    """For their gates and `secondApprover` alike. Raises `Rejected` if they cannot be read."""
    if kind in UNGATED or kind is Kind.UPDATE:  # See `judged_as`: it disturbs no pod.
        return []
    return policies_of(services, resource_id)


def gates_for(services: Services, kind: Kind, resource_id: str, own: Sequence[Gate]) -> list[Gate]:
    """The policies' gates and the caller's. Raises `Rejected` if the policies cannot be read."""
    if kind in UNGATED:
        return []
    return with_policy_gates(policies_holding(services, kind, resource_id), own)


def soak_seconds(gates: Sequence[Gate], settings: RolloutSettings, *, is_stated: bool) -> float:
    """Metrics lag, so a gate on them needs a longer soak than the usual default."""
    lags = reads_metrics(gates) and not is_stated
    return METRICS_SOAK_SECONDS if lags else settings.batch_soak_seconds


def check_gates(
    services: Services, kind: Kind, resource_id: str, rollout: RolloutSettings | None
) -> list[Gate]:
    """A request's gates. Rejects one that could never be read, or would displace a policy's."""
    demanded = {gate.name.lower(): gate for gate in gates_for(services, kind, resource_id, ())}
    chats = {each.endpoint for each in services.subscriptions if each.format != "cloudevents"}
    usable = services.endpoints.names_for_callers(resource_id) - chats
    problems = list[Problem]()
    for index, gate in enumerate(rollout.gates if rollout else ()):
        path = f"rollout.gates[{index}]"
        if demanded.get(gate.name.lower(), gate) != gate:
            why = f"({gate.name}) is that of a policy's gate, which cannot be overridden"
            problems.append(field_error(f"{path}.name", why))
        endpoint = services.endpoints.get(gate.endpoint, resource_id)
        if isinstance(endpoint, Broken) and kind not in UNGATED:
            message = f"Gate {gate.name} cannot be read. {endpoint}."
            raise Rejected(503, "InvalidSetting", message, endpoint.setting)
        is_policys = demanded.get(gate.name.lower()) == gate
        if not (gate.endpoint in usable or isinstance(endpoint, Broken) or is_policys):
            why = (
                f"({gate.endpoint}) is not an endpoint whose scope lets this cluster's callers "
                f"use it. POOLWRIGHT_ENDPOINTS has {', '.join(sorted(usable)) or 'none'}"
            )
            member = "prometheus" if gate.prometheus else "webhook"
            problems.append(field_error(f"{path}.{member}.endpoint", why))
    reject_fields(problems)
    return gates_for(services, kind, resource_id, rollout.gates if rollout else ())
