"""`poolwright terraform`: installing the provider, and the command that Terraform starts."""

import asyncio
from importlib.metadata import version
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from tools.cli.commands import group
from tools.cli.failure import Exit
from tools.cli.terminal import console, plain

app = group("Own pools from Terraform or OpenTofu.")

# Lock files hash it, so it holds no path, and is the same bytes for everyone.
LAUNCHER = b"#!/bin/sh\nexec poolwright terraform serve\n"
REGISTRIES = ("registry.terraform.io", "registry.opentofu.org")
PLATFORMS = ("linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64")


@app.command()
def install(
    dir: Annotated[
        Path | None,
        typer.Option("--dir", metavar="DIR", help="The mirror; else ~/.terraform.d/plugins."),
    ] = None,
) -> None:
    """Put the provider poolwright/poolwright in a local plugin mirror."""
    _require_extra()
    mirror, release = (dir or Path("~/.terraform.d/plugins")).expanduser(), version("poolwright")
    try:
        for registry, platform in product(REGISTRIES, PLATFORMS):
            folder = mirror / registry / "poolwright/poolwright" / release / platform
            folder.mkdir(parents=True, exist_ok=True)
            launcher = folder / f"terraform-provider-poolwright_v{release}"
            launcher.write_bytes(LAUNCHER)
            launcher.chmod(0o755)
    except OSError as error:
        _fail(f"Cannot write {error.filename}: {error.strerror}.")
    console().print(
        plain(f"Installed poolwright/poolwright {release} in {mirror}."), soft_wrap=True
    )


@app.command(hidden=True)
def serve() -> None:
    """Terraform starts this itself."""
    _require_extra()
    from tools.terraform import plugin

    asyncio.run(plugin.serve())


def _require_extra() -> None:
    if find_spec("tf") is None:
        _fail("The provider needs an extra. In Poolwright's clone, run: pip install '.[terraform]'")


def _fail(message: str) -> NoReturn:
    console(stderr=True).print(plain(message, "red"), soft_wrap=True)
    raise typer.Exit(Exit.FAILED)
