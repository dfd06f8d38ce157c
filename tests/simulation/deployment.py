"""Poolwright on a virtual clock: several instances, their triggers, and all that they talk to.

async def main():
    deployment = Deployment(Simulator(clock=epoch))
    shop = deployment.simulator.aks.add_cluster("shop")
    deployment.start()
    reply = await deployment.send("PUT", f"{shop.id}/agentPools/web", {"properties": {...}})
    await deployment.until(lambda: not any(op["open"] for op in deployment.operations()), 600)

virtual_time.run(main())
"""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from random import Random

import azure.functions as func

from shared.domain.model import timestamp
from shared.domain.operation.document import Operation
from shared.names import TIMER_SECONDS
from shared.settings import Settings
from shared.store.protocol import StoreUnavailable
from shared.wiring import Platform, assemble
from tests.simulation.links import (
    BackendLink,
    EndpointLink,
    KubernetesLink,
    MessagingLink,
    StoreLink,
)
from tests.simulation.memory import Database
from tests.simulation.virtual_time import clock, seconds
from tests.simulation.weather import Fate, Service, Weather
from tools.local.host import OpenDoor

NOWHERE = "http://127.0.0.1:0"  # Only a name: no link opens a socket.


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict
    body: dict | None

    @property
    def operation(self):
        """The id of the operation that it started, if any."""
        url = self.headers.get("azure-asyncoperation")
        return url and url.partition("?")[0].rpartition("/")[2]


class Instance:
    """One process of the function app. A crash loses its memory; a freeze holds all its calls."""

    def __init__(self, deployment, name):
        self.deployment, self.name = deployment, name
        self.is_dead = False
        self.frozen_until = 0
        messaging = MessagingLink(self)
        platform = Platform(
            store=StoreLink(self),
            queue=messaging,
            topic=messaging,
            archive=messaging,
            sign_in=OpenDoor,
            clock=clock,
            random=lambda: Random(deployment.random.getrandbits(64)),
            transport=lambda: BackendLink(self),
            endpoint_transport=lambda: EndpointLink(self),
            kubernetes_transport=lambda cluster: KubernetesLink(
                self, deployment.kubernetes[cluster.id.key]
            ),
        )
        self.app = assemble(deployment.settings, platform)

    @asynccontextmanager
    async def calling(self, service, *, is_write):
        """Surrounds one call, and gives its fate."""
        weather = self.deployment.weather
        await asyncio.sleep(weather.latency)
        # No lease can stop a write that is already leaving, so none is held up here.
        await self._meet(is_write, can_freeze=not is_write or service is Service.STORE)
        fate = weather.fate(self, service, is_write)
        if fate is not Fate.FINE:
            verb = "write" if is_write else "read"
            self.deployment.note(f"{self.name} {service.value} {verb}: {fate.name}")
        yield fate
        await self._meet(is_write, can_freeze=True)

    async def _meet(self, is_write, *, can_freeze):
        if not self.is_dead:
            self.deployment.weather.mishap(self, is_write)
        # A frozen process runs no timers, so a time limit strikes only once it thaws.
        timed_out = False
        while can_freeze and (left := self.frozen_until - seconds()) > 1e-6:
            try:
                await asyncio.sleep(left)
            except asyncio.CancelledError:
                timed_out = True
        if timed_out or self.is_dead:
            raise asyncio.CancelledError


class Deployment:
    def __init__(self, simulator, *, weather=None, seed=0, instances=3, **settings):
        self.simulator = simulator
        self.backend = simulator.handle
        self.endpoint = None  # Answers for every named endpoint, given a URL, headers and a body.
        self.weather = weather or Weather()
        self.random = Random(seed)
        self.settings = Settings(
            aks_url=NOWHERE, cluster_service_url=NOWHERE, backend_token="token", **settings
        )
        self.open_store()
        self.kubernetes = {}  # By lower-case cluster id.
        self.announced, self.archived, self.trace = [], {}, []
        self.silent = set()  # Triggers that never fire: "feed", "queue" or "timer".
        self._started = instances
        self.instances = [Instance(self, f"worker{n}") for n in range(instances)]
        self._tasks = set()

    def open_store(self):
        self.database = Database(clock)
        self.database.listeners.append(self._feed)
        self._operations = {}
        self._due = {}  # When each document that the triggers follow is next due.

    def start(self):
        self._timer = asyncio.create_task(self._keep_ticking())

    def stop(self):
        self._timer.cancel()

    def note(self, text):
        self.trace.append(f"{seconds():9.3f}  {text}")

    def operations(self):
        """The stored documents as they truly are, oldest first."""
        return list(self._operations.values())

    def crash(self, instance):
        """Its next call never returns, and a new instance takes its place."""
        instance.is_dead = True
        self.instances[self.instances.index(instance)] = Instance(self, f"worker{self._started}")
        self._started += 1

    def later(self, delay, work):
        def begin():
            self._tasks.add(task := asyncio.create_task(work()))
            task.add_done_callback(self._tasks.discard)

        asyncio.get_running_loop().call_later(delay, begin)

    def trigger(self, invoke, source, at=None):
        """Have some instance's worker called, as often and as late as the weather has it."""

        async def fire():
            with suppress(StoreUnavailable):  # The invocation fails, and is not repeated.
                await invoke(self._any_instance().app.worker)

        wait = max(0, (at - clock()).total_seconds()) if at else 0
        for delay in () if source in self.silent else self.weather.deliveries():
            self.later(wait + delay, fire)

    async def send(self, method, path, body=None, headers=None):
        """One API request, to any instance. None if that instance crashed before it answered."""
        request = func.HttpRequest(
            method,
            f"http://localhost{path}?api-version=2026-09-01",
            headers={"Content-Type": "application/json", "Host": "localhost", **(headers or {})},
            body=b"" if body is None else json.dumps(body).encode(),
        )
        answering = asyncio.create_task(self._any_instance().app.api.handle(request))
        await asyncio.wait([answering])
        if answering.cancelled():
            return None
        response = answering.result()
        names = {name.lower(): value for name, value in response.headers.items()}
        return Reply(response.status_code, names, json.loads(response.get_body() or "null"))

    async def until(self, condition, limit, every=None):
        """Whether the condition came true within that many seconds."""
        deadline = seconds() + limit
        while not condition():
            if seconds() >= deadline:
                return False
            await asyncio.sleep(every or self.settings.poll_seconds)
        return True

    def _any_instance(self):
        awake = [each for each in self.instances if each.frozen_until <= seconds()]
        return self.random.choice(awake or self.instances)

    def _feed(self, bodies):
        self._operations |= {body["id"]: body for body in bodies if body["type"] == Operation.TYPE}
        if changed := [body for body in bodies if "dueAt" in body]:
            self._due |= {body["id"]: body["dueAt"] for body in changed}
            self.trigger(lambda worker: worker.on_changes(changed), "feed")

    async def _keep_ticking(self):
        tick_at = 0
        while True:
            self.simulator.tick()
            if seconds() >= tick_at:
                tick_at += TIMER_SECONDS * (1 + (seconds() - tick_at) // TIMER_SECONDS)
                soon = timestamp(clock() + timedelta(seconds=TIMER_SECONDS))
                if any(due and due <= soon for due in self._due.values()):
                    self.trigger(lambda worker: worker.on_tick(), "timer")  # An idle one is costly.
            await asyncio.sleep(self.settings.poll_seconds)
