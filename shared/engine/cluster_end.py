"""A cluster that was deleted, or made again under the same id, leaves nothing to its successor."""

from functools import partial

from shared.domain.pool.backend import Observed
from shared.domain.pool.records import CLUSTER_RECORD, ClusterRecord, PoolRecord, Record
from shared.engine import queues
from shared.engine.services import Services
from shared.engine.step import LeaseLost, Step
from shared.engine.transaction import Transaction, transact

WHY = "The cluster was deleted in its backend."


def has_ended(known: Observed | None, live: Observed | None) -> bool:
    """By the backend's own word: it has no such cluster, or one with another identity."""
    if known is None or live is None:
        return known is not None
    return None not in (known.identity, live.identity) and known.identity != live.identity


async def require_cluster_alive(step: Step) -> None:
    """If the backend says that the cluster has ended, so does all its work, this step's too."""
    services, cluster = step.services, step.cluster
    if has_ended(cluster.observed, await step.provider.backend.read_cluster(cluster.id)):
        known = await services.store.read(ClusterRecord, cluster.id.key, CLUSTER_RECORD)
        if known and not has_ended(cluster.observed, known.observed):
            await end_cluster(services, known)
        raise LeaseLost


async def end_cluster(services: Services, known: ClusterRecord) -> ClusterRecord:
    """Its pools go first, so that a crash half way leaves the end to be noticed again.

    It may be run again, for a request that was being accepted while it ran.
    """

    def is_still_to_end(cluster: ClusterRecord) -> bool:
        return not has_ended(known.observed, cluster.observed)

    async def end_pool(id: str, transaction: Transaction) -> None:
        cluster = await transaction.get(ClusterRecord, CLUSTER_RECORD)
        record = await transaction.find(PoolRecord, id)
        if record and is_still_to_end(cluster):
            await forget_everything(transaction, record, WHY)
            transaction.put(cluster)  # Loses to a worker that has already met the new cluster.

    async def end(transaction: Transaction) -> ClusterRecord:
        cluster = await transaction.get(ClusterRecord, CLUSTER_RECORD)
        if is_still_to_end(cluster):
            await _abandon_queue(transaction, cluster, WHY)
            cluster.has_ended, cluster.system_data, cluster.last_writes = True, None, {}
            cluster.observed_at = cluster.pools_listed_at = None
            transaction.put(cluster)
        return cluster

    for record in await services.store.all(PoolRecord, known.partition):
        await transact(services, known.partition, partial(end_pool, record.id))
    return await transact(services, known.partition, end)


async def forget_everything(transaction: Transaction, record: PoolRecord, why: str) -> None:
    """Its operations stay, as history."""
    await queues.cancel_delete(transaction, record, why)
    for revision in record.revisions:
        await queues.cancel_prune(transaction, record, revision, why)
    record.revisions, record.revision_of, record.last_writes = [], None, {}
    await _abandon_queue(transaction, record, why)
    record.forget_history()
    record.observed = record.observed_at = None
    transaction.put(record)


async def _abandon_queue(transaction: Transaction, record: Record, why: str) -> None:
    for operation in reversed(await transaction.queue_of(record)):
        await queues.abandon(transaction, record, operation, why)
