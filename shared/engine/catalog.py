"""Clusters and pools for the API: from their records while those are fresh, else from the backend.

When the backend cannot answer, the last record serves, and a list says so.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import TypeVar

from shared.domain.documents import NewerFormat
from shared.domain.ids import ClusterId
from shared.domain.model import timestamp
from shared.domain.pace import FRESH_FOR
from shared.domain.pool.backend import Observed
from shared.domain.pool.nodes import Finding
from shared.domain.pool.records import (
    CLUSTER_RECORD,
    ClusterRecord,
    PoolRecord,
    Record,
    Unanswered,
    foreign_to_any,
    lost_revisions,
)
from shared.domain.problems import Rejected, not_found
from shared.engine.cluster_end import end_cluster, has_ended
from shared.engine.services import Services, cluster_of
from shared.engine.transaction import Transaction, transact
from shared.engine.views import View
from shared.providers.errors import BackendError, Paced, Refused, Transient
from shared.providers.protocol import Cluster, Provider
from shared.store.protocol import Conflict, Skipped

PATIENCE_SECONDS = 3  # With a record to fall back on, a caller is not kept waiting longer.
RECORDS_PER_BATCH = 50

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class PoolReading:
    """A pool's record, brought up to date in memory but not yet stored."""

    record: PoolRecord
    is_news: bool = False
    failure: BackendError | None = None


