"""Each plant is a context in which the running product has one bug."""

from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

from shared.domain.operation.document import Operation
from shared.domain.operation.next_move import Attempt
from shared.domain.rollout.surge import SurgeState
from shared.engine import catalog, clocks, cluster_end
from shared.engine.converge import _Convergence
from shared.kubernetes.client import Kubernetes
from shared.providers.errors import Unanswered
from shared.rollout import release, replace, revisions, uncordon
from shared.workloads.drain.pace import Pace
from shared.workloads.drain.successors import Successors
from tests.mutants.rewriting import rewritten
from tests.simulation.memory import Database


def no_look_before_resend():
    """A write whose reply was lost is sent again as it was."""
    send = _Convergence._send

    async def resend(self, write):
        try:
            return await send(self, write)
        except Unanswered:
            return await send(self, write)

    return patch.object(_Convergence, "_send", resend)


def no_etag_on_save():
    """An operation is saved over whatever is stored."""
    require_etag = Database.require_etag

    def all_but_operations(self, document):
        if not isinstance(document, Operation):
            require_etag(self, document)

    return patch.object(Database, "require_etag", all_but_operations)


def prune_without_proof():
    """Nodes are taken to be empty, with no look at their pods."""

    async def nothing(self, nodes):
        return None

    return patch.object(Kubernetes, "what_remains", nothing)


def no_wait_for_lost_writes():
    """A write that went unanswered is taken to have landed by now, or never to."""
    return patch.object(Attempt, "in_doubt", lambda self, now: False)


def open_nodes_that_are_going():
    """Nobody asks whether a revision's DELETE has been sent."""
    return _everywhere("is_being_removed", lambda *given: False, release, revisions, uncordon)


def wait_without_a_clock():
    """A wait's own limit never runs out."""
    return patch.object(clocks, "_within_limit", lambda step, wait, limit: wait)


def cluster_never_ends():
    """A cluster that is made again is taken for the one before it."""
    return _everywhere("has_ended", lambda known, live: False, catalog, cluster_end)


def evict_before_successor():
    """A released pod is evicted without waiting for its successor."""
    return patch.object(Successors, "may_evict", lambda self, pod: 1)


def downtime_unasked():
    """A drain evicts a workload's last Ready pod like any other."""
    return patch.object(Pace, "_must_stay_up", lambda self, pod: False)


def never_given_back():
    """Outside a running drain, nothing looks for released pods."""

    async def nothing(self, nodes):
        return None

    return patch.object(Kubernetes, "give_back", nothing)


def retained_undrained():
    """A move takes its old pool for empty, with no drain."""

    async def nothing(*given):
        return None

    return patch.multiple(replace, drain_nodes=nothing, drain_latecomers=nothing)


def _everywhere(name, replacement, *modules):
    patches = ExitStack()
    for module in modules:
        patches.enter_context(patch.object(module, name, replacement))
    return patches


def surge_too_far():
    """The new pool grows a machine further than `maxSurge` allows."""
    count_for = SurgeState.count_for
    return patch.object(SurgeState, "count_for", lambda s, n: min(n, count_for(s, n) + 1))


# Those that the fault simulation must catch.
PLANTS = {
    "no-look-before-resend": no_look_before_resend,
    "no-etag-on-save": no_etag_on_save,
    "prune-without-proof": prune_without_proof,
    "no-wait-for-lost-writes": no_wait_for_lost_writes,
    "open-nodes-that-are-going": open_nodes_that_are_going,
    "wait-without-a-clock": wait_without_a_clock,
    "cluster-never-ends": cluster_never_ends,
    "evict-before-successor": evict_before_successor,
    "downtime-unasked": downtime_unasked,
    "never-given-back": never_given_back,
    "surge-too-far": surge_too_far,
    "retained-undrained": retained_undrained,
}

