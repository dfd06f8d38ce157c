"""No app is left more than one pod short by us: judged at each pod that we take."""

from collections import Counter

from tools.simulator.kubernetes.facts import is_active, is_healthy, labels_of, node_of


class Budgets:
    def __init__(self, world):
        self.replicas = {}  # By app.
        self._world, self._kubernetes = world, world.site.kubernetes
        self._taken = Counter()  # Pods that went with their machine, until the app is whole again.
        self._never_started = Counter()  # On nodes where none can, when the last drain began.

    def operation_changed(self, operation, before):
        if self._kubernetes and operation["phase"] == "Draining" != before["phase"]:
            self._never_started = Counter(labels_of(pod)["app"] for pod in self._unable_to_start())

    def pod_changed(self, old, new):
        kubernetes, app = self._kubernetes, labels_of(old)["app"]
        if app not in self.replicas:
            return
        was, now = is_healthy(old), bool(new and is_healthy(new))
        if kubernetes.is_removing:  # The referee has judged whether that machine could go.
            self._taken[app] += is_active(old) and not (new and is_active(new))
        elif now and not was:
            short = self.replicas[app] - kubernetes.healthy(app)
            self._taken[app] = min(self._taken[app], max(0, short))
        elif was and not now:
            least, healthy = self.replicas[app] - 1, kubernetes.healthy(app)
            if not kubernetes.objects("PodDisruptionBudget"):
                # A drain holds it to the Ready pods that it had when that drain began.
                least -= self._taken[app] + self._never_started[app]
            self._world.referee.require(
                healthy >= least, "budget", f"{app} is down to {healthy} pods"
            )

    def _unable_to_start(self):
        kubernetes = self._kubernetes
        is_spoilt = kubernetes.never_ready_on or (lambda labels: False)
        nodes = {
            n["metadata"]["name"] for n in kubernetes.objects("Node") if is_spoilt(labels_of(n))
        }
        return [p for p in kubernetes.objects("Pod") if node_of(p) in nodes and is_active(p)]
