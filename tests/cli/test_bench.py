import math
import signal
from functools import partial

import pytest

from tests.support.client import eventually
from tools.cli.metrics import summary
from tools.simulator import Fault


def test_the_statistics_match_those_worked_out_by_hand():
    assert summary([4, 1, 100, 3, 2]) == pytest.approx(
        {
            "Mean": 22,
            "StdDev": math.sqrt((21**2 + 20**2 + 19**2 + 18**2 + 78**2) / 5),
            "Min": 1,
            "Median": 3,
            "P90": 4 + 0.6 * 96,  # Rank 0.9 * 4 = 3.6.
            "P99": 4 + 0.96 * 96,
            "Max": 100,
            "OutlierCount": 1,
        }
    )


def test_a_value_on_the_fence_is_no_outlier():
    # The quartiles are 2 and 4, so the fence is at 7.
    assert [summary([1, 2, 3, 4, top])["OutlierCount"] for top in (7, 7.1)] == [0, 1]


def test_statistics_need_two_samples_and_outliers_four():
    assert [len(summary([1.0] * size)) for size in (1, 2, 3, 4)] == [0, 7, 7, 8]


async def tag(pools, tags):
    await (await pools.client.send("PATCH", pools.cluster.id, {"tags": tags})).succeeds()


async def tags(pools):
    return (await pools.client.get(pools.cluster.id)).body["tags"]


async def test_bench_times_every_step_and_leaves_the_cluster_as_it_was(cli, world, pools):
    pools.add_existing("mine")
    await tag(pools, {"owner": "us"})
    before = set(pools.cluster.pools)

    result = (await cli.succeeds("bench --yes --pools 4 -o json -c", pools.cluster.id)).json

    values = {}
    for sample in result["samples"]:
        values.setdefault(sample["metric"], []).append(sample["value"])
    for step in ("Create", "Upgrade", "Delete"):
        for latency in ("InitiationLatency", "EndToEndLatency"):
            metric = f"ConcurrentOps_{step}_{latency}"
            a, b, c, d = sorted(values[metric])
            assert values[f"{metric}_Mean"] == pytest.approx([(a + b + c + d) / 4])
            assert values[f"{metric}_P90"] == pytest.approx([c + 0.7 * (d - c)])
    for step in ("ClusterUpdate", "NodePoolCreate"):
        prefix = f"OverlappingUpdate_{step}"
        assert [0] < values[f"{prefix}_InitiationLatency"] < values[f"{prefix}_EndToEndLatency"]
    kinds = [op["kind"] for op in (await pools.client.get("/operations")).body["value"]]
    assert [kinds.count(kind) for kind in ("Create", "Upgrade", "UpdateCluster")] == [5, 4, 3]
    assert (set(pools.cluster.pools), await tags(pools)) == (before, {"owner": "us"})
    assert [call for call in world.simulator.writes() if "mine" in call.path] == []


async def test_with_no_earlier_version_the_upgrade_is_skipped_unless_one_is_named(cli, world):
    world.add_aks("old", version="1.32.9")

    skipped = await cli.succeeds("bench --yes -c old --pools 2")
    named = await cli.succeeds("bench --yes -c old --pools 2 --initial-version 1.32.5")

    assert "ConcurrentOps_Upgrade is skipped" in skipped.out
    assert ["CREATE", "DELETE"] in skipped.rows
    assert ["CREATE", "UPGRADE", "DELETE"] in named.rows


@pytest.mark.parametrize("command", ["bench", "conformance"])
async def test_a_script_makes_no_pool_without_yes(cli, world, aks, command):
    ran = await cli.run(f"{command} -c shop")

    assert (ran.code, "--yes" in ran.err, world.simulator.writes()) == (1, True, [])


async def test_without_the_right_to_tag_the_cluster_the_rest_is_still_timed(cli, world, aks):
    refusal = {"error": {"code": "AuthorizationFailed", "message": "No managedClusters/write."}}
    world.simulator.inject(Fault("PATCH", "/shop$", status=403, body=refusal, times=None))

    result = (await cli.succeeds("bench --yes --pools 1 -c shop -o json")).json

    assert (list(result["skipped"]), bool(result["samples"])) == (["OverlappingUpdate"], True)
    assert list(aks.cluster.pools) == ["system"]


async def test_a_failure_ends_the_run_and_cleans_up(cli, aks):
    aks.cluster.fail_next(None, "AllocationFailed", "No room.")

    ran = await cli.run("bench --yes -c shop --pools 3")

    assert "AllocationFailed: No room." in ran.complaint()
    assert list(aks.cluster.pools) == ["system"]


async def test_a_tag_that_came_during_the_run_is_kept(cli, world, aks):
    await tag(aks, {"owner": "us"})
    # It lists the clusters twice: before it adds its tag, and before it removes it.
    for meanwhile in ({}, {"late": "too"}):
        add = partial(lambda more: aks.cluster.tags.update(more), meanwhile)
        world.simulator.inject(Fault("GET", "managedClusters$", before=add))

    await cli.succeeds("bench --yes --pools 1 -c", aks.cluster.id)

    assert aks.cluster.tags == {"owner": "us", "late": "too"}


async def test_ctrl_c_cleans_up(cli, aks):
    aks.cluster.hold()
    running = await cli.start("bench --yes -c shop --pools 2")
    await eventually(lambda: len(aks.cluster.pools) == 3)

    running.process.send_signal(signal.SIGINT)
    await running.says("Cleaning up")
    aks.cluster.release()

    assert (await running.ended()).code == 130
    assert list(aks.cluster.pools) == ["system"]