# By name: the tests that must catch it, the function, and the text to replace in it.
EDITS = {
    "proof-without-volumes": (
        "rollout/test_clocks.py",
        "shared.kubernetes.client:Kubernetes.what_remains",
        ("if name in names:", "if False:"),
    ),
    "another-cluster-is-believed": (
        "rollout/test_wrong_cluster.py",
        "shared.rollout.inventory:require_recorded_cluster",
        ("if is_at_rest or", "if True or"),
    ),
    "machine-without-a-node-is-empty": (
        "rollout/test_proof.py",
        "shared.rollout.proof:what_remains",
        ("missing if unjoined is None", "None if unjoined is None"),
    ),
    "late-write-reaches-a-new-cluster": (
        "rollout/test_cluster_end.py",
        "shared.engine.converge:_Convergence.toward_goal",
        ("> TRUST_THE_CLUSTER_FOR", "> timedelta.max"),
    ),
    "machines-go-without-proof": (
        "capacity/test_shrink.py",
        "shared.rollout.batch:await_removable",
        ("if obstacle else await", "if False else await"),
    ),
    "last-pool-is-retired": (
        "capacity/test_retire.py",
        "shared.rollout.plan.retirement:why_needed",
        ("[why] if why else []", "[]"),
    ),
    "unfinished-work-is-evicted": (
        "rollout/test_unfinished_work.py",
        "shared.workloads.drain.holds:Holds.is_unfinished",
        ("if pod.ends_at or", "if True or"),
    ),
    "stranded-pod-is-evicted": (
        "rollout/test_patient_drains.py",
        "shared.workloads.drain.plan:DrainPlan.learn_fit",
        ("else held)", "else {})"),
    ),
    "dead-node-counts-as-healthy": (
        "workloads/test_drain_plan.py",
        "shared.workloads.drain.index:ClusterIndex.is_healthy",
        (" and node.ready", ""),
    ),
    "no-soak": (
        "workloads/test_drain_plan.py",
        "shared.workloads.drain.plan:DrainPlan._soak",
        ("if now < state.soak_until:", "if False:"),
    ),
    "batch-outside-its-window": (
        "rolling/test_windows.py",
        "shared.rollout.drain.step:drain_nodes",
        ("run.await_window()", "None"),
    ),
    "gateway-is-believed": (
        "kubernetes/test_foreign_replies.py",
        "shared.kubernetes.api:Api.send",
        ("not _is_own(response)", "False"),
    ),
    "no-answer-passes": (
        "gates/test_rollouts.py",
        "shared.domain.gate.readings:Reading.state",
        ('else "NoAnswer"', 'else "Passing"'),
    ),
    "old-pass-ends-a-batch": (
        "gates/test_rollouts.py",
        "shared.domain.gate.readings:GateState._is_fresh",
        ("return ", "return True or "),
    ),
    "evictions-on-a-failing-gate": (
        "gates/test_rollouts.py",
        "shared.domain.gate.readings:GateState.verdict",
        ("if record.has_failed:", "if False:"),
    ),
    "policy-gates-left-out": (
        "gates/test_policies.py",
        "shared.domain.gate.policies:with_policy_gates",
        ("for policy in policies", "for policy in ()"),
    ),
    "own-approval": (
        "gates/test_approval.py",
        "shared.engine.approval:_has_asked",
        ("caller.id in", "caller in"),
    ),
    "grant-reaches-a-longer-name": (
        "signin/test_grants.py",
        "shared.domain.callers:contains",
        ("rstrip('/')}/", "rstrip('/')}"),
    ),
    "wave-without-approval": (
        "fleet/test_waves.py",
        "shared.domain.fleet.schedule:Schedule._run",
        ("wave.approval and not wave.approved_by", "False"),
    ),
    "beyond-max-concurrent": (
        "fleet/test_waves.py",
        "shared.domain.fleet.schedule:Schedule._start",
        (">= places", "> places"),
    ),
    "fleet-goes-on-after-failures": (
        "fleet/test_waves.py",
        "shared.domain.fleet.rollout:FleetRollout.has_too_many_failures",
        ("self.failures > limit", "False"),
    ),
    "fleet-undoes-a-later-change": (
        "fleet/test_rollback.py",
        "shared.fleet.undo:_sorted_out",
        ("if not _shows(view, each, each.after)", "if False"),
    ),
    "fleet-outlives-its-grant": (
        "azure/test_fleets.py",
        "shared.fleet.job:Job.authorised_caller",
        ("if not caller.may(", "if False and caller.may("),
    ),
    "console-serves-any-origin": (
        "console/test_server.py",
        "shared.loopback:is_own_origin",
        ("origin is None", "True"),
    ),
}
MUTANTS = PLANTS | {
    name: partial(rewritten, function, *texts) for name, (_, function, texts) in EDITS.items()
}
