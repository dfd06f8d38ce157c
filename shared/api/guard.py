"""What stands between the router and every handler: sign-in, rights, and errors in ARM's form."""

import re
from dataclasses import replace
from uuid import uuid4

from starlette.requests import Request
from starlette.responses import Response

from shared.api import answers
from shared.api.call import Call, Context
from shared.api.openapi import API_VERSION
from shared.api.routes import PAGING, Route
from shared.domain.callers import Caller, Role
from shared.domain.documents import NewerFormat
from shared.domain.problems import Problem, Rejected
from shared.domain.rollout.plans import PLAN_HEADER
from shared.domain.spelling import closest, suggesting
from shared.engine.catalog import Catalog
from shared.engine.logs import log_fault
from shared.providers.errors import BackendError, Refused, Throttled
from shared.providers.pacer import spending_for
from shared.providers.sharing import Purpose, Spender, account
from shared.store.protocol import Conflict, StoreUnavailable

NOBODY = Caller("", "", "User", ())


async def serve(context: Context, route: Route, http: Request) -> Response:
    http.state.request_id = request_id = str(uuid4())
    try:
        call = await _admit(context, route, http)
        with spending_for(_spender(call, route)):
            response = await route.handler(call)
    except Exception as error:
        response = _failure(error, context.services.pace.poll_seconds, request_id)
    response.headers["x-ms-request-id"] = request_id
    echo = http.headers.get("x-ms-client-request-id", "")
    if http.headers.get("x-ms-return-client-request-id") == "true" and echo.isascii():
        response.headers["x-ms-client-request-id"] = echo
    return response


async def _admit(context: Context, route: Route, http: Request) -> Call:
    if route.path == "/health":
        return Call(context, http, b"", NOBODY, None)
    caller = await context.sign_in.identify(http.headers.get("authorization"))
    if http.method == "GET" and "max-stale" in http.headers.get("cache-control", "").split(", "):
        context = replace(context, catalog=Catalog(context.services, takes_any_age=True))
    call = Call(context, http, await http.body(), caller, route.provider)
    _authorise(call, "Operator" if route.writes else "Reader")
    if not route.writes and "clusterName" in http.path_params:
        services = context.services.to_plan_for(caller, call.cluster_id)
        call.context = replace(context, services=services)
    if not route.is_upstream or set(PAGING) <= set(route.query):
        _refuse_unknown_parameters(route, http)
    if route.writes and PLAN_HEADER in http.headers and not route.takes_digest:
        message = f"This request has no plan that {PLAN_HEADER} could hold it to."
        raise Rejected(400, "InvalidParameter", message, PLAN_HEADER)
    if route.is_upstream:
        version = http.query_params.get("api-version")
        if not version:
            message = "The api-version query parameter is required, such as 2026-09-01."
            raise Rejected(400, "InvalidParameter", message, "api-version")
        if not re.fullmatch(API_VERSION, version):
            message = f"The api-version {version[:50]!r} is not of the form 2026-09-01."
            raise Rejected(400, "InvalidResourceType", message, "api-version")
    return call


def _refuse_unknown_parameters(route: Route, http: Request) -> None:
    """A mistyped filter would pass for one that matched everything."""
    for name in http.query_params:
        if name not in (*route.query, *PAGING, "api-version"):  # A short list comes whole.
            takes = f"This route takes {', '.join(route.query) or 'none'}"
            suggestion = suggesting(closest(name, route.query)) or "."
            message = f"There is no parameter {name[:100]!r}. {takes}{suggestion}"
        elif len(set(http.query_params.getlist(name))) > 1:
            message = f"{name} is given more than once."
        else:
            continue
        raise Rejected(400, "InvalidParameter", message, name[:100])


def _spender(call: Call, route: Route) -> Spender:
    """Reads have accounts of their own, so that no reader makes a cluster's operations wait."""
    clusters = [call.cluster_id.key] if "clusterName" in call.http.path_params else []
    if route.writes:
        return Spender(Purpose.WRITE, tuple(map(account, clusters)))
    return Spender(Purpose.READ, tuple(account(f"read {n}") for n in (*clusters, call.caller.id)))


def _authorise(call: Call, role: Role) -> None:
    if "clusterName" in call.http.path_params:
        scope = str(call.cluster_id)
        allowed = call.caller.may(role, scope)
    else:  # A list or a fleet rollout, which looks at each cluster's grant itself.
        subscription, group = map(call.optional_name, ("subscriptionId", "resourceGroupName"))
        scope = f"/subscriptions/{subscription}" if subscription else ""
        scope += f"/resourceGroups/{group}" if group else ""
        allowed = call.caller.may_read_within(scope)
    if not allowed:
        raise Rejected(
            403,
            "AuthorizationFailed",
            f"{call.caller.name} ({call.caller.id}) has no {role} grant on {scope or 'anything'}. "
            "Grants are listed in the setting POOLWRIGHT_GRANTS.",
        )


def _failure(error: Exception, poll_seconds: float, request_id: str) -> Response:
    match error:
        case Rejected():
            return answers.error(error.status, error.problem)
        case Refused():
            # The backend's 403 is about Poolwright's rights, not the caller's.
            return answers.error(
                error.status if error.status in (400, 404, 409) else 502, error.problem
            )
        case BackendError():
            status = 429 if isinstance(error, Throttled) else 503
            return answers.error(status, error.problem, error.retry_after or poll_seconds)
        case Conflict():
            problem = Problem(code="Conflict", message="Too many writers at once. Send it again.")
            return answers.error(429, problem, retry_after=1)
        case NewerFormat():
            return answers.error(409, Problem(code="NewerFormat", message=str(error)))
    log_fault("fault", error, correlationId=request_id)
    if isinstance(error, StoreUnavailable):
        message = "The store did not answer. Send the request again, with the same request id."
        return answers.error(503, Problem(code="ServiceUnavailable", message=message), poll_seconds)
    message = f"Poolwright hit a fault. Its log has the details, under {request_id}."
    return answers.error(500, Problem(code="InternalServerError", message=message))
