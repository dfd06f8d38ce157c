"""POST shrink: which machines go, what holds it back, and what a cancel or a failure leaves."""

import asyncio

import pytest

from tests.providers.findings import blockers, warned, warnings
from tests.rolling.web import Web
from tests.support.shop import QUICK, TIER
from tools.simulator.faults import Fault
from tools.simulator.kubernetes import manifests
from tools.simulator.kubernetes.manifests import ZONE, ref

pytestmark = pytest.mark.virtual_time

SOAK = {"batchSoakSeconds": 600}


@pytest.fixture
async def web(small_kube, world):
    return await Web.with_pool(world, small_kube)


@pytest.fixture
async def busy(web):
    await web.run_app(replicas=3)
    return web


async def shrink(web, rollout=None, name="web", **request):
    return await web.pools.post(name, "shrink", request | {"rollout": QUICK | (rollout or {})})


async def preview(web, name="web", **request):
    reply = await web.pools.post(name, "plan?action=shrink", request)
    assert reply.status == 200, reply.body
    return reply.body


async def soaking(web, **request):
    started = await shrink(web, SOAK, **request or {"count": 2})
    await started.waits_for("Soak")
    return started


def refusals(error):
    return [detail["code"] for detail in error["details"]]


def place(web, app, *nodes, **pod):
    web.kube.nodes.place(manifests.deployment(app, len(nodes), **pod), list(nodes))


async def test_it_drains_and_deletes_the_machines_that_its_plan_named(web):
    first, second, third = web.old
    place(web, "web", first, first, second, third, third, third, node_selector=TIER)
    await web.kube.apply(manifests.budget("web", max_unavailable=1))
    planned = await preview(web, count=1)
    assert web.world.simulator.writes() == []

    async with web.kube.watch() as seen:
        done = await (await shrink(web, count=1)).succeeds()

    assert (planned["action"], planned["instances"]) == ("Shrink", [second, first])
    assert (web.removals(), web.counts_sent()) == ([[second, first]], [])
    assert (seen.fewest_ready("web"), seen.lost_with_node) == (6, [])
    assert done["request"]["changes"] == [{"path": "properties.count", "from": 3, "to": 1}]
    assert (await web.pools.properties("web"))["count"] == 1
    await web.assert_whole(1)


async def test_it_keeps_zones_level_though_one_zone_is_the_cheapest(world, small_kube):
    web = await Web.with_pool(world, small_kube, size=6, availabilityZones=["1", "2", "3"])
    zones = {i["id"]: i["zone"] for i in await web.instances()}
    place(web, "web", *(id for id in web.old if zones[id] != zones[web.old[0]]))

    await (await shrink(web, count=3)).succeeds()

    assert len({n["metadata"]["labels"][ZONE] for n in await web.nodes_of("web")}) == 3


async def test_it_passes_over_nodes_whose_pods_could_not_leave(web):
    first, second, third = web.old
    await web.kube.apply(manifests.pod("bare", node=first))
    place(web, "pinned", second, node_selector={manifests.HOSTNAME: second})
    place(web, "web", third, third, third)

    assert (await preview(web, count=2))["instances"] == [third]
    assert blockers(await preview(web, instances=[first])) == ["UnmanagedPod"]


async def test_named_machines_go_in_any_letter_case_and_once(busy):
    await (await shrink(busy, instances=[busy.old[1].upper(), busy.old[1]])).succeeds()

    assert busy.removals() == [[busy.old[1]]]
    await busy.assert_whole(2)


@pytest.mark.parametrize("action", ["shrink", "plan?action=shrink"])
@pytest.mark.parametrize(
    "body",
    [
        *({"count": count} for count in (-1, 4, True, 1.5, None)),
        {"count": 1, "instances": ["x"]},
        {"instances": []},
        {"instances": ["nobody"]},
        {"cuont": 1},
        {"count": 1, "rollout": {"accept": ["BelowMinimum"]}},
    ],
    ids=str,
)
async def test_a_bad_request_is_a_400(web, action, body):
    assert (await web.pools.post("web", action, body)).status == 400
    assert (await web.pools.post("none", action, {"count": 1})).status == 404
    assert await web.operations("Shrink") == []


async def test_asking_again_removes_no_more(busy):
    first, second = await shrink(busy, count=2), await shrink(busy, count=2)
    await first.succeeds()
    await second.succeeds()

    assert len(busy.removals()) == 1
    await busy.assert_whole(2)


async def test_pods_that_would_not_fit_block_it_before_any_cordon(web):
    await web.run_app(replicas=3, cpu="2500m")

    async with web.kube.watch() as seen:
        error = await (await shrink(web, count=2)).fails()

    assert refusals(error) == blockers(await preview(web, count=2)) == ["Unschedulable"]
    assert (seen.cordoned, web.world.simulator.writes()) == (set(), [])


async def test_an_autoscaled_pool_stays_within_its_bounds(busy):
    busy.autoscale(2, 5)

    for request in ({"count": 1}, {"instances": busy.old[:2]}):
        assert refusals(await (await shrink(busy, **request)).fails()) == ["BelowMinimum"]
    await (await shrink(busy, count=2)).succeeds()

    assert busy.bounds("web") == (2, 5)
    await busy.assert_whole(2)


