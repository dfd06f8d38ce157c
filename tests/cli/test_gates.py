import pytest

from tests.gates.endpoints import Endpoints, vector

GATES = """\
- name: errors
  intervalSeconds: 0.2
  prometheus:
    endpoint: metrics
    query: errors{cluster="{{cluster}}"}
    max: 1e-2
"""


@pytest.fixture
async def endpoints(world):
    async with Endpoints(world.clock).serve() as endpoints:
        await world.start(endpoints=endpoints.setting)
        yield endpoints


async def test_gates_come_from_a_file_and_their_values_show(cli, shop, endpoints, tmp_path):
    (tmp_path / "gates.yaml").write_text(GATES)
    endpoints.answers["metrics"] = vector(0.004)
    line = "pools update web -c shop --vm-size Standard_D8s_v5 --soak 20 --yes --gates"

    watching = await cli.start(line, tmp_path / "gates.yaml")
    await watching.says("Gate errors: Passing. 0.004")
    await watching.says("Draining")
    endpoints.answers["metrics"] = vector(0.25)
    ran = await watching.ended()

    assert "Gate errors: Failing. 0.25" in ran.out
    assert "GateFailed" in ran.complaint()


@pytest.mark.parametrize("content", ["", "gates: []", "name: a\n name: b"])
async def test_a_file_with_no_gates_is_refused(cli, aks, tmp_path, content):
    aks.add_existing("web")
    (file := tmp_path / "gates.yaml").write_text(content)

    ran = await cli.run("pools update web -c shop --replace --yes --gates", file)

    assert ran.complaint().startswith(f"{file}: ")


async def test_a_sample_goes_to_each_endpoint(world, cli, endpoints):
    formats = {"chat": "slack", "teams": "teams"}
    await world.start(notify=[{"endpoint": n, "format": f} for n, f in formats.items()])
    endpoints.answers["teams"] = 404

    ran = await cli.run("notifications test")

    assert [row[:3] for row in ran.rows[1:]] == [
        ["chat", "slack", "Passed"],
        ["teams", "teams", "Failed"],
    ]
    assert "teams" in ran.complaint()
    assert "test" in endpoints.asked["chat"][0].json["text"]
