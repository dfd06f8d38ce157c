"""How one pod moves, and what that costs its workload. The plan and the drain both ask here.

A pod starts first if its successor can run beside it. Any other is evicted first, at its budget's
pace or at `pace`. Whether the successor has a place is for `preflight/placing.py` to say.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from shared.domain.pool.nodes import Finding
from shared.domain.rollout.consent import is_accepted
from shared.domain.rollout.settings import share_of
from shared.workloads.budgets import Budgets, lets_last_pod_go, never_evicts
from shared.workloads.objects import (
    ACCEPT,
    SCALED_KINDS,
    TEMPLATE_HASH,
    Budget,
    Claim,
    LocalVolume,
    Pod,
    Quota,
    Scale,
    Service,
    Snapshot,
)
from shared.workloads.selectors import Selector, matches

DOWNTIME, LOCAL_DATA, ALREADY_DEGRADED = "Downtime", "LocalData", "AlreadyDegraded"
BUDGET_NEVER_OPENS = "BudgetNeverOpens"
NO_PLACE_BESIDE = "no node has a place for its successor while it still runs"

PLACEHOLDER_BELOW = -10  # The cluster autoscaler's own cutoff for expendable pods.
PASSING_HOST_PATHS = ("/var/run", "/run", "/var/log", "/tmp", "/proc", "/sys", "/dev")
DATA_PATHS = ("/var/lib", "/data")
SCRATCH_PATHS = ("/tmp", "/var/run", "/run", "/var/lib/istio", "/var/lib/nginx")


def is_placeholder(pod: Pod) -> bool:
    """It only keeps room free for others, so it needs none, and nobody waits for it."""
    return pod.needs.priority < PLACEHOLDER_BELOW


def pace(workload: str, replicas: int) -> int:
    """How many pods a workload with no budget may have down, whatever took them down."""
    return 1 if workload.startswith("StatefulSet ") else max(1, replicas // 4)


def local_data(pod: Pod) -> list[str]:
    """The volumes that look like data, and that its owner has not marked as safe to lose."""
    return [
        f"hostPath {volume.host_path}"
        if volume.host_path
        else f"emptyDir {volume.name} at {volume.written_at[0]}"
        for volume in pod.local_volumes
        if not volume.is_expendable and _holds_data(pod, volume)
    ]


def _holds_data(pod: Pod, volume: LocalVolume) -> bool:
    if volume.host_path:
        return not _is_within(volume.host_path, PASSING_HOST_PATHS)
    paths = [path for path in volume.written_at if not _is_within(path, SCRATCH_PATHS)]
    if pod.workload.startswith("StatefulSet ") and not pod.claims:
        return bool(paths)
    return any(_is_within(path, DATA_PATHS) for path in paths)


def _is_within(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(f"{folder}/") for folder in folders)


class Moving:
    def __init__(
        self,
        snapshot: Snapshot,
        *,
        accept: Sequence[str] = (),
        start_first: bool = True,
        scales: Mapping[str, Scale] | None = None,
        budgets: Budgets | None = None,
    ) -> None:
        """It reads no pod or node of the snapshot. A drain passes the `scales` and `budgets` that
        it keeps current, which are not copied. A claim that the snapshot lacks is not shared."""
        self.scales = {s.workload: s for s in snapshot.scales} if scales is None else scales
        self.budgets = Budgets(snapshot.budgets) if budgets is None else budgets
        self._accept, self._start_first = accept, start_first
        self._shared_claims: set[str] = set()
        self._services: defaultdict[str, list[Service]] = defaultdict(list)
        self._quotas: defaultdict[str, list[Quota]] = defaultdict(list)
        self.learn(snapshot.services, snapshot.claims, snapshot.quotas)

    def learn(
        self,
        services: Iterable[Service] = (),
        claims: Iterable[Claim] = (),
        quotas: Iterable[Quota] = (),
    ) -> None:
        """For a drain, which lists these only once it has a pod to move."""
        self._shared_claims |= {claim.key for claim in claims if claim.is_shared}
        for service in services:
            if _names_hash(service.selector):
                self._services[service.namespace].append(service)
        for quota in quotas:
            self._quotas[quota.namespace].append(quota)

    def surge(self, pod: Pod) -> int:
        """How many of its workload's pods may have a successor starting at once."""
        scale = self.scales.get(pod.workload)
        return math.ceil(share_of(scale.replicas, scale.max_surge)) if scale else 0

    def surge_of(self, pod: Pod) -> int:
        """`surge`, or 0 if the pod cannot start first."""
        return 0 if self.why_not_first(pod) else self.surge(pod)

    def why_not_first(self, pod: Pod) -> str | None:
        """Why the pod must go before its successor starts, as a clause. None if it need not."""
        scale = self.scales.get(pod.workload)
        if scale is None or not pod.workload.startswith("Deployment "):
            return "only a Deployment's pod can have its successor started first"
        if not self._start_first:
            return "rollout.startFirst is off"
        if scale.recreates:
            return "its strategy is Recreate"
        if not self.surge(pod):
            return "its maxSurge is 0"
        if is_placeholder(pod):
            return "it is a placeholder"
        if not pod.ready:
            return "it is not Ready"
        if claim := next((c for c in pod.claims if c not in self._shared_claims), None):
            return f"only one node at a time can mount its claim {claim}"
        return self._why_not_released(pod) or self._why_over_quota(pod)

    def forbidding(self, pod: Pod) -> Budget | None:
        """The pod's budget, if that says never to evict and `BudgetNeverOpens` is not accepted."""
        for budget in filter(never_evicts, self.budgets.covering(pod)):
            name = f"PodDisruptionBudget {budget.key}"
            if not is_accepted(self._accept, BUDGET_NEVER_OPENS, name):
                return budget
        return None

    def awaits_consent(self, pod: Pod) -> Budget | None:
        """The `forbidding` budget, if the pod would start first but for that."""
        budget = self.forbidding(pod)
        return budget if budget and self.why_not_first(pod) == _allows_none(budget) else None

    def is_add_on(self, pod: Pod) -> bool:
        """Whether it is the backend's own, which a user cannot edit."""
        scale = self.scales.get(pod.workload)
        return pod.of_backend or bool(scale and scale.of_backend)

    def consents(self, code: str, pod: Pod) -> bool:
        """To `DOWNTIME`, `LOCAL_DATA` or `ALREADY_DEGRADED`: in any form, or as none is needed."""
        scale = self.scales.get(pod.workload)
        if pod.part_of_node or is_placeholder(pod) or self.is_add_on(pod):
            return True
        if code.lower() in pod.accepts or (scale and code.lower() in scale.accepts):
            return True
        if is_accepted(self._accept, code, pod.workload):
            return True
        budgets = self.budgets.covering(pod) if code == DOWNTIME else ()
        return any(lets_last_pod_go(each, scale.replicas if scale else 1) for each in budgets)

    def is_last(self, pod: Pod, ready: int) -> bool:
        """Whether evicting it now takes its workload down. `ready` counts the pod, if it is."""
        scale = self.scales.get(pod.workload)
        is_wanted = scale is None or scale.replicas > 0
        is_server = pod.workload.startswith(SCALED_KINDS) and not is_placeholder(pod)
        return is_server and is_wanted and pod.ready and ready <= 1

    def downtime(self, pod: Pod, ready: int, why: str | None = None) -> Finding | None:
        """The blocker, if the pod `is_last` and nobody consents. Ask it of pods that are evicted
        first, and give `why` where `why_not_first` has no reason, such as `NO_PLACE_BESIDE`."""
        if not self.is_last(pod, ready) or self.consents(DOWNTIME, pod):
            return None
        return downtime_finding(pod, self.why_not_first(pod) or why or NO_PLACE_BESIDE)

    def data_loss(self, pod: Pod) -> Finding | None:
        """The blocker, if the pod leaves `local_data` and nobody consents."""
        if not local_data(pod) or self.consents(LOCAL_DATA, pod):
            return None
        return local_data_finding(pod)

    def _why_not_released(self, pod: Pod) -> str | None:
        """A released pod lacks its hash, so it would drop out of whatever selects on that."""
        labels = {**pod.labels, TEMPLATE_HASH: pod.template_hash}
        for service in self._services.get(pod.namespace, ()):
            if matches(service.selector or (), labels):
                return f"Service {pod.namespace}/{service.name} selects it by {TEMPLATE_HASH}"
        for key, options in pod.argo_options:  # We may add such an annotation, but not edit one.
            if key.endswith("/sync-options") and "Prune=false" not in options:
                return f"its annotation {key} lacks Prune=false, so Argo CD might prune it"
        budgets = self.budgets.covering(pod)
        if budgets[1:]:
            return "it has more than one PodDisruptionBudget"
        if budgets and _names_hash(budgets[0].selector):
            return f"PodDisruptionBudget {budgets[0].key} selects it by {TEMPLATE_HASH}"
        if budget := self.forbidding(pod):
            return _allows_none(budget)
        return None

    def _why_over_quota(self, pod: Pod) -> str | None:
        for quota in () if pod.released else self._quotas.get(pod.namespace, ()):
            for resource, asked in pod.needs.requests:
                if asked > max(0, quota.free.get(resource, asked)):
                    name = f"{quota.namespace}/{quota.name}"
                    return f"ResourceQuota {name} leaves too little {resource} for one more pod"
        return None


def _allows_none(budget: Budget) -> str:
    return f"PodDisruptionBudget {budget.key} allows no eviction"


def _names_hash(selector: Selector | None) -> bool:
    return any(requirement.key == TEMPLATE_HASH for requirement in selector or ())


def downtime_finding(pod: Pod, why: str) -> Finding:
    message = (
        f"{pod.workload} would be down while its last Ready pod moves, as {why}. Change that or "
        f"add a replica; or {_how_to_consent(DOWNTIME)}."
    )
    return Finding(code=DOWNTIME, object=pod.workload, message=message)


def local_data_finding(pod: Pod) -> Finding:
    kept = local_data(pod)
    named = ", ".join(kept[:3]) + (f" and {len(kept) - 3} more" if kept[3:] else "")
    message = (
        f"{pod.workload} keeps data on its node ({named}), which would be lost. Move that to a "
        f"persistent volume; or {_how_to_consent(LOCAL_DATA)}."
    )
    return Finding(code=LOCAL_DATA, object=pod.workload, message=message)


def _how_to_consent(code: str) -> str:
    return f'accept {code}, for once, or annotate it {ACCEPT}: "{code}", for good'
