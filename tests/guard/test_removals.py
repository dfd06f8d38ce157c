"""A lower count, deleteMachines, a stop and a DELETE, asked for as any Azure client would."""

import asyncio

import pytest

from tests.gates.endpoints import placement
from tests.guard.consent import accepting, blockers
from tests.support.shop import TIER, Shop
from tests.support.timing import HOUR
from tools.simulator import Fault
from tools.simulator.kubernetes.manifests import budget, deployment, pod, service, stateful_set

pytestmark = pytest.mark.virtual_time
STOPPED = {"code": "Stopped"}


def machines(shop):
    return {"machineNames": shop.machines()}


# Each takes every machine of `web`.
WAYS = {
    "count": lambda shop, **more: shop.pools.scale("web", 0, **more),
    "maximum": lambda shop, **more: shop.pools.patch("web", **shop.autoscaling(0, 0), **more),
    "deleteMachines": lambda shop, **more: shop.pools.post(
        "web", "deleteMachines", machines(shop), **more
    ),
    "stop": lambda shop, **more: shop.pools.patch("web", powerState=STOPPED, **more),
    "DELETE": lambda shop, **more: shop.pools.delete("web", **more),
}
every_way = pytest.mark.parametrize("way", WAYS)


def left(shop):
    return shop.machines() if "web" in shop.cluster.pools else []


async def assert_untouched(shop, before):
    assert shop.world.simulator.writes(shop.cluster) == []
    assert (await placement(shop), await shop.marked_nodes()) == (before, [])


@every_way
async def test_the_pods_move_before_their_machines_go(shop, way):
    began = asyncio.get_running_loop().time()

    async with shop.kube.watch() as seen:
        await (await WAYS[way](shop)).succeeds()

    assert (seen.fewest_ready("web"), seen.lost_with_node, left(shop)) == (2, [], [])
    assert (await shop.pools_running(), await shop.marked_nodes()) == ({"spare"}, [])
    assert asyncio.get_running_loop().time() - began < 60  # Which one soak would take.


@every_way
async def test_with_nowhere_to_go_it_is_blocked_and_says_how_to_consent(small_shop, way):
    before = await placement(small_shop)

    ended = await (await WAYS[way](small_shop)).ended()

    assert blockers(ended["error"]) == ended["consent"] == ["PodCannotMove"]
    assert '"Poolwright-Accept: PodCannotMove"' in ended["error"]["message"]
    await assert_untouched(small_shop, before)


@every_way
async def test_the_consent_that_it_names_is_enough(shop, way):
    await shop.kube.apply(stateful_set("db", 1, node_selector=TIER))
    await shop.kube.apply(pod("loose", node=shop.machines()[0]))
    await shop.kube.until_ready("db")
    consent = (await (await WAYS[way](shop)).ended())["consent"]

    await (await WAYS[way](shop, **accepting(",".join(consent)))).succeeds()

    assert ("UnmanagedPod" in consent, left(shop)) == (True, [])


@every_way
async def test_undrained_needs_no_kubernetes_and_is_recorded(shop, way):
    shop.kube.nodes.down = True

    refused = await (await WAYS[way](shop)).ended(HOUR)
    done = await (await WAYS[way](shop, **accepting("Undrained"))).succeeds()

    assert (blockers(refused["error"]), refused["consent"]) == (
        ["NoKubernetesAccess"],
        ["Undrained"],
    )
    assert (done["request"]["accept"], left(shop)) == (["Undrained"], [])


@every_way
async def test_a_refusal_of_the_credential_is_not_taken_for_having_none(world, aks, way):
    aks.add_existing("web")
    world.simulator.inject(Fault("POST", "Credential$", status=403, times=None))

    error = await (await WAYS[way](Shop(world, None, aks))).fails()

    assert (blockers(error), world.simulator.writes()) == (["NoKubernetesAccess"], [])


@every_way
async def test_with_no_kubeconfig_only_what_the_backend_drains_goes_to_it(world, aks, way):
    aks.add_existing("web")
    shop = Shop(world, None, aks)

    ended = await (await WAYS[way](shop)).ended()

    if way in ("deleteMachines", "stop"):
        assert (ended["consent"], len(left(shop))) == (["Undrained"], 2)
    else:
        assert (ended["status"], left(shop)) == ("Succeeded", [])


