"""PUT `/fleetRollouts/{name}`: find the targets, check the change on each, and store it all."""

import hashlib
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from shared.domain.callers import Caller
from shared.domain.fleet.request import MAX_TARGETS, FleetRequest, WaveSettings
from shared.domain.fleet.rollout import (
    IDS_PER_PAGE,
    Actor,
    FleetOrder,
    FleetRollout,
    TargetPage,
    Wave,
    partition_of,
)
from shared.domain.fleet.roster import Roster
from shared.domain.model import Json
from shared.domain.operation.document import Kind
from shared.domain.operation.outcomes import GO_ON
from shared.domain.operation.request import with_reason
from shared.domain.pool.nodes import Finding
from shared.domain.pool.records import ClusterRecord
from shared.domain.problems import MAX_DETAILS, Problem, Rejected, conflict, parse, reject_fields
from shared.domain.rollout.settings import share_of
from shared.engine.approval import takes_approval
from shared.engine.catalog import Catalog
from shared.engine.classify import judged_like
from shared.engine.policies import check_gates
from shared.engine.services import Services
from shared.engine.transaction import Transaction, read_latest
from shared.fleet import listing
from shared.fleet.change import NewestImages, proposal_for, will_change
from shared.fleet.documents import reach_of
from shared.fleet.held import read_shown, require_as_shown
from shared.fleet.inventory import (
    REQUEST_SECONDS,
    Found,
    ask_for_refresh,
    facts_of,
    narrowed,
    pools_of,
    selected,
)
from shared.fleet.selection import Matches
from shared.providers.errors import Paced
from shared.store.protocol import Conflict

# A list this recent stands in for one that the budget does not allow now. A large fleet takes
# longer to read, so its lists may be older.
RECENT, RECENT_PER_CLUSTER = timedelta(minutes=10), timedelta(seconds=3)
NAMED_IN_MESSAGE = 5
MOST_WARNINGS = 10


@dataclass(frozen=True, slots=True)
class Asking:
    name: str
    body: Json
    caller: Caller
    correlation_id: str
    reason: str | None
    accept: list[str]
    only_repeats: bool = False  # `If-Match: *`.


async def accept_fleet(
    services: Services, catalog: Catalog, asking: Asking
) -> tuple[FleetRollout, bool]:
    """The fleet rollout, and whether it is new."""
    request, partition = parse(FleetRequest, asking.body), partition_of(asking.name)
    if earlier := await _repeated(services, asking):
        return earlier, False
    if asking.only_repeats:
        raise Rejected(412, "PreconditionFailed", f"There is no fleet rollout {asking.name}.")
    targets, warnings = await _targets(services, catalog, asking.caller, request)
    ids = [target.view.resource_id for target in targets]
    digest = hashlib.sha256("\n".join(ids).lower().encode()).hexdigest()
    order = FleetOrder(partition=partition, body=asking.body, targets_digest=digest)
    name = request.from_plan
    shown = await read_shown(services, asking.caller, name, order) if name else None
    kinds = {} if request.plan_only else _require_possible(services, request, order, targets)
    if shown:
        await require_as_shown(shown, order, targets)
    waves = await _waves(request, order, targets)
    fleet = _new(services, asking, request, [target.key for target in targets], waves)
    fleet.warnings = warnings
    fleet.waves[0].approval |= any(takes_approval(services, kinds[id], id) for id in kinds)
    pages = [
        TargetPage(
            id=TargetPage.id_of(n),
            partition=partition,
            first=n,
            ids=ids[n : n + IDS_PER_PAGE],
            digests=shown.digests[n : n + IDS_PER_PAGE] if shown else None,
        )
        for n in range(0, len(ids), IDS_PER_PAGE)
    ]
    transaction = Transaction(services, partition)
    transaction.put(fleet, order, *pages)
    try:
        await transaction.commit()
    except Conflict:
        if earlier := await _repeated(services, asking):
            return earlier, False
        raise
    return fleet, True


