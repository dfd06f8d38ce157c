"""`terraform apply`. Each function returns the state to save, whatever it has to report.

Terraform taints what a failed create returns, and the next apply destroys that. So a create returns
a state with no error, or an error with no state.
"""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from shared.domain.rollout.consent import BLOCKED, as_header
from tools.cli.client import Api
from tools.cli.documents import Json, at
from tools.cli.failure import Failure, Refusal
from tools.cli.watch import NotSucceeded, succeed
from tools.terraform import pool as pools
from tools.terraform import requests
from tools.terraform.configuration import timeout_seconds
from tools.terraform.diagnostics import Diagnostics, import_hint
from tools.terraform.requests import Private, Request
from tools.terraform.values import is_known

GOES_ON = "The operation goes on, and the next apply joins it."
LAST_READ_SECONDS = 2


class StoppedWaiting(Failure):
    pass


@dataclass
class Apply:
    api: Api
    private: Private
    stop: asyncio.Event  # Terraform was interrupted.
    said: Diagnostics
    read: pools.Pool | None = None  # Afterwards.

    async def create(self, planned: Json) -> Json | None:
        request = self.private.write or await requests.creation(self.api, planned)
        try:
            id = await request.start(self.api)
        except Failure as failure:
            exists = isinstance(failure, Refusal) and failure.status == 412
            detail = f"It exists. {import_hint(request.path)}" if exists else str(failure)
            self.said.fail("was not created", detail)
            return None
        planned = planned | {"id": request.path}
        try:
            await self._within(timeout_seconds(planned, "create"), succeed(self.api, id))
        except NotSucceeded as failure:
            self._report("was not created", failure)
            await self._remove_what_it_made(planned, failure.operation)
            return None
        except Failure as failure:
            self.said.warn("is still being created", f"{failure} {GOES_ON}")
            return await self._filled(planned) | {"provisioning_state": "Creating"}
        return await self._filled(planned)

    async def update(self, prior: Json, planned: Json) -> Json:
        work = self._carry_out(self.private.write, self.private.awaits)
        try:
            await self._within(timeout_seconds(planned, "update"), work)
        except Failure as failure:
            self._report("was not changed as planned", failure)
            # These are what it takes to destroy a pool that no apply can mend.
            consent = {name: planned[name] for name in ("accept", "drain_on_destroy")}
            return await self._actual(prior | consent)
        return await self._filled(planned)

    async def destroy(self, prior: Json) -> Json | None:
        # Under `-replace`, Terraform does not tell the plan that it will destroy.
        work = self._carry_out(self.private.removal or requests.removal(prior))
        try:
            await self._within(timeout_seconds(prior, "delete"), work)
        except Failure as failure:
            self._report("was not destroyed", failure)
            return prior
        return None

    async def _carry_out(self, request: Request | None, after: str | None = None) -> None:
        await succeed(self.api, after)
        if request:
            await succeed(self.api, await request.start(self.api))

    async def _remove_what_it_made(self, state: Json, operation: Json) -> None:
        """Only a pool that never came up, and that nobody has written to since."""
        try:
            if (pool := await self.api.find(state["id"])) is None:
                return
            is_ours = (
                at(operation, "error.code") != "PreconditionFailed"
                and at(pool, "systemData.lastModifiedAt") == operation["startTime"]
                and at(pool, "properties.provisioningState") in ("Failed", "Canceled")
            )
            if not is_ours:
                raise Failure("This apply may not have made it, so it is left alone.")
            removal = requests.removal(state | {"rollout": None})
            removal.headers["If-Match"] = pool["etag"]
            await self._within(timeout_seconds(state, "delete"), self._carry_out(removal))
        except Failure as failure:
            self.said.warn("may remain", f"{failure} {import_hint(state['id'])}")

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
            parts = at(operation, "error.details") or []
            if at(operation, "error.code") == BLOCKED:
                consent = operation.get("consent") or []
                self.said.block(parts, consent, destroys=operation["kind"] == "Delete")
                detail = detail.removesuffix(as_header(consent))
            else:
                detail = " ".join([detail, *(part["message"] for part in parts[1:])])
            verb = "resume" if operation["paused"] else "show"
            detail += f" Next: {self.said.command('operations', verb, operation['name'])}"
        self.said.fail(summary, detail)

    async def _actual(self, state: Json) -> Json:
        """If the pool cannot be read now, the next refresh corrects the state."""
        with suppress(Failure, TimeoutError):
            async with asyncio.timeout(LAST_READ_SECONDS if self.stop.is_set() else None):
                if pool := await pools.read(self.api, *pools.split_id(state["id"])):
                    self.read = pool
                    return pools.state_of(pool, state)
        return state

    async def _filled(self, planned: Json) -> Json:
        """Terraform wants all that was known in the plan to stay as it was."""
        unknown = [name for name, value in planned.items() if not is_known(value)]
        actual = await self._actual(planned | dict.fromkeys(unknown))
        return planned | {name: actual[name] for name in unknown}
