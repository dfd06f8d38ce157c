"""Label selectors and tolerations, with the meaning that Kubernetes gives them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from shared.domain.pool.nodes import Taint

NODE_NAME = "metadata.name"  # The one field that an affinity can match; we treat it as a label.
CORDON_TAINT = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


@dataclass(frozen=True, slots=True)
class Requirement:
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value and self.values and _are_integers(value, self.values[0]):
                difference = int(value) - int(self.values[0])
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        values = f" ({', '.join(self.values[:5])})" if self.values else ""
        return f"{self.key} {self.operator}{values}"


Selector = tuple[Requirement, ...]  # All must hold.
Affinity = tuple[Selector, ...]  # One must match.
ANYWHERE: Affinity = ((),)


def _are_integers(*texts: str) -> bool:
    return all(re.fullmatch(r"[+-]?[0-9]{1,19}", text) for text in texts)


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.holds(labels) for requirement in selector)


class LabelIndex:
    """Finds what a selector matches among many sets of labels, without trying them all."""

    def __init__(self, labelled: Sequence[Mapping[str, str]]) -> None:
        self._labelled = labelled
        self._having: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for position, labels in enumerate(labelled):
            for label in labels.items():
                self._having[label].append(position)

    def matching(self, selector: Selector) -> list[int]:
        """Their positions."""
        choices = [
            [self._having.get((requirement.key, value), ()) for value in requirement.values]
            for requirement in selector
            if requirement.operator == "In"
        ]
        candidates: Iterable[int] = range(len(self._labelled))
        if choices:
            narrowest = min(choices, key=lambda lists: sum(map(len, lists)))
            candidates = sorted({position for positions in narrowest for position in positions})
        return [n for n in candidates if matches(selector, self._labelled[n])]


def both(first: Affinity, second: Affinity) -> Affinity:
    return tuple(one + other for one in first for other in second)


@dataclass(frozen=True, slots=True)
class Toleration:
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    expires: bool = False  # It has `tolerationSeconds`.

    def covers(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or self.value == taint.value)
        )


def repelling(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> Taint | None:
    """The first taint that keeps a pod with these tolerations off a node."""
    for taint in taints:
        if taint.effect != "PreferNoSchedule" and not any(t.covers(taint) for t in tolerations):
            return taint
    return None


def spell(taint: Taint) -> str:
    return f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"
