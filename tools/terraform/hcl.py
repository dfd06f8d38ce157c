"""The blocks that hand a live pool over to the provider."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tools.cli.dialects import AKS, Cluster
from tools.cli.documents import Json
from tools.terraform.attributes import SETTINGS

AZURERM_RESOURCE = "azurerm_kubernetes_cluster_node_pool"
# Settings that only `properties_json` reaches, and that a pool does not have by default.
OTHERS = ("kubeletConfig", "linuxOSConfig", "windowsProfile", "localDNSProfile", "messageOfTheDay")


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
    width = max(map(len, values))

    yield f'resource "poolwright_node_pool" "{name}" {{'
    yield from (f"  {key:{width}} = {literal(value)}" for key, value in values.items())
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
