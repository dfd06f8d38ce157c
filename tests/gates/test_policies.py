"""What a deployment demands, whatever a caller asks."""

import asyncio
import json

import pytest

from shared.domain.callers import Caller, Grant
from tests.gates.endpoints import paused, placement, webhook
from tests.gates.test_in_place import NEW, OLD
from tests.simulation.links import StoreLink
from tools.local.host import OpenDoor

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


@pytest.fixture
def as_ada(monkeypatch):
    """She has the usual caller's name, so that only an id can tell them apart."""

    async def identify(self, authorization):
        return Caller(authorization or "local", "local", "User", (Grant("Operator", ""),))

    monkeypatch.setattr(OpenDoor, "identify", identify)
    return {"Authorization": "ada"}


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
    assert (await running.order("resume")).status == 403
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


async def test_nobody_approves_their_own_canary(world, shop, as_ada):
    await world.start(policies=[{"secondApprover": True}])
    rollout = await shop.pause_at_canary()

    own = await rollout.order("resume")
    accepting = await world.client.send("POST", f"{rollout.url}/resume", {"accept": ["TightFit"]})
    await asyncio.sleep(60)

    assert (own.status, own.error["code"], accepting.status) == (403, "SecondApproverRequired", 403)
    assert (await rollout.operation())["waitingCode"] == "Canary"
    await world.client.send("POST", f"{rollout.url}/resume", headers=as_ada)
    await rollout.succeeds()


async def test_ones_own_resume_does_not_count_if_it_meets_the_canarys_end(
    world, small_shop, monkeypatch
):
    await world.start(policies=[{"secondApprover": True}])
    commit, statuses = StoreLink.commit, []

    async def resumed_just_before(self, puts, removes=()):
        if not statuses and any('"awaitingResume": true' in json.dumps(p.stored()) for p in puts):
            statuses.append(None)
            statuses[:] = [(await rollout.order(order)).status for order in ("pause", "resume")]
        await commit(self, puts, removes)

    monkeypatch.setattr(StoreLink, "commit", resumed_just_before)
    rollout = await small_shop.replace(pauseAfterCanary=True)
    await asyncio.sleep(120)

    assert statuses == [200, 200]
    assert (await rollout.operation())["waitingCode"] == "Canary"
