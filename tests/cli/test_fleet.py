import csv
import json

import pytest

from tools.cli.failure import Failure
from tools.cli.fleet import file as fleet_file
from tools.cli.terminal import csv_cell

FILE = """\
name: label
select: {pools: [web]}
change:
  properties:
    nodeLabels: {tier: front}
waves:
  - {name: canary, size: 1}
  - {name: rest, approval: true}
"""


@pytest.fixture
def clusters(world):
    clusters = [world.add_aks(f"c{number}").cluster for number in range(5)]
    for cluster in clusters:
        cluster.add_pool("web", count=2)
    return clusters


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "fleet.yaml").write_text(FILE)
    return path


async def test_pools_are_found_and_exported(cli, clusters):
    clusters[1].tags = {"env": "prod"}
    clusters[1].edit_pool("web", orchestratorVersion="1.33", nodeImageVersion="=cmd()")

    shown = await cli.succeeds("fleet pools --pool web --property count=2 -c 'c*'")
    exported = await cli.succeeds("fleet pools --cluster-tag env=prod --pool web -o csv")

    assert [row[:2] for row in shown.rows[1:]] == [[f"c{n}", "web"] for n in range(5)]
    (row,) = csv.DictReader(exported.out.splitlines())
    assert (row["version"], row["nodeImageVersion"], row["count"]) == ("'1.33", "'=cmd()", "2")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-a", "@a", " =a", "1.30", "007", "1e5"])
def test_a_cell_that_a_spreadsheet_would_read_as_more_stays_text(text):
    assert csv_cell(text) == f"'{text}"


async def test_a_plan_groups_equal_findings_and_exits_3_on_a_blocker(cli, clusters, file, world):
    file.write_text(FILE.replace("nodeLabels: {tier: front}", "vmSize: Standard_D8s_v5"))
    clusters[0].edit_pool("web", vmSize="Standard_D8s_v5")

    planned = await cli.run("fleet plan -f", file)
    applied = await cli.run("fleet apply --yes -f", file)

    assert (planned.code, applied.code) == (3, 3)
    assert [row[:3] for row in planned.rows[1:3]] == [
        ["Unchanged", "1", "It"],
        ["Blocker", "4", "PropertyChangeNotAllowed"],
    ]
    assert (await world.client.get("/fleetRollouts")).body["value"] == []
    assert world.simulator.writes() == []


async def test_a_file_is_applied_steered_and_rolled_back(cli, clusters, file):
    clusters[0].fail_next("web", "Broken", "It broke.")

    failed = await cli.run("fleet apply --yes -f", file)
    assert (failed.code, "c0/web Failed Broken: It broke." in failed.out) == (3, True)
    waiting = await cli.run("fleet retry label c0")
    assert (waiting.code, "poolwright fleet approve label" in waiting.out) == (3, True)
    assert (await cli.run("fleet apply -f", file)).code == 3  # A job that runs again.
    await cli.run("fleet skip label c4/web --no-wait")
    approved = await cli.succeeds("fleet approve label")
    assert "Wave rest: 3 succeeded, 1 skipped" in approved.out
    assert ["nodeLabels" in c.pools["web"].fields for c in clusters] == [True] * 4 + [False]

    undone = await cli.succeeds("fleet rollback label --yes -o json")

    assert undone.json["counts"]["RolledBack"] == 4
    assert not any(cluster.pools["web"].fields.get("nodeLabels") for cluster in clusters)


async def test_a_name_that_another_request_has_taken_is_refused(cli, clusters, file, world):
    assert (await cli.run("fleet apply --yes -f", file)).code == 3
    written = len(world.simulator.writes())
    file.write_text(FILE.replace("front", "back"))

    refused = await cli.run("fleet apply --yes -f", file)
    unknown = await cli.run("fleet skip label c9")

    assert ("Conflict" in refused.complaint(), "c9" in unknown.complaint()) == (True, True)
    assert len(world.simulator.writes()) == written


async def test_a_selector_of_any_length_is_sent(cli, clusters):
    ids = [clusters[0].id, *(f"{clusters[1].id}-{number}" for number in range(100))]

    shown = await cli.succeeds(f"fleet pools --pool web -c {' -c '.join(ids)}")

    assert [row[:2] for row in shown.rows[1:]] == [["c0", "web"]]


async def test_an_action_runs_once_under_each_name_and_cannot_be_undone(cli, clusters, file):
    file.write_text(
        "name: images\nselect: {clusters: [c0], pools: [web]}\n"
        "action: upgradeNodeImageVersion\nwaves: [{name: all}]"
    )
    clusters[0].publish_node_image()
    first = await cli.succeeds("fleet apply --yes -f", file)
    clusters[0].publish_node_image()

    again = await cli.run("fleet apply --yes -f", file)
    await cli.succeeds("fleet apply --yes --name images-2 -f", file)
    undone = await cli.run("fleet rollback images")

    assert ("rollback" in first.out, "--name" in again.complaint(), undone.code) == (False, True, 1)
    pool = clusters[0].pools["web"]
    assert pool.image == clusters[0].latest_image(pool.fields)


async def test_an_order_that_did_nothing_it_was_asked_for_exits_1(cli, clusters, file):
    file.write_text(FILE.replace("[web]", "[web], clusters: [c0]").replace("true", "false"))
    clusters[0].stopped = True
    skipped = [await cli.run("fleet apply --yes -f", file), await cli.run("fleet retry label")]
    clusters[0].stopped = False
    await cli.succeeds("fleet retry label")
    clusters[0].edit_pool("web", nodeLabels={"tier": "theirs"})

    undone = await cli.run("fleet rollback label --yes")

    assert [ran.code for ran in (*skipped, undone)] == [1, 1, 1]


async def test_a_mistake_in_the_file_names_its_key(cli, clusters, file):
    file.write_text(FILE.replace("approval", "aproval"))
    complaint = (await cli.run("fleet plan -f", file)).complaint()
    file.write_text(FILE.replace("nodeLabels", "node_labels"))
    misspelt = await cli.run("fleet apply --yes -f", file)

    assert complaint.startswith(str(file))
    assert "waves[1].aproval" in complaint
    assert (misspelt.code, "nodeLabels?" in misspelt.out) == (3, True)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("name: label\n", "", "name is required"),
        ("label", "a/b", "name must"),
        ("[web]", "[web], not: {properties: {version: 4.20}}", "select.not.properties"),
        ("[web]", "[web], properties: {vmSize: }", "select.properties.vmSize has no value"),
        ("[web]", "[web], clusters: null", "select.clusters is null"),
        ("size: 1", "select: ", "waves.select has no value"),
        ("size: 1", "size: ", "waves.size has no value"),
        ("waves:", "---\nwaves:", "must hold one fleet rollout"),
        ("[web]", "[web], not: ", "select.not has no value"),
        ("size: 1", "size: 1, size: 2", "size is stated twice"),
    ],
)
def test_what_the_api_could_not_tell_from_the_intended_is_refused(file, old, new, named):
    file.write_text(FILE.replace(old, new, 1))

    with pytest.raises(Failure, match=named):
        fleet_file.read(file)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_reads_the_same(file, encoding):
    expected = fleet_file.read(file).body
    as_json = file.with_suffix(".json")
    as_json.write_text(json.dumps(expected | {"name": "label"}), encoding)
    file.write_bytes(FILE.replace("\n", "\r\n").encode(encoding))

    assert fleet_file.read(file).body == fleet_file.read(as_json).body == expected
