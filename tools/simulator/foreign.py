"""What gateways and proxies answer in a backend's place."""

from enum import StrEnum, auto

from tools.simulator.wire import Json, Response


class ForeignReply(StrEnum):
    GATEWAY_404 = auto()
    NUMBERED_404 = auto()
    EMPTY_404 = auto()
    PROXY_403 = auto()
    GATEWAY_401 = auto()
    GATEWAY_400 = auto()
    BAD_GATEWAY = auto()
    REDIRECT = auto()
    SIGN_IN_PAGE = auto()
    HEALTH_CHECK = auto()
    NO_CONTENT = auto()

    def response(self) -> Response:
        status, body = _REPLIES[self]
        if isinstance(body, str):
            return Response(status, {"Content-Type": "text/html"}, body.encode())
        return Response.of(status, body)


_REPLIES: dict[ForeignReply, tuple[int, Json | str]] = {
    ForeignReply.GATEWAY_404: (404, {"statusCode": 404, "message": "Resource not found"}),
    ForeignReply.NUMBERED_404: (404, {"error": {"code": "404", "message": "Resource not found"}}),
    ForeignReply.EMPTY_404: (404, ""),
    ForeignReply.PROXY_403: (403, "<html><h1>Access denied</h1></html>"),
    ForeignReply.GATEWAY_401: (401, {"message": "Unauthorized"}),
    ForeignReply.GATEWAY_400: (400, {"code": 400, "message": "Request header too large"}),
    ForeignReply.BAD_GATEWAY: (502, "<html><h1>Bad gateway</h1></html>"),
    ForeignReply.REDIRECT: (302, "<html>Found</html>"),
    ForeignReply.SIGN_IN_PAGE: (200, "<html><h1>Sign in</h1></html>"),
    ForeignReply.HEALTH_CHECK: (200, {"status": "ok"}),
    ForeignReply.NO_CONTENT: (204, ""),
}
