import codecs
import json
from pathlib import Path

import pytest
import yaml

from tools.cli import pool_file
from tools.cli.dialects import AKS, ARO
from tools.cli.failure import Failure
from tools.cli.files import gates_in, read_file
from tools.cli.fleet import file as fleet_file

AZ_FILE = Path(__file__).with_name("az_nodepool_show.json")
AZ = AZ_FILE.read_text(encoding="utf-8")
AS_YAML = yaml.safe_dump(json.loads(AZ), allow_unicode=True)


@pytest.fixture
def read(tmp_path):
    def read(name, content, dialect=AKS):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        (pool,) = pool_file.read(path, dialect)
        return pool

    return read


async def test_the_output_of_az_makes_that_pool_and_then_has_nothing_to_change(cli, aks):
    await cli.succeeds("pools apply -c shop -f", AZ_FILE)
    again = await cli.succeeds("pools plan -c shop -o json -f -", typed=AZ.encode("utf-16"))

    stated = {
        "count": 2,
        "enableFIPS": False,
        "enableNodePublicIP": False,
        "kubeletConfig": {"containerLogMaxSizeMB": 20},
        "linuxOSConfig": {"swapFileSizeMB": 1500},
        "maxPods": 60,
        "nodeLabels": {"osSku": "kept-as-typed"},
        "osDiskSizeGB": 200,
        "osSKU": "Ubuntu",
        "securityProfile": {"enableSecureBoot": False, "enableVTPM": True},
        "tags": {"owner": "Zoë"},
        "type": "VirtualMachineScaleSets",
        "upgradeSettings": {"maxSurge": "33%"},
        "vnetSubnetID": json.loads(AZ)["vnetSubnetId"],
    }
    made = aks.cluster.pool_body("batch")["properties"]
    assert {name: made[name] for name in stated} == stated
    assert (again.json["action"], again.json["changes"], again.json["warnings"]) == ("None", [], [])


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.json", AZ), ("a.txt", AZ), ("a.yaml", AS_YAML)],
    ids=["json", "txt", "yaml"],
)
@pytest.mark.parametrize(
    ("mark", "encoding"), [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")]
)
def test_a_file_saved_on_windows_reads_the_same(read, name, text, mark, encoding):
    saved = mark + text.replace("\n", "\r\n").encode(encoding)

    assert [read(name, saved)] == pool_file.read(AZ_FILE, AKS)


def test_an_arm_body_keeps_its_empty_sets_its_image_and_its_rollout(read):
    body = {
        "properties": {"nodeLabels": {}, "nodeTaints": [], "nodeImageVersion": "older"},
        "rollout": {"retainSeconds": None},
    }

    assert read("a.json", json.dumps(body)).body == body


def test_a_flat_file_for_aro_has_its_tags_outside(read):
    found = read("a.yaml", "name: web\nreplicas: 2\ntags: {team: a}", ARO)

    assert found.body == {"tags": {"team": "a"}, "properties": {"replicas": 2}}


def test_a_bare_word_is_text_where_only_text_can_stand(read):
    text = """
    name: 007
    orchestratorVersion: 1.30
    nodeLabels: {on: yes, gpu: true, 5: 1.10}
    tags: {made: 2026-01-01, centre: 0123, at: 1:30}
    upgradeSettings: {maxSurge: 1, drainTimeoutInMinutes: 5}
    enableFIPS: yes
    count: 010
    """

    found = read("a.yaml", text)

    assert found.name == "007"
    assert found.body["properties"] == {
        "orchestratorVersion": "1.30",
        "nodeLabels": {"on": "yes", "gpu": "true", "5": "1.10"},
        "tags": {"made": "2026-01-01", "centre": "0123", "at": "1:30"},
        "upgradeSettings": {"maxSurge": "1", "drainTimeoutInMinutes": 5},
        "enableFIPS": True,
        "count": "010",  # For the API to refuse. It is not 8.
    }


def test_a_number_in_quotes_or_with_a_point_is_that_number_where_only_one_can_stand(read):
    stated = {"count": "3", "maxPods": 30.0, "tags": {"count": "3"}, "minCount": "010"}

    found = read("a.json", json.dumps(stated | {"rollout": {"batchSoakSeconds": "1.5"}}))

    assert json.dumps(found.body["properties"]) == json.dumps(stated | {"count": 3, "maxPods": 30})
    assert found.body["rollout"] == {"batchSoakSeconds": 1.5}


BLANKS = """
  properties:
    count: 2
    vmSize:
    nodeLabels:
      tier:
    nodeTaints:
      -
rollout:
  retainSeconds:
  gates:
    - name: errors
      failures:
"""


def test_a_key_with_no_value_is_left_out_in_every_kind_of_file(read, tmp_path):
    (fleet := tmp_path / "fleet.yaml").write_text(f"name: a\nchange:{BLANKS}")
    (gates := tmp_path / "gates.yaml").write_text(BLANKS.partition("retainSeconds:")[2])
    change, rollout = {"properties": {"count": 2}}, {"gates": [{"name": "errors"}]}

    pool = read("a.yaml", BLANKS.replace("  properties", "properties"))

    assert pool.body == change | {"rollout": rollout}
    assert fleet_file.read(fleet).body == {"change": change, "rollout": rollout}
    assert read_file(gates, gates_in) == rollout["gates"]


async def test_a_file_may_hold_several_pools(cli, aks, tmp_path):
    (file := tmp_path / "pools.yaml").write_text(
        "---\nname: a\ncount: 1\n---\nname: b\ncount: 2\n---\n"
    )
    (listed := tmp_path / "pools.json").write_text('[{"name": "a"}, {"name": "b", "count": 3}]')

    await cli.succeeds("pools apply -c shop -f", file)
    planned = await cli.succeeds("pools plan -c shop -o json -f", listed)

    assert [aks.backend_size(name) for name in "ab"] == [1, 2]
    assert [(plan["name"], plan["action"]) for plan in planned.json] == [
        ("a", "None"),
        ("b", "Update"),
    ]
    assert (await cli.run("pools apply a -c shop -f", file)).code == 2


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))
BAD = {
    "not JSON at line 2": ("a.json", '{"count": 2,\nx}'),
    "no comma after a last member": ("a.json", '{"count": 2,\n}'),
    "not YAML at line 2": ("a.yaml", "count: 2\n\tmode: User"),
    "no-break space": ("a.yaml", "count:\xa02\nmode: User"),
    "must hold pools": ("a.json", "[{}]"),
    "as `pools show": ("a.yaml", ""),
    "count is stated twice": ("a.json", '{"count": 2, "count": 3}'),
    "mode is stated twice": ("a.yaml", "mode: User\nmode: System"),
    "messageOfTheDay reads as a bytes": ("a.yaml", "messageOfTheDay: !!binary aGk="),
    "count is not a finite number": ("a.json", '{"count": NaN}'),
    "not text in UTF-8": ("a.json", '{"tags": {"owner": "Zoë"}}'.encode("cp1252")),
    "this cluster takes a": ("a.yaml", "type: Microsoft.ContainerService/ManagedClusters"),
    "nested too deeply": ("a.json", "[" * 100_000),
    "more than 50000 values": ("a.yaml", BOMB),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_refused_with_its_cause(read, cause):
    with pytest.raises(Failure) as raised:
        read(*BAD[cause])

    assert cause in str(raised.value)


async def test_a_missing_file_is_one_line(cli, aks):
    ran = await cli.run("pools apply -c shop -f nowhere.yaml")

    assert ran.complaint() == "nowhere.yaml: No such file or directory."
