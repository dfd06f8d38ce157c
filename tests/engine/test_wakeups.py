"""When an operation is looked at, what that costs, and what happens when a trigger fails."""

import asyncio
from collections import Counter
from itertools import pairwise

import pytest

from shared.domain.operation.document import Operation, OperationKey
from shared.engine.pulse import PROBE_EVERY
from shared.messaging.protocol import MessagingUnavailable, encode_work
from tests.simulation.virtual_time import seconds
from tests.support.client import eventually
from tests.support.timing import MINUTE
from tools.simulator import Fault

pytestmark = pytest.mark.virtual_time

POLL = 5
# The unit costs of docs/operate/cost.md.
OPERATION_WRITE_RU, SMALL_WRITE_RU, READ_RU = 25, 11, 1


class Meter:
    """Counts what the one instance asks of the store and the queue."""

    def __init__(self, world, monkeypatch):
        self.counts, self.polls = Counter(), []
        services = world.host.app.services
        commit, read, send = services.store.commit, services.store.read, services.queue.send

        async def counted_commit(puts, removes=()):
            if any(each.TYPE == "pulse" for each in puts):
                await commit(puts, removes)
                return
            self.counts["commits"] += 1
            for each in (*puts, *removes):
                self.counts["small writes" if each.TYPE == "budget" else "writes"] += 1
            for each in puts:
                if isinstance(each, Operation) and each.is_open and world.simulator.writes():
                    self.polls += [] if each.lease else [(seconds(), self.counts["writes"])]
            await commit(puts, removes)

        async def counted_read(kind, *address):
            self.counts["reads"] += kind.TYPE != "pulse"
            return await read(kind, *address)

        async def counted_send(keys):
            self.counts["messages"] += sum(key.id != "pulse" for key in keys)
            await send(keys)

        monkeypatch.setattr(services.store, "commit", counted_commit)
        monkeypatch.setattr(services.store, "read", counted_read)
        monkeypatch.setattr(services.queue, "send", counted_send)

    @property
    def request_units(self):
        costs = {"writes": OPERATION_WRITE_RU, "small writes": SMALL_WRITE_RU, "reads": READ_RU}
        costs["commits"] = SMALL_WRITE_RU  # The change feed may checkpoint after each.
        return sum(self.counts[name] * cost for name, cost in costs.items())


async def check(pools, name):
    checks = (await pools.client.get(f"{pools.cluster.id}/checks")).body["value"]
    return next(each for each in checks if each["name"] == name)


async def idle_minutes(world, minutes):
    """The simulation's own timer leaves out idle ticks."""
    for _ in range(minutes):
        await world.host.app.worker.on_tick()
        await asyncio.sleep(MINUTE)


async def test_polls_start_at_once_and_slow_down_with_no_timer(world, pools, monkeypatch):
    world.deployment.silent = {"timer"}
    meter, start = Meter(world, monkeypatch), seconds()
    pools.cluster.hold()

    await pools.create("web")
    await asyncio.sleep(30 * MINUTE)

    times = [time - start for time, _ in meter.polls]
    gaps = [(earlier, later - earlier) for earlier, later in pairwise(times)]
    assert times[0] < 1
    assert [gap for _, gap in gaps[:4]] == pytest.approx([POLL] * 4, abs=0.1)
    assert next(time + gap for time, gap in gaps if gap >= 6 * POLL) <= 60 * POLL
    assert max(gap for _, gap in gaps) <= 12 * POLL
    assert times[-1] > 29 * MINUTE
    assert {later - earlier for (_, earlier), (_, later) in pairwise(meter.polls)} == {1}
    assert meter.counts["small writes"] <= 5  # ARM's budget, borrowed from every ten minutes.


