"""Terraform's values: what is unknown until the apply, and what is sent with its type."""

import json
from typing import Any

from msgpack import ExtType
from pydantic.alias_generators import to_camel

UNKNOWN = ExtType(0, b"\x00")
MAP, LIST, SET = ["map", "string"], ["list", "string"], ["set", "string"]


def is_known(value: Any) -> bool:
    """Throughout: a map or a list can hold what is not."""
    if isinstance(value, ExtType):
        return False
    members = value.values() if isinstance(value, dict) else value
    return all(map(is_known, members)) if isinstance(value, dict | list) else True


def part_of(has: Any, stated: Any) -> Any:
    """What the pool has of the members that were stated, written as they were if equal."""
    if isinstance(stated, dict):
        members = has if isinstance(has, dict) else {}
        return {key: part_of(members.get(key), value) for key, value in stated.items()}
    if isinstance(stated, list) and isinstance(has, list) and len(stated) == len(has):
        is_same = all(any(part_of(each, one) == one for each in has) for one in stated)
    elif isinstance(stated, str) and stated.lower().startswith("/subscriptions/"):
        is_same = stated.lower() == str(has).lower()
    else:
        is_same = has is None and not stated
    return stated if is_same else has


def number(value: Any) -> Any:
    """Terraform sends as text a number that a float cannot hold exactly, such as 0.01."""
    return float(value) if isinstance(value, str) else value


def as_request(dynamic: Any) -> Any:
    """A dynamic value, `[type, value]`, as the API would have it."""
    if not isinstance(dynamic, list):
        return dynamic
    return _plain(json.loads(dynamic[0]), dynamic[1])


def _plain(type: Any, value: Any) -> Any:
    if type == "dynamic":
        return as_request(value)
    if type == "number":
        return number(value)
    if isinstance(value, dict):
        types = type[1] if type[0] == "object" else dict.fromkeys(value, type[1])
        return {_camel(key): _plain(types[key], member) for key, member in value.items()}
    if isinstance(value, list):
        types = type[1] if type[0] == "tuple" else [type[1]] * len(value)
        return list(map(_plain, types, value))
    return value


def _camel(key: str) -> str:
    return to_camel(key) if "_" in key else key
