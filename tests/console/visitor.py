"""Reads pages and sends their forms as a browser without scripts would, for far less."""

from dataclasses import dataclass, field
from html.parser import HTMLParser

from yarl import URL

from tools.console.page import RENEWAL

VOID = ("input", "br", "img", "meta", "link")


@dataclass
class Element:
    tag: str
    attributes: dict
    parent: "Element | None" = field(default=None, repr=False)
    words: list = field(default_factory=list)

    @property
    def text(self):
        return " ".join("".join(self.words).split())

    @property
    def ancestry(self):
        return [self, *(self.parent.ancestry if self.parent else ())]

    @property
    def form(self):
        return next((each for each in self.ancestry if each.tag == "form"), None)

    @property
    def value(self):
        return "".join(self.words) if self.tag == "textarea" else self.attributes.get("value", "on")


class Sheet(HTMLParser):
    def __init__(self, url, status, html):
        super().__init__()
        self.url, self.status, self._open, self.elements = url, status, Element("", {}), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.elements.append(element := Element(tag, dict(attrs), self._open))
        self._open = self._open if tag in VOID else element

    def handle_endtag(self, tag):
        self._open = self._open.parent if tag == self._open.tag else self._open

    def handle_data(self, data):
        for element in self._open.ancestry:
            element.words.append(data)

    def find(self, id):
        return next((each for each in self.elements if each.attributes.get("id") == id), None)

    def text(self, id="main"):
        return found.text if (found := self.find(id)) else ""

    @property
    def standing(self):
        states = (e for e in self.elements if e.parent.tag == "h1" and e.tag == "span")
        return next(states).text.split()[-1]

    @property
    def controls(self):
        """Those that can be used, by name."""
        usable = (e for e in self.elements if e.tag in ("a", "button"))
        return {
            each.attributes.get("aria-label") or each.text: each
            for each in reversed(list(usable))
            if "disabled" not in each.attributes
        }


class Visitor:
    def __init__(self, http, console):
        self._http, self._console = http, console

    async def open(self, path):
        return await self._load("GET", URL(self._console + path[1:], encoded=True))

    async def renew(self, sheet):
        return await self._load("GET", sheet.url, headers={RENEWAL: "true"})

    async def press(self, sheet, control, /, **typed):
        assert control in sheet.controls, (list(sheet.controls), sheet.text())
        pressed = sheet.controls[control]
        own, form = pressed.attributes, pressed.form
        if pressed.tag == "a":
            return await self._load("GET", sheet.url.join(URL(own["href"], encoded=True)))
        sent = [
            (each.attributes["name"], each.value)
            for each in sheet.elements
            if (each is pressed or (each.tag in ("input", "textarea") and each.form is form))
            and each.attributes.get("name") not in (None, *typed)
            and (each.attributes.get("type") != "checkbox" or "checked" in each.attributes)
        ] + list(typed.items())
        url = sheet.url.join(URL(own.get("formaction") or form.attributes["action"], encoded=True))
        if "post" in (own.get("formmethod"), form.attributes.get("method")):
            return await self._load("POST", url, data=sent)
        return await self._load("GET", url.with_query(sent))

    async def _load(self, method, url, **options):
        async with self._http.request(method, url, **options) as response:
            html = await response.text()
        assert response.status != 500, html
        return Sheet(response.url, response.status, html)
