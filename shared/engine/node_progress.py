"""A backend may show no progress in an upgrade of many hours. The pool's nodes do."""

from contextlib import suppress
from functools import partial

from shared.domain.outcomes import Outcome, Wait
from shared.domain.pace import STUCK_AFTER
from shared.domain.records import PoolRecord
from shared.engine.gates import between_gates
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.procedures import write
from shared.engine.step import Step
from shared.kubernetes.errors import KubernetesUnavailable


async def write_and_watch_nodes(access: KubernetesAccess, step: Step) -> Outcome:
    """Kubernetes is asked only when the operation would otherwise be reported as stuck."""
    outcome, operation = await between_gates(step, partial(write, step)), step.operation
    since = operation.progress_at or step.now
    seems_stuck = isinstance(outcome, Wait) and step.now - since >= STUCK_AFTER
    if seems_stuck and step.is_reminder_due and _backend_is_at_work(step):
        label, value = step.provider.rules.node_selector(step.cluster, step.pool.active.name)
        with suppress(KubernetesUnavailable):  # A plain write needs no access to it.
            nodes = await (await access.of(step.cluster)).nodes()
            times = [n.ready_since for n in nodes if n.ready_since and n.labels.get(label) == value]
            operation.progress_at = min(max([since, *times]), step.now)
    return outcome


def _backend_is_at_work(step: Step) -> bool:
    if not isinstance(step.record, PoolRecord):
        return False
    attempt = step.operation.attempts.get(step.record.active.name)
    return bool(attempt and attempt.handle and not attempt.ended_at)