async def test_a_system_pool_keeps_a_node(web):
    assert refusals(await (await shrink(web, name="system", count=0)).fails()) == ["BelowMinimum"]
    await (await shrink(web, count=0)).succeeds()

    await web.assert_whole(0)


async def test_a_backend_that_cannot_delete_a_named_machine_blocks_it(world, small_kube):
    web = await Web.with_pool(world, small_kube, "aro")

    error = await (await shrink(web, count=2)).fails()

    assert refusals(error) == blockers(await preview(web, count=2)) == ["CannotDeleteMachines"]
    assert world.simulator.writes() == []


async def test_cancel_leaves_the_pool_whole_and_an_outsiders_cordon_in_place(busy):
    await busy.kube.patch(ref("Node", busy.old[2]), {"spec": {"unschedulable": True}})
    started = await soaking(busy, instances=busy.old[:1])

    await started.order("cancel")

    assert (await started.ended())["status"] == "Canceled"
    assert (busy.machines(), await busy.marked_nodes()) == (busy.old, [busy.old[2]])


async def test_pods_that_do_not_come_up_leave_the_pool_whole(busy):
    busy.kube.never_ready_on = lambda labels: True

    error = await (await shrink(busy, {"healthTimeoutSeconds": 30}, count=2)).fails()

    assert error["code"] == "WorkloadUnhealthy"
    await busy.assert_whole()


async def test_a_refused_delete_leaves_the_pool_whole(busy):
    busy.world.simulator.inject(Fault("POST", "deleteMachines", status=403))

    await (await shrink(busy, count=2)).fails()

    await busy.assert_whole()


async def test_a_cancel_after_the_delete_was_sent_opens_no_node_that_is_going(busy):
    busy.cluster.hold("web")
    started = await shrink(busy, instances=busy.old[:1])
    await started.waits_for("BackendWorking")

    await started.order("cancel")
    await asyncio.sleep(120)
    assert await busy.marked_nodes() == busy.old[:1]
    busy.cluster.release()

    await started.succeeds()
    await busy.assert_whole(2)


async def test_an_attached_volume_pauses_it_with_no_machine_deleted(busy):
    attachment = await busy.attach_volume()
    started = await shrink(busy, {"drainTimeoutSeconds": 30}, instances=busy.old[:1])

    paused = await started.until(lambda operation: operation["paused"])
    assert (paused["waitingCode"], busy.removals()) == ("VolumeAttached", [])
    await busy.kube.delete(attachment)
    await started.order("resume")

    await started.succeeds()


async def test_a_machine_with_no_node_is_never_taken_for_empty(busy):
    started = await soaking(busy, instances=busy.old[:1])
    await busy.kube.delete(ref("Node", busy.old[0]))

    await started.waits_for("NodeMissing", seconds=1000)
    await started.order("cancel")
    await started.ended()

    assert blockers(await preview(busy, instances=busy.old[:1])) == ["NodeMissing"]
    by_count = await preview(busy, count=2)
    assert "NodeMissing" in warnings(by_count)
    assert (busy.old[0] in by_count["instances"], busy.removals()) == (False, [])


async def test_it_spares_machines_when_others_have_gone_meanwhile(web):
    await web.run_app(replicas=3)
    started = await soaking(web)
    (drained,) = await web.marked_nodes()
    pool = web.cluster.pools["web"]
    web.cluster.remove_machines(pool, [next(id for id in web.old if id != drained)])
    pool.fields["count"] = 2

    await started.succeeds(seconds=2000)

    assert web.removals() == []
    await web.assert_whole(2)


async def test_an_increase_supersedes_a_count_and_comes_on_top_of_named_machines(busy):
    by_count = await soaking(busy)
    await (await busy.pools.scale("web", 4)).succeeds()
    assert (await by_count.ended())["status"] == "Canceled"
    await busy.assert_whole(4)

    holding = (await busy.kube.pods("web"))[0]["spec"]["nodeName"]
    named = await soaking(busy, instances=[holding])
    await (await busy.pools.scale("web", 5)).succeeds()
    await named.succeeds(seconds=2000)

    assert holding not in busy.machines()
    await busy.assert_whole(5)


async def test_a_write_of_the_same_count_shares_its_fate(busy):
    started = await soaking(busy)
    again = await busy.pools.scale("web", 2)

    await started.order("cancel")

    assert (await again.ended())["status"] == "Canceled"
    await busy.assert_whole()


async def test_it_shrinks_the_active_revision_and_names_what_it_cannot_use(busy):
    await (await busy.replace()).succeeds()

    done = await (await shrink(busy, {"retainSeconds": 5}, count=2)).succeeds()

    assert [len(busy.cluster.pools[name].machines) for name in ("web", "webr2")] == [3, 2]
    assert await busy.states() == {"web": "Retained", "webr2": "Active"}
    assert "RolloutMemberUnused" in warned(done)


async def test_a_shrink_that_is_asked_for_twice_is_one_operation(small_shop):
    body = {"count": 1, "rollout": {"pauseAfterCanary": True}}
    first = await small_shop.pools.post("web", "shrink", body)

    second = await small_shop.pools.post("web", "shrink", {"count": 1, "rollout": {}})

    assert second.url == first.url
    events = (await first.waits_for("Canary"))["events"]
    assert any("RolloutDiffers" in event["message"] for event in events)
