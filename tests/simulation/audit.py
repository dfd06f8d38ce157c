"""The promises about what is left at the end, judged through the API and in the backend."""

from tests.simulation.referee import TERMINAL

OVERTOOK = "is about to apply this size"


async def audit(world):
    await _all_are_announced(world)
    await _nothing_is_orphaned(world)
    for caller in world.callers:
        await _the_last_tag_holds(world, caller)
        if world.site.kubernetes and not world.open(caller.pool):
            await _nothing_of_ours_is_left(world, caller)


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
        if operation["paused"]:
            require(operation["waitingFor"], "ends or pauses", f"{id} is paused with no reason")


async def _the_last_tag_holds(world, caller):
    """Unless something since has taken the pool away or back, or may have written another."""
    operations = [op for op in world.deployment.operations() if op["pool"] == caller.pool]
    tagging = [op for op in operations if op["kind"] != "Prune" and world.wish_of(op).tag]
    is_undone = any(op["kind"] in ("Delete", "Release", "Rollback", "Retire") for op in operations)
    if tagging and tagging[-1]["status"] == "Succeeded" and not is_undone:
        reply = await world.deployment.send("GET", world.site.path(caller.pool))
        tags = world.site.tags_in(reply.body) if reply.status == 200 else {}
        holds = tags.get("owner") == world.wish_of(tagging[-1]).tag or world.referee.has_lost_a_pool
        world.referee.require(holds, "success is true", f"{caller.pool} has the tags {tags}")


async def _nothing_is_orphaned(world):
    site, require = world.site, world.referee.require
    for caller in world.callers:
        revisions = await _listed(world, f"{site.path(caller.pool)}/revisions")
        known, pools = {revision["name"] for revision in revisions}, site.family(caller.pool)
        require(known >= set(pools), "no orphan", f"the backend has {pools}, the API {known}")
        for revision in [] if world.open(caller.pool) else revisions:
            require(revision["state"] != "Incoming", "no orphan", f"{revision} was left")


async def _nothing_of_ours_is_left(world, caller):
    site, require = world.site, world.referee.require
    revisions = await _listed(world, f"{site.path(caller.pool)}/revisions")
    for pool in (r["name"] for r in revisions if r["state"] == "Active"):
        if pool not in site.cluster.pools:
            continue
        for node in site.nodes_of(pool):
            name, marks = node["metadata"]["name"], marks_on(node)
            theirs = ["cordon"] if name in world.outsiders.cordoned else []
            require(marks == theirs, "nothing left over", f"{name} has {marks}, not {theirs}")
        if _failed_to_go(world, caller.pool):
            continue  # The backend may take nothing for it now but another delete.
        asked = [world.bounds, *(wish.bounds for wish in caller.wishes.values() if wish.bounds)]
        bounds = site.bounds_of(pool)
        require(bounds in asked, "nothing left over", f"{pool} autoscales within {bounds}")
        counts = [wish.count or 0 for wish in caller.wishes.values()]
        most = max(world.first_size, *counts, *(each[0] for each in asked if each))
        most += world.outsiders.machines_added + _named_but_kept(world, caller.pool)
        machines = len(site.cluster.pools[pool].machines)
        require(machines <= most, "nothing left over", f"{pool} has {machines} machines")


def _named_but_kept(world, pool):
    """An increase comes on top of the machines that a shrink names, and they stay if it fails."""
    operations = [op for op in world.deployment.operations() if op["pool"] == pool]
    overtakers = [op for op in operations if any(OVERTOOK in e["message"] for e in op["events"])]
    failed = [op for op in operations if op["kind"] == "Shrink" and op["error"]]
    return sum(len(op["rollout"]["shrink"]["named"]) for op in failed) if overtakers else 0


def _failed_to_go(world, pool):
    endings = [(op["pool"], op["kind"], op["status"]) for op in world.deployment.operations()]
    return (pool, "Delete", "Failed") in endings


def marks_on(node):
    metadata, spec = node["metadata"], node["spec"]
    keys = [*metadata.get("annotations", {}), *metadata["labels"]]
    keys += [taint["key"] for taint in spec.get("taints", [])]
    ours = ("poolwright/", "cluster-autoscaler.", "node.kubernetes.io/exclude-from")
    cordon = ["cordon"] if spec.get("unschedulable") else []
    return cordon + [key for key in keys if key.startswith(ours)]
