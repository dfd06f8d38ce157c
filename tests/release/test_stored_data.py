"""What a release stored opens, whole, in this one. What a later release stored is left alone."""

import asyncio
import json
import shutil
import sqlite3
from contextlib import AsyncExitStack, closing
from datetime import datetime
from pathlib import Path

import pytest

from shared.domain.documents import SCHEMA_VERSION, Document
from shared.domain.migrations import MOVED_IN_FORMAT_2, MOVED_IN_FORMAT_3
from shared.domain.pool.edits import value_at, with_values, without
from shared.workloads.objects import MACHINE_TYPE
from tests.gates.endpoints import Endpoints
from tests.release import mid_write
from tests.release.backends import NOTIFY, restore, with_app
from tests.release.stored_words import KINDS, stored_words
from tests.support.client import eventually
from tests.support.process import launched
from tests.support.shop import BIGGER, TIER, Shop
from tests.support.timing import HOUR, MINUTE
from tools.local.host import DATABASE

FORMATS = [Path(__file__).with_name(f"format_{n}") for n in (1, 2, 3)]
FORMAT_1 = FORMATS[0]
each_format = pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
# What format 3 keeps on the pool's record, or works out from it.
HANDED_OVER = [
    tuple(place.split("."))
    for place in (
        *("attempts", "rollout.increase", "rollout.rolling.size", "rollout.edits"),
        *("rollout.autoscaler.count", "rollout.move.expectedNodes", "rollout.isOver"),
    )
]
OLD_FIT = ("rollout", "drain", "fitsUntil")  # It knew nothing of successors, so it is judged again.
REPLACED = ("preflight", "provisioning", "awaiting", "draining", "removing", "scheduled", "soaking")

MID_WRITE = sorted(Path(__file__).with_name("format_2_mid_write").glob("*.json"))
SCALING, RAISED = (mid_write.SIZE, mid_write.BOUNDS), (mid_write.RAISED, None)
REPLACES = "web/freeze", {"Replace": "Succeeded"}, {"webr2": SCALING}
BOTH = {"web": SCALING, "webr2": SCALING}
GROWS = "/increase", {"Replace": "Succeeded", "Update": "Succeeded"}, {"webr2": RAISED}
MID_WRITE_ENDS = {  # The write's slot, how each operation ends, and each pool's size and bounds.
    "freeze": REPLACES,
    "lost_freeze": REPLACES,
    "released_freeze": ("web/freeze", {"Release": "Succeeded"}, BOTH),
    "released_lost_freeze": ("web/freeze", {"Replace": "Canceled", "Release": "Succeeded"}, BOTH),
    "thaw": ("/thaw", {"Replace": "Canceled"}, {"web": SCALING}),
    "retirement_thaw": ("/thaw", {"Retire": "Canceled"}, {"web": SCALING, "spare": (1, None)}),
    "replacement_increase": GROWS,
    "lost_increase": GROWS,
    "rolling_increase": (
        "/increase",
        {"RollingUpdate": "Succeeded", "Update": "Succeeded"},
        {"web": RAISED},
    ),
    "shrink_increase": (
        "/increase",
        {"Shrink": "Canceled", "Update": "Succeeded"},
        {"web": RAISED},
    ),
}


def documents(folder=FORMAT_1):
    return [json.loads(line) for line in (folder / "documents.jsonl").read_text().splitlines()]


def released_words(folder=FORMAT_1):
    return set((folder / "words.txt").read_text().splitlines())


def values(place, folder=FORMAT_1):
    """What the documents hold at a place such as `operation.goal.do`, where it is not empty."""
    kind, *path = place.split(".")
    found = (
        value_at(stored, tuple(path)) for stored in documents(folder) if stored["type"] == kind
    )
    return [value for value in found if value]


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def moved(stored, places):
    """The document with its members where a later format keeps them."""
    for old, new in places.items():
        value = value_at(stored, old := tuple(old.split(".")))
        stored = without(stored, [old])
        stored = stored if value is None else with_values(stored, [(tuple(new.split(".")), value)])
    return stored


@each_format
def test_every_kind_of_document_opens_and_loses_nothing(folder):
    kinds = {kind.TYPE: kind for kind in KINDS}

    for stored in documents(folder):
        opened = kinds[stored["type"]].load(stored, "etag").stored()
        kept = without(stored, [("schemaVersion",)])
        if stored["type"] == "operation" and stored["schemaVersion"] < 3:
            kept = moved(kept, MOVED_IN_FORMAT_2) if folder is FORMAT_1 else kept
            kept = without_handed_over(moved(kept, MOVED_IN_FORMAT_3), opened)
        # It only settled a race that `approve` does not have, and no fixture has it set.
        assert not kept.get("controls", {}).pop("keepsCanaryPause", False)
        for revision in kept.get("revisions", ()) if stored["type"] == "pool" else ():
            if revision.pop("removalSentAt", None):
                assert opened["attempts"][revision["name"]]["do"] == "remove"
        assert holds(opened, kept), stored


