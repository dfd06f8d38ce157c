"""Every query that is sent to Cosmos DB. `infra/cosmos-index.json` covers these and no more.

Each has an index for every filter and for its order, and values travel only as parameters.
"""

from dataclasses import dataclass
from datetime import datetime

from shared.domain.model import Json, timestamp
from shared.store.protocol import OperationQuery

AFTER_EVERY_POSITION = "~"
FILTERS = {
    "before": "c.position < @before",
    "since": "c.position >= @since",
    "status": "c.status = @status",
    "caller": "STRINGEQUALS(c.requestedBy, @caller, true)",
}


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    values: Json
    partition: str | None = None

    @property
    def parameters(self) -> list[Json]:
        return [{"name": f"@{name}", "value": value} for name, value in self.values.items()]


def of_type(type: str, partition: str | None) -> Query:
    equal = _stated(type=type, partition=partition)
    return Query(f"SELECT * FROM c WHERE {' AND '.join(_equalities(equal))}", equal, partition)


def due(now: datetime, limit: int) -> Query:
    # Only operations have a `dueAt`, and null never compares with a string.
    text = "SELECT TOP @limit c.id, c.partition FROM c WHERE c.dueAt <= @now ORDER BY c.dueAt ASC"
    return Query(text, {"limit": limit, "now": timestamp(now)})


def operations(query: OperationQuery) -> Query:
    equal = _stated(partition=query.partition, pool=query.pool, open=query.only_open or None)
    before = AFTER_EVERY_POSITION if query.position_limit is None else query.position_limit
    values = _stated(
        limit=query.limit,
        before=before,
        since=query.lowest_position,
        status=query.status and query.status.value,
        caller=query.requested_by,
    )
    # Only operations have a `position`, so its filter also leaves the records out.
    filters = [*_equalities(equal), *(FILTERS[name] for name in values if name in FILTERS)]
    scopes = []
    for n, scope in enumerate(query.within or ()):
        values |= {f"scope{n}": scope, f"below{n}": f"{scope}/"}
        scopes.append(f"c.partition = @scope{n} OR STARTSWITH(c.partition, @below{n})")
    if scopes:
        filters.append(f"({' OR '.join(scopes)})")
    # A composite index is used only when ORDER BY repeats its filtered fields. Open operations
    # are few, so one index serves them whatever else is asked.
    leading = ["open"] if query.only_open else list(equal)
    order = ", ".join([*(f"c.{field} ASC" for field in leading), "c.position DESC"])
    text = f"SELECT TOP @limit * FROM c WHERE {' AND '.join(filters)} ORDER BY {order}"
    return Query(text, equal | values, query.partition)


def _stated(**values: object) -> Json:
    return {field: value for field, value in values.items() if value is not None}


def _equalities(values: Json) -> list[str]:
    return [f"c.{field} = @{field}" for field in values]
