"""`python -m tests.mutants [NAME ...]` plants each fault by itself. Exits 1 if one is missed."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.mutants.plants import EDITS, MUTANTS

SEEDS = 2000
PATIENCE_SECONDS = 900


def catcher_of(name):
    """The test or seed that failed. A run that broke in any other way has caught nothing."""
    if name in EDITS:
        command = ["pytest", "-qx", "-p", "tests.mutants.plugin", f"tests/{EDITS[name][0]}"]
        verdict = r"^FAILED (\S+)"
    else:
        command, verdict = ["tests.simulation", f"--seeds={SEEDS}"], r'^(Seed \d+ broke "[^"]+")'
    words = [sys.executable, "-m", *command, f"--plant={name}"]
    try:
        ran = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        return None
    found = re.search(verdict, ran.stdout, re.MULTILINE)
    return found[1] if found and ran.returncode == 1 else None


def main(names):
    if unknown := set(names) - set(MUTANTS):
        sys.exit(f"There is no {unknown.pop()}. Choose from: {', '.join(MUTANTS)}")
    missed = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name, catcher in zip(names, pool.map(catcher_of, names), strict=True):
            print(f"{name}: {catcher or 'NOT CAUGHT'}", flush=True)
            missed += not catcher
    print(f"{len(names) - missed} of {len(names)} caught.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(MUTANTS)))
