"""How a move changes the pool's record: it chooses two revisions, and in the end swaps them."""

from datetime import timedelta

from shared.domain.operation.document import Kind, Phase
from shared.domain.operation.next_move import await_idle
from shared.domain.operation.outcomes import Finish, Outcome, Wait, WaitCode, failed, succeeded
from shared.domain.pool.backend import Effect, Observed, Size, State
from shared.domain.pool.edits import edited
from shared.domain.pool.nodes import Finding
from shared.domain.pool.records import PoolRecord, Record, RecordedRevision, Revision, RevisionState
from shared.domain.problems import Problem
from shared.domain.rollout.surge import SurgeState
from shared.engine import queues
from shared.engine.findings import blocked
from shared.engine.fleet_link import note_replaced
from shared.engine.sizes import size_now
from shared.engine.step import StartOver
from shared.engine.transaction import Transaction
from shared.rollout.plan.rollback import raised_since, remaking
from shared.rollout.plan.survey import Replacement
from shared.rollout.preflight import (
    note_findings,
    record_cluster,
    snapshot_or_blocker,
    survey_of,
)
from shared.rollout.run import Run
from shared.rollout.uncordon import is_being_removed


async def choose_for_replacement(run: Run) -> Outcome | None:
    rules, is_second_move = run.rules, run.move.original_removed
    if closed := run.await_window():
        return closed
    live = await run.read_active()
    if live is None and is_second_move:
        return failed(Problem(code="ResourceNotFound", message="The temporary pool has gone."))
    if live is None:
        return run.go_in_place("There is no pool to replace.")
    if live.state is State.DELETING:  # Its size is no longer one that anyone wants.
        return await_idle(live)
    size, before = await size_now(run.step, live), live.body
    if (wanted := run.step.pool.active_revision.size) and wanted.bounds:
        size = Size(count=size.count, bounds=wanted.bounds)  # They could not be put back.
        before = edited(before, rules.resize(size))
    after = rules.lay_over(before, run.operation.edits, run.step.cluster)
    needs_nodes = any(
        c.effect in (Effect.REPLACE, Effect.UPGRADE) for c in rules.compare(before, after)
    )
    if not (needs_nodes or run.settings.force or is_second_move):
        return run.go_in_place("The change no longer needs new nodes.")

    replacement = await survey_of(run).replacement(before, after, await snapshot_or_blocker(run))
    if not replacement.has_source:  # It may have gone since it was read.
        reason = f"The backend does not list {live.name}, so its machines cannot be counted."
        return Wait(reason, code=WaitCode.BACKEND_BUSY)
    if replacement.findings.blockers:
        return blocked(replacement.findings.blockers)
    note_findings(run, replacement.findings.warnings)
    await record_cluster(run)
    note_replaced(run.operation, rules, before, after)
    _add_revision(run, replacement, size, run.step.pool.last_revision + 1)
    return None


def _add_revision(run: Run, replacement: Replacement, source_size: Size, number: int) -> None:
    record, move = run.step.pool, run.move
    public_name = record.name.lower()
    source = record.active_revision.model_copy(update={"size": source_size})
    target = Revision(
        name=replacement.name,
        number=number,
        state=RevisionState.INCOMING,
        is_marked=True,
        has_served=False,
        size=replacement.size,
    )

    async def add(transaction: Transaction, record: Record) -> None:
        assert isinstance(record, PoolRecord)
        others = [r for r in record.revisions if r.number not in (source.number, number)]
        record.revisions = [*others, source, target]
        record.last_revision = max(record.last_revision, number)
        transaction.put(record)
        if target.name != public_name:
            reserved = await transaction.find(PoolRecord, PoolRecord.id_of(target.name))
            reserved = reserved or PoolRecord.blank(record.cluster_id, target.name)
            if reserved.is_in_use and reserved.revision_of != public_name:
                raise StartOver  # A caller has just taken the name. The next step picks another.
            reserved.revision_of = public_name
            transaction.put(reserved)

    run.step.amend(add)
    move.source, move.target, move.new_pool = source.number, number, replacement.new_pool
    move.defers_autoscaler, move.surge = replacement.forecast.defers_autoscaler, replacement.surge
    run.enter(Phase.PROVISIONING, f"Creating revision {number} as {target.name}.")


