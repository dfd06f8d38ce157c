"""Each page of a pool's machines is a call to ARM, and a step's budget has about 45 of them."""

import asyncio

import pytest

from shared.providers.aks.machine_lists import KEPT_SECONDS
from tests.support.shop import BIGGER, QUICK, Shop
from tests.support.timing import HOUR
from tools.simulator import Fault
from tools.simulator.kubernetes.manifests import pod

pytestmark = pytest.mark.virtual_time
AT_ONCE = {"batchSize": "100%"}


async def paged_shop(world, kube, size, page_size):
    await world.start(poll_seconds=5, lease_seconds=60)
    world.simulator.aks.page_size = page_size
    world.simulator.aks.throttle.enabled = True
    shop = await Shop.open(world, kube)
    await shop.add_pool(size=size)
    await shop.run_app(replicas=2)
    return shop


@pytest.fixture
async def large(small_kube, world):
    """1,000 machines in 100 pages. ARM must never throttle us."""
    yield await paged_shop(world, small_kube, 1000, 10)
    assert [call.path for call in world.simulator.calls if call.status == 429] == []


@pytest.fixture
async def paged(small_kube, world):
    """Ten pages, which one request can read."""
    return await paged_shop(world, small_kube, 20, 2)


def pages_read(shop):
    return sum(call.path.endswith("/machines") for call in shop.world.simulator.calls)


async def instances(shop):
    """As a client lists them, which waits out each 429."""
    found, link = [], f"{shop.pools.path('web')}/instances"
    async with asyncio.timeout(HOUR):
        while link:
            reply = await shop.world.client.get(link)
            if reply.status in (429, 503):
                await asyncio.sleep(int(reply.headers["Retry-After"]))
            else:
                found, link = found + reply.body["value"], reply.body.get("nextLink")
    return sorted(instance["id"] for instance in found)


def machines(shop):
    return sorted(shop.cluster.pools["web"].machines)


def swap(shop, number):
    """One machine goes and another comes, and neither the count nor the etag shows it."""
    pool = shop.cluster.pools["web"]
    shop.cluster.remove_machines(pool, [machines(shop)[number]])
    shop.cluster.resize(pool, pool.wanted)


def swap_listing_at(shop, place):
    """The new machine is listed no later than the old one was, so the last page stays."""
    pool = shop.cluster.pools["web"]
    swap(shop, 9)
    *rest, new = pool.machines.items()
    pool.machines = dict([*rest[:place], new, *rest[place:]])


def swap_by_an_operation(shop):
    swap_listing_at(shop, 9)
    shop.cluster.touch(shop.cluster.pools["web"])


async def test_a_large_pool_is_replaced_and_pruned(large):
    await (await large.replace(retainSeconds=None, **AT_ONCE)).succeeds(HOUR)
    assert pages_read(large) < 5  # Moving the pods needs no whole list.

    await (await large.pools.post("web", "prune")).succeeds(HOUR)

    assert large.backend_pools() == ["webr2"]
    assert await large.pools_running() == {"webr2"}
    assert pages_read(large) < 120  # The list was read once.


async def test_a_large_pool_is_shrunk(large):
    count = len(machines(large)) - 5

    shrink = await large.pools.post("web", "shrink", {"count": count, "rollout": QUICK | AT_ONCE})

    await shrink.succeeds(HOUR)
    assert len(machines(large)) == count
    assert await large.marked_nodes() == []


async def test_a_large_pools_instances_are_listed_though_the_worker_changes(large):
    assert (await large.world.client.get(f"{large.pools.path('web')}/instances")).status == 429
    await large.world.start()

    assert await instances(large) == machines(large)
    second_pages = [c for c in large.world.simulator.calls if c.query.get("$skipToken") == "10"]
    assert len(second_pages) == 1


async def test_a_plan_reads_one_page(paged):
    plan = await paged.pools.post("web", "plan", {"properties": {"vmSize": BIGGER}})

    assert (plan.body["action"], plan.body["blockers"], pages_read(paged)) == ("Replace", [], 1)


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda shop: shop.cluster.add_machine("web"), id="grown"),
        pytest.param(lambda shop: swap_listing_at(shop, 0), id="new-one-first"),
        pytest.param(swap_by_an_operation, id="new-etag"),
        pytest.param(lambda shop: swap(shop, 9), id="middle-swapped"),
        pytest.param(lambda shop: swap(shop, -1), id="last-swapped"),
    ],
)
@pytest.mark.parametrize("is_whole", [True, False], ids=["whole", "half-read"])
async def test_a_kept_list_is_not_believed_once_the_pool_has_changed(paged, change, is_whole):
    if not is_whole:
        paged.world.simulator.inject(Fault("GET", "/machines$", times=7))
        paged.world.simulator.inject(Fault("GET", "/machines$", status=503))
    reply = await paged.world.client.get(f"{paged.pools.path('web')}/instances")
    assert reply.status == (200 if is_whole else 503)

    change(paged)

    assert await instances(paged) == machines(paged)


async def test_a_list_is_not_believed_if_a_machine_went_while_it_was_read(paged):
    def scale_in():
        paged.cluster.remove_machines(paged.cluster.pools["web"], machines(paged)[:1])
        paged.cluster.edit_pool("web", count=19)

    paged.world.simulator.inject(Fault("GET", "/machines$", times=4))
    paged.world.simulator.inject(Fault("GET", "/machines$", before=scale_in))

    assert await instances(paged) == machines(paged)


async def test_a_kept_list_is_read_again_when_it_is_old_or_its_link_has_expired(paged):
    async def pages_for_a_list():
        before = pages_read(paged)
        assert await instances(paged) == machines(paged)
        return pages_read(paged) - before

    assert [await pages_for_a_list(), await pages_for_a_list()] == [10, 2]
    await asyncio.sleep(KEPT_SECONDS)
    assert await pages_for_a_list() == 10
    paged.world.simulator.inject(Fault("GET", "/machines$"))
    paged.world.simulator.inject(Fault("GET", "/machines$", status=400))
    assert await pages_for_a_list() == 11


async def test_a_machine_on_a_kept_page_that_loses_its_node_stops_the_prune(paged):
    await (await paged.replace(retainSeconds=None, **AT_ONCE)).succeeds(HOUR)
    await instances(paged)
    paged.cluster.edit_machine("web", machines(paged)[9], joined=False)

    prune = await paged.pools.post("web", "prune")

    await prune.waits_for("NodeMissing", machines(paged)[9])
    assert paged.backend_pools() == ["web", "webr2"]


async def test_a_large_move_awaits_a_pod_on_a_machine_that_has_lost_its_node(small_kube, world):
    shop = await paged_shop(world, small_kube, 60, 10)
    moving = await shop.pause_at_canary(**AT_ONCE)
    shop.cluster.edit_machine("web", lost := machines(shop)[-1], joined=False)
    await shop.kube.apply(pod("bare", node=lost))

    await moving.order("resume")

    assert f"bound to node {lost}" in (await moving.waits_for("PodRemains"))["waitingFor"]
