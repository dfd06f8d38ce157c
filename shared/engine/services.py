"""All that the engine reaches outside itself. `shared.wiring` fills it in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from uuid import UUID

from shared.domain.callers import Caller
from shared.domain.gate.policies import Policy
from shared.domain.ids import ClusterId
from shared.domain.model import Clock
from shared.domain.notifications import Subscription
from shared.domain.pace import Pace
from shared.domain.pool.records import ClusterRecord
from shared.domain.problems import not_found
from shared.endpoints.client import Endpoints
from shared.messaging.protocol import Archive, Topic, WorkQueue
from shared.providers.protocol import Cluster, Provider
from shared.settings import Broken
from shared.store.protocol import Store


@dataclass(frozen=True)
class Services:
    store: Store
    queue: WorkQueue
    topic: Topic
    archive: Archive
    providers: Mapping[str, Provider]  # By cluster type, lower-cased.
    pace: Pace
    clock: Clock
    random: Random
    endpoints: Endpoints
    policies: Sequence[Policy] | Broken
    notify: Sequence[Subscription] | Broken
    reads_own_gates: bool = True  # False in a Reader's plan: a query could read any metric.

    @property
    def subscriptions(self) -> Sequence[Subscription]:
        return () if isinstance(self.notify, Broken) else self.notify

    def to_plan_for(self, caller: Caller, cluster: ClusterId) -> "Services":
        return replace(self, reads_own_gates=caller.may("Operator", str(cluster)))

    def provider_of(self, cluster: ClusterId) -> Provider:
        return self.providers[cluster.type.lower()]

    def new_id(self) -> str:
        return str(UUID(int=self.random.getrandbits(128), version=4))


def cluster_of(record: ClusterRecord) -> Cluster:
    if record.observed is None:
        raise not_found(record.cluster_id)
    return Cluster(ClusterId.parse(record.cluster_id), record.observed)
