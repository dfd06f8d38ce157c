"""What stands at the head of a pool's queue, and how the pool must end.

Each head gives the call that lets it go on.
"""

import asyncio

CANARY = {"pauseAfterCanary": True}
SOAK = {"batchSoakSeconds": 120}
KEEP = {"retainSeconds": None}


async def a_write(shop):
    shop.cluster.hold()
    await (await shop.label()).waits_for("BackendWorking")

    async def let_go():
        shop.cluster.release()

    return let_go


async def a_running_replacement(shop):
    await (await shop.replace(batchSize="100%", **SOAK, **KEEP)).waits_for("Soak")
    return lambda: asyncio.sleep(0)


async def a_paused_replacement(shop):
    rollout = await shop.pause_at_canary(**KEEP)
    return lambda: rollout.order("resume")


async def a_paused_rolling_update(shop):
    update = await shop.post("rollingUpdate", CANARY, force=True)
    await update.waits_for("Canary")
    return lambda: update.order("resume")


REPLACEMENTS = [a_running_replacement, a_paused_replacement]


async def serving(shop):
    """The backend pool that serves, which must be open."""
    (pool,) = [name for name, state in (await shop.states()).items() if state == "Active"]
    assert await shop.marks(pool) == set()
    return pool


async def assert_serves_with(shop, count, bounds=None):
    pool = await serving(shop)
    assert (len(shop.machines(pool)), shop.bounds(pool)) == (count, bounds)
    if not bounds:
        assert (await shop.pools.properties("web"))[shop.pools.size_field] == count


async def status(operation):
    return (await operation.operation())["status"]