async def test_five_minutes_cost_under_a_thousand_request_units(world, pools, monkeypatch):
    await pools.names()
    meter = Meter(world, monkeypatch)
    pools.cluster.hold()

    await pools.create("web")
    await asyncio.sleep(5 * MINUTE)
    pools.cluster.release()
    await asyncio.sleep(3 * MINUTE)

    print(meter.counts, meter.request_units)  # For docs/operate/cost.md.
    assert [event["data"]["status"] for event in world.deployment.announced] == ["Succeeded"]
    status_reads = 5 * MINUTE // POLL
    assert meter.request_units + status_reads * READ_RU < 1000


async def test_a_cancel_does_not_wait_for_a_slow_poll(world, aks):
    aks.cluster.hold()
    reply = await aks.create("web")
    await asyncio.sleep(10 * MINUTE)

    await reply.order("cancel")
    await asyncio.sleep(1)

    assert world.simulator.writes()[-1].path.endswith("/abort")


async def test_a_message_that_comes_early_by_our_clock_is_not_lost(world, aks):
    aks.cluster.hold()
    await aks.create("web")
    await asyncio.sleep(1)
    world.deployment.silent = {"feed", "timer"}
    [stored] = world.deployment.operations()
    due = await world.host.app.services.store.read(Operation, stored["partition"], stored["id"])
    aks.cluster.release()
    await asyncio.sleep(POLL - 1.5)

    early = OperationKey(due.partition, due.id, due.due_at)
    await world.host.app.worker.on_message("1", encode_work(early))

    assert world.deployment.operations()[0]["status"] == "Succeeded"


async def test_if_advance_never_fires_the_timer_finishes_a_rollout_and_its_prune(
    world, small_shop, logs
):
    world.deployment.silent = {"queue"}

    await (await small_shop.replace(retainSeconds=60)).succeeds(15 * MINUTE)

    await eventually(lambda: len(world.deployment.announced) == 2, 10 * MINUTE)
    assert {event["data"]["status"] for event in world.deployment.announced} == {"Succeeded"}
    assert "queue-silent" in {record["event"] for record in logs.records()}


async def test_the_timer_steps_what_is_long_overdue_though_its_probes_are_answered(
    world, aks, monkeypatch
):
    queue = world.host.app.services.queue
    send = queue.send
    monkeypatch.setattr(queue, "send", lambda keys: send([k for k in keys if k.id == "pulse"]))

    await (await aks.create("web")).succeeds()


async def test_doctor_names_a_silent_queue_with_no_operation_open_and_sees_it_recover(world, aks):
    await idle_minutes(world, 1)
    assert (await check(aks, "Queue"))["status"] == "Passed"

    world.deployment.silent = {"queue"}
    await idle_minutes(world, PROBE_EVERY.seconds // MINUTE + 1)
    failed = await check(aks, "Queue")
    assert failed["status"] == "Failed"
    assert "advance" in failed["fix"]

    world.deployment.silent = set()
    await idle_minutes(world, 1)
    assert (await check(aks, "Queue"))["status"] == "Passed"


@pytest.mark.parametrize("queue_is_down", [False, True])
async def test_a_dead_cluster_stalls_no_other_and_no_trigger_leaves_work_behind(
    world, aks, aro, monkeypatch, queue_is_down
):
    async def down(keys):
        raise MessagingUnavailable("It is down.")

    deployment, worker = world.deployment, world.host.app.worker
    deployment.silent = {"feed", "timer"}
    if queue_is_down:
        monkeypatch.setattr(world.host.app.services.queue, "send", down)
    await aks.create("web")
    healthy = await aro.create("web")
    world.simulator.inject(Fault("PUT", "agentPools", times=None, delay=10 * MINUTE))
    tasks, start = asyncio.all_tasks(), seconds()

    await worker.on_changes(deployment.operations())
    assert seconds() - start < 0.1
    assert asyncio.all_tasks() <= tasks
    tick = asyncio.create_task(worker.on_tick())
    await healthy.succeeds(1)

    await tick
    [hung] = [each for each in deployment.operations() if each["open"]]
    if queue_is_down:
        assert [call.method for call in world.simulator.writes(aks.cluster)] == ["PUT"]
        assert hung["lease"] is None  # Its step ended with the tick.
