"""All output. Text from outside passes through `plain`, so it can never act on a terminal."""

import asyncio
import csv
import json
import signal
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from tools.cli.failure import Failure

UNLIMITED = 100_000
STYLES = {
    **dict.fromkeys(("Succeeded", "Passed", "Held", "Active", "UpToDate"), "green"),
    **dict.fromkeys(("Failed", "Broken", "Blocker"), "bold red"),
    **dict.fromkeys(
        ("Canceled", "Paused", "Warning", "NeedsUpdate", "Retained", "RolledBack"), "yellow"
    ),
    **dict.fromkeys(("Skipped", "Detached", "Unchanged", "Pending"), "dim"),
}


def plain(value: object, style: str = "") -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, bool):
        value = "yes" if value else "no"
    text = "-" if value is None else str(value)
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text), style)


def state(value: str | None) -> Text:
    return plain(value, STYLES.get(value or "", "cyan"))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def span(start: str, end: str | None = None) -> str:
    """From one timestamp to another, or to now, in its two largest units."""
    finish = datetime.fromisoformat(end) if end else datetime.now(UTC)
    minutes, seconds = divmod(
        max(0, round((finish - datetime.fromisoformat(start)).total_seconds())), 60
    )
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours}h"
    if hours:
        return f"{hours}h{minutes}m"
    return f"{minutes}m{seconds}s" if minutes else f"{seconds}s"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """A long cell is folded, never cut. With no headers, the first row sets the columns."""
    cells = [[plain(cell) for cell in row] for row in rows]
    made = Table(box=None, pad_edge=False, show_header=bool(headers), header_style="bold")
    for header in headers or [""] * max(map(len, cells), default=0):
        made.add_column(header.upper(), overflow="fold")
    for row in cells:
        made.add_row(*row)
    return made


def write_csv(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows([headers, *(map(csv_cell, row) for row in rows)])


def csv_cell(value: object) -> object:
    """With an apostrophe before text that a spreadsheet would run, or read as 1.3 for 1.30."""
    if not isinstance(value, str):
        return value
    text = plain(value).plain
    with suppress(ValueError):
        float(text)
        return f"'{text}"
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def hanging(head: object, body: object) -> Table:
    """A line whose continuation is indented under `body`."""
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True, min_width=plain(head).cell_len)
    grid.add_column(overflow="fold")
    grid.add_row(plain(head), plain(body))
    return grid


def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = UNLIMITED  # One record is one line, for grep.
    return made


class Screen:
    """With `-o json` or `-o csv`, stdout holds only the result; all else goes to stderr."""

    def __init__(self, *, as_json: bool, as_csv: bool = False) -> None:
        self.as_json, self.as_csv = as_json, as_csv
        self.console = console(stderr=as_json or as_csv)

    def result(self, data: object, *views: RenderableType) -> None:
        if self.as_json:
            print(json.dumps(data, indent=2), flush=True)
        else:
            self.show(*views)

    def show(self, *views: RenderableType) -> None:
        for view in views:
            if self.console.is_terminal:
                self.console.print(view)
                continue
            for line in self.console.render_lines(view, pad=False):
                text = "".join(segment.text for segment in line).rstrip()
                print(text, file=self.console.file, flush=True)

    def say(self, text: str, style: str = "") -> None:
        self.show(plain(text, style))

    def suggest(self, purpose: str, command: str) -> None:
        """The terminal wraps the command itself, so that it can be copied as one line."""
        self.console.print(Text.assemble(f"{purpose}: ", plain(command, "bold")), soft_wrap=True)

    def confirm(self, question: str, *, yes: bool) -> None:
        if yes:
            return
        if not sys.stdin.isatty():
            raise Failure(f"{question} Nothing was changed. Pass --yes to go ahead.")
        console(stderr=True).print(plain(f"{question} [y/N] "), end="")
        # asyncio's handler would only note a Ctrl-C, and the read would go on.
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            answer = sys.stdin.readline()
        finally:
            signal.signal(signal.SIGINT, handler)
        if not answer:
            print(file=sys.stderr)
        if answer.strip().lower() not in ("y", "yes"):
            raise Failure("Nothing was changed.")


class Progress:
    """For a command that polls. It speaks on stderr, and only of work that takes a while."""

    def __init__(self) -> None:
        self._said, self._said_at, self._pause = "", time.monotonic(), 0.05

    def say(self, standing: str) -> None:
        console(stderr=True).print(plain(standing, "dim"))
        self._said, self._said_at = standing, time.monotonic()

    async def wait(self, standing: str) -> None:
        if standing != self._said and time.monotonic() - self._said_at > 2:
            self.say(standing)
        await asyncio.sleep(self._pause)
        self._pause = min(1.3 * self._pause, 2)
