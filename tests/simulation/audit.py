"""The promises about what is left once a pool's operations have ended, and at the very end."""

from tests.simulation.ledger import Size
from tests.simulation.sites import TERMINAL


async def audit(world):
    await _all_are_announced(world)
    await _nothing_is_orphaned(world)
    for caller in world.callers:
        await _the_last_tag_holds(world, caller)
        serving = world.ledger.serving(caller.pool)
        check_size(world, caller.pool, serving)
        if world.site.kubernetes and serving in world.site.cluster.pools:
            _nothing_of_ours_is_left(world, serving, is_own_name=serving == caller.pool)


def check_size(world, pool, serving):
    """That it serves, with the size and the autoscaler that its requests imply."""
    ledger, referee, live = world.ledger, world.referee, world.site.cluster.pools.get(serving)
    is_retired = ledger.is_retired(pool)
    referee.require(serving or is_retired, "stacks add up", f"no revision of {pool} serves")
    if not live or live.working or serving in referee.half_deleted:
        return
    referee.require(not is_retired, "stacks add up", f"{pool} serves, though it was retired")
    if world.site.is_stopped(serving):
        referee.require(ledger.may_be_stopped(pool), "stacks add up", f"{serving} is stopped")
        return
    counts, bounds = {len(live.machines)}, world.site.bounds_of(serving)
    if live.state not in ("Succeeded", "ready") and ledger.has_failed(pool):
        counts.add(live.wanted)  # The backend was asked for it, and has failed.
    sizes, added = ledger.sizes(pool), world.outsiders.machines_added[pool]
    least = bounds[0] if bounds else 0  # `Undrained` may go below it, but no new pool starts there.
    holds = any(
        size.bounds == bounds and size.count <= count <= max(size.count + added, least)
        for size in sizes
        for count in counts
    )
    has, implied = Size(len(live.machines), bounds), " or ".join(sorted(map(str, sizes)))
    referee.require(holds, "stacks add up", f"{serving} has {has}, not {implied}")


def check_release(world, pool, served):
    site, referee = world.site, world.referee
    if served:
        check_size(world, pool, served)
    for name in set(site.family(pool)) - referee.half_deleted:
        _nothing_of_ours_is_left(world, name, is_own_name=True)
        holds = bool(site.bounds_of(name)) == bool(world.bounds)
        referee.require(holds, "nothing left over", f"{name} was released with no autoscaler")


async def _listed(world, path):
    reply = await world.deployment.send("GET", path)
    return reply.body["value"] if reply.status == 200 else []


async def _all_are_announced(world):
    deployment, require = world.deployment, world.referee.require
    shown = {op["name"]: op for op in await _listed(world, "/operations")}
    for id in (id for caller in world.callers for id in caller.accepted):
        require(id in shown, "accepted is stored", f"{id} is not listed")
    for id, operation in shown.items():
        status = operation["status"]
        expected = {status} if status in TERMINAL else set()
        told = {event["data"]["status"] for event in deployment.announced if event["id"] == id}
        kept = {each["status"] for each in deployment.archived.values() if each["name"] == id}
        require(told == expected, "announced", f"{id} is {status}, announced as {told}")
        require(kept == expected, "archived", f"{id} is {status}, archived as {kept}")


async def _the_last_tag_holds(world, caller):
    """Unless something since has taken the pool away or back, or may have written another."""
    operations = [op for op in world.deployment.operations() if op["pool"] == caller.pool]
    tagging = [op for op in operations if op["kind"] != "Prune" and world.wish_of(op).tag]
    is_undone = any(op["kind"] in ("Delete", "Release", "Rollback", "Retire") for op in operations)
    if tagging and tagging[-1]["status"] == "Succeeded" and not is_undone:
        reply = await world.deployment.send("GET", world.site.path(caller.pool))
        tags = world.site.tags_in(reply.body) if reply.status == 200 else {}
        holds = tags.get("owner") == world.wish_of(tagging[-1]).tag
        holds |= world.ledger.serving(caller.pool) in world.referee.lost
        world.referee.require(holds, "success is true", f"{caller.pool} has the tags {tags}")


async def _nothing_is_orphaned(world):
    site, require = world.site, world.referee.require
    for caller in world.callers:
        revisions = await _listed(world, f"{site.path(caller.pool)}/revisions")
        known, pools = {revision["name"] for revision in revisions}, site.family(caller.pool)
        require(known >= set(pools), "no orphan", f"the backend has {pools}, the API {known}")
        for revision in revisions:
            require(revision["state"] != "Incoming", "no orphan", f"{revision} was left")


def _nothing_of_ours_is_left(world, pool, *, is_own_name):
    site, require = world.site, world.referee.require
    for node in site.nodes_of(pool):
        name, marks = node["metadata"]["name"], marks_on(node)
        theirs = ["cordon"] if name in world.outsiders.cordoned else []
        require(marks == theirs, "nothing left over", f"{name} has {marks}, not {theirs}")
    if is_own_name and pool not in world.referee.half_deleted:
        require(not site.is_marked(pool), "nothing left over", f"{pool} has our mark")


def marks_on(node):
    metadata, spec = node["metadata"], node["spec"]
    keys = [*metadata.get("annotations", {}), *metadata["labels"]]
    keys += [taint["key"] for taint in spec.get("taints", [])]
    ours = ("poolwright/", "cluster-autoscaler.", "node.kubernetes.io/exclude-from")
    cordon = ["cordon"] if spec.get("unschedulable") else []
    return cordon + [key for key in keys if key.startswith(ours)]
