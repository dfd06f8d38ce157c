"""The routes of operations: status, result, lists, and the orders that a caller can give."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial

from starlette.responses import Response

from shared.api import answers, filters
from shared.api.call import Call
from shared.api.routes import PageOf, Route, cluster_path
from shared.domain.operation.document import Kind, Operation, OperationKey
from shared.domain.operation.outcomes import Status
from shared.domain.operation.view import OperationView, view_of
from shared.domain.problems import not_found, parse
from shared.engine import controls
from shared.engine.approval import approve
from shared.providers.arm_rules import AnyResource
from shared.providers.protocol import Provider
from shared.store.protocol import Skipped

CONTROLS = {"cancel": controls.cancel, "pause": controls.pause, "approve": approve}
ENDS_IN_POOL = (Kind.CREATE, Kind.UPDATE, Kind.UPGRADE, Kind.REPLACE)


def routes(provider: Provider | None) -> Iterator[Route]:
    """Without a provider, the one route that spans all clusters."""
    path = f"{cluster_path(provider) if provider else ''}/operations"
    route = partial(Route, provider=provider)
    yield route(
        "GET",
        path,
        "List operations, newest first",
        _list,
        {200: PageOf(OperationView)},
        query=filters.FILTERS,
    )
    if provider is None:
        return
    path += "/{operationId}"
    yield route("GET", path, "Show an operation", _status, {200: OperationView})
    ends = {200: AnyResource, 201: AnyResource, 202: None, 204: None}
    yield route("GET", f"{path}/result", "Show an operation's result", _result, ends)
    for name, control in CONTROLS.items():
        yield route(
            "POST",
            f"{path}/{name}",
            f"{name.title()} an operation",
            partial(_give, control),
            {200: OperationView},
        )
    yield route(
        "POST",
        f"{path}/resume",
        "Resume an operation",
        _resume,
        {200: OperationView},
        body=controls.ResumeRequest,
        body_is_optional=True,
    )


async def _list(call: Call) -> Response:
    """The store applies the caller's rights, so that no `nextLink` tells of a hidden operation."""
    query, skipped = filters.query_of(call), list[Skipped]()
    size, store = query.limit, call.services.store
    found = await store.operations(replace(query, limit=size + 1), skipped)
    if call.serving and not (found or skipped):
        await call.cluster()  # Only now: a backend's trouble must not hide what it made fail.
    positions = [*(op.position for op in found), *(other.position or "" for other in skipped)]
    positions.sort(reverse=True)
    shown = set(positions[:size])
    warnings = [other.warning for other in skipped if other.position in shown]
    views = [view_of(operation) for operation in found if operation.position in shown]
    last_key = positions[size - 1] if positions[size:] else None
    return answers.page(call, views, last_key, warnings=warnings)


async def _find(call: Call) -> Operation:
    id = call.name("operationId").lower()
    if operation := await call.services.store.read(Operation, call.cluster_id.key, id):
        return operation
    raise not_found(f"{call.cluster_id}/operations/{id}")


async def _status(call: Call) -> Response:
    operation = await _find(call)
    headers = None if operation.status.is_terminal else answers.retry_header(call)
    return answers.answer(view_of(operation), headers=headers)


async def _result(call: Call) -> Response:
    """What the request would have answered, had it been synchronous."""
    operation, catalog = await _find(call), call.context.catalog
    if not operation.status.is_terminal:
        return answers.started(call, operation)
    if operation.error:
        return answers.error(409 if operation.status is Status.CANCELED else 400, operation.error)
    if operation.pool is None:
        return answers.resource(await call.cluster_view())
    if operation.kind not in ENDS_IN_POOL:
        return Response(status_code=204)
    view = await catalog.pool(await call.cluster(), operation.pool)
    return answers.resource(view, 201 if operation.kind is Kind.CREATE else 200)


async def _resume(call: Call) -> Response:
    request = parse(controls.ResumeRequest, call.body(optional=True))
    return await _give(partial(controls.resume, accept=[*request.accept, *call.accepted]), call)


async def _give(control: Callable[..., Awaitable[None]], call: Call) -> Response:
    key = OperationKey(call.cluster_id.key, call.name("operationId").lower())
    given = partial(control, reason=call.reason)
    return answers.answer(view_of(await controls.give(call.services, key, given, call.caller)))
