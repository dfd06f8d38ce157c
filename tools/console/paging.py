"""One page of a long table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tools.cli.documents import Json

ROWS = 50


@dataclass(frozen=True)
class Paged:
    rows: Sequence[Json]
    number: int
    pages: int
    total: int


def paged(rows: Sequence[Json], asked: str) -> Paged:
    pages = max(1, math.ceil(len(rows) / ROWS))
    number = min(max(1, int(asked[:9])), pages) if asked.isdecimal() else 1
    return Paged(rows[(number - 1) * ROWS : number * ROWS], number, pages, len(rows))
