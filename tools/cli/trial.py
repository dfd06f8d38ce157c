"""What the probes of `conformance` share: the scratch pool, and ways to change and judge it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tools.cli.dialects import Cluster, Size
from tools.cli.documents import Json
from tools.cli.scratch import Scratch
from tools.cli.session import Session
from tools.cli.watch import succeed

ROLLOUT = {"batchSoakSeconds": 0, "batchSize": "100%", "retainSeconds": None}


class Broken(Exception):
    """The backend did otherwise, but the probes after this one can still run."""


class Skipped(Exception):
    """The assumption cannot be probed on this cluster."""


@dataclass
class Trial:
    session: Session
    cluster: Cluster
    scratch: Scratch
    vm_sizes: tuple[str, str]
    versions: Json
    node_seconds: float
    original: Json = field(default_factory=dict)  # The pool before its replacement.
    snapshot: str | None = None

    @property
    def name(self) -> str:
        return self.scratch.prefix

    @property
    def path(self) -> str:
        return self.cluster.pool(self.name)

    async def send(self, method: str, action: str = "", body: Json | None = None) -> Json:
        api = self.session.api
        await succeed(api, await api.start(method, self.path + action, body))
        return await api.get(self.path)

    async def change(self, **settings: Any) -> Json:
        """Change these settings, and expect to read them back."""
        body = self.cluster.dialect.patch(await self.session.api.get(self.path), **settings)
        pool = await self.send("PATCH", body=body)
        self.expect_settings(pool, **settings)
        return pool

    def expect_settings(self, pool: Json, **settings: Any) -> None:
        dialect = self.cluster.dialect
        for name, wanted in settings.items():
            if isinstance(wanted, Size):
                found = dialect.size(pool)
                expect(name, str(Size(None, found.bounds) if found.bounds else found), str(wanted))
            else:
                expect(name, dialect.get(pool, name) or None, wanted or None)

    async def expect_nodes(self, what: str, count: int, test: Callable[[Json], object]) -> None:
        """Nodes follow their machines, so they get some time."""
        loop = asyncio.get_running_loop()
        deadline, pause = loop.time() + self.node_seconds, 0.1
        while True:
            instances = await self.session.api.all(f"{self.path}/instances")
            found = sum(bool(test(instance)) for instance in instances)
            if found == count or loop.time() > deadline:
                return expect(f"the number of {what}", found, count)
            await asyncio.sleep(pause := min(pause * 2, 10))

    async def expect_revisions(self, *states: str) -> None:
        revisions = await self.session.api.all(f"{self.path}/revisions")
        revisions.sort(key=lambda revision: revision["number"])
        expect("the revisions", [revision["state"] for revision in revisions], list(states))


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Broken(f"Expected {what} to be {wanted!r}, and found {found!r}.")
