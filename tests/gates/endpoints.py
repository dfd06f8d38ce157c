"""Gates' and receivers' side of the wire, on a socket or on virtual time."""

import inspect
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

from aiohttp import web
from aiohttp.test_utils import TestServer

from shared.providers.transport import RawReply
from tests.support.shop import BIGGER, pool_of

NAMES = ("metrics", "checks", "chat", "teams", "bus")
QUERY = 'errors{cluster="{{cluster}}"}'


def metric(name="errors", query=QUERY, *, on_no_data="wait", **members):
    spec = {"endpoint": "metrics", "query": query, "max": 0.01, "onNoData": on_no_data}
    return {"name": name, "prometheus": spec, **members}


def webhook(name="smoke", **members):
    return {"name": name, "webhook": {"endpoint": "checks"}, **members}


def vector(*values, **more):
    result = [{"metric": {"n": str(n)}, "value": [0, str(v)]} for n, v in enumerate(values)]
    return 200, {"status": "success", "data": {"resultType": "vector", "result": result}, **more}


def paused(operation):
    return operation["paused"]


def gate_of(operation):
    return (operation["gates"] or [{}])[0]


async def share_on_bigger_nodes(shop):
    nodes = await shop.kube.list_nodes()
    bigger = {n["metadata"]["name"] for n in nodes if BIGGER in n["metadata"]["labels"].values()}
    pods = await shop.kube.pods("web")
    return sum(pod["spec"].get("nodeName") in bigger for pod in pods) / max(1, len(pods))


async def placement(shop):
    """The backend pool of each pod, by its name."""
    pools = {node["metadata"]["name"]: pool_of(node) for node in await shop.kube.list_nodes()}
    pods = await shop.kube.pods("web")
    return {pod["metadata"]["name"]: pools.get(pod["spec"].get("nodeName")) for pod in pods}


@dataclass
class Asked:
    url: str
    headers: dict
    content: bytes
    time: object

    @property
    def json(self):
        return json.loads(self.content)

    @property
    def query(self):
        return parse_qs(self.content.decode())["query"][0]


class Endpoints:
    """`answers[name]` is a status, or (status, body, headers), or a function that gives one."""

    def __init__(self, clock, base="http://127.0.0.1:1"):
        self.clock, self.base = clock, base
        self.answers = dict.fromkeys(NAMES, 200) | {"metrics": vector(0)}
        self.asked = {name: [] for name in NAMES}

    @property
    def setting(self):
        return {name: {"url": f"{self.base}/{name}"} for name in NAMES}

    async def answer(self, url, headers, content):
        name = urlsplit(url).path.split("/")[1]
        self.asked[name].append(asked := Asked(url, dict(headers), content, self.clock()))
        answer = self.answers[name]
        answer = answer(asked) if callable(answer) else answer
        answer = await answer if inspect.isawaitable(answer) else answer
        status, body, more = (*answer, {})[:3] if isinstance(answer, tuple) else (answer, b"", {})
        return RawReply(status, more, body if type(body) is bytes else json.dumps(body).encode())

    @asynccontextmanager
    async def serve(self):
        async def handle(request):
            reply = await self.answer(str(request.url), request.headers, await request.read())
            return web.Response(status=reply.status, headers=reply.headers, body=reply.body)

        app = web.Application()
        app.router.add_route("*", "/{path:.*}", handle)
        async with TestServer(app) as server:
            self.base = str(server.make_url("")).rstrip("/")
            yield self
