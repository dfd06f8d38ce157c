"""The command line's entry point."""

from importlib.metadata import version
from typing import Annotated

import typer

from tools.cli import clusters, instances, notifications, operations, pools, running, terraform
from tools.cli.advise import advise
from tools.cli.bench import bench
from tools.cli.commands import AcrossClusters, command
from tools.cli.conformance import conformance
from tools.cli.doctor import doctor
from tools.cli.fleet import commands as fleet
from tools.cli.help import Root

app = typer.Typer(
    cls=Root,
    help="Change Kubernetes node pools safely.",
    epilog="Exit codes: 0 done, 1 failed or refused, 2 wrong usage, 3 blocked or paused, 4 drift.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
app.add_typer(clusters.app, name="clusters")
app.add_typer(pools.app, name="pools")
app.add_typer(instances.app, name="instances")
app.add_typer(operations.app, name="operations")
app.add_typer(fleet.app, name="fleet")
app.add_typer(notifications.app, name="notifications")
app.add_typer(terraform.app, name="terraform")
app.command()(command(advise, AcrossClusters))
app.command()(operations.history)
app.command()(running.console)
for trial in (doctor, conformance, bench):
    app.command(rich_help_panel="Try it on a cluster")(trial)
for program in (running.serve, running.simulate, running.demo):
    app.command(rich_help_panel="Run it here")(program)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"poolwright {version('poolwright')}")
        raise typer.Exit


@app.callback()
def options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the release.")
    ] = False,
) -> None:
    pass


def main() -> None:
    app(prog_name="poolwright")
