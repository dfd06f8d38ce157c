"""Messages of the API and the command line, with the console's names for what they advise."""

import re
from datetime import datetime

from shared.domain.rollout.consent import ACCEPT_HEADER
from tools.console.fields import EVERY_FIELD, REPLACE

LABELS = {name: f"“{field.label}”" for field in EVERY_FIELD for name in field.other_names}
NAMED = "|".join(map(re.escape, sorted(LABELS, key=len, reverse=True)))
PHRASES = (
    (rf'send the header "{ACCEPT_HEADER}: ([\w,]+)"', r"accept \1 in its preview"),
    (r'\{?"rollout": \{"force": true\}\}?', f"“{REPLACE.label}”"),
    (r"rollout\.startFirst is off", "no successor starts first"),
    (r'"(\w+)": null', r"\1=null"),
    (r"\b(?:PATCH|PUT)(?= (?:it|the|with)\b)", "change"),
    (r"\bPOST (rollback|retire|shrink|prune)\b", r"use \1"),
    (r"(?<=\. )(change|use)\b", lambda found: found[0].title()),
)
STAMP = r"\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|\+00:00)"


def in_our_words(message: object) -> str:
    text = str(message or "")
    for pattern, words in PHRASES:
        text = re.sub(pattern, words, text)
    text = re.sub(rf"(?<![\w.-])(?:{NAMED})(?![\w-])", lambda found: LABELS[found[0]], text)
    return re.sub(STAMP, lambda found: local_time(found[0]), text)


def local_time(stamp: str) -> str:
    """The console runs on its user's machine, so that is their time."""
    try:
        moment = datetime.fromisoformat(stamp).astimezone()
    except (ValueError, OverflowError):  # Someone's text, which only looks like a time.
        return stamp
    is_today = moment.date() == datetime.now().astimezone().date()
    return f"{moment:%H:%M:%S %Z}" if is_today else f"{moment.day} {moment:%b %Y, %H:%M %Z}"
