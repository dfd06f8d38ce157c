"""`terraform plan`: the state that an apply would leave, and Poolwright's own plan for it."""

import json

from tools.cli.client import Api
from tools.cli.dialects import Cluster
from tools.cli.documents import Json
from tools.cli.failure import Refusal
from tools.cli.terminal import counted
from tools.terraform import pool as pools
from tools.terraform import requests
from tools.terraform.attributes import SETTINGS, any_case
from tools.terraform.diagnostics import Diagnostics
from tools.terraform.values import UNKNOWN, is_known

UNFINISHED = ("Creating", "Failed", "Canceled")  # An apply awaits or repairs such a pool.


def another_pool(prior: Json, config: Json) -> list[str]:
    """The attributes by which the block now names a different pool."""
    return [
        name
        for name in ("cluster_id", "name")
        if not (
            is_known(config[name]) and any_case(config[name].strip("/"), prior[name].strip("/"))
        )
    ]


def planned_state(prior: Json | None, config: Json) -> Json:
    """Terraform takes the prior value for the stated one, where the two mean the same."""
    planned = dict(config)
    for attribute in SETTINGS:
        stated, was = config[attribute.name], prior[attribute.name] if prior else UNKNOWN
        if prior and was is not None and is_known(stated) and attribute.is_met(stated, was):
            planned[attribute.name] = was if stated != "" else stated
        elif stated is None:
            planned[attribute.name] = attribute.empty if attribute.clears else was
    planned["auto_scaling_enabled"] = config["auto_scaling_enabled"] or False
    if prior is None:
        count = UNKNOWN if config["node_count"] is None else config["node_count"]
        return planned | {"id": UNKNOWN, "provisioning_state": UNKNOWN, "node_count": count}
    stays_autoscaled = prior["auto_scaling_enabled"] and planned["auto_scaling_enabled"] is True
    if prior["node_count"] is not None and (stays_autoscaled or config["node_count"] is None):
        planned["node_count"] = prior["node_count"]
    texts = prior["properties_json"], config["properties_json"]
    if all(isinstance(text, str) for text in texts) and json.loads(texts[0]) == json.loads(
        texts[1]
    ):
        planned["properties_json"] = texts[0]
    kept = {"id", "provisioning_state", "cluster_id", "name"} - set(another_pool(prior, config))
    planned |= {name: prior[name] for name in kept}
    if planned != prior or prior["provisioning_state"] in UNFINISHED:
        planned["provisioning_state"] = UNKNOWN
    return planned


async def check_create(api: Api, config: Json, said: Diagnostics) -> None:
    if not is_known([config["cluster_id"], config["name"], config["vm_size"]]):
        return  # Terraform plans again during the apply, when they are known.
    cluster, name = Cluster.parse(config["cluster_id"]), config["name"]
    if await api.find(cluster.id) is None:
        said.warn(f"{name}: its cluster does not exist yet", "It is planned during the apply.")
    elif await pools.read(api, cluster, name):
        said.warn(f"{name} exists already", import_hint(cluster.pool(name)))
    else:
        body = await requests.creation(api, cluster, config)
        plan = await api.send("POST", f"{cluster.pool(name)}/plan", body, query={"method": "PUT"})
        said.add_findings(name, plan.body)


async def check_update(api: Api, prior: Json, config: Json, said: Diagnostics) -> None:
    name, pool = prior["name"], await pools.read(api, *pools.split_id(prior["id"]))
    if pool is None:
        said.fail(f"{name} has gone", "Plan again, with a refresh.")
        return
    update = await requests.update(api, pool, prior, config)
    plan = update.plan
    if plan["action"] == "Replace":
        fields = ", ".join(each["path"] for each in plan["changes"] if each["needsNewNodes"])
        if config["rollout"] is None:
            detail = f"{fields} cannot change in place. To move its pods, add: rollout = {{}}"
            said.fail(f"{name} needs new nodes", detail, "rollout")
        else:
            extra = counted(plan["extraNodes"], "extra node")
            detail = (
                f"For {fields or 'force'}, its pods move to new nodes: {extra} while both exist."
            )
            said.warn(f"{name} will be replaced, with {extra}", detail)
    elif plan["action"] == "Upgrade":
        said.warn(
            f"{name} will be upgraded in place", "The backend restarts its nodes, with no way back."
        )
    if opening := plan["nextOpening"]:
        said.warn(f"{name} waits for its window", f"It opens at {opening}.")
    said.add_findings(name, plan)
    for each in plan["pending"]:
        detail = "The apply waits for it. " if update.has_patch or update.shrink else ""
        summary = (
            f"{name}: {each['kind']} {each['name']} is {'paused' if each['paused'] else 'open'}"
        )
        said.warn(summary, f"{detail}{each['waitingFor']}")
    if update.shrink and not (pool.operation("Shrink") or pool.operation("Create")):
        shrink = await api.send(
            "POST", f"{pool.path}/plan", update.shrink, query={"action": "shrink"}
        )
        said.warn(f"{name} will be shrunk", "The nodes that go are drained first.")
        said.add_findings(name, shrink.body)


async def check_destroy(api: Api, state: Json, said: Diagnostics) -> None:
    name, pool = state["name"], await pools.read(api, *pools.split_id(state["id"]))
    if pool is None:
        return
    if state["drain_on_destroy"] is False:
        detail = "drain_on_destroy is false, so its machines go with whatever runs on them."
        said.warn(f"{name} will be deleted undrained", detail)
    elif not pool.operation("Retire") and await is_serving(api, pool):
        body = requests.retirement(state)
        plan = await api.send("POST", f"{pool.path}/plan", body, query={"action": "retire"})
        said.add_findings(name, plan.body)
        if plan.body["blockers"]:
            detail = (
                "Its pods must have somewhere to go. To delete it all the same, first apply "
                "drain_on_destroy = false."
            )
            said.fail(f"{name} cannot be retired", detail)


async def is_serving(api: Api, pool: pools.Pool) -> bool:
    return any(each["state"] == "Active" for each in await revisions(api, pool))


async def revisions(api: Api, pool: pools.Pool) -> list[Json]:
    try:
        return await api.all(f"{pool.path}/revisions")
    except Refusal as refusal:
        if refusal.status == 404 and refusal.code:
            return []
        raise


def import_hint(id: str) -> str:
    return f'To manage it here, import it: add an import block with id = "{id}".'
