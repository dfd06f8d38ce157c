"""A DELETE drops a rollout where it stands. If it then fails, the pool must take pods again."""

from shared.domain.outcomes import Finish, Wait
from shared.domain.pools import BackendPool
from shared.domain.records import RevisionState
from shared.engine.converge import setback
from shared.kubernetes.errors import KubernetesUnavailable
from shared.providers.errors import BackendError
from shared.rollout.run import Run
from shared.rollout.sizes import THAW, resize


async def reopen_after_failed_delete(run: Run) -> Wait | None:
    """None once there is no more that can be done."""
    step, record = run.step, run.step.pool
    if not record.is_mid_move:
        return None
    active, marked = record.active_revision, None
    if run.has_public_name(active):
        marked = False
        run.edit_revision(active.number, is_marked=False)
    try:
        await (await run.kubernetes()).unmark(await run.nodes_of(active.name))
        pool = BackendPool(active.name, record.active.mark)
        outcome = await resize(run, pool, active.size, marked=marked, slot=THAW)
    except KubernetesUnavailable as error:
        outcome = Wait(str(error), seconds=step.back_off())
    except BackendError as error:
        outcome = setback(step, error)
    if not isinstance(outcome, Finish):
        return outcome
    run.edit_revision(active.number, size=None)
    for revision in record.revisions:
        if revision.state is RevisionState.INCOMING:
            run.edit_revision(revision.number, state=RevisionState.RETAINED)
    return None
