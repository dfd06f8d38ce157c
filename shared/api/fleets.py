"""The inventory's routes and fleet rollouts'. What plans or moves pods is imported on first use."""

from collections.abc import Iterator
from functools import partial
from urllib.parse import quote

from pydantic import BaseModel
from starlette.responses import Response

from shared.api import answers
from shared.api.call import Call
from shared.api.filters import selector_of
from shared.api.routes import PAGING, PageOf, Route
from shared.domain.fleet.inventory import InventoryRow
from shared.domain.fleet.orders import PLANNED_ORDERS, OrderPlan, plan_order
from shared.domain.fleet.request import Approval, FleetRequest, NamedTargets
from shared.domain.fleet.rollout import (
    COLLECTION,
    FleetOrder,
    FleetRollout,
    FleetTarget,
    partition_of,
)
from shared.domain.fleet.roster import TargetState
from shared.domain.fleet.selector import Selector
from shared.domain.fleet.view import FleetView, TargetView, view_of_fleet, view_of_target
from shared.domain.model import Json, timestamp
from shared.domain.problems import Rejected, conflict, parse
from shared.domain.rollout.plans import PLAN_HEADER, PLAN_OUTDATED
from shared.engine.transaction import Transaction, read_latest
from shared.fleet import controls
from shared.fleet.documents import Gone, Reach, change_fleet, no_such, reach_of, require_role
from shared.store.protocol import Skipped

ONE = COLLECTION + "/{fleetRolloutName}"
TARGET_FILTERS = ("state", *PAGING)
READ_ONE_BY_ONE = 10  # Targets. For more, one query is cheaper.
ORDERS: dict[str, tuple[controls.Control, str, type[BaseModel] | None]] = {
    "pause": (controls.pause, "Start no more targets for now", None),
    "resume": (controls.resume, "Go on, also past the failures so far", None),
    "approve": (controls.approve, "Approve the wave that waits", Approval),
    "cancel": (controls.cancel, "Start nothing more, and cancel what runs", None),
    "rollback": (controls.rollback, "Undo every changed target", None),
    "retry": (controls.retry, "Try targets again", NamedTargets),
    "skip": (controls.skip, "Go on without targets", NamedTargets),
}


def routes() -> Iterator[Route]:
    rows, query = {200: PageOf(InventoryRow)}, ("refresh", *PAGING)
    yield Route("GET", "/pools", "List every pool", _pools, rows, query=("select", *query))
    summary = "List pools, by a selector that is too long for a URL"
    yield Route(
        "POST", "/pools/search", summary, _pools, rows, body=Selector, query=query, only_reads=True
    )
    shown = {200: FleetView}
    yield Route(
        "GET", COLLECTION, "List fleet rollouts", _list, {200: PageOf(FleetView)}, query=PAGING
    )
    yield Route("GET", ONE, "Show a fleet rollout", _get, shown)
    yield Route(
        "PUT",
        ONE,
        "Start or plan a fleet rollout",
        _put,
        shown | {201: FleetView},
        body=FleetRequest,
    )
    yield Route("DELETE", ONE, "Forget a fleet rollout that has ended", _delete, {204: None})
    targets = {200: PageOf(TargetView)}
    yield Route(
        "GET", f"{ONE}/targets", "List its targets", _targets, targets, query=TARGET_FILTERS
    )
    summary, planned = "Show what an order would do", {200: OrderPlan}
    yield Route("POST", f"{ONE}/plan", summary, _plan, planned, query=("action",), only_reads=True)
    for name, (_, summary, body) in ORDERS.items():
        give = partial(_give, name)
        yield Route(
            "POST",
            f"{ONE}/{name}",
            summary,
            give,
            shown,
            body=body,
            body_is_optional=True,
            has_plan=name in PLANNED_ORDERS,
        )


async def _pools(call: Call) -> Response:
    from shared.fleet.inventory import Found, inventory

    wait = call.flag("refresh") and answers.page_request(call)[1] is None
    found, warnings = await inventory(
        call.services, call.context.catalog, call.caller, selector_of(call), wait=wait
    )
    return answers.page_of(call, found, lambda each: each.key, Found.row, warnings=warnings)


async def _find(call: Call) -> tuple[FleetRollout, Reach]:
    """One of whose targets the caller may read none does not exist for them."""
    name, services = call.name("fleetRolloutName"), call.services
    address = FleetRollout, partition_of(name), FleetRollout.ID
    fleet = await services.store.read(*address) if call.http.method == "GET" else None
    fleet = fleet or await read_latest(services, *address)
    if fleet is None or fleet.is_deleted:
        raise no_such(name)
    if not (reach := await reach_of(services, fleet, call.caller)).readable:
        raise no_such(name)
    return fleet, reach


async def _shown(call: Call, fleet: FleetRollout, reach: Reach) -> Json:
    store, plans = call.services.store, None
    order = await store.read(FleetOrder, fleet.partition, FleetOrder.ID)
    if fleet.plan_only and fleet.status.is_terminal:
        readable, targets = set(reach.readable), await store.all(FleetTarget, fleet.partition)
        plans = {t.number: t.plan for t in targets if t.plan and t.number in readable}
    return view_of_fleet(fleet, reach.numbers, request=order.body if order else None, plans=plans)


async def _get(call: Call) -> Response:
    fleet, reach = await _find(call)
    headers = None if fleet.status.is_terminal else answers.retry_header(call)
    return answers.answer(await _shown(call, fleet, reach), headers=headers)


