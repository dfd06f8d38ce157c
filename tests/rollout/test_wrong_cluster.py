"""Another cluster shows none of a pool's Nodes or pods, and that proves nothing."""

import asyncio
from functools import partial

import pytest

from shared.kubernetes import client
from tests.simulation.virtual_time import epoch
from tests.simulation.weather import Fate, Service
from tests.support.timing import HOUR, MINUTE
from tools.simulator import Fault
from tools.simulator.kubernetes import Kubernetes
from tools.simulator.kubernetes.manifests import pod

pytestmark = pytest.mark.virtual_time

UID_RIGHT = ("get", "namespaces")


async def read_from(shop, kubernetes):
    """As if its kubeconfig were now that cluster's."""
    shop.world.redirect(shop.cluster, kubernetes)
    await shop.world.start()


def another_cluster(like=None):
    """With `like`, one whose Nodes have the very same names and labels."""
    other = Kubernetes(clock=epoch, identity=1)
    for pool in like.cluster.pools.values() if like else ():
        for machine in pool.machines.values():
            other.put(like.cluster.describe(pool, machine))
    return other


async def test_a_delete_does_not_take_another_cluster_for_its_own(either_small_shop):
    shop = either_small_shop
    await shop.add_pool("spare", 2)
    stalled = shop.world.stall_after_saving(lambda op: op["phase"] == "Draining", 5)
    delete = await shop.pools.delete("web")
    await stalled
    shop.world.redirect(shop.cluster, another_cluster())
    await delete.waits_for("WrongCluster")

    shop.world.redirect(shop.cluster, shop.kube.nodes)

    await delete.succeeds()
    assert await shop.pools_running() == {"spare"}


@pytest.mark.parametrize("case", ["no nodes", "twin nodes", "no nodes, and no right to the UID"])
async def test_a_prune_that_reads_another_cluster_deletes_nothing(
    either_small_shop, case, monkeypatch
):
    shop = either_small_shop
    if "no right" in case:  # An earlier release began rollouts without it, and recorded no UID.
        shop.kube.nodes.denied = [UID_RIGHT]
        monkeypatch.setattr("shared.kubernetes.client.all_rights", tuple)
    await (await shop.replace(healthTimeoutSeconds=120)).succeeds()
    await shop.kube.apply(stray := pod("stray", node=(await shop.node_names("web"))[0]))
    other = another_cluster(like=shop if "twin" in case else None)
    await read_from(shop, other)

    prune = await shop.pools.post("web", "prune")

    assert (await prune.pauses(HOUR))["waitingCode"] == "WrongCluster"
    assert shop.backend_pools() == ["web", "webr2"]
    assert not any(node["spec"].get("unschedulable") for node in other.objects("Node"))

    await read_from(shop, shop.kube.nodes)
    await shop.kube.delete(stray)
    await prune.order("resume")
    await prune.succeeds()
    await shop.assert_only("webr2")


async def test_a_rollout_does_not_begin_on_another_clusters_kubeconfig(either_small_shop):
    shop = either_small_shop
    await read_from(shop, another_cluster())
    body = {"properties": shop.pools.vm_size("Standard_D8s_v5"), "rollout": {}}

    plan = await shop.pools.post("web", "plan", body)
    error = await (await shop.replace()).fails()

    assert [blocker["code"] for blocker in plan.body["blockers"]] == ["WrongCluster"]
    assert [detail["code"] for detail in error["details"]] == ["WrongCluster"]
    assert shop.backend_pools() == ["web"]


def answer_once_from_another_cluster(shop, monkeypatch):
    uid_of = client.Kubernetes.cluster_uid
    shop.world.redirect(shop.cluster, another_cluster())

    async def and_then_mend(kubernetes):
        uid = await uid_of(kubernetes)
        shop.world.redirect(shop.cluster, shop.kube.nodes)
        return uid

    monkeypatch.setattr(client.Kubernetes, "cluster_uid", and_then_mend)


async def test_nor_does_it_record_a_cluster_that_answered_for_a_moment(
    either_small_shop, monkeypatch
):
    shop = either_small_shop
    answer_once_from_another_cluster(shop, monkeypatch)

    await (await shop.replace()).succeeds()
    assert await shop.pools_running() == {"webr2"}


async def test_nor_does_an_adoption(small_shop, monkeypatch):
    shop = small_shop
    await (await shop.replace()).succeeds()
    shop.world.lose_store()
    await asyncio.sleep(MINUTE)
    answer_once_from_another_cluster(shop, monkeypatch)

    refused = await shop.pools.post("web", "adopt", {})

    assert refused.body["error"]["code"] == "NoKubernetesAccess"
    await (await shop.pools.post("web", "adopt", {})).succeeds()
    await (await shop.pools.post("web", "rollback")).succeeds()
    assert await shop.pools_running() == {"web"}


