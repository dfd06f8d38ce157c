from tests.support.client import eventually
from tools.simulator.kubernetes import manifests

BIGGER = "web -c shop --vm-size Standard_D8s_v5"
QUICK = "--soak 0 --batch-size 100%"


async def test_a_replacement_is_planned_agreed_to_rolled_back_and_pruned(cli, shop):
    declined = await cli.on_terminal(f"pools update {BIGGER}", typed=b"n\n")
    assert 'vmSize = "Standard_D4s_v5" -> "Standard_D8s_v5"  # needs new nodes' in declined.out
    assert (declined.code, shop.cluster.created) == (1, [])

    replaced = await cli.succeeds(f"pools update {BIGGER} {QUICK} --yes")
    assert "3 of 3 nodes, 6 pods moved" in replaced.out
    assert "Undo it: poolwright pools rollback web --cluster shop" in replaced.out
    revisions = await cli.succeeds("pools revisions web -c shop")
    assert sorted(row[2] for row in revisions.rows[1:]) == ["Active", "Retained"]

    await cli.succeeds("pools rollback web -c shop")
    assert (await shop.properties("web"))["vmSize"] == "Standard_D4s_v5"
    assert "--to-revision" in (await cli.succeeds("pools rollback web -c shop")).out
    forward = await cli.on_terminal("pools rollback web -c shop --to-revision 2", typed=b"n\n")
    assert ('"Standard_D4s_v5" -> "Standard_D8s_v5"' in forward.out, forward.code) == (True, 1)
    assert (await cli.run("pools prune web -c shop")).code == 1
    await cli.succeeds("pools prune web -c shop --yes")
    assert sorted(shop.cluster.pools) == ["system", "web"]


async def test_a_plan_says_how_workloads_move_and_takes_the_options_for_that(cli, shop):
    first = await cli.succeeds(f"pools plan {BIGGER}")
    options = "--no-start-first --load-balancer-seconds 2m --soak 0 --yes --no-wait -o json"
    evicting = await cli.succeeds(f"pools plan {BIGGER} --no-start-first")
    started = await cli.succeeds(f"pools update {BIGGER} {options}")

    assert ("1 will start first" in first.out, "webr2" in first.out) == (True, True)
    assert "1 will be evicted first" in evicting.out
    stated = started.json["request"]["rollout"]
    assert (stated["startFirst"], stated["loadBalancerSeconds"]) == (False, 120)


async def test_a_workload_that_fell_is_named_at_the_end_and_afterwards(cli, shop):
    replaced = await cli.succeeds(f"pools update {BIGGER} {QUICK} --no-start-first --yes")
    name = replaced.out.partition("operation ")[2][:8]
    shown = await cli.succeeds(f"operations show {name} -c shop")

    for output in (replaced.out, shown.out):
        assert "Deployment default/storefront fell to 5 of 6 Ready" in output


async def test_a_blocker_exits_3_with_its_fix_and_creates_nothing(cli, samples, shop):
    samples.shop_kubernetes.apply(manifests.budget("storefront", max_unavailable=0))
    change = {"properties": {"vmSize": "Standard_D8s_v5"}}

    async def blockers():  # The budget's status follows its spec a moment later.
        return (await shop.post("web", "plan", change)).body["blockers"]

    (blocker,) = await eventually(blockers)
    forced = await shop.patch("web", vmSize="Standard_D8s_v5", rollout={})
    name = (await forced.ended())["name"]

    for line in (f"pools plan {BIGGER}", f"pools update {BIGGER} -y", f"operations wait {name}"):
        ran = await cli.run(line)
        assert ran.code == 3
        assert blocker["message"] in ran.out
    assert shop.cluster.created == []


async def test_a_pause_exits_3_and_resume_watches_to_the_end(cli, shop):
    paused = await cli.run(f"pools update {BIGGER} {QUICK} --pause-after-canary -y -o json")
    assert (paused.code, paused.json["paused"]) == (3, True)
    again = await cli.run(f"pools update {BIGGER} -y")
    assert ("does not have this yet" in again.out, again.code) == (True, 3)
    assert f"operations resume {paused.json['name'][:8]}" in again.out

    await cli.succeeds("operations resume", paused.json["name"])
    assert (await cli.run("pools release web -c shop")).code == 1
    await cli.succeeds("pools release web -c shop -y")
    assert len(await shop.names()) == 3


async def test_adopt_asks_which_revision_serves_and_says_what_it_could_not_recover(cli, shop):
    shop.add_existing("webr2", 1, tags={"poolwright-pool": "web", "poolwright-revision": "2"})

    asked = await cli.run("pools adopt web -c shop")
    adopted = await cli.succeeds("pools adopt web -c shop --revision 1")

    assert (asked.code, "--revision" in asked.err) == (1, True)
    assert "NotRecovered" in adopted.out + adopted.err
    assert [each["state"] for each in await shop.revisions("web")] == ["Active", "Retained"]


async def test_rollback_undoes_a_rollout_that_was_paused(cli, shop):
    shop.cluster.hold()
    rollout = await shop.patch("web", vmSize="Standard_D8s_v5", rollout={})
    await rollout.until(lambda operation: operation["phase"] == "Provisioning")

    await cli.succeeds("operations pause", (await rollout.operation())["name"])
    assert (await rollout.operation())["paused"]
    shop.cluster.release()
    await cli.succeeds("pools rollback web -c shop")

    assert (await rollout.ended())["status"] == "Canceled"


async def test_an_outdated_instance_is_listed_and_replaced(cli, shop):
    old = next(iter(shop.cluster.pools["web"].machines))
    shop.cluster.edit_machine("web", old, version="1.33.5")

    listed = await cli.succeeds("instances list web -c shop")
    await cli.succeeds("instances update web -c shop --soak 0 --yes")

    assert [row[0] for row in listed.rows if "NeedsUpdate" in row] == [old]
    machines = shop.cluster.pools["web"].machines
    assert (old in machines, len(machines)) == (False, 3)


async def test_a_list_of_machines_that_outlasts_one_requests_budget_is_waited_for(cli, world, shop):
    await world.start(poll_seconds=0.25)
    world.simulator.aks.page_size = 1
    shop.add_existing("many", 70)

    ran = await cli.succeeds("instances list many -c shop -o json")

    assert sorted(each["id"] for each in ran.json) == sorted(shop.cluster.pools["many"].machines)
