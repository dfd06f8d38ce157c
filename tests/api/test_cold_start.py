"""What a function imports before its first answer, which is most of a cold start."""

import subprocess
import sys

import pytest

from tests.support.programs import ROOT

MOVES_PODS = {"lightkube", "shared.workloads", "shared.rollout.inventory"}


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("shared.api.app", MOVES_PODS),
        ("shared.wiring", {*MOVES_PODS, "shared.domain.fleet.rollout"}),
    ],
)
def test_each_stage_of_a_start_leaves_out_what_it_does_not_use(module, unwanted):
    program = f"import sys, {module}; print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()

    assert unwanted.intersection(loaded) == set()
