"""Pools that look like part of one of ours, and are not. They are never adopted or deleted."""

from collections.abc import Iterable, Iterator, Sequence

from shared.domain.nodes import Finding
from shared.domain.pools import Observed
from shared.domain.records import PoolRecord


def foreign_pools(record: PoolRecord, pools: Sequence[Observed]) -> Iterator[Finding]:
    public_name = record.name.lower()
    known = {revision.name: record.target_of(revision) for revision in record.revisions}
    for live in pools:
        name = live.name.lower()
        if name in known and not known[name].disowns(live):
            continue
        if live.mark and live.mark.pool == public_name:
            code, what = (
                "UnknownRevision",
                f"is marked as a revision of {public_name}, unknown to us",
            )
        elif name in known or (name == public_name and known):
            code, what = (
                "ForeignPool",
                f"was made outside Poolwright, and is not part of {public_name}",
            )
        else:
            continue
        message = (
            f"The backend's pool {name} {what}. It is left alone, and may be serving pods: "
            "look before you delete it."
        )
        yield Finding(code=code, object=f"Pool {name}", message=message)


def foreign_to_any(records: Iterable[PoolRecord], pools: Sequence[Observed]) -> list[Finding]:
    """While an operation is open, its record may be a step behind the backend."""
    idle = (record for record in records if record.revisions and not record.queue)
    return [each for record in idle for each in foreign_pools(record, pools)]
