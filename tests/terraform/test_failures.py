"""No failure makes a later apply destroy a pool, and the state tells the truth."""

import pytest

from tests.support.client import eventually
from tests.terraform.running import QUICK, opentofu_first
from tests.terraform.test_life import BIG, SMALL, TIER
from tools.simulator import Fault


async def operations(pools):
    return (await pools.client.get(f"{pools.cluster.id}/operations")).body["value"]


async def test_an_interrupted_create_is_saved_and_the_next_apply_joins_it(tf, aks):
    aks.cluster.hold()
    tf.declare(aks.cluster.id, "jobs", SMALL)
    applying = await tf.start("apply", "-auto-approve")
    await eventually(lambda: aks.cluster.created)

    interrupted = await tf.interrupt(applying)

    assert any("still being created" in each for each in interrupted.said("warning"))
    assert "status" not in tf.instance  # Not tainted.
    tf.declare(aks.cluster.id, "jobs", SMALL, 'timeouts { update = "1s" }')
    assert "Timed out after 1 s" in (await tf.try_apply()).complaint()
    aks.cluster.release()
    tf.declare(aks.cluster.id, "jobs", SMALL)
    await tf.settles()
    assert [(op["kind"], op["status"]) for op in await operations(aks)] == [("Create", "Succeeded")]


@opentofu_first
async def test_a_failed_create_leaves_nothing_and_takes_nobodys_pool(tf, world, aks):
    aks.cluster.fail_next("jobs", "QuotaExceeded", "No cores are left.")
    tf.declare(aks.cluster.id, "jobs", SMALL)
    assert "No cores are left." in (await tf.try_apply()).complaint()
    assert (tf.instance, aks.cluster.created, "jobs" in aks.cluster.pools) == (
        None,
        ["jobs"],
        False,
    )

    aks.add_existing("theirs")
    tf.declare(aks.cluster.id, "theirs", SMALL)
    assert "import" in (await tf.try_apply()).complaint()
    assert (tf.instance, "theirs" in aks.cluster.pools) == (None, True)


@pytest.mark.slow
async def test_a_paused_rollout_fails_the_apply_and_is_joined_once_resumed(tf, shop):
    await tf.adopt(shop, "web", SMALL, TIER)
    tf.declare(
        shop.cluster.id, "web", BIG, TIER, QUICK.replace("{", "{ pause_after_canary = true,")
    )

    for _ in range(2):
        assert "is paused" in (await tf.try_apply()).complaint()
        assert tf.instance["attributes"]["vm_size"] == "Standard_D4s_v5"

    shop.cluster.hold("webr2")
    applying = await tf.start("apply", "-auto-approve")
    (rollout,) = [each for each in await operations(shop) if each["kind"] == "Replace"]
    await shop.client.send("POST", f"{rollout['id']}/resume")
    shop.cluster.release()
    assert (await tf.ended(applying)).code == 0
    await tf.has_no_changes()
    assert shop.cluster.created == ["webr2"]


@pytest.mark.slow
async def test_a_rollout_that_rolls_back_fails_the_apply_with_the_reason(tf, samples, shop):
    await tf.adopt(shop, "web", SMALL, TIER)
    samples.shop_kubernetes.never_ready_on = lambda labels: "Standard_D8s_v5" in labels.values()
    tf.declare(shop.cluster.id, "web", BIG, TIER, "rollout = { health_timeout_seconds = 1 }")

    assert "WorkloadUnhealthy" in (await tf.try_apply()).complaint()

    assert tf.instance["attributes"]["vm_size"] == "Standard_D4s_v5"
    assert (await tf.run("plan")).actions == ["update"]


@pytest.mark.slow
async def test_a_pool_that_no_apply_can_mend_can_be_destroyed_undrained(tf, shop):
    await tf.adopt(shop, "web", TIER)
    shop.cluster.fail_next("web", "InternalError", "It broke.")
    tf.declare(shop.cluster.id, "web", TIER, 'tags = { a = "b" }', "drain_on_destroy = false")
    assert "It broke." in (await tf.try_apply()).complaint()

    assert (await tf.run("destroy", "-auto-approve")).said("error") == []

    assert "web" not in shop.cluster.pools


@pytest.mark.slow
async def test_a_shrink_or_a_destroy_that_times_out_is_joined(tf, shop):
    shop.add_existing("jobs", 3)
    hasty = 'timeouts {\n update = "2s"\n delete = "2s"\n}'
    await tf.adopt(shop, "jobs", hasty)
    shop.cluster.hold("jobs")
    tf.declare(shop.cluster.id, "jobs", hasty, "node_count = 2")
    for _ in range(2):
        assert "Timed out" in (await tf.try_apply()).complaint()
    shop.cluster.release()
    await eventually(lambda: len(shop.cluster.pools["jobs"].machines) == 2)
    await tf.settles()
    assert shop.backend_size("jobs") == 2

    shop.cluster.hold("jobs")
    for _ in range(2):
        assert "Timed out" in (await tf.run("destroy", "-auto-approve")).complaint()
    shop.cluster.release()
    await eventually(lambda: "jobs" not in shop.cluster.pools)
    assert [each["kind"] for each in await operations(shop)].count("Delete") == 1


@opentofu_first
async def test_a_gateways_404_does_not_make_terraform_forget_the_pool(tf, world, aks):
    aks.add_existing("web")
    await tf.adopt(aks, "web")
    tf.environment["POOLWRIGHT_URL"] = world.settings["aks_url"]
    body = {"statusCode": 404, "message": "Resource not found"}
    world.simulator.inject(Fault("GET", times=None, status=404, body=body))

    assert "web cannot be read" in (await tf.try_apply()).complaint()
    assert tf.instance
