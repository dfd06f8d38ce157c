from contextlib import aclosing

import pytest
from playwright.async_api import expect

from tests.console.screen import Screen
from tests.support.programs import debian, npm
from tools.chromium import chromium
from tools.cli.client import Api
from tools.cli.signin import Address, SignIn
from tools.console.server import listening

TOKEN = "the-api-token"

expect.set_options(timeout=30_000)


@pytest.fixture
async def console(world):
    """The console's address, with its key and a last slash."""
    address = Address.of({"POOLWRIGHT_URL": world.host.url, "POOLWRIGHT_TOKEN": TOKEN})
    async with aclosing(Api(address, SignIn(address))) as api, listening(api, 0) as url:
        yield url


@pytest.fixture
async def screen():
    debian("chromium")
    axe = npm("axe", "axe-core@4.11") / "node_modules/axe-core/axe.min.js"
    async with chromium() as browser:
        screen = Screen(await (await browser.new_context()).new_page(), axe.read_text())
        yield screen
        assert screen.faults == []
