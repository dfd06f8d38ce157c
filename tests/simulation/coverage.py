"""What the seeds have reached. A promise that no seed puts to the test proves nothing."""

from collections import Counter

from shared.domain.operation.document import Kind, Phase
from shared.domain.operation.outcomes import WaitCode

FAULTS = {
    *("crash", "stall past the lease", "trigger lost", "trigger repeated", "trigger reordered"),
    *("stale read", "store conflict", "store reply lost", "store outage", "backend down"),
    *("backend reply lost", "backend late", "backend throttled", "kubernetes reply lost"),
    *("outside edit", "outside operation", "pods never start", "a pod comes back"),
    *("backend cut off", "slow backend", "backend foreign", "backend foreign after"),
    *("kubernetes foreign", "kubernetes foreign after", "gate fails"),
    *("a volume is attached", "wrong cluster", "pool deleted from outside", "cluster made again"),
    *("unfinished work", "a bare pod", "two budgets on a pod", "a pod that fits nowhere"),
    *("a new node is not Ready", "a machine loses its Node", "a bare pod comes back"),
    *("a pod returns to its node", "a retired pool becomes the last System pool"),
    *("requests are stacked", "a delete is refused", "a delete fails"),
    *("an autoscaler is slow to stop", "autoscaler adds a node under our write"),
    *("a single replica", "a pod that cannot start first", "a StatefulSet", "a load balancer"),
    *("a deploy in mid-move", "a scale in mid-move", "a deletion in mid-move"),
    *("successors are refused", "a batch goes under maxSurge"),
}
# These have tests of their own.
NOT_DRAWN = {Kind.UPDATE_CLUSTER, Kind.UPGRADE_NODE_IMAGE, Kind.ADOPT}
EXPECTED = {
    "procedure": {*set(Kind) - NOT_DRAWN, "FleetRollout"},
    "phase": set(Phase),
    "wait code": set(WaitCode) - {WaitCode.FAULT},  # To reach that one is to break a promise.
    "fault": FAULTS,
}


class Reached(Counter):
    """By what it is and its name: how often an operation or a fleet rollout entered it."""

    def watch(self, database):
        last = {}

        def stored(bodies):
            for body in (each for each in bodies if each["type"] in ("operation", "fleetRollout")):
                now = {
                    ("procedure", body.get("kind", "FleetRollout")),
                    ("phase", body.get("phase")),
                    ("wait code", body["waitingCode"]),
                }
                self.update(each for each in now - last.get(body["id"], set()) if each[1])
                last[body["id"]] = now

        database.listeners.append(stored)


def never_reached(reached):
    return [
        f"{what} {name}"
        for what, names in EXPECTED.items()
        for name in sorted(names)
        if not reached[what, name]
    ]