def without_handed_over(operation, opened):
    handover = opened["handover"] or {"attempts": {}, "size": None}
    if not operation["endTime"]:
        for attempt in operation["attempts"].values():
            assert any(holds(each, attempt) for each in handover["attempts"].values())
        assert handover["size"] == value_at(operation, ("rollout", "increase", "size"))
    assert value_at(opened, OLD_FIT) is None
    operation = without(operation, [*HANDED_OVER, OLD_FIT])
    emptied = [("rollout", part) for part in ("autoscaler", "rolling", "shrink")]
    return without(operation, [path for path in emptied if not value_at(operation, path)])


def test_every_kind_of_document_is_listed():
    def below(base):
        return {each for kind in base.__subclasses__() for each in (kind, *below(kind))}

    ours = (kind for kind in below(Document) if kind.__module__.startswith("shared."))
    assert {kind for kind in ours if "TYPE" in vars(kind)} == set(KINDS)


def test_the_latest_fixtures_have_every_kind_of_document():
    assert {stored["type"] for stored in documents(FORMATS[-1])} == {kind.TYPE for kind in KINDS}
    assert len(FORMATS) == SCHEMA_VERSION


@each_format
def test_every_fixed_word_of_the_format_is_still_known(folder):
    words = released_words(folder)
    for old, new in MOVED_IN_FORMAT_3.items():
        words = {word.replace(f"operation.{old}", f"operation.{new}") for word in words}

    assert words - stored_words() == set()


@each_format
@pytest.mark.parametrize("member", ["kind", "goal.do", "phase", "status"])
def test_the_fixtures_have_an_operation_of_each_sort_in_their_format(member, folder):
    place = f"operation.{member}"

    shown = {f"{place}={value}" for value in values(place, folder)}

    assert shown == {word for word in released_words(folder) if word.startswith(f"{place}=")}


@pytest.mark.parametrize(
    "place",
    [
        "operation.error.details",
        "operation.goal.arguments",
        "operation.goal.ignoreBudgets",
        "operation.orders.cancel",
        "operation.rollout.drain.soakUntil",
        "operation.rollout.increase",
        "operation.rollout.rolling",
        "operation.rollout.settings.window",
        "operation.rollout.undo",
        "pool.kept",
    ],
)
def test_the_fixtures_fill_the_parts_that_are_mostly_empty(place):
    assert values(place)


@each_format
async def test_a_database_with_operations_in_every_phase_opens_and_they_finish(world, folder):
    backends = json.loads((folder / "backends.json").read_text())
    await world.stop()
    shutil.rmtree(world.data)
    shutil.copytree(folder, world.data)
    world.skip(seconds=(datetime.fromisoformat(backends["time"]) - world.clock()).total_seconds())
    bank, clusters = world.add_aro("bank"), {}
    bank.add_existing("workers", 2)

    async def all_have_ended():
        operations = (await world.client.get("/operations")).body["value"]
        for paused in (operation for operation in operations if operation["paused"]):
            await world.client.send("POST", f"{paused['id']}/resume")
        if not (await world.client.get("/operations?open=true")).body["value"]:  # Now the prunes.
            world.skip(hours=1)
        for fleet in (fleets := (await world.client.get("/fleetRollouts")).body["value"]):
            await world.client.send("POST", f"{fleet['id']}/approve")
        return all("endTime" in each for each in operations + fleets) and operations

    async with AsyncExitStack() as stack:
        for name, pools in backends["aks"].items():
            # A pool that was caught on its way out had been emptied, and is not deleted otherwise.
            where = TIER | {MACHINE_TYPE: BIGGER} if name == "removing" else TIER
            kubernetes = await stack.enter_async_context(with_app(where))
            clusters[name] = world.add_aks(name, nodes=kubernetes)
            restore(cluster := clusters[name].cluster, pools)
            cluster.uid = backends.get("uids", {}).get(name, cluster.uid)
        endpoints = await stack.enter_async_context(Endpoints(world.clock).serve())
        await world.start(endpoints=endpoints.setting, notify=NOTIFY)
        operations = await eventually(all_have_ended, 120)
        await world.stop()

    ended = {operation["name"]: operation["status"] for operation in operations}
    expected = {
        stored["id"]: "Canceled"
        if stored.get("controls", stored.get("orders"))["cancel"]
        else "Succeeded"
        for stored in documents(folder)
        if stored["type"] == "operation" and not stored["endTime"]
    }
    assert {id: ended[id] for id in expected} == expected
    assert (bank.backend_size("workers"), clusters["applying"].backend_size("web")) == (3, 4)
    left = {
        name: [pool.fields for pool in pools.cluster.pools.values() if pool.name != "system"]
        for name, pools in clusters.items()
    }
    for name in REPLACED:
        assert [pool["vmSize"] for pool in left[name]] == [BIGGER], name
    assert [(p["orchestratorVersion"], p["count"]) for p in left["queued"]] == [("1.34.2", 1)]
    assert [(pool["vmSize"] == BIGGER, pool["count"]) for pool in left["undoing"]] == [(False, 3)]
    assert [pool.get("tags") or {} for pool in left["releasing"]] == [{}, {}]
    assert left["deleting"] == []
    if folder is not FORMAT_1:
        assert [pool["count"] for pool in left["shrinking"] + left["retiring"]] == [1, 1]
        assert [pool["vmSize"] for pool in left["gated"]] == [BIGGER]
        assert [pool["tags"] for pool in left["fleet"]] == [{"by": "fleet"}] * 3
        assert endpoints.asked["bus"]
    if folder is FORMATS[2]:
        assert [len(clusters["stopping"].cluster.pools[p].machines) for p in ("web", "spare")] == [
            0,
            1,
        ]
        assert [(pool["vmSize"], pool["count"]) for pool in left["surging"]] == [(BIGGER, 2)]
        assert list(clusters["beside"].cluster.pools) == ["system", "spare"]


