from contextlib import aclosing, asynccontextmanager

import aiohttp
import pytest
from playwright.async_api import expect

from tests.console.line import Line
from tests.console.screen import Screen
from tests.console.visitor import Visitor
from tests.support.programs import debian, npm
from tools.chromium import chromium
from tools.cli.client import Api
from tools.cli.signin import Address, SignIn
from tools.console.server import listening

TOKEN = "the-api-token"

expect.set_options(timeout=30_000)


@pytest.fixture
async def line(world):
    async with Line(world.host.url).serve() as line:
        yield line


@pytest.fixture
async def console(world):
    """The console's address, with its key and a last slash."""
    async with console_for(world.host.url) as url:
        yield url


@asynccontextmanager
async def console_for(api_url):
    address = Address.of({"POOLWRIGHT_URL": api_url, "POOLWRIGHT_TOKEN": TOKEN})
    async with aclosing(Api(address, SignIn(address))) as api, listening(api, 0) as url:
        yield url


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.fixture
def visitor(http, console):
    return Visitor(http, console)


@pytest.fixture
async def screen():
    debian("chromium")
    axe = npm("axe", "axe-core@4.11") / "node_modules/axe-core/axe.min.js"
    async with chromium() as browser:
        screen = Screen(await (await browser.new_context()).new_page(), axe.read_text())
        yield screen
        assert screen.faults == []
