import typer
from typer.testing import CliRunner

from tools.cli.main import app


def paths(command, path=()):
    yield path
    for name, each in getattr(command, "commands", {}).items():
        yield from paths(each, (*path, name))


def test_no_flag_looks_as_if_it_took_a_value():
    helps = [
        CliRunner().invoke(app, [*p, "--help"]).output for p in paths(typer.main.get_command(app))
    ]

    assert all("--help" in each for each in helps)
    assert [each for each in helps if "<bool>" in each] == []
