"""Outside programs that tests need, installed on first use under `.tools/`.

Where one cannot be installed its tests skip with the reason, except in CI, where they fail.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = (ROOT / ".tools").resolve()  # Several checkouts may link to one.


def unavailable(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def installed(name, commands):
    """Run `commands(folder)` once, and again whenever they change. Returns the folder."""
    folder = TOOLS / name
    steps = [[str(word) for word in command] for command in commands(folder)]
    stamp = folder / f".installed-{hashlib.sha256(repr(steps).encode()).hexdigest()[:12]}"
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Test workers run side by side.
        if not stamp.exists():
            shutil.rmtree(folder, ignore_errors=True)
            for step in steps:
                _run(name, step)
            stamp.touch()
    return folder


def conda(name, *packages):
    """An environment of conda-forge packages; its programs are in `bin/`."""
    create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
    return installed(name, lambda folder: [[*create, "--prefix", folder, *packages]])


def npm(name, *packages):
    """A folder whose `node_modules/` holds the packages."""
    install = ["npm", "install", "--no-audit", "--no-fund", "--no-package-lock"]
    return installed(name, lambda folder: [[*install, "--prefix", folder, *packages]])


def debian(program):
    """The program of that name, from Debian's package if it is not on PATH."""
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / "apt.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not shutil.which(program):
            _run(program, ["apt-get", "update", "-qq"])
            _run(program, ["apt-get", "install", "-qqy", "--no-install-recommends", program])


def _run(name, command):
    if not shutil.which(command[0]):
        unavailable(f"{command[0]} is needed to install {name}, and is not on PATH")
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        unavailable(f"{name} could not be installed: {result.stderr[-1000:]}")
