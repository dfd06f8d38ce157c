"""What `maxSurge` adds to a replacement's preflight."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from shared.domain.pool.backend import Observed
from shared.domain.pool.nodes import Finding, NodeTemplate
from shared.domain.rollout.consent import NO_PLACE
from shared.domain.rollout.settings import RolloutSettings
from shared.domain.rollout.surge import SurgeState
from shared.providers.protocol import Cluster, Provider
from shared.rollout.inventory import deallocated_blockers
from shared.workloads.cheapest import cheapest
from shared.workloads.objects import Node, Snapshot
from shared.workloads.preflight.findings import preflight


async def surge_blockers(
    provider: Provider, cluster: Cluster, pool: str, source: Observed | None
) -> list[Finding]:
    if provider.surface.remove_machines is None:
        message = (
            f"{provider.surface.title} cannot delete a named machine, which rollout.maxSurge "
            "needs; leave that out, and have room for both pools."
        )
        return [Finding(code="CannotDeleteMachines", object=f"Pool {pool}", message=message)]
    if source is None or provider.checks.running_machines(source.body) is None:
        return []
    machines = await provider.backend.machines(cluster, source.name)
    return deallocated_blockers(provider, source, len(machines or ()))


def tight_surge(
    snapshot: Snapshot,
    old: Sequence[Node],
    new: NodeTemplate,
    surge: SurgeState,
    settings: RolloutSettings,
    closed: Collection[str],
) -> list[Finding]:
    """The pods fit the whole new pool. Do those of the fullest batch fit the surge?

    It only warns: by that batch's turn, the earlier ones may have left it room.
    """
    batch = cheapest(snapshot, old, len(old))[-surge.batch_size() :]
    found = preflight(
        snapshot,
        leaving=[node.name for node in batch],
        target=replace(new, count=surge.most, max_count=surge.most),
        closed=closed,
        accept=settings.accept,
        start_first=settings.start_first,
        rolling=True,
    )
    short = [each for each in found.blockers if each.code in (*NO_PLACE, "NotEnoughRoom")]
    if not short:
        return []
    message = (
        f"With a surge of {surge.most}, a batch may find no room, and pause; raise "
        f"rollout.maxSurge. {short[0].message}"
    )
    return [Finding(code="TightSurge", object=short[0].object, message=message)]
