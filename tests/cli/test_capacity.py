QUICK = "-c shop --soak 0 --batch-size 100%"


async def test_a_shrink_names_its_machines_and_asks(cli, shop):
    planned = await cli.succeeds(f"pools shrink web --count 2 {QUICK} --dry-run -o json")
    (going,) = planned.json["instances"]
    declined = await cli.on_terminal(f"pools shrink web --count 2 {QUICK}", typed=b"n\n")
    assert (declined.code, going in declined.out, shop.backend_size("web")) == (1, True, 3)

    await cli.succeeds(f"pools shrink web --instance {going} {QUICK} --yes")

    assert going not in shop.cluster.pools["web"].machines
    assert "--count" in (await cli.run("pools shrink web -c shop")).complaint(2)
    unasked = await cli.run("pools scale web -c shop --count 1")
    assert ("--yes" in unasked.complaint(), shop.backend_size("web")) == (True, 2)


async def test_a_retirement_is_blocked_until_the_pods_have_somewhere_to_go(cli, shop):
    blocked = await cli.run(f"pools retire web {QUICK} --yes")
    assert (blocked.code, "PodCannotMove" in blocked.out) == (3, True)
    shop.add_existing("spare", 2, nodeLabels={"tier": "web"})

    retired = await cli.succeeds(f"pools retire web {QUICK} --yes")
    assert "Undo it: poolwright pools rollback web --cluster shop" in retired.out
    await cli.succeeds("pools prune web -c shop --yes")

    assert sorted(shop.cluster.pools) == ["spare", "system"]


async def test_a_blocked_request_gives_its_consent_as_a_flag_that_works(cli, shop):
    planned = await cli.run("pools delete web -c shop --yes")
    name = (await (await shop.delete("web")).ended())["name"]
    watched = await cli.run(f"operations wait {name}")

    flags = [ran.complaint(3).rpartition(" add ")[2] for ran in (planned, watched)]
    assert (flags[0], "Poolwright-Accept" in watched.err) == (flags[1], False)
    await cli.succeeds(f"pools delete web -c shop --yes --no-wait {flags[0]}")
