"""The routes that steer a simulator from another process. No fault or token applies to them."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from typing import Any, Literal, Protocol

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from tools.simulator.aks.api import Aks
from tools.simulator.aro.api import Aro
from tools.simulator.faults import Fault
from tools.simulator.fleet import GROUP, SUBSCRIPTION
from tools.simulator.routing import Router
from tools.simulator.wire import Request, Response

PREFIX = "/simulator/"


class Steered(Protocol):
    aks: Aks
    aro: Aro

    @property
    def calls(self) -> Iterable[Any]: ...

    def inject(self, fault: Fault) -> object: ...

    def clear_faults(self) -> None: ...


class _NewCluster(BaseModel, extra="forbid"):
    provider: Literal["aks", "aro"]
    name: str = Field(pattern=r"^[^/]+$")
    subscription: str = Field(default=SUBSCRIPTION, pattern=r"^[^/]+$")
    group: str = Field(default=GROUP, pattern=r"^[^/]+$")
    version: str | None = Field(default=None, pattern=r"^[0-9]+\.[0-9]+\.[0-9]+$")


def router(simulator: Steered) -> Router:
    routes = [
        ("POST", "faults", _add_fault),
        ("DELETE", "faults", _clear_faults),
        ("GET", "calls", _list_calls),
        ("POST", "clusters", _add_cluster),
    ]
    return Router(
        [(method, PREFIX + path, partial(_run, act, simulator)) for method, path, act in routes],
        unmatched=lambda status, request: _error(status, f"No {request.method} {request.path}"),
    )


def _run(
    act: Callable[[Steered, Request], Response], simulator: Steered, request: Request
) -> Response:
    try:
        return act(simulator, request)
    except ValidationError as error:
        problems = (": ".join([*map(str, item["loc"]), item["msg"]]) for item in error.errors())
        return _error(400, "; ".join(problems))
    except ValueError as error:
        return _error(400, str(error))


def _error(status: int, message: str) -> Response:
    return Response.of(status, {"error": message})


def _add_fault(simulator: Steered, request: Request) -> Response:
    simulator.inject(TypeAdapter(Fault).validate_json(request.body))
    return Response(204)


def _clear_faults(simulator: Steered, request: Request) -> Response:
    simulator.clear_faults()
    return Response(204)


def _list_calls(simulator: Steered, request: Request) -> Response:
    calls = [asdict(call) for call in simulator.calls]
    for call in calls:
        call["headers"].pop("authorization", None)
    return Response.of(200, {"value": calls})


def _add_cluster(simulator: Steered, request: Request) -> Response:
    wanted = _NewCluster.model_validate_json(request.body)
    backend = simulator.aks if wanted.provider == "aks" else simulator.aro
    cluster = backend.add_cluster(**wanted.model_dump(exclude={"provider"}, exclude_none=True))
    return Response.of(201, {"id": cluster.id, "path": cluster.path})
