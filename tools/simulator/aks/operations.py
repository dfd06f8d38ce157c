"""AKS's long-running operations, and the signed URLs at which a client follows them."""

import hashlib
from dataclasses import dataclass

from tools.simulator.aks.errors import arm_error
from tools.simulator.fleet import Failure
from tools.simulator.sizes import LOCATION
from tools.simulator.timeline import Timeline
from tools.simulator.wire import Json, Request

# ARM's URLs carry a certificate, which makes them about 3,000 characters long.
_CERTIFICATE = "MIIH" + "c2ltdWxhdGVk-_" * 195


@dataclass
class Operation:
    id: str
    subscription: str
    started: str
    status: str = "InProgress"
    ended: str | None = None
    failure: Failure | None = None
    step: str | None = None
    """Shown in place of `InProgress`, such as `ReconcilingAddons`."""

    def end(self, status: str, time: str, failure: Failure | None = None) -> None:
        self.status, self.ended, self.failure = status, time, failure

    def body(self) -> Json:
        status = self.status if self.ended else self.step or self.status
        body: Json = {"name": self.id, "status": status, "startTime": self.started}
        if self.ended:
            body["endTime"] = self.ended
        if self.failure:
            body["error"] = self.failure._asdict()
        return body

    @property
    def signature(self) -> str:
        return hashlib.sha256(self.id.encode()).hexdigest()

    def url(self, origin: str, collection: str) -> str:
        return (
            f"{origin}/subscriptions/{self.subscription}/providers/Microsoft.ContainerService"
            f"/locations/{LOCATION}/{collection}/{self.id}"
            f"?api-version=2016-03-30&c={_CERTIFICATE}&h={self.signature}"
        )


class Operations:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._by_id: dict[str, Operation] = {}

    def open(self, subscription: str) -> Operation:
        operation = Operation(self._timeline.guid(), subscription, self._timeline.timestamp())
        self._by_id[operation.id] = operation
        return operation

    def find(self, request: Request, name: str) -> Operation:
        operation = self._by_id.get(name.lower())
        if operation is None:
            raise arm_error(404, "NotFound", f"Operation '{name}' was not found.")
        if (request.query.get("c"), request.query.get("h")) != (_CERTIFICATE, operation.signature):
            raise arm_error(400, "InvalidParameter", "The operation URL's signature is not valid.")
        return operation
