"""Seeds in which a pool's owner takes capacity away."""

SHARE, SHARE_STOPPED = 0.5, 0.3
SHARE_WITH_SPARE_POOL = 0.85  # Without one, most such requests must be blocked.
REMOVALS = ["retire", "retire", "shrink", "lower", "lower", "drained_delete", "drained_delete"]
REMOVALS_ON_AKS = ["shrink", "shrink", "delete_machines", "delete_machines"]
# Only AKS remembers a stopped pool's size, so none of these states one.
AFTER_A_STOP = ["cancel", "start", "start", "wait", "wait", "label", "again", "delete", "pause"]


def with_removals(world, requests):
    """The requests, in some seeds with one that removes machines first, and maybe more later."""
    random, is_aks = world.random, world.site.provider == "aks"
    if random.random() >= SHARE:
        return requests
    if random.random() < SHARE_WITH_SPARE_POOL:
        world.site.add_pool("spare", random.randint(1, 2))
    if is_aks and random.random() < SHARE_STOPPED:
        return ["stop", *random.choices(AFTER_A_STOP, k=random.randint(0, 3))]
    removals = REMOVALS + (REMOVALS_ON_AKS if is_aks else [])
    first, *rest = requests
    if random.random() < 0.25:  # Of a pool that has had a rollout.
        return [first, "wait", random.choice(removals), *rest]
    rest.insert(random.randint(0, len(rest)), random.choice([first, *removals]))
    return [random.choice(removals), *rest]
