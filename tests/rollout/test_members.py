"""Nothing in `rollout` is ignored in silence."""

import asyncio
from datetime import datetime

import pytest

from tests.support.shop import BIGGER, QUICK
from tests.support.timing import DAY, MINUTE

pytestmark = pytest.mark.virtual_time
NIGHTLY = {"window": {"cron": "0 2 * * *", "minutes": 60}}
IN_PLACE = {"strategy": "inPlace"}


def unused(findings):
    return [found["object"] for found in findings if found["code"] == "RolloutMemberUnused"]


def told(operation):
    return " ".join(e["message"] for e in operation["events"] if "MemberUnused" in e["message"])


@pytest.mark.parametrize(
    ("change", "rollout"),
    [
        ({"count": 1}, NIGHTLY),
        ({"nodeTaints": ["a=b:NoExecute"]}, NIGHTLY),
        ({"orchestratorVersion": "1.34.3"}, NIGHTLY | IN_PLACE),
    ],
)
async def test_a_change_in_place_waits_for_its_window(world, aks, change, rollout):
    aks.add_existing("web", 3, orchestratorVersion="1.33.7")
    plan = (await aks.post("web", "plan", {"properties": change, "rollout": rollout})).body
    write = await aks.patch("web", rollout=rollout, **change)

    await write.waits_for("Window", plan["nextOpening"])
    await world.outage((datetime.fromisoformat(plan["nextOpening"]) - world.clock()).seconds - 60)
    await asyncio.sleep(30)
    assert world.simulator.writes() == []

    assert (await write.succeeds())["endTime"] >= plan["nextOpening"]
    assert (aks.cluster.created, unused(plan["warnings"])) == ([], [])


async def test_an_increase_ignores_its_window_and_says_so(aks):
    aks.add_existing("web", 2)
    plan = (await aks.post("web", "plan", {"properties": {"count": 3}, "rollout": NIGHTLY})).body

    done = await (await aks.scale("web", 3, rollout=NIGHTLY)).succeeds()

    assert (unused(plan["warnings"]), plan["nextOpening"]) == (["rollout.window"], None)
    assert "rollout.window" in told(done)


async def test_an_increase_goes_ahead_of_a_write_that_awaits_its_window(world, aks):
    aks.add_existing("web", 3)
    nightly = await aks.patch("web", count=1, nodeLabels={"a": "b"}, rollout=NIGHTLY)
    await nightly.waits_for("Window")

    await (await aks.scale("web", 5)).succeeds()

    await nightly.waits_for("Window")
    assert (await aks.properties("web"))["count"] == aks.backend_size("web") == 5
    await nightly.succeeds(DAY + MINUTE)
    has = await aks.properties("web")
    assert (has["count"], has["nodeLabels"]) == (5, {"a": "b"})


async def test_an_increase_does_not_queue_behind_a_rollout_that_has_yet_to_start(small_shop):
    shop = small_shop
    shop.cluster.hold("web")
    await shop.pools.patch("web", tags={"a": "b"})
    await shop.replace(**NIGHTLY)
    increase = await shop.pools.scale("web", 4)

    shop.cluster.release()

    await increase.succeeds()
    assert shop.pools.backend_size("web") == 4


async def test_a_write_that_awaits_its_window_can_be_canceled(world, aks):
    aks.add_existing("web", 3)
    nightly = await aks.scale("web", 1, rollout=NIGHTLY)
    await nightly.waits_for("Window")

    assert (await nightly.order("cancel")).body["status"] == "Canceled"


@pytest.mark.parametrize(
    ("change", "rollout", "target"),
    [({"vmSize": BIGGER}, {}, "properties.vmSize"), ({}, {"force": True}, "rollout.force")],
)
async def test_in_place_refuses_new_nodes(aks, change, rollout, target):
    aks.add_existing("web")

    reply = await aks.patch("web", rollout=IN_PLACE | rollout, **change)

    assert (reply.status, reply.error["target"]) == (400, target)


async def test_a_member_that_cannot_apply_is_a_warning_and_an_event(small_shop):
    pools = small_shop.pools
    body = {"properties": {"tags": {"a": "b"}}, "rollout": {"pauseAfterCanary": True}}
    plan = (await pools.post("web", "plan", body)).body
    assert unused(plan["warnings"]) == ["rollout.pauseAfterCanary"]
    done = await (await pools.patch("web", rollout=body["rollout"], tags={"a": "b"})).succeeds()
    assert "rollout.pauseAfterCanary" in told(done)

    assert told(await (await small_shop.replace(keepName=False)).succeeds()) == ""
    plan = (await pools.post("web", "plan?action=rollback", {"rollout": NIGHTLY})).body
    assert unused(plan["warnings"]) == ["rollout.window"]
    done = await (await pools.post("web", "rollback", {"rollout": NIGHTLY})).succeeds()
    assert "rollout.window" in told(done)

    request = {"force": True, "rollout": QUICK | {"batchSize": 2}}
    assert "rollout.batchSize" in told(
        await (await pools.post("web", "rollingUpdate", request)).succeeds()
    )
