"""Files of YAML or JSON. Every kind is read by the same rules, with each mistake as one line."""

import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import yaml

from tools.cli.documents import Json
from tools.cli.failure import Failure

MAX_BYTES = 1024 * 1024
MAX_VALUES = 50_000  # YAML's aliases can make a small file stand for billions.
# Each is matched against a value's dotted path.
ONLY_TEXT = re.compile(
    r"""\.(name|id|key|value|endpoint|fromPlan|clusters|pools|locations|orchestratorVersion
    |availabilityZones?|upgradeSettings\.max(Surge|Unavailable))$
    |\.(tags|nodeLabels|clusterTags|poolTags)\.""",
    re.VERBOSE | re.IGNORECASE,
)
ONLY_NUMBER = re.compile(
    r"""\.(\w*(seconds|minutes|count|GiB|GB|MB)|maxPods|replicas|maxConcurrent|failures|min|max
    |size|batchSize|maxFailures)$""",
    re.VERBOSE | re.IGNORECASE,
)
NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
CHOOSES_POOLS = re.compile(r"^(\.waves)?\.select(\.|$)|^\.waves\.size$")

T = TypeVar("T")


def label_of(path: Path) -> str:
    return "Standard input" if str(path) == "-" else str(path)


def read_file(path: Path, convert: Callable[[list[Any]], T]) -> T:
    """`convert` is given the file's documents, and says what is wrong with a `ValueError`."""
    try:
        seen = count()
        documents = (_plain(document, "", seen) for document in _load(path))
        return convert([each for each in documents if each is not _BLANK])
    except OSError as error:
        cause = f"{error.strerror}."
    except json.JSONDecodeError as error:
        cause = f"not JSON at line {error.lineno}, column {error.colno}: {error.msg}."
        if re.match(r"\s*(//|/\*|#|[]}]|,\s*[]}])", error.doc[error.pos :]):
            cause += " JSON has no comments, and no comma after a last member. YAML has both."
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = f"not YAML{line}: {', '.join(filter(None, (error.context, error.problem)))}."
        if error.problem_mark and "\xa0" in (error.problem_mark.buffer or ""):
            cause += " It holds a no-break space, as text from a web page may."
    except (yaml.YAMLError, UnicodeError):
        cause = "not text in UTF-8, or in UTF-16 with a byte order mark."
    except RecursionError:
        cause = "nested too deeply."
    except ValueError as error:
        cause = str(error)
    raise Failure(f"{label_of(path)}: {cause}")


def gates_in(documents: list[Any]) -> list[Json]:
    """For the file that `--gates` names."""
    gates = []
    for document in documents:
        is_wrapped = isinstance(document, dict) and document.keys() == {"gates"}
        listed = document["gates"] if is_wrapped else document
        gates += listed if isinstance(listed, list) else [listed]
    if not (gates and all(isinstance(gate, dict) for gate in gates)):
        raise ValueError("must be a list of gates, each with a name and prometheus or webhook.")
    return gates


def _load(path: Path) -> list[Any]:
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError("larger than 1 MiB, which no request is.")
    if path.suffix.lower() == ".json":
        return [json.loads(content, object_pairs_hook=_unrepeated)]
    return list(yaml.load_all(content, _Loader))


def _unrepeated(pairs: Iterable[tuple[str, Any]]) -> Json:
    result: Json = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"{key} is stated twice.")
        result[key] = value
    return result


@dataclass(frozen=True)
class _Bare:
    """A word without quotes, such as `1.30` or `on`. Its place tells whether it is text."""

    text: str
    value: Any


_BLANK = _Bare("", None)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        _unrepeated((str(key.value), None) for key, _ in node.value)
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        kind = node.tag.removeprefix("tag:yaml.org,2002:")
        # YAML would read 010 as 8, and 1:30 as 90.
        is_odd = kind in ("int", "float") and re.match(r"[-+]?0[0-9_xb]|.*:", str(node.value))
        if isinstance(node, yaml.ScalarNode) and (is_odd or kind in ("timestamp", "value")):
            return node.value
        value = super().construct_object(node, deep)
        if not isinstance(value, int | float | None):
            return value
        return _Bare(node.value, value) if node.value else _BLANK


def _plain(value: Any, path: str, seen: Iterator[int]) -> Any:
    """As JSON would hold it, or `_BLANK`."""
    if next(seen) > MAX_VALUES:
        raise ValueError(f"holds more than {MAX_VALUES} values.")
    if value is _BLANK:
        if CHOOSES_POOLS.search(path):
            raise ValueError(f"{path[1:]} has no value. Check how the lines below it are indented.")
        return value
    if isinstance(value, _Bare):
        value = value.text if value.value is not None and ONLY_TEXT.search(path) else value.value
    if isinstance(value, dict):
        return _object(value, path, seen)
    if isinstance(value, list):
        members = [_plain(member, path, seen) for member in value]
        return [each for each in members if each is not _BLANK] or (_BLANK if value else [])
    if ONLY_NUMBER.search(path) and not ONLY_TEXT.search(path):
        value = _as_number(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{path[1:]} is not a finite number.")
    if not isinstance(value, str | int | float | None):
        raise ValueError(f"{path[1:]} reads as a {type(value).__name__}. Put it in quotes.")
    return value


def _as_number(value: Any) -> Any:
    """Templates put numbers in quotes, some tools write 3 as 3.0, and YAML reads 1e-2 as text."""
    if isinstance(value, str) and NUMBER.fullmatch(value):
        value = float(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _object(stated: dict[Any, Any], path: str, seen: Iterator[int]) -> Any:
    """A key with no value is left out. So is an object of only those, as `{}` may clear a set."""
    named = {key.text if isinstance(key, _Bare) else str(key): stated[key] for key in stated}
    members = {key: _plain(value, f"{path}.{key}", seen) for key, value in named.items()}
    kept = {key: value for key, value in members.items() if value is not _BLANK}
    return kept if kept or not stated or path == ".rollout" else _BLANK
