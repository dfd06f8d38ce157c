"""The routes of advice. What plans is imported on first use."""

from collections.abc import Iterator

from starlette.responses import Response

from shared.api import answers
from shared.api.call import Call
from shared.api.filters import selector_of
from shared.api.routes import PAGING, Route
from shared.domain.fleet.advice import Advice, AdvicePage
from shared.domain.fleet.selector import Selector


def routes() -> Iterator[Route]:
    page, query = {200: AdvicePage}, ("refresh", *PAGING)
    yield Route("GET", "/advice", "List what needs doing", _list, page, query=("select", *query))
    summary = "List advice, by a selector that is too long for a URL"
    yield Route(
        "POST", "/advice/search", summary, _list, page, body=Selector, query=query, only_reads=True
    )


async def _list(call: Call) -> Response:
    from shared.fleet.advice import advice_for

    selector, today = selector_of(call), call.services.clock().date()
    afresh = answers.page_request(call)[1] is None and call.flag("refresh")
    found = await advice_for(
        call.services, call.context.catalog, call.caller, selector, afresh=afresh
    )
    return answers.page_of(
        call,
        found.entries,
        lambda entry: entry.position(today),
        Advice.to_json,
        warnings=found.warnings,
        clusters=found.clusters,
        unread=found.unread,
        complete=found.is_complete,
    )
