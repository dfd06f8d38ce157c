"""What a `poolwright_node_pool` block states, and the mistakes that need no API to be found."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tools.cli.dialects import AKS, DIALECTS, Cluster
from tools.cli.documents import Json, at, leaves, merged
from tools.cli.failure import Failure
from tools.terraform.attributes import CLUSTER_IDS, SETTINGS, TIMEOUTS
from tools.terraform.blocks import BLOCKS, PORT_RANGE
from tools.terraform.values import as_request, is_known

DEFAULT_TIMEOUT = "3h"
DURATION = re.compile(r"([0-9]{1,6}(?:\.[0-9]+)?)([hms])")
SIZE_PATHS = ("count", "minCount", "maxCount", "enableAutoScaling", "replicas", "autoScaling")


def cluster_id_of(config: Json) -> Any:
    return config["cluster_id"] or config["kubernetes_cluster_id"]


def rollout_of(values: Json) -> Json | None:
    """A null member is one that is not stated, except that `retain_seconds = null` is for ever."""
    rollout = as_request(values["rollout"])
    if not is_known(rollout):
        return {}
    if not isinstance(rollout, dict):
        return None
    return {key: v for key, v in rollout.items() if v is not None or key == "retainSeconds"}


def other_properties(values: Json) -> Json:
    """Those of `properties_json` and of the blocks."""
    properties = _of_blocks(values)
    if at(properties, "linuxOSConfig.swapFileSizeMB"):  # AKS refuses swap without it.
        properties = merged(properties, {"kubeletConfig": {"failSwapOn": False}})
    return merged(properties, json.loads(values["properties_json"] or "{}"))


def _of_blocks(values: Json) -> Json:
    stated = {name: values[name] for name in BLOCKS if values[name] and is_known(values[name])}
    written = {BLOCKS[name].key: BLOCKS[name].write(value) for name, value in stated.items()}
    return {key: value for key, value in written.items() if value}


def timeout_seconds(values: Json, step: str) -> float:
    text = at(values, f"timeouts.{step}") or DEFAULT_TIMEOUT
    return sum(float(n) * {"h": 3600, "m": 60, "s": 1}[unit] for n, unit in DURATION.findall(text))


def mistakes(config: Json) -> Iterator[tuple[str, str]]:
    """Each attribute that is wrong, and how."""
    yield from _in_place(config)
    yield from _in_size(config)
    rollout = as_request(config["rollout"])
    if is_known(rollout) and not isinstance(rollout, dict | None):
        yield "rollout", "rollout must be an object, such as {} or { batch_soak_seconds = 120 }."
    for entry in config["accept"] or () if is_known(config["accept"]) else ():
        if not re.fullmatch(r"[ -+\--~]+", entry or ""):  # It goes in a header, between commas.
            yield "accept", "Each entry of accept is one blocker's code, or its code:object."
    if sum(at(config, f"linux_os_config.sysctl_config.{end}") is None for end in PORT_RANGE) == 1:
        yield "linux_os_config", f"State both {' and '.join(PORT_RANGE)}, or neither."
    if isinstance(text := config["properties_json"], str):
        yield from (("properties_json", complaint) for complaint in _in_json(text, config))
    for step in TIMEOUTS:
        text = at(config, f"timeouts.{step}")
        if isinstance(text, str) and not re.fullmatch(f"({DURATION.pattern})+", text):
            yield "timeouts", f"timeouts.{step} must be a time such as 90m or 1h30m."
    for attribute in SETTINGS:
        value = config[attribute.name]
        members = value.values() if isinstance(value, dict) else value
        if isinstance(value, dict | list) and None in members:
            yield attribute.name, f"{attribute.name} holds a null; leave that entry out."


def _in_place(config: Json) -> Iterator[tuple[str, str]]:
    stated = [config[name] for name in CLUSTER_IDS if config[name] is not None]
    if not stated or (is_known(stated) and len(set(stated)) > 1):
        yield "cluster_id", "State either cluster_id or kubernetes_cluster_id."
    if not (stated and is_known(stated)):
        return
    try:
        cluster = Cluster.parse(stated[0])
        if isinstance(config["name"], str):
            cluster.pool(config["name"])
    except Failure as failure:
        yield "cluster_id", str(failure)
        return
    lacking = [each.name for each in SETTINGS if each.path(cluster.dialect) is None]
    for name in (*lacking, *(() if cluster.dialect is AKS else BLOCKS)):
        if config[name] and is_known(config[name]):
            yield name, f"A pool on {cluster.dialect.title} has no {name}."


def _in_size(config: Json) -> Iterator[tuple[str, str]]:
    autoscales = config["auto_scaling_enabled"]
    for name in ("min_count", "max_count") if is_known(autoscales) else ():
        if autoscales and config[name] is None:
            yield name, f"auto_scaling_enabled needs {name}."
        elif not autoscales and config[name] and is_known(config[name]):
            yield name, f"{name} needs auto_scaling_enabled = true."


def _in_json(text: str, config: Json) -> Iterator[str]:
    try:
        properties: Any = json.loads(text)
    except ValueError as error:
        yield f"properties_json is not JSON: {error}."
        return
    if not isinstance(properties, dict) or "properties" in properties:
        yield "properties_json must be an object of a pool's properties, with nothing around it."
        return
    owners = {a.path(d): a.name for a in SETTINGS for d in DIALECTS.values()}
    owners |= {f"properties.{name}": "node_count and its bounds" for name in SIZE_PATHS}
    owners |= {path: "its block" for path, _ in leaves(_of_blocks(config), "properties.")}
    for path, name in owners.items():
        if path and at({"properties": properties}, path) is not None:
            yield f"Use {name}, and leave {path} out of properties_json."
