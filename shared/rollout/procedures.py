"""What a step does for each kind of operation that reaches Kubernetes."""

from typing import Protocol

from shared.domain.operations import Kind
from shared.domain.outcomes import Finish, Outcome, Wait
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.node_progress import write_and_watch_nodes
from shared.engine.procedures import Procedure
from shared.engine.step import Step
from shared.kubernetes.errors import KubernetesUnavailable
from shared.rollout import prune, release
from shared.rollout.replace import phases as replacement
from shared.rollout.rolling import phases as rolling
from shared.rollout.run import Run


class Stepper(Protocol):
    """What each module in the table below defines."""

    async def step(self, run: Run, /) -> Outcome: ...

    async def give_up(self, run: Run, failure: Finish, /) -> Outcome: ...


STEPPERS: dict[Kind, Stepper] = {
    Kind.REPLACE: replacement,
    Kind.ROLLBACK: replacement,
    Kind.PRUNE: prune,
    Kind.ROLLING_UPDATE: rolling,
}


def procedure(kind: Kind, access: KubernetesAccess) -> Procedure:
    async def take_step(step: Step) -> Outcome:
        run = Run(step, access)
        try:
            if kind is Kind.RELEASE:
                return await release.step(run)
            if step.operation.rollout is None:  # Its preflight found no need for new nodes.
                return await write_and_watch_nodes(access, step)
            run.take_up_resume()
            return await STEPPERS[kind].step(run)
        except KubernetesUnavailable as error:
            return Wait(str(error), seconds=step.back_off())

    async def give_up(step: Step, failure: Finish) -> Outcome:
        if step.operation.rollout is None:
            return failure
        return await STEPPERS[kind].give_up(Run(step, access), failure)

    return Procedure(take_step, give_up)
