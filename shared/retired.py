"""Released names that Poolwright itself no longer uses. aliases.py leads their imports here."""

from dataclasses import dataclass

from shared.domain.operations import Kind
from shared.domain.outcomes import GO_ON, Finish, Outcome
from shared.domain.records import Revision
from shared.domain.waits import Obstacle, WaitCode
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.procedures import Procedure
from shared.procedures import procedure_of
from shared.rollout import proof
from shared.rollout.drain.step import drain_nodes
from shared.rollout.replace.phases import REPLACEMENT
from shared.rollout.rolling.phases import ROLLING_UPDATE
from shared.rollout.run import Run
from shared.timer_schedule import DEFAULT_POLL_SECONDS, MAX_POLL_SECONDS
from shared.workloads.drain.spec import Drained, DrainSpec, Stuck, Unhealthy

MAX_PATIENCE_SECONDS = 1
AWAITING_WORKER = GO_ON.reason
WRITES = (
    *(Kind.CREATE, Kind.UPDATE, Kind.UPGRADE, Kind.UPDATE_CLUSTER),
    *(Kind.UPGRADE_NODE_IMAGE, Kind.DELETE_MACHINES, Kind.ABORT),
)


def procedure(kind: Kind, access: KubernetesAccess) -> Procedure:
    return procedure_of(access, kind)


@dataclass(frozen=True)
class Stepper:
    kind: Kind

    async def step(self, run: Run, /) -> Outcome:
        return await procedure(self.kind, run.access).run(run.step)

    async def give_up(self, run: Run, failure: Finish, /) -> Outcome:
        return await procedure(self.kind, run.access).give_up(run.step, failure)


STEPPERS = {
    kind: Stepper(kind) for kind in (Kind.REPLACE, Kind.ROLLBACK, Kind.PRUNE, Kind.ROLLING_UPDATE)
}
replacement_phases, rolling_phases = REPLACEMENT.phases, ROLLING_UPDATE.phases
replacement_step, replacement_give_up = STEPPERS[Kind.REPLACE].step, STEPPERS[Kind.REPLACE].give_up
rolling_step = STEPPERS[Kind.ROLLING_UPDATE].step
rolling_give_up = STEPPERS[Kind.ROLLING_UPDATE].give_up
prune_step, prune_give_up = STEPPERS[Kind.PRUNE].step, STEPPERS[Kind.PRUNE].give_up
release_step = Stepper(Kind.RELEASE).step


@dataclass(frozen=True, slots=True)
class Save:
    """A drain's plan no longer asks for one: its loop knows when to save."""


async def what_remains(run: Run, revision: Revision) -> str | None:
    obstacle = await proof.what_remains(run, revision)
    return obstacle.reason if obstacle else None


async def drain_a_while(run: Run, order: DrainSpec) -> Outcome | Drained | Stuck | Unhealthy:
    obstacles = list[Obstacle]()

    def stopped(obstacle: Obstacle) -> Outcome:
        obstacles.append(obstacle)
        return GO_ON

    outcome = await drain_nodes(run, order, stopped=stopped)
    for each in obstacles:
        is_unhealthy = each.code is WaitCode.WORKLOAD_NOT_READY
        return Unhealthy(each.reason) if is_unhealthy else Stuck(each.reason, each.code)
    return outcome or Drained()


def schedule_for(setting: str | None) -> str:
    """A timer's schedule for a period: NCRONTAB for whole seconds, and else a TimeSpan."""
    seconds = float(setting or DEFAULT_POLL_SECONDS)
    if seconds == MAX_POLL_SECONDS:
        return "0 * * * * *"
    return f"*/{seconds:.0f} * * * * *" if seconds.is_integer() else f"00:00:{seconds:06.3f}"
