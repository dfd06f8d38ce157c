"""A rollback goes back once. Going anywhere else takes the revision's number."""

import asyncio

import pytest

from tests.gates.conftest import endpoints  # noqa: F401
from tests.gates.endpoints import webhook
from tests.support.shop import BIGGER, QUICK
from tools.simulator.kubernetes.manifests import budget

pytestmark = pytest.mark.virtual_time
BIGGEST = "Standard_D16s_v5"


async def planned(shop, **body):
    await asyncio.sleep(60)  # For the backend's budget of calls.
    reply = await shop.pools.post("web", "plan?action=rollback", body)
    assert reply.status == 200, reply.body
    return reply.body


async def go_to(shop, revision, **rollout):
    body = {"revision": revision, "rollout": QUICK | rollout}
    return await shop.pools.post("web", "rollback", body)


async def replace_again(shop, **settings):
    return await shop.pools.patch("web", rollout=QUICK | settings, **shop.pools.vm_size(BIGGEST))


async def paused(shop):
    second = await replace_again(shop, pauseAfterCanary=True)
    await second.pauses()
    return second


async def rolled_back(shop):
    await (await replace_again(shop)).succeeds()
    await (await shop.pools.post("web", "rollback")).succeeds()


async def rolled_back_and_pruned(shop):
    await rolled_back(shop)
    await (await shop.pools.post("web", "prune", {"revision": 3})).succeeds()


async def rolled_back_in_mid_drain(shop):
    await paused(shop)
    await (await shop.pools.post("web", "rollback")).succeeds()


async def canceled(shop):
    second = await paused(shop)
    await second.order("cancel")
    await second.ended()


async def went_back_by_itself(shop):
    shop.kube.never_ready_on = lambda labels: BIGGEST in labels.values()
    await (await replace_again(shop, healthTimeoutSeconds=30)).fails()


async def blocked(shop):
    await shop.kube.apply(budget("web", max_unavailable=0))
    assert (await (await replace_again(shop)).fails())["code"] == "RolloutBlocked"


async def retirement_rolled_back(shop):
    await shop.add_pool("spare", 2)
    await (await shop.post("retire")).succeeds()
    await (await shop.pools.post("web", "rollback")).succeeds()


@pytest.mark.parametrize(
    "last_change",
    [
        *(rolled_back, rolled_back_and_pruned, rolled_back_in_mid_drain, canceled),
        *(went_back_by_itself, blocked, retirement_rolled_back),
    ],
)
async def test_it_does_nothing_once_the_last_change_has_gone_back(small_shop, last_change):
    shop = small_shop
    await (await shop.replace()).succeeds()
    await last_change(shop)
    pods, states = await shop.kube.pods("web"), await shop.states()

    plan = await planned(shop)
    done = await (await shop.pools.post("web", "rollback")).succeeds()

    assert (plan["action"], plan["changes"], done["request"]["changes"]) == ("None", [], [])
    assert plan["notes"][0] in [event["message"] for event in done["events"]]
    assert (await shop.kube.pods("web"), await shop.states()) == (pods, states)
    assert states["webr2"] == "Active"


async def test_it_joins_a_replacement_that_is_going_back(small_shop):
    shop = small_shop
    await (await shop.replace()).succeeds()
    second = await paused(shop)
    shop.cluster.hold("webr3")
    await second.order("cancel")
    await second.until(lambda operation: "Going back" in str(operation["events"]))

    plan, rollback = await planned(shop), await shop.pools.post("web", "rollback")
    shop.cluster.release()

    assert (plan["action"], [each["joins"] for each in plan["pending"]]) == ("None", [True])
    await rollback.succeeds()
    assert (await second.operation())["status"] == "Canceled"
    assert await shop.pools_running() == {"webr2"}


async def test_a_named_revision_is_reached_in_either_direction(either_small_shop):
    shop = either_small_shop
    await (await shop.replace()).succeeds()
    first, second = await shop.states()
    await (await replace_again(shop)).succeeds()

    back = await (await go_to(shop, 1)).succeeds()
    assert (back["kind"], await shop.pools_running()) == ("Rollback", {first})
    plan = await planned(shop, revision=2)
    once, twice = await go_to(shop, 2), await go_to(shop, 2)
    assert (plan["action"], [each["to"] for each in plan["changes"]]) == ("Replace", [BIGGER])
    assert ((await once.succeeds())["kind"], twice.url) == ("Replace", once.url)
    assert (await planned(shop, revision=2))["action"] == "None"
    await (await go_to(shop, 2)).succeeds()
    assert await shop.pools_running() == {second}

    await (await shop.pools.post("web", "rollback")).succeeds()
    assert (await shop.pools_running(), len(shop.cluster.created)) == ({first}, 2)
    assert (await go_to(shop, 4)).status == 409


async def test_only_the_way_forward_is_held_by_a_freeze(world, small_shop, endpoints):  # noqa: F811
    shop = small_shop
    await (await shop.replace()).succeeds()
    await world.start(policies=[{"gates": [webhook()]}])
    endpoints.answers["checks"] = 409

    await (await go_to(shop, 1)).succeeds()
    error = await (await go_to(shop, 2)).fails()

    assert (error["code"], await shop.pools_running()) == ("GateFailed", {"web"})
    assert (await shop.operations("Prune"))[0]["status"] == "Scheduled"


async def test_the_way_forward_has_blockers_and_keeps_its_revision_if_it_fails(small_shop):
    shop = small_shop
    await (await shop.replace()).succeeds()
    await (await shop.pools.post("web", "rollback")).succeeds()
    await shop.kube.apply(budget("web", max_unavailable=0))
    blockers = (await planned(shop, revision=2))["blockers"]
    refusal = await (await go_to(shop, 2)).fails()
    assert [each["code"] for each in (*blockers, *refusal["details"])] == ["BudgetNeverOpens"] * 2

    await shop.kube.apply(budget("web", max_unavailable=1))
    shop.break_new_nodes()
    error = await (await go_to(shop, 2, healthTimeoutSeconds=30)).fails()

    assert (error["code"], await shop.pools_running()) == ("WorkloadUnhealthy", {"web"})
    assert await shop.states() == {"web": "Active", "webr2": "Retained"}
    assert sorted(await shop.marked_nodes()) == await shop.node_names("webr2")
