"""Every procedure, in each of its phases, meets every interruption, and ends at its posture.

An interruption comes while a worker is in the middle of a step, and where a phase has work to do,
once some of it is done. Providers, and fixed and autoscaled pools, are spread over the cells.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace

import pytest

from tests.support.client import TERMINAL, UNDRAINED
from tests.support.shop import TIER, open_racing_shop
from tests.support.timing import HOUR, MINUTE
from tools.simulator.kubernetes.manifests import deployment

pytestmark = pytest.mark.virtual_time

KEEP = {"retainSeconds": None}
SIZE, BOUNDS = 2, (1, 3)
RAISED_SIZE, RAISED_BOUNDS = 4, (4, 6)


@dataclass(frozen=True)
class Posture:
    """What the backend and the Nodes should show. No other pool of `web`'s may be left."""

    serving: tuple[str, ...] = ()
    retained: tuple[str, ...] = ()
    size: int = SIZE  # Of each serving pool.
    bounds: tuple[int, int] = BOUNDS  # If the pool autoscales.
    pods_stay: bool = False  # Wherever they had got to: nothing brings them to the serving pool.
    is_released: bool = False

    @property
    def states(self):
        return dict.fromkeys(self.serving, "Active") | dict.fromkeys(self.retained, "Retained")


WEB = Posture(("web",))
WEBR2 = Posture(("webr2",))
REPLACED = Posture(("webr2",), ("web",))
ROLLED_BACK = Posture(("web",), ("webr2",))
LEFT_ON_WEB = replace(ROLLED_BACK, pods_stay=True)
LEFT_ON_WEBR2 = replace(REPLACED, pods_stay=True)
SHRUNK = replace(WEB, size=1)
RETIRED = Posture((), ("web",), pods_stay=True)
REOPENED = replace(WEB, pods_stay=True)
DELETED = Posture()


# The procedures. Each prepares the shop, and gives the request that starts it.


async def replacement(shop):
    return lambda: shop.replace(**KEEP)


async def keep_name(shop):
    return lambda: shop.replace(keepName=True, **KEEP)


async def rollback(shop):
    await (await shop.replace(**KEEP)).succeeds()
    return lambda: shop.pools.post("web", "rollback")


async def rolling_update(shop):
    return lambda: shop.post("rollingUpdate", force=True)


async def shrink(shop):
    return lambda: shop.post("shrink", count=1)


async def retirement(shop):
    await shop.add_pool("spare", 2)
    return lambda: shop.post("retire", KEEP)


async def prune(shop):
    await (await shop.replace(**KEEP)).succeeds()
    shop.kube.nodes.place(deployment("stray", 2, node_selector=TIER), shop.machines())
    return lambda: shop.pools.post("web", "prune")


ONLY_ON_AKS = (rolling_update, shrink)


@dataclass(frozen=True)
class Row:
    """A phase of a procedure, and where each kind of interruption leaves the pool.

    Each is the ways in which the procedure may end, as its status and the posture. There are two
    where the step that is under way may finish first.
    """

    procedure: Callable
    phase: str
    done: Posture
    canceled: list
    dropped: list  # By a DELETE that is refused. A release leaves the same pools, all open.
    rolled_back: list
    second_move: bool = False


def rows(procedure, phases, done, canceled, dropped=None, rolled_back=None, **options):
    """Unless stated, a drop and a rollback end as a cancel does."""
    endings = canceled, dropped or canceled, rolled_back or canceled
    return [Row(procedure, phase, done, *endings, **options) for phase in phases.split()]


def stopped(posture):
    return [("Canceled", posture)]


def finished(posture):
    return [("Succeeded", posture)]


def either(posture):
    return stopped(posture) + finished(posture)


