"""Admission control: AKS's Deployment Safeguards, and a webhook on evictions."""

from collections.abc import Callable

from tools.simulator.kubernetes.errors import refusal
from tools.simulator.kubernetes.facts import labels_of
from tools.simulator.kubernetes.kinds import Json
from tools.simulator.wire import Refused

EvictionWebhook = Callable[[Json], str | None]
"""Hears of each pod whose eviction is asked for, before its budget does. A text refuses it."""


class Admission:
    def __init__(self) -> None:
        self.safeguards = False  # At `Enforce`: a Node may be cordoned and annotated, no more.
        self.eviction_webhook: EvictionWebhook | None = None

    def review_update(self, old: Json, new: Json) -> None:
        if self.safeguards and old["kind"] == "Node" and _guarded(old) != _guarded(new):
            why = "The labels and taints of an individual node may not be edited."
            raise _denied(403, "validation.gatekeeper.sh", why)

    def review_eviction(self, pod: Json | None) -> None:
        if pod and self.eviction_webhook and (why := self.eviction_webhook(pod)):
            raise _denied(400, "evictions.example.com", why)


def _guarded(node: Json) -> tuple[dict[str, str], list[Json]]:
    return labels_of(node), node["spec"].get("taints") or []


def _denied(code: int, webhook: str, why: str) -> Refused:
    return refusal(code, None, f'admission webhook "{webhook}" denied the request: {why}')
