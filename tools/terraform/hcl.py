"""The blocks that hand a live pool over to the provider."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tools.cli.dialects import AKS, Cluster
from tools.cli.documents import Json
from tools.terraform.attributes import SETTINGS
from tools.terraform.blocks import BLOCKS, OLDER_NAMES, Block

AZURERM_RESOURCE = "azurerm_kubernetes_cluster_node_pool"
# Settings that only `properties_json` reaches, and that a pool does not have by default.
OTHERS = ("localDNSProfile", "messageOfTheDay")


def hand_over(cluster: Cluster, pool: Json) -> Iterator[str]:
    name, dialect = pool["name"], cluster.dialect
    size = dialect.size(pool)
    values: Json = {"cluster_id": cluster.id, "name": name}
    if size.bounds:
        values |= {
            "auto_scaling_enabled": True,
            "min_count": size.bounds[0],
            "max_count": size.bounds[1],
        }
    else:
        values["node_count"] = size.count
    values |= {a.name: v for a in SETTINGS if (v := a.of(dialect, pool)) and v != a.implied}
    # AKS gives every pool upgrade settings, which few have chosen.
    blocks = {key: block for key, block in BLOCKS.items() if key != "upgrade_settings"}
    values |= Block("properties", dict(blocks)).read(pool["properties"]) if dialect is AKS else {}

    if dialect.get(pool, "mode") == "System":
        yield "# If this is azurerm's default_node_pool, it cannot be handed over: leave it out."
    yield f'resource "poolwright_node_pool" "{name}" {{'
    yield from _body(values, dict(blocks))
    yield ""
    if others := {key: pool["properties"][key] for key in OTHERS if pool["properties"].get(key)}:
        yield "  # The pool keeps these either way. State them to see their drift."
        yield f"  # properties_json = jsonencode({literal(others)})"
    yield "  # Consent to move its pods, when a change needs new nodes."
    yield "  # rollout = {}"
    yield "}"
    yield ""
    yield f"import {{\n  to = poolwright_node_pool.{name}\n  id = {literal(cluster.pool(name))}\n}}"
    if dialect is AKS:
        yield "\n# If azurerm has the pool, give its address here, and delete its resource block."
        yield f"removed {{\n  from = {AZURERM_RESOURCE}.{name}\n"
        yield "  lifecycle {\n    destroy = false\n  }\n}"


def _body(values: Json, members: dict[str, Any]) -> Iterator[str]:
    stated = {k: v for k, v in values.items() if v not in (None, [], {}) and k not in OLDER_NAMES}
    plain = {key: v for key, v in stated.items() if not isinstance(members.get(key), Block)}
    width = max(map(len, plain), default=0)
    yield from (f"  {key:{width}} = {literal(value)}" for key, value in plain.items())
    for key, value in stated.items():
        for each in () if key in plain else value if isinstance(value, list) else [value]:
            if lines := list(_body(each, members[key].members)):
                yield from (f"  {line}" for line in (f"{key} {{", *lines, "}"))


def literal(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{literal(k)} = {literal(v)}' for k, v in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    escaped = "".join(
        c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in value
    )
    return '"' + re.sub(r"([$%])\{", r"\1\1{", escaped) + '"'
