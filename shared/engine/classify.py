"""The one answer to what a write does to pods. Pure.

A plan asks about the pool that GET shows. An operation asks about the live pool before each send,
so neither a stale reading nor a failure ahead of it can turn a harmless write into a removal.
"""

from collections.abc import Sequence

from shared.domain.model import Json
from shared.domain.operation.document import Kind
from shared.domain.operation.goals import Act, Remove
from shared.domain.pool.backend import Change, Effect, Size
from shared.domain.pool.disturbance import WE_DRAIN, Disturbance
from shared.domain.pool.edits import edited
from shared.domain.pool.nodes import NodeTemplate
from shared.domain.rollout.settings import RolloutSettings
from shared.providers.protocol import Cluster, Provider, Rules


def classify(
    provider: Provider,
    cluster: Cluster,
    before: Json | None,
    write: Json | Act | Remove,
    machines: int | None = None,
) -> Disturbance:
    """A PUT or a PATCH is given as the pool that it leaves. `machines` is how many the pool has,
    where its settings may not tell."""
    if before is None:
        return Disturbance.NONE
    if isinstance(write, Remove):
        return Disturbance.DELETES
    if isinstance(write, Act):
        return provider.surface.action(write.action).disturbance
    rules, checks = provider.rules, provider.checks
    changes = rules.compare(before, write)
    found = checks.disturbance_of(before, write, changes)
    if Disturbance.STOPS in found:  # Nothing else can reach a pod.
        return Disturbance.STOPS
    if any(change.effect is Effect.UPGRADE for change in changes):
        found |= Disturbance.REIMAGES
    had, keeps = most_machines(rules, before), most_machines(rules, write)
    if keeps < (had if machines is None else machines):
        we_pick = provider.surface.remove_machines and not checks.picks_machines(write)
        found |= Disturbance.SHRINKS if we_pick else Disturbance.SCALES_DOWN
    elif keeps < had and not provider.surface.has_etag:
        found |= Disturbance.UNKNOWN  # Its autoscaler may add a node while this is on its way.
    if changes and _reselects(*(rules.node_template(cluster, "", p) for p in (before, write))):
        found |= Disturbance.RESELECTS
    return found


def most_machines(rules: Rules, pool: Json) -> int:
    """That a write of this pool leaves. Where a backend does not show an autoscaled pool's count,
    it may be at its maximum."""
    size = rules.size_of(pool)
    if size.bounds is None:
        return size.count
    low, high = size.bounds
    full = Size(count=high, bounds=size.bounds)
    shows_count = rules.size_of(edited(pool, rules.resize(full))) == full
    return min(max(low, size.count), high) if shows_count else high


def _reselects(before: NodeTemplate, after: NodeTemplate) -> bool:
    gained = set(after.taints) - set(before.taints)
    return not before.labels.items() <= after.labels.items() or any(
        taint.effect != "PreferNoSchedule" for taint in gained
    )


def kind_of(changes: Sequence[Change], rollout: RolloutSettings | None) -> Kind:
    """Of a change to a pool that exists. One that needs a drain becomes another at its turn."""
    effects = {change.effect for change in changes}
    if Effect.REPLACE in effects or (rollout and (rollout.force or Effect.UPGRADE in effects)):
        return Kind.REPLACE
    return Kind.UPGRADE if Effect.UPGRADE in effects else Kind.UPDATE


def judged_like(kind: Kind, disturbance: Disturbance) -> Kind:
    """The kind whose gates, and whose members of `rollout`, a write of this kind will have."""
    if kind is Kind.REPLACE or not disturbance:
        return kind
    if disturbance & WE_DRAIN:
        return Kind.STOP if Disturbance.STOPS in disturbance else Kind.SHRINK
    return Kind.UPGRADE if kind is Kind.UPDATE else kind
