"""Advice for a whole fleet. A request reads only the store, and asks for what it lacks.

The step function does the reading, a few clusters at a time, as `advise.py` says.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import islice

from shared.domain.callers import Caller
from shared.domain.documents import NewerFormat
from shared.domain.fleet.advice import Advice, AdviceRefresh, ClusterAdvice
from shared.domain.fleet.selector import Selector
from shared.domain.ids import ClusterId
from shared.domain.pool.nodes import Finding
from shared.domain.pool.records import CLUSTER_RECORD, ClusterRecord
from shared.domain.problems import Rejected
from shared.engine.catalog import Catalog
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.logs import fault_reason
from shared.engine.services import Services
from shared.engine.transaction import Transaction, read_latest, transact
from shared.engine.views import View
from shared.fleet import listing
from shared.fleet.advise import Visit, digests_of, small_enough, views_of
from shared.fleet.inventory import REQUEST_SECONDS, narrowed, pools_of, selected
from shared.providers.errors import BackendError
from shared.providers.pacer import spending_for
from shared.providers.readings import as_of
from shared.providers.sharing import Purpose, Spender, account
from shared.store.protocol import Conflict, StoreUnavailable

LASTS = timedelta(minutes=15)
TIME_TO_COLLECT = timedelta(minutes=1)  # After a long refresh, its first readings last this more.
FORGOTTEN_AFTER = timedelta(hours=1)  # Whoever still waits for a cluster asks for it again.
MOST_WAITING = 2000
AT_ONCE, PER_SUBSCRIPTION = 8, 4  # Clusters. Each has all its pods in memory.
CLUSTER_SECONDS = 180


@dataclass(frozen=True, slots=True)
class Advised:
    entries: list[Advice]
    warnings: list[Finding]
    clusters: int
    unread: int
    is_complete: bool


async def advice_for(
    services: Services, catalog: Catalog, caller: Caller, selector: Selector | None, *, afresh: bool
) -> Advised:
    # Before the clusters, so that a list that has just ended is not taken for an empty one.
    refresh = await services.store.read(AdviceRefresh, AdviceRefresh.PARTITION, AdviceRefresh.ID)
    now, listed = services.clock(), await listing.known_clusters(services)
    refresh = refresh or AdviceRefresh(began_at=now)
    is_running = refresh.due_at or (refresh.ended_at and now < refresh.ended_at + TIME_TO_COLLECT)
    since = (refresh.began_at if is_running else now) - LASTS
    listed.unlisted += refresh.unlisted
    ours = narrowed(listed, caller, selector)
    warnings, by_cluster = list(ours.unlisted), defaultdict[str, list[View]](list)
    pools = await pools_of(services, catalog, ours.clusters, warnings)
    for pool in selected(pools, selector, warnings) if selector else pools:
        by_cluster[pool.cluster.partition].append(pool.view)
    stored = {each.partition: each for each in await services.store.all(ClusterAdvice, None, [])}
    entries, unread = list[Advice](), list[str]()
    for key in (record.partition for record in ours.clusters):
        found = stored.get(key)
        if found is None or afresh or found.read_at < refresh.waiting.get(key, since):
            unread.append(key)
            continue
        same = {id for id, _ in digests_of(by_cluster[key]).items() & found.pools.items()}
        changed = [view for view in by_cluster[key] if view.resource_id.lower() not in same]
        # Once in each refresh, or that of a busy fleet would never end.
        if changed and not (is_running and found.read_at >= refresh.began_at):
            unread.append(key)
            continue
        entries += [entry for entry in found.entries if entry.id.lower() in same]
        warnings += [*found.warnings, *map(_changed, changed)]
    lacks_list = afresh or not refresh.listed_at or refresh.listed_at < since
    missing = [key for key in unread if afresh or key not in refresh.waiting]
    if (lacks_list and not refresh.wants_list) or (missing and len(refresh.waiting) < MOST_WAITING):
        await transact(services, refresh.partition, partial(_ask, missing, lacks_list))
    is_complete = not (unread or lacks_list or refresh.wants_list)
    return Advised(entries, warnings, len(ours.clusters), len(unread), is_complete)


def _changed(view: View) -> Finding:
    cluster = view.cluster.id
    message = f"In {cluster.name}: {view.record.name} has changed since it was read. Ask again."
    return Finding(code="PoolChanged", object=str(cluster), message=message)


async def _ask(clusters: list[str], wants_list: bool, transaction: Transaction) -> None:
    now = transaction.now
    refresh = await transaction.find(AdviceRefresh, AdviceRefresh.ID) or AdviceRefresh(began_at=now)
    if refresh.due_at is None:
        refresh.began_at = refresh.due_at = now
    waiting = refresh.waiting | dict.fromkeys(clusters, now)
    refresh.waiting = dict(islice(waiting.items(), MOST_WAITING))
    refresh.wants_list |= wants_list
    transaction.put(refresh)


async def take_advice_step(
    services: Services, catalog: Catalog, kubernetes: KubernetesAccess
) -> None:
    refresh = await services.store.read(AdviceRefresh, AdviceRefresh.PARTITION, AdviceRefresh.ID)
    now = services.clock()
    if refresh is None or refresh.due_at is None or refresh.due_at > now:
        return
    longest = timedelta(seconds=REQUEST_SECONDS + CLUSTER_SECONDS)
    refresh.due_at = now + longest + services.pace.lease
    try:
        await services.store.commit([refresh])  # So that no other worker spends the budget too.
    except Conflict:
        return
    listed, done = None, dict[str, datetime]()
    with spending_for(Spender(Purpose.BACKGROUND, (account("advice"),))):
        if refresh.wants_list:
            listed = await _list_clusters(services, catalog)
        else:
            done = await _read_some(services, catalog, kubernetes, refresh.waiting)
    await transact(services, refresh.partition, partial(_report, listed, done))


async def _report(
    listed: listing.Listed | None, done: Mapping[str, datetime], transaction: Transaction
) -> None:
    """Callers may have asked for more meanwhile."""
    refresh, now = await transaction.get(AdviceRefresh, AdviceRefresh.ID), transaction.now
    if listed:
        refresh.wants_list, refresh.listed_at, refresh.unlisted = False, now, listed.unlisted
    refresh.waiting = {
        key: asked
        for key, asked in refresh.waiting.items()
        if asked > done.get(key, now - FORGOTTEN_AFTER)
    }
    refresh.due_at = now if refresh.waiting or refresh.wants_list else None
    refresh.ended_at = None if refresh.due_at else now
    transaction.put(refresh)


async def _list_clusters(services: Services, catalog: Catalog) -> listing.Listed:
    """Each is stored, so that a request can tell by its name and tags whether it is wanted."""
    known = await listing.known_clusters(services)
    before = {record.partition: record.observed for record in known.clusters}
    listed = await listing.list_clusters(services, catalog, listing.Listed(known.clusters), None)
    for record in listed.clusters:
        if record.observed != before.get(record.partition):
            try:
                await services.store.commit([record])
            except Conflict:  # Such as with the record of an earlier cluster of its name.
                with suppress(Rejected, BackendError, NewerFormat):
                    await catalog.cluster(ClusterId.parse(record.cluster_id), force=True)
    return listed


async def _read_some(
    services: Services,
    catalog: Catalog,
    kubernetes: KubernetesAccess,
    waiting: Mapping[str, datetime],
) -> dict[str, datetime]:
    """Returns when each was read."""
    until = services.clock() + timedelta(seconds=REQUEST_SECONDS)
    places, done = asyncio.Semaphore(AT_ONCE), dict[str, datetime]()
    queues = defaultdict[str, deque[str]](deque)
    for key in waiting:
        queues[ClusterId.parse(key).subscription].append(key)

    async def work(queue: deque[str]) -> None:
        while queue:
            async with places:
                if not queue or services.clock() >= until:
                    return
                key = queue.popleft()
                done[key] = max(services.clock(), waiting[key])  # Another's clock may be ahead.
                with as_of(waiting[key]):
                    await _read(services, catalog, kubernetes, key, done[key])

    async with asyncio.TaskGroup() as group:
        for _ in range(PER_SUBSCRIPTION):
            for queue in queues.values():
                group.create_task(work(queue))
    return done


async def _read(
    services: Services, catalog: Catalog, kubernetes: KubernetesAccess, key: str, now: datetime
) -> None:
    """Whatever goes wrong is stored as a warning, or its caller would wait for ever."""
    record = await read_latest(services, ClusterRecord, key, CLUSTER_RECORD)
    if record is None or record.observed is None or record.has_ended:
        return
    visit = Visit(services, catalog, kubernetes, record, ClusterAdvice(partition=key, read_at=now))
    try:
        async with asyncio.timeout(CLUSTER_SECONDS):
            await visit.read(CLUSTER_SECONDS)
    except TimeoutError:
        visit.warn("NoAnswer", f"It was not read to the end within {CLUSTER_SECONDS} s.")
    except (BackendError, Rejected) as error:
        visit.warn("NoAnswer", f"It was not read to the end ({error.problem})")
    except StoreUnavailable:
        raise
    except Exception as error:
        visit.warn("Fault", fault_reason(error, resource=record.cluster_id))
    found = small_enough(visit.found)
    found.pools = found.pools or digests_of(await views_of(services, catalog, record))
    await transact(services, key, partial(_keep, found))


async def _keep(found: ClusterAdvice, transaction: Transaction) -> None:
    earlier = await transaction.find(ClusterAdvice, found.id)
    transaction.put(found.model_copy(update={"etag": earlier and earlier.etag}))
