"""`python -m tests.oracle`. Exits with 1 if a bar is missed."""

import argparse
import asyncio
from collections import Counter

from tests.oracle.judge import bars, results, table
from tests.support.control_plane import control_plane


async def gather(plane, seeds):
    found = []
    async for result in results(plane, seeds):
        found.append(result)
        if result.is_wrong:
            print(result, flush=True)
        if len(found) % 25 == 0:
            print(f"{len(found)} of {len(seeds)} clusters", flush=True)
    return found


def main():
    parser = argparse.ArgumentParser("python -m tests.oracle")
    parser.add_argument("--clusters", type=int, default=300)
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    options = parser.parse_args()
    if options.clusters < 1 or options.first < 0:
        parser.error("--clusters must be 1 or more, and --first 0 or more")
    seeds = range(options.first, options.first + options.clusters)
    with control_plane(fast_controllers=True) as plane:
        found = asyncio.run(gather(plane, seeds))
    codes = Counter(code for result in found for code in {f.code for f in result.plan.blockers})
    print("", *table(found), "", f"Clusters by blocker: {dict(codes.most_common())}", sep="\n")
    for bar, is_met in (judged := bars(found)).items():
        print(f"{bar}; {'met' if is_met else 'MISSED'}")
    return 0 if all(judged.values()) else 1


raise SystemExit(main())
