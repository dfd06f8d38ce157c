"""The `rollout` member of a request: consent to move pods, and when and how carefully."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import (
    Field,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from shared.domain.gate.definition import Gates
from shared.domain.model import Input
from shared.domain.problems import FROM_A_CALLER
from shared.domain.rollout.consent import MOST_ACCEPTED, Accepted

WEEK_MINUTES = 7 * 24 * 60
CRON_FIELDS = 5
SETTLED = datetime(2040, 1, 1, tzinfo=UTC)  # From then on, each zone's known rules only repeat.


class Window(Input):
    """Opens at each local time that `cron` names, and stays open for `minutes` of real time."""

    cron: Annotated[str, Field(max_length=200)]
    minutes: Annotated[int, Field(ge=1, le=WEEK_MINUTES)]
    time_zone: Annotated[str, Field(max_length=64)] = "UTC"

    @field_validator("cron")
    @classmethod
    def _opens_some_day(cls, cron: str) -> str:
        if len(cron.split()) != CRON_FIELDS:
            raise ValueError("must have five fields: minute, hour, day, month and weekday")
        try:
            next(CronSim(cron, datetime(2000, 1, 1, tzinfo=UTC)))
        except CronSimError as error:
            raise ValueError(f"is not a cron line: {error}") from None
        except StopIteration:
            raise ValueError("names a day that never comes") from None
        return cron

    @field_validator("time_zone")
    @classmethod
    def _is_known(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("must be an IANA time zone, such as Europe/Berlin") from None
        return name

    @model_validator(mode="after")
    def _opens_in_its_zone(self, info: ValidationInfo) -> Self:
        if info.context is FROM_A_CALLER:
            try:
                self.next_opening(SETTLED)
            except StopIteration:
                raise ValueError(f"never opens: {self.time_zone} skips that hour") from None
        return self

    def next_opening(self, now: datetime) -> datetime:
        """The start of the window that is open now, or else of the next one."""
        earliest = now - timedelta(minutes=self.minutes)
        starts = CronSim(self.cron, earliest.astimezone(ZoneInfo(self.time_zone)))
        # In the hour that repeats in autumn, a local time after `earliest` can be before it.
        return next(utc for start in starts if (utc := start.astimezone(UTC)) > earliest)

    def is_open(self, now: datetime) -> bool:
        return self.next_opening(now) <= now


YEAR_SECONDS = 366 * 24 * 3600
MAX_AMOUNT = 10_000
PERCENTAGE = r"^(100|[1-9]?[0-9])%$"


def _amount(least: int) -> PlainValidator:
    def check(value: object) -> int | str:
        if isinstance(value, str) and re.fullmatch(r"[0-9]{1,5}", value):
            value = int(value)  # As in a pool's own `maxSurge`, which is always a string.
        if type(value) is int and least <= value <= MAX_AMOUNT:
            return value
        if isinstance(value, str) and re.fullmatch(PERCENTAGE, value) and int(value[:-1]) >= least:
            return value
        raise ValueError(
            f"must be a count from {least} to {MAX_AMOUNT}, or a percentage from {least}% to 100%"
        )

    return PlainValidator(check)


def _amount_schema(least: int) -> WithJsonSchema:
    """What `_amount` accepts. Only a pattern can bound a number that is written as a string."""
    first = f"[{least}-9]"
    pattern = f"^(0*({first}[0-9]{{0,3}}|{MAX_AMOUNT})|({first}|[1-9][0-9]|100)%)$"
    count = {"type": "integer", "minimum": least, "maximum": MAX_AMOUNT}
    text = {"type": "string", "pattern": pattern, "maxLength": len(str(MAX_AMOUNT))}
    return WithJsonSchema({"anyOf": [count, text]})


Amount = Annotated[int | str, _amount(0), _amount_schema(0)]
PositiveAmount = Annotated[int | str, _amount(1), _amount_schema(1)]
Seconds = Annotated[float, Field(ge=0, le=YEAR_SECONDS)]
Timeout = Annotated[float, Field(gt=0, le=YEAR_SECONDS)]


def share_of(total: int, amount: int | str) -> float:
    """A count as it is, or a percentage of `total`, not yet rounded."""
    return amount if isinstance(amount, int) else total * int(amount[:-1]) / 100


class RolloutSettings(Input):
    batch_size: PositiveAmount = "10%"
    batch_soak_seconds: Seconds = 60
    health_timeout_seconds: Timeout = 600
    drain_timeout_seconds: Timeout = 1800
    finish_seconds: Seconds = 1800
    start_first: bool = True
    load_balancer_seconds: Seconds = 60
    accept: Accepted = []
    gates: Gates = []
    pause_after_canary: bool = False
    on_failure: Literal["rollback", "pause"] = "rollback"
    retain_seconds: Seconds | None = 3600
    keep_name: bool = False
    max_surge: PositiveAmount | None = None
    evict_unmanaged_pods: bool = False
    force: bool = False
    window: Window | None = None
    strategy: Literal["replace", "inPlace"] = "replace"

    def accepting(self, more: Iterable[str]) -> "RolloutSettings":
        """With what a header or a resume accepts. Past the limit, the oldest consent lapses."""
        accept = list(dict.fromkeys([*self.accept, *more]))[-MOST_ACCEPTED:]
        return self if accept == self.accept else self.model_copy(update={"accept": accept})

    @property
    def retains(self) -> bool:
        """Whether a replacement leaves its old pool to a prune."""
        return not self.keep_name and self.max_surge is None

    def surge_for(self, nodes: int) -> int:
        """How many of a new pool's `nodes` it starts with."""
        return min(nodes, math.ceil(share_of(nodes, self.max_surge or nodes)))

    def nodes_per_batch(self, nodes: int) -> int:
        return max(1, math.ceil(share_of(nodes, self.batch_size)))
