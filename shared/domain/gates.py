"""Gates as callers and policies write them: the user's own signals, by which a change is judged."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic_core import to_json

from shared.domain.model import Input
from shared.domain.promql import check_query

MOST_GATES = 10
MOST_BYTES = 12 * 1024  # A full queue of operations must fit one transaction.
NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$"

Name = Annotated[str, Field(pattern=NAME)]
Bound = Annotated[float, Field(allow_inf_nan=False)]


class PrometheusGate(Input):
    endpoint: Name
    query: Annotated[str, Field(max_length=4000), AfterValidator(check_query)]
    min: Bound | None = None
    max: Bound | None = None
    on_no_data: Literal["wait", "pass", "fail"] = "wait"

    @model_validator(mode="after")
    def _has_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("needs min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("has a min above its max, so it could never pass")
        return self


class WebhookGate(Input):
    endpoint: Name


class Gate(Input):
    name: Name
    prometheus: PrometheusGate | None = None
    webhook: WebhookGate | None = None
    interval_seconds: Annotated[float, Field(gt=0, le=3600)] = 30
    timeout_seconds: Annotated[float, Field(gt=0, le=60)] = 10
    failures: Annotated[int, Field(ge=1, le=100)] = 2

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if (self.prometheus is None) == (self.webhook is None):
            raise ValueError("needs either prometheus or webhook")
        return self

    @property
    def endpoint(self) -> str:
        source = self.prometheus or self.webhook
        assert source
        return source.endpoint


def _check_together(gates: list[Gate]) -> list[Gate]:
    names = [gate.name.lower() for gate in gates]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"has two gates named {twice}")
    if len(to_json(gates)) > MOST_BYTES:
        raise ValueError(f"is larger than {MOST_BYTES // 1024} KiB; use recording rules")
    return gates


Gates = Annotated[list[Gate], Field(max_length=MOST_GATES), AfterValidator(_check_together)]


def reads_metrics(gates: Sequence[Gate]) -> bool:
    return any(gate.prometheus for gate in gates)
