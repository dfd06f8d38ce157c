"""Two ways to reach the API: a server on loopback, and a transport with no sockets."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Protocol

import httpx2
from aiohttp import web

from tools.simulator.kubernetes.api import Api
from tools.simulator.kubernetes.reading import Stream
from tools.simulator.wire import Request, Response

TICK_SECONDS = 0.02
_JSON = {"Content-Type": "application/json"}


class Handler(Protocol):
    def handle(self, request: Request) -> Response | Stream: ...


class Transport(httpx2.AsyncBaseTransport):
    def __init__(self, api: Api) -> None:
        self._api = api

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body = await request.aread()
        await asyncio.sleep(0)  # A real call lets other tasks run.
        answer = self._api.handle(Request(request.method, str(request.url), request.headers, body))
        if isinstance(answer, Response):
            return httpx2.Response(answer.status, headers=answer.headers, content=answer.body)
        return httpx2.Response(200, headers=_JSON, stream=_Lines(answer))


class _Lines(httpx2.AsyncByteStream):
    def __init__(self, lines: Stream) -> None:
        self._lines = lines

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for line in self._lines:
            yield line

    async def aclose(self) -> None:
        await self._lines.aclose()


@contextlib.asynccontextmanager
async def serve(api: Handler, tick: Callable[[], None], port: int) -> AsyncIterator[str]:
    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        body = await request.read()
        answer = api.handle(Request(request.method, str(request.url), request.headers, body))
        if isinstance(answer, Response):
            return web.Response(status=answer.status, headers=answer.headers, body=answer.body)
        response = web.StreamResponse(headers=_JSON)
        with contextlib.suppress(ConnectionError):  # Hanging up is how a client ends a watch.
            async with contextlib.aclosing(answer):
                await response.prepare(request)
                async for line in answer:
                    await response.write(line)
        return response

    async def keep_ticking() -> None:
        while True:
            tick()
            await asyncio.sleep(TICK_SECONDS)

    server = web.Server(handle, access_log=None, handler_cancellation=True)
    runner = web.ServerRunner(server, shutdown_timeout=0.05)  # Watches never end by themselves.
    await runner.setup()
    ticker = asyncio.create_task(keep_ticking())
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        ticker.cancel()
        await runner.cleanup()
        with contextlib.suppress(asyncio.CancelledError):
            await ticker
