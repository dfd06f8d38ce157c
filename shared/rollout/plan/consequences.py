"""What every plan ends with: what goes, whether there is a way back, its words and its digest."""

from shared.domain.model import Json
from shared.domain.operation.document import ALWAYS_DRAIN, Kind, Operation
from shared.domain.operation.request import Ask
from shared.domain.pool.edits import value_at, with_values
from shared.domain.pool.records import Revision
from shared.domain.problems import parse
from shared.domain.rollout.consent import consent_to
from shared.domain.rollout.plans import Plan, RemovedRevision, Removes
from shared.domain.rollout.settings import RolloutSettings
from shared.domain.rollout.wording import question_of, summary_of
from shared.engine.views import View
from shared.rollout.plan.digest import digest_of
from shared.rollout.requests import PruneRequest, revision_to_prune


def plan_prune(view: View, request: PruneRequest) -> Plan:
    record, revision = view.pool, revision_to_prune(view, request)
    is_last = record.is_retired and len(record.revisions) == 1
    removes = Removes(revisions=[_named(revision)], pool=is_last)
    return Plan(action="Prune", changes=[], removes=removes, reversible=False)


def plan_release(view: View) -> Plan:
    names = " and ".join(each.name for each in view.pool.revisions) or view.pool.active.name
    note = f"It leaves {names} to you, and no prune or rollback will follow."
    return Plan(action="Release", changes=[], notes=[note], reversible=False)


def complete(planned: Plan, view: View, ask: Ask) -> Plan:
    record, stated = view.pool, ask.body.get("rollout")
    settings = parse(RolloutSettings, stated or {}, "rollout")
    is_retained = settings.retain_seconds != 0
    made, serving = _revisions_ahead(view)
    existing = [_named(each) for each in record.revisions or [record.active_revision]]
    match planned.action:
        case "Shrink" | "Update" | "Upgrade" | "RollingUpdate":
            _count_machines(planned, view, ask, settings)
            # An autoscaler may add machines that then have to go.
            autoscales = view.shown and view.provider.rules.size_of(view.shown).bounds
            removes = planned.removes.machines or (autoscales and planned.action == "Shrink")
            planned.reversible = not (removes or _is_upgraded(planned, view))
        case "Replace":
            if not settings.retains or settings.retain_seconds is not None:
                planned.removes = Removes(revisions=[serving])
            can_return = is_retained or settings.max_surge is not None  # By making it again.
            planned.reversible = can_return and not settings.keep_name
        case "Rollback" if record.to_remake(planned.revision):
            planned.removes = Removes(revisions=[serving])
        case "Retire":
            planned.removes = Removes(revisions=existing + made, pool=True)
            planned.reversible = is_retained
        case "Delete":  # It cancels what is queued.
            planned.removes, planned.reversible = Removes(revisions=existing, pool=True), False
    codes = [blocker.code for blocker in planned.blockers]
    planned.consent = consent_to(codes, can_skip=planned.action not in ALWAYS_DRAIN)
    name = record.name
    planned.summary, planned.question = summary_of(planned, name), question_of(planned, name)
    newest = made[-1].number if made and planned.action != "Delete" else record.last_revision
    planned.digest = digest_of(planned, view, ask, newest)
    return planned


def _named(revision: Revision) -> RemovedRevision:
    return RemovedRevision(number=revision.number, name=revision.name)


def _revisions_ahead(view: View) -> tuple[list[RemovedRevision], RemovedRevision]:
    """Those that open operations have yet to make, and the one that will then serve."""
    record, made = view.pool, list[RemovedRevision]()
    own, serving = record.name.lower(), _named(record.active_revision)
    for operation in filter(_goes_on, view.queue):
        assert operation.rollout
        move, keeps_name = operation.rollout.move, operation.rollout.settings.keep_name
        names: list[str | None] = []
        if target := record.revision(move.target):
            serving = _named(target)
        elif operation.kind is Kind.REPLACE and (not keeps_name or serving.name == own):
            names.append(None)
        if operation.kind is Kind.REPLACE and keeps_name and (names or serving.name != own):
            names.append(own)
        for name in names:
            serving = RemovedRevision(number=record.last_revision + len(made) + 1, name=name)
            made.append(serving)
    return made, serving


def _goes_on(operation: Operation) -> bool:
    state = operation.rollout
    return bool(state and not (state.undo or operation.controls.cancel or operation.ending))


def _count_machines(planned: Plan, view: View, ask: Ask, settings: RolloutSettings) -> None:
    """Behind other operations there is no telling which machines go, unless the request says."""
    rules, pool = view.provider.rules, view.shown or {"properties": {}}
    before, after = rules.size_of(pool), rules.size_of(_after(planned, pool))
    if before.bounds and (live := view.record.observed):  # Some backends then show no count.
        before.count = before.count or live.machines or 0
    if planned.action == "RollingUpdate":
        is_all = view.queue and not ask.machines and (settings.force or ask.body.get("force"))
        number = before.count if is_all else len(planned.instances or ())
    elif planned.instances is not None and (ask.machines or not view.queue):
        number = len(planned.instances)
    elif after.bounds:
        left = min(after.count, after.bounds[1]) if ask.verb == "shrink" else after.bounds[1]
        number = max(0, before.count - left)
    else:
        number = max(0, before.count - after.count)
    planned.removes = Removes(machines=number)
    if view.queue and not ask.machines:
        planned.instances = None


def _is_upgraded(planned: Plan, view: View) -> bool:
    """No backend takes a version or an image back in place."""
    if planned.action != "Upgrade" or view.shown is None:
        return False
    version_of, after = view.provider.rules.version_of, _after(planned, view.shown)
    image = ("properties", "nodeImageVersion")
    has_new_image = not planned.changes or value_at(after, image) != value_at(view.shown, image)
    return has_new_image or version_of(after) != version_of(view.shown)


def _after(planned: Plan, pool: Json) -> Json:
    return with_values(pool, [(tuple(c.path.split(".")), c.after) for c in planned.changes])
