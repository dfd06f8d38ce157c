"""The `world` of a test on virtual time: the simulation's deployment, calm until told otherwise.

It polls and leases at the deployed pace. Each poll costs real time, so before hours of polling,
`await world.start(poll_seconds=60)`.

To stage a race, `await world.start(workers=2)`, then script `world.weather` or call `world.stall`.
"""

import asyncio
from contextlib import asynccontextmanager

import azure.functions as func
import httpx2

from shared.providers.errors import Unanswered
from shared.settings import Settings
from tests.simulation import virtual_time
from tests.simulation.deployment import NOWHERE, Deployment, Instance
from tests.support.client import AksPools, AroPools, Client
from tools.local.host import Host
from tools.simulator import Simulator
from tools.simulator.wire import Dropped

URL = "http://localhost"  # Only a name.


class VirtualClient(Client):
    def __init__(self, world):
        self.url, self._world = URL, world

    async def exchange(self, method, url, headers, content):
        headers = {"Host": "localhost", **headers}
        request = func.HttpRequest(method, url, headers=headers, body=content or b"")
        response = await self._world.host.app.api.handle(request)
        return response.status_code, response.headers, response.get_body()

    async def aclose(self):
        pass


class Address(httpx2.AsyncBaseTransport):
    """Where Poolwright finds a cluster's Kubernetes API. Another can be made to answer there."""

    def __init__(self, kubernetes):
        self.kubernetes = kubernetes

    def transport(self):
        return self

    async def handle_async_request(self, request):
        return await self.kubernetes.transport().handle_async_request(request)


class VirtualWorld:
    """`deployment` has the stored documents, the announcements and the archive."""

    clock = staticmethod(virtual_time.clock)

    def __init__(self):
        self.simulator = Simulator(seconds=0, throttle=False, token="t", clock=virtual_time.epoch)
        self.settings = {"aks_url": NOWHERE, "cluster_service_url": NOWHERE, "backend_token": "t"}
        self.deployment = Deployment(self.simulator, instances=0)
        self.deployment.backend = self._call_backend
        self.weather = self.deployment.weather
        self.host, self.client = None, VirtualClient(self)
        self._workers, self._front = 1, None

    @property
    def lease_seconds(self):
        return self.deployment.settings.lease_seconds

    def add_aks(self, name, **options):
        return AksPools(self.client, self._add(self.simulator.aks, name, options))

    def add_aro(self, name, **options):
        return AroPools(self.client, self._add(self.simulator.aro, name, options))

    async def start(self, workers=None, **settings):
        """Also a restart, which drops every running step where it stands, as a crash would.

        One worker also answers the test's requests. Several leave that to an instance of its own,
        so that the test can look on while they stall or crash.
        """
        await self.stop()
        self.settings |= settings
        self._workers = workers or self._workers
        deployment = self.deployment
        deployment.settings = Settings(**self.settings)
        deployment.instances = [Instance(deployment, f"worker{n}") for n in range(self._workers)]
        is_alone = self._workers == 1
        self.answer_from(deployment.instances[0] if is_alone else Instance(deployment, "front"))
        deployment.start()

    async def stop(self):
        for instance in [*self.deployment.instances, self._front]:
            if instance and not instance.is_dead:
                instance.is_dead = True
                self.deployment.stop()
                await instance.app.aclose()

    def answer_from(self, instance):
        self._front, self.host = instance, Host(URL, instance.app)

    def stall(self, when, seconds):
        """Freeze the first worker that is at either end of a call while `when()` is true.

        Gives a future of that worker.
        """
        stalled = asyncio.get_running_loop().create_future()

        def mishap(instance, is_write):
            if not stalled.done() and instance in self.deployment.instances and when():
                instance.frozen_until = virtual_time.seconds() + seconds
                stalled.set_result(instance)

        self.weather.mishap = mishap
        return stalled

    def freeze_workers(self, seconds):
        for instance in self.deployment.instances:
            instance.frozen_until = virtual_time.seconds() + seconds

    def stall_after_saving(self, matches, seconds):
        """The first worker to store such an operation freezes before it hears the answer."""
        return self.stall(lambda: any(map(matches, self.deployment.operations())), seconds)

    def redirect(self, cluster, kubernetes):
        """From now on, that Kubernetes API answers at the cluster's address."""
        self.deployment.kubernetes[cluster.id.lower()].kubernetes = kubernetes

    async def outage(self, seconds):
        """Poolwright is down for that long, which costs no polls."""
        await self.stop()
        await asyncio.sleep(seconds)
        await self.start()

    def lose_store(self):
        """The only worker crashes, and the next finds an empty one."""
        (worker,) = self.deployment.instances
        self.deployment.open_store()
        self.deployment.crash(worker)
        self.answer_from(self.deployment.instances[0])

    def _add(self, backend, name, options):
        cluster = backend.add_cluster(name, **options)
        self.deployment.kubernetes[cluster.id.lower()] = Address(options.get("nodes"))
        return cluster

    async def _call_backend(self, request):
        try:  # A server goes on with a request whose caller has gone.
            return await asyncio.shield(self.simulator.handle(request))
        except Dropped:
            raise Unanswered("BackendUnreachable", "The connection was cut.") from None


@asynccontextmanager
async def virtual_world(**settings):
    world = VirtualWorld()
    await world.start(**settings)
    try:
        yield world
    finally:
        await world.stop()
