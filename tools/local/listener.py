"""The HTTP trigger, on loopback. It may ask for no token, so no web page may reach it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import azure.functions as func
from aiohttp import web

from shared.api import answers
from shared.api.bodies import too_large
from shared.domain.problems import Rejected
from shared.engine.writes import MAX_BODY_BYTES
from shared.loopback import HOST, is_own_host, is_own_origin
from tools.local.triggers import Function


@asynccontextmanager
async def listen(function: Function, port: int) -> AsyncIterator[str]:
    async def handle(request: web.BaseRequest) -> web.Response:
        try:
            _require_local(request.host, request.headers.get("Origin"))
            if not request.raw_path.startswith("/"):
                raise Rejected(400, "InvalidParameter", "The path must start with /.", "path")
            body = await _read(request)
        except Rejected as rejection:
            refusal = answers.error(rejection.status, rejection.problem)
            return web.Response(status=rejection.status, body=refusal.body, headers=refusal.headers)
        headers = {name: _as_text(value) for name, value in request.headers.items()}
        url = f"http://{request.host}{_as_text(request.raw_path)}"
        response = await function.invoke(
            func.HttpRequest(request.method, url, headers=headers, body=body)
        )
        return web.Response(
            status=response.status_code, body=response.get_body(), headers=response.headers.items()
        )

    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, HOST, port, backlog=1024).start()
        yield f"http://{HOST}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def _require_local(host: str, origin: str | None) -> None:
    if not is_own_host(host):
        raise Rejected(403, "ForeignHost", "The local host answers only to localhost.", "Host")
    if not is_own_origin(host, origin):
        raise Rejected(403, "ForeignOrigin", "The local host answers no other site.", "Origin")


async def _read(request: web.BaseRequest) -> bytes:
    if request.headers.get("Expect", "").lower() == "100-continue":  # As curl sends.
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    try:
        return await request.clone(client_max_size=MAX_BODY_BYTES + 1).read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large() from None
    except web.RequestPayloadError:
        message = "The body does not match its Content-Encoding or Transfer-Encoding."
        raise Rejected(400, "InvalidRequestContent", message) from None


def _as_text(raw: str) -> str:
    """aiohttp keeps bytes that are not UTF-8 as surrogates, which cannot be encoded again."""
    return raw.encode(errors="surrogateescape").decode(errors="replace")
