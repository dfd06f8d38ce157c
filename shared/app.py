"""The assembled application. Each part is built, and imported, when a function first uses it."""

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

from shared.domain.callers import SignIn
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.services import Services
from shared.engine.worker import Worker
from shared.procedures import procedure_of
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
    subnet: str | None = None

    @cached_property
    def api(self) -> "Api":
        from shared.api.app import Api
        from shared.api.call import Context
        from shared.engine.catalog import Catalog

        catalog, sign_in = Catalog(self.services), self.sign_in()
        return Api(
            Context(
                self.services, catalog, sign_in, self.kubernetes, self.broken_settings, self.subnet
            )
        )

    @cached_property
    def worker(self) -> Worker:
        return Worker(self.services, partial(procedure_of, self.kubernetes))

    async def aclose(self) -> None:
        await self.resources.aclose()
