"""A request as the fields that it stated, which can be laid over any later state of the pool."""

from collections.abc import Container, Iterable, Iterator
from typing import Any

from pydantic import Field

from shared.domain.model import Json, Model

Path = tuple[str, ...]
_NESTED = (dict, list)

# Where ARM's pools keep the sets whose keys a caller chooses. A path may name one key of a set.
TAG_PATHS = (("tags",), ("properties", "tags"))
LISTED_LABELS = ("properties", "labels")
SETS = frozenset([*TAG_PATHS, LISTED_LABELS, ("properties", "nodeLabels")])


class Edit(Model):
    path: Path
    value: Any = None  # None removes the field.
    # The caller only repeated what GET showed. Sending it would undo whatever happens between
    # acceptance and dispatch, so it counts only if the pool has to be created.
    restated: bool = False
    pending: bool = False  # What it repeated was a change that another operation had yet to make.
    # For one key of a set: it counts only while the key has this value, or with None has none.
    only_over: tuple[str | None] | None = Field(default=None, exclude_if=lambda over: over is None)


class Written(Model):
    """One field, or one key of a set, that a write changed."""

    path: Path
    before: Any = None
    after: Any = None

    @property
    def is_key(self) -> bool:
        return self.path[:-1] in SETS


def key_by_key(written: Iterable[Written]) -> list[Written]:
    """So that undoing one label or tag neither minds nor loses the others. A path's last counts."""
    found: dict[Path, Written] = {}
    for each in written:
        if each.path not in SETS:
            found[each.path] = each
            continue
        before, after = pairs_of(each.before), pairs_of(each.after)
        for key in before | after:
            if (had := before.get(key)) != (has := after.get(key)):
                found[*each.path, key] = Written(path=(*each.path, key), before=had, after=has)
    return list(found.values())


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


def pairs_of(value: Any) -> Json:
    """Labels or tags as an object. Some backends list them, each with a `key` and a `value`."""
    if isinstance(value, list):
        return {each["key"]: each.get("value") or "" for each in value}
    return value or {}


def key_at(document: Json | None, path: Path) -> Any:
    return pairs_of(value_at(document, path[:-1])).get(path[-1])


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
    due = (e for e in edits if e.only_over is None or e.only_over[0] == key_at(document, e.path))
    return with_values(document, [(edit.path, edit.value) for edit in due])


def keeping_tags(pool: Json | None, change: Json) -> Json:
    """A pool's PATCH replaces all its tags, and a fleet's pools each have their own."""
    merged = edited(pool or {}, tag_edits(change))
    return with_values(change, [(path, value_at(merged, path) or {}) for path in tag_paths(change)])


def tag_paths(change: Json) -> list[Path]:
    return [path for path in TAG_PATHS if isinstance(value_at(change, path), dict)]


def tag_edits(change: Json) -> list[Edit]:
    """Removals first, as a key's other spelling is the same key."""
    edits = (
        Edit(path=(*path, key), value=value)
        for path in tag_paths(change)
        for key, value in value_at(change, path).items()
    )
    return sorted(edits, key=lambda edit: edit.value is not None)


def without(document: Json, paths: Iterable[Path]) -> Json:
    return with_values(document, [(path, None) for path in paths])


def with_values(document: Json, values: Iterable[tuple[Path, Any]]) -> Json:
    """A copy, with each value at its path. None removes the field."""
    result: Json = _copied(document)
    for path, value in values:
        if path[:-1] in TAG_PATHS or path[:-1] == LISTED_LABELS:
            path, value = path[:-1], _with_key(value_at(result, path[:-1]), path, value)
        if value is None:
            holder = value_at(result, path[:-1])
            if isinstance(holder, dict):
                holder.pop(path[-1], None)
            continue
        holder = result
        for parent in path[:-1]:
            if not isinstance(holder.get(parent), dict):
                holder[parent] = {}
            holder = holder[parent]
        holder[path[-1]] = _copied(value) if isinstance(value, _NESTED) else value
    return result


def _with_key(had: Any, path: Path, value: Any) -> Any:
    if had is None and value is None:
        return None
    key, pairs = path[-1], pairs_of(had)
    if path[:-1] == LISTED_LABELS:
        pairs = pairs | {key: value}
        return [{"key": name, "value": text} for name, text in pairs.items() if text is not None]
    others = {name: text for name, text in pairs.items() if name.lower() != key.lower()}  # As ARM.
    return others if value is None else others | {key: value}


def is_under(path: Path, parents: Container[Path]) -> bool:
    return any(path[:depth] in parents for depth in range(1, len(path) + 1))


def _copied(value: Json | list[Any]) -> Any:
    """Several times quicker than `deepcopy`, which was the largest cost of a request."""
    if isinstance(value, list):
        return [_copied(each) if isinstance(each, _NESTED) else each for each in value]
    copy = value.copy()
    for key, member in value.items():
        if isinstance(member, _NESTED):
            copy[key] = _copied(member)
    return copy
