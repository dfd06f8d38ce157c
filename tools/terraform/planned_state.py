"""The state that an apply would leave. Pure."""

import json

from tools.cli.documents import Json
from tools.terraform.attributes import SETTINGS, SIZE, any_case
from tools.terraform.values import UNKNOWN, is_known

UNFINISHED = ("Creating", "Failed", "Canceled")  # An apply awaits or repairs such a pool.


def another_pool(prior: Json, config: Json) -> list[str]:
    """The attributes by which the block is known to name a different pool now."""
    return [
        name
        for name in ("cluster_id", "name")
        if is_known(config[name]) and not any_case(config[name].strip("/"), prior[name].strip("/"))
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
    planned |= {name: prior[name] for name in kept if is_known(config[name])}
    if planned != prior or prior["provisioning_state"] in UNFINISHED:
        planned["provisioning_state"] = UNKNOWN
    return planned


def to_change(state: Json, config: Json) -> set[str]:
    """The attributes of the pool itself in which it is known not to be what the block states."""
    planned = planned_state(state, config)
    names = (*(each.name for each in SETTINGS), *SIZE, "properties_json", "upgrade_settings")
    return {name for name in names if is_known(planned[name]) and planned[name] != state[name]}
