"""A scale-down that has failed leaves a count that the pool never reached."""

import pytest

from tests.guard.consent import accepting
from tests.support.client import eventually

pytestmark = pytest.mark.virtual_time


@pytest.mark.parametrize("autoscales", [False, True])
@pytest.mark.parametrize("later", [{"tags": {"a": "b"}}, {"count": 1}])
async def test_a_failed_scale_down_is_never_finished_undrained(shop, autoscales, later):
    shop.cluster.fail_next("web", "PodDrainFailure", "No.")
    lower = shop.autoscaling(1, 1) if autoscales else {"count": 1}
    await (await shop.pools.patch("web", **lower, **accepting("Undrained"))).fails()

    async with shop.kube.watch() as seen:
        await (await shop.pools.patch("web", **later)).succeeds()

    kept = 1 if autoscales or "count" in later else 2
    assert (len(shop.machines()), seen.lost_with_node) == (kept, [])


async def test_nor_is_it_by_an_increase_that_overtakes(shop):
    shop.cluster.fail_next("web", "PodDrainFailure", "No.")
    await (
        await shop.pools.patch("web", **shop.autoscaling(1, 1), **accepting("Undrained"))
    ).fails()
    draining = await shop.pools.patch("web", tags={"a": "b"}, rollout={"pauseAfterCanary": True})
    await draining.waits_for("Canary")

    error = await (await shop.pools.patch("web", **shop.autoscaling(1, 7))).fails()

    assert (error["code"], len(shop.machines())) == ("ChangeNotApplied", 2)
    await shop.all_ended()
    async with shop.kube.watch() as seen:
        await (await shop.pools.patch("web", **shop.autoscaling(1, 7))).succeeds()
    assert (shop.bounds("web"), seen.lost_with_node) == ((1, 7), [])


async def test_nor_by_the_removal_of_another_machine(shop):
    await shop.add_pool("large", 3)
    shop.cluster.fail_next("large", "PodDrainFailure", "No.")
    lower = await shop.pools.patch("large", **shop.autoscaling(1, 1), **accepting("Undrained"))
    await lower.fails()
    named, *others = shop.machines("large")

    await (await shop.pools.post("large", "deleteMachines", {"machineNames": [named]})).succeeds()

    assert (shop.machines("large"), shop.bounds("large")) == (others, (1, 1))


async def test_one_that_is_aborted_keeps_its_machines_too(shop):
    shop.cluster.hold()
    lower = await shop.pools.patch("web", **shop.autoscaling(1, 1), **accepting("Undrained"))
    await lower.waits_for("BackendWorking")

    await lower.order("cancel")
    await eventually(lambda: any(each.path.endswith("abort") for each in shop.sent("POST")))
    shop.cluster.release()

    assert await lower.ending() == "Canceled"
    assert (len(shop.machines()), shop.bounds("web")) == (2, (1, 1))
