import os
import shlex
import subprocess
import sys
from collections import Counter

import pytest

from tests.mutants.plants import PLANTS
from tests.simulation.coverage import never_reached
from tests.simulation.soak import failure_report, main, run_seed
from tests.support.programs import ROOT

LEFT_TO_THE_SOAK = ("wait code", "fault a retired pool")  # Some take a thousand seeds.
CAUGHT_BY = {
    "no-look-before-resend": {"nothing twice", "order"},
    "no-etag-on-save": {
        "ends once",
        "ends or pauses",
        "nothing twice",
        "success is true",
        "no orphan",
        "nothing left over",
    },
    "prune-without-proof": {"no pod lost"},
    "no-wait-for-lost-writes": {"nothing twice", "order", "no orphan"},
    "open-nodes-that-are-going": {"never opened"},
    "wait-without-a-clock": {"ends or pauses"},
    "cluster-never-ends": {"nothing inherited"},
    "evict-before-successor": {"no downtime", "budget"},
    "downtime-unasked": {"no downtime"},
    "never-given-back": {"none released"},
    "surge-too-far": {"peak"},
    "retained-undrained": {"success is true"},
}

# Only to save time. Any change to the code can move these, and then the search goes on from 1.
TRIED_FIRST = {
    "prune-without-proof": 99,
    "no-wait-for-lost-writes": 228,
    "open-nodes-that-are-going": 64,
    "wait-without-a-clock": 84,
}


def unmet(reached, endings):
    kinds = ("Create", "Update", "Delete", "Replace", "Rollback", "Prune", "Retire")
    ends = [(kind, "Succeeded") for kind in kinds] + [
        ("Replace", "Canceled"),
        ("Replace", "Failed"),
    ]
    wanted = [(provider, *end) for provider in ("aks", "aro") for end in ends]
    wanted += [("aks", "RollingUpdate", "Succeeded"), ("aks", "Shrink", "Succeeded")]
    missed = [each for each in never_reached(reached) if not each.startswith(LEFT_TO_THE_SOAK)]
    return missed + [ending for ending in wanted if not endings[ending]]


@pytest.mark.timeout(600)
def test_200_seeds_or_more_meet_every_fault_and_request_and_break_no_promise():
    """Any change to the code moves the seeds, so it goes on until the rarest is met."""
    reached, endings = Counter(), Counter()
    for seed in range(1, 601):
        result = run_seed(seed)
        assert not result.broken, failure_report(result)
        reached += result.reached
        endings += result.endings
        if seed >= 200 and not unmet(reached, endings):
            break

    assert unmet(reached, endings) == []


@pytest.mark.timeout(600)
@pytest.mark.parametrize("plant", PLANTS)
@pytest.mark.slow
def test_a_planted_bug_is_caught_by_a_seed_that_passes_without_it(plant):
    results = (run_seed(seed, plant) for seed in (TRIED_FIRST.get(plant, 1), *range(1, 1001)))

    caught = next(result for result in results if result.broken)

    assert caught.broken[0][0] in CAUGHT_BY[plant], failure_report(caught, plant)
    assert not run_seed(caught.seed).broken


@pytest.mark.slow
def test_a_failure_prints_a_command_that_replays_it(capsys):
    assert main(["--plant", "no-look-before-resend"]) == 1
    lines = capsys.readouterr().out.splitlines()
    verdict = next(line for line in lines if line.startswith("Seed "))
    command = next(line for line in lines if line.startswith("Replay: "))

    replay = python(*shlex.split(command)[2:])

    assert replay.returncode == 1
    assert verdict in replay.stdout.splitlines()


@pytest.mark.slow
def test_a_seed_gives_the_same_run_in_any_process_and_after_any_other_seed():
    seeds = range(1, 13)
    here = [run_seed(seed).trace for seed in reversed(seeds)]
    expected = [line for trace in reversed(here) for line in trace]
    assert any("eviction" in line for line in expected)

    for hash_seed in ("1", "2"):
        arguments = ("-m", "tests.simulation", "--seeds", str(len(seeds)), "--trace")
        printed = python(*arguments, PYTHONHASHSEED=hash_seed).stdout.splitlines()
        assert printed[: len(expected)] == expected


@pytest.mark.slow
def test_a_journal_skips_the_seeds_that_have_run_and_remembers_a_failure(tmp_path, capsys):
    journal = tmp_path / "soak.jsonl"
    with PLANTS["prune-without-proof"]():
        caught = next(seed for seed in range(1, 200) if run_seed(seed).broken)
        assert main(["--first", str(caught), "--seeds", "1", "--journal", str(journal)]) == 1
    journal.write_text(journal.read_text() + '\n{"seed": ')  # As a kill leaves it.
    capsys.readouterr()

    for _ in range(2):
        assert main(["--first", str(caught), "--seeds", "2", "--journal", str(journal)]) == 1
        assert f"1 failed [{caught}]" in capsys.readouterr().out

    assert journal.read_text().count('"commit"') == 2


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
