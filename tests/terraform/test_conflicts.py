"""An apply does what its plan showed, or nothing."""

import pytest

from tests.terraform.test_failures import operations
from tests.terraform.test_life import BIG, SMALL, TIER
from tests.terraform.tofu import QUICK
from tools.simulator import Fault


@pytest.mark.slow
async def test_a_cluster_id_that_is_unknown_in_the_plan_destroys_nothing(tofu, shop):
    def declare(cluster_id, serial):
        source = f'resource "terraform_data" "x" {{ input = ["{cluster_id}", "{serial}"] }}'
        tofu.declare("${terraform_data.x.output[0]}", "jobs", SMALL, beside=source)

    declare(shop.cluster.id, 1)
    await tofu.apply()

    declare(shop.cluster.id, 2)
    await tofu.apply()
    declare(f"{shop.cluster.id}2", 3)
    assert (await tofu.try_apply()).code == 1

    assert [each["kind"] for each in await operations(shop)] == ["Create"]


async def test_a_saved_plan_does_not_undo_a_change_that_it_never_showed(tofu, shop):
    await tofu.adopt(shop, "web", SMALL, TIER, "node_count = 3")
    tofu.declare(shop.cluster.id, "web", SMALL, TIER, "node_count = 3", 'tags = { a = "b" }')
    assert (await tofu.run("plan", "-out=saved")).code == 0
    await (await shop.scale("web", 5)).succeeds()

    assert "changed node_count. Plan again" in (await tofu.run("apply", "saved")).complaint()

    assert shop.backend_size("web") == 5


@pytest.mark.slow
async def test_code_that_is_reverted_during_a_paused_rollout_is_no_success(tofu, shop):
    await tofu.adopt(shop, "web", SMALL, TIER)
    pausing = QUICK.replace("{", "{ pause_after_canary = true,")
    tofu.declare(shop.cluster.id, "web", BIG, TIER, pausing)
    assert "is paused" in (await tofu.try_apply()).complaint()

    tofu.declare(shop.cluster.id, "web", SMALL, TIER)

    (rollout,) = [each for each in await operations(shop) if each["kind"] == "Replace"]
    complaint = (await tofu.try_apply()).complaint()
    assert ("changes vm_size" in complaint, rollout["name"] in complaint) == (True, True)


@pytest.mark.slow
async def test_a_retired_pool_fails_an_apply_and_can_be_destroyed(tofu, shop):
    shop.add_existing("jobs", 1)
    await tofu.adopt(shop, "jobs")
    await (await shop.post("jobs", "retire", {"rollout": {"batchSoakSeconds": 0}})).succeeds()

    assert "It is retired" in (await tofu.try_apply()).complaint()

    assert (await tofu.run("destroy", "-auto-approve")).code == 0
    assert "jobs" not in shop.cluster.pools


@pytest.mark.slow
async def test_force_replaces_the_pool_once(tofu, shop):
    forced = QUICK.replace("{", "{ force = true,")
    await tofu.adopt(shop, "web", TIER)

    tofu.declare(shop.cluster.id, "web", TIER, forced)
    await tofu.apply()
    assert shop.cluster.created == ["webr2"]

    tofu.declare(shop.cluster.id, "web", TIER, forced, 'tags = { a = "b" }')
    await tofu.apply()
    assert (shop.cluster.created, (await shop.properties("web"))["tags"]) == (["webr2"], {"a": "b"})


async def test_a_plan_waits_out_a_throttle(tofu, world, aks):
    await aks.names()
    fault = Fault("GET", path="/agentPools/jobs", status=429, headers={"Retry-After": "1"}, times=2)
    world.simulator.inject(fault)
    tofu.declare(aks.cluster.id, "jobs", SMALL)

    planned = await tofu.run("plan")

    assert (planned.said("error"), planned.actions) == ([], ["create"])
