"""Released names that Poolwright itself no longer uses. aliases.py leads their imports here."""

from shared.timer_schedule import DEFAULT_POLL_SECONDS, MAX_POLL_SECONDS

MAX_PATIENCE_SECONDS = 1


def schedule_for(setting: str | None) -> str:
    """A timer's schedule for a period: NCRONTAB for whole seconds, and else a TimeSpan."""
    seconds = float(setting or DEFAULT_POLL_SECONDS)
    if seconds == MAX_POLL_SECONDS:
        return "0 * * * * *"
    return f"*/{seconds:.0f} * * * * *" if seconds.is_integer() else f"00:00:{seconds:06.3f}"
