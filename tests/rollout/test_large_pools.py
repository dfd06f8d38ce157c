"""Each page of a pool's machines is a call to ARM, and a step needs the whole list."""

import pytest

from tests.support.client import eventually
from tests.support.shop import Shop

pytestmark = pytest.mark.virtual_time


async def test_a_pool_whose_machines_fill_34_pages_is_replaced_and_pruned(small_kube, world):
    await world.start(poll_seconds=5, lease_seconds=60)
    world.simulator.aks.page_size = 1
    shop = await Shop.open(world, small_kube)
    await shop.add_pool(size=34)
    await shop.run_app(replicas=2)

    await (await shop.replace(retainSeconds=0, batchSize="100%")).succeeds(600)

    await eventually(lambda: shop.backend_pools() == ["webr2"], 900)
    assert await shop.pools_running() == {"webr2"}
