"""An instance handles only so many messages at once, and one cluster must not take them all."""

import asyncio
from dataclasses import dataclass, field

from shared.domain.notifications import Notification
from shared.domain.operations import OperationKey

PER_CLUSTER = 16  # A quarter of `maxConcurrentCalls` in host.json.


@dataclass
class _Share:
    free: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(PER_CLUSTER))
    users: int = 0  # Holding a place, or waiting for one.
    taken_at: float = 0


class Places:
    def __init__(self) -> None:
        self._shares: dict[tuple[str, str], _Share] = {}

    async def take(self, key: OperationKey, patience: float) -> bool:
        """Waits until `patience` seconds after a place last changed hands, and no longer."""
        share = self._shares.setdefault(_owner(key), _Share())
        clock = asyncio.get_running_loop().time
        share.users += 1
        deadline = share.taken_at + patience if share.free.locked() else None
        try:
            async with asyncio.timeout_at(deadline):
                await share.free.acquire()
        except TimeoutError:
            self._forget(key)
            return False
        except asyncio.CancelledError:
            self._forget(key)
            raise
        share.taken_at = clock()
        return True

    def leave(self, key: OperationKey) -> None:
        self._shares[_owner(key)].free.release()
        self._forget(key)

    def _forget(self, key: OperationKey) -> None:
        share = self._shares[_owner(key)]
        share.users -= 1
        if not share.users:
            del self._shares[_owner(key)]


def _owner(key: OperationKey) -> tuple[str, str]:
    """A fleet's targets are each in another cluster, and a dead receiver is no cluster's fault."""
    if key.spans_clusters:
        return key.partition, key.id
    return key.partition, "notifications" if key.id.startswith(Notification.PREFIX) else ""
