"""What a provider is: a `Surface` of routes, pure `Rules` for its pools, a `Backend`, and `Checks`.

A pool is always JSON in ARM's shape, `{"properties": {...}}`. Only its provider looks inside.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, Protocol

from pydantic import BaseModel

from shared.domain.fleet.advice import Suggestion
from shared.domain.ids import ClusterId
from shared.domain.model import Json
from shared.domain.operation.document import Kind, Operation
from shared.domain.operation.goals import Apply, Goal
from shared.domain.operation.next_move import Attempt, Comparison, Write
from shared.domain.operation.outcomes import Finish, Wait
from shared.domain.pool.backend import BackendPool, Change, Observed, Size
from shared.domain.pool.capacity import Demand, Forecast, capacity_unknown
from shared.domain.pool.disturbance import Disturbance
from shared.domain.pool.edits import Edit, Path, is_under
from shared.domain.pool.nodes import Finding, MachineSize, NodeTemplate
from shared.domain.rollout.settings import RolloutSettings
from shared.domain.spelling import Names
from shared.providers.errors import Missed

CANNOT_TELL = "This backend does not tell of quota, addresses, sizes or prices."


@dataclass(frozen=True, slots=True)
class Cluster:
    id: ClusterId
    observed: Observed


@dataclass(frozen=True, slots=True)
class Machine:
    id: str
    provider_id: str  # As in its Node's `spec.providerID`, in any letter case.
    zone: str | None = None
    private_ip: str | None = None
    deallocated: bool = False  # Switched off, and not in its pool's count. Its Node may stay.


@dataclass(frozen=True, slots=True)
class Action:
    """POST `{pool}/{name}`, which reaches the backend as an `Act` goal."""

    name: str
    kind: Kind
    summary: str
    disturbance: Disturbance
    body: type[BaseModel] | None = None
    machines: Callable[[Json], list[str]] = lambda arguments: []  # Those that it would delete.
    as_replacement: Json | None = None  # The PATCH that does the same, given a `rollout`.


@dataclass(frozen=True, slots=True)
class Lookup:
    """A GET that the backend answers. With `item`, the path lists, and each entry has a route."""

    under: Literal["pool", "cluster", "location"]
    path: str
    summary: str
    model: type[BaseModel]
    item: bool = False


@dataclass(frozen=True, slots=True)
class Surface:
    title: str
    cluster_type: str
    pool_type: str
    cluster_model: type[BaseModel]
    pool_model: type[BaseModel]
    actions: Sequence[Action] = ()
    lookups: Sequence[Lookup] = ()
    kept: frozenset[Path] = frozenset()  # Fields that the backend cannot hold, so our record does.
    # Where it keeps what AKS's pools show under these names, so that one selector finds both.
    aliases: Mapping[str, Path] = field(default_factory=dict)
    can_abort: bool = False
    has_etag: bool = True  # It refuses a write to a pool that has changed since it was read.
    remove_machines: Callable[[list[str]], Goal] | None = None  # Exactly these, by their ids.

    def action(self, name: str) -> Action:
        return next(action for action in self.actions if action.name == name)


class Rules(Protocol):
    """Pure. Whatever a caller got wrong is raised as `Rejected`."""

    def check_name(self, name: str) -> None: ...

    def read(self, name: str, body: Json, shown: Json | None, *, merge: bool) -> list[Edit]:
        """The edits that a PUT or a merge PATCH states, given the pool that GET shows."""

    def lay_over(self, pool: Json | None, edits: Sequence[Edit], cluster: Cluster) -> Json:
        """The pool after the edits. From None it is a new pool, with its defaults."""

    def check(self, name: str, before: Json | None, after: Json, cluster: Cluster) -> None:
        """Apply the rules that span fields, or that involve the cluster."""

    def compare(self, before: Json, after: Json) -> list[Change]:
        """Only real differences: no read-only field, and no other spelling of the same value."""

    def refuse_immutable(self, changes: Sequence[Change]) -> None:
        """Raise for the changes that need new nodes, in the provider's own error code."""

    def settings_of(self, pool: Json) -> Json:
        """What to copy to make another pool like it."""

    def state_during(self, operation: Operation, exists: bool) -> str:
        """The `provisioningState` to show while this operation is open."""

    def present(self, pool: Json, etag: str) -> Json:
        """The body that GET shows, given one without an etag."""

    def size_of(self, pool: Json) -> Size: ...

    def resize(self, size: Size) -> list[Edit]: ...

    def version_of(self, pool: Json) -> str | None: ...

    def control_plane_version(self, cluster: Cluster) -> str: ...

    def name_limit(self, pool: Json) -> int: ...

    def node_selector(self, cluster: Cluster, name: str) -> tuple[str, str]:
        """The label, and its value, that the nodes of this backend pool carry."""

    def node_template(self, cluster: Cluster, name: str, pool: Json) -> NodeTemplate: ...

    def is_outdated(self, pool: Json, kubelet: str, labels: Mapping[str, str]) -> bool:
        """Whether a node's version or image differs from its pool's."""


