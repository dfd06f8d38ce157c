"""A browser's page, and the checks that every view must pass."""

import os
import re
from pathlib import Path

from playwright.async_api import expect

AUDIT = """async () => (await axe.run()).violations.map(
    (each) => `${each.id}: ${each.nodes[0].html} ${each.nodes[0].failureSummary}`)"""
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


class Screen:
    def __init__(self, page, axe):
        self.page, self._axe, self.faults = page, axe, []
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", self._on_console)
        page.on("response", self._on_response)

    def _on_console(self, message):
        # axe tries to fetch the style sheet, and to add a style of its own.
        if "Content Security Policy" in message.text and message.location["url"]:
            self.faults.append(message.text)

    def _on_response(self, response):
        if response.status == 500 or not response.url.startswith("http://127.0.0.1:"):
            self.faults.append(f"{response.status} from {response.url}")

    async def open(self, console, path=""):
        await self.page.goto(console + path.removeprefix("/"))

    def control(self, name):
        links, buttons = (
            self.page.get_by_role(r, name=name, exact=True) for r in ("link", "button")
        )
        return links.or_(buttons).first

    async def press(self, name):
        await self.control(name).click()

    async def fill(self, **by_label):
        for label, text in by_label.items():
            await self.page.get_by_label(label, exact=True).fill(text)

    async def shows(self, text, within="main"):
        await expect(self.page.locator(within)).to_contain_text(text)

    async def stands(self, state):
        await expect(self.page.locator("h1 .state")).to_have_text(re.compile(f". {state}$"))

    async def tab_to(self, name):
        focused = "[document.activeElement.innerText, document.activeElement.name]"
        for _ in range(80):
            await self.page.keyboard.press("Tab")
            if name in await self.page.evaluate(focused):
                return
        raise AssertionError(f"the Tab key does not reach {name}")

    async def audit(self, view):
        """It survives a reload, and is accessible wide and light, and narrow and dark.

        With SCREENSHOTS set to a folder, both are saved there.
        """
        page, heading = self.page, (await self.page.inner_text("h1")).split()[0]
        await page.reload()
        await self.shows(heading, "h1")
        await page.evaluate(self._axe)
        for scheme, width in (("dark", 400), ("light", 1360)):
            await page.emulate_media(color_scheme=scheme)
            await page.set_viewport_size({"width": width, "height": 800})
            if folder := os.environ.get("SCREENSHOTS"):
                await page.screenshot(path=Path(folder, f"{view}-{scheme}.png"), full_page=True)
            assert (found := await page.evaluate(AUDIT)) == [], (view, scheme, found)
            assert await page.evaluate(OVERFLOW) == 0, (view, scheme)
