"""The size that a backend pool really has, which its settings may not show."""

from collections.abc import Sequence

from shared.domain.pool.backend import Observed, Size, State
from shared.domain.pool.edits import Edit
from shared.engine.step import Step
from shared.providers.protocol import Cluster, Provider, size_edits


async def size_now(step: Step, live: Observed) -> Size:
    return await size_reached(step.provider, step.cluster, live)


async def size_reached(provider: Provider, cluster: Cluster, live: Observed) -> Size:
    """A failed resize leaves a count that the pool never reached, and any write would finish it."""
    size = provider.rules.size_of(live.body)
    if live.state is not State.FAILED or provider.checks.running_machines(live.body) is not None:
        return size
    machines = await provider.backend.machines(cluster, live.name)
    return size if machines is None else Size(count=len(machines), bounds=size.bounds)


async def machines_at_stake(
    provider: Provider, cluster: Cluster, live: Observed, edits: Sequence[Edit]
) -> int | None:
    """How many machines these edits find, for `classify`. None where the settings must tell."""
    size = await size_reached(provider, cluster, live)
    if size.bounds:
        return size.count if live.machines is None else live.machines
    return size.count if size_edits(provider.rules, edits) else None  # Or the write keeps them.
