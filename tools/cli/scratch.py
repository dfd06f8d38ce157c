"""What `bench` and `conformance` put on a cluster, and its removal however they end.

Names are random, and a create never takes over an existing pool, so only our own are deleted.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from tools.cli.dialects import Cluster
from tools.cli.documents import Json
from tools.cli.failure import Failure, Refusal
from tools.cli.session import Session
from tools.cli.watch import succeed

DEFAULT_VM_SIZE = "Standard_D4s_v5"
TAINT = "poolwright-scratch=true:NoSchedule"  # Keeps the cluster's own workloads off these nodes.

Start = asyncio.Task[str | None]


class Scratch:
    def __init__(self, session: Session, cluster: Cluster) -> None:
        self.prefix = f"pw{secrets.token_hex(3)}"
        self.tag = f"poolwright-{self.prefix}"
        self._session, self._api, self._cluster = session, session.api, cluster
        self._pools: dict[str, Start] = {}
        self._tagging: Start | None = None

    def announce(self, text: str, *, yes: bool) -> None:
        self._session.screen.say(text)
        self._session.screen.confirm("Go ahead?", yes=yes)

    async def create(self, name: str, body: Json) -> str | None:
        request = self._api.start(
            "PUT", self._cluster.pool(name), body, headers={"If-None-Match": "*"}
        )
        # Shielded, so that clean-up learns the answer and its DELETE cannot arrive first.
        self._pools[name] = asyncio.create_task(request)
        return await asyncio.shield(self._pools[name])

    async def delete(self, name: str) -> str | None:
        return await self._api.start("DELETE", self._cluster.pool(name))

    def forget(self, name: str) -> None:
        del self._pools[name]

    async def cluster_tags(self) -> dict[str, str]:
        """From a list, which reads the backend. GET may serve a record of half a minute ago."""
        for found in await self._api.all(self._cluster.siblings):
            if found["name"].lower() == self._cluster.name.lower():
                return dict(found.get("tags") or {})
        raise Failure(f"{self._cluster.id} was not found.")

    async def add_tag(self, tags: dict[str, str]) -> str | None:
        body = {"tags": tags | {self.tag: datetime.now(UTC).isoformat(timespec="seconds")}}
        self._tagging = asyncio.create_task(self._api.start("PATCH", self._cluster.id, body))
        return await asyncio.shield(self._tagging)

    async def clean_up(self) -> None:
        jobs = {f"the pool {name}": self._remove_pool(name) for name in self._pools}
        if self._tagging:
            jobs[f"the tag {self.tag}"] = self._remove_tag(self._tagging)
        left, screen = dict.fromkeys(jobs, "Interrupted."), self._session.screen

        async def attempt(what: str, job: Coroutine[Any, Any, None]) -> None:
            try:
                await job
                del left[what]
            except Failure as failure:
                left[what] = str(failure)

        if jobs:
            screen.say(f"Cleaning up {', '.join(jobs)}.")
        try:
            await asyncio.gather(*(attempt(what, job) for what, job in jobs.items()))
        finally:
            for what, cause in left.items():
                screen.say(f"Remove {what} yourself. {cause}", "red")
        if left:
            raise Failure(f"Could not clean up {', '.join(left)}.")

    async def _remove_pool(self, name: str) -> None:
        try:
            await self._pools[name]
        except Failure as failure:
            if isinstance(failure, Refusal) and failure.status < 500:
                return  # It was never ours.
        await succeed(self._api, await self.delete(name))

    async def _remove_tag(self, tagging: Start) -> None:
        with suppress(Failure):  # However that ended, the cluster shows whether the tag is there.
            await succeed(self._api, await tagging)
        tags = await self.cluster_tags()
        if tags.pop(self.tag, None):
            await succeed(
                self._api, await self._api.start("PATCH", self._cluster.id, {"tags": tags})
            )


@asynccontextmanager
async def scratch_on(session: Session, cluster: Cluster) -> AsyncIterator[Scratch]:
    scratch = Scratch(session, cluster)
    try:
        yield scratch
    except Failure as failure:
        try:
            await scratch.clean_up()
        except Failure as also:
            raise Failure(f"{failure} {also}", failure.exit) from None
        raise
    except BaseException:
        await scratch.clean_up()
        raise
    await scratch.clean_up()
