"""Giving released pods back, wherever a drain stops watching over them.

That is when its operation lets go of the turn to drain, as it does to pause; when it ends; and when
a DELETE has dropped it. `Kubernetes.unmark` does the same before every uncordon.
"""

from contextlib import suppress
from dataclasses import replace

from shared.domain.operation.document import Kind
from shared.domain.operation.outcomes import Limit, Obstacle, Outcome, Wait, succeeded
from shared.kubernetes.errors import KubernetesUnavailable
from shared.providers.errors import BackendError
from shared.rollout.inventory import require_recorded_cluster
from shared.rollout.run import Run


async def before_waiting(run: Run, wait: Wait) -> Wait:
    """Going back is not held up by a pod that stays without an owner, but a pause names it."""
    step, operation = run.step, run.operation
    if not run.state.may_have_released or run.state.turn == "held":
        return wait
    try:
        ownerless = await _give_back(run)
    except (KubernetesUnavailable, BackendError):
        return replace(wait, seconds=min(step.back_off(), wait.seconds)) if wait.seconds else wait
    run.state.may_have_released = ownerless is not None
    if ownerless and operation.is_paused and operation.waiting_code is not ownerless.code:
        return step.pause(ownerless.code, ownerless.reason)
    return wait


async def before_ending(run: Run) -> Outcome:
    step, operation = run.step, run.operation
    # Whatever has dropped it gives them back, and must not wait for Kubernetes.
    if not (operation.rollout and run.state.may_have_released) or operation.controls.abandon:
        return succeeded()
    try:
        ownerless = await _give_back(run)
    except KubernetesUnavailable as error:
        return run.await_kubernetes(error)
    if ownerless is None:
        run.state.may_have_released = False
        return succeeded()
    if operation.is_paused:
        return step.paused()
    limit = Limit(min(run.settings.drain_timeout_seconds, run.settings.health_timeout_seconds))
    return Wait(ownerless.reason, code=ownerless.code, clock=limit)


async def before_deleting(run: Run) -> None:
    """A DELETE needs no Kubernetes. Should the backend refuse it, the uncordon tries again."""
    with suppress(KubernetesUnavailable, BackendError):
        await _give_back(run)


async def _give_back(run: Run) -> Obstacle | None:
    """Those on this pool's nodes: another pool's drain may have released some too."""
    record = run.step.pool
    revisions = record.revisions or [record.active_revision]
    if run.operation.kind is Kind.PRUNE:  # It runs beside the pool's queue.
        revisions = [each for each in record.revisions if each.number == run.move.source]
    if not revisions:
        return None
    pools, kubernetes = [run.in_pool(each.name) for each in revisions], await run.kubernetes()
    nodes = {node.name for node in await kubernetes.nodes() if any(has(node) for has in pools)}
    if not nodes:  # Another cluster may have come to answer since this step began.
        await require_recorded_cluster(record, kubernetes)
    return await kubernetes.give_back(nodes)
