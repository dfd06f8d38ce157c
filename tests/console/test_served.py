"""`poolwright console` against `poolwright serve`, each a process, as a user starts them."""

import re
import shlex
from contextlib import aclosing, asynccontextmanager

import pytest
from playwright.async_api import expect

from tests.support.client import Client, eventually
from tests.support.process import launched, running


@asynccontextmanager
async def served(data, *options):
    async with (
        running("serve", "--data", data, *options, poll_seconds=0.2) as host,
        launched("console", "--port", 0, "--no-browser", url=host.url) as console,
        aclosing(Client(host.url)) as client,
    ):
        printed = await eventually(lambda: console.lines, 90)
        yield printed[0].split()[-1], client
        assert await console.stop() == 0
        assert console.lines[1:] == []


async def test_a_pool_is_replaced_and_rolled_back(screen, tmp_path):
    async with served(tmp_path) as (console, client):
        await screen.open(console)
        await screen.shows("Nothing needs a person now")
        await screen.press("Pools")
        await screen.press("shop/web")
        await screen.press("Change…")
        await screen.fill(**{"VM size": "Standard_D8s_v5", "Soak after each batch": "0"})
        await screen.page.get_by_label("Pause after the first node").check()
        await screen.press("Preview")
        await screen.shows("3 extra nodes", "#plan")
        await screen.shows("0.58 -> 1.15 USD", "#plan")
        await screen.audit("change")

        words = shlex.split(await screen.page.inner_text("pre"))
        assert words[:3] == ["poolwright", "pools", "update"]
        async with launched("pools", "plan", *words[3:], url=client.url) as same:
            assert await same.exit_status() == 0
        assert any('-> "Standard_D8s_v5"' in line for line in same.lines)

        await screen.fill(**{"Reason, for the record": "v5 is cheaper"})
        await screen.control("Confirm the change").dblclick()
        await screen.stands("Paused")
        await screen.shows("default/storefront", "#revision-2")
        await screen.shows("Cordoned", "#revision-1")
        await screen.audit("operation")
        (operation,) = (await client.get("/operations")).body["value"]
        assert operation["request"]["reason"] == "v5 is cheaper"

        await screen.press("Attention")
        await screen.shows("Check the workloads on the new nodes", "#waiting")
        await screen.audit("attention")
        await screen.press("Replace of shop/web")
        await screen.press("Resume")
        await screen.stands("Succeeded")
        await screen.shows("6 pods", "#revision-2")

        await screen.press("Attention")
        await screen.shows(re.compile(r"shop/web.*in 59m"), "#retained")
        await screen.press("shop/web")
        await screen.shows("Retained")
        await screen.audit("pool")
        await screen.press("Roll back…")
        await screen.shows("Roll web back to revision 1?")
        await screen.audit("question")
        await screen.press("Roll back")
        await screen.stands("Succeeded")
        await screen.shows("6 pods", "#revision-1")


@pytest.mark.slow
async def test_a_filtered_list_becomes_a_fleet_rollout_and_is_undone(screen, tmp_path):
    async with served(tmp_path, "--fleet", 6) as (console, client):

        async def sizes():
            rows = (await client.get("/pools")).body["value"]
            return {row["cluster"]: row["vmSize"][-2:] for row in rows if row["name"] == "web"}

        before = await sizes()
        await screen.open(console, "advice")
        await screen.shows("does not renew itself")
        await screen.audit("advice")
        await screen.open(console, "pools")
        await screen.page.get_by_label("Size", exact=True).select_option("Standard_D4s_v3")
        await screen.page.get_by_label("Cluster tag", exact=True).select_option("env=staging")
        await screen.press("Filter")
        await screen.shows("2 of 12 pools")
        await screen.audit("pools")
        await screen.press("Plan a change to 2 pools…")
        await screen.audit("fleet-form")
        await screen.fill(Name="v5", **{"Soak after each batch": "0"})
        await screen.page.get_by_label("Wait for approval").check()
        await screen.press("Make the plan")
        await screen.shows("Say what to change")
        await screen.fill(**{"VM size": "Standard_D4s_v5"})
        await screen.press("Make the plan")
        await screen.shows("2 pools to change, 4 extra nodes, 0 blockers")
        await screen.shows("USD an hour")
        await screen.audit("fleet-plan")
        assert await sizes() == before

        await screen.press("Start…")
        await screen.shows("Revision 1 (web), after its retention", "#pools")
        await screen.press("Start v5")
        await screen.stands("AwaitingApproval")
        await expect(screen.page.locator(".targets a")).to_contain_text(["Succeeded", "Pending"])
        await screen.audit("fleet")
        await screen.press("Attention")
        await screen.press("Fleet rollout v5")
        await screen.press("Approve rest")
        await screen.stands("Succeeded")
        assert await sizes() == before | {"staging-01": "v5", "staging-05": "v5"}

        await screen.press("Roll back…")
        await screen.press("Roll back")
        await screen.stands("Canceled")
        assert await sizes() == before
        await screen.press("Fleet rollouts")
        await screen.shows("2 RolledBack")
        await screen.audit("fleets")