async def _list(call: Call) -> Response:
    """Newest first."""
    (size, before), skipped = answers.page_request(call), list[Skipped]()
    fleets = await call.services.store.all(FleetRollout, None, skipped)
    by_position = {f"{timestamp(each.start_time)}_{each.name}": each for each in fleets}
    is_everywhere, found = call.caller.may("Reader", ""), dict[str, Json]()
    for position in sorted(by_position, reverse=True):
        fleet = by_position[position]
        if fleet.is_deleted or (before and position >= before) or len(found) > size:
            continue
        reach = None if is_everywhere else await reach_of(call.services, fleet, call.caller)
        if reach is None or reach.readable:
            found[position] = view_of_fleet(fleet, reach.numbers if reach else None)
    warnings = [each.warning for each in skipped]
    last_key = list(found)[size - 1] if len(found) > size else None
    return answers.page(call, list(found.values())[:size], last_key, warnings=warnings)


async def _targets(call: Call) -> Response:
    (fleet, reach), (size, after) = await _find(call), answers.page_request(call)
    states, store = _states(call), call.services.store
    rest = [
        number
        for number in reach.readable
        if fleet.roster.stage(number).state in states and reach.ids[number].lower() > (after or "")
    ]
    page = rest[:size]
    if len(page) > READ_ONE_BY_ONE:
        known = {each.number: each for each in await store.all(FleetTarget, fleet.partition)}
    else:
        read = partial(store.read, FleetTarget, fleet.partition)
        known = {n: each for n in page if (each := await read(FleetTarget.id_of(n)))}
    views = [view_of_target(fleet, n, reach.ids[n], known.get(n)) for n in page]
    last_key = reach.ids[page[-1]].lower() if rest[size:] else None
    return answers.page(call, views, last_key, warnings=[])


def _states(call: Call) -> set[TargetState]:
    known = {state.lower(): state for state in TargetState}
    words = call.http.query_params.get("state", "").lower().replace(",", " ").split()
    if not known.keys() >= set(words):
        message = f"state must be any of {', '.join(TargetState)}."
        raise Rejected(400, "InvalidParameter", message, "state")
    return {known[word] for word in words or known}


async def _put(call: Call) -> Response:
    from shared.fleet.accept import Asking, accept_fleet

    name = call.name("fleetRolloutName")
    asking = Asking(
        name,
        call.body(),
        call.caller,
        call.correlation_id,
        call.reason,
        call.accepted,
        only_repeats="*" in call.if_match,
    )
    fleet, is_new = await accept_fleet(call.services, call.context.catalog, asking)
    shown = await _shown(call, fleet, await reach_of(call.services, fleet, call.caller))
    headers = {"Location": call.origin + quote(fleet.resource_id), **answers.retry_header(call)}
    return answers.answer(shown, 201 if is_new else 200, headers)


def _require_control(call: Call, fleet: FleetRollout, reach: Reach) -> None:
    is_own_plan = fleet.plan_only and fleet.requester_id == call.caller.id
    require_role(call.caller, "Reader" if is_own_plan else "Operator", reach)


async def _plan(call: Call) -> Response:
    if (order := call.http.query_params.get("action", "").lower()) not in PLANNED_ORDERS:
        message = f"action must be one of: {', '.join(PLANNED_ORDERS)}."
        raise Rejected(400, "InvalidParameter", message, "action")
    fleet, reach = await _find(call)
    require_role(call.caller, "Reader", reach)
    given = controls.Given(call.services, call.caller, None, reach.ids)
    ORDERS[order][0](fleet.model_copy(deep=True), call.services.clock(), given)  # Its refusals.
    return answers.answer((await _plan_order(call, order, fleet, reach)).to_json())


async def _plan_order(call: Call, order: str, fleet: FleetRollout, reach: Reach) -> OrderPlan:
    targets = await call.services.store.all(FleetTarget, fleet.partition)
    return plan_order(order, fleet, reach.ids, {each.number: each for each in targets})


async def _give(order: str, call: Call) -> Response:
    (control, _, body), digest = ORDERS[order], call.http.headers.get(PLAN_HEADER)
    stated = parse(body, call.body(optional=True)) if body else None
    fleet, reach = await _find(call)
    _require_control(call, fleet, reach)
    named, wave = getattr(stated, "targets", None), getattr(stated, "wave", None)
    given = controls.Given(call.services, call.caller, call.reason, reach.ids, named, wave)

    async def change(transaction: Transaction, fleet: FleetRollout) -> FleetRollout:
        if (
            digest is not None
            and (now := await _plan_order(call, order, fleet, reach)).digest != digest
        ):
            message = f"That is no longer what it would do, so nothing was changed. {now.summary}"
            raise Rejected(409, PLAN_OUTDATED, message)
        control(fleet, transaction.now, given)
        transaction.put(fleet)
        return fleet

    try:
        fleet = await change_fleet(call.services, fleet, change)
    except Gone:
        raise no_such(fleet.name) from None
    return answers.answer(await _shown(call, fleet, reach))


async def _delete(call: Call) -> Response:
    from shared.fleet.step import remove

    async def mark(transaction: Transaction, fleet: FleetRollout) -> FleetRollout:
        if not fleet.status.is_terminal:
            raise conflict("The fleet rollout has not ended. Cancel it, or wait for it.")
        # Should this request be cut short, a step removes the rest.
        fleet.is_deleted, fleet.due_at = True, transaction.now + call.services.pace.lease
        transaction.put(fleet)
        return fleet

    try:
        fleet, reach = await _find(call)
        _require_control(call, fleet, reach)
        await remove(call.services, await change_fleet(call.services, fleet, mark))
    except Gone:
        pass
    except Rejected as rejection:
        if rejection.status != 404:
            raise
    return Response(status_code=204)
