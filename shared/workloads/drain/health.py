"""The health gate: are the workloads that this batch moved as ready as they were before?"""

from collections import OrderedDict
from collections.abc import Mapping
from datetime import datetime
from itertools import islice

from shared.workloads.drain.index import ClusterIndex
from shared.workloads.objects import Pod

STORED_CLOCKS = 20


class HealthGate:
    def __init__(self, index: ClusterIndex, stored: Mapping[str, datetime]) -> None:
        self._index = index
        self.ready_before: dict[str, int] = {}
        self.short: dict[str, None] = {}
        self._since = OrderedDict(sorted(stored.items(), key=lambda item: (item[1], item[0])))

    def baseline_for(self, pod: Pod) -> int:
        """What the pod's workload must get back to if the pod is evicted now.

        It only rises: a workload that was short and has recovered is held to its better figure.
        """
        if pod.runs_to_completion or not pod.managed:
            return 0
        healthy = len(self._index.healthy[pod.workload])
        before = self.ready_before.get(pod.workload, 0)
        return max(before, self._index.at_most_desired(pod.workload, healthy))

    def needed(self, workload: str) -> int:
        return self._index.at_most_desired(workload, self.ready_before.get(workload, 0))

    def review(self, workload: str, now: datetime, *, shutting_down: bool) -> None:
        """Its clock waits for old pods to shut down, as a StatefulSet's new ones must."""
        short = len(self._index.healthy[workload]) < self.needed(workload)
        if short:
            self.short[workload] = None
        else:
            self.short.pop(workload, None)
        if short and not shutting_down:
            self._since.setdefault(workload, now)
        else:
            self._since.pop(workload, None)

    def restart_clock(self, workload: str) -> None:
        self._since.pop(workload, None)

    def clocks(self, most: int = STORED_CLOCKS) -> dict[str, datetime]:
        """Since when workloads have been short, longest first: those time out first."""
        return dict(islice(self._since.items(), most))

    def describe(self, workload: str) -> str:
        """A sentence, less its full stop."""
        index = self._index
        text = (
            f"{workload} has {len(index.healthy[workload])} of the "
            f"{self.needed(workload)} Ready pods that it had before its move"
        )
        ailing = (pod for pod in index.live[workload].values() if not index.is_healthy(pod))
        pod = next(ailing, None)
        if pod is None:
            return f"{text}: its controller has not yet made a new pod"
        if pod.node is None:
            return f"{text}: pod {pod.key} has not been scheduled"
        if pod.ready:
            return f"{text}: pod {pod.key} is on node {pod.node}, which is not Ready"
        return f"{text}: pod {pod.key} on node {pod.node} is not Ready"
