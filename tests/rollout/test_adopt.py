"""The store is lost, and `adopt` rebuilds a pool's record from our marks."""

import asyncio

import pytest

from tests.providers.findings import warned
from tests.support.client import eventually
from tests.support.shop import BIGGER, running_shop
from tests.support.timing import HOUR, MINUTE
from tools.simulator import Fault

pytestmark = pytest.mark.virtual_time


async def provisioning(shop):
    shop.cluster.hold("webr2")
    await shop.replace()
    await eventually(lambda: "webr2" in shop.cluster.pools)


async def awaiting_nodes(shop):
    shop.cluster.nodes_become_ready = False
    await (await shop.replace()).waits_for("NodesNotReady")


async def a_released_pod(shop):
    shop.break_new_nodes()
    await shop.replace()
    await eventually(shop.released_pods)


async def the_canary(shop):
    await shop.pause_at_canary()


async def going_back(shop):
    rollout = await shop.pause_at_canary()
    shop.kube.never_ready_on = lambda labels: True
    await rollout.order("cancel")
    await eventually(shop.released_pods)


async def finishing(shop):
    shop.autoscale(1, 5)
    shop.cluster.hold("web")
    await (await shop.replace()).reaches("Finishing")


async def retained(shop):
    await (await shop.replace()).succeeds()


async def removing(shop):
    rollout = await shop.replace(keepName=True, pauseAfterCanary=True)
    await rollout.pauses()
    await asyncio.sleep(MINUTE)
    shop.cluster.hold("web")
    await rollout.order("resume")
    await eventually(lambda: shop.sent("DELETE"))


async def lose_the_store(shop):
    shop.world.lose_store()
    shop.cluster.release()
    shop.cluster.nodes_become_ready, shop.kube.never_ready_on = True, None
    for pool in shop.backend_pools():
        for machine in shop.machines(pool):
            shop.cluster.edit_machine(pool, machine, ready=True)
    await asyncio.sleep(MINUTE)


async def adopt(shop, revision=None):
    return await shop.pools.post("web", "adopt", {"revision": revision})


# The phase, whether the marks tell which revision serves, and that revision.
PHASES = [
    (provisioning, False, 1),
    (provisioning, False, 2),
    (awaiting_nodes, True, 1),
    *((phase, False, n) for phase in (a_released_pod, the_canary, going_back) for n in (1, 2)),
    (finishing, False, 2),
    (retained, True, 2),
]


@pytest.mark.parametrize("then", ["prune", "rollback"])
@pytest.mark.parametrize(("phase", "marks_tell", "number"), PHASES)
async def test_a_pool_is_adopted_in_any_phase_of_a_replacement(
    either_small_shop, phase, marks_tell, number, then
):
    shop = either_small_shop
    await phase(shop)
    await lose_the_store(shop)
    serving, other = ("web", "webr2") if number == 1 else ("webr2", "web")
    machines = shop.machines("web") + shop.machines("webr2")

    adoption = await adopt(shop)
    if not marks_tell:
        error = adoption.body["error"]
        assert (adoption.status, error["code"]) == (409, "RevisionNeeded")
        assert [detail["target"] for detail in error["details"]] == ["1", "2"]
        adoption = await adopt(shop, number)

    assert "NotRecovered" in warned(await adoption.succeeds())
    assert await shop.states() == {serving: "Active", other: "Retained"}
    assert (await shop.marks(serving), "cordon" in await shop.marks(other)) == (set(), True)
    assert shop.machines("web") + shop.machines("webr2") == machines
    assert await shop.operations("Prune") == []
    await shop.assert_every_pod_is_owned()

    if then == "rollback":
        await (await shop.pools.post("web", "rollback", {"revision": 3 - number})).succeeds(HOUR)
        serving = other
    await (await shop.pools.post("web", "prune")).succeeds(HOUR)
    await shop.assert_only(serving)
    assert ("poolwright" in str(shop.cluster.pool_body(serving))) == (serving != "web")


async def test_a_pool_whose_original_was_being_removed_is_adopted(either_small_shop):
    shop = either_small_shop
    await removing(shop)
    await lose_the_store(shop)

    await (await adopt(shop, 2)).succeeds()

    await shop.assert_only("webr2")


async def test_a_lost_pool_is_neither_made_again_nor_reported_deleted(either_small_shop):
    shop, pools = either_small_shop, either_small_shop.pools
    await (await shop.replace(retainSeconds=0)).succeeds()
    await eventually(lambda: shop.backend_pools() == ["webr2"])
    await lose_the_store(shop)

    refusals = [await pools.create("web"), await pools.delete("web")]
    refusals.append(await pools.post("web", "plan", {"properties": {}}))
    assert [(r.status, r.body["error"]["code"]) for r in refusals] == [(409, "UnknownRevision")] * 3
    await (await pools.create("other")).succeeds()

    await (await adopt(shop)).succeeds()

    assert set(await pools.names()) - {"system"} == {"web", "other"}
    assert BIGGER in str(await pools.properties("web"))
    await (await shop.replace(force=True)).succeeds()
    assert (await shop.states())["webr3"] == "Active"


