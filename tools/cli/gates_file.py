"""The file that `--gates` names: the list that is a rollout's `gates`."""

from contextlib import suppress
from itertools import count
from typing import Any

from tools.cli.documents import Json
from tools.cli.files import check_values


def gates_in(content: Any) -> list[Json]:
    if isinstance(content, dict) and content.keys() == {"gates"}:
        content = content["gates"]
    if not (content and isinstance(content, list) and all(isinstance(g, dict) for g in content)):
        raise ValueError("must be a list of gates, each with a name and prometheus or webhook.")
    check_values(content, "gates", count())
    for gate in content:
        query = gate.get("prometheus")
        for bound in ("min", "max") if isinstance(query, dict) else ():
            if isinstance(query.get(bound), str):  # YAML reads 1e-2 as text.
                with suppress(ValueError):
                    query[bound] = float(query[bound])
    return list(content)
