"""Seeds in which a pool's owner takes capacity away."""

SHARE = 0.3
SHARE_WITH_SPARE_POOL = 0.85  # Without one, most such requests must be blocked.


def with_removals(world, requests):
    """The requests, in some seeds with a shrink or a retirement first, and maybe more later."""
    random = world.random
    if random.random() >= SHARE:
        return requests
    if random.random() < SHARE_WITH_SPARE_POOL:
        world.site.add_pool("spare", random.randint(1, 2))
    removals = ["retire", "retire", "shrink"] + ["shrink"] * 2 * (world.site.provider == "aks")
    first, *rest = requests
    if random.random() < 0.25:  # Of a pool that has had a rollout.
        return [first, "wait", random.choice(removals), *rest]
    rest.insert(random.randint(0, len(rest)), random.choice([first, *removals]))
    return [random.choice(removals), *rest]