async def test_a_create_that_is_accepted_in_an_outage_makes_no_lost_pool_again(small_shop):
    shop = small_shop
    await (await shop.replace(retainSeconds=0)).succeeds()
    await eventually(lambda: shop.backend_pools() == ["webr2"])
    await lose_the_store(shop)
    shop.world.simulator.inject(Fault("GET", "agentPools$", status=503, times=3))

    error = await (await shop.pools.create("web")).fails()

    assert (error["code"], shop.backend_pools()) == ("UnknownRevision", ["webr2"])


async def test_a_name_is_free_again_once_its_lost_revision_is_released(small_shop):
    shop = small_shop
    await (await shop.replace(retainSeconds=0)).succeeds()
    await eventually(lambda: shop.backend_pools() == ["webr2"])
    await lose_the_store(shop)

    await (await shop.pools.post("webr2", "release")).succeeds()

    await (await shop.pools.create("web")).succeeds()


async def test_a_pool_that_was_losing_machines_is_opened_again(small_shop):
    await (await small_shop.post("shrink", {"pauseAfterCanary": True}, count=1)).pauses()
    await lose_the_store(small_shop)

    await (await adopt(small_shop)).succeeds()

    await small_shop.assert_only("web")


async def test_an_adoption_that_could_do_harm_is_refused_and_changes_nothing(small_shop):
    shop = small_shop
    await awaiting_nodes(shop)
    assert (await adopt(shop)).status == 409  # It has its record.
    shop.world.lose_store()
    marked = await shop.marked_nodes()

    unready, unknown = await adopt(shop, 2), await adopt(shop, 7)
    hidden, absent = [await shop.pools.post(name, "adopt") for name in ("webr2", "nothing")]

    assert [each.status for each in (unready, unknown, hidden, absent)] == [409, 409, 409, 404]
    assert (await shop.marked_nodes(), await shop.operations("Adopt")) == (marked, [])


async def test_an_adoption_whose_write_is_refused_fails_but_opens_the_nodes(small_shop):
    shop = small_shop
    await the_canary(shop)
    await lose_the_store(shop)
    shop.world.simulator.inject(Fault("PUT", status=403))

    assert (await (await adopt(shop, 1)).fails())["code"] == "ChangeNotApplied"
    assert await shop.marks("web") == set()

    await (await adopt(shop, 1)).succeeds()
    assert "poolwright" not in str(shop.cluster.pool_body("web"))


async def idle_beside_a_retained_revision(shop):
    await retained(shop)
    shop.cluster.remove_machines(shop.cluster.pools["webr2"], shop.machines("webr2"))
    shop.cluster.edit_pool("webr2", count=0)


@pytest.mark.parametrize("autoscales", [True, False])
async def test_a_revision_that_serves_with_no_machine_can_be_adopted(small_shop, autoscales):
    shop = small_shop
    await idle_beside_a_retained_revision(shop)
    if autoscales:
        shop.autoscale(0, 5, "webr2")
    await lose_the_store(shop)

    await (await adopt(shop, None if autoscales else 2)).succeeds()

    assert await shop.states() == {"web": "Retained", "webr2": "Active"}
    assert shop.bounds("webr2") == ((0, 5) if autoscales else None)


@pytest.mark.parametrize("number", [1, 2])
async def test_a_pool_that_was_half_replaced_keeps_its_capacity_open(world, small_kube, number):
    shop = await running_shop(world, small_kube, "aks", size=4)
    world.simulator.inject(Fault("POST", "deleteMachines", before=shop.break_new_nodes))
    await shop.replace(maxSurge=1)
    await eventually(lambda: len(shop.machines("web")) == 3)
    await eventually(shop.released_pods)
    await lose_the_store(shop)

    await (await adopt(shop, number)).succeeds()

    nodes = await shop.nodes_of("web") + await shop.nodes_of("webr2")
    assert sum(not node["spec"].get("unschedulable") for node in nodes) >= 4
    await shop.assert_every_pod_is_owned()
    await (await shop.pools.scale("web", 4)).succeeds(HOUR)
    await (await shop.pools.post("web", "prune")).succeeds(HOUR)
    await shop.assert_only("web" if number == 1 else "webr2")


async def test_an_adoption_that_could_not_stop_the_other_revision_can_be_repeated(small_shop):
    shop = small_shop
    shop.autoscale(1, 5)
    await provisioning(shop)
    await lose_the_store(shop)
    shop.world.simulator.inject(Fault("PUT", "/web$", status=403))
    assert (await (await adopt(shop, 2)).fails())["code"] == "ChangeNotApplied"

    await (await adopt(shop, 2)).succeeds()

    assert (shop.bounds("web"), shop.bounds("webr2")) == (None, (1, 5))
    assert (await adopt(shop, 1)).status == 409
