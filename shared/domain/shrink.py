"""What a caller asks of a shrink."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from shared.domain.model import Input
from shared.domain.rolling import MAX_NAMED_INSTANCES, InstanceId
from shared.domain.rollout_settings import MAX_AMOUNT, RolloutSettings


class ShrinkRequest(Input):
    count: Annotated[int, Field(ge=0, le=MAX_AMOUNT, strict=True)] | None = None
    instances: (
        Annotated[list[InstanceId], Field(min_length=1, max_length=MAX_NAMED_INSTANCES)] | None
    ) = None
    rollout: RolloutSettings | None = None

    @model_validator(mode="after")
    def _says_what_goes(self) -> Self:
        if (self.count is None) == (self.instances is None):
            raise ValueError("must have either count or instances, and not both")
        return self
