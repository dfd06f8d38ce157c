"""Changes that we do not drain for: labels and taints, and whatever the backend drains itself."""

import pytest

from tests.gates.test_in_place import NEW, OLD
from tests.guard.consent import accepting, blockers
from tests.support.shop import QUICK, TIER, Shop
from tools.simulator.kubernetes.manifests import budget, deployment, stateful_set

pytestmark = pytest.mark.virtual_time
EVICTS = "a=b:NoExecute"


@pytest.fixture
async def shop(world, small_kube):
    shop = await Shop.open(world, small_kube)
    await shop.add_pool(size=2, orchestratorVersion=OLD)
    await shop.run_app(replicas=2, ready_after=0)
    return shop


async def run_single(shop):
    await shop.kube.apply(stateful_set("db", 1, node_selector=TIER))
    await shop.kube.until_ready("db")


async def test_a_taint_that_would_evict_is_blocked_even_with_room_elsewhere(shop):
    await shop.add_pool("spare", 1)

    error = await (await shop.pools.patch("web", nodeTaints=[EVICTS])).fails()

    assert (blockers(error), shop.sent("PUT")) == (["EvictedByTaint"], [])
    await (
        await shop.pools.patch("web", nodeTaints=[EVICTS], **accepting("EvictedByTaint"))
    ).succeeds()


@pytest.mark.parametrize(
    ("more", "ending"), [({}, "Succeeded"), ({"tolerationSeconds": 9}, "Failed")]
)
async def test_only_a_toleration_that_lasts_spares_a_pod(world, small_kube, more, ending):
    shop = await Shop.open(world, small_kube)
    await shop.add_pool(size=1)
    toleration = {"key": "a", "operator": "Exists", "effect": "NoExecute"} | more
    await shop.run_app(replicas=1, tolerations=[toleration])

    assert await (await shop.pools.patch("web", nodeTaints=[EVICTS])).ending() == ending


@pytest.mark.parametrize("change", [{"nodeLabels": {}}, {"nodeTaints": ["a=b:NoSchedule"]}])
async def test_a_pod_must_still_have_a_node_that_would_take_it(shop, change):
    error = await (await shop.pools.put("web", **change)).fails()
    await shop.add_pool("spare", 1)

    await (await shop.pools.put("web", **change)).succeeds()

    assert blockers(error) == ["Unschedulable"]


async def test_adding_a_label_never_needs_kubernetes(shop):
    shop.kube.nodes.down = True

    await (await shop.label()).succeeds()

    assert shop.cluster.pools["web"].fields["nodeLabels"]["colour"] == "blue"


DRAINED_BY_AKS = {
    "version": lambda shop, **more: shop.pools.patch("web", orchestratorVersion=NEW, **more),
    "reimage": lambda shop, **more: shop.pools.patch("web", osSKU="AzureLinux", **more),
    "deallocate": lambda shop, **more: shop.pools.patch(
        "web", count=1, scaleDownMode="Deallocate", **more
    ),
}


@pytest.mark.parametrize("way", DRAINED_BY_AKS)
async def test_a_drain_by_the_backend_is_judged_as_evicting_first(shop, way):
    await shop.kube.apply(deployment("single", 1, node_selector=TIER))
    await shop.kube.until_ready("single")

    error = await (await DRAINED_BY_AKS[way](shop)).fails()

    assert (blockers(error), shop.sent("PUT")) == (["Downtime"], [])
    assert '"rollout": {' in error["message"]
    await (await DRAINED_BY_AKS[way](shop, rollout={"strategy": "inPlace"})).succeeds()


async def test_a_budget_that_only_starting_first_gets_past_blocks_an_upgrade_in_place(shop):
    await shop.kube.delete(budget("web", max_unavailable=1))
    await shop.kube.apply(budget("web", min_available=2))
    await shop.kube.until_ready("web")

    error = await (await shop.pools.post("web", "upgradeNodeImageVersion")).fails()

    assert blockers(error) == ["BudgetNeverOpens"]


async def test_replicas_with_no_budget_that_share_a_node_would_go_down_together(shop):
    shop.kube.nodes.place(deployment("pair", 2, node_selector=TIER), shop.machines()[:1])
    await shop.kube.until_ready("pair")

    error = await (await DRAINED_BY_AKS["version"](shop)).fails()

    assert (blockers(error), error["details"][0]["target"]) == (
        ["Downtime"],
        "Deployment default/pair",
    )


@pytest.mark.parametrize(
    ("pool", "has_budget", "ending"),
    [
        ({}, False, "Succeeded"),
        ({"upgradeSettings": {"maxSurge": "100%"}}, False, "Failed"),
        ({"upgradeSettings": {"maxSurge": "0", "maxUnavailable": "2"}}, False, "Failed"),
        ({"upgradeSettings": {"maxSurge": "100%"}}, True, "Succeeded"),
        ({"scaleSetPriority": "Spot"}, True, "Failed"),
    ],
)
async def test_an_upgrade_is_judged_at_the_backends_own_pace(shop, pool, has_budget, ending):
    shop.cluster.edit_pool("web", **pool)
    if not has_budget:
        await shop.kube.delete(budget("web", max_unavailable=1))

    ended = await (await DRAINED_BY_AKS["version"](shop)).ended()

    assert ended["status"] == ending
    assert ending == "Succeeded" or "Downtime" in blockers(ended["error"])


async def test_an_upgrade_does_not_hide_a_taint_that_evicts_at_once(shop):
    await shop.add_pool("spare", 1)

    error = await (await DRAINED_BY_AKS["version"](shop, nodeTaints=[EVICTS])).fails()

    assert "EvictedByTaint" in blockers(error)


async def test_a_lower_count_on_aro_is_judged_for_any_node_and_for_room(world, small_kube):
    shop = await Shop.open(world, small_kube, "aro")
    await shop.add_pool(size=3)
    await shop.run_app(replicas=2, cpu="3")
    await run_single(shop)

    too_few = await (await shop.pools.scale("web", 1, **accepting("Downtime"))).fails()
    down = await (await shop.pools.scale("web", 2)).fails()
    await (await shop.pools.scale("web", 2, **accepting("Downtime"))).succeeds()

    assert (blockers(too_few), blockers(down)) == (["NotEnoughRoom"], ["Downtime"])


async def test_a_node_image_with_rollout_is_a_replacement_that_can_be_undone(shop):
    await shop.kube.apply(deployment("single", 1, node_selector=TIER))
    await shop.kube.until_ready("single")
    shop.cluster.publish_node_image()
    old, asked = shop.cluster.pools["web"].image, {"rollout": QUICK}

    async with shop.kube.watch() as seen:
        first = await shop.pools.post("web", "upgradeNodeImageVersion", asked)
        assert (await shop.pools.post("web", "upgradeNodeImageVersion", asked)).url == first.url
        assert (await first.succeeds())["kind"] == "Replace"
        assert (await shop.pools.properties("web"))["nodeImageVersion"] > old
        await (await shop.pools.post("web", "upgradeNodeImageVersion", asked)).succeeds()
        await (await shop.pools.post("web", "rollback")).succeeds()

    assert (await shop.pools.properties("web"))["nodeImageVersion"] == old
    assert (seen.fewest_ready("single"), shop.cluster.created) == (1, ["webr2"])
