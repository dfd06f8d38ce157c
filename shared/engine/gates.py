"""An operation's gates: reading those that are due, and holding a write in place between them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime, timedelta
from typing import assert_never

from shared.domain.gate.definition import Gate
from shared.domain.gate.readings import Failed, GateRecord, GateState, Held, Unanswered, Verdict
from shared.domain.model import timestamp
from shared.domain.operation.document import Kind, Operation
from shared.domain.operation.outcomes import (
    GO_ON,
    Outcome,
    Wait,
    WaitClock,
    WaitCode,
    canceled,
    failed,
    succeeded,
)
from shared.domain.pool.nodes import Finding
from shared.domain.problems import Problem, Rejected
from shared.domain.rollout.settings import RolloutSettings
from shared.endpoints.gates import Subject, read_gate
from shared.engine.approval import await_approval
from shared.engine.clocks import await_window
from shared.engine.findings import blocked
from shared.engine.policies import UNGATED, gates_for, judged_as, soak_seconds
from shared.engine.services import Services
from shared.engine.step import Step

BAD_QUERY = "GateQueryInvalid"


async def read_into(
    services: Services, state: GateState, gates: Sequence[Gate], subject: Subject
) -> None:
    """Read these gates side by side. The caller stores the state."""

    async def read(gate: Gate) -> None:
        began = services.clock()
        reading = await read_gate(services.endpoints, gate, subject)
        state.record(gate, reading, began, services.clock())

    await asyncio.gather(*map(read, gates))


class OperationGates:
    """For one step. `source` and `target` are the names of the two backend pools."""

    def __init__(self, step: Step, source: str, target: str) -> None:
        self._step, self._source, self._target = step, source, target
        operation = self._operation = step.operation
        self._settings = operation.stated_rollout or RolloutSettings()
        self._unreadable: Rejected | None = None
        self.gates = list[Gate]()
        kind = judged_as(operation)
        try:
            self.gates = gates_for(step.services, kind, operation.resource_id, self._settings.gates)
        except Rejected as error:
            self._unreadable = error

    def __bool__(self) -> bool:
        return bool(self.gates or self._unreadable)

    @property
    def state(self) -> GateState:
        return self._operation.gates

    @property
    def soak_seconds(self) -> float:
        request = self._operation.request
        is_stated = "batchSoakSeconds" in ((request and request.rollout) or ())
        return soak_seconds(self.gates, self._settings, is_stated=is_stated)

    async def before(self) -> Outcome | None:
        """None once it is approved, and all pass. A failure ends it, as it has touched nothing."""
        if waiting := await_approval(self._step):
            return waiting
        if outcome := await self.judge(failed, needs_pass=True):
            if refused := [r for r in self.state.records.values() if r.is_bad_query]:
                return blocked([_bad_query(record) for record in refused])
            return outcome
        return None

    async def judge(
        self,
        on_failure: Callable[[Problem], Outcome],
        *,
        needs_pass: bool = False,
        since: datetime | None = None,
    ) -> Outcome | None:
        """Read what is due. None if work may go on; `since` asks for a pass from then or later."""
        step = self._step
        if not await self.read(since):
            return GO_ON
        match verdict := self.verdict(needs_pass=needs_pass or since is not None):
            case None:
                return None
            case Failed(problem):
                return on_failure(problem)
            case Unanswered(reason):
                return step.pause_or_fail(WaitCode.GATE, reason)
            case Held(reason):
                seconds = min(self.seconds_until_due, self._settings.health_timeout_seconds)
                return Wait(reason, seconds=seconds, code=WaitCode.GATE, clock=WaitClock.DRAIN)
            case _:
                assert_never(verdict)

    def verdict(self, *, needs_pass: bool = False) -> Verdict | None:
        if self._unreadable:
            return Unanswered(self._unreadable.problem.message)
        patience = self._settings.health_timeout_seconds
        return self.state.verdict(self.gates, self._step.now, patience, needs_pass=needs_pass)

    @property
    def seconds_until_due(self) -> float:
        return self.state.seconds_until_due(self._step.now)

    async def read(self, since: datetime | None = None) -> bool:
        """What it reads is saved before anything rests on it. False if a caller set controls."""
        step, operation = self._step, self._operation
        if self._unreadable or not (due := self.state.due(self.gates, step.now, since)):
            return True
        self.state.keep_only(self.gates)
        subject = Subject(
            operation=f"{operation.cluster_id}/operations/{operation.id}",
            resource_id=operation.resource_id,
            source=self._source,
            target=self._target,
            batch=self.state.batch,
        )
        state = self.state.model_copy(deep=True)  # A save on the way must hold all or none.
        if not await step.save():  # For the lease, so that only one worker asks.
            return False
        reading = asyncio.create_task(read_into(step.services, state, due, subject))
        try:
            renew_after = step.services.pace.lease_seconds / 3
            while not (await asyncio.wait([reading], timeout=renew_after))[0]:
                if not await step.save():  # A gate's time limit may be longer than the lease.
                    return False
            await reading
        finally:
            reading.cancel()
        state.records = {gate.name: state.records[gate.name] for gate in self.gates}
        operation.gates = state
        return await step.save()


def _bad_query(record: GateRecord) -> Finding:
    about = f"Gate {record.latest.name}"
    return Finding(code=BAD_QUERY, object=about, message=record.says("cannot be read"))


async def between_gates(step: Step, write: Callable[[], Awaitable[Outcome]]) -> Outcome:
    """A change that the backend makes in place is one batch, with no way back."""
    operation = step.operation
    if not _is_judged(operation):
        return await write()
    name = step.pool.active.name
    if operation.gates.soak_until and operation.gates.target not in (None, name):
        operation.gates = GateState()  # A rollback has gone ahead, to a revision without it.
    gates = OperationGates(step, name, name)
    why = operation.controls.cancel
    if operation.is_paused and not why:
        return step.paused()
    # Ahead of the window, which may open while people sleep.
    if not (step.has_sent or why or operation.gates.soak_until) and (held := await_approval(step)):
        return held
    if not (gates or operation.gates.soak_until):
        return await write()
    if operation.gates.soak_until:
        return canceled(why) if why else await _soak(step, gates, operation.gates.soak_until)
    if not (step.has_sent or why) and (
        stop := await_window(step, operation.window) or await gates.before()
    ):
        return stop
    outcome = await write()
    if outcome != succeeded() or why:
        return outcome
    gates.state.batch, gates.state.target = 1, name
    gates.state.soak_until = step.now + timedelta(seconds=gates.soak_seconds)
    operation.note(step.now, "note", "The backend has made the change; the gates judge it.")
    return GO_ON


def _is_judged(operation: Operation) -> bool:
    if operation.disturbs:
        return True
    if operation.kind in UNGATED or operation.goal is None or operation.only_adds:
        return False
    request = operation.request
    is_no_change = request and not (request.changes or request.changes_omitted)
    return not (operation.kind is Kind.UPDATE and is_no_change)


async def _soak(step: Step, gates: OperationGates, until: datetime) -> Outcome:
    def on_failure(problem: Problem) -> Outcome:
        message = f"{problem.message} The change was made in place, so it stays."
        stated = step.operation.stated_rollout
        if stated and stated.on_failure == "pause":
            return step.pause(WaitCode.GATE, message)
        return failed(problem.model_copy(update={"message": message}))

    if step.now >= until:
        return await gates.judge(on_failure, since=until) or succeeded()
    if outcome := await gates.judge(on_failure):
        return outcome
    seconds = max(0, min(gates.seconds_until_due, (until - step.now).total_seconds()))
    reason = f"The gates must hold until {timestamp(until)}."
    return Wait(reason, seconds=seconds, code=WaitCode.SOAK, clock=WaitClock.DRAIN)