async def test_a_drain_does_not_go_on_in_another_cluster(either_small_shop):
    shop = either_small_shop
    rollout = await shop.pause_at_canary()
    await read_from(shop, other := another_cluster(like=shop))

    await rollout.order("resume")

    assert (await rollout.pauses(HOUR))["waitingCode"] == "WrongCluster"
    assert not any(node["spec"].get("unschedulable") for node in other.objects("Node"))


async def test_a_drain_that_finds_no_node_because_another_cluster_answers_has_not_ended(
    either_racing_shop,
):
    shop, world = either_racing_shop, either_racing_shop.world
    await shop.add_pool("spare", 2)
    for method in ("PUT", "PATCH"):  # The write that marks the pool, just before its drain.
        swap = partial(world.redirect, shop.cluster, another_cluster())
        world.simulator.inject(Fault(method, "/web$", before=swap))

    retirement = await shop.post("retire")
    await asyncio.sleep(MINUTE)

    shown = await retirement.operation()
    assert (shown["phase"], shown["waitingCode"]) == ("Draining", "WrongCluster")


async def test_a_released_pod_is_given_back_once_its_own_cluster_answers_again(racing_shop):
    shop, world = racing_shop, racing_shop.world
    swap = partial(world.redirect, shop.cluster, another_cluster())
    rollout = await shop.replace(batchSize="100%", healthTimeoutSeconds=40, onFailure="pause")
    await shop.kube.until(shop.released_pods, "a released pod", 100)
    swap()
    await rollout.pauses(HOUR)

    world.redirect(shop.cluster, shop.kube.nodes)
    await asyncio.sleep(10 * MINUTE)

    assert await shop.released_pods() == []


async def test_a_cluster_that_answers_only_after_the_preflight_is_not_recorded(either_racing_shop):
    shop, weather = either_racing_shop, either_racing_shop.world.weather
    await shop.add_pool("spare", 2)

    def swap_after_the_snapshot(instance, service, is_write):
        if service is Service.KUBERNETES and is_write:  # Its trial of the marks.
            weather.fate = swap
        return Fate.FINE

    def swap(instance, service, is_write):
        if service is Service.KUBERNETES and not is_write:
            shop.world.redirect(shop.cluster, another_cluster())
            del weather.fate
        return Fate.FINE

    weather.fate = swap_after_the_snapshot
    error = await (await shop.post("retire")).fails()

    assert [detail["code"] for detail in error["details"]] == ["WrongCluster"]
    shop.world.redirect(shop.cluster, shop.kube.nodes)
    assert await shop.marked_nodes() == []
    await (await shop.post("retire")).succeeds()


async def test_nodes_are_not_taken_for_unmarked_because_another_cluster_answers(either_racing_shop):
    shop, world = either_racing_shop, either_racing_shop.world
    stalled = world.stall_after_saving(lambda operation: operation["phase"] == "Finishing", 1)
    rollout = await shop.replace()
    await asyncio.wait_for(stalled, HOUR)

    world.redirect(shop.cluster, another_cluster())
    await asyncio.sleep(30)
    world.redirect(shop.cluster, shop.kube.nodes)

    await rollout.succeeds()
    assert await shop.marks("webr2") == set()


def swap_in_mid_step(shop, calls):
    """After that many more calls, another cluster answers for half a minute."""
    world, left = shop.world, iter(range(calls, -1, -1))

    def count(instance, service, is_write):
        if service is Service.KUBERNETES and not next(left):
            del world.weather.fate
            world.redirect(shop.cluster, another_cluster())
            asyncio.get_running_loop().call_later(30, world.redirect, shop.cluster, shop.kube.nodes)
        return Fate.FINE

    world.weather.fate = count


@pytest.mark.parametrize("calls", range(10))
async def test_a_move_leaves_no_mark_whichever_of_its_last_calls_goes_astray(small_shop, calls):
    shop = small_shop
    stalled = shop.world.stall_after_saving(lambda operation: operation["phase"] == "Finishing", 1)
    rollout = await shop.replace()
    await asyncio.wait_for(stalled, HOUR)

    swap_in_mid_step(shop, calls)

    await rollout.succeeds()
    await asyncio.sleep(MINUTE)
    assert await shop.marks("webr2") == set()


@pytest.mark.parametrize("calls", range(8))
async def test_a_prune_spares_a_pod_whichever_call_of_its_proof_goes_astray(small_shop, calls):
    shop = small_shop
    await (await shop.replace()).succeeds()
    stalled = shop.world.stall_after_saving(lambda operation: operation["phase"] == "Removing", 1)
    await shop.pools.post("web", "prune")
    await asyncio.wait_for(stalled, HOUR)
    await shop.kube.apply(pod("bare", node=shop.machines()[0]))

    swap_in_mid_step(shop, calls)

    await asyncio.sleep(2 * MINUTE)
    assert shop.sent("DELETE") == []
