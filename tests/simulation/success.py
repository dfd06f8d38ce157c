"""What must be true of the backend and the cluster at the moment that an operation succeeds."""


def shortfalls(world, operation):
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
    wish, entry = world.wish_of(operation), world.ledger[operation]
    if operation["overtakes"]:  # Its rollout goes on, and may have surged.
        together = sum if world.surges.serves_beside(operation) else max
        if together([0, *(len(pool.machines) for pool in pools)]) < (wish.count or 0):
            yield f"fewer than {wish.count} machines"
    elif not pools and _was_lost_meanwhile(world, entry):
        return
    elif len(pools) != 1:
        yield f"{len(pools)} serving pools"
    else:
        yield from _lacking(world, operation, revisions, pools[0])


def _lacking(world, operation, revisions, pool):
    site, kind = world.site, operation["kind"]
    wish, entry = world.wish_of(operation), world.ledger[operation]
    if wish.power:
        is_stopped = wish.power == "Stopped"
        if site.is_stopped(pool.name) != is_stopped or (is_stopped and pool.machines):
            yield f"{pool.name} with {len(pool.machines)} machines, not {wish.power}"
    elif wish.machine or wish.at_most is not None:
        yield from _not_shrunk(world, entry, pool)
    elif kind == "Rollback" and entry.served_before is None:
        cordoned = (n["metadata"]["name"] for n in site.nodes_of(pool.name) if _is_cordoned(n))
        yield from (f"{node} cordoned" for node in cordoned if node not in world.outsiders.cordoned)
    elif kind == "RollingUpdate":
        yield from (machine for machine in pool.machines if machine in entry.machines_at_start)
    else:
        yield from _pods_left_behind(world, operation, revisions)
        if kind != "Rollback":
            yield from _differences(world, operation, wish, pool)


def _was_lost_meanwhile(world, entry):
    """Nothing can promise that a pool stays between the last look and the save."""
    return world.referee.lost.get(entry.served_after, -1) >= entry.accepted_at


def _is_cordoned(node):
    return node["spec"].get("unschedulable")


def _still_serving(world, operation, revisions):
    yield from (f"{r['name']} {r['state']}" for r in revisions if r["state"] == "Active")
    yield from _pods_left_behind(world, operation, revisions)


def _not_shrunk(world, entry, pool):
    wish, bounds = entry.wish, world.site.bounds_of(pool.name)
    if wish.machine in pool.machines:
        yield wish.machine
    if wish.machine and wish.machine not in entry.machines_at_start:
        yield f"the pool as it was: {wish.machine} had left it"
    has_removed = not entry.machines_at_start <= pool.machines.keys()
    if bounds and has_removed and len(pool.machines) < bounds[0] and not wish.is_undrained:
        yield f"fewer machines than its minimum of {bounds[0]}"
    if wish.at_most is None:
        return
    most = wish.at_most
    if bounds:
        most = max(most + world.outsiders.machines_added[entry.operation["pool"]], bounds[0])
    elif entry.was_sent:  # An increase that came too late to cancel it follows the removal.
        raised = (each for each in world.ledger.later_sizes(entry) if each.was_sent)
        most = max([most, *(each.wish.count for each in raised)])
    if len(pool.machines) > most:
        yield f"{len(pool.machines)} machines"


def _pods_left_behind(world, operation, revisions):
    site, source = world.site, operation["rollout"] and operation["rollout"]["move"]["source"]
    # One that has returned since it was evicted is left for the prune to name.
    returned = tuple(world.obstacles.evicted & {"agent"})
    had_come = world.ledger[operation].placed_at_ending
    for name in (revision["name"] for revision in revisions if revision["number"] == source):
        for node in site.cluster.pools[name].machines:
            pods = (pod["metadata"]["name"] for pod in site.kubernetes.pods_on(node))
            pods = (pod for pod in pods if had_come is None or (pod, node) in had_come)
            yield from (f"{pod} on {node}" for pod in pods if not pod.startswith(returned))


def _differences(world, operation, wish, pool):
    site = world.site
    if pool.working:
        yield f"{pool.name} {pool.state}"
    asked = {"serial": wish.serial}
    if operation["kind"] == "Replace" or not _was_overtaken_by_a_rollback(world, operation):
        asked["vm size"] = wish.vm_size
    passed = (each for each in world.ledger[operation].behind if each.operation["open"])
    if operation["isIncrease"] and any(each.wish.vm_size == wish.vm_size for each in passed):
        asked.pop("vm size", None)  # It repeats a replacement's, and does not wait for that.
    later = world.ledger.later_sizes(world.ledger[operation])
    # An increase that came too late to cancel a shrink follows its removal.
    is_raised = operation["kind"] == "Shrink" and any(e.was_sent or e.succeeded for e in later)
    if not (is_raised or (wish.is_more_than_a_size and later)):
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
