"""The state that an apply would leave. Pure."""

import json

from tools.cli.documents import Json
from tools.terraform.attributes import CLUSTER_IDS, COMPUTED, OF_THE_POOL, SETTINGS, any_case
from tools.terraform.configuration import cluster_id_of
from tools.terraform.pool import RETIRED
from tools.terraform.values import UNKNOWN, is_known

# An apply awaits or repairs such a pool, or says why it cannot.
UNFINISHED = ("Creating", "Failed", "Canceled", RETIRED)


def another_pool(prior: Json, config: Json) -> list[str]:
    """The attributes by which the block is known to name a different pool now."""
    return [
        name
        for name, stated in (("cluster_id", cluster_id_of(config)), ("name", config["name"]))
        if is_known(stated) and not any_case(stated.strip("/"), prior[name].strip("/"))
    ]


def planned_state(prior: Json | None, config: Json) -> Json:
    """Terraform takes the prior value for the stated one, where the two mean the same."""
    planned = config | dict.fromkeys(CLUSTER_IDS, cluster_id_of(config))
    for attribute in SETTINGS:
        stated, was = config[attribute.name], prior[attribute.name] if prior else UNKNOWN
        if prior and was is not None and is_known(stated) and attribute.is_met(stated, was):
            planned[attribute.name] = was if stated != "" else stated
        elif stated is None:
            planned[attribute.name] = attribute.empty if attribute.clears else was
    planned["auto_scaling_enabled"] = config["auto_scaling_enabled"] or False
    if prior is None:
        count = UNKNOWN if config["node_count"] is None else config["node_count"]
        return planned | dict.fromkeys(COMPUTED, UNKNOWN) | {"node_count": count}
    if planned["auto_scaling_enabled"] is True or config["node_count"] is None:
        planned["node_count"] = prior["node_count"]
    texts = prior["properties_json"], config["properties_json"]
    if all(isinstance(text, str) for text in texts) and json.loads(texts[0]) == json.loads(
        texts[1]
    ):
        planned["properties_json"] = texts[0]
    planned |= {name: prior[name] for name in COMPUTED}
    if is_known([cluster_id_of(config), config["name"]]) and not another_pool(prior, config):
        planned |= {name: prior[name] for name in (*CLUSTER_IDS, "name") if prior[name]}
    if planned != prior or prior["provisioning_state"] in UNFINISHED:
        planned |= {"provisioning_state": UNKNOWN, "plan_digest": UNKNOWN}
    return planned


def changed(prior: Json, planned: Json) -> list[str]:
    """The attributes of the pool itself that the plan is known to change."""
    return [n for n in OF_THE_POOL if is_known(planned[n]) and planned[n] != prior[n]]
