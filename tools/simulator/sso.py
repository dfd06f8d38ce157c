"""The token endpoint in front of a Cluster Service: OAuth's client credentials grant."""

from base64 import b64encode
from urllib.parse import parse_qs

from tools.simulator.timeline import Timeline
from tools.simulator.wire import Request, Response


class Sso:
    PATH = "/sso/token"

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self.clients: dict[str, str] = {}
        """Each client's secret, by its id."""
        self.lifetime = 900
        self.expiries: dict[str, float] = {}
        """By token. Clear it to revoke them all."""

    def answer(self, request: Request) -> Response:
        pairs = (f"{id}:{secret}".encode() for id, secret in self.clients.items())
        if request.header("authorization") not in [f"Basic {b64encode(p).decode()}" for p in pairs]:
            return Response.of(401, {"error": "invalid_client"})
        if parse_qs(request.body).get(b"grant_type") != [b"client_credentials"]:
            return Response.of(400, {"error": "unsupported_grant_type"})
        token = self._timeline.guid()
        self.expiries[token] = self._timeline.clock() + self.lifetime
        grant = {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}
        return Response.of(200, grant)

    def is_valid(self, token: str) -> bool:
        return self._timeline.clock() < self.expiries.get(token, 0)
