"""A caller of the HTTP API, and one cluster's pools as that caller sees them."""

import asyncio
import inspect
import json
from dataclasses import dataclass
from typing import Any

import aiohttp
from yarl import URL

from shared.domain.operation.outcomes import WaitCode
from tests.support.timing import is_virtual

API_VERSION = "2026-09-01"
UNDRAINED = {"Poolwright-Accept": "Undrained"}  # Headers: straight to the backend.
TERMINAL = ("Succeeded", "Failed", "Canceled")


async def eventually(check, seconds=None):
    """Poll until `check`, plain or async, gives something true, and return that."""
    patience, pause, longest_pause = (300, 0.01, 2) if is_virtual() else (30, 0.01, 0.01)
    async with asyncio.timeout(seconds or patience):
        while True:
            result = check()
            if result := (await result if inspect.isawaitable(result) else result):
                return result
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, longest_pause)


@dataclass
class Reply:
    client: "Client"
    status: int
    headers: Any
    body: Any

    @property
    def error(self):
        return self.body["error"]

    @property
    def url(self):
        assert "Azure-AsyncOperation" in self.headers, (self.status, self.body)
        return self.headers["Azure-AsyncOperation"].partition("?")[0]

    async def operation(self):
        reply = await self.client.get(self.url)
        assert reply.status == 200, reply.body
        return reply.body

    async def until(self, condition, seconds=None):
        """The operation, once it meets the condition. Fails at once if it ends without."""
        last = None

        async def met():
            nonlocal last
            last = await self.operation()
            assert condition(last) or last["status"] not in TERMINAL, json.dumps(last, indent=1)
            return condition(last) and last

        try:
            return await eventually(met, seconds)
        except TimeoutError:
            raise AssertionError(f"timed out at {json.dumps(last, indent=1)}") from None

    async def waits_for(self, code, naming="", *, seconds=None):
        """`code` is a `waitingCode`. `naming` is a name or value that the sentence must hold."""
        assert code in list(WaitCode), f"{code!r} is not a waitingCode"
        return await self.until(
            lambda op: op["waitingCode"] == code and naming in op["waitingFor"], seconds
        )

    async def ended(self, seconds=None):
        return await self.until(lambda op: op["status"] in TERMINAL, seconds)

    async def ending(self, seconds=None):
        return (await self.ended(seconds))["status"]

    async def pauses(self, seconds=None):
        return await self.until(lambda op: op["paused"], seconds)

    async def reaches(self, phase, seconds=None):
        return await self.until(lambda op: op["phase"] == phase, seconds)

    async def succeeds(self, seconds=None):
        return await self.until(lambda op: op["status"] == "Succeeded", seconds)

    async def fails(self, seconds=None):
        """The operation's error."""
        return (await self.until(lambda op: op["status"] == "Failed", seconds))["error"]

    async def order(self, name):
        return await self.client.send("POST", f"{self.url}/{name}")


class Client:
    def __init__(self, url, headers=None):
        self.url = url
        self._session = aiohttp.ClientSession(headers=headers)

    async def send(self, method, path, body=None, *, headers=None, version=API_VERSION):
        """`path` is sent as it is, and may be a whole URL. So is a body of bytes."""
        url = path if path.startswith("http") else self.url + path
        if version and "api-version" not in url:
            url += f"{'&' if '?' in url else '?'}api-version={version}"
        if body is not None:
            headers = {"Content-Type": "application/json", **(headers or {})}
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        status, answered, content = await self.exchange(method, url, headers or {}, data)
        return Reply(self, status, answered, json.loads(content) if content else None)

    async def exchange(self, method, url, headers, content):
        async with self._session.request(
            method, URL(url, encoded=True), data=content, headers=headers
        ) as r:
            return r.status, r.headers, await r.read()

    async def get(self, path, **options):
        return await self.send("GET", path, **options)

    async def aclose(self):
        await self._session.close()


class Pools:
    """Keyword arguments are members of `properties`."""

    def __init__(self, client, cluster):
        self.client = client
        self.cluster = cluster  # The simulator's.

    def path(self, name=None):
        return f"{self.cluster.id}/{self.collection}" + (f"/{name}" if name else "")

    async def put(self, name, *, headers=None, rollout=None, **properties):
        return await self._write("PUT", name, properties, rollout, headers)

    async def patch(self, name, *, headers=None, rollout=None, **properties):
        return await self._write("PATCH", name, properties, rollout, headers)

    async def create(self, name, size=2, **options):
        return await self.put(name, **{**self.required, self.size_field: size, **options})

    async def scale(self, name, size, **options):
        return await self.patch(name, **{self.size_field: size}, **options)

    async def delete(self, name, **options):
        return await self.client.send("DELETE", self.path(name), **options)

    async def post(self, name, action, body=None, **options):
        return await self.client.send("POST", f"{self.path(name)}/{action}", body, **options)

    async def get(self, name):
        return await self.client.get(self.path(name))

    async def properties(self, name):
        reply = await self.get(name)
        assert reply.status == 200, reply.body
        return reply.body["properties"]

    async def names(self):
        return [pool["name"] for pool in (await self.client.get(self.path())).body["value"]]

    async def revisions(self, name):
        return (await self.client.get(f"{self.path(name)}/revisions")).body["value"]

    def add_existing(self, name, size=2, **fields):
        self.cluster.add_pool(name, **{self.size_field: size}, **fields)

    async def _write(self, method, name, properties, rollout, headers):
        body = {"properties": properties} | ({} if rollout is None else {"rollout": rollout})
        return await self.client.send(method, self.path(name), body, headers=headers)


class AksPools(Pools):
    provider, collection, size_field = "aks", "agentPools", "count"
    required = {"vmSize": "Standard_D4s_v5", "mode": "User"}

    def vm_size(self, size):
        return {"vmSize": size}

    def backend_size(self, name):
        return self.cluster.pool_body(name)["properties"]["count"]


class AroPools(Pools):
    provider, collection, size_field = "aro", "nodePools", "replicas"
    required = {"version": {"id": "4.20.8"}, "platform": {"vmSize": "Standard_D4s_v5"}}

    def vm_size(self, size):
        return {"platform": {"vmSize": size}}

    def backend_size(self, name):
        return self.cluster.pool_body(name)["replicas"]
