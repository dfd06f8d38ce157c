"""The blockers that a caller takes the risk of, each `code` or `code:object`."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from shared.domain.pool.nodes import ACCEPTED, Finding
from shared.domain.problems import Rejected

ACCEPT_HEADER = "Poolwright-Accept"
BLOCKED = "RolloutBlocked"
UNDRAINED = "Undrained"  # Not a blocker's code: it sends the request on with no look at a pod.
CONSENT = "What to accept to get past the blockers or the wait, if anything would."
MOST_ACCEPTED = 50
ENTRY = re.compile(r" *([A-Za-z]+) *(: *[!-~][ -~]*)?")
# No consent makes these safe: what is missing is a proof of emptiness, or the means to act.
NEVER_ACCEPTED = (
    "PodRemains",
    "VolumeAttached",
    "NodeMissing",
    "GateQueryInvalid",
    "NoKubernetesAccess",
    "MissingRight",
    "WrongCluster",
    "NameUnavailable",
    "TooManyRevisions",
    "UnsupportedPool",
    "NotByRollout",
    "DeallocatedMachines",
    "LastPool",
    "LastSystemPool",
    "BelowMinimum",
    "CannotDeleteMachines",
    "UnknownInstance",
)
# Accepting one only lets a drain try. It still waits for each pod's successor.
NO_PLACE = ("Unschedulable", "PodCannotMove", "VolumeCannotFollow", "NotEnoughNodes")
NEVER_SKIPPED = ("GateQueryInvalid", "BelowMinimum", "UnknownInstance")


def _check(entry: str) -> str:
    if not (parts := ENTRY.fullmatch(entry)):
        raise ValueError(
            "must be one blocker's code, or its code and object, "
            "as in Unschedulable:Deployment shop/web"
        )
    if parts[1].lower() in map(str.lower, NEVER_ACCEPTED):
        raise ValueError(f"is {parts[1]}, which cannot be accepted; remove its cause")
    return entry


Accepted = Annotated[
    list[Annotated[str, Field(max_length=400), AfterValidator(_check)]],
    Field(max_length=MOST_ACCEPTED),
]


def read_header(values: Iterable[str]) -> list[str]:
    """Each value is a comma-separated list of what `rollout.accept` holds."""
    entries = [entry.strip() for value in values for entry in value.split(",") if entry.strip()]
    try:
        return TypeAdapter(Accepted).validate_python(entries) if entries else []
    except ValidationError as error:
        first = error.errors()[0]
        which = f"{entries[int(first['loc'][0])][:80]!r} " if first["loc"] else ""
        why = first["msg"].removeprefix("Value error, ")
        message = f"{ACCEPT_HEADER} is not valid: {which}{why}."
        raise Rejected(400, "InvalidParameter", message, ACCEPT_HEADER) from None


def is_accepted(accept: Iterable[str], code: str, *objects: str) -> bool:
    """An object is `Kind name`, and an entry may leave its kind out."""
    names = {"", *(n.lower() for each in objects for n in (each, each.partition(" ")[2]))}
    entries = (entry.lower().partition(":") for entry in accept)
    return any(c.strip() == code.lower() and " ".join(o.split()) in names for c, _, o in entries)


def consent_to(codes: Iterable[str], *, can_skip: bool) -> list[str]:
    """The least that gets past blockers with these codes. Empty if nothing does."""
    codes = [code for code in dict.fromkeys(codes) if code != "NotListed"]
    if set(codes).isdisjoint(NEVER_ACCEPTED):
        return codes
    return [UNDRAINED] if can_skip and set(codes).isdisjoint(NEVER_SKIPPED) else []


def accepts_no_place(accept: Iterable[str]) -> bool:
    codes = {entry.partition(":")[0].strip().lower() for entry in accept}
    return any(code.lower() in codes for code in (*NO_PLACE, "NotEnoughRoom"))


def undrained(applies: bool = True, *, joins: Sequence[str] = ()) -> Finding:
    """`joins` are the operations without that consent, which the request only restates."""
    message = f"{ACCEPTED}It goes to the backend with no look at any pod, and no drain of ours."
    if joins:
        message = f"{UNDRAINED} has no effect: cancel operation {joins[0]}, and ask again."
    elif not applies:
        message = (
            f"{UNDRAINED} has no effect, since this request is there to move the pods with care."
        )
    return Finding(code=UNDRAINED, object=ACCEPT_HEADER, message=message)


def as_header(consent: Sequence[str]) -> str:
    """The end of a blocked operation's error. A client says it in its own words instead."""
    header = f"{ACCEPT_HEADER}: {','.join(consent)}"
    return f' To go ahead all the same, send the header "{header}".' if consent else ""


def split_accepted(
    accept: Sequence[str], blockers: Iterable[Finding]
) -> tuple[list[Finding], list[Finding]]:
    """The blockers that stand, and those that have become warnings."""
    standing, warnings = list[Finding](), list[Finding]()
    for blocker in blockers:
        if is_accepted(accept, blocker.code, blocker.object):
            warnings.append(blocker.model_copy(update={"message": ACCEPTED + blocker.message}))
        else:
            standing.append(blocker)
    return standing, warnings
