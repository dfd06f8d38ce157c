"""Turns an async function into a command, so that shared options are declared once.

The function's first parameter is the `Session`, which brings `--cluster` and `--output`. Any
parameter whose type is a dataclass stands for all of that dataclass's options. A command with
`--no-wait` starts or steers an operation, so it gets `--reason` too. One with `--direct`
only reads, and can do so with no deployment. `--accept` goes with each request, as a header.
"""

import asyncio
import inspect
import io
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, aclosing
from dataclasses import dataclass, fields, is_dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tools.cli.failure import Exit, Failure
from tools.cli.session import Session
from tools.cli.signin import Address, SignIn
from tools.cli.terminal import Screen, console, plain

if TYPE_CHECKING:
    from tools.cli.client import Api

Function = Callable[..., Awaitable[None]]

PoolName = Annotated[str, typer.Argument(metavar="POOL", help="The pool's name.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Return once it is accepted.")]
Direct = Annotated[
    bool, typer.Option("--direct", help="With no deployment: only read, on az login's sign-in.")
]


class Output(StrEnum):
    table = "table"
    json = "json"


class Export(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


FORM = typer.Option("--output", "-o", case_sensitive=False, help="The form of the result.")


@dataclass(frozen=True)
class OfCluster:
    cluster: Annotated[
        str | None,
        typer.Option("--cluster", "-c", envvar="POOLWRIGHT_CLUSTER", help="Its id, or its name."),
    ] = None


@dataclass(frozen=True)
class Common(OfCluster):
    output: Annotated[Output, FORM] = Output.table


@dataclass(frozen=True)
class AcrossClusters:
    output: Annotated[Output, FORM] = Output.table


@dataclass(frozen=True)
class WithCsv:
    output: Annotated[Export, FORM] = Export.table


@dataclass(frozen=True)
class CommonWithCsv(OfCluster):
    output: Annotated[Export, FORM] = Export.table


Shared = Common | CommonWithCsv | AcrossClusters | WithCsv


@dataclass(frozen=True)
class Why:
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why, to be recorded with the operation.")
    ] = None


def group(help: str) -> typer.Typer:
    return typer.Typer(help=help, no_args_is_help=True)


def command(function: Function, shared: type[Shared] = Common) -> Callable[..., None]:
    _, *own = inspect.signature(function).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    options = [p for p in own if p.name not in groups]
    writes = any(p.name == "no_wait" for p in own)
    for kind in (*[Why] * writes, shared, *groups.values()):
        options += inspect.signature(kind).parameters.values()

    def invoke(**values: Any) -> None:
        def collect(kind: Any) -> Any:
            return kind(**{field.name: values.pop(field.name) for field in fields(kind)})

        async def work(session: Session) -> None:
            session.api.accept = accept
            await function(session, **values, **collected)

        accept = values.get("accept") or ()
        common, why = collect(shared), collect(Why) if writes else Why()
        collected = {name: collect(kind) for name, kind in groups.items()}
        is_direct = values.get("direct", False)
        _run(common, why, work, is_direct)

    by_keyword = [option.replace(kind=inspect.Parameter.KEYWORD_ONLY) for option in options]
    vars(invoke)["__signature__"] = inspect.Signature(by_keyword)
    invoke.__annotations__ = {option.name: option.annotation for option in options}
    invoke.__name__, invoke.__doc__ = function.__name__, function.__doc__
    return invoke


def stop_on_signals() -> None:
    """Make SIGTERM a Ctrl-C, which asyncio turns into a cancellation."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))


def _connect(warn: Callable[[str], None], is_direct: bool) -> "AbstractAsyncContextManager[Api]":
    """The imports are slow, and help does not need them."""
    if is_direct:
        from tools.cli.direct import direct_api

        return direct_api(warn)
    from tools.cli.client import Api

    address = Address.of(os.environ)
    return aclosing(Api(address, SignIn(address), warn))


def _run(
    common: Shared, why: Why, work: Callable[[Session], Awaitable[None]], is_direct: bool
) -> None:
    async def in_session() -> None:
        form = common.output.value
        screen = Screen(as_json=form == Export.json, as_csv=form == Export.csv)
        cluster = common.cluster if isinstance(common, OfCluster) else None
        async with _connect(lambda warning: screen.say(warning, "yellow"), is_direct) as api:
            api.reason = why.reason
            # A long list of machines takes several requests, each going on where the last stopped.
            api.throttled_seconds, api.throttled_code = 600, "Paced"
            await work(Session(api, screen, cluster and cluster.strip()))

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    stop_on_signals()
    try:
        asyncio.run(in_session())
    except KeyboardInterrupt:
        raise typer.Exit(Exit.INTERRUPTED) from None
    except Failure as failure:
        console(stderr=True).print(plain(failure, "red"), soft_wrap=True)
        raise typer.Exit(failure.exit) from None
