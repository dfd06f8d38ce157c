import asyncio
import re

import pytest
from playwright.async_api import expect

from shared.domain.callers import Grant
from tests.console.conftest import console_for
from tests.gates.endpoints import Endpoints, metric, vector
from tests.support.client import eventually
from tests.support.fleets import Rollout
from tests.support.shop import BIGGER, Shop
from tools.console import page as pages
from tools.local import host

MARKUP = "<img src=x onerror=alert(1)></td>"


async def path_of(reply):
    return (await reply.operation())["id"]


async def test_a_gate_is_charted_and_its_message_stays_text(world, small_shop, console, screen):
    async with Endpoints(world.clock).serve() as endpoints:
        await world.start(endpoints=endpoints.setting)
        values = iter([0.002, 0.004, 0.003, 0.006, 0.005, 0.02])
        endpoints.answers["metrics"] = lambda asked: vector(next(values, 0.03))
        endpoints.answers["checks"] = 200, {"message": MARKUP}
        gates = [metric(intervalSeconds=0.2), {"name": "smoke", "webhook": {"endpoint": "checks"}}]
        rollout = await small_shop.replace(gates=gates, onFailure="pause", batchSoakSeconds=60)

        await screen.open(console, await path_of(rollout))

        await screen.stands("Paused")
        await screen.shows("max 0.01", "#gate-errors svg")
        await screen.shows(MARKUP, "#gate-smoke")
        await expect(screen.page.locator("main img")).to_have_count(0)
        bound = float(await screen.page.get_attribute("#gate-errors .bound", "y1"))
        for state, is_above in (("Passing", False), ("Failing", True)):
            marks = await screen.page.locator(f"#gate-errors path.{state}").all()
            heights = [await mark.evaluate("each => each.getBBox().y + 3") for mark in marks]
            assert {height < bound for height in heights} == {is_above}
        await screen.audit("gates")


async def test_a_rollout_is_canceled_by_keyboard_alone(small_shop, console, screen):
    rollout = await small_shop.pause_at_canary()
    await screen.open(console)

    for name in ("Replace of shop/web", "Cancel…", "Cancel the Replace"):
        assert (await rollout.operation())["paused"]
        await screen.tab_to(name)
        async with screen.page.expect_navigation():
            await screen.page.keyboard.press("Enter")

    await screen.stands("Canceled")
    await small_shop.assert_only("web")


async def test_a_reader_sees_actions_disabled_and_why(small_shop, console, screen, monkeypatch):
    rollout = await small_shop.pause_at_canary()
    monkeypatch.setattr(host, "EVERYTHING", (Grant("Reader", ""), Grant("Operator", "/other")))

    for path, names in (
        (await path_of(rollout), ("Resume", "Cancel…", "Roll back…")),
        (small_shop.pools.path("web"), ("Roll back…", "Retire…", "Shrink…")),
        (small_shop.pools.path("web") + "/change?label=a%3Db", ("Confirm the change",)),
    ):
        await screen.open(console, path)
        await screen.shows("Changes need the Operator role on this cluster")
        for name in names:
            await expect(screen.control(name)).to_be_disabled()


async def test_an_outage_is_shown_and_takes_neither_focus_nor_typing(world, aks, console, screen):
    aks.add_existing("web", tags={"note": MARKUP})
    await screen.open(console, aks.path("web"))
    await screen.shows(MARKUP)
    await screen.page.get_by_text("Every property").click()
    await screen.fill(**{"Nodes to keep": "1"})

    await world.stop()
    await screen.shows(re.compile(r"Cannot reach Poolwright.* what it said \d+s ago"), "#trouble")
    await screen.shows("Standard_D4s_v5")
    await world.start()
    await (await aks.scale("web", 3)).succeeds()

    await screen.shows("Succeeded", "#history")
    await expect(screen.page.locator("#trouble p")).to_have_count(0)
    await screen.page.keyboard.type("2")
    await expect(screen.page.get_by_label("Nodes to keep")).to_have_value("12")
    await expect(screen.page.locator("#properties dl")).to_be_visible()


async def test_a_page_says_that_the_api_hangs_and_is_current_again_after(
    small_shop, line, screen, monkeypatch
):
    monkeypatch.setattr(pages, "PATIENCE_SECONDS", 1)
    rollout = await small_shop.pause_at_canary()
    async with console_for(line.url) as console:
        await screen.open(console, await path_of(rollout))
        await screen.stands("Paused")

        line.hang()
        await screen.shows("is slow to answer", "#trouble")
        await rollout.order("resume")
        await rollout.succeeds()
        await screen.page.reload()
        assert "Not up to date" in await screen.page.inner_text("#trouble")
        line.flow()

        await screen.stands("Succeeded")
        await screen.shows("2 pods", "#revision-2")
        await expect(screen.page.locator("#trouble p")).to_have_count(0)


async def test_after_back_a_page_shows_what_it_would_send(world, aks, console, screen):
    aks.add_existing("web")
    page = screen.page

    async def leave_and_return():
        await screen.press("Operations")
        await screen.shows("newest first")
        await page.go_back()

    await screen.open(console, "pools")
    await page.get_by_label("Size", exact=True).select_option(index=1)
    await leave_and_return()
    await expect(page.get_by_label("Size", exact=True)).to_have_value("")

    await screen.open(console, aks.path("web") + "/change?tag=a%3Dshown")
    await screen.fill(Tags="a=edited")
    await leave_and_return()
    await expect(page.get_by_label("Tags")).to_have_value("a=shown")

    await screen.open(console, "plan?pool=web")
    await screen.fill(Name="tags", **{"Other properties": 'tags={"a": "b"}'})
    await leave_and_return()
    await expect(page.get_by_label("Name", exact=True)).to_have_value("tags")
    for name in ("Make the plan", "Start…", "Start tags"):
        await screen.press(name)
    await screen.stands("Succeeded")
    await page.go_back()
    await screen.stands("Succeeded")


