"""The console's web server on loopback, and what it lets in.

The key is the first part of every path. A cookie would also go to every other port of this machine.
"""

import asyncio
import secrets
import webbrowser
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from aiohttp import web
from aiohttp.typedefs import Handler

from shared.loopback import HOST, is_own_host, is_own_origin
from tools.cli.client import Api
from tools.cli.signin import Address, SignIn
from tools.console import (
    advice,
    attention,
    change,
    fleet_plan,
    fleets,
    operations,
    pool_orders,
    pools,
)
from tools.console.page import CONSOLE, Console
from tools.console.readings import Readings
from tools.console.writes import Refusals, Writes

STATIC = Path(__file__).parent / "static"
LONGEST_URL = 2**18  # It holds a form's text, and comes again as the Referer.
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",  # With none at all, a form's Origin would be null.
    "X-Content-Type-Options": "nosniff",
}


async def serve_forever(address: Address, port: int, *, opens_browser: bool) -> None:
    async with aclosing(Api(address, SignIn(address))) as api, listening(api, port) as url:
        print(f"The console for {address.url} is at {url}", flush=True)
        with TemporaryDirectory(prefix="poolwright-") as folder:
            if opens_browser:
                await asyncio.to_thread(_open_browser, url, Path(folder, "console.html"))
            await asyncio.Event().wait()


def _open_browser(url: str, private: Path) -> None:
    """By way of a file, since every user of this machine can read a browser's arguments."""
    private.write_text(f'<meta http-equiv="refresh" content="0; url={url}">')
    webbrowser.open(private.as_uri())


@asynccontextmanager
async def listening(api: Api, port: int) -> AsyncIterator[str]:
    root, readings = f"/{secrets.token_urlsafe(24)}", Readings(api)
    app = web.Application(middlewares=[_guard])
    app[CONSOLE] = Console(root, api, readings, Writes(readings), Refusals())
    app.on_response_prepare.append(_add_headers)
    app.router.add_static(f"{root}/static", STATIC)
    for views in (attention, advice, pools, change, pool_orders, operations, fleet_plan, fleets):
        for route in views.routes:
            assert isinstance(route, web.RouteDef)
            app.router.add_route(route.method, root + route.path, route.handler)
    runner = web.AppRunner(
        app,
        access_log=None,
        shutdown_timeout=1,
        max_line_size=LONGEST_URL,
        max_field_size=LONGEST_URL,
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, HOST, port).start()
        yield f"http://{HOST}:{runner.addresses[0][1]}{root}/"
    finally:
        await runner.cleanup()
        await readings.aclose()


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    root = request.app[CONSOLE].root
    if not (
        is_own_host(request.host) and is_own_origin(request.host, request.headers.get("Origin"))
    ):
        raise web.HTTPForbidden(text="The console answers only its own pages, on localhost.")
    given = "/".join(request.raw_path.partition("?")[0].split("/")[:2])
    if not secrets.compare_digest(given.encode(errors="replace"), root.encode()):
        raise web.HTTPForbidden(text="Open the address that `poolwright console` printed.")
    if request.path == root:
        raise web.HTTPFound(f"{root}/")
    return await handler(request)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
