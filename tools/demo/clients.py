"""Microsoft's SDK clients, pointed at Poolwright, and the operations that they start."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol

from azure.core.exceptions import HttpResponseError
from azure.core.pipeline import PipelineResponse
from azure.core.pipeline.policies import SansIOHTTPPolicy
from azure.core.polling import AsyncLROPoller
from azure.core.rest import AsyncHttpResponse, HttpRequest

from shared.domain.model import Json
from tools.demo.screen import Screen, WrongOutcome
from tools.simulator import SUBSCRIPTION

LOOK_SECONDS = 0.1


class Client(Protocol):
    def send_request(self, request: HttpRequest) -> Awaitable[AsyncHttpResponse]: ...


def options(url: str) -> dict[str, Any]:
    """The local host asks for no token, so the credential is never used."""
    return {
        "credential": object(),
        "subscription_id": SUBSCRIPTION,
        "base_url": url,
        "authentication_policy": SansIOHTTPPolicy(),
        "polling_interval": LOOK_SECONDS,
        "use_env_settings": False,  # A proxy cannot reach our loopback.
    }


async def call(client: Client, method: str, url: str, body: Json | None = None) -> Json:
    """For Poolwright's own routes, which the SDKs have no methods for."""
    return dict((await _send(client, method, url, body)).json())


async def _send(client: Client, method: str, url: str, body: Json | None) -> AsyncHttpResponse:
    response = await client.send_request(HttpRequest(method, url, json=body))
    response.raise_for_status()
    return response


@dataclass(frozen=True)
class Operation:
    client: Client
    url: str
    poller: AsyncLROPoller[Any] | None = None

    @classmethod
    async def begin(
        cls, client: Client, method: Callable[..., Awaitable[AsyncLROPoller[Any]]], *arguments: Any
    ) -> "Operation":
        """Call one of an SDK's `begin_*` methods, and note where the operation can be watched."""
        urls: list[str] = []

        def note(response: PipelineResponse[Any, Any]) -> None:
            urls.append(response.http_response.headers.get("Azure-AsyncOperation"))

        poller = await method(*arguments, raw_response_hook=note)
        return cls(client, urls[-1], poller)

    @classmethod
    async def post(cls, client: Client, url: str) -> "Operation":
        return cls(client, (await _send(client, "POST", url, {})).headers["Azure-AsyncOperation"])

    async def status(self) -> Json:
        return await call(self.client, "GET", self.url)

    async def watch(self, screen: Screen) -> Json:
        """Show its events until it has ended or paused."""
        shown: list[Json] = []
        while True:
            status = await self.status()
            for event in status["events"]:
                if event not in shown:
                    shown.append(event)
                    age = _time(event["time"]) - _time(status["startTime"])
                    screen.say(event["message"], lead=f"  {age.total_seconds():4.1f}s  ")
            if "endTime" in status or status["paused"]:
                return status
            await asyncio.sleep(LOOK_SECONDS)

    async def follow(self, screen: Screen) -> Any:
        """Watch it succeed. Gives what the SDK's own poller returns."""
        status = await self.watch(screen)
        if status["status"] != "Succeeded":
            why = status.get("error", {}).get("message") or status["waitingFor"]
            raise WrongOutcome(f"The {status['kind']} did not succeed: {why}")
        return await self.poller.result() if self.poller else None


async def refusal(attempt: Awaitable[object]) -> HttpResponseError:
    try:
        await attempt
    except HttpResponseError as error:
        return error
    raise WrongOutcome("A request that should be refused was accepted.")


def _time(text: str) -> datetime:
    return datetime.fromisoformat(text)
