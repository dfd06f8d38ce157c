"""The machine's Chromium under Playwright, for the console's tests and its picture."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from playwright.async_api import Browser, async_playwright

# It is to reach nothing but loopback.
QUIET = ["--disable-quic", "--disable-gpu", "--no-proxy-server"]
QUIET += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@asynccontextmanager
async def chromium() -> AsyncIterator[Browser]:
    if not (path := shutil.which("chromium")):
        raise FileNotFoundError("chromium is not on PATH")
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=path, args=QUIET) as browser,
    ):
        yield browser