@pytest.mark.slow
async def test_orders_behind_an_open_operation_say_what_goes(world, small_kube, console, screen):
    shop = await Shop.open(world, small_kube)
    await shop.add_pool(size=5)
    await shop.run_app(replicas=2, ready_after=0)
    world.simulator.seconds = 1000
    await (await shop.post("shrink", count=4)).reaches("Removing")

    await screen.open(console, shop.pools.path("web"))
    await screen.fill(**{"Nodes to keep": "2"})
    await screen.press("Shrink…")
    await screen.shows("2 machines", "#removes")
    await screen.press("Shrink")
    await screen.shows("Queued", "#waiting")
    world.simulator.seconds = 0

    async def has_ended():
        world.skip(seconds=5)  # Through its soaks.
        return all("endTime" in each for each in await shop.operations("Shrink"))

    await eventually(has_ended)
    await screen.stands("Succeeded")
    assert len(shop.machines()) == 2


async def test_a_page_that_opens_in_an_outage_recovers(world, aks, console, screen):
    await world.stop()
    await screen.open(console, "pools")
    await screen.shows("Cannot reach Poolwright")

    await world.start()

    await screen.shows("1 of 1 pool")
    await screen.page.route("**/*", lambda route: route.abort())
    await screen.shows("The console does not answer", "#trouble")


async def test_a_blocker_shows_its_fix_and_an_edit_needs_a_new_preview(small_shop, console, screen):
    await screen.open(console, small_shop.pools.path("web") + "/change")
    await screen.fill(**{"VM size": BIGGER, "Labels": "tier=other\nteam=a"})
    await screen.press("Preview")

    await screen.shows("Blocker", "#plan")
    await screen.shows("Deployment default/web", "#plan")
    await expect(screen.control("Confirm the change")).to_be_disabled()
    await expect(screen.page.get_by_label("Labels")).to_have_value("tier=other\nteam=a")

    await screen.fill(Labels="")
    await screen.press("Preview")
    await expect(screen.control("Confirm the change")).to_be_enabled()
    await screen.fill(Nodes="many")
    await expect(screen.control("Confirm the change")).to_be_disabled()
    await screen.press("Preview")
    await screen.shows("Nodes: 'many' is not a whole number.")


async def test_a_shrink_deletes_the_machine_that_it_named(small_shop, console, screen):
    before = set(small_shop.cluster.pools["web"].machines)
    await screen.open(console, small_shop.pools.path("web"))
    await screen.fill(**{"Nodes to keep": "1"})
    await screen.press("Shrink…")
    named = (await screen.page.inner_text(".notice.bad li")).removeprefix("Machine ")

    await screen.press("Shrink")
    await expect(screen.page.locator("#heading")).to_be_focused()
    await screen.stands("InProgress")
    await screen.shows("Soak", "#waiting")
    small_shop.world.skip(minutes=2)

    await screen.stands("Succeeded")
    assert before - set(small_shop.cluster.pools["web"].machines) == {named}


async def test_a_failed_target_is_retried_and_another_skipped(world, console, screen):
    for name in ("a", "b"):
        (pools := world.add_aks(name)).add_existing("web")
        pools.cluster.fail_next("web", "QuotaExceeded", MARKUP)
    change = {"properties": {"nodeLabels": {"new": "yes"}}}
    body = {"select": {"pools": ["web"]}, "change": change, "waves": [{"name": MARKUP}]}
    fleet = await Rollout(world.client, "labels").start(body)
    await fleet.until(lambda shown: shown["counts"]["Failed"] == 2)

    await screen.open(console, fleet.path)
    await screen.shows(f"QuotaExceeded: {MARKUP}", "#troubled")
    await screen.audit("fleet-failed")
    await screen.press("Skip b/web")
    await screen.press("Retry a/web")

    await screen.stands("Succeeded")
    assert await fleet.states() == ["Succeeded", "Skipped"]


async def test_2000_pools_are_paged_filtered_and_sorted(world, console, screen):
    for number in range(100):
        pools = world.add_aks(f"c{number}")
        for index in range(19):
            pools.add_existing(f"p{index}", 0, tags={"rank": str(number * 19 + index)})

    await screen.open(console, "pools")
    await screen.shows("2000 of 2000 pools")
    await screen.shows("Page 1 of 40")
    for _ in range(2):
        await screen.press("Pool tags")
    await screen.shows("rank=1899", "tbody tr:first-child")
    await screen.fill(**{"Cluster contains": "C99", "Pool name": "p1*"})
    await screen.press("Filter")

    await screen.shows("10 of 2000 pools")
    await screen.shows("rank=1899", "tbody tr:first-child")


async def test_a_pool_of_1000_nodes_is_shown_as_tiles(world, small_kube, console, screen):
    shop = await Shop.open(world, small_kube)
    await shop.add_pool(size=1000, availabilityZones=["1", "2", "3"])
    await shop.run_app(replicas=3, ready_after=0)
    window = {"cron": "0 0 29 2 *", "minutes": 1}
    rollout = await shop.replace(window=window)

    await screen.open(console, await path_of(rollout))

    await screen.shows("1000 nodes of Standard_D4s_v5 · 3 pods")
    await expect(screen.page.locator("#revision-1 h3")).to_have_count(3)
    await screen.page.get_by_role("link", name="Ready, 1 pod").first.click()
    await screen.shows("default/web", "#chosen")
    await screen.audit("tiles")
    await screen.open(console, shop.pools.path("web"))
    await asyncio.gather(screen.shows("Page 1 of 20"), screen.shows("1000", "#machines h2"))
