"""The Cluster Service without ARO HCP's frontend before it."""

import asyncio

import pytest

from tests.providers.findings import blockers, plan, warned, warnings
from tests.simulation.deployment import NOWHERE
from tests.support.shop import BIGGER, QUICK, Shop
from tests.support.timing import HOUR, MINUTE
from tools.simulator import Fault
from tools.simulator.sso import Sso

pytestmark = pytest.mark.virtual_time

TAINT = {"key": "quarantine", "value": "yes", "effect": "NoSchedule"}
CLIENT = {
    "cluster_service_token_url": NOWHERE + Sso.PATH,
    "cluster_service_client_id": "poolwright",
    "cluster_service_client_secret": "hunter2\n",
}


@pytest.fixture
async def bank(world, small_kube):
    return await Shop.open(world, small_kube, "aro")


async def tainted(shop, pool):
    return [TAINT in node["spec"].get("taints", []) for node in await shop.nodes_of(pool)]


async def test_a_changed_taint_reaches_only_new_nodes_and_says_so(bank):
    await bank.add_pool(size=2, taints=[TAINT])
    (warning,) = (await plan(bank.pools, {"taints": []}))["warnings"]
    assert (warning["code"], '"force": true' in warning["message"]) == (
        "ExistingNodesUnchanged",
        True,
    )

    done = await (await bank.pools.patch("web", taints=[], replicas=3)).succeeds()

    assert warned(done) == ["ExistingNodesUnchanged", "CapacityUnknown"]
    assert await tainted(bank, "web") == [True, True, False]


async def test_with_force_a_changed_taint_reaches_every_node(bank):
    await bank.add_pool(size=2, taints=[TAINT])

    rollout = await bank.pools.patch("web", taints=[], rollout=QUICK | {"force": True})

    assert "ExistingNodesUnchanged" not in warned(await rollout.succeeds())
    assert await tainted(bank, "webr2") == [False, False]


@pytest.mark.parametrize(("size", "codes"), [(0, []), (2, ["ExistingNodesUnchanged"])])
async def test_a_changed_label_is_warned_of_if_there_are_nodes(aro, size, codes):
    aro.add_existing("web", size)

    assert warnings(await plan(aro, {"labels": [{"key": "a", "value": "1"}]})) == codes


async def break_pool(pools):
    pools.cluster.recovers_after = None
    pools.cluster.fail_next("web", "AllocationFailed", "The zone is full.")
    await (await pools.scale("web", 3)).fails()


@pytest.mark.parametrize(
    "change", [{"replicas": 4}, {"replicas": 3}, {"version": {"id": "4.21.5"}}]
)
async def test_a_write_to_a_pool_in_error_fails_soon_with_the_pools_message(aro, change):
    aro.add_existing("web", version="openshift-v4.20.8")
    await break_pool(aro)

    error = await (await aro.patch("web", **change)).fails(15 * MINUTE)

    assert (error["code"], "The zone is full." in error["message"]) == ("ProvisioningFailed", True)


async def test_a_write_goes_through_if_the_pool_recovers_meanwhile(aro):
    aro.add_existing("web")
    await break_pool(aro)
    scale = await aro.scale("web", 4)
    await asyncio.sleep(MINUTE)

    aro.cluster.recover("web")

    await scale.succeeds()
    assert len(aro.cluster.pools["web"].machines) == 4


async def test_a_repair_that_the_pools_recovery_lets_through_is_followed_to_its_end(world, aro):
    aro.add_existing("web")
    await break_pool(aro)
    aro.cluster.seconds = 30
    aro.cluster.fail_next("web", "AllocationFailed", "It is full again.")
    world.simulator.inject(Fault("PATCH", before=lambda: aro.cluster.recover("web")))

    tagging = await world.client.send("PATCH", aro.path("web"), {"tags": {"a": "1"}})

    assert "full again" in (await tagging.fails())["message"]


async def test_a_pool_in_error_can_be_replaced(bank):
    await bank.add_pool(size=2)
    await bank.run_app(replicas=2, ready_after=0)
    await break_pool(bank.pools)

    await (await bank.pools.patch("web", rollout=QUICK | {"force": True})).succeeds(HOUR)

    assert await bank.pools_running() == {"webr2"}


@pytest.mark.parametrize("change", [{"replicas": 3}, {"version": {"id": "4.21.5"}}])
async def test_an_update_that_the_backend_took_keeps_its_tags_though_it_fails(world, aro, change):
    aro.add_existing("web", version="openshift-v4.20.8")
    aro.cluster.fail_next("web", "AllocationFailed", "The zone is full.")

    body = {"tags": {"a": "1"}, "properties": change}
    await (await world.client.send("PATCH", aro.path("web"), body)).fails()

    assert (await aro.get("web")).body["tags"] == {"a": "1"}


