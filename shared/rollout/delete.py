"""A DELETE: a retirement of every revision, with nothing retained.

    Preflight -> Draining -> Removing

Through its preflight it stands beside the pool's queue, which goes on as if it were not there. It
then drops all that the queue holds. If it fails or is canceled after that, `restore` follows.
"""

from collections.abc import Callable, Sequence
from functools import partial

from shared.domain.operation.document import Phase
from shared.domain.operation.outcomes import GO_ON, Obstacle, Outcome, Wait, WaitCode
from shared.domain.pool.backend import Observed
from shared.domain.pool.disturbance import Disturbance
from shared.domain.pool.records import PoolRecord, Record
from shared.engine import queues
from shared.engine.findings import blocked, note_new
from shared.engine.procedures import delete
from shared.engine.sizes import size_now
from shared.engine.step import StartOver
from shared.engine.transaction import Transaction
from shared.kubernetes.errors import NoKubeconfig
from shared.rollout.drain.released import before_deleting
from shared.rollout.drain.step import await_turn, drain_nodes, spec_for
from shared.rollout.inventory import members, require_backends_cluster
from shared.rollout.plan.retirement import deletion, left_to_delete
from shared.rollout.plan.survey import no_access
from shared.rollout.preflight import record_cluster, snapshot_or_blocker, survey_of
from shared.rollout.proof import await_balancer, await_proof, what_remains
from shared.rollout.reconcile import reconcile
from shared.rollout.run import Run
from shared.rollout.runner import Phases
from shared.workloads.objects import Node


async def _begin(run: Run) -> Outcome | None:
    step, operation = run.step, run.operation
    is_beside = step.pool.deleting == operation.id
    if is_beside and (closed := run.await_window()):
        return closed
    if is_beside and not await run.access.checks(
        step.cluster, Disturbance.DELETES, operation.accepted
    ):
        run.go_in_place("It goes to the backend, with no drain of ours.")
    elif is_beside and (refusal := await _judge(run)):
        return refusal
    else:
        run.enter(Phase.DRAINING, "Emptying the pool.")

    async def take_over(transaction: Transaction, record: Record) -> None:
        assert isinstance(record, PoolRecord)
        if record.deleting == operation.id:
            if operation.controls.cancel:  # It came during the preflight, so nothing is dropped.
                raise StartOver
            await queues.take_over(transaction, record, operation)

    step.amend(take_over)
    return GO_ON


async def _judge(run: Run) -> Outcome | None:
    found = await deletion(survey_of(run), partial(snapshot_or_blocker, run))
    if found.blockers:
        return blocked(found.blockers)
    note_new(run.step, found.warnings)
    return None


async def _drain(run: Run) -> Outcome | None:
    if not run.move.has_cordoned:
        return await _start_emptying(run)
    if waiting := await await_turn(run) or await _stop_autoscalers(run):
        return waiting
    is_leaving = _in_any(run, await left_to_delete(survey_of(run)))
    if outcome := await drain_nodes(run, spec_for(run, is_leaving, lambda n: not is_leaving(n))):
        return outcome
    if obstacle := await _what_remains(run):
        return await_proof(run, obstacle)
    run.enter(Phase.REMOVING, "The pods have left; deleting the pool.")
    return None


async def _start_emptying(run: Run) -> Outcome | None:
    """A pool with no pod needs no turn to drain, and no write but its delete."""
    if not (pools := await left_to_delete(survey_of(run))):
        run.enter(Phase.REMOVING, "The backend has nothing left to drain.")
        return None
    try:
        step, kubernetes = run.step, await run.kubernetes()
    except NoKubeconfig as error:  # With no pool yet, its preflight had no need of one.
        return blocked([no_access(run.step.cluster, error)])
    run.cluster_uid = await kubernetes.cluster_uid()  # First, so that what follows proves it.
    nodes = await kubernetes.nodes()
    names = {node.name for node in filter(_in_any(run, pools), nodes)}
    if has_pods := bool(await kubernetes.workload_pods(names)):
        await before_deleting(run)
        # Whoever had the turn may have filled the other pools, or taken one away.
        if outcome := await await_turn(run) or await _judge(run):
            return outcome
    else:  # Any other cluster would show no pod either.
        await require_backends_cluster(step.provider, step.cluster, step.pool.active.name, nodes)
    record = step.pool
    await record_cluster(run)
    run.move.unjoined = [
        member.machine.id
        for live in pools
        for member in await members(step.provider, step.cluster, live.name, nodes)
        if member.node is None
    ]
    if not (record.is_mid_move or record.is_retired) and (live := await run.read_active()):
        size = await size_now(step, live)
        run.step.edit_record(lambda record: record.want_size(size))
    run.move.has_cordoned = True  # Saved before the first write.
    if not has_pods:
        run.enter(Phase.REMOVING, "The pool holds no workload; deleting it.")
    return None


async def _stop_autoscalers(run: Run) -> Wait | None:
    """They would add nodes for the evicted pods. A pool that is stuck at work must still go."""
    for revision in [] if run.move.is_source_stopped else run.step.pool.every_revision:
        live = await run.read(run.backend_pool(revision))
        can_stop = live and run.rules.size_of(live.body).bounds and not live.state.is_moving
        if can_stop or run.step.attempt_on(revision.name):
            outcome = await reconcile(run, revision)
            if isinstance(outcome, Wait):
                return outcome
    run.move.is_source_stopped = True
    return None


async def _remove(run: Run) -> Outcome:
    async def await_empty() -> Outcome | None:
        """Of every revision, so that none goes while another cannot."""
        if not run.move.has_cordoned:
            run.enter(Phase.DRAINING, "The backend has made the pool meanwhile.")
            return GO_ON
        obstacle = await _what_remains(run)
        if obstacle and obstacle.code is WaitCode.POD_REMAINS:
            # If the pool was empty, no preflight has seen that pod.
            if not run.move.is_source_stopped and (refusal := await _judge(run)):
                return refusal
            run.enter(Phase.DRAINING, "A pod has landed on the pool meanwhile.")
            return GO_ON
        if obstacle:
            return await_proof(run, obstacle)
        is_leaving = _in_any(run, await left_to_delete(survey_of(run)))
        nodes = await (await run.kubernetes()).nodes()
        return await await_balancer(run, list(filter(is_leaving, nodes)))

    return await delete(run.step, await_empty)


async def _what_remains(run: Run) -> Obstacle | None:
    for revision in run.step.pool.every_revision:
        if obstacle := await what_remains(run, revision, unjoined=run.move.unjoined):
            return obstacle
    return None


def _in_any(run: Run, pools: Sequence[Observed]) -> Callable[[Node], bool]:
    tests = [run.in_pool(live.name.lower()) for live in pools]
    return lambda node: any(has(node) for has in tests)


def _is_writing(run: Run) -> bool:
    return any(run.is_removing(revision.name) for revision in run.step.pool.every_revision)


DELETION = Phases(
    phases={Phase.PREFLIGHT: _begin, Phase.DRAINING: _drain, Phase.REMOVING: _remove},
    is_writing=_is_writing,
)