def _new(
    services: Services, asking: Asking, request: FleetRequest, ids: list[str], waves: list[int]
) -> FleetRollout:
    roster = Roster.of([id.rsplit("/", 2)[0] for id in ids], waves)
    caller, now = asking.caller, services.clock()
    fleet = FleetRollout(
        partition=partition_of(asking.name),
        name=asking.name,
        uid=services.new_id(),
        requested_by=caller.name,
        requester_id=caller.id,
        actor=Actor.of(caller, asking.reason),
        accept=asking.accept,
        correlation_id=asking.correlation_id,
        start_time=now,
        roster=roster,
        scope=posixpath.commonpath(ids),
        waves=[
            Wave(**{name: getattr(wave, name) for name in WaveSettings.model_fields})
            for wave in request.waves
        ],
        failures_allowed=0
        if request.plan_only
        else int(share_of(roster.size, request.max_failures)),
        on_failure=request.on_failure,
        plan_only=request.plan_only,
        retain_until_end=request.retain_until_end and not request.plan_only,
        is_reversible=False,
        waiting_code=GO_ON.code,
        waiting_for=GO_ON.reason,
        due_at=now,
    )
    fleet.note(now, "accepted", with_reason(f"Accepted from {caller.name}.", asking.reason))
    return fleet


async def _repeated(services: Services, asking: Asking) -> FleetRollout | None:
    partition = partition_of(asking.name)
    if not (fleet := await read_latest(services, FleetRollout, partition, FleetRollout.ID)):
        return None
    if fleet.is_deleted:
        raise conflict(f"The fleet rollout {asking.name} is being deleted. Send it again shortly.")
    order = await services.store.read(FleetOrder, partition, FleetOrder.ID)
    reach = await reach_of(services, fleet, asking.caller)
    # Only to one who may read the body, or its selector could be found by guessing.
    aside = {"fromPlan": None} if asking.only_repeats else {}  # Each run makes a plan of its own.
    if order and order.body | aside == asking.body | aside and reach.numbers is None:
        return fleet
    raise conflict(
        f"The name {asking.name} is taken by another fleet rollout. "
        "Choose another name, or delete that one once it has ended."
    )


async def _targets(
    services: Services, catalog: Catalog, caller: Caller, request: FleetRequest
) -> tuple[list[Found], list[Finding]]:
    known = await listing.known_clusters(services)
    listed = await listing.list_clusters(services, catalog, known, listing.subscriptions_of(caller))
    ours = narrowed(listed, caller, request.select)
    unlisted = [each for each in ours.unlisted if each not in listed.closed]
    _refuse(409, "ClusterUnavailable", "might match, and did not answer", unlisted)
    since = services.clock() - max(RECENT, RECENT_PER_CLUSTER * len(listed.clusters))

    def is_recent(record: ClusterRecord) -> bool:
        return not record.unanswered and listing.was_asked_since(record, since)

    unread = await listing.read_pools(services, catalog, ours.clusters, REQUEST_SECONDS, is_recent)
    silent = list(filter(None, map(listing.silence_of, ours.clusters)))
    pools = await pools_of(services, catalog, ours.clusters, silent)
    _refuse(409, "ClusterUnavailable", "might match, and did not answer", silent)
    if left := sum(not is_recent(record) for record in unread):
        await ask_for_refresh(services, timedelta())
        message = (
            f"{left} of {len(ours.clusters)} clusters are still being read, within the backend's "
            "request limits. Nothing was stored: send the request again."
        )
        raise Paced("StillReading", message, retry_after=services.pace.poll_seconds)
    warnings = [each for each in ours.unlisted if each in listed.closed]
    targets = selected(pools, request.select, warnings)
    if targets:  # Or else the plainer refusal is that there are none.
        readable = narrowed(listed, caller, None)
        warnings += await _check_selectors(services, catalog, request, readable, targets)
    if not request.plan_only:
        ids = dict.fromkeys(target.cluster.cluster_id for target in targets)
        message = f"{caller.name} is not an Operator of it."
        denied = [id for id in ids if not caller.may("Operator", id)]
        findings = [
            Finding(code="AuthorizationFailed", object=id, message=message) for id in denied
        ]
        _refuse(403, "AuthorizationFailed", "may only be read by this caller", findings)
    if not 0 < len(targets) <= MAX_TARGETS:
        message = f"select matches {len(targets)} pools, and must match from 1 to {MAX_TARGETS}."
        raise Rejected(400, "TooManyTargets" if targets else "NoTargets", message, "select")
    return targets, _fewer(warnings)


