"""Sets of pods that the API server can list on their own: those of a node, or with a label."""

from collections.abc import Iterator
from typing import NamedTuple

from shared.workloads.objects import Pod
from shared.workloads.selectors import Selector


class PodScope(NamedTuple):
    """An empty member narrows nothing."""

    namespace: str = ""
    label: str = ""
    value: str = ""
    node: str = ""


def scopes_selecting(namespace: str, selector: Selector | None) -> list[PodScope]:
    """Together they hold every pod that the selector matches, and perhaps some more."""
    if selector is None:
        return []
    listed = [requirement for requirement in selector if requirement.operator == "In"]
    if not listed:
        return [PodScope(namespace)]
    # Labels such as `component=server` are shared by many; a name is likelier to be unique.
    best = min(listed, key=lambda r: not r.key.endswith(("app", "name", "instance")))
    return [PodScope(namespace, best.key, value) for value in best.values]


def scopes_holding(pod: Pod) -> Iterator[PodScope]:
    if pod.node:
        yield PodScope(node=pod.node)
    for namespace in (pod.namespace, ""):
        yield PodScope(namespace)
        for label, value in pod.labels.items():
            yield PodScope(namespace, label, value)
