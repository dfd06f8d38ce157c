"""Which backends a data folder is for.

It serves one kind: another would find its pools gone, and fail them. The built-in simulator starts
afresh each time, while the folder remembers the last one.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from shared.domain.pool.records import ClusterRecord, PoolRecord
from shared.engine.cluster_end import forget_everything
from shared.engine.services import Services
from shared.engine.transaction import Transaction, transact

ELSEWHERE = "Give this host a folder of its own with --data."
WHY = "The simulator was restarted, and its pools with it."


class Backends(StrEnum):
    SIMULATOR = "the built-in simulator"
    URLS = "backends set by URL"
    AZURE = "--azure"


@contextmanager
def claimed(data: Path, backends: Backends) -> Iterator[None]:
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    note = data / "backends.txt"
    if not note.exists():
        note.write_text(f"{backends}\n", encoding="utf-8")
    if (owner := note.read_text(encoding="utf-8").strip()) != backends:
        raise ValueError(f"{data} holds operations for {owner}, not for {backends}. {ELSEWHERE}")
    with ExitStack() as stack:
        if backends is Backends.SIMULATOR:  # Each host has its own, and forgets the last one's.
            try:
                stack.enter_context(FileLock(data / "simulator.lock", timeout=0))
            except Timeout:
                raise ValueError(f"Another host is using {data}. {ELSEWHERE}") from None
        yield


async def forget_pools(services: Services, cluster_id: str) -> None:
    """Operations stay as history. Revisions would name pools that are gone, and hide the new."""
    partition = cluster_id.lower()
    for record in await services.store.all(PoolRecord, partition):
        await transact(services, partition, partial(_forget_pool, record.id))
    for cluster in await services.store.all(ClusterRecord, partition):
        await transact(services, partition, partial(_forget_list, cluster.id))


async def _forget_pool(id: str, transaction: Transaction) -> None:
    record = await transaction.find(PoolRecord, id)
    if record and (record.revisions or record.revision_of or not record.queue):
        await forget_everything(transaction, record, WHY)


async def _forget_list(id: str, transaction: Transaction) -> None:
    record = await transaction.get(ClusterRecord, id)
    record.observed_at = record.pools_listed_at = None
    transaction.put(record)
