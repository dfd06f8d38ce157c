"""What keeps an apply from leaving the pool as its plan showed. Each gives the reason, or None."""

from dataclasses import replace

from tools.cli.client import Api
from tools.cli.documents import Json
from tools.terraform.planned_state import to_change
from tools.terraform.pool import Pool, revisions, state_of


async def retirement(api: Api, pool: Pool) -> str | None:
    if retire := pool.operation("Retire"):
        return f"It is being retired. To keep it: poolwright operations cancel {retire['name']}"
    states = {each["state"] for each in await revisions(api, pool)}
    if not states or "Active" in states or pool.operation("Rollback") or pool.operation("Create"):
        return None
    return (
        f"It is retired. `poolwright pools rollback {pool.shown['name']}` returns it to service. "
        "Once it has been pruned, an apply makes it again."
    )


def unwanted_operation(pool: Pool, prior: Json, config: Json) -> str | None:
    """One that will take away what the pool has and the block states, so no patch answers it."""
    afterwards = state_of(replace(pool, actual=pool.shown), prior)
    names = to_change(afterwards, config) - to_change(state_of(pool, prior), config)
    if not names:
        return None
    ids = " and ".join(each["name"] for each in pool.open if each["kind"] != "Create")
    return (
        f"An open operation changes {', '.join(sorted(names))} from what the block states. State "
        f"its values, or stop it with `poolwright operations cancel`: {ids}."
    )


def drift(pool: Pool, prior: Json, config: Json) -> str | None:
    """A saved plan may be old, and did not show that it would change these back."""
    now = state_of(pool, prior)
    names = sorted(name for name in to_change(now, config) if now[name] != prior[name])
    return f"Since the plan, someone has changed {', '.join(names)}. Plan again." if names else None
