import re
import signal

from rich.text import Text

from tests.support.programs import ROOT
from tools.picture import AS_TERMINAL, left_on_screen


async def test_a_terminal_shows_the_wait_live_and_keeps_only_the_story(cli, aks):
    aks.add_existing("web")
    aks.cluster.hold("web")
    running = await cli.start("pools scale web --count 3 -c shop", COLUMNS="80", **AS_TERMINAL)
    await running.says("Applying")

    aks.cluster.release()
    screen = Text.from_ansi(left_on_screen((await running.ended()).out)).plain

    assert "Applying" not in screen
    assert screen.splitlines()[-1].startswith("Update web: Succeeded in ")
    assert max(map(len, screen.splitlines())) <= 80


async def test_a_server_started_as_a_background_job_still_stops_on_sigterm(cli):
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # As `poolwright simulate &` inherits.
    try:
        running = await cli.start("simulate --port 0")
    finally:
        signal.signal(signal.SIGINT, handler)
    await running.says("listening")

    running.process.terminate()

    assert (await running.ended()).code == 0


def test_the_readmes_picture_fetches_nothing():
    svg = (ROOT / "docs/rollout.svg").read_text(encoding="utf-8")

    assert re.findall(r"\w+://[^\"]+", svg) == ["http://www.w3.org/2000/svg"]  # Only a namespace.
