"""A request as the fields that it stated, which can be laid over any later state of the pool."""

from collections.abc import Container, Iterable, Iterator
from typing import Any

from shared.domain.model import Json, Model

Path = tuple[str, ...]


class Edit(Model):
    path: Path
    value: Any = None  # None removes the field.
    # The caller only repeated what GET showed. Sending it would undo whatever happens between
    # acceptance and dispatch, so it counts only if the pool has to be created.
    restated: bool = False
    pending: bool = False  # What it repeated was an upgrade that another operation had yet to make.


def leaves(document: Json, whole: Container[Path], under: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each value with its path. Lists, and objects whose path is in `whole`, are single values."""
    for key, value in document.items():
        path = (*under, key)
        if isinstance(value, dict) and value and path not in whole:
            yield from leaves(value, whole, path)
        else:
            yield path, value


def value_at(document: Json | None, path: Path) -> Any:
    value: Any = document
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def stated(body: Json, shown: Json | None, *, whole: Container[Path], merge: bool) -> list[Edit]:
    """The edits of a PUT, in which null says nothing, or of a merge PATCH, in which it removes."""
    edits = []
    for path, value in leaves(body, whole):
        if value is None and not merge:
            continue
        if value == {} and path not in whole and isinstance(value_at(shown, path), dict):
            continue
        if isinstance(value, dict):
            value = {key: member for key, member in value.items() if member is not None}
        edits.append(Edit(path=path, value=value))
    return edits


def edited(document: Json, edits: Iterable[Edit]) -> Json:
    result: Json = _copied(document)
    for edit in edits:
        *parents, key = edit.path
        if edit.value is None:
            holder = value_at(result, tuple(parents))
            if isinstance(holder, dict):
                holder.pop(key, None)
            continue
        holder = result
        for parent in parents:
            if not isinstance(holder.get(parent), dict):
                holder[parent] = {}
            holder = holder[parent]
        holder[key] = _copied(edit.value)
    return result


def without(document: Json, paths: Iterable[Path]) -> Json:
    return edited(document, (Edit(path=path) for path in paths))


def is_under(path: Path, parents: Container[Path]) -> bool:
    return any(path[:depth] in parents for depth in range(1, len(path) + 1))


def _copied(value: Any) -> Any:
    """Several times quicker than `deepcopy`, which was the largest cost of a request."""
    if isinstance(value, dict):
        return {key: _copied(member) for key, member in value.items()}
    return [_copied(member) for member in value] if isinstance(value, list) else value
