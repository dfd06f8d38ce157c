"""An operation that a fleet rollout started notes what it replaces, and wakes its target."""

from collections.abc import Iterable

from shared.domain.model import Json
from shared.domain.operation.document import Operation
from shared.domain.pool.backend import Change
from shared.domain.pool.edits import Written, key_by_key, value_at
from shared.engine.services import Services
from shared.engine.transaction import Transaction, transact
from shared.providers.protocol import Rules


def note_replaced(operation: Operation, rules: Rules, old: Json, new: Json) -> None:
    """`old` is the reading on which a write rests. Save this with the write's intent."""
    if operation.fleet and not operation.fleet.is_undo:
        written = written_by(rules.compare(old, new), old, new)
        operation.replaced = key_by_key([*operation.replaced, *written])


def written_by(changes: Iterable[Change], old: Json | None, new: Json) -> list[Written]:
    written = []
    for change in changes:
        path = change.path
        while len(path) > 2 and value_at(old, path[:-1]) is None:
            path = path[:-1]  # An object that the change adds must go as a whole.
        written.append(Written(path=path, before=value_at(old, path), after=value_at(new, path)))
    return key_by_key(written)


async def wake_target(services: Services, operation: Operation) -> None:
    if operation.fleet is None:
        return
    from shared.domain.fleet.rollout import FleetTarget  # Most steps start without it.

    key = FleetTarget.key_of(operation.fleet.name, operation.fleet.target)

    async def wake(transaction: Transaction) -> None:
        # Also if it is due: a step that is running must find that it has read too early.
        if target := await transaction.find(FleetTarget, key.id):
            target.due_at = transaction.now
            transaction.put(target)

    await transact(services, key.partition, wake)
