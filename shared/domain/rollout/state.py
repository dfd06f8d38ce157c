"""What an operation that moves pods remembers between steps. It stays small for any pool.

Sizes are not here, but on the pool's revisions.
Only its own steps write this. What callers ask of it is in the operation's `controls`.
"""

from typing import Literal

from pydantic import Field

from shared.domain.model import Json, Model, Time
from shared.domain.operation.outcomes import Ending
from shared.domain.rollout.drain import DrainState
from shared.domain.rollout.machines import RollingUpdate
from shared.domain.rollout.settings import RolloutSettings
from shared.domain.rollout.surge import SurgeState


class MoveState(Model):
    """The two revisions of a move. Going back exchanges them.

    A rollback is returning from its start, and has no `undo`. Whatever turns back has both, and
    `has_cordoned` then says whether the revision that it returns to was ever disturbed.
    """

    source: int | None = None  # The number of the revision that pods leave,
    target: int | None = None  # and of the one that they go to.
    new_pool: Json | None = None  # The target's settings, until it exists.
    is_returning: bool = False  # The target is a revision that has served before.
    has_cordoned: bool = False
    original_removed: bool = False  # With `keepName`: it has gone, or is going.
    ends_retirement: bool = False  # A rollback that returns the source to service.
    is_source_stopped: bool = False  # Marked, with its autoscaler off; or that was refused.
    defers_autoscaler: bool = False  # Of the target, for which there is room only after that.
    is_target_ready: bool = False  # Its size and autoscaler are as wanted; or that was refused.
    stop_after: Time | None = None  # The backend asked for a rest, which the drain does not take.
    surge: SurgeState | None = None  # With `maxSurge`.
    unjoined: list[str] = []  # Of a DELETE: the machines that had no Node at its start.

    @property
    def has_left(self) -> bool:
        """New pods belong on the target. In a rollback they do as soon as it exists."""
        return self.has_cordoned or (self.is_returning and self.new_pool is None)

    @property
    def open_surge(self) -> SurgeState | None:
        """While that keeps the target below its size."""
        return self.surge if self.surge and not self.surge.is_last else None


class MachinesState(Model):
    """Drain these machines and delete them, with this much surge. The lists hold machine ids."""

    update: RollingUpdate | None = None  # None in a shrink, which puts nothing in their place.
    count: int | None = None  # That a shrink is to leave,
    named: list[str] = []  # or else the machines that it is to take.
    stops: bool = False  # It takes them all, by stopping the pool.
    stops_autoscaler: bool = False  # It has put back what this write took once already.
    bounds: tuple[int, int] | None = None  # The autoscaler's, before a surge that it takes back.
    batch: list[str] = []  # Being drained. A shrink has only one.
    removing: list[str] = []  # Those of them that the delete names.

    surge: int = 0  # How many are on order above the wanted size.
    # To go, and with no Node at the start. A rolling update knows the others by our taint.
    unjoined: list[str] = []
    detached: list[str] = []
    last: list[str] = []  # Those that had unfinished work at the start.
    to_replace: int = 0
    replaced: int = 0
    pods_moved: int = 0  # In earlier batches.


class Progress(Model):
    nodes_done: int
    nodes_total: int
    pods_moved: int


class RolloutState(Model):
    settings: RolloutSettings = Field(default_factory=RolloutSettings)
    move: MoveState = Field(default_factory=MoveState)
    drain: DrainState = Field(default_factory=DrainState)
    machines: MachinesState | None = None
    reuses_revision: bool = False  # A replacement by a retained revision, so it makes no pool.
    undo: Ending | None = None  # It is going back, and will then end so.
    keeps_size: bool = False  # A later increase has gone ahead, so it may not lower the size.
    turn: Literal["wanted", "held"] | None = None
    may_have_released: bool = False  # Saved before any pod is, and until all have been given back.

    @property
    def shrink(self) -> MachinesState | None:
        return self.machines if self.machines and self.machines.update is None else None

    def progress(self) -> Progress:
        drain, rolling = self.drain, self.machines
        if surge := self.move.surge:
            total = max(surge.old, surge.left)
            done, earlier = min(total, total - surge.left + drain.nodes_done), 0
        elif rolling is None or rolling.update is None:
            done, total, earlier = drain.nodes_done, drain.nodes_total, 0
        else:
            done, total, earlier = rolling.replaced, rolling.to_replace, rolling.pods_moved
        return Progress(nodes_done=done, nodes_total=total, pods_moved=earlier + drain.pods_moved)
