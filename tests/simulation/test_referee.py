"""Staged cases at the edge of what the referee accepts: one on each side of it."""

from collections import Counter
from types import SimpleNamespace as Stage

import pytest

from tests.simulation.callers import Wish
from tests.simulation.ledger import Ledger
from tests.simulation.surges import Surges

pytestmark = pytest.mark.virtual_time


def machines(count, **more):
    return Stage(machines=dict.fromkeys(range(count)), held=count, deletion_began=None, **more)


def stored(id, status, kind="Update"):
    return {
        "id": id,
        "kind": kind,
        "pool": "web",
        "status": status,
        "open": status in ("Accepted", "InProgress"),
        "controls": {"cancel": None},
    } | dict.fromkeys(("phase", "rollout", "ending", "overtakes", "follows"))


def world_with(web, **wishes):
    """One pool, and a wish for each operation, by its id."""
    pools, broken = {"web": web}, []
    world = Stage(
        seed=1,
        broken=broken,
        site=Stage(
            provider="aro",
            kubernetes=None,
            cluster=Stage(pools=pools),
            family=lambda name: list(pools),
            bounds_of=lambda name: None,
        ),
        wish_of=lambda operation: wishes[operation["id"]],
        revisions=lambda pool: [],
        outsiders=Stage(machines_added=Counter()),
        referee=Stage(require=lambda holds, promise, _: holds or broken.append(promise)),
    )
    world.ledger, world.surges = Ledger(world), Surges(world)
    world.ledger.start("web")
    return world


@pytest.mark.parametrize(
    ("state", "added", "broken"),
    [("Failed", 3, []), ("Failed", 4, ["peak"]), ("Succeeded", 1, []), ("Succeeded", 2, ["peak"])],
)
async def test_a_peak_counts_from_the_size_that_a_failed_increase_has_left(state, added, broken):
    world = world_with(machines(3, wanted=5, state=state), move=Wish("replace", max_surge=1))
    world.ledger.record([stored("move", "InProgress", "Replace")])

    world.surges.before_write("webr2")
    world.site.cluster.pools["webr2"] = machines(added)
    world.surges.after_write("webr2", Stage(json=dict))

    assert world.broken == broken


@pytest.mark.parametrize(
    ("count", "ends_the_first", "may_be"), [(5, True, True), (4, True, False), (5, False, False)]
)
async def test_a_count_may_be_an_increase_over_one_that_it_has_ended(count, ends_the_first, may_be):
    wishes = {"first": Wish("scale", count=4), "second": Wish("scale", count=count)}
    ledger = world_with(machines(3, wanted=3), **wishes).ledger
    ended, second = stored("first", "Canceled"), stored("second", "Accepted")
    ledger.record([stored("first", "Accepted")])

    for commit in [[ended, second]] if ends_the_first else [[ended], [second]]:
        ledger.record(commit)

    assert ledger[second].may_be_an_increase == may_be
