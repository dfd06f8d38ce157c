"""Builds the zip that Azure gets: `package.py ZIP [PYTHON_VERSION]`.

Given the app's Python version, the zip also holds the wheels for it, so Azure builds nothing. A
remote build may choose wheels for another Python than the one that then runs them.
"""

import compileall
import subprocess
import sys
from pathlib import Path
from py_compile import PycInvalidationMode
from shutil import copyfile
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

ROOT = Path(__file__).resolve().parents[1]
DEPLOYED = ("function_app.py", "host.json", "requirements.txt", "functions/**/*", "shared/**/*")
SITE_PACKAGES = ".python_packages/lib/site-packages"  # Where the Functions worker looks.
PLATFORMS = ("manylinux2014_x86_64", "manylinux_2_28_x86_64")
OWN_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


def package(destination: Path, python: str | None = None) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for file in (file for pattern in DEPLOYED for file in ROOT.glob(pattern)):
            if file.is_dir() or file.parent.name == "__pycache__":
                continue
            copy = folder / file.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copyfile(file, copy)
        if python:
            _install(pins_for(python), python, folder / SITE_PACKAGES)
        if python == OWN_PYTHON:  # A zip keeps no exact times, so the bytecode cannot go by them.
            unchecked = PycInvalidationMode.UNCHECKED_HASH
            compileall.compile_dir(folder, quiet=1, stripdir=folder, invalidation_mode=unchecked)
        with ZipFile(destination, "w", ZIP_DEFLATED) as archive:
            for file in sorted(filter(Path.is_file, folder.rglob("*"))):
                archive.write(file, file.relative_to(folder))


def pins_for(python: str) -> list[str]:
    """pip would judge each marker by the Python that runs it, whatever `--python-version` says."""
    from packaging.requirements import Requirement

    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    return [
        f"{pin.name}{pin.specifier}"
        for pin in pins
        if not pin.marker or pin.marker.evaluate({"python_version": python})
    ]


def _install(pins: list[str], python: str, target: Path) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    wheels = ["--only-binary=:all:", f"--python-version={python}", "--implementation=cp"]
    wheels += [f"--platform={platform}" for platform in PLATFORMS]
    subprocess.run([*pip, *wheels, f"--target={target}", *pins], check=True)


if __name__ == "__main__":
    version = sys.argv[2] if len(sys.argv) > 2 else None
    package(Path(sys.argv[1]), version)
    if version not in (None, OWN_PYTHON):
        print(f"No bytecode is included, which slows cold starts: build with Python {version}.")
