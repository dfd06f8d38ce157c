"""The assembled application. Each part is built, and imported, when a function first uses it."""

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

from shared.domain.callers import SignIn
from shared.domain.operations import Kind
from shared.domain.outcomes import Finish, Outcome
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.node_progress import write_and_watch_nodes
from shared.engine.procedures import WRITES, Procedure, delete
from shared.engine.services import Services
from shared.engine.step import Step
from shared.engine.worker import Worker
from shared.settings import Broken

if TYPE_CHECKING:
    from shared.api.app import Api


@dataclass
class App:
    services: Services
    kubernetes: KubernetesAccess
    sign_in: Callable[[], SignIn]
    resources: AsyncExitStack = field(default_factory=AsyncExitStack)
    broken_settings: Sequence[Broken] = ()

    @cached_property
    def api(self) -> "Api":
        from shared.api.app import Api
        from shared.api.call import Context
        from shared.engine.catalog import Catalog

        catalog, sign_in = Catalog(self.services), self.sign_in()
        return Api(Context(self.services, catalog, sign_in, self.kubernetes, self.broken_settings))

    @cached_property
    def worker(self) -> Worker:
        return Worker(self.services, self._procedure)

    def _procedure(self, kind: Kind) -> Procedure:
        if kind is Kind.DELETE:
            return Procedure(delete, self._give_up_delete)
        if kind in WRITES:
            return Procedure(partial(write_and_watch_nodes, self.kubernetes))
        from shared.rollout.procedures import procedure

        return procedure(kind, self.kubernetes)

    async def _give_up_delete(self, step: Step, failure: Finish) -> Outcome:
        from shared.rollout.failed_delete import reopen_after_failed_delete
        from shared.rollout.run import Run

        return await reopen_after_failed_delete(Run(step, self.kubernetes)) or failure

    async def aclose(self) -> None:
        await self.worker.aclose()
        await self.resources.aclose()
