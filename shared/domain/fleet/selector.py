"""Which pools a caller means. Names and string values take `*`, in any letter case."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from shared.domain.model import Input, Json

Names = Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1)]
Tags = Annotated[dict[str, str], Field(min_length=1)]


@dataclass(frozen=True, slots=True)
class ClusterFacts:
    id: str
    name: str
    location: str
    tags: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class PoolFacts:
    name: str
    tags: Mapping[str, str]
    properties: Json
    id: str = ""


class Selector(Input):
    """Every member must match. In a list, any entry may."""

    clusters: Names | None = Field(None, description="Names or ids.")
    pools: Names | None = Field(None, description="Names or ids.")
    locations: Names | None = None
    cluster_tags: Tags | None = None
    pool_tags: Tags | None = None
    properties: Annotated[Json, Field(min_length=1)] | None = Field(
        None, description="From a dotted path below `properties` to its value."
    )
    not_: "Selector | None" = Field(None, alias="not", description="What to leave out.")

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if all(value is None for _, value in self):
            raise ValueError('must have a member; for every pool, write {"clusters": ["*"]}')
        return self

    def matches(self, cluster: ClusterFacts, pool: PoolFacts | None = None) -> bool | None:
        """None if that depends on the pool, and none was given."""
        own = self._matches_cluster(cluster) and self._matches_pool(pool)
        if own is False or self.not_ is None:
            return own
        left_out = self.not_.matches(cluster, pool)
        return None if left_out is None else own if not left_out else False

    def parts(self, place: str) -> Iterator[tuple[str, "Selector"]]:
        """Itself and each `not` within it, with their places in the request."""
        yield place, self
        if self.not_:
            yield from self.not_.parts(f"{place}.not")

    def rules_out(self, ids: str) -> bool:
        """Whether no cluster can match whose id fits the pattern `ids`."""
        if self.clusters and all("/" in each and "*" not in each for each in self.clusters):
            return not any(is_like(ids, each) for each in self.clusters) or self._leaves_out(ids)
        return self._leaves_out(ids)

    def _leaves_out(self, ids: str) -> bool:
        others = self.not_ and [name for name, value in self.not_ if value is not None]
        return bool(self.not_ and others == ["clusters"] and _is_listed(self.not_.clusters, ids))

    def _matches_cluster(self, cluster: ClusterFacts) -> bool:
        places = self.locations and [each.replace(" ", "") for each in self.locations]
        return (
            _is_named(self.clusters, cluster)
            and _is_listed(places, cluster.location.replace(" ", ""))
            and _holds(self.cluster_tags or {}, cluster.tags)
        )

    def _matches_pool(self, pool: PoolFacts | None) -> bool | None:
        if pool is None:
            return None if self.pools or self.pool_tags or self.properties else True
        return (
            _is_named(self.pools, pool)
            and _holds(self.pool_tags or {}, pool.tags)
            and all(
                _is_equal(wanted, value_by_path(pool.properties, path))
                for path, wanted in (self.properties or {}).items()
            )
        )


def is_like(pattern: str, text: str) -> bool:
    """Only `*` is special. No regular expression, so that no pattern can take long."""
    first, *parts = pattern.lower().split("*")
    text = text.lower()
    if not parts:
        return text == first
    if not text.startswith(first):
        return False
    position = len(first)
    for part in parts[:-1]:
        if (found := text.find(part, position)) < 0:
            return False
        position = found + len(part)
    return text[position:].endswith(parts[-1])


def _is_named(patterns: Sequence[str] | None, facts: ClusterFacts | PoolFacts) -> bool:
    """A name's pattern is not tried on the id, where `*prod*` would match a resource group."""
    return patterns is None or any(
        is_like(each, facts.id if "/" in each else facts.name) for each in patterns
    )


def _is_listed(patterns: Sequence[str] | None, text: str) -> bool:
    return patterns is None or any(is_like(pattern, text) for pattern in patterns)


def _holds(wanted: Mapping[str, Any], found: Mapping[str, Any]) -> bool:
    members = {key.lower(): value for key, value in found.items()}
    return all(_is_equal(value, members.get(key.lower())) for key, value in wanted.items())


def _is_equal(wanted: Any, found: Any) -> bool:
    if isinstance(wanted, str):
        return isinstance(found, str) and is_like(wanted, found)
    if isinstance(wanted, dict):
        return isinstance(found, dict) and _holds(wanted, found)
    if isinstance(wanted, list):
        is_as_long = isinstance(found, list) and len(found) == len(wanted)
        return is_as_long and all(any(_is_equal(w, each) for each in found) for w in wanted)
    if isinstance(wanted, bool):
        return found is wanted or (found is None and not wanted)  # ARM leaves most false ones out.
    return not isinstance(found, bool) and bool(found == wanted)


def value_by_path(document: Any, path: str) -> Any:
    """A key may itself hold dots, as a label's does."""
    for key, value in document.items() if isinstance(document, dict) else ():
        if path.lower() == key.lower():
            return value
        if path.lower().startswith(f"{key.lower()}."):
            found = value_by_path(value, path[len(key) + 1 :])
            if found is not None:
                return found
    return None
