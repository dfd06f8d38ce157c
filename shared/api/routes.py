"""A route and its bodies, described once for both the router and the OpenAPI document."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import BaseModel, Field, create_model
from starlette.responses import Response

from shared.api.call import Call
from shared.domain.model import Model
from shared.domain.pool.nodes import Finding
from shared.domain.problems import Problem
from shared.domain.rollout.plans import AsRead
from shared.domain.rollout.settings import RolloutSettings
from shared.providers.arm_rules import AnyResource
from shared.providers.protocol import Provider

SUBSCRIPTION = "/subscriptions/{subscriptionId}"
GROUP = SUBSCRIPTION + "/resourceGroups/{resourceGroupName}"
PAGING = ("$top", "$skipToken")


class ErrorResponse(Model):
    error: Problem


class Health(Model):
    status: str


class EveryCluster(Model):
    value: list[AnyResource]
    warnings: list[Finding]
    next_link: str | None = None


@dataclass(frozen=True)
class PageOf:
    entry: Any


@dataclass(frozen=True)
class ChangeOf:
    """A pool, with the members that only requests have."""

    pool: type[BaseModel]


Schema = type[BaseModel] | PageOf | ChangeOf


@cache
def model_of(schema: Schema) -> type[BaseModel]:
    """Made on demand, so that no cold start pays for it."""
    match schema:
        case PageOf(entry):
            fields: dict[str, Any] = {"value": (list[entry], ...), "next_link": (str | None, None)}  # type: ignore[valid-type]
            fields["warnings"] = (list[Finding], [])
            return create_model(f"{entry.__name__}Page", __base__=Model, **fields)
        case ChangeOf(pool):
            rollout: Any = (RolloutSettings | None, None)
            read: Any = (AsRead | None, Field(None, description="Only for the plan of a PATCH."))
            name = f"{pool.__name__}Change"
            return create_model(name, __base__=pool, rollout=rollout, as_read=read)
    return schema


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    summary: str
    handler: Callable[[Call], Awaitable[Response]]
    answers: Mapping[int, Schema | None]
    provider: Provider | None = None
    body: Schema | None = None
    body_is_optional: bool = False
    query: tuple[str, ...] = ()
    is_upstream: bool = False  # It is the cloud's own route too, so it needs an `api-version`.
    only_reads: bool = False  # Though not a GET.
    has_plan: bool = False  # Though not a pool's.

    @property
    def takes_digest(self) -> bool:
        return self.has_plan or (self.method != "GET" and "{poolName}" in self.path)

    @property
    def writes(self) -> bool:
        return self.method != "GET" and not self.only_reads


def cluster_path(provider: Provider) -> str:
    return f"{GROUP}/providers/{provider.surface.cluster_type}/{{clusterName}}"


def pool_path(provider: Provider) -> str:
    return f"{cluster_path(provider)}/{provider.surface.pool_type}/{{poolName}}"
