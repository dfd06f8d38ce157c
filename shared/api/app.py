"""Every route behind one HTTP trigger."""

import logging
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from urllib.parse import unquote, urlsplit
from uuid import uuid4

import azure.functions as func
from starlette import routing
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from shared.api import (
    advice,
    answers,
    caller,
    checks,
    clusters,
    fleets,
    history,
    instances,
    notifications,
    openapi,
    operations,
    pools,
    rollouts,
)
from shared.api.bodies import too_large
from shared.api.call import Call, Context
from shared.api.guard import serve
from shared.api.routes import Health, Route
from shared.domain.model import Json
from shared.domain.problems import Problem, Rejected
from shared.engine.logs import log
from shared.engine.writes import MAX_BODY_BYTES
from shared.settings import complaints

# The ASGI adapter drops `;x`, decodes `%2F` into a separator and fails on bytes that are not UTF-8.
UNSAFE_IN_PATH = re.compile(r"[;\\\x00-\x1f\x7f\ufffd]")


class Api:
    def __init__(self, context: Context) -> None:
        self._routes = list(self._all_routes(context))
        app = Starlette(
            routes=[_Mounted(context, route) for route in self._routes],
            exception_handlers={HTTPException: _no_such_route},
        )
        app.router.redirect_slashes = False
        self._adapter = func.AsgiMiddleware(app)

    async def handle(self, request: func.HttpRequest) -> func.HttpResponse:
        path = urlsplit(request.url).path
        if UNSAFE_IN_PATH.search(unquote(path)) or "%2f" in path.lower():
            message = "The path holds ; or \\, an encoded /, a control character or invalid UTF-8."
            return _refusal(Rejected(400, "InvalidParameter", message, "path"))
        if len(request.get_body()) > MAX_BODY_BYTES:
            return _refusal(too_large())
        if "transfer-encoding" in request.headers and not request.get_body():
            # Azure's host passes on no body of unstated length, and no body means the defaults.
            message = "No body arrived. Send the request with a Content-Length, and not in chunks."
            return _refusal(Rejected(411, "LengthRequired", message))
        response: func.HttpResponse = await self._adapter.handle_async(request)
        return response

    @cached_property
    def document(self) -> Json:
        return openapi.document(self._routes)

    def _all_routes(self, context: Context) -> Iterator[Route]:
        for provider in context.services.providers.values():
            for module in (operations, history, pools, rollouts, instances, clusters, checks):
                yield from module.routes(provider)
        yield from operations.routes(None)
        yield from history.routes(None)
        yield clusters.route_for_all()
        for across_clusters in (fleets, advice, notifications, caller):
            yield from across_clusters.routes()
        yield Route("GET", "/health", "Check that the API is up", _health, {200: Health})
        yield Route("GET", "/openapi.json", "Show this document", self._describe, {200: None})

    async def _describe(self, call: Call) -> Response:
        return answers.answer(self.document)


async def answer_with(api: Callable[[], Api], request: func.HttpRequest) -> func.HttpResponse:
    """With a bad setting there is no API, and the host would answer a bare 500."""
    try:
        ready = api()
    except ValueError as error:
        for complaint in complaints(error):
            log("bad-setting", complaint, logging.ERROR)
        # No one has signed in yet, so the cause stays in the log.
        message = "A setting is missing or wrong. The log names it, under the event bad-setting."
        return _refusal(Rejected(503, "InvalidSetting", message))
    return await ready.handle(request)


class _Mounted(routing.BaseRoute):
    """Compiled when a path of its depth first comes: compiling them all slowed every cold start."""

    def __init__(self, context: Context, route: Route) -> None:
        self._context, self._route = context, route
        self._depth = route.path.count("/")

    def matches(self, scope: Scope) -> tuple[routing.Match, Scope]:
        if scope["path"].count("/") != self._depth:
            return routing.Match.NONE, {}
        return self._compiled.matches(scope)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._compiled.handle(scope, receive, send)

    @cached_property
    def _compiled(self) -> routing.Route:
        route, endpoint = self._route, partial(serve, self._context, self._route)
        compiled = routing.Route(route.path, endpoint, methods=[route.method], name=route.summary)
        compiled.path_regex = re.compile(compiled.path_regex.pattern, re.IGNORECASE)  # As in ARM.
        return compiled


async def _health(call: Call) -> Response:
    return answers.answer(Health(status="ok").to_json())


async def _no_such_route(request: Request, error: Exception) -> Response:
    status = error.status_code if isinstance(error, HTTPException) else 404
    code = "MethodNotAllowed" if status == 405 else "NotFound"
    message = f"There is no route for {request.method} {request.scope['path'][:500]}."
    response = answers.error(status, Problem(code=code, message=message))
    response.headers["x-ms-request-id"] = str(uuid4())
    return response


def _refusal(rejection: Rejected) -> func.HttpResponse:
    response = answers.error(rejection.status, rejection.problem)
    headers = {**response.headers, "x-ms-request-id": str(uuid4())}
    return func.HttpResponse(bytes(response.body), status_code=rejection.status, headers=headers)
