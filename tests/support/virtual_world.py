"""The `world` of a test on virtual time: one instance of the simulation's deployment, in the calm.

It polls and leases at the deployed pace. Each poll costs real time, so before hours of polling,
`await world.start(poll_seconds=60)`.
"""

import asyncio
from contextlib import asynccontextmanager

import azure.functions as func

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


class VirtualWorld:
    """`deployment` has the stored documents, the announcements and the archive."""

    clock = staticmethod(virtual_time.clock)

    def __init__(self):
        self.simulator = Simulator(seconds=0, throttle=False, token="t", clock=virtual_time.epoch)
        self.settings = {"aks_url": NOWHERE, "cluster_service_url": NOWHERE, "backend_token": "t"}
        self.deployment = Deployment(self.simulator, instances=0)
        self.deployment.backend = self._call_backend
        self.host, self.client = None, VirtualClient(self)

    @property
    def lease_seconds(self):
        return self.deployment.settings.lease_seconds

    def add_aks(self, name, **options):
        return AksPools(self.client, self._add(self.simulator.aks, name, options))

    def add_aro(self, name, **options):
        return AroPools(self.client, self._add(self.simulator.aro, name, options))

    async def start(self, **settings):
        """Also a restart, which drops every running step where it stands, as a crash would."""
        await self.stop()
        self.settings |= settings
        self.deployment.settings = Settings(**self.settings)
        self.deployment.instances = [instance := Instance(self.deployment, "worker")]
        self.host = Host(URL, instance.app)
        self.deployment.start()

    async def stop(self):
        for instance in self.deployment.instances:
            if not instance.is_dead:
                instance.is_dead = True
                self.deployment.stop()
                await instance.app.aclose()

    async def outage(self, seconds):
        """Poolwright is down for that long, which costs no polls."""
        await self.stop()
        await asyncio.sleep(seconds)
        await self.start()

    def _add(self, backend, name, options):
        cluster = backend.add_cluster(name, **options)
        self.deployment.kubernetes[cluster.id.lower()] = options.get("nodes")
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
