import subprocess
import sys
from zipfile import ZipFile

from tests.support.programs import ROOT
from tools.package import package


def files_under(*folders):
    found = (file for folder in folders for file in (ROOT / folder).rglob("*"))
    return {f.relative_to(ROOT).as_posix() for f in found if f.is_file() and f.suffix != ".pyc"}


def test_the_zip_for_azure_has_every_file_of_the_app_and_nothing_else(tmp_path):
    package(tmp_path / "app.zip")

    names = set(ZipFile(tmp_path / "app.zip").namelist())

    at_the_top = {"function_app.py", "host.json", "requirements.txt"}
    assert names == at_the_top | files_under("functions", "shared")


def test_the_wheel_has_every_file_that_the_program_runs_from(tmp_path):
    build = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)

    names = set(ZipFile(next(tmp_path.glob("poolwright-*.whl"))).namelist())

    assert files_under("functions", "shared", "tools") | {"function_app.py", "host.json"} <= names
    assert not any(name.startswith(("tests/", "benchmarks/")) for name in names)