@pytest.mark.virtual_time
@pytest.mark.parametrize("file", MID_WRITE, ids=lambda file: file.stem)
async def test_an_operation_caught_with_a_write_on_its_way_opens_and_finishes(
    world, small_kube, file
):
    provider, _, scene = file.stem.partition("_")
    slot, statuses, left = MID_WRITE_ENDS[scene]
    saved = json.loads(file.read_text())
    caught = [stored for stored in saved["documents"] if stored.get("open")]
    assert any(slot in stored["attempts"] for stored in caught)
    shop = await Shop.open(world, small_kube, provider)
    await world.stop()
    await mid_write.restore(shop, saved)

    async def those_caught():
        listed = (await world.client.get("/operations")).body["value"]
        return [each for each in listed if each["name"] in {stored["id"] for stored in caught}]

    async def all_have_ended():
        for paused in (each for each in await those_caught() if each["paused"]):
            await world.client.send("POST", f"{paused['id']}/resume")
        return all("endTime" in each for each in await those_caught())

    await world.start()
    await asyncio.sleep(5 * MINUTE)  # Its first steps find the write still on its way.
    shop.cluster.release()
    await eventually(all_have_ended, HOUR)
    await world.start(poll_seconds=60)
    await asyncio.sleep(2 * HOUR)  # For the prune.

    assert {each["kind"]: each["status"] for each in await those_caught()} == statuses
    assert (await world.client.get("/operations?open=true")).body["value"] == []
    pools = {name: shop.cluster.pools[name] for name in shop.backend_pools()}
    assert {name: (len(pool.machines), shop.bounds(name)) for name, pool in pools.items()} == left
    for name, pool in pools.items():  # Only a revision under another name keeps our mark.
        is_marked = "poolwright" in json.dumps(pool.fields)
        assert is_marked == (name == "webr2" and "Release" not in statuses), pool.fields
    assert await shop.marked_nodes() == []
    assert not any(node["spec"].get("taints") for node in await small_kube.list_nodes())
    await small_kube.until_ready("web")


async def test_a_database_from_a_later_release_is_refused_and_left_as_it_is(tmp_path):
    file = tmp_path / DATABASE
    shutil.copy(FORMAT_1 / DATABASE, file)
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 99")
    before = file.read_bytes()

    async with launched("serve", "--port", 0, "--data", tmp_path) as host:
        assert await host.exit_status() == 1

    assert "has format 99" in host.lines[-1]
    assert file.read_bytes() == before


@pytest.mark.parametrize("kind", ["pool", "cluster"])
async def test_a_document_from_a_later_release_is_refused_and_left_as_it_is(world, aks, kind):
    await (await aks.create("web")).succeeds()
    with closing(
        sqlite3.connect(world.data / DATABASE, isolation_level=None, timeout=30)
    ) as database:
        await world.stop()
        newer = f"json_set(body, '$.schemaVersion', {SCHEMA_VERSION + 1})"
        database.execute(f"UPDATE documents SET body = {newer} WHERE type = ?", (kind,))
        select = "SELECT version, body FROM documents WHERE type = ?"
        before = database.execute(select, (kind,)).fetchall()
        await world.start()

        reply = await aks.scale("web", 5)

        assert (reply.status, reply.error["code"]) == (409, "NewerFormat")
        assert "Run the release that wrote it" in reply.error["message"]
        assert database.execute(select, (kind,)).fetchall() == before
