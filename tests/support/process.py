"""`poolwright serve` and `poolwright simulate` as real processes.

async with running("serve", "--data", tmp_path, poll_seconds=0.05) as host:
    client = Client(host.url)
"""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager

from tests.support.client import eventually
from tests.support.programs import ROOT

START_SECONDS = 90
MAX_LINE_BYTES = 2**22


class Process:
    def __init__(self, process):
        self._process = process
        self.url = None
        self.lines = []  # Standard output and standard error together.
        # Always read, or a full pipe would stall the program.
        self._reading = asyncio.create_task(self._read())

    @property
    def pid(self):
        return self._process.pid

    def records(self, event=None):
        records = [json.loads(line) for line in self.lines if line.startswith("{")]
        return [record for record in records if event in (None, record["event"])]

    async def listening(self):
        await eventually(lambda: self.records("listening") or self._reading.done(), START_SECONDS)
        assert self.records("listening"), "\n".join(self.lines)
        self.url = self.records("listening")[0]["url"]

    async def exit_status(self):
        await self._reading
        return await self._process.wait()

    async def stop(self):
        self._process.terminate()
        return await self.exit_status()

    async def kill(self):
        """As `kill -9`."""
        if self._process.returncode is None:
            self._process.kill()
        await self.exit_status()

    async def _read(self):
        async for line in self._process.stdout:
            if line.endswith(b"\n"):  # A kill may cut the last one short.
                self.lines.append(line.decode().removesuffix("\n"))


@asynccontextmanager
async def launched(*arguments, code=ROOT, **settings):
    """Any `poolwright` command. `poll_seconds=1` sets POOLWRIGHT_POLL_SECONDS, and so on."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("POOLWRIGHT_")}
    environment |= {f"POOLWRIGHT_{name.upper()}": str(value) for name, value in settings.items()}
    process = Process(
        await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "tools.cli", *map(str, arguments)),
            cwd=code,
            env=environment,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            limit=MAX_LINE_BYTES,
        )
    )
    try:
        yield process
    finally:
        await process.kill()


@asynccontextmanager
async def running(command, *options, port=0, **settings):
    """`serve` or `simulate`, once it listens at `.url`."""
    async with launched(command, "--port", port, *options, **settings) as process:
        await process.listening()
        yield process
