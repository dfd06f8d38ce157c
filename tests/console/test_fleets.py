"""What the pages of fleet rollouts and of advice say and send. No browser is needed."""

import pytest

from shared.domain.callers import Grant
from tests.support.client import eventually
from tests.support.fleets import WEB, Rollout
from tools.console.readings import Reading
from tools.local import host

TAGGING = {"select": WEB, "change": {"properties": {"tags": {"new": "yes"}}}}
ONE_FIRST = [{"name": "first", "size": 1}, {"name": "rest"}]


@pytest.fixture(autouse=True)
def nothing_is_kept(monkeypatch):
    monkeypatch.setattr(Reading, "is_due", lambda reading, _: reading.asking is None)


@pytest.fixture
def clusters(world):
    made = [world.add_aks(name) for name in "abc"]
    for pools in made:
        pools.add_existing("web")
    return made


async def once_it_stands(visitor, page, *standings):
    async def renewed():
        return (fresh := await visitor.renew(page)).standing in standings and fresh

    return await eventually(renewed)


async def test_a_blocked_plan_cannot_start_and_can_be_deleted(visitor, world, clusters):
    form = await visitor.open("/plan?pool=web")
    page = await visitor.press(form, "Make the plan", new_name="big", new_vm_size="Standard_Z9")

    page = await once_it_stands(visitor, page, "Blocked")

    assert "Start…" not in page.controls
    assert "Blocked" in (await visitor.open("/fleetRollouts")).text("fleets")
    path = f"/fleetRollouts/{page.url.name}"
    assert "is Blocked" in (await visitor.open(f"{path}/start")).text("refusal")
    assert (await visitor.press(page, "Plan again…")).find("new_vm_size").value == "Standard_Z9"
    await visitor.press(page, "Delete the plan")
    assert (await world.client.get(path)).status == 404

    accepting = await visitor.open("/plan?pool=web&new_name=x&new_accept=SizeUnavailable")
    page = await visitor.press(accepting, "Make the plan", new_vm_size="Standard_Z9")
    assert '"accept": ["SizeUnavailable"]' in page.text("request")


async def test_the_form_is_refused_at_once_in_its_own_words(visitor, world, clusters):
    await Rollout(world.client, "taken").start(TAGGING | {"waves": ONE_FIRST})
    form = await visitor.open("/plan?pool=web")

    for typed, words in (
        ({"new_name": "taken"}, "already is a fleet rollout taken"),
        ({"new_name": "free", "new_first": "0"}, "“Pools in the first wave” must be"),
    ):
        page = await visitor.press(form, "Make the plan", new_version="1.34", **typed)
        assert words in page.text("refusal")
        assert page.find("new_version").value == "1.34"


async def test_the_named_clusters_go_first(visitor, clusters):
    form = await visitor.open("/plan?pool=web&new_name=x&new_first_clusters=c,+b*")

    page = await visitor.press(form, "Make the plan", new_other='tags={"a": "b"}')

    assert [name in page.text("wave-1") for name in ("a/web", "b/web", "c/web")] == [0, 1, 1]


async def test_going_past_a_failure_asks_and_targets_are_skipped_and_retried(
    visitor, world, clusters
):
    clusters[0].cluster.fail_next("web", "QuotaExceeded", "No room.")
    fleet = await Rollout(world.client, "tags").start(TAGGING | {"waves": ONE_FIRST})
    await fleet.waits_for("Failure")

    page = await visitor.press(await visitor.open(fleet.path), "Skip c/web")
    assert "Resume" not in page.controls
    question = await visitor.press(page, "Go on without them…")
    assert question.text("pools") == "a/web ✕ StaysFailed"

    await fleet.order("pause")
    await visitor.press(page, "Retry a/web")
    await fleet.waits_for("Paused")
    assert "Paused by local" in (await visitor.renew(page)).text("troubled")

    await fleet.order("cancel")
    await visitor.press(await once_it_stands(visitor, page, "Canceled"), "Retry the canceled")
    await fleet.ends()
    assert await fleet.states() == ["Succeeded", "Succeeded", "Skipped"]


async def test_a_rollback_names_only_what_has_changed_and_is_held_to_that(visitor, world, clusters):
    clusters[1].cluster.edit_pool("web", tags={"new": "yes"})
    clusters[2].cluster.fail_next("web", "QuotaExceeded", "No room.")
    fleet = await Rollout(world.client, "tags").start(TAGGING | {"waves": ONE_FIRST})
    await fleet.waits_for("Failure")

    question = await visitor.press(await visitor.open(fleet.path), "Roll back…")

    assert "a/web ↩ Undone" in question.text("pools")
    assert "b/web" not in question.text("pools")
    await fleet.order("skip")
    await fleet.ends()
    again = await visitor.press(question, "Roll back")
    assert "PlanOutdated" in again.text("refusal")
    await visitor.press(again, "Roll back")
    await fleet.ends("Canceled")
    assert (await fleet.states())[0] == "RolledBack"


async def test_an_operator_of_some_targets_is_told_of_the_others(
    visitor, world, clusters, monkeypatch
):
    fleet = await Rollout(world.client, "tags").start(TAGGING | {"waves": ONE_FIRST})
    await fleet.ends()
    monkeypatch.setattr(host, "EVERYTHING", (Grant("Operator", clusters[0].cluster.id),))

    page = await visitor.open(fleet.path)

    assert page.find("hidden")
    assert "Reader" not in page.text()
    assert "Roll back…" not in page.controls


async def test_advice_becomes_a_plan_for_just_its_pools(visitor, world):
    for name, size in (("a", "Standard_D4s_v3"), ("b", "Standard_D4s_v5")):
        world.add_aks(name).add_existing("web", vmSize=size)
    page = await visitor.open("/advice")

    async def is_complete():
        return not (fresh := await visitor.renew(page)).find("reading") and fresh

    page = await eventually(is_complete)
    assert "SizeRetiring" in page.text()
    assert "data-live" not in page.find("main").attributes

    form = await visitor.press(page, "Plan this for 1 pool…")
    plan = await visitor.press(form, "Make the plan", new_name="newer")

    (target,) = (await Rollout(world.client, plan.url.name).targets()).values()
    assert target["id"].endswith("/a/agentPools/web")
    assert "Standard_D4s_v3" not in plan.text("request")
    assert "vmSize" in plan.text("request")
