"""What must be true of the backend and the cluster at the moment that an operation succeeds."""


def shortfalls(world, operation, machines_at_start):
    """Each way in which it is not."""
    site, name, kind = world.site, operation["pool"], operation["kind"]
    if kind == "Delete":
        yield from site.family(name)
    if kind in ("Delete", "Prune", "Abort", "Release"):  # The audit finds what these leave.
        return
    revisions = [r for r in world.revisions(name) if r["name"] in site.cluster.pools]
    if kind == "Retire":
        yield from _still_serving(world, operation, revisions)
        return
    # A release drops a rollout where it stands, and the writes ahead of it go to the Active pool.
    states = (
        ("Active", "Incoming") if operation["overtakes"] or operation["rollout"] else ("Active",)
    )
    serving = [r["name"] for r in revisions if r["state"] in states] or [name]
    pools = [site.cluster.pools[each] for each in serving if each in site.cluster.pools]
    wish = world.wish_of(operation)
    if operation["overtakes"]:  # Its rollout goes on, and may have surged.
        if not any(len(pool.machines) >= (wish.count or 0) for pool in pools):
            yield f"fewer than {wish.count} machines"
    elif not pools and world.referee.has_lost_a_pool:  # Nothing can promise that it stays.
        return
    elif len(pools) != 1:
        yield f"{len(pools)} serving pools"
    elif kind == "Shrink":
        yield from _not_shrunk(world, operation, wish, pools[0])
    elif kind == "Rollback" and operation["rollout"]["move"]["endsRetirement"]:
        cordoned = (n["metadata"]["name"] for n in site.nodes_of(pools[0].name) if _is_cordoned(n))
        yield from (f"{node} cordoned" for node in cordoned if node not in world.outsiders.cordoned)
    elif kind == "RollingUpdate":
        yield from (machine for machine in pools[0].machines if machine in machines_at_start)
    else:
        yield from _pods_left_behind(site, operation, revisions)
        if kind != "Rollback":
            yield from _differences(world, operation, wish, pools[0])


def _is_cordoned(node):
    return node["spec"].get("unschedulable")


def _still_serving(world, operation, revisions):
    yield from (f"{r['name']} {r['state']}" for r in revisions if r["state"] == "Active")
    yield from _pods_left_behind(world.site, operation, revisions)


def _not_shrunk(world, operation, wish, pool):
    bounds = world.site.bounds_of(pool.name)
    if wish.machine in pool.machines:
        yield wish.machine
    if bounds and len(pool.machines) < bounds[0]:
        yield f"fewer machines than its minimum of {bounds[0]}"
    most = (wish.at_most or 0) + world.outsiders.machines_added
    if operation["rollout"]["shrink"]["removing"]:  # An increase may have followed the removal.
        later = (op for op in world.deployment.operations() if op["overtakes"])
        after = (op for op in later if op["startTime"] > operation["startTime"])
        most = max([most, *(world.wish_of(op).count or 0 for op in after)])
    if wish.at_most is not None and len(pool.machines) > max(most, *(bounds or (0,))[:1]):
        yield f"{len(pool.machines)} machines"


def _pods_left_behind(site, operation, revisions):
    source = operation["rollout"] and operation["rollout"]["move"]["source"]
    for name in (revision["name"] for revision in revisions if revision["number"] == source):
        for node in site.cluster.pools[name].machines:
            # One that returns whenever it is evicted is left for the prune to name.
            pods = (pod["metadata"]["name"] for pod in site.kubernetes.pods_on(node))
            yield from (f"{pod} on {node}" for pod in pods if not pod.startswith("agent"))


def _differences(world, operation, wish, pool):
    site = world.site
    if pool.working:
        yield f"{pool.name} {pool.state}"
    asked = {"serial": wish.serial}
    if operation["kind"] == "Replace" or not _was_overtaken_by_a_rollback(world, operation):
        asked["vm size"] = wish.vm_size
    if not any("superseded" in event["message"] for event in operation["events"]):
        asked |= {"count": wish.count, "bounds": wish.bounds}
    has = {
        "serial": site.serial_of(pool.name),
        "vm size": pool.size.name,
        "count": len(pool.machines),
        "bounds": site.bounds_of(pool.name),
    }
    for field, value in asked.items():
        if value not in (None, has[field]):
            yield f"{field} {has[field]}, not {value}"


def _was_overtaken_by_a_rollback(world, operation):
    """The rollback is the later request, so a size that this one only repeated must stay undone."""
    return any(
        (other["kind"], other["pool"], other["status"])
        == ("Rollback", operation["pool"], "Succeeded")
        and other["startTime"] > operation["startTime"]
        for other in world.deployment.operations()
    )
