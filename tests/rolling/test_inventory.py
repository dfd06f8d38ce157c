"""A pool's and a cluster's instances, through the API."""

import asyncio

import pytest

from tests.rolling.web import Web
from tests.support.client import eventually
from tests.support.timing import MINUTE
from tools.simulator.faults import Fault
from tools.simulator.kubernetes.manifests import ref

pytestmark = pytest.mark.virtual_time


async def pages(client, url):
    found = []
    while url:
        reply = await client.get(url)
        assert reply.status == 200, reply.body
        found.append([instance["id"] for instance in reply.body["value"]])
        url = reply.body.get("nextLink")
    return found


@pytest.mark.parametrize("provider", ["aks", "aro"])
async def test_an_instance_shows_its_machine_and_its_node(world, small_kube, provider):
    web = await Web.with_pool(world, small_kube, provider)
    name = min(web.old)
    node = await small_kube.patch(ref("Node", name), {"spec": {"unschedulable": True}})
    await web.annotate(name)

    first, *others = await web.instances()

    assert first == {
        "id": name,
        "nodeName": name,
        "pool": "web",
        "revision": 1,
        "status": "NeedsUpdate",
        "joined": True,
        "ready": True,
        "cordoned": True,
        "deallocated": False,
        "machineType": node["metadata"]["labels"]["node.kubernetes.io/instance-type"],
        "zone": node["metadata"]["labels"]["topology.kubernetes.io/zone"],
        "privateIp": web.cluster.pools["web"].machines[name].private_ip,
        "version": node["status"]["nodeInfo"]["kubeletVersion"],
        "pods": None,
    }
    assert [(other["status"], other["cordoned"]) for other in others] == [("UpToDate", False)] * 2


async def test_machines_are_joined_to_nodes_by_provider_id_in_any_case_and_not_by_name(web):
    provider_id = (await web.kube.get(ref("Node", web.old[0])))["spec"]["providerID"]
    web.cluster.edit_machine("web", web.old[0], joined=False)
    await web.kube.add_node("renamed", provider_id=provider_id.upper())

    assert [i["nodeName"] for i in await web.instances()] == ["renamed", *web.old[1:]]


async def test_an_instance_is_listed_once_however_many_reasons_it_has(web):
    web.cluster.edit_machine("web", web.old[0], version="1.30.1", image="older")
    await web.annotate(web.old[0])
    web.cluster.edit_machine("web", web.old[1], version="1.30.1")

    assert await web.statuses() == ["NeedsUpdate", "NeedsUpdate", "UpToDate"]


async def test_an_instance_that_has_not_joined_can_have_any_status(web):
    async def statuses_of_the_unjoined():
        return {i["id"]: i["status"] for i in await web.instances() if not i["joined"]}

    lost = web.old[0]
    web.cluster.edit_machine("web", lost, joined=False)
    assert await statuses_of_the_unjoined() == {lost: "UpToDate"}

    web.cluster.hold("web")
    update = await web.roll(instances=[lost])
    await eventually(lambda: web.cluster.pools["web"].working)
    assert await statuses_of_the_unjoined() == {lost: "Detached"}

    web.cluster.release()
    await update.succeeds()
    web.cluster.edit_machine("web", web.old[1], joined=False)
    await (await web.replace()).succeeds()
    await asyncio.sleep(MINUTE)  # The rollout has used up AKS's allowance of calls.
    assert await statuses_of_the_unjoined() == {web.old[1]: "NeedsUpdate"}


async def test_the_annotation_does_not_change_a_detached_instance(web):
    await web.annotate(*web.old[:2])
    web.cluster.hold("web")

    await web.roll()
    await eventually(lambda: web.cluster.pools["web"].working)

    assert await web.statuses() == ["NeedsUpdate", "Detached", "UpToDate"]


@pytest.mark.parametrize("provider", ["aks", "aro"])
async def test_pages_hold_every_instance_of_every_revision_once(world, small_kube, provider):
    web = await Web.with_pool(world, small_kube, provider)
    await (await web.replace()).succeeds()
    await web.add_pool("web2", 2)
    await asyncio.sleep(31)  # A pool made elsewhere shows once the list is no longer fresh.
    machines = [name for pool in web.cluster.pools.values() for name in pool.machines]

    of_pool = await pages(world.client, f"{web.pools.path('web')}/instances?$top=4")
    assert [len(page) for page in of_pool] == [4, 2]
    assert {(i["pool"], i["revision"], i["status"]) for i in await web.instances()} == {
        ("web", 1, "NeedsUpdate"),
        ("web", 2, "UpToDate"),
    }
    for top in (2, 3, 100):
        await asyncio.sleep(MINUTE)  # For AKS's allowance of calls.
        found = await pages(world.client, f"{web.cluster.id}/instances?$top={top}")
        assert sorted(id for page in found for id in page) == sorted(machines)
        assert all(len(page) == top for page in found[:-1])


async def test_a_throttled_backend_makes_a_short_page_and_loses_no_instance(web):
    system = sorted(web.cluster.pools["system"].machines)
    throttle = Fault("GET", "web/machines", status=429, headers={"Retry-After": "0"})
    web.world.simulator.inject(throttle)

    assert await pages(web.world.client, f"{web.cluster.id}/instances") == [system, web.old]


async def test_an_unknown_pool_is_a_404(web):
    assert (await web.pools.client.get(f"{web.pools.path('nope')}/instances")).status == 404
    assert (await web.pools.post("nope", "rollingUpdate")).status == 404


async def test_without_kubernetes_the_answer_says_so(aro):
    aro.add_existing("web")

    reply = await aro.client.get(f"{aro.path('web')}/instances")

    assert (reply.status, reply.error["code"]) == (409, "NoKubernetesAccess")
