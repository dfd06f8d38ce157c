from urllib.parse import quote

import pytest

from tests.simulator.bench import Bench
from tools.simulator.aro.errors import API

NEW = {"id": "web", "replicas": 1, "azure_node_pool": {"vm_size": "Standard_D8s_v3"}}


def state_of(body):
    return body["status"]["state"]["value"]


async def test_a_pool_is_created_upgraded_and_deleted():
    bench = Bench()
    bank, url = bench.bank, f"{bench.bank.path}/node_pools/web"
    body = NEW | {"version": {"id": "openshift-v4.20.8"}}
    assert state_of((await bench.send("POST", f"{bank.path}/node_pools", body)).json()) != "ready"
    bench.wait()
    (old,) = bank.pools["web"].machines

    policy = (await bench.send("POST", f"{url}/upgrade_policies", {"version": "4.21.2"})).json()
    stale = bank.pool_body("web")
    assert (state_of(stale), stale["version"]["raw_id"]) == ("ready", "4.20.8")
    bench.wait()
    assert (await bench.send("GET", policy["href"])).json()["state"]["value"] == "completed"
    (new,) = bank.pools["web"].machines.values()
    assert (new.version, new.name == old) == ("4.21.2", False)

    await bench.send("DELETE", url)
    bench.wait()
    assert (await bench.send("GET", url)).status == 404


async def test_a_patched_pool_says_ready_for_a_moment_but_is_busy():
    bench = Bench()
    url = f"{bench.bank.path}/node_pools/workers"
    await bench.send("PATCH", url, {"replicas": 5, "node_drain_grace_period": None})
    assert "can only be updated in" in (await bench.send("PATCH", url, {})).json()["reason"]
    seen = []
    for seconds in (0, 2, 2, 6):
        bench.wait(seconds)
        body = bench.bank.pool_body("workers")
        seen.append((state_of(body), body["replicas"], body["status"]["current_replicas"]))
    assert seen == [("ready", 2, 2), ("ready", 5, 2), ("updating", 5, 2), ("ready", 5, 5)]
    assert body["node_drain_grace_period"]["unit"] == "minutes"


async def test_an_outside_edit_of_another_field_does_not_finish_a_scaling_early():
    bench = Bench()
    await bench.send("PATCH", f"{bench.bank.path}/node_pools/workers", {"replicas": 5})
    bench.wait(2)
    bench.bank.edit_pool("workers", labels={"team": "blue"})
    assert bench.bank.pool_body("workers")["status"]["current_replicas"] == 2
    bench.wait()
    assert bench.bank.pool_body("workers")["status"]["current_replicas"] == 5


@pytest.mark.parametrize(
    "body", [{"subnet": "other"}, {"replicas": -1}, {"labels": {"a b": ""}}, {"size": 1}, []]
)
async def test_a_bad_patch_is_refused(body):
    bench = Bench()
    reply = await bench.send("PATCH", f"{bench.bank.path}/node_pools/workers", body)
    assert (reply.status, reply.json()["code"]) == (400, "CLUSTERS-MGMT-400")


async def test_a_failure_shows_in_the_status():
    bench = Bench()
    bench.bank.fail_next(None, "NoRoom", "The region is full.")
    await bench.send("POST", f"{bench.bank.path}/node_pools", NEW)
    bench.wait()
    body = bench.bank.pool_body("web")
    assert (state_of(body), body["status"]["message"]) == ("error", "NoRoom: The region is full.")


@pytest.mark.parametrize(
    ("search", "names"),
    [
        ("azure.resource_name = 'o''neil' and azure.resource_group_name = 'demo'", ["o'neil"]),
        ("name = 'x'' or name != ''x'", []),
        ("name = 'x' or (name != 'x')", ["bank", "o'neil"]),
        ("name = 'o'neil'", None),
        ("colour = 'red'", None),
    ],
)
async def test_search_is_parsed(search, names):
    bench = Bench()
    bench.sim.aro.add_cluster("O'Neil")
    reply = await bench.send("GET", f"{API}/clusters?search={quote(search)}")
    assert (None if reply.status == 400 else [c["name"] for c in reply.json()["items"]]) == names
