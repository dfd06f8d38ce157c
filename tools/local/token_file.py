"""Where a local host that reaches real clusters keeps its token, and its clients find it.

Other users of the machine can reach loopback too, but not this file.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer


def path_for(port: int) -> Path:
    return Path(typer.get_app_dir("poolwright")) / f"serve-{port}.token"


@contextmanager
def published(token: str, port: int) -> Iterator[Path]:
    """Only while the port is ours, so that no other host's token is replaced or removed."""
    path = path_for(port)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=path.parent)  # Private from its first moment.
    with os.fdopen(handle, "w", encoding="ascii") as file:
        file.write(token)
    Path(draft).replace(path)
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def read(port: int) -> str | None:
    try:
        return path_for(port).read_text(encoding="ascii").strip() or None
    except (OSError, ValueError):  # If the host wants one, its 401 says where to look.
        return None
