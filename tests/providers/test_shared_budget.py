"""One subscription's budget in ARM, as clusters and callers share it. AKS's throttles are on."""

import asyncio
from collections import Counter
from datetime import datetime

import pytest

from shared.domain.coordination import ReadBudget
from shared.engine.catalog import PATIENCE_SECONDS
from shared.providers.aks.arm_client import POOL_CALLS
from tests.simulation.deployment import Deployment, Instance
from tests.simulation.virtual_time import clock, epoch, seconds
from tests.simulation.weather import Fate, Service, Weather
from tests.support.client import UNDRAINED, AksPools
from tools.simulator import Fault, Simulator

pytestmark = pytest.mark.virtual_time
BACKEND_SECONDS = 8
UNHINDERED_SECONDS = 25  # The backend's time, and a few polls.
THROTTLED = {"code": "SubscriptionRequestsThrottled", "message": "Too many reads."}
BUDGET = f"budget:{POOL_CALLS.name}"
A_MOMENT = {"Retry-After": "1"}


class Counting(Weather):
    def __init__(self):
        self.calls = Counter()

    def fate(self, instance, service, is_write):
        self.calls[service] += 1
        return Fate.FINE


class Subscription:
    def __init__(self, clusters, pools=1, instances=3):
        self.simulator = Simulator(seconds=BACKEND_SECONDS, throttle=True, clock=epoch)
        self.clusters = [self.simulator.aks.add_cluster(f"c{n}") for n in range(clusters)]
        for cluster in self.clusters:
            for n in range(pools):
                cluster.add_pool(f"p{n}", count=1)
        self.deployment = Deployment(self.simulator, weather=Counting(), instances=instances)
        self.deployment.start()
        self.send = self.deployment.send

    async def scale(self, cluster, pool=0):
        body = {"properties": {"count": 2}}
        reply = await self.send("PATCH", f"{cluster.id}/agentPools/p{pool}", body)
        assert reply.status == 202, reply.body
        return reply.operation

    async def create(self, cluster, name):
        body = {"properties": AksPools.required | {"count": 1}}
        reply = await self.send("PUT", f"{cluster.id}/agentPools/{name}", body)
        assert reply.status == 201, reply.body
        return reply.operation

    async def duration(self, *ids, limit=600):
        """Of the slowest of these, each of which must succeed."""

        def found():
            return [op for op in self.deployment.operations() if op["id"] in wanted]

        wanted = set(ids)
        await self.deployment.until(lambda: not any(op["open"] for op in found()), limit)
        assert Counter(op["status"] for op in found()) == {"Succeeded": len(ids)}
        times = [
            [datetime.fromisoformat(op[t]) for t in ("startTime", "endTime")] for op in found()
        ]
        return max((end - start).total_seconds() for start, end in times)

    def keep_reading(self, path):
        async def read():
            self.deployment.later(0.25, read)
            statuses[(await self.send("GET", path)).status] += 1

        statuses = Counter()
        self.deployment.later(0, read)
        return statuses

    @property
    def throttled(self):
        return sum(call.status == 429 for call in self.simulator.calls)


async def test_reading_machines_without_pause_slows_no_operation_and_no_other_reader():
    estate = Subscription(2)
    noisy, quiet = estate.clusters
    statuses = estate.keep_reading(f"{noisy.id}/agentPools/p0/machines")
    await asyncio.sleep(60)

    assert (await estate.send("GET", f"{quiet.id}/agentPools/p0/machines")).status == 200
    scales = [await estate.scale(cluster) for cluster in (quiet, noisy)]

    assert await estate.duration(*scales) < UNHINDERED_SECONDS
    assert (set(statuses), estate.throttled) == ({200, 429}, 0)


async def test_a_reader_with_no_record_to_fall_back_on_waits_for_its_turn():
    estate = Subscription(1, instances=1)
    (cluster,) = estate.clusters
    await estate.send("GET", cluster.id)
    estate.simulator.inject(Fault("GET", "/machines", status=429, body=THROTTLED, headers=A_MOMENT))
    await estate.send("GET", f"{cluster.id}/agentPools/p0/machines")
    await asyncio.sleep(15)  # The bucket is still some seconds below a reader's floor.
    began = seconds()

    reply = await estate.send("GET", f"{cluster.id}/agentPools/absent")

    assert (reply.status, seconds() - began > PATIENCE_SECONDS) == (404, True)


@pytest.mark.parametrize(
    "trouble", [{"status": 503}, {"status": 429, "headers": {"Retry-After": "300"}}]
)
async def test_one_clusters_trouble_slows_no_other(trouble):
    estate = Subscription(2, pools=30)
    sick, well = estate.clusters
    await estate.send("GET", sick.id)
    estate.simulator.inject(Fault(path=f"/{sick.name}/", times=None, **trouble))
    for pool in range(30):
        await estate.scale(sick, pool)
    estate.keep_reading(f"{sick.id}/agentPools/system/machines")
    await asyncio.sleep(45)

    assert await estate.duration(await estate.scale(well)) < UNHINDERED_SECONDS


