"""A kill, or a cancel, between every two writes that a shrink or a retirement makes."""

import asyncio
import itertools

import pytest

from tests.simulation import virtual_time
from tests.simulation.sites import AksSite, AroSite
from tests.simulation.stage import Stage

QUICK = {"batchSoakSeconds": 0}
BOUNDS = (1, 4)


class Scene(Stage):
    """`web` autoscales, and `spare` has room for its pods. `strike` comes at the nth write."""

    def __init__(self, kind):
        super().__init__(kind)
        self.site.add_pool("spare", 1)
        self.site.cluster.edit_pool("web", **self.site.autoscaler(*BOUNDS))
        self.lost, self.has_struck = [], False
        self.kubernetes.before_removal = lambda node: self.lost.extend(
            self.kubernetes.pods_on(node)
        )

    def at_write(self, nth, strike):
        writes = itertools.count()

        def mishap(instance, is_write):
            if is_write and next(writes) == 2 * nth + 1:  # Each is met twice: before, and after.
                self.has_struck = True
                strike(instance)

        self.weather.mishap = mishap

    async def post(self, action, **body):
        reply = await self.deployment.send("POST", f"{self.site.path('web')}/{action}", body)
        assert reply.status == 202, reply.body
        return reply

    def machines(self):
        pool = self.site.cluster.pools.get("web")
        return pool and len(pool.machines)

    async def assert_serves(self, machines):
        await self.until(lambda: self.kubernetes.healthy("shop") == 2)
        assert (self.machines(), self.site.bounds_of("web"), self.lost) == (machines, BOUNDS, [])
        assert not any(self.marks())


def at_every_write(kind, play):
    async def run(nth):
        scene = Scene(kind)
        await play(scene, nth)
        return scene.has_struck

    writes = next(nth for nth in itertools.count() if not virtual_time.run(run(nth)))
    assert writes > 5


def canceling(scene, reply):
    """It may come too late, which is a 409."""
    path = f"{scene.site.cluster.id}/operations/{reply.operation}/cancel"
    return lambda _: asyncio.ensure_future(scene.deployment.send("POST", path))


def test_a_shrink_survives_a_kill():
    async def play(scene, nth):
        reply = await scene.post("shrink", count=1, rollout=QUICK)
        scene.at_write(nth, scene.deployment.crash)
        assert await scene.ending(reply) == "Succeeded"
        assert len(scene.deployment.simulator.writes()) == 1
        await scene.assert_serves(1)

    at_every_write(AksSite, play)


def test_a_canceled_shrink_leaves_the_pool_whole_or_has_succeeded():
    endings = set()

    async def play(scene, nth):
        reply = await scene.post("shrink", count=1, rollout=QUICK)
        scene.at_write(nth, canceling(scene, reply))
        endings.add(ending := await scene.ending(reply))
        await scene.assert_serves({"Canceled": 2, "Succeeded": 1}[ending])

    at_every_write(AksSite, play)
    assert endings == {"Canceled", "Succeeded"}


@pytest.mark.parametrize("kind", [AksSite, AroSite])
def test_a_retirement_and_its_prune_survive_a_kill(kind):
    async def play(scene, nth):
        reply = await scene.post("retire", rollout=QUICK | {"retainSeconds": 0})
        scene.at_write(nth, scene.deployment.crash)
        assert await scene.ending(reply) == "Succeeded"
        await scene.until(lambda: all(op["endTime"] for op in scene.deployment.operations()))
        assert (scene.machines(), scene.lost, scene.kubernetes.healthy("shop")) == (None, [], 2)

    at_every_write(kind, play)


def test_a_canceled_retirement_leaves_the_pool_in_service():
    async def play(scene, nth):
        reply = await scene.post("retire", rollout=QUICK)
        scene.at_write(nth, canceling(scene, reply))
        if await scene.ending(reply) != "Canceled":
            scene.weather.mishap = lambda instance, is_write: None
            assert await scene.ending(await scene.post("rollback")) == "Succeeded"
        await scene.assert_serves(2)

    at_every_write(AroSite, play)


def test_a_return_to_service_survives_a_kill():
    async def play(scene, nth):
        assert await scene.ending(await scene.post("retire", rollout=QUICK)) == "Succeeded"
        reply = await scene.post("rollback")
        scene.at_write(nth, scene.deployment.crash)
        assert await scene.ending(reply) == "Succeeded"
        await scene.assert_serves(2)

    at_every_write(AksSite, play)
