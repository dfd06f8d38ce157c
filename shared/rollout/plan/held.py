"""Holding a request to the plan that was shown: at its acceptance, and again at its turn."""

from collections.abc import Awaitable, Callable, Iterable
from datetime import timedelta

from shared.domain.operation.document import Kind, Operation
from shared.domain.operation.outcomes import Outcome, Wait, WaitCode, failed
from shared.domain.operation.request import Ask, HeldPlan
from shared.domain.pool.edits import value_at, with_values, without
from shared.domain.problems import Rejected, parse
from shared.domain.rollout.plans import PLAN_OUTDATED, AsRead, Plan
from shared.engine.accept import Acceptance, Decide
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.services import Services
from shared.engine.step import Step
from shared.engine.views import View
from shared.providers.arm_rules import ENVELOPE
from shared.rollout.plan.digest import differences, digest_of
from shared.rollout.plan.request import plan_request
from shared.rollout.plan.rollback import course_of
from shared.rollout.preflight import TRIES_TO_REACH_KUBERNETES

# A long list of machines is read over several steps. The preflight needs the next reading itself.
TRUST_WHILE_PACED = timedelta(minutes=5)
SETTLED = (Kind.PRUNE, Kind.RELEASE)
STATUS = ("properties", "status")  # It has no schema, so a caller's copy is not relied on.


async def plan_again(
    services: Services, access: KubernetesAccess, view: View, held: HeldPlan
) -> Plan:
    """A request that had a plan, and would now be refused, is outdated as well."""
    try:
        return await plan_request(services, access, view, held.ask)
    except Rejected as refusal:
        if refusal.status not in (400, 404, 409):
            raise
        raise _outdated([f"It would be refused. {refusal.problem}"]) from None


async def digest_as_read(
    services: Services, access: KubernetesAccess, view: View, ask: Ask, read: AsRead
) -> str | None:
    """Of the plan that the request had when its caller read the pool. None if that is today's.

    It is for a caller that cannot keep a digest from its plan to its write, as Terraform cannot.
    """
    if view.shown is None:
        raise _outdated(["The pool has gone."])
    record = view.pool.duplicate()
    if read.pool.get("etag") == f'"{view.etag}"' or record.observed is None:
        return None
    pool = without(read.pool, [(key,) for key in ENVELOPE])
    parse(view.provider.surface.pool_model, pool, "asRead.pool")
    pool = with_values(pool, [(STATUS, value_at(view.shown, STATUS))])
    pool = view.provider.rules.lay_over(pool, [], view.cluster)
    record.observed = record.observed.model_copy(update={"body": pool})
    record.kept, record.queue = {}, []
    then = View(view.provider, view.cluster, record, [])
    planned = await plan_request(services, access, then, ask)
    for replaced in planned.removes.revisions:
        replaced.number = read.revision or replaced.number
    return digest_of(planned, then, ask, record.last_revision)


def require_same(digest: str, now: Plan) -> None:
    if found := list(differences(digest, now)):
        raise _outdated(found)


def _outdated(how: Iterable[str]) -> Rejected:
    start = "The plan is no longer the one that was shown, so nothing was changed; plan again."
    return Rejected(409, PLAN_OUTDATED, " ".join([start, *how]))


def holding(access: KubernetesAccess, held: HeldPlan, decide: Decide) -> Decide:
    """Accepts only what still has that plan, and leaves the digest on the operation."""
    judged: set[tuple[str, ...]] = set()  # A transaction may be tried many times.

    async def decide_if_same(acceptance: Acceptance) -> Operation | None:
        view, ask = acceptance.view, held.ask
        if view.shown is None and acceptance.failure:
            raise acceptance.failure
        is_gone = view.shown is None and not view.pool.revisions and ask.verb == "DELETE"
        if not is_gone and (state := (view.etag, *view.record.queue)) not in judged:
            now = await plan_again(acceptance.transaction.services, access, view, held)
            require_same(held.digest, now)
            judged.add(state)
        cancels = ask.verb == "rollback" and not course_of(view, ask.body.get("revision")).target
        operation = await decide(acceptance)
        # These do their work, or fix what it is, as they are accepted.
        if operation and operation.etag is None and not (cancels or operation.overtakes):
            is_settled = operation.joined or operation.dropped or operation.kind in SETTLED
            held.may_go_ahead = operation.is_increase and bool(view.queue)
            operation.held = None if is_settled else held
        return operation

    return decide_if_same


async def run_if_same(
    access: KubernetesAccess, step: Step, run: Callable[[Step], Awaitable[Outcome]]
) -> Outcome:
    """Every step checks until one has begun the work, as a window may hold it for days."""
    operation, held = step.operation, step.operation.held
    assert held
    is_paced = operation.waiting_code is WaitCode.BACKEND_THROTTLED
    is_trusted = is_paced and held.same_at and step.now - held.same_at < TRUST_WHILE_PACED
    if not (operation.controls.cancel or operation.is_paused or is_trusted):
        if outcome := await _check(access, step, held):
            return outcome
        held.same_at = step.now
    try:
        return await run(step)
    finally:  # A write that a busy backend turned away has begun nothing.
        operation.held = None if step.has_begun else held


async def _check(access: KubernetesAccess, step: Step, held: HeldPlan) -> Outcome | None:
    operation, record = step.operation, step.pool.duplicate()
    live = await step.provider.backend.read_pool(step.cluster, record.active.name)
    record.observe(
        None if live and record.revisions and record.active.disowns(live) else live, step.now
    )
    record.queue = []
    view = View(step.provider, step.cluster, record, [])
    if view.shown is None and operation.kind is Kind.DELETE:
        return None
    try:
        now = await plan_again(step.services, access, view, held)
        unseen = next((each for each in now.blockers if each.code == "NoKubernetesAccess"), None)
        if unseen and operation.setbacks < TRIES_TO_REACH_KUBERNETES:
            return _await_sight(step, unseen.message)
        if not (held.may_go_ahead and _only_grows(now)):
            require_same(held.digest, now)
    except Rejected as refusal:
        if refusal.problem.code != PLAN_OUTDATED:
            return _await_sight(step, refusal.problem.message)
        return failed(refusal.problem)
    return None


def _await_sight(step: Step, reason: str) -> Wait:
    return Wait(reason, seconds=step.back_off(), code=WaitCode.KUBERNETES_UNAVAILABLE)


def _only_grows(planned: Plan) -> bool:
    return planned.action in ("Update", "None") and not planned.removes.machines
