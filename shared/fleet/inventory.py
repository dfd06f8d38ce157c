"""Every pool that a caller may read, from the records.

A few clusters are read on the spot, as for any list. More would keep the caller waiting and empty
the budget, so looking at them starts a refresh, which the step function carries out.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from shared.domain.callers import Caller
from shared.domain.fleet.inventory import InventoryRefresh, InventoryRow
from shared.domain.fleet.selector import ClusterFacts, PoolFacts, Selector
from shared.domain.model import Json
from shared.domain.pace import FRESH_FOR
from shared.domain.pool.edits import TAG_PATHS, pairs_of, value_at
from shared.domain.pool.nodes import Finding
from shared.domain.pool.records import ClusterRecord, PoolRecord, RevisionState
from shared.engine.catalog import Catalog
from shared.engine.services import Services, cluster_of
from shared.engine.views import View
from shared.fleet import listing
from shared.fleet.selection import check_paths
from shared.providers.pacer import spending_for
from shared.providers.sharing import Purpose, Spender, account
from shared.store.protocol import Conflict, Skipped

READ_ON_THE_SPOT = 20  # Clusters.
REQUEST_SECONDS = 20  # That a request, or one step of a refresh, may spend on reading pools.
REST_PER_CLUSTER = timedelta(seconds=1)  # Between two refreshes.


@dataclass(frozen=True)
class Found:
    cluster: ClusterRecord
    view: View

    @property
    def key(self) -> str:
        return self.view.resource_id.lower()

    @cached_property
    def facts(self) -> tuple[ClusterFacts, PoolFacts]:
        shown = self.view.shown or {}
        tags: Json = next(filter(None, (value_at(shown, path) for path in TAG_PATHS)), {})
        found = {
            name: value_at(shown, at) for name, at in self.view.provider.surface.aliases.items()
        }
        aliases = {
            name: pairs_of(each) if type(each) is list else each for name, each in found.items()
        }
        properties = aliases | (shown.get("properties") or {})
        pool = PoolFacts(self.view.record.name, tags, properties, self.view.resource_id)
        return facts_of(self.cluster), pool

    def row(self) -> Json:
        view, cluster, body = self.view, self.cluster, self.view.body()
        rules, record = view.provider.rules, view.pool
        # A list of the cluster's pools confirms an idle one without rewriting its record.
        seen = (record.observed_at, None if record.queue else cluster.pools_listed_at)
        prunes = (r.prune_at for r in record.revisions if r.prune_operation)
        of_cluster, of_pool = self.facts
        return InventoryRow(
            id=view.resource_id,
            cluster=view.cluster.id.name,
            name=record.name,
            location=of_cluster.location,
            vm_size=rules.node_template(view.cluster, record.name, body).machine_type or None,
            version=rules.version_of(body),
            node_image_version=body["properties"].get("nodeImageVersion"),
            count=rules.size_of(body).count,
            provisioning_state=body["properties"].get("provisioningState"),
            standing=view.standing or body["properties"].get("provisioningState"),
            open_operations=len(record.queue),
            retained_revisions=sum(r.state is RevisionState.RETAINED for r in record.revisions),
            prune_at=min(filter(None, prunes), default=None),
            tags=dict(of_pool.tags),
            cluster_tags=dict(of_cluster.tags),
            observed_at=max(filter(None, seen), default=None) if record.observed else None,
        ).to_json()


def facts_of(record: ClusterRecord) -> ClusterFacts:
    body = cluster_of(record).observed.body | record.kept
    return ClusterFacts(
        record.cluster_id, record.name, body.get("location") or "", body.get("tags") or {}
    )


def narrowed(listed: listing.Listed, caller: Caller, selector: Selector | None) -> listing.Listed:
    """To what the caller may know of, and what might match."""

    def concerns_caller(ids: str) -> bool:
        scope = ids.partition("/resourceGroups/*")[0]
        return caller.may_read_within(scope.removesuffix("/subscriptions/*"))

    return listing.Listed(
        [
            record
            for record in listed.clusters
            if caller.may("Reader", record.cluster_id)
            and (selector is None or selector.matches(facts_of(record)) is not False)
        ],
        [
            finding
            for finding in listed.unlisted
            if concerns_caller(finding.object)
            and not (selector and selector.rules_out(finding.object))
        ],
    )


async def pools_of(
    services: Services,
    catalog: Catalog,
    clusters: Sequence[ClusterRecord],
    warnings: list[Finding],
) -> list[Found]:
    """In order of id. `warnings` gains one for each pool that is left out unread."""
    skipped, by_cluster = list[Skipped](), defaultdict[str, list[PoolRecord]](list)
    for record in await services.store.all(PoolRecord, None, skipped):
        by_cluster[record.partition].append(record)
    partitions, found = {cluster.partition for cluster in clusters}, list[Found]()
    warnings += [each.warning for each in skipped if each.partition in partitions]
    for cluster in clusters:
        pairs = [(cluster_of(cluster), record) for record in by_cluster[cluster.partition]]
        views = await catalog.views(pairs, warnings)
        found += [Found(cluster, view) for view in views if view.shown is not None]
    return sorted(found, key=lambda each: each.key)


def selected(
    pools: Sequence[Found], selector: Selector, warnings: list[Finding], place: str = "select"
) -> list[Found]:
    warnings += check_paths(
        selector, place, ((each.view.provider, each.facts[1]) for each in pools)
    )
    return [each for each in pools if selector.matches(*each.facts)]


async def inventory(
    services: Services, catalog: Catalog, caller: Caller, selector: Selector | None, *, wait: bool
) -> tuple[list[Found], list[Finding]]:
    """With `wait`, the backends are asked first however many clusters there are."""
    listed, latest = await listing.known_clusters(services), await _latest_refresh(services)
    is_large = len(narrowed(listed, caller, None).clusters) > READ_ON_THE_SPOT
    if catalog.takes_any_age or (is_large and latest and latest.listed_at and not wait):
        listed.unlisted = latest.unlisted if is_large and latest else listed.unlisted
        ours = narrowed(listed, caller, selector)
    else:
        listed = await listing.list_clusters(
            services, catalog, listed, listing.subscriptions_of(caller)
        )
        ours, since = narrowed(listed, caller, selector), services.clock() - FRESH_FOR
        old = [
            r
            for r in ours.clusters
            if wait or r.unanswered or not listing.was_asked_since(r, since)
        ]
        await listing.read_pools(services, catalog, old, REQUEST_SECONDS)
    if len(listed.clusters) > READ_ON_THE_SPOT and not catalog.takes_any_age:
        await ask_for_refresh(services, REST_PER_CLUSTER * len(listed.clusters))
    warnings = [*ours.unlisted, *(w for record in ours.clusters for w in _warnings_of(record))]
    pools = await pools_of(services, catalog, ours.clusters, warnings)
    return selected(pools, selector, warnings) if selector else pools, warnings


def _warnings_of(record: ClusterRecord) -> list[Finding]:
    about = {"object": record.cluster_id}
    warnings = [
        each.model_copy(update=about | {"message": f"In {record.name}: {each.message}"})
        for each in record.foreign_pools
    ]
    if silence := listing.silence_of(record):
        return [silence, *warnings]
    if record.pools_listed_at is None:
        message = f"The cluster {record.name} has not been read yet. Ask again in a while."
        return [Finding(code="NotReadYet", object=record.cluster_id, message=message)]
    return warnings


async def _latest_refresh(services: Services) -> InventoryRefresh | None:
    kind = InventoryRefresh
    return await services.store.read(kind, kind.PARTITION, kind.ID)


async def ask_for_refresh(services: Services, rest: timedelta) -> None:
    now, refresh = services.clock(), await _latest_refresh(services)
    if refresh and (refresh.due_at or (refresh.listed_at and now - refresh.listed_at < rest)):
        return
    refresh = refresh or InventoryRefresh(asked_at=now)
    refresh.asked_at = refresh.due_at = now
    with suppress(Conflict):  # Someone else has just asked.
        await services.store.commit([refresh])


async def take_refresh_step(services: Services, catalog: Catalog) -> None:
    refresh, now = await _latest_refresh(services), services.clock()
    if refresh is None or refresh.due_at is None or refresh.due_at > now:
        return
    with suppress(Conflict), spending_for(Spender(Purpose.READ, (account("inventory"),))):
        refresh.due_at = now + services.pace.lease + timedelta(seconds=REQUEST_SECONDS)
        await services.store.commit([refresh])  # So that no other worker spends the budget too.
        known = await listing.known_clusters(services)
        listed = await listing.list_clusters(services, catalog, known, None)
        since = refresh.asked_at - FRESH_FOR
        old = [r for r in listed.clusters if not listing.was_asked_since(r, since)]
        unread = await listing.read_pools(services, catalog, old, REQUEST_SECONDS)
        for record in unread:
            if record.etag is None:  # So that the inventory can say that it is still to be read.
                with suppress(Conflict):
                    await services.store.commit([record])
        refresh.listed_at, refresh.unlisted = services.clock(), listed.unlisted
        refresh.due_at = refresh.listed_at if unread else None
        await services.store.commit([refresh])
