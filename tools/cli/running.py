"""The commands that run something here: the local host, the simulator, the console, the demo."""

import asyncio
import os
import sqlite3
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Annotated, Any

import typer

from tools.cli.commands import stop_on_signals
from tools.cli.failure import Misuse
from tools.cli.signin import Address
from tools.cli.terminal import plain

Port = Annotated[int, typer.Option(min=0, max=65535, help="On loopback; 0 takes a free one.")]


def serve(
    port: Port = 7071,
    data: Annotated[Path, typer.Option(help="Where operations are kept.")] = Path(".poolwright"),
    azure: Annotated[
        bool, typer.Option("--azure", help="Use the real AKS, with the Azure CLI's sign-in.")
    ] = False,
    fleet: Annotated[
        int | None,
        typer.Option(min=1, max=2000, metavar="N", help="Simulate N clusters, and not the two."),
    ] = None,
) -> None:
    """Run the function app here, on SQLite. With no backend set, it starts the simulator too."""
    from tools.local.serve import new_event_loop, serve_forever

    _run(serve_forever(port, data, azure=azure, fleet=fleet), new_event_loop)


def simulate(
    port: Port = 7072,
    seconds: Annotated[float, typer.Option(min=0, help="How long a backend operation takes.")] = 3,
    throttle: Annotated[bool, typer.Option(help="Apply AKS's published request limits.")] = True,
) -> None:
    """Serve stand-ins for AKS and the Cluster Service."""
    from tools.local.serve import simulate_forever

    _run(simulate_forever(port, seconds, throttle=throttle))


def console(
    port: Port = 7080,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
) -> None:
    """Show pools, operations and fleet rollouts in a browser, with your own sign-in."""
    from tools.console.server import serve_forever

    try:
        address = Address.of(os.environ)
    except Misuse as misuse:
        print(plain(misuse), file=sys.stderr)
        raise typer.Exit(misuse.exit) from None
    _run(serve_forever(address, port, opens_browser=not no_browser))


def demo() -> None:
    """Take pools through their life on the simulator, with Microsoft's own SDKs."""
    from tools.demo.run import run

    _run(run())


def _run(
    main: Coroutine[Any, Any, None], new_loop: Callable[[], asyncio.AbstractEventLoop] | None = None
) -> None:
    from pydantic import ValidationError

    from shared.domain.documents import NewerFormat
    from shared.settings import Broken, complaints

    stop_on_signals()
    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            runner.run(main)
    except KeyboardInterrupt:
        return
    except (ValidationError, Broken) as error:
        print(*complaints(error), sep="\n", file=sys.stderr)
        raise typer.Exit(2) from None
    except (OSError, ValueError, sqlite3.Error, NewerFormat) as error:
        print(f"Cannot start: {error}", file=sys.stderr)
        raise typer.Exit(1) from None
