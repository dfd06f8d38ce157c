"""What a deployment demands, whatever a caller asks."""

import json

import pytest

from tests.gates.endpoints import paused, placement, webhook
from tests.gates.test_in_place import NEW, OLD

pytestmark = pytest.mark.virtual_time
NO_GATES = {"rollout": {"gates": [], "accept": ["GateFailed"], "batchSoakSeconds": 0}}
MOVES = {
    "replace": lambda shop: shop.replace(**NO_GATES["rollout"]),
    "rolling": lambda shop: shop.pools.post("web", "rollingUpdate", {"force": True} | NO_GATES),
    "shrink": lambda shop: shop.pools.post("web", "shrink", {"count": 1} | NO_GATES),
    "retire": lambda shop: shop.pools.post("web", "retire", NO_GATES),
    "upgrade": lambda shop: shop.pools.patch("old", orchestratorVersion=NEW),
    "node image": lambda shop: shop.pools.post("old", "upgradeNodeImageVersion"),
}


@pytest.fixture
async def shop(small_shop):
    await small_shop.add_pool("old", orchestratorVersion=OLD)
    return small_shop


@pytest.mark.parametrize("move", MOVES)
async def test_its_gate_cannot_be_left_out(world, shop, endpoints, move):
    await world.start(policies=[{"scope": shop.cluster.id.upper(), "gates": [webhook()]}])
    endpoints.answers["checks"], before = 409, await placement(shop)
    old = shop.cluster.pool_body("old")

    error = await (await MOVES[move](shop)).fails()

    assert (error["code"], error["target"]) == ("GateFailed", "smoke")
    assert (await placement(shop), shop.cluster.pool_body("old")) == (before, old)


async def test_its_gate_cannot_be_overridden(world, shop, endpoints):
    await world.start(policies=[{"gates": [webhook()]}])

    refused = await shop.replace(gates=[webhook("Smoke", failures=100)])
    done = await (await shop.replace(gates=[webhook(), webhook("mine")])).succeeds()

    assert (refused.status, refused.error["target"]) == (400, "rollout.gates[0].name")
    assert [gate["name"] for gate in done["gates"]] == ["smoke", "mine"]


async def test_it_leaves_other_clusters_and_plain_writes_alone(world, shop, endpoints):
    other = {"scope": shop.cluster.id[:-1], "gates": [webhook()]}  # `sho` is not `shop`.
    await world.start(policies=[other, {"scope": shop.pools.path("old"), "gates": [webhook()]}])

    await (await shop.replace()).succeeds()
    await (await shop.pools.patch("old", nodeLabels={"a": "b"})).succeeds()

    assert endpoints.asked["checks"] == []


async def test_while_policies_are_broken_nothing_moves_but_all_else_works(world, shop, endpoints):
    running = await shop.pause_at_canary()
    await world.start(policies='[{"scope": "prod", "gates": []}]')
    held = await placement(shop)

    refusals = [await move(shop) for name, move in MOVES.items() if name != "replace"]
    checks = (await world.client.get(f"{shop.cluster.id}/checks")).body["value"]

    assert {(reply.status, reply.error["code"]) for reply in refusals} == {(503, "InvalidSetting")}
    assert "POOLWRIGHT_POLICIES: 0.scope" in json.dumps(checks)
    await running.order("resume")
    await running.waits_for("Gate")
    assert await placement(shop) == held
    await (await shop.pools.scale("old", 4)).succeeds()
    await running.order("cancel")
    assert (await running.ended())["status"] == "Canceled"


async def test_policies_that_break_under_a_rollout_pause_it(world, small_shop):
    shop = small_shop
    rollout = await shop.replace(batchSoakSeconds=60)
    await rollout.until(lambda op: op["waitingCode"] == "Soak")

    await world.start(policies="[{")

    assert (await rollout.until(paused))["waitingCode"] == "Gate"
    assert await shop.pools_running() == {"web", "webr2"}
    await world.start(policies=[])
    await rollout.order("resume")
    await rollout.succeeds()
