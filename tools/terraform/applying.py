"""`terraform apply`. Each function returns the state to save, whatever it has to report.

Terraform taints what a failed create returns, and the next apply destroys that. So a create returns
a state with no error, or an error with no state.
"""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tools.cli.client import Api
from tools.cli.dialects import Cluster
from tools.cli.documents import Json, at
from tools.cli.failure import Failure, Refusal
from tools.cli.plans import ONLY_IF_NEW
from tools.cli.watch import NotSucceeded, succeed
from tools.terraform import conflicts, requests
from tools.terraform import pool as pools
from tools.terraform.configuration import timeout_seconds
from tools.terraform.diagnostics import Diagnostics
from tools.terraform.planned_state import UNFINISHED
from tools.terraform.planning import import_hint
from tools.terraform.pool import is_serving, revisions
from tools.terraform.values import is_known

GOES_ON = "The operation goes on, and the next apply joins it."
LAST_READ_SECONDS = 2


class StoppedWaiting(Failure):
    pass


@dataclass
class Apply:
    api: Api
    stop: asyncio.Event  # Terraform was interrupted.
    said: Diagnostics

    async def create(self, config: Json, planned: Json) -> Json | None:
        cluster, name = Cluster.parse(config["cluster_id"]), config["name"]
        path = cluster.pool(name)
        try:
            body = await requests.creation(self.api, cluster, config)
            id = await self.api.start("PUT", path, body, headers=ONLY_IF_NEW)
        except Failure as failure:
            exists = isinstance(failure, Refusal) and failure.status == 412
            self.said.fail(
                f"{name} was not created",
                f"It exists. {import_hint(path)}" if exists else str(failure),
            )
            return None
        planned = planned | {"id": path}
        try:
            await self._within(timeout_seconds(config, "create"), succeed(self.api, id))
        except NotSucceeded as failure:
            self.said.fail(f"{name} was not created", str(failure))
            await self._remove_what_it_made(path, failure.operation, config)
            return None
        except Failure as failure:
            self.said.warn(f"{name} is still being created", f"{failure} {GOES_ON}")
            return await self._filled(planned) | {"provisioning_state": "Creating"}
        return await self._filled(planned)

    async def update(self, prior: Json, config: Json, planned: Json) -> Json:
        try:
            await self._within(timeout_seconds(config, "update"), self._update(prior, config))
        except Failure as failure:
            self._report(f"{prior['name']} was not changed as planned", failure)
            return await self._actual(prior)
        return await self._filled(planned)

    async def destroy(self, prior: Json) -> Json | None:
        try:
            await self._within(timeout_seconds(prior, "delete"), self._destroy(prior))
        except Failure as failure:
            self._report(f"{prior['name']} was not destroyed", failure)
            return prior
        return None

    async def _update(self, prior: Json, config: Json) -> None:
        pool = await self._existing(prior)
        if why := (
            await conflicts.retirement(self.api, pool)
            or conflicts.unwanted_operation(pool, prior, config)
            or conflicts.drift(pool, prior, config)
        ):
            raise Failure(why)
        if creating := pool.operation("Create"):
            await succeed(self.api, creating["id"])
            pool = await self._existing(prior)
        update = await requests.update(self.api, pool, prior, config)
        if update.joins:
            await succeed(self.api, update.joins)
        if update.has_patch or at(pool.shown, "properties.provisioningState") in UNFINISHED:
            await succeed(self.api, await self.api.start("PATCH", pool.path, update.patch))
        if update.shrink:
            await succeed(
                self.api, await self.api.start("POST", f"{pool.path}/shrink", update.shrink)
            )

    async def _destroy(self, state: Json) -> None:
        api, pool = self.api, await pools.read(self.api, *pools.split_id(state["id"]))
        if pool is None:
            return
        if state["drain_on_destroy"] is False:
            await succeed(api, await api.start("DELETE", pool.path))
            return
        if pool.operation("Retire") or await is_serving(api, pool):
            await succeed(
                api, await api.start("POST", f"{pool.path}/retire", requests.retirement(state))
            )
        for revision in await revisions(api, pool):
            try:
                id = await api.start("POST", f"{pool.path}/prune", {"revision": revision["number"]})
            except Refusal:
                if revision["number"] in [each["number"] for each in await revisions(api, pool)]:
                    raise
            else:
                await succeed(api, id)

    async def _existing(self, state: Json) -> pools.Pool:
        if pool := await pools.read(self.api, *pools.split_id(state["id"])):
            return pool
        raise Failure("The pool has gone. Plan again.")

    async def _remove_what_it_made(self, path: str, operation: Json, config: Json) -> None:
        """Only a pool that never came up, and that nobody has written to since."""
        try:
            if (pool := await self.api.find(path)) is None:
                return
            is_ours = (
                at(operation, "error.code") != "PreconditionFailed"
                and at(pool, "systemData.lastModifiedAt") == operation["startTime"]
                and at(pool, "properties.provisioningState") in ("Failed", "Canceled")
            )
            if not is_ours:
                raise Failure("This apply may not have made it, so it is left alone.")
            id = await self.api.start("DELETE", path, headers={"If-Match": pool["etag"]})
            await self._within(timeout_seconds(config, "delete"), succeed(self.api, id))
        except Failure as failure:
            self.said.warn(f"A pool {config['name']} may remain", f"{failure} {import_hint(path)}")

    async def _within(self, seconds: float, work: Coroutine[Any, Any, None]) -> None:
        working, stopping = asyncio.create_task(work), asyncio.create_task(self.stop.wait())
        await asyncio.wait(
            (working, stopping), timeout=seconds, return_when=asyncio.FIRST_COMPLETED
        )
        stopping.cancel()
        if working.done():
            return working.result()
        working.cancel()
        raise StoppedWaiting(
            "Interrupted." if self.stop.is_set() else f"Timed out after {seconds:g} s."
        )

    def _report(self, summary: str, failure: Failure) -> None:
        detail = f"{failure} {GOES_ON}" if isinstance(failure, StoppedWaiting) else str(failure)
        if isinstance(failure, NotSucceeded):
            operation = failure.operation
            more = [part["message"] for part in at(operation, "error.details") or ()][1:]
            verb = "resume" if operation["paused"] else "show"
            detail = " ".join(
                [detail, *more, f"Next: poolwright operations {verb} {operation['name']}"]
            )
        self.said.fail(summary, detail)

    async def _actual(self, state: Json) -> Json:
        """If the pool cannot be read now, the next refresh corrects the state."""
        with suppress(Failure, TimeoutError):
            async with asyncio.timeout(LAST_READ_SECONDS if self.stop.is_set() else None):
                return pools.state_of(await self._existing(state), state)
        return state

    async def _filled(self, planned: Json) -> Json:
        """Terraform wants all that was known in the plan to stay as it was."""
        unknown = [name for name, value in planned.items() if not is_known(value)]
        actual = await self._actual(planned | dict.fromkeys(unknown))
        return planned | {name: actual[name] for name in unknown}
