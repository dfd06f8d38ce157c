"""Misspelt property names. AKS ignores a name that it does not know, so it would change nothing."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from shared.providers.aks.schema import AgentPoolProperties
from shared.providers.aro.schema import NodePoolProperties
from tools.cli.dialects import AKS, ARO, Dialect
from tools.cli.documents import Json
from tools.cli.failure import Failure
from tools.terraform.attributes import SETTINGS

MODELS: dict[Dialect, type[BaseModel]] = {AKS: AgentPoolProperties, ARO: NodePoolProperties}
USERS_KEYS = ("tags", "nodeLabels", "vnetDNSOverrides", "kubeDNSOverrides")
CLOSE = 0.8


def unknown_names(dialect: Dialect, body: Json, live: Json | None) -> list[str]:
    """A warning for each. One that is close to a name of ours or Terraform's is refused."""
    elsewhere = {"rollout": "rollout, beside properties", "nodecount": "count"}
    for attribute in SETTINGS:  # Terraform's names, and those of our options.
        if path := attribute.path(dialect):
            for name in filter(None, (attribute.name, attribute.setting)):
                elsewhere[_letters(name)] = path.removeprefix("properties.")
    has = (live or {}).get("properties")
    return list(_unknown(body.get("properties"), MODELS.get(dialect), has, "", elsewhere))


def _unknown(
    stated: Any, model: type[BaseModel] | None, has: Any, under: str, elsewhere: dict[str, str]
) -> Iterator[str]:
    fields = {str(f.alias).lower(): f for f in model.model_fields.values()} if model else {}
    has = has if isinstance(has, dict) else {}
    for key, value in stated.items() if isinstance(stated, dict) else ():
        if (field := fields.get(key.lower())) or key in has or (not model and key.isalnum()):
            kinds = get_args(field.annotation) if field else ()
            inner = next(
                (k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None
            )
            if key.lower() not in map(str.lower, USERS_KEYS):
                yield from _unknown(value, inner, has.get(key), f"{under}{key}.", {})
            continue
        known = elsewhere | {_letters(name): str(each.alias) for name, each in fields.items()}
        close = get_close_matches(_letters(key), known, 1, CLOSE)
        if (
            meant := known[close[0]]
            if close
            else None
            if model
            else to_camel(key.replace("-", "_"))
        ):
            raise Failure(f"A pool has no {under}{key}. Did you mean {under}{meant}?")
        yield f"{under}{key} is not a property that Poolwright knows. It is sent as it is."


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
