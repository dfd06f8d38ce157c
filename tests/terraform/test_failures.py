"""No failure makes a later apply destroy a pool, and the state tells the truth."""

import pytest

from tests.support.client import eventually
from tests.terraform.test_life import BIG, SMALL, TIER
from tests.terraform.tofu import QUICK
from tools.simulator import Fault


async def operations(pools):
    return (await pools.client.get(f"{pools.cluster.id}/operations")).body["value"]


async def test_an_interrupted_create_is_saved_and_the_next_apply_joins_it(tofu, aks):
    aks.cluster.hold()
    tofu.declare(aks.cluster.id, "jobs", SMALL)
    applying = await tofu.start("apply", "-auto-approve")
    await eventually(lambda: aks.cluster.created)

    interrupted = await tofu.interrupt(applying)

    assert any("still being created" in each for each in interrupted.said("warning"))
    assert "status" not in tofu.instance  # Not tainted.
    tofu.declare(aks.cluster.id, "jobs", SMALL, 'timeouts { update = "1s" }')
    assert "Timed out after 1 s" in (await tofu.try_apply()).complaint()
    aks.cluster.release()
    tofu.declare(aks.cluster.id, "jobs", SMALL)
    await tofu.settles()
    assert [(op["kind"], op["status"]) for op in await operations(aks)] == [("Create", "Succeeded")]


async def test_a_failed_create_leaves_nothing_and_takes_nobodys_pool(tofu, world, aks):
    aks.cluster.fail_next("jobs", "QuotaExceeded", "No cores are left.")
    tofu.declare(aks.cluster.id, "jobs", SMALL)
    assert "No cores are left." in (await tofu.try_apply()).complaint()
    assert (tofu.instance, aks.cluster.created, "jobs" in aks.cluster.pools) == (
        None,
        ["jobs"],
        False,
    )

    aks.add_existing("theirs")
    tofu.declare(aks.cluster.id, "theirs", SMALL)
    assert "import" in (await tofu.try_apply()).complaint()
    assert (tofu.instance, "theirs" in aks.cluster.pools) == (None, True)


@pytest.mark.slow
async def test_a_paused_rollout_fails_the_apply_and_is_joined_once_resumed(tofu, shop):
    await tofu.adopt(shop, "web", SMALL, TIER)
    tofu.declare(
        shop.cluster.id, "web", BIG, TIER, QUICK.replace("{", "{ pause_after_canary = true,")
    )

    for _ in range(2):
        assert "is paused" in (await tofu.try_apply()).complaint()
        assert tofu.instance["attributes"]["vm_size"] == "Standard_D4s_v5"

    shop.cluster.hold("webr2")
    applying = await tofu.start("apply", "-auto-approve")
    (rollout,) = [each for each in await operations(shop) if each["kind"] == "Replace"]
    await shop.client.send("POST", f"{rollout['id']}/resume")
    shop.cluster.release()
    assert (await tofu.ended(applying)).code == 0
    await tofu.has_no_changes()
    assert shop.cluster.created == ["webr2"]


@pytest.mark.slow
async def test_a_rollout_that_rolls_back_fails_the_apply_with_the_reason(tofu, samples, shop):
    await tofu.adopt(shop, "web", SMALL, TIER)
    samples.shop_kubernetes.never_ready_on = lambda labels: "Standard_D8s_v5" in labels.values()
    tofu.declare(shop.cluster.id, "web", BIG, TIER, "rollout = { health_timeout_seconds = 1 }")

    assert "WorkloadUnhealthy" in (await tofu.try_apply()).complaint()

    assert tofu.instance["attributes"]["vm_size"] == "Standard_D4s_v5"
    assert (await tofu.run("plan")).actions == ["update"]


async def test_a_gateways_404_does_not_make_terraform_forget_the_pool(tofu, world, aks):
    aks.add_existing("web")
    await tofu.adopt(aks, "web")
    tofu.environment["POOLWRIGHT_URL"] = world.settings["aks_url"]
    body = {"statusCode": 404, "message": "Resource not found"}
    world.simulator.inject(Fault("GET", times=None, status=404, body=body))

    assert "Cannot read web" in (await tofu.try_apply()).complaint()
    assert tofu.instance