async def choose_retained(run: Run) -> Outcome | None:
    """For a rollback. To a newer revision it is a replacement, which has to be free to go."""
    record, move, rules = run.step.pool, run.move, run.rules
    is_forward = run.state.reuses_revision
    if is_forward and (closed := run.await_window()):
        return closed
    target, source = record.revision(move.target), record.active_revision
    if move.original_removed:
        return _gone("The rollout has stopped, but keepName had already deleted the original pool.")
    if move.target in (None, source.number):
        # What this canceled has brought the pods back itself, if they had a pool to go to.
        return succeeded() if await run.read_active() else _gone(f"{source.name} has been deleted.")
    if removed := record.to_remake(move.target):
        return await _remake(run, removed)
    if target is None or not await can_return_to(run, target):
        return _gone(f"Revision {move.target} is gone from the backend, or is being pruned.")

    survey = survey_of(run)
    snapshot = await (
        snapshot_or_blocker(run) if is_forward else (await run.kubernetes()).snapshot()
    )
    if isinstance(snapshot, Finding):
        return blocked([snapshot])
    found = survey.fit(snapshot, source.name, None, survey.nodes_of(snapshot.nodes, target.name))
    if is_forward and found.blockers:
        return blocked(found.blockers)
    note_findings(run, found.warnings if is_forward else found.blockers)
    live, size = await run.read_active(), target.size
    has = await size_now(run.step, live) if live else None
    if live and size:
        size = size.at_least(
            has if run.state.keeps_size else raised_since(rules, target, live.body)
        )
    if size and (retained := await run.read(run.backend_pool(target))):
        forecast = await survey.forecasts(target.name).way_back(retained.body, size)
        note_findings(run, forecast.warnings)
    if (removed := record.removed) and removed.number == target.number and size and has:
        # Its last machines were left to a prune, so it has to grow back like one that has gone.
        move.surge = SurgeState.at_start(removed.surge, has.count, size.count)
        move.surge.has_removed = True
    take_from_prune(run, target, state=RevisionState.INCOMING, size=size)
    run.edit_revision(source.number, size=has)
    move.source, move.is_returning = source.number, not is_forward
    run.enter(Phase.AWAITING_NODES, f"Returning to revision {target.number} ({target.name}).")
    return None


async def _remake(run: Run, removed: RecordedRevision) -> Outcome | None:
    live, snapshot = await run.read_active(), await (await run.kubernetes()).snapshot()
    has = await size_now(run.step, live) if live else Size(count=0)
    if live and removed.size and run.state.keeps_size:
        removed = removed.model_copy(update={"size": removed.size.at_least(has)})
    replacement = await remaking(survey_of(run), removed, live.body if live else None, snapshot)
    note_findings(run, replacement.findings.warnings)
    await record_cluster(run)
    _add_revision(run, replacement, has, removed.number)
    assert run.move.surge
    run.move.is_returning = run.move.surge.has_removed = True
    return None


def _gone(message: str) -> Finish:
    return failed(Problem(code="RevisionGone", message=message))


async def can_return_to(run: Run, revision: Revision) -> bool:
    if revision.state is not RevisionState.RETAINED:
        return False
    live = await run.read(run.backend_pool(revision))
    return live is not None and not is_being_removed(run, live)


def take_from_prune(run: Run, revision: Revision, **values: object) -> None:
    """Gives a retained revision these values in the next save, unless its prune is quicker."""

    async def claim(transaction: Transaction, record: Record) -> None:
        assert isinstance(record, PoolRecord)
        kept = record.revision(revision.number)
        if kept is None or kept.state is RevisionState.PRUNING:
            raise StartOver  # The next step says so.
        why = f"Operation {run.operation.id} rolls back to it."
        await queues.cancel_prune(transaction, record, kept, why)
        record.edit_revision(revision.number, prune_at=None, **values)
        transaction.put(record)

    run.step.amend(claim)


def swap(run: Run, fate: RevisionState) -> None:
    """The target becomes Active, and the source meets its fate."""
    state, source, live = run.state, run.source, run.step.seen.get(run.target.name)
    now, was, changes = run.step.now, run.step.pool.observed, []
    if live and was and source.size and not state.undo:
        changes = run.rules.compare(live.body, edited(was.body, run.rules.resize(source.size)))
    run.edit_revision(
        run.target.number, state=RevisionState.ACTIVE, size=None, differences=[], has_served=True
    )
    # One that the pods only set out for is no nearer to being the previous revision.
    retired_at = (state.undo and source.retired_at) or now
    run.edit_revision(
        source.number,
        state=fate,
        differences=[change.as_edit() for change in changes] or source.differences,
        retired_at=retired_at if fate is RevisionState.RETAINED else None,
    )
    removed = _to_remake(run, was)

    def remember(record: PoolRecord) -> None:
        if live:
            record.observe(live, now)
        if run.operation.kind is Kind.REPLACE and not state.undo:
            record.last_rollout = state.settings
        if not state.undo:
            record.removed = removed

    run.step.edit_record(remember)


def _to_remake(run: Run, was: Observed | None) -> RecordedRevision | None:
    """What a rollback needs of a source that `maxSurge` removes. `keepName` has no rollback."""
    source, surge = run.source, run.move.surge
    is_change = run.operation.kind is Kind.REPLACE and not run.settings.keep_name
    if not (is_change and surge and was and source.size):
        return None
    return RecordedRevision(
        name=source.name,
        number=source.number,
        state=RevisionState.RETAINED,
        size=source.size,
        differences=source.differences,
        retired_at=run.step.now,
        settings=run.rules.settings_of(edited(was.body, run.rules.resize(source.size))),
        surge=surge.reversed(left=0).most,
    )


def prune_after(run: Run, source: Revision, wait: timedelta, *, hurry: bool = False) -> None:
    due, by, settings = run.step.now + wait, run.operation, run.settings

    async def schedule(transaction: Transaction, record: Record) -> None:
        assert isinstance(record, PoolRecord)
        if revision := record.revision(source.number):
            queues.schedule_prune(
                transaction, record, revision, by=by, due=due, settings=settings, hurry=hurry
            )

    run.step.amend(schedule)
