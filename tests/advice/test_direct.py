"""`--direct`, as a process with no deployment behind it, and `advise --out`."""

import copy
from contextlib import asynccontextmanager

import httpx
import pytest
from azure.core.exceptions import ClientAuthenticationError

from shared.credentials import AzureIdentity
from shared.domain.ids import ClusterId
from shared.domain.model import system_clock
from shared.domain.operation.next_move import Write
from shared.engine.services import cluster_of
from shared.kubernetes.errors import KubernetesUnavailable
from shared.providers.errors import Refused
from shared.settings import Settings
from shared.workloads.marks import NodeMark
from tests.cli.running import Cli
from tests.support.advice import CURRENT, modernise
from tests.support.control_plane import RBAC, connection, tolerate
from tests.support.shop import Shop
from tests.support.world import BACKEND_TOKEN
from tools.cli import direct
from tools.cli.failure import SignInFailed
from tools.local.read_only import read_only_app
from tools.simulator import Fault, server
from tools.simulator.kubernetes import manifests
from tools.simulator.sample_fleet import with_fleet
from tools.simulator.wire import Response

OLD = "Standard_D4s_v3"
REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
NO_DEPLOYMENT = "not a URL"


@pytest.fixture
async def cli(world):
    """With the simulator's URL and token, so that it never turns to the Azure CLI."""
    cli, url = Cli(NO_DEPLOYMENT), world.settings["aks_url"]
    cli.environment |= {
        "POOLWRIGHT_AKS_URL": url,
        "POOLWRIGHT_PRICES_URL": url,
        "POOLWRIGHT_BACKEND_TOKEN": BACKEND_TOKEN,
        "POOLWRIGHT_POLL_SECONDS": "0.05",
    }
    yield cli
    await cli.aclose()


async def open_shop(world, kube):
    shop = await Shop.open(world, kube)
    modernise(shop.cluster)
    await shop.add_pool(size=2, vmSize=OLD, **CURRENT)
    await shop.run_app(replicas=2, max_unavailable=None, ready_after=0)
    await kube.apply(manifests.budget("web", min_available="100%"))
    await kube.until_ready("web")
    return shop


async def token_that_only_reads(kube):
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]
    named = {"metadata": {"name": "looker"}}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "looker"},
        "subjects": [{"kind": "ServiceAccount", "name": "looker", "namespace": "default"}],
    }
    accounts = "/api/v1/namespaces/default/serviceaccounts"
    for path, body in {
        accounts: {},
        f"/apis/{RBAC}/v1/clusterroles": {"rules": rules},
        f"/apis/{RBAC}/v1/clusterrolebindings": binding,
    }.items():
        tolerate(await kube.api.post(path, json=named | body), 409)
    issued = await kube.api.post(f"{accounts}/looker/token", json={"spec": {}})
    return tolerate(issued).json()["status"]["token"]


@asynccontextmanager
async def recorded(kube, token=None):
    """The backend then hands out a kubeconfig that leads through a recorder to the same server."""
    calls, config = [], copy.deepcopy(kube.kubeconfig)

    async def forward(request):
        calls.append((request.method, request.path))
        headers = {name: request.header(name) or "" for name in ("Authorization", "Content-Type")}
        reply = await upstream.request(
            request.method,
            request.path,
            params=request.query,
            headers=headers,
            content=request.body,
        )
        return Response(reply.status_code, {"Content-Type": "application/json"}, reply.content)

    async with (
        httpx.AsyncClient(**connection(kube.kubeconfig)) as upstream,
        server.serve(forward, lambda: None, 0) as url,
    ):
        config["clusters"][0]["cluster"] = {"server": url}
        config["users"][0]["user"] |= {"token": token} if token else {}
        kube.nodes.kubeconfig = lambda: config
        yield calls


async def test_no_call_of_any_direct_command_is_a_write(world, real_kube, cli, tmp_path):
    await open_shop(world, real_kube)
    await world.stop()
    out = tmp_path / "out"

    async with recorded(real_kube, await token_that_only_reads(real_kube)) as calls:
        advised = await cli.succeeds("advise --direct -o json --out", out)
        pools = await cli.succeeds("fleet pools --direct -o json")
        plan = await cli.run("pools plan web -c shop --vm-size Standard_D4s_v5 --direct -o json")
        fleet = await cli.run("fleet plan --direct -o json -f", out / "SizeRetiring-1.yaml")

    assert [entry["code"] for entry in advised.json] == ["DrainWouldHurt", "SizeRetiring"]
    assert [pool["name"] for pool in pools.json] == ["system", "web"]
    assert (plan.code, fleet.code) == (3, 3)
    for judged in (*advised.json, plan.json, fleet.json["targets"][0]["plan"]):
        assert [each["code"] for each in judged["blockers"]] == ["BudgetNeverOpens"]
    assert "MissingRight" not in advised.err + plan.out + fleet.out
    assert ("GET", "/api/v1/pods") in calls
    assert {call for call in calls if call[0] != "GET"} == {("POST", REVIEWS)}
    others = [call for call in world.simulator.calls if call.method != "GET"]
    assert {(call.method, call.path.rpartition("/")[2]) for call in others} == {
        ("POST", "listClusterUserCredential")
    }


