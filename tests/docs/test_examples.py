"""The examples run as written: `sh` and `python` against `serve`, and `bash` against `--fleet 6`.

A `console` example needs Azure or a second person, so its commands are only parsed, as are those
under operate/.
"""

import asyncio
import os
import re
import shlex
import sys
from pathlib import Path

import pytest
import typer
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.docs.pages import MANUAL, examples
from tests.support.process import running
from tests.support.programs import ROOT
from tools.cli.main import app as command_line

SHELL = ["bash", "-euo", "pipefail", "-c"]
RUN_WITH = {"sh": SHELL, "bash": SHELL, "python": [sys.executable, "-c"]}
RUNS = [
    pytest.param(page, fences, options, id=page.stem)
    for page in MANUAL
    for fences, options in (("sh|python", ()), ("bash", ("--fleet", 6)))
    if page.parent.name != "operate" and examples(page, fences)
]


@pytest.fixture
async def webhook():
    """Stands for the reader's own, and passes."""

    async def answer(request):
        server.questions.append(await request.json())
        return web.Response()

    app = web.Application()
    app.router.add_post("/smoke", answer)
    async with TestServer(app, host="127.0.0.1") as server:
        server.questions = []
        yield server


def settings_in(page, webhook):
    text = "".join(code for _, code in examples(page, "dotenv"))
    text = text.replace("https://checks.example.com", f"http://127.0.0.1:{webhook.port}")
    return {name.lower(): value for name, value in re.findall(r"POOLWRIGHT_(\w+)='(.*)'", text)}


@pytest.mark.parametrize(("page", "fences", "options"), RUNS)
async def test_the_examples_run_against_a_local_host(page, fences, options, tmp_path, webhook):
    settings = settings_in(page, webhook)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    async with running(
        "serve", "--data", tmp_path / "data", *options, poll_seconds=0.1, **settings
    ) as host:
        for language, code in examples(page, fences):
            process = await asyncio.create_subprocess_exec(
                *RUN_WITH[language],
                code.replace("http://127.0.0.1:7071", host.url),
                cwd=tmp_path,
                env={"PATH": path, "HOME": str(tmp_path), "POOLWRIGHT_URL": host.url}
                | {"PYTHONPATH": str(ROOT)},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
            )
            output, _ = await process.communicate()
            assert process.returncode == 0, f"{code}\n{output.decode()}"
        assert host.records("accepted")
        assert host.records("fault") == []
    assert bool(webhook.questions) == bool(settings)


def test_every_task_has_examples_that_run():
    tasks = {page for page in MANUAL if page.parent.name == "tasks"}

    assert tasks
    assert tasks <= {run.values[0] for run in RUNS}


def test_every_command_that_cannot_run_here_is_one_that_the_command_line_takes():
    lines = [
        line
        for page in MANUAL
        for _, code in examples(page, "console|sh" if page.parent.name == "operate" else "console")
        for line in re.findall(r"^poolwright (.+)", code, re.M)
    ]
    assert lines

    for line in lines:
        command, words = typer.main.get_command(command_line), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        with command.make_context("poolwright", words) as context:  # Raises on wrong usage.
            assert context.args == []
