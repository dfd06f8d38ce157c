"""What the API says to an eviction, or to a patch of a pod."""

from dataclasses import dataclass
from enum import Enum, auto

import httpx2

from shared.kubernetes.api import failure, is_denied, lacks_right, message_of
from shared.workloads.objects import Pod


class Eviction(Enum):
    ACCEPTED = auto()
    GONE = auto()


@dataclass(frozen=True, slots=True)
class EvictionRefused:
    message: str
    by_budget: bool


@dataclass(frozen=True, slots=True)
class Denied:
    """By admission control."""

    message: str


def verdict_of(response: httpx2.Response, pod: Pod) -> Eviction | EvictionRefused:
    if response.is_success:
        return Eviction.ACCEPTED
    code, message = response.status_code, message_of(response)
    if is_denied(response):
        return EvictionRefused(f"{message}.", by_budget=False)
    if code == 404 or (code == 409 and "UID" in message):
        return Eviction.GONE
    # A terminating namespace answers 403 too, about this pod alone.
    if lacks_right(response) or code == 401 or code > 500 or code < 400:
        raise failure(response, f"evict pod {pod.key}")
    return EvictionRefused(f"{message}.", by_budget=code == 429 and "disruption budget" in message)
