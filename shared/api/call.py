"""One HTTP request, with its caller known and its path checked."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote_to_bytes

from starlette.requests import Request as HttpRequest

from shared.api.bodies import read_object
from shared.domain.callers import Caller, SignIn
from shared.domain.ids import ClusterId
from shared.domain.model import Json
from shared.domain.operation.request import MAX_REASON, Ask, HeldPlan
from shared.domain.problems import Rejected, clip
from shared.domain.rollout.consent import ACCEPT_HEADER, read_header
from shared.domain.rollout.plans import PLAN_HEADER
from shared.engine.accept import Accepted, Decide, Request, accept
from shared.engine.catalog import Catalog
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.services import Services, cluster_of
from shared.engine.views import View
from shared.loopback import is_loopback
from shared.providers.protocol import Cluster, Provider
from shared.settings import Broken

NAMES = {
    "subscriptionId": (r"[A-Za-z0-9-]{1,64}", "up to 64 letters, digits or hyphens"),
    "resourceGroupName": (r"[\w.()-]{0,89}[\w()-]", "up to 90 letters, digits or _ - . ( )"),
    "clusterName": (r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", "up to 63 letters, digits, _ or -"),
    "operationId": (r"[A-Za-z0-9-]{1,64}", "an operation's name"),
    "fleetRolloutName": (r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", "up to 63 letters, digits or . _ -"),
}
REASON_HEADER = "Poolwright-Reason"
IGNORE_BUDGETS = "ignore-pod-disruption-budget"
ENCODED = b"utf-8''"  # RFC 8187, for clients and proxies that carry only ASCII.


@dataclass(frozen=True)
class Context:
    services: Services
    catalog: Catalog
    sign_in: SignIn
    kubernetes: KubernetesAccess
    broken_settings: Sequence[Broken]
    subnet: str | None


@dataclass
class Call:
    context: Context
    http: HttpRequest
    content: bytes
    caller: Caller
    serving: Provider | None

    @property
    def services(self) -> Services:
        return self.context.services

    @property
    def provider(self) -> Provider:
        assert self.serving
        return self.serving

    def name(self, parameter: str) -> str:
        value: str = self.http.path_params[parameter]
        pattern, rule = NAMES[parameter]
        if not re.fullmatch(pattern, value):
            message = f"The {parameter} {value[:100]!r} is not valid: it must be {rule}."
            raise Rejected(400, "InvalidParameter", message, parameter)
        return value

    def optional_name(self, parameter: str) -> str | None:
        return self.name(parameter) if parameter in self.http.path_params else None

    @cached_property
    def cluster_id(self) -> ClusterId:
        subscription, group = self.name("subscriptionId"), self.name("resourceGroupName")
        kind = self.provider.surface.cluster_type
        return ClusterId(subscription, group, kind, self.name("clusterName"))

    @cached_property
    def pool(self) -> str:
        name: str = self.http.path_params["poolName"]
        self.provider.rules.check_name(name)
        return name

    async def cluster(self) -> Cluster:
        return cluster_of(await self.context.catalog.cluster(self.cluster_id))

    async def cluster_view(self) -> View:
        record = await self.context.catalog.cluster(self.cluster_id)
        return await self.context.catalog.view(cluster_of(record), record)

    def body(self, *, optional: bool = False) -> Json:
        if optional and self.content.strip() in (b"", b"null"):
            return {}
        return read_object(self.content, self.http.headers.get("content-type"))

    def flag(self, name: str) -> bool:
        value = self.http.query_params.get(name, "false").lower()
        if value not in ("true", "false"):
            raise Rejected(400, "InvalidParameter", f"{name} must be true or false.", name)
        return value == "true"

    @property
    def reason(self) -> str | None:
        return _read_reason(self.http.headers.get(REASON_HEADER))

    @property
    def accepted(self) -> list[str]:
        return read_header(self.http.headers.getlist(ACCEPT_HEADER))

    @cached_property
    def origin(self) -> str:
        """Never from `Referer`: without ARM in front, a caller could put anything there."""
        url = self.http.base_url
        return f"{url.scheme if is_loopback(url.hostname) else 'https'}://{url.netloc}"

    @property
    def correlation_id(self) -> str:
        headers = self.http.headers
        given = headers.get("x-ms-correlation-request-id") or headers.get("x-ms-client-request-id")
        return clip(given or self.http.state.request_id, 100)

    @property
    def if_match(self) -> tuple[str, ...]:
        return _etags(self.http.headers.get("if-match"))

    @property
    def digest(self) -> str | None:
        """Of the plan that the request is held to."""
        if (digest := self.http.headers.get(PLAN_HEADER)) is not None:
            from shared.rollout.plan.digest import require_digest

            require_digest(digest)
        return digest

    def ask(self, verb: str) -> Ask:
        """`verb` is a method, or else an action's name in any letter case."""
        from shared.rollout.plan.request import planned_actions

        if verb == "DELETE":
            undrained = ["Undrained"] if self.flag(IGNORE_BUDGETS) else []
            return Ask(verb=verb, body=self.body(optional=True), accept=self.accepted + undrained)
        if verb in ("PUT", "PATCH"):
            return Ask(verb=verb, body=self.body(), accept=self.accepted)
        actions = {name.lower(): name for name in planned_actions(self.provider.surface)}
        if verb.lower() not in actions:
            message = f"Only these actions have a plan: {', '.join(actions.values())}."
            raise Rejected(400, "InvalidParameter", message, "action")
        return Ask(verb=actions[verb.lower()], body=self.body(optional=True), accept=self.accepted)

    async def accept(self, decide: Decide, *, reread: bool = False) -> Accepted:
        headers, method = self.http.headers, self.http.method
        if digest := self.digest:
            from shared.rollout.plan.held import holding

            action = self.http.scope["path"].rstrip("/").rpartition("/")[2].lower()
            held = HeldPlan(digest=digest, ask=self.ask(action if method == "POST" else method))
            decide, reread = holding(self.context.kubernetes, held, decide), True
        request = Request(
            caller=self.caller,
            cluster=self.cluster_id,
            pool=self.pool if "poolName" in self.http.path_params else None,
            correlation_id=self.correlation_id,
            fingerprint=self._fingerprint(),
            if_match=self.if_match,
            if_none_match=_etags(headers.get("if-none-match")),
            method=self.http.method,
            reason=self.reason,
            accept=self.accepted,
        )
        return await accept(self.services, self.context.catalog, request, decide, reread=reread)

    def _fingerprint(self) -> str | None:
        http = self.http
        id = http.headers.get("repeatability-request-id") or http.headers.get(
            "x-ms-client-request-id"
        )
        if not id:
            return None
        line = json.dumps([id, http.method, http.scope["path"].lower(), str(http.query_params)])
        return hashlib.sha256(line.encode() + self.content).hexdigest()


def _etags(header: str | None) -> tuple[str, ...]:
    """AKS's etags are bare and its SDK quotes them, so either form is taken."""
    tags = header.split(",") if header else ()
    return tuple(tag.strip().removeprefix("W/").strip('"') for tag in tags)


def _read_reason(header: str | None) -> str | None:
    """Why the caller asks, in any language."""
    sent = (header or "").encode("latin-1")  # The bytes, as Starlette was given them.
    is_encoded = sent.lower().startswith(ENCODED)
    try:
        text = (unquote_to_bytes(sent[len(ENCODED) :]) if is_encoded else sent).decode()
    except UnicodeDecodeError:
        if is_encoded:
            raise _bad_reason("starts with UTF-8'', but is not percent-encoded UTF-8") from None
        text = header or ""  # Python's own HTTP clients send Latin-1.
    if len(text := text.strip()) > MAX_REASON:
        raise _bad_reason(f"has {len(text)} characters, and may have at most {MAX_REASON}")
    return text or None


def _bad_reason(complaint: str) -> Rejected:
    return Rejected(400, "InvalidParameter", f"{REASON_HEADER} {complaint}.", REASON_HEADER)
