"""What a plan says of the gates. Each query is read once; a webhook is never called."""

import asyncio

from shared.domain.gate_state import Answer, GateView
from shared.domain.gates import Gate, reads_metrics
from shared.domain.nodes import Finding
from shared.domain.operations import Kind
from shared.domain.plans import Plan
from shared.domain.rollout_settings import RolloutSettings
from shared.endpoints.gates import Subject, read_gate
from shared.engine.gates import BAD_QUERY
from shared.engine.policies import check_gates, soak_seconds
from shared.engine.services import Services
from shared.engine.views import View

SHORTEST_SOAK_FOR_METRICS = 120


async def with_gates(
    planned: Plan,
    services: Services,
    view: View,
    kind: Kind,
    rollout: RolloutSettings | None,
    target: str | None = None,
) -> Plan:
    """`target` is the backend pool that would be made, if any."""
    gates = check_gates(services, kind, view.resource_id, rollout)
    settings = rollout or RolloutSettings()
    if not reads_metrics(gates):
        return planned
    source, now = view.pool.active.name, services.clock()
    subject = Subject(
        operation="", resource_id=view.resource_id, source=source, target=target or source
    )
    queries = [gate for gate in gates if gate.prometheus]
    readings = await asyncio.gather(*(read_gate(services.endpoints, g, subject) for g in queries))
    blockers, warnings = list[Finding](), list[Finding]()
    for gate, reading in zip(queries, readings, strict=True):
        planned.gates = [*planned.gates, GateView.of(gate, reading, now)]
        if reading.answer is Answer.BAD_QUERY:
            blockers.append(_finding(BAD_QUERY, gate, reading.message))
        elif reading.answer is Answer.FAIL:
            then = "Unless that changes, the operation will fail before it makes anything."
            warnings.append(_finding("GateFailing", gate, f"{reading.message} {then}"))
        elif reading.answer is not Answer.PASS:
            then = "The operation will not start without a pass."
            warnings.append(_finding("GateNoAnswer", gate, f"{reading.message} {then}"))
    is_stated = "batch_soak_seconds" in settings.model_fields_set
    if (soak := soak_seconds(gates, settings, is_stated=is_stated)) < SHORTEST_SOAK_FOR_METRICS:
        message = (
            f"Metrics lag, so after {soak:g} s a gate may still show the time before the batch; "
            f"soak for at least {SHORTEST_SOAK_FOR_METRICS} s."
        )
        warnings.append(
            Finding(code="ShortSoak", object="rollout.batchSoakSeconds", message=message)
        )
    planned.blockers = [*planned.blockers, *blockers]
    planned.warnings = [*planned.warnings, *warnings]
    return planned


def _finding(code: str, gate: Gate, message: str) -> Finding:
    return Finding(code=code, object=f"Gate {gate.name}", message=message)