MOVE = "Provisioning AwaitingNodes Draining"
ROWS = [
    *rows(replacement, "Preflight", REPLACED, stopped(WEB)),
    *rows(replacement, MOVE, REPLACED, stopped(WEB), dropped=stopped(LEFT_ON_WEB)),
    *rows(
        replacement,
        "Finishing",
        REPLACED,
        canceled=stopped(WEB) + finished(REPLACED),
        dropped=stopped(LEFT_ON_WEB) + finished(REPLACED),
        rolled_back=stopped(WEB) + finished(ROLLED_BACK),
    ),
    *rows(keep_name, "Preflight", WEB, stopped(WEB)),
    *rows(keep_name, MOVE, WEB, stopped(WEB), dropped=stopped(LEFT_ON_WEB)),
    *rows(
        keep_name,
        "Finishing",
        WEB,
        canceled=stopped(WEB) + stopped(WEBR2),
        dropped=stopped(LEFT_ON_WEB) + stopped(WEBR2),
    ),
    *rows(keep_name, "Removing", WEB, stopped(WEBR2)),
    *rows(keep_name, "Draining", WEB, stopped(WEBR2), stopped(LEFT_ON_WEBR2), second_move=True),
    *rows(rollback, "Preflight", ROLLED_BACK, stopped(REPLACED), None, finished(ROLLED_BACK)),
    *rows(
        rollback,
        "AwaitingNodes Draining",
        ROLLED_BACK,
        canceled=stopped(REPLACED),
        dropped=stopped(LEFT_ON_WEBR2),
        rolled_back=finished(ROLLED_BACK),
    ),
    *rows(
        rollback,
        "Finishing",
        ROLLED_BACK,
        canceled=stopped(REPLACED) + finished(ROLLED_BACK),
        dropped=stopped(LEFT_ON_WEBR2) + finished(ROLLED_BACK),
        rolled_back=finished(ROLLED_BACK),
    ),
    *rows(rolling_update, f"Preflight {MOVE} Removing", WEB, stopped(WEB)),
    *rows(rolling_update, "Finishing", WEB, either(WEB)),
    *rows(shrink, "Preflight Draining", SHRUNK, stopped(WEB)),
    *rows(shrink, "Removing Finishing", SHRUNK, finished(SHRUNK), dropped=either(SHRUNK)),
    *rows(retirement, "Preflight Draining", RETIRED, stopped(REOPENED)),
    *rows(
        retirement,
        "Finishing",
        RETIRED,
        canceled=stopped(REOPENED) + finished(RETIRED),
        rolled_back=either(REOPENED),
    ),
    *rows(
        prune,
        "Preflight Draining",
        WEBR2,
        canceled=stopped(REPLACED),
        dropped=stopped(REPLACED) + either(WEBR2),  # A failed DELETE schedules the prune again.
        rolled_back=stopped(ROLLED_BACK),
    ),
    *rows(prune, "Removing", WEBR2, finished(WEBR2), dropped=either(WEBR2)),
]


@dataclass(frozen=True)
class Cell:
    row: Row
    interruption: Callable
    provider: str
    autoscales: bool

    def __str__(self):
        phase = f"second{self.row.phase}" if self.row.second_move else self.row.phase
        names = self.row.procedure.__name__, phase, self.interruption.__name__, self.provider
        return "-".join([*names, "autoscaled" if self.autoscales else "fixed"])


# The interruptions. Each acts, and gives the ways in which the procedure may now end.


async def cancel(shop, cell, operation):
    is_too_late = any(status == "Succeeded" for status, _ in cell.row.canceled)
    is_too_late |= cell.row.phase == "Removing"
    status = (await operation.order("cancel")).status
    assert status == 200 or (status == 409 and is_too_late)
    return cell.row.canceled if status == 200 else finished(cell.row.done)


async def crash(shop, cell, operation):
    for worker in list(shop.world.deployment.instances):
        shop.world.deployment.crash(worker)
    return finished(cell.row.done)


async def delete(shop, cell, operation):
    shop.pools.add_existing("haven", 1, **shop.labelled())
    assert (await shop.pools.delete("web")).status == 202
    return either(DELETED)


async def refused_delete(shop, cell, operation):
    shop.refuse_deletes()
    deletion = await shop.pools.delete("web", headers=UNDRAINED)
    assert deletion.status == 202

    def relent(bodies):
        if any(body.get("kind") == "Delete" and body["status"] in TERMINAL for body in bodies):
            shop.world.simulator.clear_faults()

    shop.world.deployment.database.listeners.append(relent)
    return cell.row.dropped


async def release(shop, cell, operation):
    assert (await shop.pools.post("web", "release")).status == 202
    return [
        (
            status,
            Posture(was.serving + was.retained, (), was.size, pods_stay=True, is_released=True),
        )
        for status, was in cell.row.dropped
    ]


async def increase(shop, cell, operation):
    count = {shop.pools.size_field: RAISED_SIZE}
    properties = shop.autoscaling(*RAISED_BOUNDS) if cell.autoscales else count
    reply = await shop.pools.patch("web", **properties)
    if cell.row.procedure is retirement:
        assert reply.status == 409
        return finished(RETIRED)
    assert reply.url
    raised = replace(cell.row.done, size=RAISED_SIZE, bounds=RAISED_BOUNDS)
    if cell.row.procedure is shrink:
        return either(raised) if cell.row.phase in ("Removing", "Finishing") else stopped(raised)
    return finished(raised)


async def roll_back(shop, cell, operation):
    status = (await shop.pools.post("web", "rollback")).status
    assert status == 202 or (status == 409 and cell.row.phase == "Removing")
    return cell.row.rolled_back if status == 202 else finished(cell.row.done)


INTERRUPTIONS = [cancel, crash, delete, refused_delete, release, increase, roll_back]
POOLS = [("aks", True), ("aro", False), ("aks", False), ("aro", True)]


def cells():
    for down, row in enumerate(ROWS):
        pools = [pool for pool in POOLS if pool[0] == "aks" or row.procedure not in ONLY_ON_AKS]
        for across, interruption in enumerate(INTERRUPTIONS):
            yield Cell(row, interruption, *pools[(down + across) % len(pools)])


