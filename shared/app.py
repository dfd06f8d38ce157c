"""The assembled application. Each part is built, and imported, when a function first uses it."""

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from shared.domain.callers import SignIn
from shared.domain.operation.document import Kind, OperationKey
from shared.domain.operation.outcomes import Outcome
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.procedures import Procedure
from shared.engine.services import Services
from shared.engine.step import Step
from shared.engine.worker import Worker
from shared.procedures import procedure_of
from shared.settings import Broken

if TYPE_CHECKING:
    from shared.api.app import Api
    from shared.engine.catalog import Catalog


@dataclass
class App:
    services: Services
    kubernetes: KubernetesAccess
    sign_in: Callable[[], SignIn]
    resources: AsyncExitStack
    broken_settings: Sequence[Broken]
    subnet: str | None

    @cached_property
    def catalog(self) -> "Catalog":
        from shared.engine.catalog import Catalog

        return Catalog(self.services)

    @cached_property
    def signed_in(self) -> SignIn:
        return self.sign_in()

    @cached_property
    def api(self) -> "Api":
        from shared.api.app import Api
        from shared.api.call import Context

        catalog, sign_in = self.catalog, self.signed_in
        return Api(
            Context(
                self.services, catalog, sign_in, self.kubernetes, self.broken_settings, self.subnet
            )
        )

    @cached_property
    def worker(self) -> Worker:
        return Worker(self.services, self._procedure, self._fleet_step)

    def _procedure(self, kind: Kind) -> Procedure:
        procedure = procedure_of(self.kubernetes, kind)

        async def run(step: Step) -> Outcome:
            if step.operation.held is None:
                return await procedure.run(step)
            from shared.rollout.plan.held import run_if_same

            return await run_if_same(self.kubernetes, step, procedure.run)

        return replace(procedure, run=run)

    async def _fleet_step(self, key: OperationKey) -> None:
        from shared.fleet.step import take_step

        await take_step(self.services, self.catalog, self.kubernetes, lambda: self.signed_in, key)

    async def aclose(self) -> None:
        await self.resources.aclose()
