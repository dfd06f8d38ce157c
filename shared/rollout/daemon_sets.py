"""New nodes are ready only when the DaemonSets that work on the old ones work on them too."""

from collections import Counter
from collections.abc import Sequence

from shared.domain.accepted import is_accepted
from shared.domain.outcomes import Wait
from shared.kubernetes.resources import DAEMON_SETS
from shared.rollout.run import Run
from shared.workloads.objects import Node
from shared.workloads.placement import Place, Places

OLD_NODES_READ = 32


async def await_daemon_sets(run: Run, old: Sequence[Node], new: Sequence[Node]) -> Wait | None:
    """One works on the old nodes if at least half of its pods there are Ready."""
    old, new = [n for n in old if n.ready][:OLD_NODES_READ], [n for n in new if n.ready]
    kubernetes = await run.kubernetes()
    daemon_sets = await kubernetes.list_all(DAEMON_SETS) if old and new else []
    if not daemon_sets:
        return None
    before = [pod for pod in await kubernetes.pods_on(old) if pod.part_of_node]
    pods, ready = (
        Counter(p.workload for p in before),
        Counter(p.workload for p in before if p.ready),
    )
    working = {(p.workload, p.node) for p in await kubernetes.pods_on(new) if p.ready}
    places = Places([Place.of(node) for node in new])
    for daemon_set in daemon_sets:
        name = daemon_set.workload
        if not ready[name] or 2 * ready[name] < pods[name]:
            continue
        late = sorted(
            n for n in places.admitting(daemon_set.needs).names if (name, n) not in working
        )
        if late and not is_accepted(run.settings.accept, "DaemonSetNotReady", name):
            return run.await_nodes(
                f"{name} works on the old nodes, but has no Ready pod on new node {late[0]}"
                f"{f' or {len(late) - 1} more' if late[1:] else ''}."
            )
    return None
