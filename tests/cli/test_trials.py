"""`doctor` and `conformance`, on a simulator that behaves and on one that does not."""

import asyncio
from collections import Counter

import pytest

from shared.domain.coordination import Pulse
from tests.support.client import eventually
from tests.support.timing import MINUTE
from tools.cli import aks_assumptions
from tools.cli.assumptions import PROBES
from tools.simulator import Fault
from tools.simulator.aks import properties


def having(entries, status):
    return [entry["name"] for entry in entries if entry["status"] == status]


async def checks(pools):
    return (await pools.client.get(f"{pools.cluster.id}/checks")).body["value"]


async def pulse(world):
    store = world.host.app.services.store

    async def is_answered():
        last = await store.read(Pulse, "poolwright", "pulse")
        return last and last.answered_at

    await eventually(is_answered)


async def test_doctor_passes_on_a_healthy_cluster_and_writes_nothing(cli, world, shop):
    await pulse(world)

    ran = await cli.succeeds("doctor -c shop -o json")

    assert [check["status"] for check in ran.json] == ["Passed"] * 11
    assert world.simulator.writes() == []


async def test_doctor_names_the_right_that_plans_lack(cli, world, shop):
    await pulse(world)
    await checks(shop)  # What it read then must not hide this.
    world.simulator.inject(Fault("GET", "/usages$", status=403, times=None))

    ran = await cli.succeeds("doctor -c shop -o json")

    [warning] = [check for check in ran.json if check["status"] != "Passed"]
    assert (warning["name"], warning["status"]) == ("Quota", "Warning")
    assert "Microsoft.Compute/locations/usages/read" in warning["fix"]


async def test_doctor_names_a_missing_right_and_its_fix(cli, world, samples):
    await pulse(world)
    samples.bank_kubernetes.denied = [("patch", "nodes")]

    ran = await cli.run("doctor -c bank")

    assert ran.complaint() == "1 check failed: Kubernetes rights."
    assert "may not patch nodes" in ran.out
    assert "kubectl apply -f infra/kubernetes/role.yaml" in ran.out


async def test_doctor_blames_the_backend_when_its_refusal_hides_the_clusters(cli, world, shop):
    world.simulator.inject(Fault(status=403, times=None))

    assert (await cli.run("doctor -c shop")).complaint() == "1 check failed: Backend or store."


async def test_a_fresh_record_does_not_hide_an_outage(world, samples, shop):
    await pulse(world)
    await shop.names()

    samples.shop_kubernetes.down = True
    assert having(await checks(shop), "Failed") == ["Kubernetes API"]
    world.simulator.down = True
    assert having(await checks(shop), "Failed") == ["Backend"]


@pytest.mark.virtual_time
async def test_a_silent_timer_is_found(world, small_shop):
    await world.host.app.worker.on_tick()
    assert having(await checks(small_shop.pools), "Failed") == []

    world.deployment.stop()  # Its timer.
    await asyncio.sleep(4 * MINUTE)

    assert having(await checks(small_shop.pools), "Failed") == ["Timer"]


async def test_every_assumption_holds_on_the_simulator(cli, world, shop, bank):
    shop.cluster.add_pool("old", count=0, orchestratorVersion="1.33.5")
    snapshot = shop.cluster.add_snapshot("old")
    shop.cluster.remove_pool(shop.cluster.pools["old"])
    world.simulator.aks.vcpu_quota, shop.cluster.network["podCidr"] = 100, "10.244.0.0/16"
    command = f"conformance --yes -o json --snapshot {snapshot} -c"
    runs = [await cli.start(f"{command} {name}") for name in ("shop", "bank")]
    on_aks, on_aro = [await run.ended() for run in runs]

    assert (on_aks.code, on_aro.code) == (0, 0), on_aks.err + on_aro.err
    assert len(having(on_aks.json, "Held")) == len(PROBES)
    only_aks = [probe.__name__.replace("_", "-") for probe in aks_assumptions.PROBES]
    assert having(on_aro.json, "Skipped") == ["size-catalogue-answers", *only_aks]
    assert "this creates the tainted pool" in on_aks.err
    assert sorted(shop.cluster.pools) == ["system", "web"]


async def test_conformance_names_what_a_wayward_backend_breaks(cli, world, shop, monkeypatch):
    stated = properties.stated

    def deaf_to_empty_sets(asked):
        return {name: value for name, value in stated(asked).items() if value != {}}

    monkeypatch.setattr(properties, "stated", deaf_to_empty_sets)
    world.simulator.inject(Fault("GET", "Microsoft.Compute/skus", times=None, status=403))

    ran = await cli.run("conformance --yes -c shop -o json")

    assert ran.code == 1
    assert having(ran.json, "Broken") == ["emptied-labels-clear", "size-catalogue-answers"]
    assert sorted(shop.cluster.pools) == ["system", "web"]


@pytest.mark.slow
async def test_conformance_names_each_habit_that_aks_turns_out_not_to_have(
    cli, world, shop, monkeypatch
):
    overlay = properties.overlay

    def wayward(live, asked):
        fields = overlay(live, asked) | {"scaleDownMode": "Delete"}
        if properties.is_stopped(fields):
            fields["count"] = 0
        if "localDNSProfile" in fields:
            fields["localDNSProfile"]["state"] = "Enabled"
        return fields | ({"osDiskType": "Managed"} if fields["osDiskSizeGB"] == 2048 else {})

    monkeypatch.setattr(properties, "overlay", wayward)
    shop.cluster.network["podCidr"] = "10.244.0.0/16"
    monkeypatch.setattr(world.simulator.aks, "check_room", lambda *_, **__: None)
    monkeypatch.setattr(world.simulator.aks, "vcpus_used", lambda *_: Counter())

    ran = await cli.run("conformance --yes -c shop -o json --snapshot /no/such/snapshot")

    assert having(ran.json, "Broken") == [
        "start-restores-count",
        "deallocated-machines-are-listed",
        "ephemeral-disk-is-refused",
        "local-dns-state-follows-mode",
        "snapshot-is-left-behind",
        "quota-follows-machines",
        "max-count-needs-addresses",
    ]
    assert sorted(shop.cluster.pools) == ["system", "web"]


async def test_a_failed_step_ends_conformance_and_leaves_nothing(cli, aks):
    aks.cluster.fail_next(None, "AllocationFailed", "No room.")

    ran = await cli.run("conformance --yes -c shop")

    assert ran.complaint() == "These did not hold: create-keeps-settings."
    assert "No room." in ran.out
    assert list(aks.cluster.pools) == ["system"]
