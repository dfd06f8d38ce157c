"""`python -m benchmarks [NAME ...]`. Exits with 1 if a bar is missed."""

import argparse
import asyncio
import importlib
import os
import platform
import time

ROWS = (
    "drain",
    "large_cluster",
    "placement",
    "fleet",
    "advice",
    "throttles",
    "isolation",
    "history",
    "writes",
    "throughput",
    "latency",
    "cold_start",
)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Measure Poolwright.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(ROWS)}")
    names = parser.parse_args().names or ROWS
    if unknown := [name for name in names if name not in ROWS]:
        parser.error(f"there is no benchmark {unknown[0]!r}: choose from {', '.join(ROWS)}")

    print(f"Python {platform.python_version()} on {os.cpu_count()} cores.")
    print("Each figure is a median, with the lowest and the highest in brackets.")
    missed = 0
    for name in names:
        row = importlib.import_module(f"benchmarks.{name}")
        print(f"\n{name}: {str(row.__doc__).splitlines()[0]}", flush=True)
        started = time.monotonic()
        for figure in asyncio.run(row.measure(row.Size())):
            print(f"  {figure}")
            missed += figure.is_missed
        print(f"  Took {time.monotonic() - started:.0f} s; load average {os.getloadavg()[0]:.1f}.")
    print(f"\nBars missed: {missed}.")
    return 1 if missed else 0


raise SystemExit(main())
