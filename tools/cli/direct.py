"""`--direct`: the commands' API, answered in this process. No port is opened for it."""

import json
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import azure.functions as func
from yarl import URL

from shared.app import App
from shared.credentials import ARM_SCOPE, AzureIdentity, azure_cli_identity
from shared.engine.logs import logger
from shared.providers.errors import BackendError
from shared.settings import Settings
from tools.cli.client import Answer, Api, Strings
from tools.cli.documents import Json
from tools.cli.failure import Misuse, SignInFailed
from tools.cli.signin import Address, SignIn
from tools.local.read_only import read_only_app

HERE = Address("http://localhost", is_local=True)  # Only a name.


class DirectApi(Api):
    def __init__(self, app: App, warn: Callable[[str], None]) -> None:
        super().__init__(HERE, SignIn(HERE), warn)
        self._app = app

    async def _exchange(self, method: str, url: URL, body: Json | None, headers: Strings) -> Answer:
        headers = {"Host": "localhost", "Content-Type": "application/json", **headers}
        content = b"" if body is None else json.dumps(body).encode()
        request = func.HttpRequest(method, str(url), headers=headers, body=content)
        response = await self._app.api.handle(request)
        return Answer(response.status_code, response.headers, response.get_body())


@asynccontextmanager
async def direct_api(warn: Callable[[str], None]) -> AsyncIterator[Api]:
    settings = Settings()
    identity = _identity(settings)
    async with AsyncExitStack() as stack:
        logger.addFilter(_is_fault)
        stack.callback(logger.removeFilter, _is_fault)
        app = await stack.enter_async_context(read_only_app(settings, identity))
        if app.broken_settings:
            raise Misuse(str(app.broken_settings[0]))
        if identity:
            await _sign_in(identity)
        yield await stack.enter_async_context(aclosing(DirectApi(app, warn)))


def _is_fault(record: logging.LogRecord) -> bool:
    """All else that the log would say is in the command's own output."""
    return bool(json.loads(record.getMessage())["event"] == "fault")


def _identity(settings: Settings) -> AzureIdentity | None:
    """Azure's token goes to Azure alone, and no other token goes there."""
    if settings.aks_url or settings.cluster_service_url:
        return None
    if settings.backend_token:
        raise Misuse("POOLWRIGHT_BACKEND_TOKEN needs POOLWRIGHT_AKS_URL. Unset it to use az login.")
    return azure_cli_identity()


async def _sign_in(identity: AzureIdentity) -> None:
    """At once, or a missing sign-in would look like an empty fleet."""
    logging.getLogger("azure").setLevel(logging.CRITICAL)  # It would log what it then raises.
    try:
        await identity.token_for(ARM_SCOPE)()
    except BackendError as error:
        cause = " ".join(error.problem.message.split())
        raise SignInFailed(f"Cannot sign in to Azure; try az login. {cause}") from None
