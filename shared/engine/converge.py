"""Brings one backend pool to a goal: observe, decide, save the intent, send.

Every backend write in Poolwright goes through here, a rollout's included. A write leaves an
`Attempt` on the pool's record, from which any later step, of any operation, can go on:

    no attempt            nothing was sent, or it certainly was not applied
    one without a handle  it may have been, so look; while it is in doubt, send nothing
    one with a handle     the backend took it, so follow it; it is never sent again
    one for another goal  wait out its doubt, and then look afresh
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime, timedelta

from shared.domain.operation.document import Kind
from shared.domain.operation.goals import ABORT, Apply, Goal, Remove, digest_of
from shared.domain.operation.next_move import REPAIR, RESTATE, Attempt, Comparison, Write, next_move
from shared.domain.operation.outcomes import (
    GO_ON,
    LOST_REPLY,
    Finish,
    Outcome,
    Wait,
    WaitCode,
    canceled,
    failed,
    succeeded,
)
from shared.domain.pool.backend import BackendPool, Observed, State
from shared.domain.pool.edits import is_under
from shared.domain.pool.records import PoolRecord
from shared.domain.problems import Problem, Rejected
from shared.engine.cluster_end import require_cluster_alive
from shared.engine.fleet_link import note_replaced
from shared.engine.setbacks import setback
from shared.engine.step import Step
from shared.providers.errors import (
    BackendError,
    Busy,
    Overtaken,
    Transient,
    Unanswered,
    Unreachable,
)
from shared.providers.protocol import Tracked

MAX_MOVES = 6  # Enough for two writes and a lost race; more is for the next step.
TRIES_OF_A_HANDLE = 3
TRUST_ABSENCE_FOR = timedelta(seconds=1)
TRUST_THE_CLUSTER_FOR = timedelta(minutes=1)  # No cluster is deleted and made again so quickly.


# The goal as it applies to the pool that has just been read.
Refine = Callable[[Observed], Awaitable[Apply]]
# Asked just before each send: None if that is safe.
Proof = Callable[[], Awaitable[Outcome | None]]


async def converge(
    step: Step,
    target: BackendPool | None,
    goal: Goal,
    *,
    refine: Refine | None = None,
    proof: Proof | None = None,
    operation: str | None = None,
    may_send: bool = True,
    is_interim: bool = False,
    settle: Callable[[], bool] | None = None,
) -> Outcome:
    """`Finish` once the backend shows the goal, or never will. No `target` means the cluster.

    `operation` is the one that the write is for, if not the step's own.
    Without `may_send`, it follows what was already sent and ends Canceled if more is needed.
    A write that `is_interim` is not taken for a later one toward the same goal.
    If `settle` says no, after `refine`, a pool that needs no write is good enough in any state.
    """
    digest = digest_of(goal) + ("/interim" if is_interim else "")
    run = _Convergence(step, target, goal, refine, operation or step.operation.id, digest)
    try:
        outcome = await run.toward_goal(may_send, settle, proof)
    except BackendError as error:
        outcome = setback(step, error)
    except Rejected as error:  # The pool has changed since the request was accepted.
        outcome = failed(error.problem)
    if run.attempt and run.attempt.was_taken:
        step.taken.add(run.slot)
    if isinstance(outcome, Finish):
        run.forget_what_is_over(has_succeeded=outcome.error is None)
    return outcome


def _was_just_absent(step: Step) -> bool:
    """A create's first look may be its request's. A backend refuses a create of what it has."""
    if step.operation.kind is not Kind.CREATE or step.attempts:
        return False
    record = step.pool
    if record.observed or record.revisions or record.observed_at is None:
        return False
    return abs(step.now - record.observed_at) < TRUST_ABSENCE_FOR


class _Convergence:
    def __init__(
        self,
        step: Step,
        target: BackendPool | None,
        goal: Goal,
        refine: Refine | None,
        operation: str,
        digest: str,
    ) -> None:
        self.step, self.target, self.goal, self.refine = step, target, goal, refine
        self.operation, self.digest = operation, digest
        # An abort runs beside the write that it stops. No pool can have this name.
        self.slot = "/abort" if goal == ABORT else target.name if target else ""
        self.was_just_absent = _was_just_absent(step)
        self.replaced_before = step.operation.replaced  # The latest write, should that not land.

    @property
    def attempt(self) -> Attempt | None:
        """The one for this goal."""
        found = self.step.attempts.get(self.slot)
        if found is None or (found.operation, found.do) != (self.operation, self.goal.do):
            return None
        return found if found.goal in (self.digest, None) else None

    @property
    def inherited(self) -> Attempt | None:
        """One for another goal. It stays until a write of ours takes its place, or it is over."""
        return None if self.attempt else self.step.attempts.get(self.slot)

    def forget_what_is_over(self, *, has_succeeded: bool) -> None:
        step, now = self.step, self.step.now
        live = step.seen.get(self.target.name if self.target else None)
        is_idle = has_succeeded and not (live and live.state.is_moving)
        for slot, attempt in list(step.attempts.items()):
            if slot == self.slot:
                is_over = is_idle or attempt is self.attempt
            else:
                is_over = attempt.is_stale(now) and not self._is_followed(attempt)
            if is_over and not attempt.in_doubt(now):
                del step.attempts[slot]
                earlier = None if has_succeeded or attempt.was_taken else attempt.displaced
                if earlier and not earlier.is_stale(now):
                    step.attempts[slot] = earlier

    def _is_followed(self, attempt: Attempt) -> bool:
        record = self.step.record
        revisions = record.revisions if isinstance(record, PoolRecord) else []
        return attempt.operation in (*record.queue, *(r.prune_operation for r in revisions))

    def _new_attempt(self, write: Write, doubt_until: datetime) -> Attempt:
        last = self.step.attempts.get(self.slot)
        earlier = last.displaced if last and (self.attempt or not last.was_taken) else last
        if earlier and earlier.confirmed:
            earlier = None
        attempt = self.step.attempts[self.slot] = Attempt(
            displaced=earlier and earlier.model_copy(update={"displaced": None}),
            operation=self.operation,
            goal=self.digest,
            do=self.goal.do,
            verb=write.verb,
            note=write.note,
            may_remove=write.may_remove,
            doubt_until=doubt_until,
        )
        return attempt

    async def toward_goal(
        self, may_send: bool, settle: Callable[[], bool] | None, proof: Proof | None
    ) -> Outcome:
        """Each round follows what was sent, looks at the pool, and sends what it still lacks."""
        step = self.step
        for _ in range(MAX_MOVES):
            if outcome := await self._track():
                return outcome
            comparison = await self._look()
            if not isinstance(comparison, Comparison):
                return comparison
            lacks_nothing = comparison.write is None or comparison.write.verb == REPAIR
            if lacks_nothing and not self.attempt and not (settle is None or settle()):
                return succeeded()
            if comparison.write and comparison.adopt:
                self._new_attempt(comparison.write, step.now).handle = comparison.adopt
                continue
            move = next_move(comparison, self.attempt, step.now, step.services.pace.lease)
            if isinstance(move, Finish) and self._may_yet_delete():
                return LOST_REPLY
            if not isinstance(move, Write):
                return move
            if not may_send:
                return canceled(step.operation.controls.cancel or "Canceled.")
            if outcome := await self._obstacle() or (await proof() if proof else None):
                return outcome
            if step.now - step.operation.start_time > TRUST_THE_CLUSTER_FOR:
                await require_cluster_alive(step)
            if outcome := await self._send(move):
                return outcome
        reason = "The pool keeps changing between our read and our write."
        return Wait(reason, code=WaitCode.BACKEND_BUSY)

    def _may_yet_delete(self) -> bool:
        """A delete that is still on its way would strike the next pool of that name."""
        attempt = self.attempt
        return isinstance(self.goal, Remove) and bool(attempt and attempt.in_doubt(self.step.now))

    async def _track(self) -> Outcome | None:
        """Ask the handle. None when it has no more to say, and the pool must tell the rest."""
        step, attempt = self.step, self.attempt
        if not attempt or not attempt.handle:
            return None
        # A silent one is asked again if the pool tells nothing: a failure may show only there.
        ended_at = attempt.ended_at
        if ended_at and (attempt.confirmed or step.now < ended_at + step.services.pace.lease):
            return None
        try:
            state = await step.provider.backend.track(step.cluster, attempt.handle)
        except Transient:
            has_tries = step.operation.setbacks + 1 < TRIES_OF_A_HANDLE
            if not ended_at and (has_tries or await self._is_still_moving()):
                raise
            state = Tracked.SILENT  # The handle is broken, and the work is over.
        if isinstance(state, Finish):
            await self._see_what_is_left()
        if not isinstance(state, Tracked):
            return state
        if not (ended_at and state is Tracked.SILENT):
            attempt.ended_at, attempt.confirmed = step.now, state is Tracked.SUCCEEDED
        if state is Tracked.OVERTAKEN:
            del step.attempts[self.slot]
        return None

    async def _is_still_moving(self) -> bool:
        backend, cluster = self.step.provider.backend, self.step.cluster
        if self.target:
            live = await backend.read_pool(cluster, self.target.name)
        else:
            live = await backend.read_cluster(cluster.id)
        return live is not None and live.state.is_moving

    async def _see_what_is_left(self) -> None:
        """So that GET shows the real state, even with more operations queued."""
        if target := self.target:
            with suppress(BackendError):
                live = await self.step.provider.backend.read_pool(self.step.cluster, target.name)
                if not (live and target.disowns(live)):
                    self.step.seen[target.name] = live

    async def _look(self) -> Comparison | Outcome:
        """What the backend has and lacks, or why the pool is not one to write to."""
        step, target, goal, attempt = self.step, self.target, self.goal, self.attempt
        backend = step.provider.backend
        if target is None:
            assert isinstance(goal, Apply)
            if self._must_await_inherited(None):
                return LOST_REPLY
            comparison = await backend.look_at_cluster(step.cluster, goal, attempt)
            if comparison.live:
                step.seen[None] = comparison.live
            return comparison

        is_absent, self.was_just_absent = self.was_just_absent, False
        live = None if is_absent else await backend.read_pool(step.cluster, target.name)
        if self._must_await_inherited(live):
            return LOST_REPLY
        if live and target.disowns(live):
            return self._leave_alone(target)
        step.seen[target.name] = live
        creates = isinstance(goal, Apply) and goal.create != "never"
        if live is None and not isinstance(goal, Remove):
            # Once we have changed a pool, its absence means that someone deleted it meanwhile.
            if not creates or (attempt and attempt.verb != "create"):
                return _error("ResourceNotFound", f"The backend has no pool {target.name}.")
        elif live and not attempt and isinstance(goal, Apply) and goal.create == "only":
            return _error("PreconditionFailed", f"A pool named {target.name} already exists.")
        if isinstance(goal, Apply):
            goal = await self._for_this_pool(goal, live) if live else goal.for_a_new_pool()
        comparison = await backend.look(step.cluster, target, live, goal, attempt)
        if attempt and comparison.write is None:
            # It has landed. Should it ever stop showing, someone else has changed it back.
            attempt.confirmed |= not attempt.is_unseen_repair
            # Anyone's delete looks like ours, and a restatement looks like nothing.
            is_proof = not isinstance(goal, Remove) and attempt.verb != RESTATE
            if is_proof and attempt.in_doubt(step.now):
                attempt.doubt_until = step.now
        return comparison

    def _must_await_inherited(self, live: Observed | None) -> bool:
        """A write that is still on its way must not land after ours."""
        if (earlier := self.inherited) is None:
            return False
        if earlier.verb == "create" and live:
            earlier.doubt_until = min(earlier.doubt_until, self.step.now)
        return earlier.in_doubt(self.step.now)

    async def _for_this_pool(self, goal: Apply, live: Observed) -> Apply:
        goal, earlier = await self.refine(live) if self.refine else goal, self.inherited
        if earlier and earlier.do == "apply" and live.state is State.BUSY:
            earlier.confirmed = True  # A backend that shows work shows what it has taken.
        is_unseen = (
            earlier
            and earlier.do == "apply"
            and earlier.verb != "create"
            and not (earlier.confirmed or earlier.is_stale(self.step.now))
        )
        return goal.model_copy(update={"follows_unseen": True}) if is_unseen else goal

    def _leave_alone(self, target: BackendPool) -> Finish:
        message = f"The backend's pool {target.name} is not the one we know, so it is left alone."
        if not isinstance(self.goal, Remove):
            return _error("ForeignPool", message)
        self.step.operation.note(self.step.now, "foreign-pool", message)
        return succeeded()

    async def _obstacle(self) -> Wait | None:
        """Why a write that is needed must not be sent now."""
        step = self.step
        if not step.operation.was_busy:
            return None
        reason = await step.provider.backend.obstacle(step.cluster, self.target)
        step.operation.was_busy = reason is not None
        return Wait(reason, code=WaitCode.BACKEND_BUSY) if reason else None

    async def _send(self, write: Write) -> Wait | None:
        """None means look again: the backend took the write, or someone else came first."""
        step, previous = self.step, self.step.attempts.get(self.slot)
        operation, lease = step.operation, step.services.pace.lease
        attempt = self._new_attempt(write, step.now + lease)
        self._note_replaced()
        # It leaves in the first half of the doubt, so that it has the second half to land in.
        leave_by = step.now + lease / 2
        may_send = await step.save()  # A caller's cancel or pause may forbid this write.
        seconds_left = (leave_by - step.now).total_seconds()
        if not may_send or seconds_left < step.services.pace.call_seconds:
            self._restore(previous)
            return GO_ON
        step.seen.pop(self.target.name if self.target else None, None)
        try:
            attempt.handle = await self._send_within(seconds_left, write)
        except Unanswered:  # It stays in doubt.
            raise
        except Overtaken:
            self._restore(previous)
            return None
        except BackendError as error:
            attempt.doubt_until = step.now
            if isinstance(error, Unreachable) or not isinstance(error, Transient):
                self._restore(previous)  # It was certainly not applied.
            operation.was_busy = isinstance(error, Busy)
            raise
        name = self.target.name if self.target else step.cluster.id.name
        operation.progress_at = step.now
        operation.note(step.now, "sent", f"The backend accepted the {write.verb} of {name}.")
        return None

    async def _send_within(self, seconds: float, write: Write) -> str:
        """The call has a limit of its own, but pacing before it may wait on the store."""
        try:
            async with asyncio.timeout(seconds):
                return await self.step.provider.backend.send(self.step.cluster, write)
        except TimeoutError:
            raise Unanswered("BackendTimeout", "The write was held up for too long.") from None

    def _note_replaced(self) -> None:
        """Of a write in place. A rollout notes its own, when it makes its choice."""
        step, operation, rules = self.step, self.step.operation, self.step.provider.rules
        self.replaced_before = operation.replaced
        live = step.seen.get(self.slot)
        if live and operation.fleet and not operation.rollout and isinstance(self.goal, Apply):
            sent = [e for e in self.goal.edits if not is_under(e.path, step.provider.surface.kept)]
            note_replaced(
                operation, rules, live.body, rules.lay_over(live.body, sent, step.cluster)
            )

    def _restore(self, attempt: Attempt | None) -> None:
        self.step.operation.replaced = self.replaced_before
        if attempt:
            self.step.attempts[self.slot] = attempt
        else:
            del self.step.attempts[self.slot]


def _error(code: str, message: str) -> Finish:
    return failed(Problem(code=code, message=message))
