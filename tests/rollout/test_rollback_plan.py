"""`plan?action=rollback` says what a rollback would change."""

import pytest

from tests.support.shop import BIGGER, TIER

pytestmark = pytest.mark.virtual_time


async def planned(shop):
    reply = await shop.pools.post("web", "plan?action=rollback")
    assert (reply.status, reply.body.get("action")) == (200, "Rollback"), reply.body
    return reply.body


def paths(changes):
    return sorted(change["path"].rpartition(".")[2] for change in changes)


async def test_it_includes_edits_since_the_rollout_but_not_a_raised_size(either_small_shop):
    shop, pools = either_small_shop, either_small_shop.pools
    await (await shop.replace()).succeeds()
    if pools.provider == "aks":
        edit = {"nodeLabels": TIER | {"a": "b"}}
    else:
        edit = {
            "labels": [{"key": key, "value": value} for key, value in (TIER | {"a": "b"}).items()]
        }
    await (await pools.patch("web", **edit, **{pools.size_field: 3})).succeeds()
    before = await pools.properties("web")

    plan = await planned(shop)
    done = await (await pools.post("web", "rollback")).succeeds()

    assert paths(plan["changes"]) == sorted([*edit, "vmSize"])
    assert paths(done["request"]["changes"]) == paths(plan["changes"])
    after = await pools.properties("web")
    assert (after[pools.size_field], after[next(iter(edit))] != before[next(iter(edit))]) == (
        3,
        True,
    )


async def test_during_a_rollout_it_undoes_that(small_shop):
    await small_shop.pause_at_canary()

    plan = await planned(small_shop)

    assert [change["from"] for change in plan["changes"]] == [BIGGER]
    assert [pending["kind"] for pending in plan["pending"]] == ["Replace"]


async def test_what_cannot_be_planned_is_refused(small_shop):
    async def status(pool, action):
        return (await small_shop.pools.post(pool, f"plan?action={action}")).status

    asked = [("web", "rollback"), ("none", "rollback"), ("web", "rollbak")]
    assert [await status(*each) for each in asked] == [409, 404, 400]
