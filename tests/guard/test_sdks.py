"""Microsoft's SDKs, unmodified, on the real API server, scheduler and controllers."""

import pytest
from azure.core.exceptions import HttpResponseError

from tests.support.sdk import aks_sdk, aro_sdk, result
from tests.support.shop import Shop
from tools.simulator import GROUP
from tools.simulator.kubernetes.manifests import budget

WEB = (GROUP, "shop", "web")


async def test_the_aks_sdk_takes_capacity_away_within_a_budget(world, real_kube):
    shop = await Shop.open(world, real_kube)
    await shop.add_pool()
    await shop.run_app(replicas=3, ready_after=0)
    await shop.add_pool("spare", 1)

    async with aks_sdk(world.host.url) as sdk, shop.kube.watch() as seen:
        pools = sdk.agent_pools
        pool = await pools.get(*WEB)
        pool.count = 2
        assert (await result(pools.begin_create_or_update(*WEB, pool))).count == 2
        doomed, kept = shop.machines()
        await result(pools.begin_delete_machines(*WEB, {"machineNames": [doomed]}))
        assert shop.machines() == [kept]
        await result(pools.begin_delete(*WEB))

    assert (seen.fewest_ready("web"), seen.lost_with_node) == (3, [])
    assert (shop.backend_pools(), await shop.pools_running()) == (["spare"], {"spare"})


async def test_the_aro_sdk_takes_capacity_away_within_a_budget(world, real_kube):
    shop = await Shop.open(world, real_kube, "aro")
    await shop.add_pool(size=1)
    await shop.run_app(replicas=2, ready_after=0)
    await shop.add_pool("spare", 1)
    # The simulator's own drain takes no time, so the newest machine, which it picks, is empty.
    await (await shop.pools.scale("web", 2)).succeeds()
    fewer = {"properties": {"replicas": 1}}

    async with aro_sdk(world.host.url) as sdk, shop.kube.watch() as seen:
        await shop.kube.apply(budget("web", max_unavailable=0))
        await shop.kube.until(lambda: _allows_none(shop), "the budget to close")
        with pytest.raises(HttpResponseError) as raised:
            await result(sdk.node_pools.begin_update(*WEB, fewer))
        assert (raised.value.error.code, len(shop.machines())) == ("RolloutBlocked", 2)

        await shop.kube.apply(budget("web", max_unavailable=1))
        await shop.kube.until_ready("web")
        await result(sdk.node_pools.begin_update(*WEB, fewer))
        assert len(shop.machines()) == 1
        await result(sdk.node_pools.begin_delete(*WEB))

    assert (seen.fewest_ready("web"), seen.lost_with_node) == (2, [])
    assert await shop.pools_running() == {"spare"}


async def _allows_none(shop):
    (found,) = await shop.kube.objects("PodDisruptionBudget")
    status = found["status"]
    is_current = status["observedGeneration"] == found["metadata"]["generation"]
    return is_current and status["disruptionsAllowed"] == 0
