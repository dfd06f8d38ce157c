"""The body of PUT `/fleetRollouts/{name}`, and of the orders that it can be given."""

import math
from collections.abc import Collection, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from shared.domain.fleet.selector import ClusterFacts, PoolFacts, Selector
from shared.domain.model import Input, Json
from shared.domain.rollout.settings import (
    Amount,
    PositiveAmount,
    RolloutSettings,
    Seconds,
    Window,
    share_of,
)

MAX_TARGETS = 2000
MAX_WAVES = 50
MAX_CONCURRENT = 200
NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}"

FleetAction = Literal["upgradeNodeImageVersion", "rollingUpdate"]
WaveName = Annotated[str, Field(min_length=1, max_length=63)]


class WaveSettings(Input):
    name: WaveName
    max_concurrent: Annotated[int, Field(ge=1, le=MAX_CONCURRENT)] = 5
    approval: bool = False
    window: Window | None = None
    soak_seconds: Seconds = 0


class WaveRequest(WaveSettings):
    select: Selector | None = None
    size: PositiveAmount | None = Field(
        None, description="A count or a share of those that will change."
    )


class FleetRequest(Input):
    select: Selector
    change: Json | None = Field(None, description="A pool's PATCH body. Tags merge key by key.")
    action: FleetAction | None = None
    rollout: RolloutSettings | None = None
    waves: Annotated[list[WaveRequest], Field(min_length=1, max_length=MAX_WAVES)]
    max_failures: Amount = 0
    on_failure: Literal["pause", "rollback"] = "pause"
    retain_until_end: bool = False
    plan_only: bool = False
    from_plan: Annotated[str, Field(pattern=f"^{NAME}$")] | None = None

    @field_validator("change")
    @classmethod
    def _holds_no_rollout(cls, change: Json | None) -> Json | None:
        if change and "rollout" in change:
            raise ValueError("holds rollout, which belongs beside it")
        return change

    @field_validator("waves")
    @classmethod
    def _have_their_own_names(cls, waves: list[WaveRequest]) -> list[WaveRequest]:
        names = [wave.name.lower() for wave in waves]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"has the name {twice!r} twice")
        return waves

    @model_validator(mode="after")
    def _asks_for_one_thing(self) -> Self:
        forces = self.rollout is not None and self.rollout.force
        if self.action and self.change is not None:
            raise ValueError("cannot have both change and action")
        if not (self.action or self.change or forces):
            raise ValueError("must have a change, or an action")
        if self.plan_only and self.from_plan:
            raise ValueError("cannot have both planOnly and fromPlan")
        return self

    def waves_of(
        self, targets: Sequence[tuple[ClusterFacts, PoolFacts]], changing: Collection[int]
    ) -> list[int | None]:
        """Each target's wave, or None if no wave takes it. They are in order of id.

        One that will not change would test nothing, so it takes no place in a wave with a `size`.
        It waits for a wave with none, or else is left in the last one that it matches.
        """
        taken: list[int | None] = [None] * len(targets)
        last_matched = dict[int, int]()
        for index, wave in enumerate(self.waves):
            left = [
                number
                for number, facts in enumerate(targets)
                if taken[number] is None and (wave.select is None or wave.select.matches(*facts))
            ]
            if wave.size is not None:
                last_matched |= {number: index for number in left if number not in changing}
                size = math.ceil(share_of(len(changing), wave.size))
                left = [number for number in left if number in changing][:size]
            for number in left:
                taken[number] = index
        return [last_matched.get(n) if wave is None else wave for n, wave in enumerate(taken)]


class NamedTargets(Input):
    targets: Annotated[list[str], Field(min_length=1, max_length=MAX_TARGETS)] | None = Field(
        None, description="Each CLUSTER, CLUSTER/POOL or a pool's id. Else all that failed."
    )


class Approval(Input):
    wave: WaveName | None = Field(None, description="Refuse if another wave is waiting.")