async def _check_selectors(
    services: Services,
    catalog: Catalog,
    request: FleetRequest,
    readable: listing.Listed,
    targets: Sequence[Found],
) -> list[Finding]:
    pools = await pools_of(services, catalog, readable.clusters, [])
    matches = Matches(
        [facts_of(cluster) for cluster in readable.clusters],
        [each.facts for each in pools],
        [finding.object for finding in readable.unlisted],
    )
    matches.check(request.select, "select", is_of_wave=False)
    for index, wave in enumerate(request.waves):
        if wave.select:
            selected(targets, wave.select, matches.warnings, place := f"waves[{index}].select")
            matches.check(wave.select, place, is_of_wave=True)
    reject_fields(matches.mistakes)
    return matches.warnings


def _fewer(warnings: list[Finding]) -> list[Finding]:
    """They are stored with every step."""
    if (more := len(warnings) - MOST_WARNINGS) <= 0:
        return warnings
    rest = Finding(code="MoreWarnings", object="select", message=f"And {more} more like these.")
    return [*warnings[:MOST_WARNINGS], rest]


def _refuse(status: int, code: str, complaint: str, findings: Sequence[Finding]) -> None:
    if findings:
        message = (
            f"These clusters {complaint}: {_some([each.object for each in findings])}. "
            'To leave one out, name it in select, under "not": {"clusters": [...]}.'
        )
        details = [Problem(code=f.code, message=f.message, target=f.object) for f in findings]
        raise Rejected(status, code, message, "select", details[:MAX_TARGETS])


def _some(ids: Sequence[str]) -> str:
    more = len(ids) - NAMED_IN_MESSAGE
    return ", ".join(ids[:NAMED_IN_MESSAGE]) + (f" and {more} more" if more > 0 else "")


async def _waves(request: FleetRequest, order: FleetOrder, targets: Sequence[Found]) -> list[int]:
    changing, images = set[int](), NewestImages()
    for number, target in enumerate(targets if any(w.size for w in request.waves) else ()):
        if await will_change(target.view, order, images):
            changing.add(number)
    waves = request.waves_of([target.facts for target in targets], changing)
    if left := [t.view.resource_id for t, wave in zip(targets, waves, strict=True) if wave is None]:
        message = f"No wave takes {_some(left)}. End waves with one that has no select or size."
        raise Rejected(400, "InvalidRequestContent", message, "waves")
    return [wave for wave in waves if wave is not None]


def _require_possible(
    services: Services, request: FleetRequest, order: FleetOrder, targets: Sequence[Found]
) -> dict[str, Kind]:
    """What a pool would refuse in any state is refused now, and not in the last wave.

    Returns the kind of each target's operation, as far as that can be told.
    """
    refused: list[tuple[str, Problem]] = []
    kinds = dict[str, Kind]()
    for target in targets:
        try:
            proposal = proposal_for(target.view, order)
            kind = Kind.UPGRADE
            if proposal:
                kind = judged_like(proposal.kind, proposal.disturbance(target.view))
            kinds[target.view.resource_id] = kind
            check_gates(services, kind, target.view.resource_id, request.rollout)
        except Rejected as refusal:
            if refusal.status == 503:
                raise
            if refusal.status != 409:
                refused.append((target.view.resource_id, refusal.problem))
    if refused:
        first, member = refused[0][1], "action" if order.action else "change"
        alike = [id for id, problem in refused if problem == first]
        is_own = (first.target or "").startswith("rollout")
        message = f"{'' if is_own else f'{member}: '}{first.message} That holds for {_some(alike)}."
        details = [Problem(code=p.code, message=p.message, target=id) for id, p in refused]
        path = first.target if is_own else ".".join(filter(None, (member, first.target)))
        raise Rejected(400, first.code, message, path, details[:MAX_DETAILS])
    return kinds
