"""The end of a move: the target becomes Active, and the source is retained or removed."""

from datetime import timedelta

from shared.domain.edits import edited
from shared.domain.model import timestamp
from shared.domain.operations import Controls, Kind, Operation, Phase
from shared.domain.outcomes import LOST_REPLY, Finish, Outcome, Status, canceled, succeeded
from shared.domain.problems import clip
from shared.domain.records import PoolRecord, Record, Revision, RevisionState
from shared.domain.rollout_state import RolloutState
from shared.engine.procedures import forget_revision, keep_fields
from shared.engine.transaction import Transaction
from shared.rollout.removal import await_empty, is_empty, remove
from shared.rollout.replace.move import serving_size
from shared.rollout.run import Run
from shared.rollout.sizes import await_freeze, resize


async def finish(run: Run) -> Outcome | None:
    step, state, source, target = run.step, run.state, run.source, run.target
    never_served = state.undo is not None and run.operation.kind is Kind.REPLACE
    keeps_name = state.settings.keep_name and run.operation.kind is Kind.REPLACE
    if waiting := await await_freeze(run, source):
        return waiting
    # Until the source can really be deleted, a cancel can still return to it.
    if keeps_name and not never_served and (waiting := await await_empty(run, source)):
        return waiting
    if state.has_cordoned or not state.undo:
        marked = False if run.has_public_name(target) else None
        restored = await resize(
            run, run.backend_pool(target), serving_size(run, target), marked=marked
        )
        if restored != succeeded():
            return restored
        await (await run.kubernetes()).unmark(await run.nodes_of(target.name))
    if run.operation.in_doubt(step.now):
        return LOST_REPLY
    run.operation.attempts.clear()

    if never_served or keeps_name:
        _swap(run, source, RevisionState.PRUNING)
        state.has_left_home |= not never_served
        run.enter(Phase.REMOVING, f"Removing {source.name}.")
        return None
    _swap(run, source, RevisionState.RETAINED)
    if (seconds := state.settings.retain_seconds) is not None:
        schedule_prune(run, source, seconds)
    return conclude(run)


def _swap(run: Run, source: Revision, fate: RevisionState) -> None:
    state, live = run.state, run.step.seen.get(run.target.name)
    now, was = run.step.now, run.step.pool.observed
    size, changes = serving_size(run, source), []
    if live and was and size and not state.undo:
        changes = run.rules.compare(live.body, edited(was.body, run.rules.resize(size)))
    run.edit_revision(run.target.number, state=RevisionState.ACTIVE, size=None, differences=[])
    run.edit_revision(
        source.number,
        state=fate,
        size=size,
        differences=[change.as_edit() for change in changes] or source.differences,
        retired_at=now if fate is RevisionState.RETAINED else None,
    )

    def remember(record: PoolRecord) -> None:
        if live:
            record.observe(live, now)
        if run.operation.kind is Kind.REPLACE and not state.undo:
            record.last_rollout = state.settings

    run.edit_record(remember)


async def remove_source(run: Run) -> Outcome | None:
    """For a target that never served, and for `keepName`, which retains nothing."""
    state, source = run.state, run.source
    is_stopping = state.undo or run.operation.controls.cancel
    if is_stopping and not run.may_have_sent(source.name) and not await is_empty(run, source):
        leave_to_prune(run, source)  # The pods are where they belong, so this holds up no queue.
    elif (outcome := await remove(run, source)) == succeeded():
        forget_revision(run.step, source)
    elif isinstance(outcome, Finish) and is_stopping:
        leave_to_prune(run, source)
    else:
        return outcome

    if state.undo or run.has_public_name(run.target):
        return conclude(run)
    if why := run.operation.controls.cancel:
        return conclude(run, canceled(why))
    state.source = state.target = None
    state.has_cordoned = False
    run.enter(Phase.PREFLIGHT, f"Moving a second time, to the name {run.step.pool.name}.")
    return None


def leave_to_prune(run: Run, revision: Revision) -> None:
    run.note(f"{revision.name} could not be removed yet, so a prune takes it over.")
    run.edit_revision(revision.number, state=RevisionState.RETAINED, retired_at=None)
    schedule_prune(run, revision, 0, hurry=True)


def conclude(run: Run, ending: Finish | None = None) -> Finish:
    state = run.state
    state.is_over = True
    ending = Finish(state.undo.status, state.undo.error) if state.undo else ending or succeeded()
    if ending.error is None or state.has_left_home:
        keep_fields(run.step)
    if ending.error and state.has_left_home:
        name = run.target.name if state.target else run.step.pool.active.name
        message = f"{ending.error.message} The pool has stopped on its temporary revision, {name}."
        return Finish(ending.status, ending.error.model_copy(update={"message": clip(message)}))
    return ending


def schedule_prune(run: Run, revision: Revision, seconds: float, *, hurry: bool = False) -> None:
    due, id = run.step.now + timedelta(seconds=seconds), run.step.services.new_id()

    async def schedule(transaction: Transaction, record: Record) -> None:
        assert isinstance(record, PoolRecord)
        prune = Operation(
            **run.operation.model_dump(
                include={
                    "partition",
                    "cluster_id",
                    "resource_id",
                    "pool",
                    "requested_by",
                    "correlation_id",
                },
                by_alias=False,
            ),
            id=id,
            kind=Kind.PRUNE,
            start_time=transaction.now,
            status=Status.SCHEDULED,
            phase=Phase.SCHEDULED,
            due_at=due,
            controls=Controls(hurry=hurry),
            waiting_for=f"{revision.name} is retained until {timestamp(due)}.",
            rollout=RolloutState(settings=run.state.settings, source=revision.number),
        )
        prune.note(transaction.now, "accepted", f"Scheduled by operation {run.operation.id}.")
        transaction.put(prune)

    run.step.amend(schedule)
    run.edit_revision(revision.number, prune_at=due, prune_operation=id)
