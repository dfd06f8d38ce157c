"""A pool's routes, as its cloud has them."""

from collections.abc import Iterator
from functools import partial

from starlette.responses import Response

from shared.api import answers
from shared.api.call import Call
from shared.api.routes import PAGING, ChangeOf, PageOf, Route, cluster_path, pool_path
from shared.domain.model import Json
from shared.domain.operation.document import Kind
from shared.domain.pool.nodes import Finding
from shared.domain.problems import Rejected, parse
from shared.engine import writes
from shared.providers.protocol import Action, Provider

IGNORE_BUDGETS = "ignore-pod-disruption-budget"


def routes(provider: Provider) -> Iterator[Route]:
    surface, path = provider.surface, pool_path(provider)
    route = partial(Route, provider=provider, is_upstream=True)
    pool, change = surface.pool_model, ChangeOf(surface.pool_model)
    pools = f"{cluster_path(provider)}/{surface.pool_type}"
    yield route("GET", pools, "List pools", _list, {200: PageOf(pool)}, query=PAGING)
    yield route("GET", path, "Show a pool", _get, {200: pool})
    yield route("PUT", path, "Create or change a pool", _put, {200: pool, 201: pool}, body=change)
    yield route("PATCH", path, "Change a pool by merge patch", _patch, {202: pool}, body=change)
    yield route(
        "DELETE",
        path,
        "Delete a pool",
        _delete,
        {202: None, 204: None},
        body=writes.ActionRequest,
        body_is_optional=True,
        query=(IGNORE_BUDGETS,),
    )
    for action in surface.actions:
        yield route(
            "POST",
            f"{path}/{action.name}",
            action.summary,
            partial(_act, action),
            {202: None},
            body=writes.ActionRequest if action.as_replacement else action.body,
            body_is_optional=action.body is None,
        )


async def _list(call: Call) -> Response:
    catalog, warnings = call.context.catalog, list[Finding]()
    views = await catalog.pools(await catalog.cluster(call.cluster_id), warnings)
    return answers.page_of(
        call,
        views,
        lambda view: view.record.id,
        lambda view: view.body(),
        **answers.warned(warnings),
    )


async def _get(call: Call) -> Response:
    name = call.pool
    return answers.resource(await call.context.catalog.pool(await call.cluster(), name))


def _change(call: Call) -> Json:
    """Whoever holds a write to the plan of a replacement has consented to new nodes."""
    body = call.body()
    consents = (call.digest or "").startswith("Replace.") and body.get("rollout") is None
    return body | {"rollout": {}} if consents else body


async def _put(call: Call) -> Response:
    accepted = await call.accept(partial(writes.write_pool, body=_change(call), merge=False))
    creates = accepted.operation and accepted.operation.kind is Kind.CREATE
    return answers.changing(call, accepted, 201 if creates else 200)


async def _patch(call: Call) -> Response:
    accepted = await call.accept(partial(writes.write_pool, body=_change(call), merge=True))
    return answers.changing(call, accepted, 202)


async def _delete(call: Call) -> Response:
    delete = partial(
        writes.delete_pool,
        access=call.context.kubernetes,
        ignore_budgets=call.flag(IGNORE_BUDGETS),
        rollout=parse(writes.ActionRequest, call.body(optional=True)).rollout,
    )
    try:
        return answers.started(call, (await call.accept(delete)).operation)
    except Rejected as rejection:
        if rejection.status != 404:
            raise
        return Response(status_code=204)  # Its cluster is gone, and so is the pool.


async def _act(action: Action, call: Call) -> Response:
    arguments = parse(action.body, call.body()).model_dump(mode="json") if action.body else {}
    more = call.body(optional=True) if action.as_replacement else {}
    rollout = parse(writes.ActionRequest, more).rollout
    act = partial(writes.act, action=action, arguments=arguments, rollout=rollout)
    accepted = await call.accept(act, reread=action.kind is Kind.ABORT or rollout is not None)
    return answers.started(call, accepted.operation)
