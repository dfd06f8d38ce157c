"""Released names that Poolwright itself no longer uses. aliases.py leads their imports here."""

from dataclasses import dataclass

from shared.domain.operations import Kind
from shared.domain.outcomes import Finish, Outcome
from shared.engine.kubernetes_access import KubernetesAccess
from shared.engine.procedures import Procedure
from shared.procedures import procedure_of
from shared.rollout.run import Run
from shared.timer_schedule import DEFAULT_POLL_SECONDS, MAX_POLL_SECONDS

MAX_PATIENCE_SECONDS = 1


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


def schedule_for(setting: str | None) -> str:
    """A timer's schedule for a period: NCRONTAB for whole seconds, and else a TimeSpan."""
    seconds = float(setting or DEFAULT_POLL_SECONDS)
    if seconds == MAX_POLL_SECONDS:
        return "0 * * * * *"
    return f"*/{seconds:.0f} * * * * *" if seconds.is_integer() else f"00:00:{seconds:06.3f}"
