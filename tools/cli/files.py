"""A file of YAML or JSON, with each mistake in it as one line."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import yaml

from tools.cli.documents import Json
from tools.cli.failure import Failure

MAX_BYTES = 1024 * 1024
MAX_VALUES = 50_000  # YAML's aliases can make a small file stand for billions.

T = TypeVar("T")


def label_of(path: Path) -> str:
    return "Standard input" if str(path) == "-" else str(path)


def read_file(path: Path, convert: Callable[[Any], T]) -> T:
    """`convert` says what is wrong with a `ValueError`."""
    try:
        return convert(_load(path))
    except OSError as error:
        cause = f"{error.strerror}."
    except json.JSONDecodeError as error:
        cause = f"not JSON at line {error.lineno}, column {error.colno}: {error.msg}."
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = f"not YAML{line}: {', '.join(filter(None, (error.context, error.problem)))}."
    except (yaml.YAMLError, UnicodeError):
        cause = "not text in UTF-8, or in UTF-16 with a byte order mark."
    except RecursionError:
        cause = "nested too deeply."
    except ValueError as error:
        cause = str(error)
    raise Failure(f"{label_of(path)}: {cause}")


def _load(path: Path) -> Any:
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError("larger than 1 MiB, which no request is.")
    if path.suffix.lower() == ".json":
        return json.loads(content, object_pairs_hook=_unrepeated)
    return yaml.load(content, _Loader)


def _unrepeated(pairs: Iterable[tuple[str, Any]]) -> Json:
    result: Json = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"{key} is stated twice.")
        result[key] = value
    return result


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        _unrepeated((str(key.value), None) for key, _ in node.value)
        return super().construct_mapping(node, deep)


def check_values(value: Any, path: str, seen: Iterator[int]) -> None:
    """YAML reads some bare words as dates or booleans, which JSON would drop or respell."""
    if next(seen) > MAX_VALUES:
        raise ValueError(f"holds more than {MAX_VALUES} values.")
    if isinstance(value, dict):
        for key, member in value.items():
            if not isinstance(key, str):
                raise ValueError(f"a key in {path or 'it'} reads as {key}. Put it in quotes.")
            check_values(member, f"{path}.{key}".lstrip("."), seen)
    elif isinstance(value, list):
        for member in value:
            check_values(member, path, seen)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{path} is not a finite number.")
    elif not isinstance(value, str | int | float | None):
        raise ValueError(f"{path} reads as a {type(value).__name__}. Put it in quotes.")
