"""What a plain write meets just before it is sent, if it would disturb a pod.

One whose machines we can drain becomes a shrink or a stop. Any other is judged, and then sent.
"""

from functools import partial

from shared.domain.model import Json
from shared.domain.operation.document import Kind, Phase
from shared.domain.operation.goals import Act, Apply
from shared.domain.operation.outcomes import GO_ON, Outcome, canceled
from shared.domain.pool.backend import Observed
from shared.domain.pool.disturbance import WE_DRAIN, Disturbance
from shared.domain.pool.edits import edited
from shared.domain.pool.nodes import Finding
from shared.domain.pool.records import Record
from shared.domain.rollout.state import MachinesState, RolloutState
from shared.engine.classify import most_machines
from shared.engine.findings import blocked, note_new
from shared.engine.gates import OperationGates
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.policies import comes_under_policies
from shared.engine.step import StartOver, Step
from shared.engine.transaction import Transaction
from shared.kubernetes.errors import KubernetesUnavailable
from shared.providers.protocol import size_edits
from shared.rollout.inventory import members, unknown_instances
from shared.rollout.plan.in_place import judge
from shared.rollout.preflight import snapshot_or_blocker, survey_of
from shared.rollout.run import Run


async def guard(
    access: KubernetesAccess, step: Step, live: Observed, after: Json, disturbance: Disturbance
) -> Outcome | None:
    """None if the write may be sent now."""
    run, operation = Run(step, access), step.operation
    names_machines = isinstance(operation.goal, Act) and Disturbance.SHRINKS in disturbance
    is_checked = await access.checks(
        step.cluster, disturbance, operation.accepted, names_machines=names_machines
    )
    if is_checked and disturbance & WE_DRAIN:
        return await _drain_first(run, after, disturbance)
    if comes_under_policies(step.services, operation):
        return GO_ON  # Their gates are read first.
    if step.has_sent:  # Such as a start, which no gate had to judge.
        return await OperationGates(step, live.name, live.name).before()
    if not is_checked:
        return await _require_machines(step, live)
    await step.confirm_lease()
    try:
        snapshot = await snapshot_or_blocker(run)
    except KubernetesUnavailable as error:
        return run.await_kubernetes(error)
    if isinstance(snapshot, Finding):
        return None if operation.is_undo else blocked([snapshot])
    found = (await judge(survey_of(run), live, after, disturbance, snapshot)).findings
    if found.blockers:
        return blocked(found.blockers)
    note_new(step, found.warnings)
    return None


async def _require_machines(step: Step, live: Observed) -> Outcome | None:
    """Should the backend's refusal be lost, a machine that it never had would pass for deleted."""
    goal, provider = step.operation.goal, step.provider
    named = isinstance(goal, Act) and provider.surface.action(goal.action).machines(goal.arguments)
    if not named:
        return None
    unknown = unknown_instances(await members(provider, step.cluster, live.name, ()), named)
    return blocked(unknown) if unknown else None


async def _drain_first(run: Run, after: Json, disturbance: Disturbance) -> Outcome:
    step, operation = run.step, run.operation
    goal, machines = operation.goal, MachinesState(stops=Disturbance.STOPS in disturbance)
    if isinstance(goal, Act):
        machines.named = step.provider.surface.action(goal.action).machines(goal.arguments)
        operation.goal = Apply()
    elif not machines.stops:
        if superseded := await _give_way_to_increase(run, after):
            return superseded
        machines.count = most_machines(run.rules, after)
        machines.stops_autoscaler = operation.kind is Kind.SHRINK
    behind = list(step.record.queue)

    async def require_same_queue(transaction: Transaction, record: Record) -> None:
        """An increase that came just now did not know that it had a drain to overtake."""
        if record.queue != behind:
            raise StartOver
        transaction.put(record)

    step.amend(require_same_queue)
    operation.never_pauses = operation.stated_rollout is None  # An older format did not say.
    operation.rollout = RolloutState(
        settings=operation.settings, machines=machines, keeps_size=operation.was_overtaken
    )
    operation.kind, operation.window = Kind.STOP if machines.stops else Kind.SHRINK, None
    operation.disturbs = machines.stops  # A shrink can tell once it has chosen its machines.
    run.enter(Phase.PREFLIGHT, "It takes machines away, so they are drained first.")
    return GO_ON


async def _give_way_to_increase(run: Run, after: Json) -> Outcome | None:
    """An increase waits for no drain, and would put back what this one takes."""
    operation, most = run.operation, partial(most_machines, run.rules)
    increases = (each for each in (await run.queue())[1:] if each.is_increase)
    later = (each for each in increases if most(edited(after, each.edits)) > most(after))
    sizes = size_edits(run.rules, operation.edits)
    if not sizes or (increase := next(later, None)) is None:
        return None
    why = f"Operation {increase.id} superseded its size."
    if not (rest := [edit for edit in operation.edits if edit not in sizes]):
        return canceled(why)
    operation.goal, operation.has_lost_size = Apply(edits=rest), True
    operation.note(run.step.now, "superseded", why)
    return GO_ON
