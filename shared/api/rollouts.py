"""The routes that plan, inspect and undo a rollout.

What reaches Kubernetes is imported where it is used, so that a plain PUT starts without it.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial

from starlette.responses import Response

from shared.api import answers
from shared.api.call import Call
from shared.api.instances import require_instances
from shared.api.routes import ChangeOf, Route, pool_path
from shared.domain.operation.document import Kind
from shared.domain.pool.edits import leaves
from shared.domain.pool.records import foreign_pools
from shared.domain.problems import Rejected, conflict, not_found, parse
from shared.domain.rollout.machines import ShrinkRequest
from shared.domain.rollout.plans import Plan, Revisions, RevisionView
from shared.engine.catalog import briefly
from shared.engine.views import View
from shared.engine.writes import joined_by, propose
from shared.providers.errors import BackendError
from shared.providers.protocol import Provider
from shared.rollout import requests
from shared.rollout.plan.rollback import course_of, read_retained
from shared.rollout.requests import PruneRequest, RetireRequest, retire, shrink
from shared.rollout.rollback import RollbackRequest, rollback


def routes(provider: Provider) -> Iterator[Route]:
    path, change = pool_path(provider), ChangeOf(provider.surface.pool_model)
    yield Route(
        "GET",
        f"{path}/revisions",
        "List a pool's revisions",
        _revisions,
        {200: Revisions},
        provider,
    )
    post = partial(Route, "POST", provider=provider)
    yield post(
        f"{path}/plan",
        "Show what a change would do",
        _plan,
        {200: Plan},
        body=change,
        query=("method", "action"),
        only_reads=True,
    )
    post = partial(post, answers={202: None}, body_is_optional=True)
    yield post(f"{path}/rollback", "Undo the last change, once", _rollback, body=RollbackRequest)
    yield post(f"{path}/retire", "Drain a pool, and delete it later", _retire, body=RetireRequest)
    yield post(
        f"{path}/shrink",
        "Drain some machines, and delete them",
        _shrink,
        body=ShrinkRequest,
        body_is_optional=False,
    )
    yield post(f"{path}/prune", "Delete a retained revision now", _prune, body=PruneRequest)
    yield post(f"{path}/release", "Leave each revision as an ordinary pool", _release)


async def _plan(call: Call) -> Response:
    from shared.rollout.plan.writes import with_foreign_pools

    action = call.http.query_params.get("action")
    if action is not None and action.lower() not in PLANNED_ACTIONS:
        message = f"action must be one of: {', '.join(PLANNED_ACTIONS)}."
        raise Rejected(400, "InvalidParameter", message, "action")
    planner = _plan_write if action is None else PLANNED_ACTIONS[action.lower()]
    view = await view_to_plan(call)
    return answers.answer((await with_foreign_pools(await planner(call, view), view)).to_json())


async def view_to_plan(call: Call) -> View:
    name, catalog, cluster = call.pool, call.context.catalog, await call.cluster()
    reading = await catalog.read_pool(cluster, name, force=True, patient=True)
    view = await catalog.view(cluster, reading.record)
    if owner := view.pool.revision_of:
        raise conflict(f"{name} is a revision of {owner}: plan that pool.", view.resource_id)
    if view.shown is None and reading.failure:
        raise reading.failure
    return view


async def _plan_write(call: Call, view: View) -> Plan:
    from shared.rollout.plan.writes import plan

    if call.http.query_params.get("method", "").upper() == "DELETE":
        return await _plan_delete(call, view)
    body = call.body()
    # Unless it is told, a null is what shows that the body is a PATCH's.
    has_null = any(value is None for _, value in leaves(body, [("rollout",)]))
    method = call.http.query_params.get("method", "PATCH" if has_null else "PUT").upper()
    if method not in ("PUT", "PATCH"):
        raise Rejected(400, "InvalidParameter", "method must be PUT, PATCH or DELETE.", "method")
    merge = method == "PATCH"
    view.require_serving()
    proposal = propose(view, body, merge=merge)
    joined = joined_by(view, proposal, body, merge=merge)
    return await plan(call.services, call.context.kubernetes, view, proposal, joined, call.accepted)


async def _plan_rollback(call: Call, view: View) -> Plan:
    from shared.rollout.plan.writes import plan_rollback

    request = parse(RollbackRequest, call.body(optional=True))
    if view.shown is None and not view.pool.revisions:
        raise not_found(view.resource_id)
    return await plan_rollback(call.services, call.context.kubernetes, view, request, call.accepted)


async def _plan_shrink(call: Call, view: View) -> Plan:
    from shared.rollout.plan.removals import plan_shrink

    request, view = parse(ShrinkRequest, call.body()), _existing(view)
    view.require_serving()
    await require_instances(call, view, request.instances)
    return await plan_shrink(call.services, call.context.kubernetes, view, request, call.accepted)


async def _plan_retire(call: Call, view: View) -> Plan:
    from shared.rollout.plan.removals import plan_retire

    request, view = parse(RetireRequest, call.body(optional=True)), _existing(view)
    if not view.open(Kind.RETIRE):  # Asking again joins that one.
        view.require_serving()
    return await plan_retire(
        call.services, call.context.kubernetes, view, request.rollout, call.accepted
    )


async def _plan_delete(call: Call, view: View) -> Plan:
    from shared.rollout.plan.removals import plan_delete

    return await plan_delete(call.services, _existing(view))


def _existing(view: View) -> View:
    if view.shown is None:
        raise not_found(view.resource_id)
    return view


PLANNED_ACTIONS: dict[str, Callable[[Call, View], Awaitable[Plan]]] = {
    "shrink": _plan_shrink,
    "retire": _plan_retire,
    "rollback": _plan_rollback,
}


async def _revisions(call: Call) -> Response:
    from shared.rollout.plan.rollback import opened_revisions

    name, cluster = call.pool, await call.cluster()
    reading = await call.context.catalog.read_pool(cluster, name, patient=True)
    record, warnings = reading.record, []
    if not (record.revisions or record.observed or record.queue):
        raise reading.failure or not_found(call.http.scope["path"].rpartition("/")[0])
    if not record.queue:  # While an operation is open, the backend's read budget is its own.
        with suppress(BackendError):
            warnings = list(foreign_pools(record, await call.provider.backend.list_pools(cluster)))
        warnings += await opened_revisions(call.provider, call.context.kubernetes, cluster, record)
    revisions = sorted(record.revisions or [record.active_revision], key=lambda r: r.number)
    views = [
        RevisionView(
            name=r.name,
            number=r.number,
            state=r.state,
            prune_at=r.prune_at if r.prune_operation else None,
        )
        for r in revisions
    ]
    return answers.answer(Revisions(value=views, warnings=warnings).to_json())


async def _rollback(call: Call) -> Response:
    request = parse(RollbackRequest, call.body(optional=True))
    retained, catalog = None, call.context.catalog
    with suppress(BackendError, Rejected):  # Only for the record of what it changes.
        cluster = await call.cluster()
        view = await catalog.view(cluster, (await catalog.read_pool(cluster, call.pool)).record)
        if target := course_of(view, request.revision).target:
            retained = await briefly(partial(read_retained, view, target))
    decide = partial(rollback, request=request, retained=retained)
    return answers.started(call, (await call.accept(decide)).operation)


async def _shrink(call: Call) -> Response:
    request = parse(ShrinkRequest, call.body())
    if request.instances:
        view = await call.context.catalog.pool(await call.cluster(), call.pool)
        await require_instances(call, view, request.instances)
    accepted = await call.accept(partial(shrink, request=request), reread=True)
    return answers.started(call, accepted.operation)


async def _retire(call: Call) -> Response:
    request = parse(RetireRequest, call.body(optional=True))
    return answers.started(call, (await call.accept(partial(retire, request=request))).operation)


async def _prune(call: Call) -> Response:
    request = parse(PruneRequest, call.body(optional=True))
    return answers.started(
        call, (await call.accept(partial(requests.prune, request=request))).operation
    )


async def _release(call: Call) -> Response:
    return answers.started(call, (await call.accept(requests.release, reread=True)).operation)
