"""The OpenAPI document, from the same routes and models that serve the requests."""

import re
from collections.abc import Sequence
from http import HTTPStatus

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from shared.api.call import NAMES, REASON_HEADER
from shared.api.routes import ErrorResponse, PageOf, Route, model_of
from shared.domain.model import Json
from shared.domain.operation.outcomes import Status
from shared.domain.rollout.consent import ACCEPT_HEADER
from shared.domain.rollout.plans import PLAN_HEADER

API_VERSION = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}(-[A-Za-z]+)?$"
TEXT = {"type": "string"}
QUERY: dict[str, Json] = {
    "api-version": TEXT | {"pattern": API_VERSION},
    "$top": {"type": "integer", "minimum": 1},
    "select": TEXT | {"description": "A selector, as JSON."},
    "refresh": {"type": "boolean"},
    "pods": {"type": "boolean"},
    "open": {"type": "boolean"},
    "since": TEXT | {"format": "date-time"},
    "until": TEXT | {"format": "date-time"},
    "status": TEXT | {"enum": [status.value for status in Status]},
    "ignore-pod-disruption-budget": {"type": "boolean"},
}
WRITE_HEADERS = ("If-Match", "If-None-Match", "x-ms-client-request-id", "Repeatability-Request-ID")
VERBS = {"GET": "get", "PUT": "createOrUpdate", "PATCH": "update", "DELETE": "delete"}
OPERATION_HEADERS = ("Azure-AsyncOperation", "Location", "Retry-After")


def document(routes: Sequence[Route]) -> Json:
    schemas = [schema for r in routes for schema in (r.body, *r.answers.values()) if schema]
    models: dict[type[BaseModel], None] = dict.fromkeys(
        [ErrorResponse, *(model_of(schema) for schema in schemas)]
    )
    references, definitions = models_json_schema(
        [(model, "validation") for model in models], ref_template="#/components/schemas/{model}"
    )
    content = {m: {"application/json": {"schema": references[m, "validation"]}} for m in models}
    paths: Json = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _describe(route, content)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Poolwright", "version": "1"},
        "security": [{"entra": []}],
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"entra": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(route: Route, content: dict[type[BaseModel], Json]) -> Json:
    responses: Json = {"default": {"description": "An error", "content": content[ErrorResponse]}}
    starts_operation = route.writes and bool(route.provider) and "/operations/" not in route.path
    for status, schema in route.answers.items():
        response: Json = {"description": HTTPStatus(status).phrase}
        if schema:
            response["content"] = content[model_of(schema)]
        if starts_operation and status != 204:
            response["headers"] = {name: {"schema": TEXT} for name in OPERATION_HEADERS}
        responses[str(status)] = response
    headers = [*(WRITE_HEADERS if starts_operation else ()), REASON_HEADER] if route.writes else []
    if starts_operation or (route.body and (route.provider or route.method == "PUT")):
        headers.append(ACCEPT_HEADER)
    if route.method == "PUT" and not route.provider:
        headers.append("If-Match")
    if route.takes_digest:
        headers.append(PLAN_HEADER)
    described: Json = {
        "operationId": _operation_id(route),
        "summary": route.summary,
        "tags": [route.provider.surface.title if route.provider else "Poolwright"],
        "parameters": _parameters(route, headers),
        "responses": responses,
    }
    if route.body:
        required = not route.body_is_optional
        described["requestBody"] = {"required": required, "content": content[model_of(route.body)]}
    if route.path == "/health":
        described["security"] = []
    return described


def _operation_id(route: Route) -> str:
    """From the path, so that it is as stable: `aksShrinkAgentPool`, `listFleetRolloutTargets`."""
    scope, _, rest = route.path.rpartition("/providers/")
    parts = rest.split("/")[1:]  # Less the namespace.
    *above, last = (part for part in parts if part[0] != "{" and part != "default")
    owner = [above[-1].removesuffix("s")] if above else []
    if parts[-1][0] == "{":
        words = [VERBS[route.method], last.removesuffix("s")]
    elif route.method == "POST":
        words = [last, *owner]
    else:
        words = ["list" if isinstance(route.answers[200], PageOf) else "get", *owner, last]
        words += ["byResourceGroup"] if "resourceGroups" in scope and not above else []
    title = route.provider.surface.title.lower() if route.provider else ""
    first, *others = re.findall(r"[A-Za-z0-9]+", " ".join([title, *words]))
    return str(first + "".join(word[0].upper() + word[1:] for word in others))


def _parameters(route: Route, headers: Sequence[str]) -> list[Json]:
    def parameter(name: str, place: str, schema: Json, *, required: bool = False) -> Json:
        return {"name": name, "in": place, "required": required, "schema": schema}

    rules = {name: TEXT | {"description": rule} for name, (_, rule) in NAMES.items()}
    in_path = re.findall(r"{(\w+)}", route.path)
    return [
        *(parameter(name, "path", rules.get(name, TEXT), required=True) for name in in_path),
        parameter("api-version", "query", QUERY["api-version"], required=route.is_upstream),
        *(parameter(name, "query", QUERY.get(name, TEXT)) for name in route.query),
        *(parameter(name, "header", TEXT) for name in headers),
    ]