def size_paths(rules: Rules) -> list[Path]:
    """Of the count, and of everything of the autoscaler."""
    return [edit.path for edit in rules.resize(Size(count=0))]


def size_edits(rules: Rules, edits: Sequence[Edit]) -> list[Edit]:
    paths = size_paths(rules)
    return [edit for edit in edits if is_under(edit.path, paths)]


class Tracked(Enum):
    """How a handle ends, when it neither runs on nor has failed."""

    SUCCEEDED = auto()
    SILENT = auto()  # It cannot tell: only the pool can.
    OVERTAKEN = auto()


class Backend(Protocol):
    """Every call may raise a `BackendError`. Only `send` changes anything."""

    async def read_cluster(self, id: ClusterId) -> Observed | None: ...

    async def list_clusters(
        self, subscription: str | None, group: str | None, missed: Missed | None = None
    ) -> list[Cluster]:
        """A backend that lists by subscription goes on past any that it can note in `missed`."""

    async def read_pool(self, cluster: Cluster, name: str) -> Observed | None: ...

    async def list_pools(self, cluster: Cluster) -> list[Observed]: ...

    async def look(
        self,
        cluster: Cluster,
        target: BackendPool,
        live: Observed | None,
        goal: Goal,
        attempt: Attempt | None,
    ) -> Comparison:
        """Say what `live` still lacks. It is None only for a goal that creates or removes."""

    async def look_at_cluster(
        self, cluster: Cluster, goal: Apply, attempt: Attempt | None
    ) -> Comparison: ...

    async def send(self, cluster: Cluster, write: Write) -> str:
        """Returns the handle to `track`."""

    async def track(self, cluster: Cluster, handle: str) -> Wait | Finish | Tracked:
        """`Wait` while the work runs, and `Finish` if it failed or was aborted."""

    async def obstacle(self, cluster: Cluster, target: BackendPool | None) -> str | None:
        """After `Busy`: the work elsewhere in the cluster that is still in the way, if any."""

    async def versions(self, cluster: Cluster) -> list[str]:
        """The versions that a new pool can have."""

    async def lookup(self, lookup: Lookup, cluster: Cluster | None, pool: str | None) -> list[Json]:
        """Every entry of a list; else the one answer, or nothing if it does not exist."""

    async def machines(
        self, cluster: Cluster, name: str, enough: Callable[[Machine], bool] | None = None
    ) -> list[Machine] | None:
        """None from a backend that lists no machines.

        All of them, as they are now, though the list may stop short after one that is `enough`.
        A long list may raise `Paced`, and then goes on at the next call.
        """

    async def machine_size(self, cluster: Cluster, machine_type: str) -> MachineSize | None: ...

    async def kubeconfig(self, cluster: Cluster) -> str | None:
        """A secret: never log or store it. None only if the backend has none to give."""


