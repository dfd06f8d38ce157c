"""Runs `poolwright` as a process, beside a host that runs in the test's own event loop."""

import asyncio
import json
import os
import shlex
import sys
from asyncio.subprocess import PIPE
from dataclasses import dataclass

from tests.support.programs import ROOT

STEERS_OUTPUT = ("POOLWRIGHT_", "FORCE_COLOR", "TTY_", "NO_COLOR", "COLUMNS", "GITHUB_ACTIONS")


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return [line.split() for line in self.out.splitlines()]

    def complaint(self, code=1):
        """The one line that a command which failed with this code wrote to stderr."""
        assert self.code == code, self
        (line,) = self.err.splitlines()
        return line


class Running:
    def __init__(self, process):
        self.process = process
        self.out = ""

    async def says(self, words):
        async with asyncio.timeout(60):
            while words not in self.out:
                line = await self.process.stdout.readline()
                assert line, (self.out, await self.process.stderr.read())
                self.out += line.decode()

    async def ended(self, typed=b""):
        out, err = await self.process.communicate(typed)
        ran = Ran(self.process.returncode, self.out + out.decode(), err.decode())
        assert "Traceback" not in ran.err, ran.err
        return ran


class Cli:
    def __init__(self, url):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(STEERS_OUTPUT)}
        self.environment = inherited | {"POOLWRIGHT_URL": url}
        self._processes = []

    async def start(self, line, *more, stdin=PIPE, **environment):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "tools.cli", *shlex.split(line), *map(str, more)),
            stdin=stdin,
            stdout=PIPE,
            stderr=PIPE,
            cwd=ROOT,
            env=self.environment | environment,
        )
        self._processes.append(process)
        return Running(process)

    async def run(self, line, *more, typed=b"", **environment):
        return await (await self.start(line, *more, **environment)).ended(typed)

    async def on_terminal(self, line, *, typed):
        keyboard, stdin = os.openpty()
        try:
            os.write(keyboard, typed)
            return await (await self.start(line, stdin=stdin)).ended(None)
        finally:
            os.close(keyboard)
            os.close(stdin)

    async def succeeds(self, line, *more, **options):
        ran = await self.run(line, *more, **options)
        assert ran.code == 0, ran.out + ran.err
        return ran

    async def aclose(self):
        for process in self._processes:
            if process.returncode is None:
                process.kill()
                await process.communicate()
