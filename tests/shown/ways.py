"""Each way in, on virtual time. It plans a request, lets the world change, and then sends it."""

import asyncio
import json
import selectors
import shlex
from contextlib import aclosing
from dataclasses import dataclass, field

import aiohttp

from tests.console.visitor import Visitor
from tests.simulation import virtual_time
from tests.support.client import Reply
from tests.support.fleets import ONE_WAVE, WEB, Rollout
from tests.support.shown import Asked
from tools.cli import commands
from tools.cli.client import Answer, Api
from tools.cli.direct import HERE
from tools.cli.failure import Failure
from tools.cli.main import app
from tools.cli.session import Session
from tools.cli.signin import SignIn
from tools.cli.terminal import Screen
from tools.console.server import listening


@dataclass(frozen=True)
class Request:
    """One request, as each way states it. A way that has no words for it is not drawn."""

    verb: str
    body: dict | None = None
    command: str = ""
    form: dict | None = None


@dataclass
class Sent:
    plan: dict
    reply: Reply | None = None  # None if nothing was sent.
    refusal: str | None = None
    fleet: Rollout | None = field(default=None, repr=False)


class Line(Api):
    """A client's line to the API. It notes the plan that it carries, and the write that follows."""

    def __init__(self, client, meanwhile):
        super().__init__(HERE, SignIn(HERE))
        self._client, self._meanwhile, self.sent = client, meanwhile, None
        self.throttled_seconds = 600

    async def _exchange(self, method, url, body, headers):
        is_plan = url.path.endswith("/plan")
        is_write = method != "GET" and not is_plan
        if is_write:
            await self._meanwhile()
        reply = await self._client.send(method, str(url), body, headers=dict(headers))
        if is_plan and reply.status == 200 and self.sent is None:
            self.sent = Sent(reply.body)
        if self.sent and not (self.sent.reply or self.sent.refusal or reply.status == 429):
            self.sent.refusal = reply.error["code"] if reply.status >= 400 else None
            self.sent.reply = reply if is_write and reply.status < 400 else None
        content = b"" if reply.body is None else json.dumps(reply.body).encode()
        return Answer(reply.status, reply.headers, content)


class Ways:
    """`meanwhile` is the outside change. Each way gives None if the request has no plan."""

    def __init__(self, pools, meanwhile, monkeypatch, folder):
        self._pools, self._meanwhile = pools, meanwhile
        self._monkeypatch, self._folder = monkeypatch, folder

    @staticmethod
    def that_can(request):
        is_change = request.verb == "PATCH"
        can = {
            "api": True,
            "command_line": request.command,
            "saved_plan": is_change,
            "console": request.form is not None,
            "fleet": is_change or request.verb == "rollingUpdate",
        }
        return [way for way, is_able in can.items() if is_able]

    async def api(self, request):
        asked = Asked(self._pools, request.verb, request.body)
        if (planned := await asked.send_to_plan()).status != 200:
            return None
        await self._meanwhile()
        reply = await asked.send(planned.body)
        while reply.status == 429:
            await asyncio.sleep(int(reply.headers["Retry-After"]))
            reply = await asked.send(planned.body)
        if reply.status >= 400:
            return Sent(planned.body, refusal=reply.error["code"])
        return Sent(planned.body, reply)

    async def command_line(self, request):
        async with aclosing(Line(self._pools.client, self._meanwhile)) as line:
            await self._run(line, f"{request.command} --yes --no-wait")
        return line.sent

    async def saved_plan(self, request):
        saved = self._folder / "plan.json"
        options = request.command.removeprefix("pools update ")
        async with aclosing(Line(self._pools.client, _nothing)) as line:
            if await self._run(line, f"pools plan {options} --out {saved}"):
                await self._meanwhile()
                await self._run(line, f"pools apply --plan {saved} --no-wait")
        return line.sent

    async def console(self, request):
        self._monkeypatch.setattr(virtual_time._Jumping, "select", _with_loopback)
        path = self._pools.path("web")
        async with (
            aclosing(Line(self._pools.client, self._meanwhile)) as line,
            listening(line, 0) as url,
            aiohttp.ClientSession() as http,
        ):
            visitor = Visitor(http, url)
            if request.verb == "PATCH":
                form = await visitor.open(f"{path}/change")
                page = await visitor.press(form, "Preview", **request.form)
            else:
                query = "&".join(f"{name}={value}" for name, value in request.form.items())
                page = await visitor.open(f"{path}/{request.verb}?{query}")
            buttons = page.controls.items()
            for name in [n for n, each in buttons if each.attributes.get("name") == "shown"]:
                await visitor.press(page, name)
        return line.sent

    async def fleet(self, request):
        client, stated = self._pools.client, dict(request.body)
        rollout = stated.pop("rollout", None)
        if stated.pop("force", False):
            what, rollout = {"action": request.verb}, rollout | {"force": True}
        else:
            what = {"change": stated}
        select = WEB | {"clusters": [self._pools.cluster.id]}
        body = what | {"select": select, "rollout": rollout, "waves": ONE_WAVE}
        planned = await Rollout(client, "plan").start(body | {"planOnly": True})
        await planned.ends()
        (target,) = (await planned.targets()).values()
        await self._meanwhile()
        fleet = Rollout(client, "change")
        if (reply := await fleet.put(body | {"fromPlan": "plan"})).status >= 400:
            return Sent(target["plan"], refusal=reply.error["code"])
        await fleet.until(lambda shown: not shown["counts"]["Pending"])
        return Sent(target["plan"], fleet=fleet)

    async def _run(self, line, words):
        """The real command, but in this event loop. False if it fails."""
        found = []
        self._monkeypatch.setattr(commands, "_run", lambda _, __, work, ___: found.append(work))
        app(shlex.split(words), standalone_mode=False)
        try:
            await found[0](Session(line, Screen(as_json=False), self._pools.cluster.id))
        except Failure:
            return False
        return True


async def _nothing():
    pass


_jump = virtual_time._Jumping.select


def _with_loopback(selector, timeout=None):
    """The console is a real server. What is sent on loopback is there at once."""
    return selectors.SelectSelector.select(selector, 0) or _jump(selector, timeout)