@every_way
async def test_what_would_pause_fails_and_uncordons(shop, way):
    await shop.kube.apply(budget("web", max_unavailable=0))
    shop.kube.never_ready_on = lambda labels: "spare" in labels.values()
    had = shop.machines()

    ended = await (await WAYS[way](shop, **accepting("BudgetNeverOpens"))).ended(3 * HOUR)

    assert (ended["status"], shop.machines(), await shop.marked_nodes()) == ("Failed", had, [])
    await shop.assert_every_pod_is_owned()


@every_way
async def test_a_volume_that_stays_attached_fails_it_and_uncordons(shop, way):
    await shop.attach_volume()
    had = shop.machines()

    error = await (await WAYS[way](shop)).fails(HOUR)

    assert (error["code"], shop.machines(), await shop.marked_nodes()) == (
        "VolumeAttached",
        had,
        [],
    )


@every_way
async def test_it_can_be_canceled_until_its_removal_is_sent(shop, way):
    await shop.attach_volume()
    had, reply = shop.machines(), await WAYS[way](shop)
    await reply.waits_for("VolumeAttached")

    await reply.order("cancel")

    assert await reply.ending() == "Canceled"
    assert (shop.machines(), await shop.marked_nodes(), shop.bounds("web")) == (had, [], None)


@every_way
async def test_empty_nodes_wait_only_for_a_load_balancer(world, small_kube, way):
    shop, now = await Shop.open(world, small_kube), asyncio.get_running_loop().time
    took = []
    for headers in ({"Poolwright-Accept": "Undrained"}, {}, {}):
        await shop.add_pool(size=2)
        await world.outage(HOUR)  # So that no reading of the last pool of that name is left.
        began = now()
        await (await WAYS[way](shop, headers=headers)).succeeds()
        took.append(now() - began)
        if "web" in shop.cluster.pools:
            shop.cluster.remove_pool(shop.cluster.pools["web"])
        if len(took) == 2:
            await shop.kube.apply(service("door", kind="LoadBalancer"))

    undrained, guarded, balanced = took
    assert guarded <= undrained + world.deployment.settings.poll_seconds
    assert balanced >= 60


@every_way
async def test_a_machine_that_never_joined_needs_no_proof(shop, way):
    shop.cluster.nodes_join = False
    shop.cluster.add_machine("web")

    await (await WAYS[way](shop)).succeeds()

    assert left(shop) == []


@every_way
async def test_a_stopped_pool_is_no_room_whatever_its_autoscaler_may_add(small_shop, way):
    night = small_shop.labelled() | small_shop.autoscaling(0, 5)
    small_shop.pools.add_existing("night", 0, powerState=STOPPED, **night)

    assert blockers(await (await WAYS[way](small_shop)).fails(HOUR)) == ["PodCannotMove"]


@every_way
async def test_a_machine_that_loses_its_node_on_the_way_is_not_taken_for_empty(shop, way):
    attachment, had = await shop.attach_volume(), shop.machines()
    reply = await WAYS[way](shop)
    await reply.waits_for("VolumeAttached")

    shop.kube.nodes.remove(had[1])
    await shop.kube.delete(attachment)

    assert ((await reply.fails(2 * HOUR))["code"], left(shop)) == ("NodeMissing", had)
    assert blockers(await (await WAYS[way](shop)).fails()) == ["NodeMissing"]


@every_way
async def test_if_the_pods_really_have_no_place_it_names_the_consent_that_is_left(small_shop, way):
    tried = await (await WAYS[way](small_shop, **accepting("PodCannotMove"))).ended(HOUR)

    assert (tried["error"]["code"], tried["consent"]) == ("WorkloadUnhealthy", ["Undrained"])
    assert (len(left(small_shop)), await small_shop.marked_nodes()) == (2, [])


@pytest.mark.parametrize("has_room", [True, False])
async def test_an_autoscaler_that_puts_back_what_is_taken_is_stopped(small_shop, has_room):
    shop = small_shop
    shop.autoscale(0, 9)
    if has_room:
        await shop.add_pool("spare", 1)
    shop.world.simulator.seconds, pool = 30, shop.cluster.pools["web"]

    async def autoscaler():
        """It wants one machine that takes pods."""
        while await asyncio.sleep(1, True):
            is_open = any(not n["spec"].get("unschedulable") for n in await shop.nodes_of("web"))
            most = (shop.bounds("web") or (0, 0))[1]
            if len(pool.running) < most and not (is_open or pool.working):
                shop.cluster.add_machine("web")

    scaling = asyncio.create_task(autoscaler())
    ended = await (await WAYS["maximum"](shop, **accepting("PodCannotMove"))).ended(HOUR)
    scaling.cancel()

    expected = ("Succeeded", 0, (0, 0)) if has_room else ("Failed", 1, (0, 9))
    assert (ended["status"], len(left(shop)), shop.bounds("web")) == expected


