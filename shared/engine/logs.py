"""Log records. The Functions worker drops `extra=`, so each message is itself one JSON object."""

import json
import logging
import traceback

logger = logging.getLogger("poolwright")


def log(event: str, message: str, level: int = logging.INFO, **fields: object) -> None:
    if logger.isEnabledFor(level):
        record = {"event": event, "level": logging.getLevelName(level), "message": message}
        # ASCII alone, so that no one's text can start a line or move a terminal's cursor.
        line = json.dumps(record | fields, ensure_ascii=True)
        # Unlike `logger.log`, this does not search the stack for a caller that is always here.
        logger.handle(logger.makeRecord(logger.name, level, __file__, 0, line, (), None))


def log_fault(event: str, error: BaseException, **fields: object) -> None:
    trace = "".join(traceback.format_exception(error))
    log(event, f"{type(error).__name__}: {error}", logging.ERROR, **fields, traceback=trace)


def fault_reason(error: BaseException, **fields: object) -> str:
    """Logs a fault of our own in a step, and returns what the step then waits for."""
    log_fault("fault", error, **fields)
    return f"Poolwright hit a fault ({type(error).__name__}); see its log."