async def test_an_update_that_the_backend_refused_changes_no_tag(world, aro):
    aro.add_existing("web")
    world.simulator.inject(Fault("PATCH", status=400))

    body = {"tags": {"a": "1"}, "properties": {"replicas": 3}}
    await (await world.client.send("PATCH", aro.path("web"), body)).fails()

    assert "tags" not in (await aro.get("web")).body


async def test_the_last_pool_may_be_deleted_with_a_warning(aro):
    aro.add_existing("web")
    aro.add_existing("jobs")
    aro.cluster.last_pool_sticks = True

    assert warned(await (await aro.delete("jobs")).succeeds()) == []
    last = await (await aro.delete("web")).ended()

    assert (last["status"], warned(last)) == ("Failed", ["LastPool"])


async def test_a_version_below_the_frontends_floor_is_warned_of(aro):
    done = await (await aro.create("web", version={"id": "4.20.5"})).succeeds()

    assert warned(done) == ["VersionBelowFloor", "CapacityUnknown"]
    assert warnings(await plan(aro, {"replicas": 3})) == ["CapacityUnknown"]


def add_with_own_id(pools):
    pools.add_existing("np-7", azure_node_pool={"resource_name": "Web"})


async def test_a_pool_whose_id_is_not_its_name_is_read_changed_and_deleted(aro):
    add_with_own_id(aro)
    assert (await aro.get("np-7")).status == 404

    await (await aro.scale("web", 3)).succeeds()
    assert len(aro.cluster.pools["np-7"].machines) == 3
    await (await aro.delete("web")).succeeds()

    assert aro.cluster.pools == {}


async def test_a_pool_whose_id_is_not_its_name_is_not_taken_over_or_replaced(bank):
    add_with_own_id(bank.pools)

    assert blockers(await plan(bank.pools, bank.pools.vm_size(BIGGER))) == ["UnsupportedPool"]
    assert "already exists" in (await (await bank.pools.create("np-7")).fails())["message"]


@pytest.mark.parametrize(
    ("cluster_group", "pool_version", "codes"),
    [
        ("stable", "openshift-v4.20.8-fast", []),
        ("fast", "openshift-v4.20.8", ["VersionUnavailable"]),
    ],
)
async def test_versions_follow_the_pools_channel_group(
    world, bank, cluster_group, pool_version, codes
):
    world.simulator.aro.only_fast, bank.cluster.channel_group = ["4.21.2"], cluster_group
    await bank.add_pool(version=pool_version)

    assert blockers(await plan(bank.pools, {"version": {"id": "4.21.2"}}, rollout={})) == codes


async def test_the_token_is_renewed_before_it_expires_and_after_it_is_revoked(world, aro):
    sso = world.simulator.sso
    sso.clients["poolwright"] = "hunter2"
    await world.start(poll_seconds=30, **CLIENT)
    world.simulator.seconds = HOUR

    await (await aro.create("web")).succeeds(2 * HOUR)
    assert 401 not in {call.status for call in world.simulator.calls}
    assert 4 <= len(sso.expiries) <= 6

    world.simulator.seconds = MINUTE
    scale = await aro.scale("web", 3)
    sso.expiries.clear()
    await scale.succeeds(10 * MINUTE)


async def test_an_expired_fixed_token_is_named_at_once(world, aro):
    aro.add_existing("web")
    await aro.names()
    world.simulator.token = "another"

    scale = await aro.scale("web", 3)
    await scale.waits_for("BackendUnavailable", "POOLWRIGHT_CLUSTER_SERVICE_TOKEN", seconds=5)

    await world.start(cluster_service_token="another")
    await scale.succeeds()


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({}, "client's id and secret"),
        ({"cluster_service_client_id": None}, "POOLWRIGHT_CLUSTER_SERVICE_CLIENT_ID"),
        ({"cluster_service_token_url": "http://sso.invalid"}, "CLUSTER_SERVICE_TOKEN_URL"),
    ],
)
async def test_a_client_that_cannot_sign_in_is_named_and_stops_only_aro(
    world, aks, aro, logs, settings, named
):
    await world.start(**CLIENT | settings)

    error = (await world.client.get(aro.cluster.id)).error

    assert named in error["message"]
    assert "hunter2" not in str([error, logs.records()])
    assert await aks.names() == ["system"]


async def test_pages_are_asked_for_in_an_order(world, aro):
    world.simulator.aro.page_size = 2
    for name in "cadbe":
        aro.add_existing(name)

    assert await aro.names() == list("abcde")
