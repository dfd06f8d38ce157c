"""The route that tells callers their own rights, so that a client can offer only what will work."""

from collections.abc import Iterator

from pydantic import Field
from starlette.responses import Response

from shared.api import answers
from shared.api.call import Call
from shared.api.routes import Route
from shared.domain.callers import CallerType, Role
from shared.domain.model import Model


class GrantView(Model):
    role: Role
    scope: str = Field(description="An id, or `/` for everywhere.")


class CallerView(Model):
    id: str
    name: str
    type: CallerType
    grants: list[GrantView]


def routes() -> Iterator[Route]:
    yield Route("GET", "/caller", "Show the caller and their grants", _show, {200: CallerView})


async def _show(call: Call) -> Response:
    caller = call.caller
    grants = [GrantView(role=grant.role, scope=grant.scope or "/") for grant in caller.grants]
    view = CallerView(id=caller.id, name=caller.name, type=caller.type, grants=grants)
    return answers.answer(view.to_json())
