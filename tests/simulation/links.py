"""One instance's way to each outside service, with the weather in between."""

import asyncio
import json
from contextlib import suppress

import httpx2

from shared.messaging.protocol import MessagingUnavailable, encode_work
from shared.providers.errors import Unanswered, Unreachable
from shared.providers.transport import RawReply
from shared.store.protocol import Conflict, StoreUnavailable
from tests.simulation.memory import MemoryStore
from tests.simulation.weather import Fate, Service
from tools.simulator.wire import Request

APPLIED = (Fate.FINE, Fate.REPLY_LOST, Fate.ERROR_AFTER, Fate.FOREIGN_AFTER)
FOREIGN = (Fate.FOREIGN, Fate.FOREIGN_AFTER)


class Link:
    def __init__(self, instance):
        self.instance = instance
        self.deployment = instance.deployment

    async def aclose(self):
        pass


class StoreLink(Link):
    def __init__(self, instance):
        super().__init__(instance)
        self._session = MemoryStore(self.deployment.database, self.deployment.weather.lag)

    async def read(self, kind, partition, id):
        return await self._query(self._session.read, kind, partition, id)

    async def all(self, kind, partition=None, skipped=None):
        return await self._query(self._session.all, kind, partition, skipped)

    async def due(self, now, limit):
        return await self._query(self._session.due, now, limit)

    async def operations(self, query, skipped=None):
        return await self._query(self._session.operations, query, skipped)

    async def commit(self, puts, removes=()):
        async with self.instance.calling(Service.STORE, is_write=True) as fate:
            if fate is Fate.CONFLICT:
                self._session.catch_up((puts or removes)[0].partition)
                raise Conflict("injected")
            if fate is Fate.FINE:
                return await self._session.commit(puts, removes)
            if fate is Fate.REPLY_LOST:  # So neither the session nor the documents learn of it.
                with suppress(Conflict):  # A refusal is lost too, with its session token.
                    self.deployment.database.commit(puts, removes)
            raise StoreUnavailable("injected")

    async def _query(self, query, *arguments):
        async with self.instance.calling(Service.STORE, is_write=False) as fate:
            if fate is not Fate.FINE:
                raise StoreUnavailable("injected")
            return await query(*arguments)


class MessagingLink(Link):
    """The work queue, the topic and the archive."""

    async def send(self, keys):
        def enqueue():
            for key in keys:
                body = encode_work(key)
                self.deployment.trigger(
                    lambda worker, body=body: worker.on_message("1", body), "queue", key.due_at
                )

        await self._call(Service.QUEUE, enqueue)

    async def reject(self, message_id, body, reason):
        raise AssertionError(f"a message of our own was dead-lettered: {reason}")

    async def publish(self, event):
        await self._call(Service.TOPIC, lambda: self.deployment.announced.append(event))

    async def keep(self, path, document):
        archive = self.deployment.archived
        await self._call(Service.ARCHIVE, lambda: archive.setdefault(path, document))

    async def paths(self, folder):
        return [
            path for path in self.deployment.archived if path.startswith(folder and f"{folder}/")
        ]

    async def read(self, path):
        return json.dumps(self.deployment.archived[path]).encode()

    async def _call(self, service, effect):
        async with self.instance.calling(service, is_write=True) as fate:
            if fate in APPLIED:
                effect()
            if fate is not Fate.FINE:
                raise MessagingUnavailable("injected")


class BackendLink(Link):
    async def exchange(self, method, url, headers, body):
        request = Request(method, url, headers, body or b"")
        async with self.instance.calling(Service.BACKEND, is_write=method != "GET") as fate:
            if fate in APPLIED:
                response = await self.deployment.backend(request)
            if fate in FOREIGN:
                response = self.deployment.weather.foreign_reply()
            match fate:
                case Fate.FINE | Fate.FOREIGN | Fate.FOREIGN_AFTER:
                    names = {name.lower(): value for name, value in response.headers.items()}
                    return RawReply(response.status, names, response.body)
                case Fate.DOWN:
                    raise Unreachable("BackendUnreachable", "injected")
                case Fate.THROTTLED:
                    return RawReply(429, {"retry-after": "20"}, b"")
                case Fate.ERROR_AFTER:
                    return RawReply(500, {}, b"")
                case Fate.LATE | Fate.CUT_OFF:
                    flight = self.deployment.weather.flight()
                    self.deployment.later(flight, lambda: self.deployment.backend(request))
                    if fate is Fate.LATE:
                        await asyncio.Event().wait()  # Until the caller's own time limit.
            raise Unanswered("BackendUnreachable", "injected")


class EndpointLink(Link):
    """To gates and receivers."""

    async def exchange(self, method, url, headers, body):
        async with self.instance.calling(Service.ENDPOINT, is_write=True) as fate:
            if fate is not Fate.FINE:
                raise Unreachable("BackendUnreachable", "injected")
            return await self.deployment.endpoint(url, headers, body)


class KubernetesLink(Link, httpx2.AsyncBaseTransport):
    def __init__(self, instance, kubernetes):
        super().__init__(instance)
        self._transport = kubernetes.transport()

    async def handle_async_request(self, request):
        # As writes, its 26 reviews would keep a rollout in Preflight until the faults stop.
        is_write = request.method != "GET" and "accessreviews" not in request.url.path
        async with self.instance.calling(Service.KUBERNETES, is_write=is_write) as fate:
            if fate in APPLIED:
                response = await self._transport.handle_async_request(request)
                if is_write:
                    self.deployment.note(
                        f"{self.instance.name} kubernetes {request.method} {request.url.path} "
                        f"{request.content.decode()} -> {response.status_code}"
                    )
            if fate is Fate.FINE:
                return response
            if fate in FOREIGN:
                reply = self.deployment.weather.foreign_reply()
                return httpx2.Response(reply.status, headers=reply.headers, content=reply.body)
            if fate is Fate.THROTTLED:
                return httpx2.Response(429, json={"message": "Too many requests."})
            raise httpx2.ReadError("injected")