@pytest.mark.parametrize("cell", list(cells()), ids=str)
async def test_it_ends_at_the_posture(world, small_kube, cell):
    shop = await open_racing_shop(world, small_kube, cell.provider)
    if cell.autoscales:
        shop.autoscale(*BOUNDS)
    original, fields = shop.cluster.pools["web"], fields_of(shop.cluster.pools["web"])
    start = await cell.row.procedure(shop)

    async with shop.kube.watch() as seen:
        operation = await caught_in(shop, cell.row, start, seen)
        endings = await cell.interruption(shop, cell, operation)
        shop.kube.nodes.down = False
        await shop.all_ended()
        await asyncio.sleep(MINUTE)  # For whatever is still on its way.
        operations = await shop.all_ended()

    own = await operation.operation()
    posture = await assert_ends_at_posture(shop, cell, operations, own, endings, seen)
    if posture in (WEB, REOPENED, ROLLED_BACK) and shop.cluster.pools["web"] is original:
        assert fields_of(original) == fields


def fields_of(pool):
    return {key: value for key, value in pool.fields.items() if value}


async def caught_in(shop, row, start, seen):
    """The operation, with its worker frozen in the phase for a second."""
    world, pools = shop.world, shop.cluster.pools
    earlier = {each["id"] for each in world.deployment.operations()}

    def is_time():
        own = [each for each in world.deployment.operations() if each["id"] not in earlier]
        if not own or own[0]["phase"] != row.phase:
            return False
        if row.second_move and shop.cluster.created != ["webr2", "web"]:
            return False
        if row.phase == "Provisioning":
            return any(pool.working for pool in pools.values())
        if row.phase == "Removing":
            taken = [call for call in world.simulator.writes() if call.status in (200, 202, 204)]
            return any(c.method == "DELETE" or c.path.endswith("deleteMachines") for c in taken)
        if row.phase == "Draining":
            evicted = len(seen.removed("web") + seen.removed("stray"))
            return evicted > (SIZE if row.second_move else 0)
        return True

    # A preflight that meets no obstacle may be over before anyone can see it.
    shop.kube.nodes.down = row.phase == "Preflight"
    stalled = world.stall(is_time, 1)
    operation = await start()
    await asyncio.wait([stalled], timeout=HOUR / 4)
    shown = await operation.operation()
    assert (stalled.done(), shown["phase"]) == (True, row.phase), shown
    return operation


async def assert_ends_at_posture(shop, cell, operations, own, endings, seen):
    for each in reversed(operations):  # Shown on a failure.
        print(each["kind"], *(f"{e['time']} {e['message']}" for e in each["events"]), sep="\n  ")
    left = [(each["kind"], each["status"]) for each in operations if each["status"] not in TERMINAL]
    assert left in ([], [("Prune", "Scheduled")])
    failed = {each["kind"]: each["error"] for each in operations if each["status"] == "Failed"}
    if cell.interruption is refused_delete:
        assert failed.pop("Delete")
    if cell.interruption is roll_back and cell.row.procedure is keep_name and "Rollback" in failed:
        assert "web" not in shop.cluster.pools
        assert failed.pop("Rollback")["code"] == "RevisionGone"
    assert failed == {}

    pools = set(shop.backend_pools()) - {"spare", "haven"}
    is_whole = cell.interruption not in (delete, release)
    states = await shop.states() if is_whole else dict.fromkeys(pools, "Active")
    allowed = [(status, posture.states) for status, posture in endings]
    assert (own["status"], states) in allowed
    _, posture = endings[allowed.index((own["status"], states))]
    assert pools == set(posture.states)
    assert posture.retained or not left
    assert seen.lost_with_node == []
    assert seen.fewest_ready("web") >= 1
    if posture is DELETED:
        assert (await shop.pools.get("web")).status == 404
        return posture

    for pool in posture.serving:
        bounds = posture.bounds if cell.autoscales else None
        found = len(shop.machines(pool)), shop.bounds(pool), await shop.marks(pool)
        assert found == (posture.size, bounds, set()), f"{pool} serves"
        is_marked = "poolwright" in str(shop.cluster.pool_body(pool))
        assert is_marked == (pool != "web" and not posture.is_released), f"{pool}'s mark"
    for pool in posture.retained:
        is_cordoned = all(node["spec"].get("unschedulable") for node in await shop.nodes_of(pool))
        # With no etag, an autoscaler can be stopped safely only on an empty pool.
        is_held = cell.provider == "aro" and cell.autoscales and pool in await shop.pools_running()
        bounds = (len(shop.machines(pool)), posture.bounds[1]) if is_held else None
        assert is_cordoned, f"{pool} is retained"
        assert shop.bounds(pool) in (bounds, None), f"{pool} is retained"

    if posture.is_released:
        assert set(await shop.pools.names()) - {"system", "spare"} == pools
    assert len(await shop.kube.until_ready("web")) == 2
    assert posture.pods_stay or await shop.pools_running() == set(posture.serving)
    return posture