class Catalog:
    def __init__(self, services: Services, *, takes_any_age: bool = False) -> None:
        """With `takes_any_age`, only a record that is known to be out of date is read again."""
        self.takes_any_age = takes_any_age
        self._services = services
        self._store = services.store
        self._refreshes: dict[str, asyncio.Task[ClusterRecord]] = {}

    async def cluster(self, id: ClusterId, *, force: bool = False) -> ClusterRecord:
        record = await self._store.read(ClusterRecord, id.key, CLUSTER_RECORD)
        if record and record.has_ended and self.takes_any_age:
            raise not_found(str(id))
        if record and self._is_fresh(record) and not force:
            return record
        if id.key not in self._refreshes:  # Requests that arrive together share one read.
            self._refreshes[id.key] = asyncio.create_task(self._refresh_cluster(id, record))
            self._refreshes[id.key].add_done_callback(lambda _: self._refreshes.pop(id.key))
        return (await asyncio.shield(self._refreshes[id.key])).duplicate()

    async def read_pool(
        self, cluster: Cluster, name: str, *, force: bool = False, patient: bool = False
    ) -> PoolReading:
        """`patient` is for a reader, who has no answer at all unless the pool has been seen."""
        record = await self._store.read(PoolRecord, cluster.id.key, PoolRecord.id_of(name))
        record = record or PoolRecord.blank(str(cluster.id), name)
        if record.queue or record.revision_of or (self._is_fresh(record) and not force):
            return PoolReading(record)
        backend, now = self._services.provider_of(cluster.id).backend, self._services.clock()
        read = partial(backend.read_pool, cluster, record.active.name)
        try:
            live = await (read() if patient and record.observed is None else briefly(read))
        except Refused:
            raise
        except BackendError as error:
            return PoolReading(record, failure=error)
        if live is None and record.revisions and record.observed:
            latest = await self.cluster(cluster.id, force=True)  # It may have gone with it.
            if has_ended(cluster.observed, latest.observed):
                return await self.read_pool(cluster_of(latest), name, force=True)
        is_news = live is not None or record.observed is not None
        _observe(record, live, now)
        return PoolReading(record, is_news)

    async def require_no_lost_revision(self, record: ClusterRecord, name: str) -> None:
        """Of a pool that seems not to exist. Our marks outlive the store, and lists see them."""
        is_suspect = any(finding.code == "UnknownRevision" for finding in record.foreign_pools)
        if is_suspect or not record.pools_listed_at:
            cluster = cluster_of(record)
            backend = self._services.provider_of(cluster.id).backend
            if problem := lost_revisions(await backend.list_pools(cluster), name):
                raise Rejected(409, problem.code, problem.message, name)

    async def keep(self, reading: PoolReading) -> None:
        if reading.is_news:
            with suppress(Conflict):  # Whoever came first knows at least as much.
                await self._store.commit([reading.record])

    async def pool(self, cluster: Cluster, name: str) -> View:
        """Raises 404 for a pool that does not exist, or that is a hidden revision."""
        reading = await self.read_pool(cluster, name, patient=True)
        await self.keep(reading)
        view = await self.view(cluster, reading.record)
        if view.shown is None:
            raise reading.failure or not_found(view.resource_id)
        return view

    async def pools(
        self, record: ClusterRecord, warnings: list[Finding] | None = None
    ) -> list[View]:
        """`warnings` gains one if the list is from memory, and one for each pool not shown."""
        warnings = [] if warnings is None else warnings
        cluster, now, skipped = cluster_of(record), self._services.clock(), list[Skipped]()
        records = await self._store.all(PoolRecord, record.partition, skipped)
        listed_at = record.pools_listed_at
        is_old = not listed_at or (now - listed_at > FRESH_FOR and not self.takes_any_age)
        if is_old or any(self._has_moved_on(pool) for pool in records):
            try:
                await self._list_pools(record)
            except BackendError as error:
                if isinstance(error, Refused) or not record.pools_listed_at:
                    raise
                seen = f"the pools as they were at {timestamp(record.pools_listed_at)}"
                warnings.append(_from_memory(self._services.provider_of(cluster.id), error, seen))
            records = await self._store.all(PoolRecord, record.partition, [])
        warnings += [*record.foreign_pools, *(other.warning for other in skipped)]
        views = await self.views([(cluster, record) for record in records], warnings)
        return [view for view in views if view.shown is not None]

    async def refresh_pools(self, record: ClusterRecord) -> None:
        """However fresh they are. If the backend gives no list, the record says why."""
        try:
            await self._list_pools(record)
        except Paced:
            raise
        except BackendError as error:
            record.unanswered = Unanswered(time=self._services.clock(), error=error.problem)
            await self._store_each([record])

    async def clusters(
        self,
        kind: str,
        subscription: str | None,
        group: str | None,
        warnings: list[Finding] | None = None,
    ) -> list[View]:
        """`warnings` is as for `pools`."""
        warnings = [] if warnings is None else warnings
        provider, skipped = self._services.providers[kind], list[Skipped]()
        stored = await self._store.all(ClusterRecord, None, skipped)
        records = {record.partition: record for record in stored if not record.has_ended}

        def is_wanted(partition: str) -> bool:
            id = ClusterId.parse(partition)
            wanted = (kind, subscription or id.subscription, group or id.group)
            return (id.type, id.subscription, id.group) == tuple(map(str.lower, wanted))

        try:
            found = await provider.backend.list_clusters(subscription, group)
        except Refused:
            raise
        except BackendError as error:
            found = [cluster_of(record) for key, record in records.items() if is_wanted(key)]
            if not found:
                raise
            warnings.append(_from_memory(provider, error, "the clusters that Poolwright has seen"))
        warnings += [other.warning for other in skipped if is_wanted(other.partition)]
        newer, pairs = {other.partition for other in skipped}, []
        for cluster in found:
            if cluster.id.key not in newer:
                record = records.get(cluster.id.key) or blank_cluster(cluster.id)
                record.observed = cluster.observed
                pairs.append((cluster, record))
        return await self.views(pairs, warnings)

    async def views(
        self, pairs: Sequence[tuple[Cluster, Record]], warnings: list[Finding]
    ) -> list[View]:
        views = []
        for cluster, record in pairs:
            try:
                views.append(await self.view(cluster, record))
            except NewerFormat as error:  # An operation in its queue.
                warnings.append(Skipped(record.partition, record.id, None, error).warning)
        return views

    async def view(self, cluster: Cluster, record: Record) -> View:
        async def read(transaction: Transaction) -> View:
            current = await transaction.get(type(record), record.id)
            provider = self._services.provider_of(cluster.id)
            return View(provider, cluster, current, await transaction.queue_of(current))

        return await transact(self._services, record.partition, read, [record])

    def _is_fresh(self, record: Record) -> bool:
        if self.takes_any_age:
            return record.observed is None or record.observed_at is not None
        if record.observed is None or record.observed_at is None:
            return False
        # A client may be polling the resource for the end of someone else's work.
        moving = record.observed.state.is_moving
        limit = min(FRESH_FOR, timedelta(seconds=self._services.pace.poll_seconds))
        return self._services.clock() - record.observed_at <= (limit if moving else FRESH_FOR)

    def _has_moved_on(self, pool: PoolRecord) -> bool:
        """Whether the backend is likely to show something newer, however recent our list."""
        if pool.queue or pool.revision_of or self._is_fresh(pool):
            return False
        return pool.observed_at is None or bool(pool.observed and pool.observed.state.is_moving)

    async def _refresh_cluster(self, id: ClusterId, known: ClusterRecord | None) -> ClusterRecord:
        backend, now = self._services.provider_of(id).backend, self._services.clock()
        try:
            live = await (
                briefly(lambda: backend.read_cluster(id)) if known else backend.read_cluster(id)
            )
        except BackendError as error:
            if known is None or known.has_ended or isinstance(error, Refused):
                raise
            return known
        if known and not known.has_ended and has_ended(known.observed, live):
            known = await end_cluster(self._services, known)
        if live is None:
            raise not_found(str(id))
        record = known or blank_cluster(id)
        record.has_ended = False
        record.observe(live, now)
        await self._keep_cluster(record)
        if record.etag is None:  # Every step needs one, and a lost race may have had no winner.
            await transact(self._services, id.key, partial(_put_if_absent, record))
        return record

    async def _keep_cluster(self, record: ClusterRecord) -> None:
        if record.pools_listed_at is None:  # So that its pools can be changed during an outage.
            with suppress(BackendError):
                await self._list_pools(record)
                return
        with suppress(Conflict):
            await self._store.commit([record])

    async def _list_pools(self, record: ClusterRecord) -> None:
        """Store what differs. Records are read first, so that a newer one is never overwritten."""
        cluster, now = cluster_of(record), self._services.clock()
        backend = self._services.provider_of(cluster.id).backend
        # One of a newer format stays as it is: a blank record in its place loses the commit.
        pools = {pool.id: pool for pool in await self._store.all(PoolRecord, record.partition, [])}
        read = partial(backend.list_pools, cluster)
        listed = await (briefly(read) if record.pools_listed_at else read())
        for live in listed:
            pools.setdefault(
                PoolRecord.id_of(live.name), PoolRecord.blank(record.cluster_id, live.name)
            )
        by_name = {live.name.lower(): live for live in listed}
        changed: list[Record] = []
        for pool in pools.values():
            before, was_outdated = pool.observed, self._has_moved_on(pool)
            if not pool.queue and not pool.revision_of:
                _observe(pool, by_name.get(pool.active.name), now)
            if pool.observed != before or was_outdated:
                changed.append(pool)
        record.pools_listed_at, record.unanswered = now, None
        record.foreign_pools = foreign_to_any(pools.values(), listed)
        changed.append(record)
        for start in range(0, len(changed), RECORDS_PER_BATCH):
            await self._store_each(changed[start : start + RECORDS_PER_BATCH])

    async def _store_each(self, records: list[Record]) -> None:
        try:
            await self._store.commit(records)
        except Conflict:
            if len(records) > 1:
                for record in records:
                    await self._store_each([record])
            elif isinstance(pool := records[0], PoolRecord) and pool.etag is None:
                # The cluster is about to count as listed, so this pool must have some record.
                with suppress(NewerFormat):
                    await transact(self._services, pool.partition, partial(_put_if_absent, pool))


def _from_memory(provider: Provider, error: BackendError, what: str) -> Finding:
    title = provider.surface.title
    message = f"This list is from memory: {what}. {title} gave none ({error.problem})"
    return Finding(code="FromMemory", object=title, message=message)


def _observe(record: PoolRecord, live: Observed | None, now: datetime) -> None:
    if live and record.revisions and record.active.disowns(live):
        live = None  # Someone else's pool has taken the name of our revision.
    if live is None and not record.revisions:  # A later pool of that name inherits nothing.
        record.kept, record.system_data = {}, None
    record.observe(live, now)


async def _put_if_absent(record: Record, transaction: Transaction) -> None:
    if await transaction.find(type(record), record.id) is None:
        transaction.put(record)


def blank_cluster(id: ClusterId) -> ClusterRecord:
    return ClusterRecord(id=CLUSTER_RECORD, partition=id.key, cluster_id=str(id), name=id.name)


async def briefly(read: Callable[[], Awaitable[T]]) -> T:
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            return await read()
    except TimeoutError:
        raise Transient("BackendTimeout", f"No answer within {PATIENCE_SECONDS} s.") from None
