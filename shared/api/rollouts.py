"""The routes that plan, inspect and undo a rollout.

What reaches Kubernetes is imported where it is used, so that a plain PUT starts without it.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from starlette.responses import Response

from shared.api import answers
from shared.api.call import IGNORE_BUDGETS, Call
from shared.api.routes import ChangeOf, Route, pool_path
from shared.domain.operation.request import HeldPlan
from shared.domain.pool.edits import leaves
from shared.domain.pool.records import foreign_pools
from shared.domain.problems import Rejected, conflict, not_found, parse
from shared.domain.rollout.machines import ShrinkRequest
from shared.domain.rollout.plans import AsRead, Plan, Revisions, RevisionView
from shared.engine.accept import STALE_ETAG
from shared.engine.catalog import briefly
from shared.engine.views import View
from shared.providers.errors import BackendError
from shared.providers.protocol import Provider
from shared.rollout import requests
from shared.rollout.plan.rollback import course_of, read_retained
from shared.rollout.requests import AdoptRequest, PruneRequest, RetireRequest, retire, shrink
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
        query=("method", "action", IGNORE_BUDGETS),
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
    yield post(f"{path}/adopt", "Rebuild a lost record from its marks", _adopt, body=AdoptRequest)


async def _plan(call: Call) -> Response:
    from shared.rollout.plan.held import digest_as_read, plan_again, require_same
    from shared.rollout.plan.request import plan_request
    from shared.rollout.plan.writes import with_foreign_pools

    action, digest = call.http.query_params.get("action"), call.digest
    ask = call.ask(_method_to_plan(call) if action is None else action.lower())
    services, access = call.services, call.context.kubernetes
    view = await view_to_plan(call, is_held="asRead" in ask.body)
    if view.shown is None and action is None and "method" not in call.http.query_params:
        ask.verb = "PUT"  # Whatever its nulls suggest, since nothing else makes a pool.
    if ask.verb == "PATCH" and (stated := ask.body.pop("asRead", None)) is not None:
        as_read = await digest_as_read(services, access, view, ask, parse(AsRead, stated, "asRead"))
        if digest and as_read:  # Both must hold.
            held = HeldPlan(digest=as_read, ask=ask)
            require_same(as_read, await plan_again(services, access, view, held))
        digest = digest or as_read
    if digest:
        planned = await plan_again(services, access, view, HeldPlan(digest=digest, ask=ask))
        require_same(digest, planned)
    else:
        planned = await plan_request(services, access, view, ask)
    return answers.answer((await with_foreign_pools(planned, view)).to_json())


def _method_to_plan(call: Call) -> str:
    """Unless it is told, a null is what shows that the body is a PATCH's."""
    if (method := call.http.query_params.get("method")) is None:
        has_null = any(value is None for _, value in leaves(call.body(), [("rollout",)]))
        return "PATCH" if has_null else "PUT"
    if method.upper() not in ("PUT", "PATCH", "DELETE"):
        raise Rejected(400, "InvalidParameter", "method must be PUT, PATCH or DELETE.", "method")
    return method.upper()


async def view_to_plan(call: Call, *, is_held: bool = False) -> View:
    name, catalog, cluster = call.pool, call.context.catalog, await call.cluster()
    reading = await catalog.read_pool(cluster, name, force=True, patient=True)
    view = await catalog.view(cluster, reading.record)
    if owner := view.pool.revision_of:
        raise conflict(f"{name} is a revision of {owner}: plan that pool.", view.resource_id)
    if view.shown is None and reading.failure:
        raise reading.failure
    if not view.pool.is_in_use:
        await catalog.require_no_lost_revision(await catalog.cluster(cluster.id), name)
    if call.if_match and not {"*", view.etag}.intersection(call.if_match):
        await catalog.keep(reading)  # The caller's next GET must show why.
        raise Rejected(412, "PreconditionFailed", STALE_ETAG, view.resource_id)
    if is_held:
        await catalog.keep(reading)  # Likewise.
    return view


async def _revisions(call: Call) -> Response:
    from shared.rollout.plan.rollback import opened_revisions

    name, cluster = call.pool, await call.cluster()
    reading = await call.context.catalog.read_pool(cluster, name, patient=True)
    record, warnings = reading.record, []
    if not (record.revisions or record.observed or record.queue):
        raise reading.failure or not_found(call.http.scope["path"].rpartition("/")[0])
    # While an operation is open, the backend's read budget is its own.
    if not (record.queue or call.context.catalog.takes_any_age):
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
        await requests.require_instances(call.context.kubernetes, view, request.instances)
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


async def _adopt(call: Call) -> Response:
    from shared.rollout.adopt import accept_adoption

    request = parse(AdoptRequest, call.body(optional=True))
    decide = partial(accept_adoption, access=call.context.kubernetes, request=request)
    return answers.started(call, (await call.accept(decide, reread=True)).operation)
