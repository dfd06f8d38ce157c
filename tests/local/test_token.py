"""A local host that reaches real clusters serves only the user who started it."""

import asyncio
import json
import stat
from contextlib import aclosing, asynccontextmanager, suppress

import pytest

from tests.cli.running import Cli
from tests.support.client import Client, eventually
from tools.cli.signin import Address, SignIn
from tools.local import serve, token_file
from tools.simulator import Simulator


@pytest.fixture
def serving(tmp_path, monkeypatch, logs):
    """`serve`, with the simulator in Azure's place, and no credential."""
    for name in ("HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setattr(serve, "azure_cli_identity", lambda: None)
    monkeypatch.setattr(serve, "_log_to_stdout", lambda: None)
    monkeypatch.setattr(serve, "gc", type("Gc", (), {"freeze": int, "set_threshold": int}))

    def listening():
        return [record["url"] for record in logs.records() if record["event"] == "listening"]

    @asynccontextmanager
    async def serving(*, azure):
        async with Simulator().serve() as backend:
            monkeypatch.setenv("POOLWRIGHT_AKS_URL", backend)
            host = asyncio.create_task(serve.serve_forever(0, tmp_path / "data", azure=azure))
            try:
                yield (await eventually(listening))[0]
            finally:
                host.cancel()
                with suppress(asyncio.CancelledError):
                    await host

    return serving


async def test_it_needs_its_token_which_the_command_line_finds(serving, logs):
    async with serving(azure=True) as url, aclosing(Client(url)) as client:
        path = token_file.path_for(int(url.rpartition(":")[2]))
        token = path.read_text()
        headers = [{}, *({"Authorization": f"Bearer {each}"} for each in ("", token[1:], token))]

        statuses = [(await client.get("/operations", headers=each)).status for each in headers]
        listed = await Cli(url.replace("127.0.0.1", "localhost")).succeeds(
            "operations list -o json"
        )

        assert (statuses, listed.json) == ([401, 401, 401, 200], [])
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert (path.exists(), token in json.dumps(logs.records())) == (False, False)


async def test_a_simulator_needs_none(serving):
    async with serving(azure=False) as url, aclosing(Client(url)) as client:
        assert (await client.get("/operations")).status == 200


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:7072", "http://[::1]:7071", "https://localhost:7071"]
)
async def test_the_token_goes_to_no_other_address(serving, url):
    with token_file.published("secret", 7071):
        assert await SignIn(Address.of({})).headers() == {"Authorization": "Bearer secret"}
        assert await SignIn(Address.of({"POOLWRIGHT_URL": url})).headers() == {}
