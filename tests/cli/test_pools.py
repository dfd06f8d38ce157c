import signal

from tests.support.client import eventually
from tools.simulator import Fault

NASTY = "[bold]x[/] \x1b[2J\nforged :smile:"
AS_TEXT = r"[bold]x[/] \x1b[2J\nforged :smile:"


async def test_a_pool_lives_its_life_on_either_provider(cli, pools):
    cli.environment["POOLWRIGHT_CLUSTER"] = pools.cluster.name
    versions = (await pools.client.get(f"{pools.cluster.id}/poolVersions")).body

    await cli.succeeds(
        "pools create web --vm-size Standard_D4s_v5 --label a=1 --version", versions["initial"]
    )
    scaled = await cli.succeeds("pools scale web --count 5 -o json")
    await cli.succeeds("pools update web --label b=2 --label a-")
    await cli.succeeds("pools upgrade web --yes")
    listed = await cli.succeeds("pools list")

    assert (scaled.json["status"], pools.backend_size("web")) == ("Succeeded", 5)
    assert ["web", "5", "Standard_D4s_v5", versions["target"], "Succeeded"] in listed.rows
    backend = pools.cluster.pool_body("web")
    assert (backend.get("labels") or backend["properties"]["nodeLabels"]) == {"b": "2"}


async def test_create_leaves_an_existing_pool_alone(cli, aks):
    aks.add_existing("web", 2)

    assert (await cli.run("pools create web -c shop")).complaint() == "shop already has a pool web."
    assert aks.backend_size("web") == 2


async def test_delete_asks_first(cli, aks):
    aks.add_existing("web")

    unanswered = await cli.run("pools delete web -c shop")
    assert (unanswered.code, "web" in aks.cluster.pools) == (1, True)
    assert "Pass --yes" in unanswered.err

    assert (await cli.run("pools delete web -c shop", typed=b"y\n")).code == 1  # No terminal.
    await cli.on_terminal("pools delete web -c shop --accept Undrained", typed=b"y\n")
    assert "web" not in aks.cluster.pools


async def test_a_failed_operation_exits_1_with_the_backends_message_as_text(cli, aks):
    aks.add_existing("web")
    aks.cluster.fail_next("web", "AllocationFailed", NASTY)

    ran = await cli.run("pools scale web --count 3 -c shop")

    assert ran.complaint() == f"Update web: Failed. AllocationFailed: {AS_TEXT}"
    assert "\x1b" not in ran.out


async def test_a_tag_stays_text_even_on_a_terminal(cli, aks):
    aks.add_existing("web", tags={"note": NASTY})

    ran = await cli.succeeds("pools show web -c shop", TTY_COMPATIBLE="1", COLUMNS="80")

    assert AS_TEXT in ran.out


async def test_clusters_are_found_by_name_or_by_id(cli, aks, aro):
    listed = await cli.succeeds("clusters list")
    shown = await cli.succeeds("clusters show BANK -o json")
    unknown = await cli.run("pools list -c shpo")

    assert [row[:2] for row in listed.rows[1:]] == [["shop", "AKS"], ["bank", "ARO"]]
    assert shown.json["id"] == aro.cluster.id
    assert unknown.complaint() == "No cluster is named shpo. You can see bank, shop."


async def test_a_backend_that_lists_no_clusters_is_named_as_the_cause(cli, world, aks, aro):
    denial = {"error": {"code": "AuthorizationFailed", "message": "No right to list."}}
    world.simulator.inject(Fault("GET", "^/subscriptions$", times=None, status=403, body=denial))

    listed = await cli.succeeds("clusters list -o json")
    complaint = (await cli.run("pools list -c shop")).complaint()

    assert [cluster["name"] for cluster in listed.json] == ["bank"]
    for said in (listed.err, complaint):
        assert "AKS did not list its clusters (AuthorizationFailed: No right to list." in said


async def test_an_ambiguous_name_lists_the_ids_that_would_do(cli, world, aks):
    twin = world.add_aks("shop", group="other")
    twin.add_existing("twin")

    complaint = (await cli.run("pools list -c shop")).complaint()
    by_id = await cli.succeeds("pools list -o json -c", twin.cluster.id.lower())

    assert aks.cluster.id in complaint
    assert twin.cluster.id in complaint
    assert [pool["name"] for pool in by_id.json] == ["system", "twin"]


async def test_wrong_usage_exits_2_and_no_server_exits_1(cli, world):
    assert "--cluster" in (await cli.run("pools list")).complaint(2)

    await world.stop()
    assert "poolwright serve" in (await cli.run("clusters list")).complaint()


async def test_ctrl_c_stops_watching_and_says_how_to_go_on(cli, world, aks):
    await world.start(lease_seconds=2)  # The restart below waits one out.
    aks.add_existing("web")
    aks.cluster.hold("web")
    scaling = await cli.start("pools scale web --count 4 -c shop")
    await scaling.says("Applying")

    scaling.process.send_signal(signal.SIGINT)
    stopped = await scaling.ended()

    assert stopped.code == 130
    hints = dict(line.split(": poolwright ") for line in stopped.out.splitlines()[-2:])
    assert hints["Cancel it"].startswith("operations cancel ")
    watching = await cli.start(hints["Watch it"])
    await watching.says("Applying")
    await world.start()  # Watching survives a restart of the host.
    aks.cluster.release()
    assert (await watching.ended()).code == 0
    assert aks.backend_size("web") == 4


async def test_a_queued_operation_says_what_it_waits_for_and_can_be_canceled(cli, aks):
    aks.add_existing("web")
    aks.cluster.hold("web")
    first = await (await aks.scale("web", 3)).operation()
    await eventually(lambda: aks.backend_size("web") == 3)

    second = (await cli.succeeds("pools scale web --count 4 -c shop --no-wait -o json")).json
    listed = await cli.succeeds("operations list --open")
    impatient = await cli.run("operations wait --timeout 0.3", second["name"][:8])
    await cli.succeeds("operations cancel -c shop", second["name"])
    shown = await cli.succeeds("operations show", second["id"])

    assert listed.rows[1][:4] == [second["name"], "shop/web", "Update", "Queued"]
    assert first["name"] in second["waitingFor"]
    assert f"{second['name']} {second['waitingFor']}" in listed.out
    assert impatient.complaint() == "The operation has not ended after 0.3 s."
    assert ["State", "Canceled"] in shown.rows


async def test_a_plan_shows_capacity_and_cost(cli, world, shop):
    await world.start(prices_url=world.settings["aks_url"])
    world.simulator.aks.vcpu_quota = 100

    ran = await cli.succeeds("pools plan web -c shop --vm-size Standard_D8s_v5")

    assert "cores: 24 more vCPUs, with 84 free" in ran.out
    assert "0.58 -> 1.15 USD" in ran.out


async def test_a_set_is_never_made_from_a_reading_that_lacks_someone_elses_key(cli, aks):
    aks.add_existing("web")
    await aks.get("web")
    aks.cluster.edit_pool("web", tags={"theirs": "1"})

    if (await cli.run("pools update web -c shop --tag ours=1")).code:
        await cli.succeeds("pools update web -c shop --tag ours=1")

    assert aks.cluster.pools["web"].fields["tags"] == {"theirs": "1", "ours": "1"}
