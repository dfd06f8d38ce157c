"""`pytest -p tests.mutants.plugin --plant NAME` runs any tests with that bug planted."""

from contextlib import ExitStack

from tests.mutants.plants import MUTANTS


def pytest_addoption(parser):
    parser.addoption("--plant", choices=MUTANTS, required=True)


def pytest_configure(config):
    config.add_cleanup((planted := ExitStack()).close)
    planted.enter_context(MUTANTS[config.getoption("plant")]())
