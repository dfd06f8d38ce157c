"""Pods that the drain itself holds back: unfinished work, local data, and lack of a place."""

from collections.abc import Mapping
from datetime import datetime

from shared.domain.model import timestamp
from shared.domain.operation.outcomes import Obstacle, WaitCode
from shared.domain.pool.nodes import Finding
from shared.domain.rollout.consent import NO_PLACE, is_accepted
from shared.workloads import unfinished
from shared.workloads.drain.index import ClusterIndex
from shared.workloads.drain.spec import DrainSpec
from shared.workloads.moving import Moving
from shared.workloads.objects import Pod


class Holds:
    def __init__(self, spec: DrainSpec, index: ClusterIndex, moving: Moving) -> None:
        self._spec, self._index, self._accept = spec, index, spec.settings.accept
        self._moving = moving
        self.finish_by: datetime | None = None
        self.surviving_jobs: set[str] | None = None  # Read only once `finish_by` has passed.
        self.stranded: dict[str, Finding] = {}  # By pod.

    def keeps(self, pod: Pod) -> bool:
        loses_data = self._moving.data_loss(pod) is not None
        return loses_data or self.is_unfinished(pod) or pod.uid in self.stranded

    def is_unfinished(self, pod: Pod) -> bool:
        if pod.ends_at or not unfinished.why_unfinished(pod):
            return False
        if self._spec.rollback and not (pod.runs_to_completion or self._index.is_healthy(pod)):
            return False  # A broken server has no work to finish, and is why we are going back.
        surviving = self.surviving_jobs
        is_due = surviving is not None and unfinished.goes_when_time_is_up(pod, surviving)
        return not (is_due or unfinished.is_waived(pod, self._accept))

    def strand(self, found: Mapping[str, Finding]) -> None:
        """Those whose blocker was accepted go all the same."""
        # That blocker is about all the pods, and only names the largest.
        if any(
            entry.lower().partition(":")[0].strip() == "notenoughroom" for entry in self._accept
        ):
            return
        self.stranded = {
            uid: finding
            for uid, finding in found.items()
            if not any(is_accepted(self._accept, code, finding.object) for code in NO_PLACE)
        }

    def obstacle(self, pod: Pod) -> Obstacle | None:
        if self.is_unfinished(pod):
            return Obstacle(WaitCode.UNFINISHED_WORK, self._describe(pod))
        if loss := self._moving.data_loss(pod):
            reason = f"Pod {pod.key} stays on node {pod.node}: {loss.message}"
            return Obstacle(WaitCode.POD_REMAINS, reason)
        finding = self.stranded.get(pod.uid)
        return Obstacle(WaitCode.NO_ROOM, finding.message) if finding else None

    def _describe(self, pod: Pod) -> str:
        what = f"Pod {pod.key} on node {pod.node} {unfinished.why_unfinished(pod)}"
        if self.surviving_jobs is None:
            until = f" until {timestamp(self.finish_by)}" if self.finish_by else ""
            return f"{what}, and may run on{until}."
        return (
            f"{what} after {self._spec.settings.finish_seconds:g} s; resume to wait that long "
            f'again, or resume with accept "{unfinished.CODE}:{pod.workload}" to evict it.'
        )
