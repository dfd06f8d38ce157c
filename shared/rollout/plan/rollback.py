"""What a rollback would do and change, and whether retained revisions are as they were left."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from shared.domain.model import Json
from shared.domain.operation.document import Kind, Operation
from shared.domain.pool.backend import Change, Size
from shared.domain.pool.edits import edited
from shared.domain.pool.nodes import Finding
from shared.domain.pool.records import PoolRecord, RecordedRevision, Revision, RevisionState
from shared.domain.problems import conflict
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.views import View
from shared.kubernetes.errors import KubernetesUnavailable
from shared.providers.protocol import Cluster, Provider, Rules

if TYPE_CHECKING:  # The API's routes come here, and a plain PUT starts without the preflight.
    from shared.rollout.plan.survey import Replacement, Survey
    from shared.workloads.objects import Snapshot


@dataclass(frozen=True, slots=True)
class Course:
    """What a request for a rollback comes to. Its plan and its acceptance both ask this."""

    target: Revision | None = None  # The retained revision that the pods go to.
    is_forward: bool = False  # That is the newer one, so this is a change like any other.
    cancels: list[Operation] = field(default_factory=list)
    repeats: Operation | None = None  # An open operation that does the same.
    needless: str | None = None  # Why it changes nothing.


def course_of(view: View, number: int | None = None) -> Course:
    """`number` is the revision that was named, if any. Raises `Rejected`."""
    record, active = view.pool, view.pool.active_revision
    if earlier := next((op for op in view.queue if op.kind is Kind.ROLLBACK and op.goal), None):
        assert earlier.rollout
        if number not in (None, earlier.rollout.move.target or active.number):
            raise conflict(f"Operation {earlier.id} is rolling back; wait for it, or cancel it.")
        retirements = [
            op for op in view.queue[view.queue.index(earlier) :] if op.kind is Kind.RETIRE
        ]
        return Course(repeats=earlier, cancels=retirements)
    if number is not None and number != active.number:
        return _to_named(view, number)
    if undone := open_changes(view):
        return Course(cancels=undone)
    if view.queue and (head := view.queue[0]).follows:
        return Course(needless=f"Nothing to do: operation {head.id} is taking the change back.")
    if record.is_retired:
        return Course(target=previous_revision(record))
    if number is not None:
        return Course(needless=f"Nothing to do: revision {number} serves already.")
    # In a record from before `has_gone_back`, only the numbers tell of a rollback.
    if not _has_gone_back(view) and (previous := previous_revision(record)).number < active.number:
        return Course(target=previous)
    needless = "Nothing to do: the last change has already gone back, or never began."
    if kept := ", ".join(str(r.number) for r in _known(record) if _can_serve_again(r)):
        needless += f" To go to a retained revision ({kept}), name it: revision, or --to-revision."
    return Course(needless=needless)


def _has_gone_back(view: View) -> bool:
    head = view.queue[0] if view.queue else None
    said = head.leaves_change_undone(head.ending.status) if head and head.ending else None
    return view.pool.has_gone_back if said is None else said


def _to_named(view: View, number: int) -> Course:
    view.require_serving()
    for each in view.queue:
        state = each.rollout
        is_wanted = state and state.reuses_revision and not (state.undo or each.controls.cancel)
        if state and is_wanted and state.move.target == number and not each.ending:
            return Course(repeats=each)
    target = next((r for r in _known(view.pool) if r.number == number), None)
    if target is None or not _can_serve_again(target):
        raise conflict(f"The pool has no revision {number} that has served, and is retained.")
    if number > view.pool.active_revision.number:
        return Course(target=target, is_forward=True)
    return Course(target=target, cancels=open_changes(view))


def _known(record: PoolRecord) -> list[Revision]:
    """With the one that `maxSurge` has removed, which counts as retained: it can be made again."""
    removed = None if record.is_retired else record.removed
    if removed is None:
        return record.revisions
    return [*(r for r in record.revisions if r.number != removed.number), removed]


def _can_serve_again(revision: Revision) -> bool:
    return revision.state is RevisionState.RETAINED and revision.retired_at is not None


def previous_revision(record: PoolRecord) -> Revision:
    served = [r for r in _known(record) if r.retired_at and r.state.is_retired]
    if not served:
        raise conflict("There is no retained revision to roll back to.")
    latest = max(served, key=lambda revision: (revision.retired_at, revision.number))
    if latest.state is RevisionState.PRUNING:
        raise conflict(f"Revision {latest.number} is already being pruned.")
    return latest


def open_changes(view: View) -> list[Operation]:
    """What a rollback would cancel: the running rollout, and a retirement even if it is queued."""
    changes = [each for each in view.queue if each.rollout and not (each.ending or each.follows)]
    return [each for each in changes if each is view.queue[0] or each.kind is Kind.RETIRE]


def raised_since(rules: Rules, revision: Revision, active: Json) -> Size | None:
    """A size that was raised since the rollout is not part of what is undone."""
    since = rules.size_of(edited(active, revision.differences))
    return since if revision.size and since.exceeds(revision.size) else None


async def read_retained(view: View, revision: Revision) -> Json | None:
    """As its backend has it now, or as it would be made again."""
    if removed := view.pool.to_remake(revision.number):
        return removed.settings
    pool = view.pool.target_of(revision)
    live = await view.provider.backend.read_pool(view.cluster, pool.name)
    return live.body if live and not pool.disowns(live) else None


async def remaking(
    survey: "Survey", removed: RecordedRevision, active: Json | None, snapshot: "Snapshot | Finding"
) -> "Replacement":
    """The replacement that brings a removed revision back. Nothing blocks a way back."""
    assert removed.size
    rules, settings, last = survey.provider.rules, survey.settings, survey.record.last_rollout
    is_own = settings.max_surge not in (None, last and last.max_surge)
    surge = settings.max_surge if is_own else removed.surge
    settings = settings.model_copy(update={"max_surge": surge, "keep_name": False})
    size = removed.size.at_least(raised_since(rules, removed, active) if active else None)
    after = edited(removed.settings, rules.resize(size))
    found = await replace(survey, settings=settings, is_undo=True).replacement(
        active or after, after, snapshot, name=removed.name
    )
    warnings = found.findings.blockers + found.findings.warnings
    return replace(found, findings=replace(found.findings, blockers=[], warnings=warnings))


def undone_by_rollback(view: View, course: Course, retained: Json | None = None) -> list[Change]:
    """Of the pool that GET shows. Without `retained`, only what the rollout itself changed."""
    rules, target = view.provider.rules, course.target
    now = view.shown if course.is_forward else replace(view, queue=view.queue[:1]).shown
    if now is None:
        return []
    if target is None:
        is_running = course.cancels and course.cancels[0] is view.queue[0]
        return rules.compare(now, (is_running and replace(view, queue=[]).shown) or now)
    if retained is None or target.size is None:
        return rules.compare(now, rules.lay_over(now, target.differences, view.cluster))
    size = target.size.at_least(raised_since(rules, target, now))
    if view.pool.to_remake(target.number):  # Nothing else of it is known beforehand.
        now = rules.settings_of(now)
    return rules.compare(
        now, rules.lay_over(retained, rules.resize(size), view.cluster) | view.pool.kept
    )


async def opened_revisions(
    provider: Provider, access: KubernetesAccess, cluster: Cluster, record: PoolRecord
) -> list[Finding]:
    from shared.rollout.inventory import require_recorded_cluster
    from shared.rollout.plan.survey import no_access

    retained = [r.name for r in record.revisions if r.state is RevisionState.RETAINED]
    if not retained:
        return []
    try:
        kubernetes = await access.of(cluster)
        await require_recorded_cluster(record, kubernetes)
        nodes = await kubernetes.nodes()
    except KubernetesUnavailable as error:
        return [no_access(cluster, error)]
    found = []
    for name in retained:
        label, value = provider.rules.node_selector(cluster, name)
        if count := sum(node.is_open and node.labels.get(label) == value for node in nodes):
            message = (
                f"{count} nodes of the retained revision {name} take pods again. If the backend "
                "has reimaged them, a rollback will not return to the old image. Cordon them, or "
                "prune it, which drains them first."
            )
            code = "RetainedNodesSchedulable"
            found.append(Finding(code=code, object=f"Pool {name}", message=message))
    return found
