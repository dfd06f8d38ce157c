from shared.domain.callers import Caller, Grant
from tools.local.host import OpenDoor

UPDATE = "pools update web -c shop --vm-size Standard_D8s_v5 --soak 0 --yes -o json"


async def test_a_change_that_awaits_approval_exits_3_and_is_approved_or_canceled(
    cli, world, shop, monkeypatch
):
    async def identify(self, authorization):
        name = (authorization or "local").removeprefix("Bearer ")
        return Caller(name, name, "User", (Grant("Operator", ""),))

    monkeypatch.setattr(OpenDoor, "identify", identify)
    await world.start(policies=[{"secondApprover": True}])
    cli.environment["POOLWRIGHT_URL"] = world.host.url

    first = await cli.run(UPDATE)
    assert (first.code, f"operations approve {first.json['name'][:8]}" in first.err) == (3, True)
    await cli.succeeds("operations cancel", first.json["name"])
    second = (await cli.run(UPDATE)).json["name"]
    done = await cli.succeeds("operations approve -o json", second, POOLWRIGHT_TOKEN="other")

    assert (done.json["status"], done.json["approvedBy"]) == ("Succeeded", "other")