async def test_a_planted_write_is_refused_though_the_credentials_allow_it(world, small_kube):
    shop = await open_shop(world, small_kube)
    path = shop.pools.path("web")
    async with (
        recorded(small_kube) as calls,
        read_only_app(Settings(**world.settings), None) as app,
    ):
        cluster = cluster_of(await app.catalog.cluster(ClusterId.parse(shop.cluster.id)))
        backend = app.services.provider_of(cluster.id).backend
        for method, planted in [
            *((method, path) for method in ("PUT", "PATCH", "DELETE")),
            ("POST", f"{path}/upgradeNodeImageVersion"),
            ("POST", f"{shop.cluster.id}/listClusterAdminCredential"),
            ("POST", f"{shop.cluster.id}/stop?then=/managedClusters/a/listClusterUserCredential"),
            ("DELETE", f"{shop.cluster.id}/listClusterUserCredential"),
        ]:
            with pytest.raises(Refused, match="ReadOnly"):
                await backend.send(cluster, Write("planted", method, planted))
        kubernetes = await app.kubernetes.of(cluster)
        snapshot = await kubernetes.snapshot()
        for write in (
            kubernetes.mark(snapshot.nodes, NodeMark.CORDON),
            kubernetes.denial_of(snapshot.nodes[0], NodeMark.CORDON),
            kubernetes.evict(snapshot.pods[0]),
        ):
            with pytest.raises(KubernetesUnavailable, match="was not sent"):
                await write

    assert world.simulator.writes() == []
    assert {method for method, _ in calls} == {"GET"}


@pytest.mark.parametrize("resource", ["poddisruptionbudgets", "nodes"])
async def test_a_missing_read_is_a_warning_that_names_it(world, small_kube, cli, resource):
    await open_shop(world, small_kube)
    small_kube.nodes.denied = {("list", resource), ("patch", "nodes"), ("watch", "pods")}

    ran = await cli.succeeds("pools plan web -c shop --vm-size Standard_D4s_v5 --direct -o json")

    (warning,) = [each for each in ran.json["warnings"] if each["code"] == "MissingRight"]
    assert f"list {resource}," in warning["message"]
    assert "patch" not in warning["message"]
    assert (ran.json["workloads"] is None) == (resource == "nodes")


async def test_the_sample_fleet_earns_each_code_and_troubled_clusters_are_named(world, cli):
    async with with_fleet(world.simulator, 9) as fleet:
        private, stopped, forbidden = fleet.clusters[6:]
        await world.stop()
        private.nodes.serve_at("http://127.0.0.1:0")
        stopped.stopped = True
        world.simulator.inject(Fault(path=f"{forbidden.name}/agentPools", status=403, times=None))

        ran = await cli.succeeds("advise --direct -o json")

    first_six = [entry for entry in ran.json if int(entry["cluster"][-2:]) <= 6]
    assert {entry["code"] for entry in first_six} == {
        *("SizeRetiring", "OsRetiring", "VersionBehind", "ImageBehind", "DrainWouldHurt")
    }
    named = {
        c.name: line.split()[1]
        for c in fleet.clusters
        for line in ran.err.splitlines()
        if c.name in line
    }
    assert named == {
        private.name: "NoKubernetesAccess:",
        stopped.name: "ClusterStopped:",
        forbidden.name: "NoAnswer:",
    }
    assert "ClusterRole" not in ran.out + ran.err


async def test_the_files_choose_just_the_advised_pools_and_are_never_overwritten(
    world, small_kube, tmp_path
):
    shop, other = await Shop.open(world, small_kube), world.add_aks("other")
    await shop.add_pool(size=1, vmSize=OLD, **CURRENT)
    shop.pools.add_existing("api", 0, vmSize="Standard_E4s_v5", **CURRENT)
    other.add_existing("web", 0, vmSize="Standard_E4s_v5", **CURRENT)
    other.add_existing("api", 0, vmSize=OLD, **CURRENT)
    cli, out = Cli(world.host.url), tmp_path / "out"

    await cli.succeeds("advise --out", out)
    file = out / "SizeRetiring-1.yaml"
    plan = await cli.run("fleet plan -o json -f", file)
    assert sorted(path.name for path in out.iterdir()) == ["OsRetiring-1.yaml", file.name]
    assert [each["id"] for each in plan.json["targets"]] == [
        other.path("api"),
        shop.pools.path("web"),
    ]

    file.write_text("edited")
    assert str(out) in (await cli.run("advise --pool web --out", out)).complaint()
    assert file.read_text() == "edited"


async def test_direct_refuses_what_it_cannot_do(cli, tmp_path):
    saved = await cli.run("fleet plan --direct --save kept -f", tmp_path / "any.yaml")
    broken = await cli.run("advise --direct", POOLWRIGHT_AKS_URL="ftp://127.0.0.1")
    aimless = await cli.run("advise --direct", POOLWRIGHT_AKS_URL="")

    assert "--save" in saved.complaint(2)
    assert "POOLWRIGHT_AKS_URL" in broken.complaint(2)
    assert "POOLWRIGHT_AKS_URL" in aimless.complaint(2)


async def test_a_missing_sign_in_is_an_error_and_not_an_empty_fleet(monkeypatch):
    class SignedOut:
        async def get_token(self, scope):
            raise ClientAuthenticationError("No account.")

        async def close(self):
            pass

    monkeypatch.setattr(direct, "Settings", lambda: Settings(aks_url=None, backend_token=None))
    monkeypatch.setattr(
        direct, "azure_cli_identity", lambda: AzureIdentity(SignedOut, system_clock)
    )

    with pytest.raises(SignInFailed, match="az login"):
        async with direct.direct_api(print):
            pytest.fail("It went on with no token.")