@dataclass(frozen=True, slots=True)
class PoolChange:
    """A create, a change in place or a replacement, for a provider's `Checks` to judge."""

    cluster: Cluster
    name: str  # As callers know it.
    before: Json | None
    after: Json
    edits: Sequence[Edit]
    replacement: RolloutSettings | None = None  # Set when a new pool is to take its place.
    live: Observed | None = None  # The backend's pool, as last seen.

    def finding(self, code: str, message: str) -> Finding:
        return Finding(code=code, object=f"Pool {self.name}", message=message)


@dataclass(frozen=True, slots=True)
class Question:
    """Whether the cloud will grant what a change takes."""

    cluster: Cluster
    name: str  # The backend pool's. Of a replacement, the one that is replaced.
    demand: Demand
    is_plan: bool  # A plan has prices, and newer figures than a preflight needs.


@dataclass(frozen=True, slots=True)
class Source:
    """Something that forecasts read, as `doctor` shows it."""

    name: str
    fix: str
    trouble: str | None = None


class Checks:
    """What only the provider knows to be in a change's way. Override whichever apply.

    `plan` shows the blockers and warnings. The operation asks again before its first write: a
    blocker fails it, and each warning becomes an event.
    """

    name_warning = ""  # Added to a replacement's notes: what else knows a pool by its name.

    async def blockers(self, change: PoolChange) -> list[Finding]:
        return []

    async def warnings(self, change: PoolChange) -> list[Finding]:
        return []

    async def forecast(self, question: Question) -> Forecast:
        """Raises no `BackendError`, and takes under 5 s: what cannot be read is a warning."""
        if not question.demand.grows:
            return Forecast()
        return Forecast(warnings=[capacity_unknown("Backend", CANNOT_TELL)])

    async def sources(self, cluster: Cluster) -> list[Source]:
        """Read afresh all that `forecast` would."""
        return []

    async def advice(self, cluster: Cluster, pool: Observed) -> Sequence[Suggestion | Finding]:
        """Which of its settings are retiring or behind, and what could not be checked."""
        return []

    def disturbance_of(self, before: Json, after: Json, changes: Sequence[Change]) -> Disturbance:
        """Beyond what the changes' effects, the size, the labels and the taints tell. Pure."""
        return Disturbance.NONE

    def picks_machines(self, pool: Json) -> bool:
        """Whether deleting named machines is not the same as lowering this pool's count. Pure."""
        return False

    def upgraded_at_once(self, pool: Json, nodes: int) -> int:
        """How many of its nodes an upgrade in place takes together. Pure."""
        return 1

    def drains_to_upgrade(self, pool: Json) -> bool:
        """If not, an upgrade in place heeds no budget. Pure."""
        return True

    def why_not_removable(self, pool: Observed, others: Sequence[Observed]) -> Finding | None:
        """Why the cluster needs this pool, given the `others` that will stay. Pure.

        More pools must never give a reason where fewer gave none.
        """
        return None

    def property_names(self) -> Names | None:
        """If it knows more of them than its `pool_model` does. Pure."""
        return None

    async def newest_image(self, cluster: Cluster, pool: Observed) -> str | None:
        """The node image that an upgrade would give the pool, if the backend tells."""
        return None

    def why_not_empty(self, pool: Observed) -> Finding | None:
        """Why this pool must keep one machine at least. Pure."""
        return None

    def why_not_drainable(self, pool: Observed) -> Finding | None:
        """Why `node_selector` would not find this pool's Nodes. Pure."""
        return None

    def provisioned_nodes(
        self, cluster: Cluster, nodes: Iterable[Mapping[str, str]]
    ) -> list[NodeTemplate]:
        """Those that it adds for Pending pods, in no pool. `nodes` are its Nodes' labels."""
        return []

    def running_machines(self, pool: Json) -> int | None:
        """How many run, if the pool can hold deallocated machines too. None if it cannot."""
        return None

    async def versions(self, cluster: Cluster, pool: Json) -> list[str] | None:
        """The versions that a new pool like this can have, if they depend on its settings."""
        return None


@dataclass(frozen=True, slots=True)
class Provider:
    surface: Surface
    rules: Rules
    backend: Backend
    checks: Checks = field(default_factory=Checks)
