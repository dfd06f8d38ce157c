"""Runs seeds, and says how to replay each that breaks a promise."""

import argparse
import signal
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from tests.mutants.plants import PLANTS
from tests.simulation.coverage import EXPECTED, never_reached
from tests.simulation.journal import Journal
from tests.simulation.world import Result, simulate

TRACE_TAIL = 30
MOST_CPU_SECONDS = 60


def run_seed(seed, plant=None):
    with PLANTS[plant]() if plant else nullcontext():
        try:
            return simulate(seed)
        except Exception as error:
            error.add_note(f"Replay: {replay_command(seed, plant)}")
            raise


def replay_command(seed, plant=None):
    planted = f" --plant {plant}" if plant else ""
    return f".venv/bin/python -m tests.simulation --first {seed} --seeds 1 --trace{planted}"


def failure_report(result, plant=None):
    promise, detail = result.broken[0]
    end = next(n for n, line in enumerate(result.trace, 1) if "BROKEN" in line)
    lines = [line[:200] for line in result.trace[max(0, end - TRACE_TAIL) : end]]
    heading = f'Seed {result.seed} broke "{promise}": {detail}'
    return "\n".join([heading, *lines, f"Replay: {replay_command(result.seed, plant)}"])


def main(arguments=None):
    options = _parser().parse_args(arguments)
    wanted, began = range(options.first, options.first + options.seeds), time.monotonic()
    run = partial(_run_for_report, plant=options.plant, keep_trace=options.trace)
    reached, endings, ran, failed = Counter(), Counter(), 0, []
    with ExitStack() as stack:
        journal = options.journal and stack.enter_context(Journal(options.journal))
        results = map(run, seeds := [seed for seed in wanted if not (journal and seed in journal)])
        if options.processes > 1:
            pool = ProcessPoolExecutor(options.processes)
            stack.callback(pool.shutdown, cancel_futures=True)
            results = pool.map(run, seeds, chunksize=20)
        if journal:
            print(journal.summary(wanted), flush=True)
            results = chain(journal.results(wanted), map(journal.add, results))
        for ran, result in enumerate(results, 1):
            reached += result.reached
            endings += result.endings
            if options.trace:
                print(*result.trace, sep="\n")
            if result.broken:
                failed.append(result.seed)
                print(failure_report(result, options.plant), end="\n\n", flush=True)
                if options.plant:
                    break
            if ran % 1000 == 0:
                print(f"{ran} seeds so far, {len(failed)} failed", flush=True)
    _summarise(reached, endings)
    missed = never_reached(reached) if options.cover else []
    if missed:
        print(f"Never reached: {', '.join(missed)}.")
    print(f"{ran} seeds from {options.first} in {time.monotonic() - began:.0f} s: ", end="")
    print(f"{len(failed)} failed {failed}" if failed else "every promise held")
    return 1 if failed or missed else 0


def _run_for_report(seed, plant, keep_trace):
    signal.signal(signal.SIGPROF, lambda *_: sys.exit("The seed does not end."))
    signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
    try:
        result = run_seed(seed, plant)
    except (Exception, SystemExit) as error:
        if plant:
            raise  # A crash has caught nothing.
        # One seed's crash must not cost a long run the rest.
        trace = [*traceback.format_exc().splitlines(), "BROKEN"]
        result = Result(seed, [("the simulation runs", repr(error))], trace, Counter(), Counter())
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return result if keep_trace or result.broken else replace(result, trace=[])


def _summarise(reached, endings):
    print(f"{endings.total()} operations:")
    for provider, kind in sorted({key[:2] for key in endings}):
        ends = [f"{n} {key[2]}" for key, n in endings.most_common() if key[:2] == (provider, kind)]
        print(f"  {provider} {kind}: {', '.join(ends)}")
    for what in EXPECTED:
        counts = {name: count for (kind, name), count in sorted(reached.items()) if kind == what}
        print(f"{sum(counts.values())} {what}s:")
        for name, count in counts.items():
            print(f"  {name}: {count}")


def _positive(text):
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _parser():
    parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=_positive, default=200, help="how many to run")
    parser.add_argument("--first", type=_positive, default=1, help="the first seed")
    parser.add_argument("--processes", type=_positive, default=1)
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--plant", choices=PLANTS, help="plant a bug, and stop once it is caught")
    either.add_argument("--journal", type=Path, help="note each seed here, and skip those noted")
    parser.add_argument("--cover", action="store_true", help="fail if anything is never reached")
    parser.add_argument("--trace", action="store_true", help="print all that happens")
    return parser
