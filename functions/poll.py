"""Timer: finds whatever the other triggers missed. It alone would finish every operation."""

import azure.functions as func

from functions.hosting import app
from shared.names import TIMER_SCHEDULE

blueprint = func.Blueprint()


@blueprint.timer_trigger(arg_name="timer", schedule=TIMER_SCHEDULE, use_monitor=False)
async def poll(timer: func.TimerRequest) -> None:
    await app().worker.on_tick()
