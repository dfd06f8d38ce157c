"""The timer's binding, and the poll's limits. No imports: the host reads this before anything."""

TIMER_SECONDS = 60
SCHEDULE = "0 * * * * *"
DEFAULT_POLL_SECONDS = 5
MAX_POLL_SECONDS = 60
