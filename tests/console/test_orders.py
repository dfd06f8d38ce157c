"""What a pool's and an operation's pages say and send. No browser is needed."""

from shared.domain.callers import Caller
from tests.support.client import eventually
from tests.support.process import launched
from tests.support.shop import BIGGER, Shop
from tools.console.readings import Reading
from tools.local.host import EVERYTHING, OpenDoor


async def page_of(visitor, reply):
    return await visitor.open((await reply.operation())["id"])


async def test_going_back_looks_like_it_and_offers_no_order(visitor, small_shop):
    rollout = await small_shop.pause_at_canary()
    small_shop.world.simulator.seconds = 1000
    await rollout.order("cancel")
    await rollout.until(lambda operation: operation["standing"] == "RollingBack")

    page = await page_of(visitor, rollout)

    assert page.standing == "RollingBack"
    assert not {"Pause", "Cancel…", "Roll back…"} & set(page.controls)
    assert "progress" not in [each.tag for each in page.elements]
    async with launched("operations", "list", url=small_shop.world.host.url) as command:
        assert await command.exit_status() == 0
    assert "RollingBack" in command.lines[1]


async def test_a_retired_pool_has_a_date_and_its_prune_says_that_it_goes(
    visitor, world, small_kube
):
    shop = await Shop.open(world, small_kube)
    await shop.add_pool(size=1)
    await (await shop.post("retire")).succeeds()

    page = await visitor.open(shop.pools.path("web"))

    assert page.standing == "Retired"
    assert "is deleted in " in page.text("retired")
    assert {"Change…", "Shrink…", "Retire…", "Roll back…"} & set(page.controls) == {"Roll back…"}
    assert "Retired" in (await visitor.open("/pools")).text("pools")
    assert "The pool itself" in (await visitor.press(page, "Prune…")).text("removes")


async def test_retire_behind_a_replacement_names_both_revisions(visitor, small_shop):
    await small_shop.pause_at_canary()

    page = await visitor.open(f"{small_shop.pools.path('web')}/retire")

    assert "Revision 1 (web)" in page.text("removes")
    assert "Revision 2 (webr2)" in page.text("removes")


async def test_a_question_that_is_answered_late_undoes_nothing_else(visitor, small_shop):
    await (await small_shop.replace()).succeeds()
    question = await visitor.open(f"{small_shop.pools.path('web')}/rollback")
    await (await small_shop.pools.post("web", "rollback")).succeeds()

    page = await visitor.press(question, "Roll back")

    assert "PlanOutdated" in page.text("refusal")
    assert page.url.path.endswith("/web")
    assert len(await small_shop.operations("Rollback")) == 1


async def test_a_refused_change_returns_to_its_form_with_all_that_was_typed(visitor, world, aks):
    aks.add_existing("web")
    form = await visitor.open(f"{aks.path('web')}/change")
    preview = await visitor.press(form, "Preview", tag="a=1\nb=2", reason="For billing")
    await (await aks.patch("web", tags={"a": "0"})).succeeds()

    outdated = await visitor.press(preview, "Confirm the change")
    edited = await visitor.press(outdated, "Confirm the change", tag="a=1\nb=3")

    assert "PlanOutdated" in outdated.text("refusal")
    assert (outdated.find("tag").value, outdated.find("reason").value) == (
        "a=1\nb=2",
        "For billing",
    )
    assert "edited after its preview" in edited.text("refusal")
    assert len((await world.client.get("/operations")).body["value"]) == 1

    await visitor.press(edited, "Confirm the change")
    await eventually(lambda: aks.cluster.pools["web"].fields["tags"] == {"a": "1", "b": "3"})


async def test_a_refused_click_is_told_on_its_own_page(visitor, small_shop):
    rollout = await small_shop.pause_at_canary()
    page = await page_of(visitor, rollout)
    await rollout.order("resume")
    await rollout.succeeds()

    for control in ("Resume", "Cancel…"):
        refused = await visitor.press(page, control)
        assert (refused.url.path, refused.standing) == (page.url.path, "Succeeded")
        assert "already ended" in (await visitor.renew(refused)).text("refusal")


async def test_a_blocker_is_accepted_in_its_preview_and_the_fall_is_shown(
    visitor, world, small_kube, monkeypatch
):
    monkeypatch.setattr(Reading, "is_due", lambda *_: True)
    shop = await Shop.open(world, small_kube)
    await shop.add_pool(size=1)
    await shop.run_app(replicas=1, max_unavailable=None, ready_after=0.3)
    asked = f"/change?vm_size={BIGGER}&soak=0&no_start_first=on"
    blocked = await visitor.open(shop.pools.path("web") + asked)
    assert "Confirm the change" not in blocked.controls
    (box,) = (e for e in blocked.elements if e.tag == "input" and "Downtime" in e.value)

    preview = await visitor.press(blocked, "Preview again", accept=box.value)
    assert "1 will be down" in preview.text("plan")
    page = await visitor.press(preview, "Confirm the change")

    await shop.all_ended()
    assert "default/web had 0 of 1 Ready" in (await visitor.renew(page)).text("fell")


async def test_a_paused_prune_needs_attention(visitor, small_shop):
    await (await small_shop.replace()).succeeds()
    (prune,) = await small_shop.operations("Prune")
    await small_shop.world.client.send("POST", f"{prune['id']}/pause")

    assert "Prune of shop/web" in (await visitor.open("/")).text("waiting")


async def test_an_operation_is_approved_by_someone_else(visitor, world, small_shop, monkeypatch):
    await world.start(policies=[{"secondApprover": True}])
    await (rollout := await small_shop.replace()).waits_for("Approval")
    page = await visitor.press(await visitor.open("/"), "Replace of shop/web")
    assert page.standing == "AwaitingApproval"
    assert "SecondApproverRequired" in (await visitor.press(page, "Approve")).text("refusal")

    async def another(door, authorization):
        return Caller("other", "other", "User", EVERYTHING)

    monkeypatch.setattr(OpenDoor, "identify", another)

    assert "approved by other" in (await visitor.press(page, "Approve")).text("heading")
    await rollout.succeeds()


async def test_a_lower_count_in_the_form_is_a_shrink(visitor, small_shop):
    before = set(small_shop.machines())
    preview = await visitor.open(f"{small_shop.pools.path('web')}/change?count=1")

    await visitor.press(preview, "Confirm the change")

    (operation,) = await small_shop.all_ended()
    (gone,) = before - set(small_shop.machines())
    assert (operation["kind"], gone in preview.text("removes")) == ("Shrink", True)


async def test_a_blocked_operation_gives_its_consent_in_the_consoles_words(visitor, small_shop):
    await (blocked := await small_shop.pools.delete("web")).fails()

    page = await page_of(visitor, blocked)

    assert page.standing == "Blocked"
    assert "in its preview" in page.text("waiting")
    assert "Poolwright-Accept" not in page.text()
