"""What a CI job does with pools that are kept in files."""

import json

import pytest

from tests.support.shop import BIGGER

JOBS = "name: jobs\nproperties: {vmSize: Standard_D4s_v5, mode: User, count: 1}\n"


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "pools").mkdir()
    (folder / "jobs.yaml").write_text(JOBS)
    (folder / "more.yml").write_text(JOBS.replace("jobs", "more"))
    return folder


async def test_an_export_is_unchanged_until_the_pool_drifts(cli, world, pools, tmp_path):
    labels = "nodeLabels" if pools.provider == "aks" else "labels"
    pools.add_existing("web")
    on, file = f"-c {pools.cluster.id}", tmp_path / "web.yaml"
    file.write_text((await cli.run(f"pools export web {on}")).out)

    assert (await cli.run(f"pools plan {on} --exit-code -f", file)).code == 0
    assert (await cli.run(f"pools apply {on} -f", file)).code == 0
    assert world.simulator.writes() == []
    pools.cluster.edit_pool("web", **{labels: {"by": "hand"}})
    assert (await cli.run(f"pools plan {on} --exit-code -f", file)).code == 4
    assert (await cli.run(f"pools plan {on} -f", file)).code == 0


async def test_a_change_that_is_still_pending_exits_4(cli, aks):
    aks.add_existing("web")
    aks.cluster.occupy("web")
    await aks.scale("web", 3)

    assert (await cli.run("pools plan web -c shop --count 3 --exit-code")).code == 4


async def test_several_files_or_a_folder_are_all_applied(cli, aks, folder):
    planned = await cli.run("pools plan -c shop -o json -f", folder)
    applied = await cli.run(
        "pools apply -c shop -f", folder / "more.yml", "-f", folder / "jobs.yaml"
    )

    assert [(p["name"], p["action"]) for p in json.loads(planned.out)] == [
        ("jobs", "Create"),
        ("more", "Create"),
    ]
    assert (applied.code, aks.cluster.created) == (0, ["more", "jobs"])


async def test_apply_is_held_to_the_plan_that_was_reviewed(cli, aks, folder, tmp_path):
    aks.add_existing("more", 2)
    saved = tmp_path / "plan.json"
    await cli.run("pools plan -c shop -f", folder, "--out", saved)
    aks.cluster.edit_pool("more", count=5)

    assert (await cli.run("pools apply --plan", saved)).code == 4
    assert (aks.cluster.created, aks.backend_size("more")) == ([], 5)

    aks.cluster.edit_pool("more", count=2)
    assert (await cli.run("pools apply --plan", saved)).code == 0
    assert (aks.cluster.created, aks.backend_size("more")) == (["jobs"], 1)


async def test_a_saved_plan_of_options_creates_the_pool_that_it_showed(cli, aks, tmp_path):
    saved = tmp_path / "saved.json"
    await cli.run("pools plan jobs -c shop --vm-size Standard_D4s_v5 --count 1 --out", saved)

    assert (await cli.run("pools apply --plan", saved)).code == 0
    assert aks.backend_size("jobs") == 1


@pytest.mark.parametrize(
    ("stated", "named"),
    [("vm_size: x", "vmSize"), ("nodeLables: {}", "nodeLabels"), ("nodeLabels: {a b: c}", "a b")],
)
async def test_a_mistake_in_one_file_changes_no_pool(cli, world, aks, folder, stated, named):
    (folder / "more.yml").write_text(JOBS.replace("jobs", "more").replace("count: 1", stated))

    ran = await cli.run("pools apply -c shop -f", folder)

    assert (named in ran.complaint(), "more.yml" in ran.complaint()) == (True, True)
    assert world.simulator.writes() == []


async def test_an_unknown_name_is_a_warning_and_zones_may_be_numbers(cli, aks, folder):
    file = folder / "jobs.yaml"
    file.write_text(JOBS.replace("count: 1", "availabilityZones: [1,2,3], quantumBits: 4"))

    ran = await cli.run("pools apply -c shop -f", file)
    misspelt = await cli.run("pools update jobs -c shop --set maxpod=50")

    assert (ran.code, "Warning" in ran.out, "quantumBits" in ran.out) == (0, True, True)
    assert (await aks.properties("jobs"))["availabilityZones"] == ["1", "2", "3"]
    assert "maxPods" in misspelt.complaint()


async def test_scaling_a_pool_that_autoscales_gives_the_command_that_does(cli, aks):
    aks.add_existing("web", enableAutoScaling=True, minCount=1, maxCount=5)

    refused = await cli.run("pools scale web -c shop --count 10")
    ran = await cli.run(refused.err.partition("run: poolwright ")[2].strip())

    assert (ran.code, aks.backend_size("web")) == (0, 10)


async def test_a_pool_that_is_made_again_after_the_prune_is_named_everywhere(cli, world, shop):
    rollout = {"batchSoakSeconds": 0, "retainSeconds": None}
    await (await shop.patch("web", vmSize=BIGGER, rollout=rollout)).succeeds()
    await (await shop.post("web", "prune")).succeeds()
    shop.cluster.add_pool("web")
    world.skip(minutes=1)

    for line in (
        "pools list",
        "doctor",
        "pools plan web --count 4",
        "pools plan web --replace",
        "pools shrink web --count 2 --dry-run",
    ):
        ran = await cli.run(f"{line} -c shop")
        assert ran.out.count("pool web was made outside Poolwright") == 1, line


async def test_a_files_settings_for_moving_pods_reach_the_operation(cli, world, shop, tmp_path):
    file, rollout = tmp_path / "web.yaml", "{startFirst: false, loadBalancerSeconds: 7}"
    file.write_text(f"name: web\nproperties: {{vmSize: {BIGGER}}}\nrollout: {rollout}\n")

    ran = await cli.run("pools apply -c shop --yes --no-wait -f", file)

    assert ran.code == 0, ran
    [operation] = (await world.client.get(f"{shop.cluster.id}/operations")).body["value"]
    stated = operation["request"]["rollout"]
    assert (stated["startFirst"], stated["loadBalancerSeconds"]) == (False, 7)
