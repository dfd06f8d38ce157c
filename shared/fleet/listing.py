"""Reads many clusters' pools from their backends, as fast as the subscriptions' budgets allow."""

import asyncio
import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from shared.domain.callers import Caller
from shared.domain.ids import ClusterId
from shared.domain.pool.nodes import Finding
from shared.domain.pool.records import ClusterRecord
from shared.domain.problems import Rejected
from shared.engine.catalog import Catalog, blank_cluster
from shared.engine.cluster_end import has_ended
from shared.engine.services import Services
from shared.providers.errors import BackendError, Missed, NotConfigured, Paced, Refused
from shared.providers.pacer import spending_for
from shared.providers.protocol import Cluster, Provider
from shared.providers.sharing import Purpose, Spender, account
from shared.store.protocol import Skipped

PER_SUBSCRIPTION = 8  # Reads at once.
AT_ONCE = 64


@dataclass(slots=True)
class Listed:
    clusters: list[ClusterRecord] = field(default_factory=list)
    # Where clusters may be missing. Each `object` is a pattern of ids, as a selector takes it.
    unlisted: list[Finding] = field(default_factory=list)
    # Those of them that refuse us, among subscriptions that answer. No retry would help.
    closed: list[Finding] = field(default_factory=list)


def subscriptions_of(caller: Caller) -> set[str] | None:
    """Those in which the caller has a grant. None is every one."""
    if caller.may("Reader", ""):
        return None
    return {grant.scope.lower().split("/")[2] for grant in caller.grants}


async def known_clusters(services: Services) -> Listed:
    skipped = list[Skipped]()
    records = await services.store.all(ClusterRecord, None, skipped)
    return Listed(
        [record for record in records if record.observed and not record.has_ended],
        [each.warning.model_copy(update={"object": each.partition}) for each in skipped],
    )


async def list_clusters(
    services: Services, catalog: Catalog, known: Listed, subscriptions: Collection[str] | None
) -> Listed:
    """Where a backend gives no list, the known clusters stand in."""
    records = {record.partition: record for record in known.clusters}
    newer = {finding.object for finding in known.unlisted}
    listed, now = Listed(unlisted=list(known.unlisted)), services.clock()

    async def confirm(id: ClusterId) -> None:
        """One that has left the list, or come back as another: it may have ended."""
        try:
            listed.clusters.append(await catalog.cluster(id, force=True))
        except Rejected:
            return
        except BackendError:
            listed.clusters += [records[id.key]] if id.key in records else []

    async def take(cluster: Cluster) -> None:
        record = records.get(cluster.id.key) or blank_cluster(cluster.id)
        if has_ended(record.observed, cluster.observed):
            await confirm(cluster.id)
        elif cluster.id.key not in newer:
            record.observe(cluster.observed, now)
            listed.clusters.append(record)

    async def list_one(provider: Provider, subscription: str | None) -> None:
        kind = provider.surface.cluster_type
        ours = [
            id
            for id in map(ClusterId.parse, records)
            if id.type == kind.lower() and subscription in (None, id.subscription)
        ]
        missed = Missed()
        try:
            found = await provider.backend.list_clusters(subscription, None, missed)
        except NotConfigured:
            return
        except BackendError as error:
            listed.unlisted.append(_unlisted(provider, subscription or "*", error))
            listed.clusters += [records[id.key] for id in ours]
            return
        for each, why in missed.items():
            listed.unlisted.append(_unlisted(provider, each, why))
            listed.closed += listed.unlisted[-1:] if isinstance(why, Refused) else []
        for cluster in found:
            await take(cluster)
        present = {cluster.id.key for cluster in found}
        await asyncio.gather(*(confirm(id) for id in ours if id.key not in present))

    scopes: list[str | None] = [None] if subscriptions is None else [*sorted(subscriptions)]
    await asyncio.gather(*(list_one(p, s) for p in services.providers.values() for s in scopes))
    listed.clusters.sort(key=lambda record: record.partition)
    return listed


def _unlisted(provider: Provider, subscription: str, error: BackendError) -> Finding:
    ids = str(ClusterId(subscription, "*", provider.surface.cluster_type, "*"))
    message = f"{provider.surface.title} did not list {ids} ({error.problem.code})."
    return Finding(code="NotListed", object=ids, message=message)


async def read_pools(
    services: Services,
    catalog: Catalog,
    records: Sequence[ClusterRecord],
    seconds: float,
    can_wait: Callable[[ClusterRecord], bool] = lambda record: False,
) -> list[ClusterRecord]:
    """Returns those that it had no time or budget for. Any other has answered, or says why not.

    It waits for the budget only on behalf of a cluster that cannot wait.
    """
    until, places = services.clock() + timedelta(seconds=seconds), asyncio.Semaphore(AT_ONCE)
    unread: list[ClusterRecord] = []
    queues: defaultdict[tuple[str, str], deque[ClusterRecord]] = defaultdict(deque)
    for record in sorted(records, key=last_asked):
        id = ClusterId.parse(record.partition)
        queues[id.type, id.subscription].append(record)

    async def read(record: ClusterRecord) -> bool:
        # The pacer must not sleep, or the cluster would seem slow to answer.
        accounts = (account(f"read {record.partition}"),)
        while (left := (until - services.clock()).total_seconds()) > 0:
            try:
                async with places:
                    with spending_for(Spender(Purpose.READ, accounts, slept_seconds=math.inf)):
                        await catalog.refresh_pools(record)
                return True
            except Paced as error:
                if can_wait(record):
                    break
                await asyncio.sleep(min(left, (error.retry_after or 0) + 0.01))
        return False

    async def work(queue: deque[ClusterRecord]) -> None:
        while queue:
            if not await read(record := queue.popleft()):
                unread.append(record)

    await asyncio.gather(*(work(q) for q in queues.values() for _ in range(PER_SUBSCRIPTION)))
    return unread


def last_asked(record: ClusterRecord) -> float:
    """When its backend was last asked for its pools, in seconds since the epoch."""
    times = (record.pools_listed_at, record.unanswered and record.unanswered.time)
    return max((time.timestamp() for time in times if time), default=0)


def was_asked_since(record: ClusterRecord, moment: datetime) -> bool:
    return last_asked(record) >= moment.timestamp()


def silence_of(record: ClusterRecord) -> Finding | None:
    if record.unanswered is None:
        return None
    message = f"The cluster {record.name} did not list its pools ({record.unanswered.error})"
    return Finding(code="NoAnswer", object=record.cluster_id, message=message)
