"""The way out: every revision becomes an ordinary pool under its backend name."""

from shared.domain.outcomes import Outcome, succeeded
from shared.domain.pace import FRESH_FOR
from shared.domain.pools import BackendPool, Size
from shared.domain.records import CLUSTER_RECORD, ClusterRecord, PoolRecord, Record
from shared.engine import queues
from shared.engine.procedures import forget_pool, forget_revision
from shared.engine.transaction import Transaction
from shared.rollout.run import Run
from shared.rollout.sizes import await_freeze, resize


async def step(run: Run) -> Outcome:
    record, backend = run.step.pool, run.step.provider.backend
    if any(revision.prune_operation for revision in record.revisions):
        run.step.amend(_cancel_prunes)  # Scheduled by a rollout that ended after our acceptance.
        await run.step.save()
    for revision in record.revisions:
        if waiting := await await_freeze(run, revision):
            return waiting
    pools = [(record.target_of(revision), revision.size) for revision in record.revisions]
    if not pools and record.observed and record.observed.mark:
        pools = [(BackendPool(record.name.lower(), record.observed.mark), None)]

    for pool, size in pools:
        live = await backend.read_pool(run.step.cluster, pool.name)
        # Its mark may be gone because this operation has removed it.
        if live and live.mark in (None, pool.mark):
            outcome = await _release(
                run, BackendPool(pool.name, pool.mark), size if live.mark else None
            )
            if outcome != succeeded():
                return outcome

    for revision in record.revisions:
        forget_revision(run.step, revision)
    run.step.amend(forget_pool)
    run.step.amend(_list_afresh)
    public_name = record.name.lower()
    run.step.seen[public_name] = await backend.read_pool(run.step.cluster, public_name)
    return succeeded()


async def _release(run: Run, pool: BackendPool, size: Size | None) -> Outcome:
    await (await run.kubernetes()).unmark(await run.nodes_of(pool.name))
    return await resize(run, pool, size, marked=False)


async def _cancel_prunes(transaction: Transaction, record: Record) -> None:
    assert isinstance(record, PoolRecord)
    for revision in record.revisions:
        await queues.cancel_prune(transaction, record, revision, "The pool is being released.")


async def _list_afresh(transaction: Transaction, record: Record) -> None:
    cluster = await transaction.get(ClusterRecord, CLUSTER_RECORD)
    cluster.pools_listed_at = transaction.now - 2 * FRESH_FOR
    transaction.put(cluster)
