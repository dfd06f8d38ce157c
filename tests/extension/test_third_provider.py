"""toy_provider.py is as the first release had it, and is never edited: it must go on working."""

import re

from tests.extension import toy_provider
from tests.support.client import UNDRAINED
from tests.support.programs import ROOT
from tests.support.shop import QUICK
from tools.simulator.kubernetes.manifests import deployment

POOL = "/subscriptions/s/resourceGroups/g/providers/Example.Toys/clusters/box/pools/web"


async def test_one_folder_and_one_line_of_wiring_give_a_provider_queues_and_rollouts(
    world, small_kube
):
    toy = toy_provider.provider(small_kube.nodes)
    world.host.app.services.providers["example.toys/clusters"] = toy
    send, vanilla = world.client.send, {"properties": {"flavour": "vanilla"}}

    await (await send("PUT", POOL, {"properties": {"nodes": 2}})).succeeds()
    await small_kube.apply(deployment("web", 2))
    await small_kube.until_ready("web")
    assert (await send("PATCH", POOL, vanilla)).error["target"] == "properties.flavour"
    await (await send("PATCH", POOL, vanilla | {"rollout": QUICK})).succeeds()
    await (await send("POST", f"{POOL}/prune")).succeeds()

    assert list(toy.backend.pools) == ["webr2"]
    assert {pod["spec"]["nodeName"][:5] for pod in await small_kube.pods("web")} == {"webr2"}
    assert (await send("GET", POOL)).body["properties"] == {"nodes": 2, "flavour": "vanilla"}
    await (await send("DELETE", POOL, headers=UNDRAINED)).succeeds()
    assert toy.backend.pools == {}


def test_the_engine_and_the_rollouts_name_no_provider():
    names = re.compile(r"\b(aks|aro|hcp|openshift|hypershift|cluster service)\b", re.I)
    folders = ("domain", "engine", "rollout", "workloads")
    files = [file for name in folders for file in (ROOT / "shared" / name).rglob("*.py")]

    assert files
    assert [file.name for file in files if names.search(file.read_text())] == []
