"""Seeds in which a pool's owner sends several requests quickly, behind one that is under way."""

import asyncio

from tests.simulation.sites import is_paused

SHARE = 0.45  # Of the seeds with pods.
SHARE_CALM = 0.5  # In a storm, few requests would land within one phase of the first.
LARGEST_POOL, LARGEST_SIZE = 4, 7
SHARE_AWAITED, AWAITED_SECONDS = 0.4, 60
PAUSES = (0, 0, 0, 1, 5, 20)
FIRST = {"replace": 5, "label": 2, "retire": 1, "prune": 1, "lower": 2, "refused_delete": 0.7}
FIRST_ON_AKS = {"shrink": 3, "rolling_update": 2, "delete_machines": 1}
BEHIND = {
    "label": 3,
    "scale": 4,
    "grow": 6,
    "shrink": 1,
    "lower": 2.5,
    "retire": 1.5,
    "replace": 2,
    "rollback": 3,
    "cancel": 2,
    "release": 1,
    "failing_scale": 1,
    "delete": 0.2,
    "refused_delete": 2.5,
    "failing_delete": 0.4,
}
GO_AHEAD = ("Delete", "Release", "Rollback")
BEHIND_ON_AKS = {"shrink": 5, "rolling_update": 1, "delete_machines": 1.5}


async def stack(world, caller):
    random, is_aks = world.random, world.site.provider == "aks"

    def draw(weights, on_aks, count):
        weights = weights | on_aks if is_aks else weights
        return random.choices(list(weights), list(weights.values()), k=count)

    first, behind = draw(FIRST, FIRST_ON_AKS, 1), draw(BEHIND, BEHIND_ON_AKS, random.randint(3, 6))
    if "retire" in behind[:-1] and random.random() < 0.6:  # Most other requests would be a 409.
        behind[behind.index("retire") + 1] = random.choice(("rollback", "rollback", "cancel"))
    deletes = any(request.endswith("delete") for request in first + behind)
    if "retire" in first + behind or (deletes and random.random() < 0.7):
        world.site.add_pool("spare", 1)
    if first == ["prune"]:  # These would open the nodes that it is deleting.
        behind[0] = random.choice(("release", "rollback"))
    # So that it has a revision to prune, or to return to.
    if first == ["prune"] or ("rollback" in behind and random.random() < 0.4):
        await caller.make(["replace", "wait"], pauses=[0])
    caller.share_with_canary = 0.5
    await caller.make(first, pauses=[0])
    caller.share_with_canary = 0.1

    def has_come_far():
        if first == ["prune"]:
            pools = world.site.cluster.pools
            return any(pools[name].working for name in world.site.family(caller.pool))
        return all(is_paused(op) for op in world.open(caller.pool)[:1])

    if first != ["label"]:
        await world.deployment.until(has_come_far, random.choice((0, 10, 40, 200, 200)), every=2)
        await asyncio.sleep(random.uniform(0, 2))
    if any(op["kind"] != "Prune" for op in world.open(caller.pool)):
        world.storm.struck["requests are stacked"] += 1
    for request in behind:
        await caller.make([request], pauses=PAUSES)
        shuts_out_others = request.endswith(("delete", "release"))
        if random.random() < (0.8 if shuts_out_others else SHARE_AWAITED):
            await world.deployment.until(
                lambda: _has_ended(world, caller), AWAITED_SECONDS, every=3
            )


def _has_ended(world, caller):
    """Its last request has, or must wait its turn."""
    last = [op for op in world.open(caller.pool) if op["id"] in caller.accepted[-1:]]
    return not any(op["overtakes"] or op["kind"] in GO_AHEAD for op in last)