@pytest.mark.parametrize(
    "error",
    [
        THROTTLED,
        {"code": "Throttled", "message": "The request limit has been exceeded for SubID='s'."},
    ],
)
async def test_arms_word_that_the_subscription_is_throttled_holds_every_cluster(error):
    estate = Subscription(2, instances=1)
    first, second = estate.clusters
    for cluster in estate.clusters:
        await estate.send("GET", cluster.id)
    throttle = Fault("GET", "/machines", status=429, body=error, headers={"Retry-After": "120"})
    estate.simulator.inject(throttle)
    await estate.send("GET", f"{first.id}/agentPools/p0/machines")

    assert 120 < await estate.duration(await estate.scale(second)) < 200


async def test_a_cluster_with_many_operations_leaves_the_others_their_share():
    estate = Subscription(3)
    busy, some, one = estate.clusters
    many = [await estate.create(busy, f"new{n}") for n in range(90)]
    await asyncio.sleep(15)
    few = [await estate.create(some, f"new{n}") for n in range(10)]
    await asyncio.sleep(15)

    assert await estate.duration(await estate.scale(one)) < UNHINDERED_SECONDS
    assert await estate.duration(*few) < await estate.duration(*many) / 2
    assert estate.throttled == 0


async def test_many_workers_and_endless_lists_never_exceed_the_budget():
    estate = Subscription(1, pools=1, instances=12)
    (cluster,) = estate.clusters
    machines = f"{cluster.id}/agentPools/p0/machines"
    for _ in range(30):  # Each worker in turn gets the chance to put tokens by.
        await estate.send("GET", machines)
        await asyncio.sleep(10)
    estate.keep_reading(cluster.id.rpartition("/")[0])

    await estate.duration(
        *await asyncio.gather(*(estate.create(cluster, f"n{n}") for n in range(60)))
    )

    assert estate.throttled == 0


async def test_a_short_poll_does_not_speed_up_calls_to_arm():
    estate = Subscription(1, instances=0)
    deployment, (cluster,) = estate.deployment, estate.clusters
    real = {"aks_url": "https://arm.invalid", "poll_seconds": 1}  # Its link opens no socket.
    deployment.settings = deployment.settings.model_copy(update=real)
    deployment.instances = [Instance(deployment, "worker")]

    statuses = estate.keep_reading(f"{cluster.id}/agentPools/p0/machines")
    await asyncio.sleep(60)

    assert (set(statuses), estate.throttled) == ({200, 429}, 0)


async def test_waiting_for_a_turn_does_not_count_against_the_deadline():
    estate = Subscription(1, instances=1)
    (cluster,) = estate.clusters
    queue = ReadBudget(
        id="budget:pool-calls",
        partition=f"/subscriptions/{cluster.subscription}",
        tokens=-3 * 3600 * POOL_CALLS.per_second,
        counted_at=clock(),
    )
    estate.deployment.database.commit([queue], [])
    estate.simulator.inject(Fault("PUT", status=503))  # A wait that the deadline does judge.

    assert await estate.duration(await estate.create(cluster, "web"), limit=4 * 3600) > 3 * 3600


async def fleet(clusters):
    """Store calls for each operation, and the seconds that the slowest took."""
    estate, began = Subscription(clusters, pools=0), seconds()
    ids = [await estate.create(cluster, "web") for cluster in estate.clusters]
    await estate.duration(*ids, limit=4 * 3600)
    assert estate.throttled == 0
    return estate.deployment.weather.calls[Service.STORE] / clusters, seconds() - began


async def test_the_stores_work_for_an_operation_does_not_grow_with_the_fleet():
    (small, _), (large, _) = await fleet(60), await fleet(180)

    assert large < 1.25 * small


async def test_a_step_draws_once_for_all_its_later_calls_when_the_budget_is_low():
    subscription = Subscription(clusters=1, instances=1)
    (cluster,), draws = subscription.clusters, []
    cluster.seconds = 0
    await subscription.send("GET", f"{cluster.id}/agentPools")
    database = subscription.deployment.database
    while spare_calls(database) > POOL_CALLS.burst / 2:
        await subscription.send("GET", f"{cluster.id}/agentPools/absent")
    database.listeners.append(lambda bodies: draws.extend(b for b in bodies if b["id"] == BUDGET))
    before = len(subscription.simulator.calls)

    reply = await subscription.send("DELETE", f"{cluster.id}/agentPools/p0", headers=UNDRAINED)
    await subscription.duration(reply.operation)

    assert sum("agentPools" in call.path for call in subscription.simulator.calls[before:]) == 4
    assert len(draws) == 2


def spare_calls(database):
    budgets = (database.find(partition, BUDGET) for partition in database.partitions)
    return next(budget.body["tokens"] for budget in budgets if budget)
