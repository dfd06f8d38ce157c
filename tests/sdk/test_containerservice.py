import pytest
from azure.core import MatchConditions
from azure.core.exceptions import HttpResponseError, ResourceNotFoundError
from azure.mgmt.containerservice.models import AgentPool, TagsObject

from tests.support.client import UNDRAINED
from tests.support.sdk import aks_sdk, result
from tools.simulator import GROUP

SHOP = (GROUP, "shop")
WEB = (*SHOP, "web")


@pytest.fixture
async def sdk(world, aks):
    async with aks_sdk(world.host.url) as client:
        yield client


async def test_a_pool_goes_through_its_life(sdk, aks):
    pools = sdk.agent_pools
    new = AgentPool(count=2, vm_size="Standard_D4s_v5", mode="User", orchestrator_version="1.33")
    created = await result(pools.begin_create_or_update(*WEB, new))
    assert (created.provisioning_state, created.current_orchestrator_version) == (
        "Succeeded",
        "1.33.5",
    )

    pool = await pools.get(*WEB)
    pool.count = 3
    assert (await result(pools.begin_create_or_update(*WEB, pool))).count == 3

    pool = await pools.get(*WEB)
    pool.orchestrator_version = "1.34"
    upgraded = await result(pools.begin_create_or_update(*WEB, pool))
    assert (upgraded.count, upgraded.current_orchestrator_version) == (3, "1.34.3")
    assert [pool.name async for pool in pools.list(*SHOP)] == ["system", "web"]

    await result(pools.begin_delete(*WEB))
    with pytest.raises(ResourceNotFoundError):
        await pools.get(*WEB)
    assert (aks.cluster.created, list(aks.cluster.pools)) == (["web"], ["system"])


async def test_actions_and_look_ups(sdk, aks):
    aks.add_existing("web", 2)
    aks.cluster.publish_node_image()
    pools = sdk.agent_pools

    newest = (await pools.get_upgrade_profile(*WEB)).latest_node_image_version
    await result(pools.begin_upgrade_node_image_version(*WEB))
    first, second = [machine.name async for machine in sdk.machines.list(*WEB)]
    await result(pools.begin_delete_machines(*WEB, {"machineNames": [first]}, headers=UNDRAINED))
    versions = (await pools.get_available_agent_pool_versions(*SHOP)).agent_pool_versions

    assert (await pools.get(*WEB)).node_image_version == newest
    assert (await sdk.machines.get(*WEB, second)).name == second
    assert list(aks.cluster.pools["web"].machines) == [second]
    assert "1.34.3" in [version.kubernetes_version for version in versions]


async def test_clusters_are_listed_and_tagged(sdk, aks):
    clusters = sdk.managed_clusters

    tagged = await result(clusters.begin_update_tags(*SHOP, TagsObject(tags={"run": "7"})))

    assert tagged.tags == aks.cluster.tags == {"run": "7"}
    assert [cluster.name async for cluster in clusters.list()] == ["shop"]


async def test_a_failed_operation_raises_the_backends_code_and_message(sdk, aks):
    aks.cluster.fail_next("web", "ZonalAllocationFailed", "Zone 2 is full.")

    with pytest.raises(HttpResponseError) as raised:
        await result(sdk.agent_pools.begin_create_or_update(*WEB, AgentPool(count=1)))

    error = raised.value.error
    assert (error.code, error.message) == ("ZonalAllocationFailed", "Zone 2 is full.")


async def test_the_sdks_etag_guards_a_write(sdk, aks):
    aks.add_existing("web", 2)
    pool = await sdk.agent_pools.get(*WEB)
    guard = {"etag": pool.e_tag, "match_condition": MatchConditions.IfNotModified}
    await sdk.agent_pools.begin_create_or_update(*WEB, AgentPool(count=3), **guard)

    with pytest.raises(HttpResponseError) as raised:
        await sdk.agent_pools.begin_create_or_update(*WEB, AgentPool(count=4), **guard)

    assert raised.value.status_code == 412