async def test_the_rest_of_a_write_follows_its_shrink(shop):
    shop.autoscale(2, 5)

    async with shop.kube.watch() as seen:
        reply = await shop.pools.patch("web", minCount=1, maxCount=1, tags={"a": "b"})
        shown = await shop.pools.properties("web")
        done = await reply.succeeds()

    assert (shown["maxCount"], done["kind"], seen.lost_with_node) == (1, "Shrink", [])
    assert (len(shop.machines()), shop.bounds("web")) == (1, (1, 1))
    assert shop.cluster.pools["web"].fields["tags"] == {"a": "b"}


async def test_a_blocker_in_the_rest_of_a_write_holds_its_shrink_too(shop):
    before = await placement(shop)

    error = await (await shop.pools.patch("web", count=1, nodeTaints=["a=b:NoExecute"])).fails()

    assert blockers(error) == ["EvictedByTaint"]
    await assert_untouched(shop, before)


async def test_a_count_that_looked_like_an_increase_is_judged_on_the_live_pool(shop):
    assert (await shop.pools.properties("web"))["count"] == 2
    shop.cluster.edit_pool("web", count=5)
    await shop.kube.apply(deployment("many", 12, node_selector=TIER))
    await shop.kube.until_ready("many")

    async with shop.kube.watch() as seen:
        done = await (await shop.pools.scale("web", 3)).succeeds()

    assert (done["kind"], len(shop.machines()), seen.lost_with_node) == ("Shrink", 3, [])


@pytest.mark.parametrize("count", [2, 4])
async def test_a_count_that_is_no_lower_than_the_pools_cancels_a_shrink(shop, count):
    rollout = {"pauseAfterCanary": True, "batchSoakSeconds": 0}
    shrink = await shop.pools.scale("web", 0, rollout=rollout)
    await shrink.pauses()

    await (await shop.pools.scale("web", count)).succeeds()

    assert (await shrink.ending(), len(shop.machines())) == ("Canceled", count)
    assert await shop.marked_nodes() == []


async def test_a_count_between_the_two_waits_its_turn(shop):
    rollout = {"pauseAfterCanary": True, "batchSoakSeconds": 0}
    shrink = await shop.pools.scale("web", 0, rollout=rollout)
    await shrink.pauses()
    again, between = await shop.pools.scale("web", 0), await shop.pools.scale("web", 1)

    await shrink.order("resume")

    assert [await each.ending() for each in (shrink, again, between)] == ["Succeeded"] * 3
    assert len(shop.machines()) == 1


async def test_a_stopped_pool_starts_with_no_mark_of_ours(shop):
    shop.cluster.edit_pool("web", scaleDownMode="Deallocate")

    assert (await (await WAYS["stop"](shop)).succeeds())["kind"] == "Stop"
    await (await shop.pools.patch("web", powerState={"code": "Running"})).succeeds()

    assert (len(shop.cluster.pools["web"].running), await shop.marked_nodes()) == (2, [])


@pytest.mark.parametrize("write", ["stop", "label"])
async def test_a_stop_that_failed_is_not_finished_undrained(shop, write):
    shop.cluster.fail_next("web", "InternalOperationError", "A machine is stuck.")
    await (await WAYS["stop"](shop)).fails()
    shop.kube.nodes.place(deployment("late", 2, node_selector=TIER), shop.machines())
    await shop.kube.until_ready("late")

    done = await (await (WAYS["stop"](shop) if write == "stop" else shop.label())).succeeds()

    assert (done["kind"], done["progress"]["podsMoved"], shop.machines()) == ("Stop", 2, [])


@pytest.mark.parametrize(
    ("query", "body", "action"),
    [
        ("", {"properties": {"count": 0}}, "Shrink"),
        ("", {"properties": {"powerState": STOPPED}}, "Stop"),
        ("?method=DELETE", None, "Delete"),
        ("?action=deleteMachines", machines, "Shrink"),
    ],
)
async def test_the_plan_says_which_it_is_and_what_blocks_it(small_shop, query, body, action):
    body = body(small_shop) if callable(body) else body

    planned = (await small_shop.pools.post("web", f"plan{query}", body)).body
    undrained = (
        await small_shop.pools.post("web", f"plan{query}", body, **accepting("Undrained"))
    ).body

    assert (planned["action"], planned["consent"]) == (action, ["PodCannotMove"])
    assert (undrained["blockers"], undrained["warnings"][-1]["code"]) == ([], "Undrained")
