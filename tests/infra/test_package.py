"""The zip holds wheels for the app's Python, whichever Python builds it."""

import re
from zipfile import ZipFile

import pytest

from tests.support.programs import ROOT
from tools import package as packaging


@pytest.mark.parametrize(("python", "major"), [("3.11", 1), ("3.12", 1), ("3.13", 2)])
def test_the_pins_are_those_of_the_apps_python(python, major):
    [pin] = [pin for pin in packaging.pins_for(python) if pin.startswith("azure-functions==")]

    assert pin.startswith(f"azure-functions=={major}.")


@pytest.mark.parametrize("is_own", [True, False])
def test_the_zip_has_linux_wheels_for_it_and_no_other_pythons_bytecode(
    tmp_path, monkeypatch, is_own
):
    python = packaging.OWN_PYTHON if is_own else min({"3.12", "3.13"} - {packaging.OWN_PYTHON})
    one_wheel = [pin for pin in packaging.pins_for(python) if pin.startswith("multidict==")]
    monkeypatch.setattr(packaging, "pins_for", lambda _: one_wheel)

    packaging.package(tmp_path / "app.zip", python)

    names = ZipFile(tmp_path / "app.zip").namelist()
    tag = f"cpython-{python.replace('.', '')}"
    library = f"{packaging.SITE_PACKAGES}/multidict/_multidict.{tag}-x86_64-linux-gnu.so"
    assert {"function_app.py", library} <= set(names)
    bytecode = {name.split(".")[-2] for name in names if name.endswith(".pyc")}
    assert bytecode == ({tag} if is_own else set())


def test_make_builds_for_the_python_that_the_template_runs():
    template, makefile = ((ROOT / name).read_text() for name in ("infra/main.bicep", "Makefile"))

    [version] = re.findall(r"param pythonVersion string = '(.+)'", template)
    assert f"PYTHON_VERSION ?= {version}\n" in makefile
