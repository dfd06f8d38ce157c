"""What narrows a list of operations, the history, or a list of pools."""

import re
from datetime import UTC, datetime

from shared.api import answers
from shared.api.bodies import read_object
from shared.api.call import Call
from shared.api.routes import PAGING
from shared.domain.fleet.selector import Selector
from shared.domain.operation.outcomes import Status
from shared.domain.problems import Rejected, parse
from shared.store.protocol import OperationQuery

FILTERS = ("open", "pool", "since", "until", "status", "requestedBy", *PAGING)


def selector_of(call: Call) -> Selector | None:
    """A search's body, or else the parameter `select`."""
    if call.http.method == "POST":
        return parse(Selector, call.body(), "select")
    if (text := call.http.query_params.get("select")) is None:
        return None
    try:
        stated = read_object(text.encode(), None)
    except Rejected as rejection:
        message = rejection.problem.message.replace("The body", "select")
        raise Rejected(400, "InvalidParameter", message, "select") from None
    return parse(Selector, stated, "select")


def query_of(call: Call) -> OperationQuery:
    """Its `limit` is the page's size. It reaches only what the caller may read."""
    size, before = answers.page_request(call)
    given = call.http.query_params
    scopes = {grant.scope.lower().rstrip("/") for grant in call.caller.grants}
    return OperationQuery(
        partition=call.cluster_id.key if call.serving else None,
        pool=given.get("pool", "").lower() or None,
        only_open=call.flag("open"),
        before=before,
        limit=size,
        since=_time(call, "since"),
        until=_time(call, "until"),
        status=_status(given.get("status", "").strip()),
        requested_by=given.get("requestedBy", "").strip() or None,
        within=None if call.serving or "" in scopes else tuple(sorted(scopes)),
    )


def _time(call: Call, name: str) -> datetime | None:
    if not (text := call.http.query_params.get(name, "").strip()):
        return None
    # An offset's `+` that was not encoded arrives as a space.
    restored = re.sub(r"(:[0-9.]+) ([0-9:]+)$", r"\1+\2", text.upper())
    try:
        moment = datetime.fromisoformat(restored)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        message = f"{name} must be a time such as 2026-09-01T08:00:00Z, not {text[:50]!r}."
        raise Rejected(400, "InvalidParameter", message, name) from None


def _status(text: str) -> Status | None:
    known = {status.lower(): status for status in Status} | {"cancelled": Status.CANCELED}
    if text and text.lower() not in known:
        message = f"status must be one of {', '.join(Status)}, not {text[:50]!r}."
        raise Rejected(400, "InvalidParameter", message, "status")
    return known.get(text.lower())
