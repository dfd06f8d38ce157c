"""What the phases of a rolling update share: its pool, its size, and the way back."""

from shared.domain.drain_state import DrainState
from shared.domain.operations import Phase
from shared.domain.outcomes import GO_ON, Finish, Outcome
from shared.domain.pools import BackendPool, Size
from shared.domain.rollout_state import RollingState, Undo
from shared.rollout.inventory import Member, members
from shared.rollout.run import Run

NAMED_IN_A_MESSAGE = 3


class RollingRun(Run):
    @property
    def rolling(self) -> RollingState:
        assert self.state.rolling
        return self.state.rolling

    @property
    def pool(self) -> BackendPool:
        return self.step.pool.active

    @property
    def size(self) -> Size:
        """To end at: the size at the start, or a larger one that has been asked for since."""
        assert self.rolling.size
        return self.rolling.size.at_least(self.state.increase.size)

    @property
    def is_writing(self) -> bool:
        return self.may_have_sent(self.pool.name)

    async def members(self) -> list[Member]:
        nodes = await (await self.kubernetes()).nodes()
        return await members(self.step.provider, self.step.cluster, self.pool.name, nodes)

    def end_batch(self) -> None:
        self.rolling.pods_moved += self.state.drain.pods_moved
        self.rolling.batch, self.state.drain = [], DrainState()

    def conclude(self, ending: Finish) -> Finish:
        """Nothing is left to undo, and the pool is owed no size."""
        self.edit_record(lambda record: record.owe_size(None))
        self.state.is_over = True
        return ending

    def turn_back(self, ending: Finish) -> Outcome:
        assert ending.error
        self.state.undo = Undo(status=ending.status, error=ending.error)
        self.end_batch()
        self.rolling.detached = []
        self.enter(Phase.AWAITING_NODES, f"Returning to the pool's size: {ending.error.message}")
        return GO_ON


def some_of(ids: list[str]) -> str:
    named, rest = ids[:NAMED_IN_A_MESSAGE], ids[NAMED_IN_A_MESSAGE:]
    return ", ".join(named) + (f" and {len(rest)} more" if rest else "")
