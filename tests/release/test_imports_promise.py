"""imports.txt lists the released modules and their public names. Programs import them.

One that moves or is renamed gets a line in shared/aliases.py.
"""

import subprocess
import sys
from importlib import import_module
from types import ModuleType

import pytest

from shared import aliases
from tests.release.imports import released_imports
from tests.support.programs import ROOT


def has(module, name):
    """A new submodule of the same name does not count."""
    return not isinstance(getattr(import_module(module), name, sys), ModuleType)


def test_every_released_module_imports_and_has_its_names():
    for module in released_imports():
        import_module(module)

    missing = {
        f"{module}:{name}"
        for module, names in released_imports().items()
        for name in names
        if not has(module, name)
    }

    assert missing == set()


def test_every_alias_is_for_something_that_was_released():
    released = released_imports()

    assert aliases.MODULES.keys() <= released.keys()
    for module, renamed in aliases.NAMES.items():
        assert renamed.keys() <= released[module]


def test_an_alias_is_the_thing_itself_in_every_form_of_import():
    program = """
import shared.engine.batch
from shared.domain.pools import Target
from shared.rollout import turn
from shared.rollout.drain import drain
from shared.workloads.drain_order import *

from shared.domain.pools import BackendPool
from shared.engine.transaction import Transaction
from shared.rollout.drain import loop, turn as new_turn
from shared.workloads.drain import spec

assert (shared.engine.batch.Batch, Target, drain) == (Transaction, BackendPool, loop.drain)
assert (DrainOrder, Drained) == (spec.DrainSpec, spec.Drained)
assert turn.take_turn is new_turn.take_turn
"""
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


@pytest.mark.parametrize("module", ["domain.pools", "engine.batch", "rollout.drain"])
def test_a_name_that_never_was_is_still_missing(module):
    assert not has(f"shared.{module}", "Nothing")


def test_the_aliases_load_no_module_of_ours_until_one_is_used():
    program = "import sys, shared; print(*sorted(m for m in sys.modules if m.startswith('shared')))"

    printed = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)

    assert printed.split() == ["shared", "shared.aliases"]
