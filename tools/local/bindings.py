"""The functions of `function_app.py`, found by their declared triggers, as Azure finds them."""

import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from shared.domain.model import Json


@dataclass(frozen=True)
class Function:
    binding: Json
    options: Json  # Its extension's section of host.json.
    code: Callable[..., Awaitable[Any]]

    async def invoke(self, argument: object) -> Any:
        return await self.code(**{self.binding["name"]: argument})


@cache  # The SDK refuses to list its functions twice.
def functions() -> dict[str, Function]:
    """By the type of their trigger."""
    import function_app

    host = json.loads(Path(function_app.__file__).with_name("host.json").read_bytes())
    found = {}
    for function in function_app.app.get_functions():
        for binding in json.loads(function.get_function_json())["bindings"]:
            if binding["type"].endswith("Trigger"):
                options = host["extensions"].get(binding["type"].removesuffix("Trigger"), {})
                found[binding["type"]] = Function(binding, options, function.get_user_function())
    return found


def period_of(schedule: str) -> float:
    """Seconds between ticks, for the forms of schedule that the timer declares."""
    if schedule == "0 * * * * *":
        return 60
    match = re.fullmatch(r"\*/(\d+)(?: \*){5}|00:00:([\d.]+)", schedule)
    if match is None:
        raise ValueError(f"The local host cannot follow the schedule {schedule!r}.")
    return float(match[1] or match[2])
