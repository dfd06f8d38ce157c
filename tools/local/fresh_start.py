"""The built-in simulator starts afresh each time, while the data folder remembers the last one."""

from functools import partial

from shared.domain.operations import Operation
from shared.domain.records import ClusterRecord, PoolRecord
from shared.engine import queues
from shared.engine.services import Services
from shared.engine.transaction import Transaction, transact

WHY = "The simulator was restarted, and its pools with it."


async def forget_pools(services: Services, cluster_id: str) -> None:
    """Operations stay as history. Revisions would name pools that are gone, and hide the new."""
    partition = cluster_id.lower()
    for record in await services.store.all(PoolRecord, partition):
        await transact(services, partition, partial(_forget_pool, record.id))
    for cluster in await services.store.all(ClusterRecord, partition):
        await transact(services, partition, partial(_forget_list, cluster.id))


async def _forget_pool(id: str, transaction: Transaction) -> None:
    if (record := await transaction.find(PoolRecord, id)) is None:
        return
    for revision in record.revisions:
        await queues.cancel_prune(transaction, record, revision, WHY)
    for queued in record.queue[::-1] if record.revisions else ():
        await queues.abandon(transaction, record, await transaction.get(Operation, queued), WHY)
    record.revisions, record.revision_of, record.last_revision = [], None, 1
    record.observed = record.observed_at = None
    transaction.put(record)


async def _forget_list(id: str, transaction: Transaction) -> None:
    record = await transaction.get(ClusterRecord, id)
    record.observed_at = record.pools_listed_at = None
    transaction.put(record)
