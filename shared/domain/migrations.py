"""Brings a document of an earlier format up to this one, in memory. Its next save stores that."""

from collections.abc import Callable

from shared.domain.model import Json


def _from_format_1(stored: Json) -> Json:
    if stored["type"] != "operation":
        return stored
    operation = dict(stored)
    operation["controls"] = operation.pop("orders")
    return operation


MIGRATIONS: dict[int, Callable[[Json], Json]] = {1: _from_format_1}


def migrated(stored: Json) -> Json:
    while migrate := MIGRATIONS.get(version := stored["schemaVersion"]):
        stored = migrate(stored) | {"schemaVersion": version + 1}
    return stored
