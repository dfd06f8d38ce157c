"""What the ClusterRole grants. Each right is needed, so that no check is left out."""

from collections.abc import Iterator
from typing import NamedTuple

APPLY_ROLE = "kubectl apply -f infra/kubernetes/role.yaml"
BIND_ROLE = "kubectl create clusterrolebinding poolwright --clusterrole=poolwright --user=OBJECT_ID"

RIGHTS = {
    ("", "nodes"): ("get", "list", "watch", "patch"),
    # Without `release`, the admission policy would not hold us to our own patches.
    ("", "pods"): ("get", "list", "watch", "patch", "release"),
    ("", "pods/eviction"): ("create",),
    ("policy", "poddisruptionbudgets"): ("list", "watch"),
    ("apps", "deployments"): ("list", "watch"),
    ("apps", "replicasets"): ("list", "watch"),
    ("apps", "statefulsets"): ("list", "watch"),
    ("apps", "daemonsets"): ("list",),
    ("batch", "jobs"): ("list",),
    ("", "persistentvolumes"): ("list",),
    ("", "persistentvolumeclaims"): ("list",),
    ("", "services"): ("list",),
    ("", "resourcequotas"): ("list",),
    ("", "namespaces"): ("list",),
    ("storage.k8s.io", "volumeattachments"): ("list",),
    ("storage.k8s.io", "csinodes"): ("list",),
}
EVERY_CHECK = "every check of pods"
# What a plan cannot judge without each list. Only a look that will change nothing goes without.
CHECKS = {
    "nodes": EVERY_CHECK,
    "pods": EVERY_CHECK,
    "poddisruptionbudgets": "disruption budgets",
    "deployments": "replica counts, and starting first",
    "replicasets": "replica counts, and starting first",
    "statefulsets": "replica counts, and starting first",
    "daemonsets": "the room that DaemonSets take",
    "jobs": "unfinished Jobs",
    "persistentvolumes": "whether volumes can follow",
    "persistentvolumeclaims": "which claims can be shared",
    "services": "Services that select on a pod's hash",
    "resourcequotas": "resource quotas",
    "namespaces": "affinity across namespaces",
    "csinodes": "limits on attached volumes",
}


class Right(NamedTuple):
    verb: str
    group: str
    resource: str
    name: str = ""  # Of the one object that it is for.

    def __str__(self) -> str:
        return f"{self.verb} {self.resource} {self.name}".strip()


def all_rights() -> Iterator[Right]:
    for (group, resource), verbs in RIGHTS.items():
        yield from (Right(verb, group, resource) for verb in verbs)
    yield Right("get", "", "namespaces", "kube-system")
