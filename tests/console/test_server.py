"""What needs no browser."""

import asyncio
import webbrowser
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from shared.domain.operation.outcomes import WaitCode
from tests.console.conftest import TOKEN
from tests.support.client import eventually
from tools.cli.signin import Address
from tools.console.chart import chart_of
from tools.console.readings import Reading
from tools.console.server import serve_forever
from tools.console.waits import ADVICE
from tools.console.wording import in_our_words


async def test_it_answers_only_with_its_key_to_its_own_host_and_origin(http, aks, console):
    origin = f"http://{urlsplit(console).netloc}"
    for url, headers, status in (
        (console, {}, 200),
        (console.removesuffix("/"), {"Origin": origin}, 200),
        (f"{origin}/", {}, 403),
        (f"{origin}/static/console.js", {}, 403),
        (f"{console[:-2]}/pools", {}, 403),
        (console, {"Host": "console.example"}, 403),
        (console, {"Origin": "http://127.0.0.1:1"}, 403),
        (console, {"Origin": "null"}, 403),
    ):
        async with http.get(url, headers=headers) as response:
            assert response.status == status, (url, headers)
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]
            assert TOKEN not in f"{response.headers} {await response.text()}"


async def test_the_key_is_in_no_browsers_arguments(world, monkeypatch, capsys):
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    address = Address.of({"POOLWRIGHT_URL": world.host.url})
    serving = asyncio.create_task(serve_forever(address, 0, opens_browser=True))

    (argument,) = await eventually(lambda: opened)

    url, file = capsys.readouterr().out.split()[-1], Path(urlsplit(argument).path)
    assert urlsplit(url).path not in argument
    assert url in await asyncio.to_thread(file.read_text)
    assert file.parent.stat().st_mode & 0o077 == 0
    serving.cancel()
    await asyncio.wait([serving])


async def test_a_form_that_is_sent_twice_makes_one_operation(visitor, world, aks):
    aks.add_existing("web")
    preview = await visitor.open(f"{aks.path('web')}/change?count=3")
    send = partial(visitor.press, preview, "Confirm the change")

    answers = [*await asyncio.gather(send(), send()), await send()]

    (operation,) = (await world.client.get("/operations")).body["value"]
    assert all(each.url.path.endswith(operation["id"]) for each in answers)


async def test_an_open_tab_asks_the_backend_nothing(visitor, world, small_shop, monkeypatch):
    await (ended := await small_shop.replace()).succeeds()
    paths = ("/", "/pools", small_shop.pools.path("web"), (await ended.operation())["id"])
    tabs = [await visitor.open(path) for path in paths]
    monkeypatch.setattr(Reading, "is_due", lambda *_: True)
    world.skip(minutes=5)
    before = len(world.simulator.calls)

    tabs = [await visitor.renew(tab) for tab in tabs]

    assert world.simulator.calls[before:] == []
    assert "shop/web" in tabs[0].text("retained")
    assert "Standard_D8s_v5" in tabs[1].text("pools")
    assert all(name in tabs[2].text("machines") for name in small_shop.machines("webr2"))
    assert "2 pods" in tabs[3].text("revision-2")


async def test_opening_a_page_shows_what_was_changed_outside(visitor, world, aks, monkeypatch):
    aks.add_existing("web")
    monkeypatch.setattr(Reading, "is_due", lambda *_: True)
    for path in ("/pools", aks.path("web")):
        tab = await visitor.open(path)
        aks.cluster.edit_pool("web", tags={"seen": path[-3:]})
        world.skip(minutes=1)

        assert f"seen={path[-3:]}" in (await visitor.press(tab, "Look again")).text()


async def test_only_the_move_that_a_rollback_would_undo_offers_one(http, small_shop, console):
    first = await small_shop.replace()
    await first.succeeds()
    sizes = ("Standard_D16s_v5", "Standard_D4s_v5")
    rollout = {"batchSoakSeconds": 0, "pauseAfterCanary": True}
    running, queued = [
        await small_shop.pools.patch("web", rollout=rollout, vmSize=s) for s in sizes
    ]
    await running.until(lambda operation: operation["paused"])

    async def offers(reply):
        async with http.get(console + (await reply.operation())["id"][1:]) as response:
            return "/rollback" in await response.text()

    assert [await offers(each) for each in (first, running, queued)] == [False, True, False]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("{pools}/gone", 404, "was not found"),
        ("{pools}/a%20b", 400, "is not a pool"),
        ("{pools}/web/shrink?count=-1", 200, "not a whole number"),
        ("{pools}/web/prune?revision=7", 200, "no revision 7"),
        ("{pools}/web/change?other=vm_size%3Dx", 400, "vmSize"),
        ("{pools}/web?page=99999999999999999999", 200, "Machines"),
        ("/operations?status=Odd", 400, "status"),
        ("/pools?sort=odd&page=x", 200, "2 of 2 pools"),
        ("/fleetRollouts/none", 404, "was not found"),
    ],
)
async def test_a_mistake_in_an_address_is_named(http, aks, console, path, status, words):
    aks.add_existing("web")

    async with http.get(console + path.format(pools=aks.path())[1:]) as response:
        assert (response.status, words in await response.text()) == (status, True)


def test_every_wait_has_its_advice():
    assert set(ADVICE) == set(WaitCode)


def test_a_chart_spreads_close_readings_and_keeps_its_labels_apart():
    readings = [
        {"time": f"2026-09-01T08:0{minute}:00Z", "value": value}
        for minute, value in enumerate((0.9992, 0.997, 0.992, 0.99994))
    ]

    chart = chart_of({"min": 0.99995, "max": 1, "value": 0.99994, "history": readings})

    first, second, third, _ = (point.y for point in chart.points)
    assert min(second - first, third - second) > 20
    assert [rule.label for rule in chart.rules] == ["min 0.99995", "max 1", "0.992"]
    assert chart.rules[0].label_y - chart.rules[1].label_y >= 10
    assert float(chart.value) < 0.99995


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Add --no-autoscale.", "Add “Turn autoscaling off”."),
        ("waves[0].size must be 1", "“Pools in the first wave” must be 1"),
        ("set rollout.keepName", "set “End on the same backend name”"),
        (
            'No. PATCH the pool with {"rollout": {"force": true}}.',
            "No. Change the pool with “Use new nodes even if none are needed”.",
        ),
        ("pod a--count and --counter", "pod a--count and --counter"),
        ("at 2026-99-01T08:00:00Z", "at 2026-99-01T08:00:00Z"),
    ],
)
def test_advice_names_the_consoles_own_fields(message, shown):
    assert in_our_words(message) == shown
